//! The labels of the namespaces that releases are in, for policies that select by them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_apply::Informers;
use opwright_cluster::{Client, Detail, Name, Resource, Subscription, lock};
use serde::Deserialize;
use serde_json::Value as Json;

use super::Labels;

/// Scaffolded operators may read a namespace but not watch one.
const TRUSTED_WITHOUT_WATCH: Duration = Duration::from_secs(30);

pub(super) struct NamespaceLabels {
    client: Client,
    informers: Arc<Informers>,
    known: Mutex<HashMap<String, Known>>,
}

struct Known {
    labels: Labels,
    read_at: Instant,
    subscription: Subscription,
}

impl Known {
    fn is_current(&self) -> bool {
        !self.subscription.has_changed()
            && (!self.subscription.is_blind() || self.read_at.elapsed() < TRUSTED_WITHOUT_WATCH)
    }
}

impl NamespaceLabels {
    pub fn new(client: Client, informers: Arc<Informers>) -> Self {
        Self { client, informers, known: Mutex::default() }
    }

    pub async fn of(&self, namespace: String) -> Result<Labels, String> {
        if let Some(known) = lock(&self.known).get(&namespace).filter(|known| known.is_current()) {
            return Ok(known.labels.clone());
        }
        let (resource, name) = (Arc::new(resource()), Name::new("", &namespace));
        let subscription =
            self.informers.changes.subscribe(&resource, name, self.informers.wakers.waker_of_all()).await;
        let labels = read_labels(&self.client, namespace.clone()).await?;
        let mut known = lock(&self.known);
        known.retain(|_, known| known.is_current());
        known.insert(namespace, Known { labels: labels.clone(), read_at: Instant::now(), subscription });
        Ok(labels)
    }
}

/// A failure is never taken for an absence of labels, which would switch a policy off.
pub async fn read_labels(client: &Client, namespace: String) -> Result<Labels, String> {
    match client.get(&resource(), &Name::new("", &namespace), Detail::Metadata).await {
        Ok(object) => Ok(labels_of(&namespace, object.as_ref())),
        Err(error) => Err(format!("cannot tell which policies govern the namespace {namespace}: {error}")),
    }
}

/// A namespace that does not exist yet will have at least the label with its name.
pub fn labels_of(name: &str, namespace: Option<&Json>) -> Labels {
    let mut labels = namespace.and_then(|it| Labels::deserialize(&it["metadata"]["labels"]).ok()).unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
    labels
}

pub(super) fn resource() -> Resource {
    Resource::built_in("v1", "Namespace", false)
}
