//! Moves objects into a namespace.

use crate::config::{Create, FieldSpec};
use crate::context::Context;
use crate::error::{Result, Unlocated};
use crate::node::{Node, Shape, Tag};
use crate::object::Object;
use crate::objects::Objects;
use crate::setting::Fields;

pub const OWN_NAMESPACE: &str = "metadata/namespace";

pub struct Namespace {
    name: String,
    own: FieldSpec,
    specs: Vec<FieldSpec>,
    is_for_unset_only: bool,
    /// The field and value by which a binding's subjects are chosen to move as well. Others follow by name reference.
    subjects: Option<(&'static str, &'static str)>,
}

fn is_binding(kind: &str) -> bool {
    matches!(kind, "RoleBinding" | "ClusterRoleBinding")
}

impl Namespace {
    pub fn new(name: &str, specs: &[FieldSpec]) -> Self {
        let is_special = |spec: &&FieldSpec| {
            &*spec.path == OWN_NAMESPACE || is_binding(&spec.gvk.kind) && &*spec.path == "subjects/namespace"
        };
        Self {
            name: name.to_owned(),
            own: FieldSpec::everywhere(OWN_NAMESPACE),
            specs: specs.iter().filter(|spec| !is_special(spec)).cloned().collect(),
            is_for_unset_only: false,
            subjects: Some(("name", "default")),
        }
    }

    pub fn read(fields: &Fields<'_>, specs: &[FieldSpec]) -> Result<Self> {
        let default = Self::new(&fields.get("metadata").map(|metadata| metadata.text("namespace"))?, specs);
        let setting = fields.get("setRoleBindingSubjects");
        let subjects = match setting.text()?.as_str() {
            "" | "defaultOnly" => default.subjects,
            "allServiceAccounts" => Some(("kind", "ServiceAccount")),
            "none" => None,
            _ => return Err(setting.error("expected defaultOnly, allServiceAccounts or none")),
        };
        Ok(Self { is_for_unset_only: fields.get("unsetOnly").flag()?, subjects, ..default })
    }

    pub fn apply(&self, objects: &mut Objects, context: &Context) -> Unlocated {
        if self.name.is_empty() {
            return Ok(());
        }
        objects.edit_all(context, |object| object.remember_id().and_then(|()| self.apply_to(object, context)))?;
        objects.check_unique()
    }

    pub fn apply_to(&self, object: &mut Object, context: &Context) -> Unlocated {
        let mut set = |field: &mut Node| {
            if self.is_for_unset_only && !field.text_unless_null().is_empty() {
                return Ok(());
            }
            context.budget.grow(self.name.len())?;
            field.set_scalar(Node::string(&self.name))
        };
        if !object.id().is_cluster_scoped {
            self.own.visit(object, Create::Scalar(Tag::None), &mut set)?;
        }
        let chosen = self.subjects.filter(|_| is_binding(&object.gvk.kind));
        if let Some(((key, value), subjects)) = chosen.zip(object.node.get_mut("subjects")) {
            subjects.expect(Shape::List).map_err(|cause| format!("subjects: {cause}"))?;
            for subject in subjects.children_mut() {
                subject.expect(Shape::Map).map_err(|cause| format!("subjects: {cause}"))?;
                if subject.text_of(key) == value {
                    subject.get_or_add("namespace", Shape::Scalar)?.map_or(Ok(()), &mut set)?;
                }
            }
        }
        // Only Kubernetes' own Namespace is renamed, and no custom kind that is called so.
        let is_core = object.gvk.api_version() == "v1";
        for spec in self.specs.iter().filter(|spec| is_core || &*spec.path != "metadata/name") {
            spec.visit(object, Create::Scalar(Tag::Str), &mut set)?;
        }
        Ok(())
    }
}
