//! What is remembered of a watched Flux object.

use std::sync::Arc;

use opwright_engine::{Conditions, Host, Naming, RunError, ServeOptions, Served, Shard};
use opwright_manifest::{items, split_api_version};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::sync::Notify;

use crate::Settings;
use crate::events::{self, Describe, Notifier};
use crate::status::{STALLED, Status};

/// Flux's, so that either program can finish what the other began.
pub const FINALIZER: &str = "finalizers.fluxcd.io";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

pub type Kind = Served<Content>;
pub type Subject = opwright_engine::Subject<Content>;
pub type Context = opwright_engine::Context<Content>;

/// Starts to watch one of Flux's kinds. The API server shows every object in the version that it prefers.
///
/// The kind gets Flux's metrics, and its Events go to notification-controller with the metadata that `describe` names.
pub async fn watch(
    host: &Arc<Host>,
    settings: &Settings,
    (group, kind): (&str, &str),
    describe: Describe,
) -> Result<Arc<Kind>, RunError> {
    let notifier = Notifier::start(group, describe, settings.events_address.clone());
    Served::start(host, ServeOptions { forwarder: Some(Box::new(notifier)), ..options(host, group, kind)? }).await
}

/// Returns once the cluster serves some version of the kind.
pub async fn await_kind(host: &Host, api_version: &str, kind: &str) {
    if host.discovery.catalog().preferred(split_api_version(api_version).0, kind).is_none() {
        tracing::info!("the cluster has no kind {kind}; it is served once its CRD is installed");
        let arrived = Arc::new(Notify::new());
        let waker = arrived.clone();
        let waker = Arc::new(move || waker.notify_one());
        let _subscription = host.informers.changes.subscribe_to_kind(&host.discovery, api_version, kind, waker).await;
        arrived.notified().await;
    }
}

/// One of Flux's kinds, for a preview.
pub fn unwatched(host: &Arc<Host>, group: &str, kind: &str) -> Result<Arc<Kind>, RunError> {
    Ok(Arc::new(Served::unwatched(host, options(host, group, kind)?)))
}

fn options(host: &Host, group: &str, kind: &str) -> Result<ServeOptions<Content>, RunError> {
    let resource = host.resource_of_builtin("flux", group, kind)?;
    let options = ServeOptions::new(host, resource, Shard::Labelled(host.serving.selector.clone()), Content::of);
    Ok(ServeOptions { finalizers: vec![FINALIZER.to_owned()], ..options })
}

#[derive(Debug, PartialEq)]
pub struct Content {
    pub is_suspended: bool,
    is_stalled: bool,
    generation: i64,
    requested_at: Option<Box<str>>,
    /// As JSON text, which takes a fraction of the memory of a tree.
    spec: Box<str>,
    status: Box<str>,
}

impl Content {
    pub fn of(object: &Json) -> Self {
        let is_stall = |condition: &Json| condition["type"] == STALLED && condition["status"] == "True";
        Self {
            is_suspended: object["spec"]["suspend"] == true,
            is_stalled: items(&object["status"]["conditions"]).iter().any(is_stall),
            generation: object["metadata"]["generation"].as_i64().unwrap_or(0),
            requested_at: object["metadata"]["annotations"][REQUESTED_AT].as_str().map(Box::from),
            spec: object["spec"].to_string().into(),
            status: object["status"].to_string().into(),
        }
    }

    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.spec).map_err(|error| format!("cannot read the spec: {error}"))
    }

    /// The stored status, to be changed and [written](Status::write).
    pub fn status(&self) -> Status {
        Status::new(serde_json::from_str(&self.status).unwrap_or_default(), self.generation)
    }

    /// The token of a request to reconcile now. It is due while `status.lastHandledReconcileAt` differs.
    pub fn requested_at(&self) -> Option<&str> {
        self.requested_at.as_deref()
    }

    /// Whether the status describes this generation, and says that it is ready.
    pub fn is_ready(&self) -> bool {
        let status = self.status();
        *status.get("observedGeneration") == self.generation && status.holds(crate::status::READY)
    }
}

impl opwright_engine::Content for Content {
    const ANNOTATION_PREFIXES: &[&str] = &["reconcile.fluxcd.io/", events::ANNOTATION_PREFIX];
    const NAMING: Naming = Naming::Flux;

    fn conditions(&self) -> Conditions {
        self.status().conditions
    }

    fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    fn is_stalled(&self) -> bool {
        self.is_stalled
    }
}
