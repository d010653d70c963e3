//! What is known of a resource's children: how the last run left each, and what a watch has seen of it since.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use opwright_apply::{OWNER_LABEL, Wakers, least_healthy};
use opwright_cluster::{Cache, Client, Detail, Name, Resource, Subscription, Summarizer};
use opwright_engine::annotations::{KINDS, SERVED_BY};
use opwright_manifest::{Fingerprint, Health, ObjectId, health, text};
use serde_json::Value as Json;

use crate::finished::{Ending, Endings};
use crate::inputs::{content, fields_where};
use crate::record;

/// Controllers, ours among them, write annotations that start so on the objects that they serve.
const CONTROLLERS: [&str; 8] = [
    KINDS,
    SERVED_BY,
    record::ANNOTATION,
    "deployment.kubernetes.io/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "endpoints.kubernetes.io/",
];

#[derive(PartialEq)]
pub(crate) struct Summary {
    owner: Box<str>,
    state: State,
    health: Health,
    is_finished_job: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct State {
    version: u64,
    /// Of all that a role may have asked for.
    digest: Fingerprint,
}

impl State {
    pub fn of(object: &Json) -> Self {
        let metadata = &object["metadata"];
        let annotations =
            fields_where(&metadata["annotations"], |key| !CONTROLLERS.iter().any(|own| key.starts_with(own)));
        let marks = ["uid", "labels", "ownerReferences", "deletionTimestamp"].map(|key| &metadata[key]);
        let spec = &object["spec"];
        // Binding and scheduling are recorded in a spec, of which little else can change.
        let content = match text(&object["kind"]) {
            "PersistentVolumeClaim" => fields_where(spec, |key| key == "resources"),
            "Pod" => fields_where(spec, |key| key == "containers"),
            _ => content(object),
        };
        let version = text(&metadata["resourceVersion"]).parse().unwrap_or(0);
        Self { version, digest: Fingerprint::of(&(content, annotations, marks)) }
    }
}

pub(crate) struct Summaries {
    pub wakers: Arc<Wakers>,
    pub endings: Arc<Endings>,
}

impl Summarizer for Summaries {
    type Summary = Summary;

    fn summarize(&self, object: &Json) -> Summary {
        let owner = text(&object["metadata"]["labels"][OWNER_LABEL]).into();
        Summary { owner, state: State::of(object), health: health(object), is_finished_job: self.endings.note(object) }
    }

    fn changed(&self, _: &Name, child: &Summary) {
        self.wakers.wake(&child.owner);
    }
}

#[derive(Default)]
pub(crate) struct Child {
    /// None for a kind that is not to be watched.
    pub cache: Option<Arc<Cache<Summaries>>>,
    /// Whether a change to it calls for a run.
    pub triggers: bool,
    /// As the run left it; `None` while that is not known.
    pub left: Option<State>,
    pub usage: Usage,
    /// For a Job that the role has not deleted.
    pub ending: Option<Arc<OnceLock<Ending>>>,
}

/// The most that the last run did with a child.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Usage {
    #[default]
    Unused,
    Read,
    Written,
    Deleted,
}

impl Child {
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()?.get()
    }

    /// `None` if it is not being watched, and `Some(None)` if it is gone.
    async fn seen(&self, id: &ObjectId) -> Option<Option<Arc<Summary>>> {
        let cache = self.cache.as_ref()?;
        cache.filled().await.ok().map(|()| cache.get(&id.into()))
    }
}

#[derive(Default)]
pub(crate) struct Children {
    pub own: BTreeMap<ObjectId, Child>,
    /// Objects that the run used, and that we will delete along with another resource.
    pub borrowed: BTreeMap<ObjectId, (Arc<Resource>, Subscription)>,
}

impl Children {
    pub fn finished_jobs(&self) -> Vec<(ObjectId, Ending)> {
        self.own.iter().filter_map(|(id, child)| Some((id.clone(), child.ending()?.clone()))).collect()
    }

    /// Forgets every other Job's ending.
    pub fn set_finished_jobs(&mut self, jobs: Vec<(ObjectId, Ending)>) {
        self.own.values_mut().for_each(|child| child.ending = None);
        for (id, ending) in jobs {
            self.own.entry(id).or_default().ending = Some(Arc::new(ending.into()));
        }
    }

    /// A child that somebody else has changed or deleted since the run.
    pub async fn drifted(&self, client: &Client) -> Option<&ObjectId> {
        for (id, child) in &self.own {
            let triggers = child.triggers && child.ending().is_none();
            let (Some(left), Some(seen)) = (child.left.filter(|_| triggers), child.seen(id).await) else {
                continue;
            };
            if seen.is_none_or(|seen| seen.state.version > left.version && seen.state.digest != left.digest) {
                return Some(id);
            }
        }
        for (id, (resource, watch)) in &self.borrowed {
            if watch.has_changed()
                && let Ok(None) = client.get(resource, &id.into(), Detail::Metadata).await
            {
                return Some(id);
            }
        }
        None
    }

    /// Of the children that the last run used, one that has failed, or else one that is not ready.
    pub async fn unhealthy(&self) -> Option<(ObjectId, Health)> {
        let mut all = Vec::new();
        for (id, child) in self.own.iter().filter(|(_, child)| child.usage != Usage::Unused) {
            let health = match child.ending() {
                Some(Ending::Failed(cause)) => Some(Health::Failed(cause.clone())),
                _ => child.seen(id).await.flatten().map(|seen| seen.health.clone()),
            };
            all.extend(health.map(|health| (id, health)));
        }
        least_healthy(all)
    }
}
