//! Reads pod overrides into layers, each with the pods that it selects.

use serde_json::{Value as Json, json};

use super::fields::{FORBIDDEN, OVERRIDES};
use super::glob;
use super::pods::Pod;
use super::quantity::Quantity;
use super::schema::{FieldError, FieldPath};
use super::workload::Workload;
use crate::json::{items, text};

/// The field of a resource's `spec`. It is no chart value.
pub const POD_OVERRIDES_FIELD: &str = "podOverrides";
/// The same YAML as a string, for a CRD that has no room for the field.
pub const POD_OVERRIDES_ANNOTATION: &str = "opwright.dev/pod-overrides";

/// Layers in the order that they apply, so a later one wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodOverrides(Vec<Layer>);

/// The fields for all pods, or one entry of `workloads`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layer {
    pub path: FieldPath,
    pub fields: Json,
    /// Patterns by `kind`, `name` and `container`; what is absent selects everything.
    pub selects: Json,
}

impl PodOverrides {
    /// Where a resource has both, the annotation applies after the field.
    pub fn of_resource(spec_field: Option<&Json>, annotation: Option<&str>) -> Result<Self, FieldError> {
        let root = FieldPath::default();
        let mut all = Self::read(spec_field.unwrap_or(&Json::Null), &root.key("spec").key(POD_OVERRIDES_FIELD))?;
        if let Some(annotation) = annotation {
            let path = root.key("metadata").key("annotations").key(POD_OVERRIDES_ANNOTATION);
            for document in opwright_yaml::documents_to_json(annotation).map_err(|bad| path.error(bad.to_string()))? {
                all.0.extend(Self::read(&document, &path)?.0);
            }
        }
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same wherever and however the same overrides are written.
    pub fn digest(&self) -> String {
        super::digest_of(&self.0.iter().map(|layer| json!([layer.selects, layer.fields])).collect())
    }

    pub(super) fn read(value: &Json, path: &FieldPath) -> Result<Self, FieldError> {
        if value.is_null() {
            return Ok(Self::default());
        }
        let entry_path = |index| path.key("workloads").index(index);
        refuse_forbidden(value, path)?;
        for (index, entry) in items(&value["workloads"]).iter().enumerate() {
            refuse_forbidden(entry, &entry_path(index))?;
        }
        let mut general = OVERRIDES.read(value, path)?;
        let entries = take(&mut general, "workloads");
        let mut layers = vec![Layer::new(general, path.clone())?];
        for (index, entry) in items(&entries).iter().enumerate() {
            layers.push(Layer::new(entry.clone(), entry_path(index))?);
        }
        layers.retain(|layer| layer.fields != json!({}));
        Ok(Self(layers))
    }

    pub(super) fn layers(&self) -> &[Layer] {
        &self.0
    }
}

impl Layer {
    fn new(mut fields: Json, path: FieldPath) -> Result<Self, FieldError> {
        let selects = take(&mut fields, "match");
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| *value != json!({}) && *value != json!([]));
        }
        for (index, toleration) in items(&fields["tolerations"]).iter().enumerate() {
            check_toleration(toleration).map_err(|why| path.key("tolerations").index(index).error(why))?;
        }
        for (resource, limit) in fields["resources"]["limits"].as_object().into_iter().flatten() {
            let request = &fields["resources"]["requests"][resource];
            if Quantity::of(limit).is_some_and(|limit| Some(limit) < Quantity::of(request)) {
                let cause = format!("the limit {} is below the request {}", text(limit), text(request));
                return Err(path.key("resources").key("limits").key(resource).error(cause));
            }
        }
        Ok(Self { path, fields, selects })
    }

    pub fn selects(&self, workload: &Workload, pod: &Pod) -> bool {
        self.selects["kind"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case(&workload.kind))
            && self.selects["name"].as_str().is_none_or(|name| glob::matches(name, &workload.name))
            && (self.selects["container"].is_null()
                || pod.containers().any(|c| self.selects_container(text(&c["name"]))))
    }

    pub fn selects_container(&self, name: &str) -> bool {
        self.selects["container"].as_str().is_none_or(|pattern| glob::matches(pattern, name))
    }

    /// The last place among `applied` that set a container's limit or request for a resource.
    pub fn last_to_size(applied: &[&Self], container: &str, resource: &str) -> Option<FieldPath> {
        applied.iter().rev().filter(|layer| layer.selects_container(container)).find_map(|layer| {
            let mut sides = ["limits", "requests"].into_iter();
            let side = sides.find(|side| layer.fields["resources"][side].get(resource).is_some())?;
            Some(layer.path.key("resources").key(side).key(resource))
        })
    }
}

fn take(map: &mut Json, key: &str) -> Json {
    map.as_object_mut().and_then(|map| map.remove(key)).unwrap_or_default()
}

fn refuse_forbidden(fields: &Json, path: &FieldPath) -> Result<(), FieldError> {
    match FORBIDDEN.iter().find(|name| fields.get(name).is_some()) {
        Some(name) => Err(path.key(name).error("forbidden: overrides may only place, size and label pods")),
        None => Ok(()),
    }
}

fn check_toleration(toleration: &Json) -> Result<(), &'static str> {
    let any_value = toleration["operator"] == "Exists";
    if text(&toleration["key"]).is_empty() && !any_value {
        Err("a toleration without a key needs `operator: Exists`")
    } else if any_value && !text(&toleration["value"]).is_empty() {
        Err("a toleration with `operator: Exists` takes no value")
    } else if !toleration["tolerationSeconds"].is_null() && toleration["effect"] != "NoExecute" {
        Err("`tolerationSeconds` needs `effect: NoExecute`")
    } else {
        Ok(())
    }
}
