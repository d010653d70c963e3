//! The one request that writes a status, for served resources and for any other object.

use opwright_cluster::{Client, Detail, Error, Name, Resource};
use serde_json::{Value as Json, json};

/// A change to an object's `status`.
#[derive(Debug, PartialEq)]
pub enum StatusPatch {
    /// A JSON merge patch of the status, in which null removes a field.
    Merge(Json),
    /// The whole status, with its nulls.
    Replace(Json),
}

impl StatusPatch {
    /// Returns the object as written. Fails with a conflict unless it still has the given resource version, so the
    /// answer holds no change but ours.
    pub async fn send(self, client: &Client, resource: &Resource, name: &Name, version: &str) -> Result<Json, Error> {
        let path = resource.path(name) + if resource.has_status { "/status" } else { "" };
        match self {
            Self::Merge(status) => {
                let mut patch = json!({"metadata": {"resourceVersion": version}});
                patch["status"] = status;
                client.merge(&path, &patch, Detail::Full).await
            }
            Self::Replace(status) => {
                let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
                client.patch(&path, &json!([precondition, {"op": "add", "path": "/status", "value": status}])).await
            }
        }
    }
}

/// Why the API server refused a status, where a plainer one may be accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The CRD's schema does not allow it.
    Invalid,
    /// The object would no longer fit into etcd.
    TooLarge,
}

impl Refusal {
    pub(crate) fn of(error: &Error) -> Option<Self> {
        // The limits of etcd and of its client come back as internal errors, which only their text tells apart.
        const SIGNS: [&str; 2] = ["request is too large", "larger than max"];
        match error.code()? {
            422 => Some(Self::Invalid),
            413 => Some(Self::TooLarge),
            500 if SIGNS.iter().any(|sign| error.to_string().contains(sign)) => Some(Self::TooLarge),
            _ => None,
        }
    }
}
