//! Reads a CustomResourceDefinition, in `v1` or `v1beta1`, and its schemas.

mod upgrade;

use serde_json::Value as Json;

pub use self::upgrade::{BreakingChange, Location, breaking_changes, losses};
use crate::{items, text};

/// One version of a CRD's kind.
pub struct Version<'a> {
    pub name: &'a str,
    pub is_served: bool,
    pub is_stored: bool,
    /// Null if there is none.
    pub schema: &'a Json,
    /// The dotted path of the schema in the CRD.
    pub path: String,
}

/// The CRD's versions, in its own order.
pub fn versions(crd: &Json) -> Vec<Version<'_>> {
    let spec = &crd["spec"];
    let shared = |name| Version {
        name,
        is_served: true,
        is_stored: true,
        schema: &spec["validation"]["openAPIV3Schema"],
        path: "spec.validation.openAPIV3Schema".to_owned(),
    };
    let listed = items(&spec["versions"]);
    if listed.is_empty() {
        return Vec::from_iter(spec["version"].as_str().map(shared));
    }
    Vec::from_iter(listed.iter().enumerate().map(|(index, entry)| {
        let (is_served, is_stored) = (entry["served"] == true, entry["storage"] == true);
        let version = Version { is_served, is_stored, ..shared(text(&entry["name"])) };
        match entry["schema"].get("openAPIV3Schema") {
            Some(schema) => {
                Version { schema, path: format!("spec.versions[{index}].schema.openAPIV3Schema"), ..version }
            }
            None => version,
        }
    }))
}

/// Whether unknown fields are dropped. In `v1beta1` they are kept unless the CRD says otherwise.
pub fn prunes(crd: &Json) -> bool {
    let is_beta = text(&crd["apiVersion"]).ends_with("v1beta1");
    !crd["spec"]["preserveUnknownFields"].as_bool().unwrap_or(is_beta)
}

/// Whether the API server stores fields that the schema does not list.
pub fn keeps_unknown(schema: &Json) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

/// The fields that the schema lists, each with its own schema.
pub fn properties(schema: &Json) -> impl Iterator<Item = (&String, &Json)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The names of the fields that must be present.
pub fn required(schema: &Json) -> impl Iterator<Item = &str> {
    items(&schema["required"]).iter().map(text)
}

/// The schema of one key of a map, if it has one.
pub fn member<'s>(schema: &'s Json, key: &str) -> Option<&'s Json> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|extra| extra.is_object()))
}
