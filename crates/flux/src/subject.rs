//! What is remembered of a watched Flux object.

use std::sync::Arc;

use opwright_cluster::{Name, Summarizer};
use opwright_engine::Queue;
use opwright_manifest::{items, text};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::status::Status;

/// Flux's, so that either program can finish what the other began.
pub const FINALIZER: &str = "finalizers.fluxcd.io";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

#[derive(Debug, PartialEq)]
pub struct Subject {
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: i64,
    pub is_deleting: bool,
    pub is_suspended: bool,
    pub finalizers: Vec<String>,
    /// Flux's and ours.
    annotations: Vec<(String, String)>,
    /// As JSON text, which takes a fraction of the memory of a tree.
    spec: Box<str>,
    status: Box<str>,
}

impl Subject {
    pub fn of(object: &Json) -> Self {
        let metadata = &object["metadata"];
        let annotated = metadata["annotations"].as_object().into_iter().flatten();
        Self {
            uid: text(&metadata["uid"]).to_owned(),
            resource_version: text(&metadata["resourceVersion"]).to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            created: text(&metadata["creationTimestamp"]).parse().map_or(0, jiff::Timestamp::as_second),
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_suspended: object["spec"]["suspend"] == true,
            finalizers: items(&metadata["finalizers"]).iter().map(|name| text(name).to_owned()).collect(),
            annotations: annotated
                .filter(|(key, _)| key.starts_with("reconcile.fluxcd.io/") || key.starts_with("opwright.dev/"))
                .map(|(key, value)| (key.clone(), text(value).to_owned()))
                .collect(),
            spec: object["spec"].to_string().into(),
            status: object["status"].to_string().into(),
        }
    }

    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.spec).map_err(|error| format!("cannot read the spec: {error}"))
    }

    /// The stored status, to be changed and handed to [`crate::kind::Kind::write_status`].
    pub fn status(&self) -> Status {
        Status::new(serde_json::from_str(&self.status).unwrap_or_default(), self.generation)
    }

    pub(crate) fn status_text(&self) -> &str {
        &self.status
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The token of a request to reconcile now. It is due while `status.lastHandledReconcileAt` differs.
    pub fn requested_at(&self) -> Option<&str> {
        self.annotation(REQUESTED_AT)
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }

    /// Whether both ask the same of a controller.
    pub(crate) fn asks_as(&self, other: &Self) -> bool {
        (&self.uid, self.generation, self.is_deleting, &self.annotations)
            == (&other.uid, other.generation, other.is_deleting, &other.annotations)
    }
}

pub(crate) struct Subjects(pub Arc<Queue>);

impl Summarizer for Subjects {
    type Summary = Subject;

    fn summarize(&self, object: &Json) -> Subject {
        Subject::of(object)
    }

    fn changed(&self, name: &Name, _: &Subject) {
        self.0.add(name);
    }
}
