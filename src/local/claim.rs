//! What `dev` may change in a cluster of the user's: the objects that it made, which it knows by a label.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use opwright_cluster::{Client, Detail, Name, Resource};
use opwright_manifest::{Fingerprint, items, text};
use serde_json::{Value as Json, json};

pub const LABEL: &str = "opwright.dev/sample-of";
const MANAGER: &str = "opwright-dev";

/// The label's value tells one project folder from another, so that two drafts never serve each other's samples.
pub struct Claim(String);

impl Claim {
    pub fn of_project(folder: Option<&Path>) -> Self {
        let folder = folder.and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
        Self(Fingerprint::of(&folder.to_string_lossy()).to_string())
    }

    /// The operator serves nothing else.
    pub fn selector(&self) -> String {
        format!("{LABEL}={}", self.0)
    }

    pub fn covers(&self, object: &Json) -> bool {
        object["metadata"]["labels"][LABEL] == *self.0
    }

    /// Labels an object that is about to be applied, and the HelmChart that a HelmRelease asks for.
    pub fn mark(&self, object: &mut Json) {
        self.label(object);
        if object["kind"] == "HelmRelease"
            && let Some(chart) = object.pointer_mut("/spec/chart")
        {
            self.label(chart);
        }
    }

    /// A value of the wrong type is left for the API server to refuse.
    fn label(&self, object: &mut Json) {
        let mut labels = object;
        for key in ["metadata", "labels"] {
            if !labels.is_object() && !labels.is_null() {
                return;
            }
            labels = &mut labels[key];
        }
        if labels.is_object() || labels.is_null() {
            labels[LABEL] = self.0.as_str().into();
        }
    }

    /// Labels the resources that a sample owns, since a chart or a role may make one of another watched kind.
    pub async fn extend_to_children(&self, client: &Client, resources: &[(Arc<Resource>, Json)]) -> Result<()> {
        let claimed = resources.iter().map(|(_, object)| object).filter(|object| self.covers(object));
        let owners: BTreeSet<_> = claimed.map(|object| text(&object["metadata"]["uid"])).collect();
        for (resource, object) in resources.iter().filter(|(_, object)| !self.covers(object)) {
            let metadata = &object["metadata"];
            let references = items(&metadata["ownerReferences"]);
            if !references.is_empty() && references.iter().all(|owner| owners.contains(text(&owner["uid"]))) {
                let patch = json!({"metadata": {"uid": metadata["uid"], "labels": {LABEL: self.0}}});
                client.as_manager(MANAGER).merge(&resource.path(&Name::of(object)), &patch, Detail::Metadata).await?;
            }
        }
        Ok(())
    }
}

/// Whether some run of `dev` made the object, or its owner has offered it as a sample.
pub fn is_sample(object: &Json) -> bool {
    object["metadata"]["labels"][LABEL].is_string()
}
