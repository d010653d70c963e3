//! The parts that the specs of a HelmRelease and a Kustomization have in common.
//!
//! They are written as Flux writes them, field for field, so that the digests in a status agree with Flux's.

use std::collections::BTreeMap;

use opwright_apply::set_metadata;
use opwright_cluster::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::selection::Selection;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

/// `namespace`, unless it is empty.
pub fn namespace_or<'a>(namespace: &'a str, own: &'a Name) -> &'a str {
    if namespace.is_empty() { &own.namespace } else { namespace }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Metadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl Metadata {
    /// Metadata that is not a map is left for the API server to refuse.
    pub fn add_to(&self, object: &mut Json) {
        if object["metadata"].is_object() {
            self.labels.iter().for_each(|(key, value)| set_metadata(object, "labels", key, value));
            self.annotations.iter().for_each(|(key, value)| set_metadata(object, "annotations", key, value));
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kustomize {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches_strategic_merge: Vec<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patches_json6902: Vec<Patch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Kustomize {
    /// As the fields of a kustomization. The beta versions hold patches as objects and lists, where Kustomize takes text.
    pub fn fields(&self) -> Json {
        let text = |patch: &Json| patch.as_str().map_or_else(|| opwright_yaml::from_json(patch), str::to_owned);
        let patches = |patches: &[Patch]| -> Json {
            patches.iter().map(|patch| json!({"patch": text(&patch.patch), "target": patch.target})).collect()
        };
        json!({
            "patches": patches(&self.patches),
            "patchesJson6902": patches(&self.patches_json6902),
            "patchesStrategicMerge": self.patches_strategic_merge.iter().map(text).collect::<Vec<_>>(),
            "images": self.images,
        })
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Patch {
    /// YAML text, or in the beta versions a list of operations.
    pub patch: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Selection>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Image {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub new_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub new_tag: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
}
