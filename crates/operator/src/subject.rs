//! What is remembered of a watched resource.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Name, Resource, Summarizer};
use opwright_engine::{Conditions, Queue, Shard, operator_label};
use opwright_manifest::{Fingerprint, ObjectId, items, text};
use opwright_release::{Owner, Published, Target};
use opwright_watches::Watch;
use serde_json::Value as Json;

use crate::{annotations, own_status};

/// Sums up the parts of a resource that a front end acts on.
pub type Digest = fn(&Json) -> Fingerprint;

#[derive(Debug, Default, PartialEq)]
pub struct Subject {
    /// False for a resource that another shard or entry looks after; nothing else is kept of it.
    pub is_served: bool,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: i64,
    pub is_deleting: bool,
    pub finalizers: Vec<String>,
    /// Ours and the incumbent's.
    pub annotations: Vec<(String, String)>,
    /// As JSON text, which takes a fraction of the memory of a tree.
    pub spec: Box<str>,
    /// What the front end's [`Digest`] makes of it.
    pub inputs: Fingerprint,
    pub conditions: Conditions,
    pub observed_generation: Option<i64>,
    /// Of the notes and manifest in its status.
    pub published: Option<Fingerprint>,
    /// The fields of its status that a status template answers for, as JSON text.
    pub own_status: Box<str>,
}

impl Subject {
    pub fn of(object: &Json) -> Self {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let conditions = Conditions::of(object);
        let notes = conditions.get("Deployed").map_or("", |deployed| &deployed.message);
        let annotated = metadata["annotations"].as_object().into_iter().flatten();
        Self {
            is_served: true,
            uid: text(&metadata["uid"]).to_owned(),
            resource_version: text(&metadata["resourceVersion"]).to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            created: text(&metadata["creationTimestamp"]).parse().map_or(0, jiff::Timestamp::as_second),
            is_deleting: metadata["deletionTimestamp"].is_string(),
            finalizers: items(&metadata["finalizers"]).iter().map(|name| text(name).to_owned()).collect(),
            annotations: annotated
                .filter(|(key, _)| annotations::concerns_us(key))
                .map(|(key, value)| (key.clone(), text(value).to_owned()))
                .collect(),
            spec: object["spec"].to_string().into(),
            observed_generation: status["observedGeneration"].as_i64(),
            published: status["deployedRelease"]["manifest"]
                .as_str()
                .map(|manifest| Published::fingerprint(notes, manifest)),
            own_status: own_status::fields_of(status),
            inputs: Fingerprint::default(),
            conditions,
        }
    }

    /// The resource's release, with notices about its annotations. That of a cluster-scoped one lives in `home`.
    pub fn target(
        &self,
        name: &Name,
        watch: &Watch,
        resource: &Resource,
        home: &str,
        default_period: Duration,
    ) -> (Target, Vec<String>) {
        let (options, notices) = annotations::read(self, watch, default_period);
        let owner = self.owner(name, resource);
        let namespace = if name.namespace.is_empty() { home } else { &name.namespace };
        let (chart, rules) = (watch.chart.clone(), watch.rules.clone());
        (Target { release: Name::new(namespace, &name.name), owner, chart, rules, options, supervision: None }, notices)
    }

    pub fn owner(&self, name: &Name, resource: &Resource) -> Owner {
        let Resource { group, kind, .. } = resource.clone();
        Owner {
            id: ObjectId { group, kind, namespace: name.namespace.clone(), name: name.name.clone() },
            api_version: resource.api_version(),
            uid: self.uid.clone(),
            operator: operator_label(&resource.group, &resource.kind),
            is_referenced: true,
        }
    }

    pub fn read_spec(&self) -> Json {
        serde_json::from_str(&self.spec).unwrap_or(Json::Bool(false))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }
}

pub(crate) struct Subjects {
    pub share: Shard,
    pub queue: Arc<Queue>,
    pub digest: Option<Digest>,
}

impl Subjects {
    pub fn read(&self, object: &Json) -> Subject {
        Subject { inputs: self.digest.map(|digest| digest(object)).unwrap_or_default(), ..Subject::of(object) }
    }
}

impl Summarizer for Subjects {
    type Summary = Subject;

    fn summarize(&self, object: &Json) -> Subject {
        if self.share.includes(object) { self.read(object) } else { Subject::default() }
    }

    fn changed(&self, name: &Name, subject: &Subject) {
        if subject.is_served {
            self.queue.add(name);
        }
    }
}
