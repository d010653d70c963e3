//! What an installation takes from a Kustomize tree, and what it adds to it.

use serde_json::json;

use super::manager::other_objects;
use super::{Deployment, Extent, Maker, policy_crd};
use crate::image::Reference;
use crate::kustomize::{Tree, is_same};
use crate::project::default_namespace;
use crate::rights::granted::{Lacking, grants};
use crate::rights::{Needs, RBAC};
use crate::{Document, Json, Project};

/// Beside the resources of the project's kinds, these hold somebody's data.
const KINDS_WITH_DATA: [&str; 3] = ["Namespace", "PersistentVolume", "PersistentVolumeClaim"];
/// These go after the Deployments, as they may need what those serve.
const LAST_GROUP: &str = "admissionregistration.k8s.io";

impl Maker<'_> {
    /// The account, if the tree lacks it, and roles for the rights that the tree does not grant.
    pub(super) fn additions(
        &self,
        project: &Project,
        tree: &Tree,
        deployment: &Deployment,
        needs: &Needs,
    ) -> Vec<Json> {
        let mut objects = Vec::new();
        let is_ours = |account: &Document| account.name() == self.account;
        if self.account != "default" && !tree.of_kind("ServiceAccount").any(is_ours) {
            objects.push(self.object("v1", "ServiceAccount", self.account, json!({})));
        }
        let mut granted = grants(tree, self.account);
        granted.retain(|grant| grant.reaches(self.account, self.namespace));
        let Lacking { everywhere, at_home } = Lacking::of(project, needs, &deployment.lease, &granted);
        // The tree's prefix is what tells this installation from others. The project's name may be only its folder's.
        let prefix =
            deployment.name.strip_suffix("controller-manager").unwrap_or(&deployment.name).trim_end_matches('-');
        let maker = Maker { project: if prefix.is_empty() { self.project } else { prefix }, ..*self };
        for (kind, rights) in [("ClusterRole", everywhere), ("Role", at_home)] {
            let rules = Some(rights.rules()).filter(|rules| !rules.is_empty());
            objects.extend(rules.into_iter().flat_map(|rules| maker.role_and_binding(kind, "opwright", rules)));
        }
        objects
    }
}

pub(super) struct Merge<'a> {
    pub project: &'a Project,
    pub tree: &'a Tree,
    pub image: &'a Reference,
    pub extent: Extent,
    pub namespace: &'a str,
    /// Whether a flag chose a namespace that others may use too.
    pub is_namespace_shared: bool,
}

impl Merge<'_> {
    /// Our objects and the tree's, in an order in which they can be applied.
    pub fn with(&self, mut objects: Vec<Json>, warnings: &mut Vec<String>) -> Vec<Json> {
        warnings.extend(self.change_of_place());
        if let Some(crd) = self.tree.objects.iter().find(|crd| is_same(&crd.object, &policy_crd())) {
            warnings.push(crd.remark("kind", "all operators share this CRD, so only --crds-only prints it"));
        }
        let mut resources = Vec::new();
        for other in other_objects(self.tree, self.image, warnings).into_iter().filter(|other| self.is_printed(other)) {
            match objects.iter_mut().find(|own| is_same(own, &other.object)) {
                Some(own) if other.kind() == "Namespace" => *own = other.object,
                Some(_) => {
                    warnings.push(other.remark("kind", &format!("{other} gives way to Opwright's of that name")))
                }
                None if self.project.is_resource(&other) => resources.push(other.object),
                None => objects.push(other.object),
            }
        }
        objects.sort_by_key(rank);
        [objects, resources].concat()
    }

    fn is_printed(&self, document: &Document) -> bool {
        match self.extent {
            Extent::OperatorOnly => !KINDS_WITH_DATA.contains(&document.kind()) && !self.project.is_resource(document),
            Extent::Own if document.kind() == "Namespace" => {
                !self.is_namespace_shared || document.name() != self.namespace
            }
            _ => true,
        }
    }

    /// Two Deployments of one operator, each with its own Lease, would undo each other's work.
    fn change_of_place(&self) -> Option<String> {
        let (name, project) = (self.tree.manager()?.name(), &self.project.name);
        let usual_name = format!("{project}-controller-manager");
        let usual_namespace =
            if self.is_namespace_shared { self.namespace.to_owned() } else { default_namespace(project) };
        (self.extent != Extent::OperatorOnly && (name != usual_name || self.namespace != usual_namespace)).then(|| {
            format!(
                "{} installs the Deployment {}/{name}. If the cluster has {usual_namespace}/{usual_name}, which is \
                 installed without Kustomize, remove that first",
                self.tree.name, self.namespace
            )
        })
    }
}

fn rank(object: &Json) -> u8 {
    let group = opwright_manifest::split_api_version(opwright_manifest::text(&object["apiVersion"])).0;
    match (group, opwright_manifest::text(&object["kind"])) {
        ("", "Namespace") => 0,
        (_, "CustomResourceDefinition") => 1,
        ("", "ServiceAccount") => 2,
        (RBAC, _) => 3,
        ("apps" | "batch", _) => 5,
        (LAST_GROUP, _) => 6,
        _ => 4,
    }
}
