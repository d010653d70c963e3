//! Kubernetes Events, in the core API, which is the one that scaffolded roles grant.

use futures_util::future::BoxFuture;
use opwright_cluster::{Client, Detail, Resource};
use opwright_manifest::ObjectId;
use serde_json::{Value as Json, json};

use crate::Subject;
use crate::conditions::now;

const LONGEST_MESSAGE: usize = 1024;

/// An Event's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Warning,
}

/// What happened to a resource. The message must hold no secret.
#[derive(Debug)]
pub struct Event<'a> {
    pub severity: Severity,
    pub reason: &'a str,
    pub message: String,
}

/// Sends a kind's Events to somewhere else as well.
pub trait Forwarder<C>: Send + Sync {
    /// Must not wait. `record` is the Kubernetes Event that is about to be created, and may be amended. `versions` are
    /// those of the resource that are known, the latest first.
    fn forward(&self, event: &Event, versions: &[&Subject<C>], record: &mut Json);

    /// Gives what is still on its way a short time to arrive, as the process is about to end.
    fn flush(&self) -> BoxFuture<'_, ()>;
}

impl Event<'_> {
    /// A Warning is an error in the log, unless it only gives notice.
    pub(crate) fn log(&self) {
        let Self { reason, message, .. } = self;
        match self.severity {
            Severity::Normal => tracing::info!(reason, "{message}"),
            Severity::Warning if *reason == "Notice" => tracing::warn!("{message}"),
            Severity::Warning => tracing::error!(reason, "{message}"),
        }
    }

    /// As a Kubernetes object.
    pub(crate) fn record(&self, about: &ObjectId, api_version: &str, uid: &str) -> Json {
        let namespace = if about.namespace.is_empty() { "default" } else { &about.namespace };
        json!({
            "metadata": {"namespace": namespace, "generateName": format!("{}-", about.name)},
            "involvedObject": {
                "apiVersion": api_version, "kind": about.kind, "namespace": about.namespace, "name": about.name, "uid": uid,
            },
            "type": format!("{:?}", self.severity),
            "reason": self.reason,
            "message": &self.message[..self.message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": format!("{}-controller", about.kind.to_lowercase())},
            "firstTimestamp": now(), "lastTimestamp": now(), "count": 1,
        })
    }

    /// A failure is only logged: an Event is never the only place where something is said.
    pub(crate) async fn publish(&self, client: &Client, record: &Json) {
        if let Err(error) = client.create(&Resource::built_in("v1", "Event", true), record, Detail::Metadata).await {
            tracing::warn!(%error, reason = self.reason, "cannot record an Event");
        }
    }
}
