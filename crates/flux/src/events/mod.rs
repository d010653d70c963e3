//! Events as Flux's controllers give them: with metadata, and posted to notification-controller.

pub mod metadata;
mod outbox;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use opwright_engine::{Event, Forwarder, Severity};
use opwright_source::{Url, post_json};
use serde_json::{Value as Json, json};

use self::outbox::{Delivery, Outbox};
use crate::status::{LONGEST_MESSAGE, Status};
use crate::subject::{Content, Subject};

/// A resource's annotations with this prefix join the metadata of its events.
pub const ANNOTATION_PREFIX: &str = "event.toolkit.fluxcd.io/";
const TIMEOUT: Duration = Duration::from_secs(5);

/// Keys, without the kind's group, and their values. An empty value is left out.
pub type Metadata = Vec<(&'static str, String)>;

/// Names the metadata of an Event, from the status that was written before it. Where that gives none, it is asked again
/// with the status that the pass began with.
pub type Describe = fn(&Event, &Status) -> Metadata;

/// Serves one kind, so that a flood of its events cannot push out those of another.
pub struct Notifier {
    group: String,
    /// The controller of Flux's that serves the group.
    controller: String,
    instance: String,
    describe: Describe,
    outbox: Option<Arc<Outbox>>,
}

impl Notifier {
    /// Without an address, Events only gain their metadata.
    pub fn start(group: &str, describe: Describe, address: Option<Url>) -> Self {
        Self {
            group: group.to_owned(),
            controller: format!("{}-controller", group.split('.').next().unwrap_or_default()),
            instance: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            describe,
            outbox: address.map(|address| Outbox::start(move |event| post(address.clone(), event))),
        }
    }

    fn metadata(&self, event: &Event, versions: &[&Subject]) -> BTreeMap<String, String> {
        let described = |subject: &&Subject| {
            let mut metadata = (self.describe)(event, &subject.status());
            metadata.retain(|(_, value)| !value.is_empty());
            Some(metadata).filter(|metadata| !metadata.is_empty())
        };
        let own = versions.iter().find_map(described).into_iter().flatten();
        let annotations = versions.first().into_iter().flat_map(|subject| subject.annotations.iter());
        let annotations = annotations.filter(|(key, _)| key.starts_with(ANNOTATION_PREFIX)).cloned();
        own.map(|(key, value)| (format!("{}/{key}", self.group), value)).chain(annotations).collect()
    }
}

impl Forwarder<Content> for Notifier {
    fn forward(&self, event: &Event, versions: &[&Subject], record: &mut Json) {
        let metadata = self.metadata(event, versions);
        record["metadata"]["annotations"] = json!(metadata);
        record["source"]["component"] = json!(self.controller);
        record["reportingComponent"] = json!(self.controller);
        if let Some(subject) = versions.first() {
            record["involvedObject"]["resourceVersion"] = json!(subject.resource_version);
        }
        let Some(outbox) = &self.outbox else { return };
        outbox.add(&json!({
            "involvedObject": record["involvedObject"],
            "severity": if event.severity == Severity::Warning { "error" } else { "info" },
            "timestamp": record["lastTimestamp"],
            "message": &event.message[..event.message.floor_char_boundary(LONGEST_MESSAGE)],
            "reason": event.reason,
            "metadata": metadata,
            "reportingController": self.controller,
            "reportingInstance": self.instance,
        }));
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(outbox) = &self.outbox {
                outbox.flush().await;
            }
        })
    }
}

async fn post(address: Url, event: outbox::Body) -> Delivery {
    match tokio::task::spawn_blocking(move || post_json(&address, &event, TIMEOUT)).await {
        // notification-controller answers 429 to an event that it has just had.
        Ok(Ok(200..300 | 429)) => Delivery::Done,
        Ok(Ok(status @ 500..)) => Delivery::Failed(format!("the server answered {status}")),
        Ok(Ok(status)) => Delivery::Refused(format!("the server answered {status}")),
        Ok(Err(error)) => Delivery::Failed(error.to_string()),
        Err(error) => Delivery::Refused(error.to_string()),
    }
}
