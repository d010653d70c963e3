//! One of Flux's kinds: its watch and queue, and what we write to its objects.

use std::sync::Arc;

use opwright_cluster::{Cache, Detail, Error, Name, Query, Resource};
use opwright_engine::annotations::CLUSTER_OPERATOR;
use opwright_engine::{Controller, Event, Host, Queue, Reconciler, RunError, Severity, patiently};
use opwright_manifest::{Fingerprint, ObjectId, difference};
use serde_json::{Value as Json, json};
use tokio::task::JoinSet;

use crate::status::Status;
use crate::subject::{FINALIZER, Subject, Subjects};

const ATTEMPTS: usize = 4;

pub struct Kind {
    pub host: Arc<Host>,
    /// In the version that the cluster prefers; the API server shows every object in it.
    pub resource: Arc<Resource>,
    pub queue: Arc<Queue>,
    /// By namespace; one with none where all are watched.
    caches: Vec<(String, Cache<Subjects>)>,
}

/// The last patch of a status, and what the object showed afterwards. An older CRD may drop part of what we write, and
/// without this we would write it for ever.
#[derive(Default, PartialEq)]
pub struct Written(Fingerprint);

impl Kind {
    /// Returns once every object is known. Any change to one puts it in the queue.
    pub async fn watch(host: &Arc<Host>, group: &str, kind: &str) -> Result<Arc<Self>, RunError> {
        let Some(resource) = host.discovery.catalog().preferred(group, kind).cloned() else {
            return Err(RunError::FrontEnd(format!(
                "the cluster serves no kind {kind} in {group}; \
                 `opwright manifests --builtin flux --crds-only` prints the CustomResourceDefinitions (CRDs) to install"
            )));
        };
        let queue = Queue::new(host.metrics.controller(kind, host.serving.workers));
        let (subjects, labels) = (Arc::new(Subjects(queue.clone())), host.serving.selector.to_string());
        let (mut namespaces, mut caches) = (host.serving.namespaces.clone(), Vec::new());
        if namespaces.is_empty() {
            namespaces.push(String::new());
        }
        for namespace in namespaces {
            let (resource, labels) = (resource.clone(), labels.clone());
            let query = Query { resource, namespace: namespace.clone(), labels, detail: Detail::Full };
            let cache = Cache::start(host.client.clone(), query, subjects.clone());
            patiently(|| cache.filled()).await.map_err(|cause| RunError::Watch { kind: kind.to_owned(), cause })?;
            caches.push((namespace, cache));
        }
        tracing::info!(kind, apiVersion = resource.api_version(), "watching");
        Ok(Arc::new(Self { host: host.clone(), resource, queue, caches }))
    }

    /// Works through the queue until the process stops.
    pub fn control(self: &Arc<Self>, reconciler: impl Reconciler, controllers: &mut JoinSet<()>) {
        let counts = |subject: &Arc<Subject>| {
            !subject.is_deleting && !subject.is_suspended && subject.annotation(CLUSTER_OPERATOR) != Some("ignore")
        };
        let kind = self.clone();
        let conditions_of = move |name: &Name| Some(kind.subject(name).filter(counts)?.status().conditions);
        self.host.cluster_operators.follow(None, &self.resource.kind, &self.queue, conditions_of);
        let (reconciler, queue) = (Arc::new(reconciler), self.queue.clone());
        let controller = Controller { reconciler, queue, workers: self.host.serving.workers };
        controllers.spawn(controller.run(self.host.stop.clone()));
    }

    fn cache(&self, namespace: &str) -> Option<&Cache<Subjects>> {
        self.caches.iter().find(|(covered, _)| covered.is_empty() || covered == namespace).map(|(_, cache)| cache)
    }

    pub fn subject(&self, name: &Name) -> Option<Arc<Subject>> {
        self.cache(&name.namespace)?.get(name)
    }

    pub fn subjects_in(&self, namespace: &str) -> Vec<Arc<Subject>> {
        self.cache(namespace).map(|cache| cache.starting_with(&Name::new(namespace, ""))).unwrap_or_default()
    }

    pub fn name_of(&self, uid: &str) -> Option<Name> {
        let mut all = self.caches.iter().flat_map(|(_, cache)| cache.all());
        all.find(|(_, subject)| subject.uid == uid).map(|(name, _)| name)
    }

    /// Takes in the answer to a write, so that the next read sees it.
    pub fn wrote(&self, object: &Json) -> Option<Arc<Subject>> {
        let name = Name::of(object);
        let (before, after) = (self.subject(&name), self.cache(&name.namespace)?.wrote(object));
        // The watch will not report what the cache already knows.
        if before.is_none_or(|before| !before.asks_as(&after)) {
            self.queue.add(&name);
        }
        Some(after)
    }

    pub fn id(&self, name: &Name) -> ObjectId {
        let Resource { group, kind, .. } = (*self.resource).clone();
        ObjectId { group, kind, namespace: name.namespace.clone(), name: name.name.clone() }
    }

    /// Writes what differs from the stored status, if anything does and the object still is the one with that UID.
    pub async fn write_status(&self, name: &Name, uid: &str, status: &Status, last: &mut Written) -> Result<(), Error> {
        let Some(now) = self.subject(name).filter(|now| now.uid == uid) else { return Ok(()) };
        let wanted = status.to_json();
        let patch = difference(&now.status().to_json(), &wanted);
        let written = |shown: &Subject| Written(Fingerprint::of(&(uid, &wanted, shown.status_text())));
        if patch == json!({}) || *last == written(&now) {
            return Ok(());
        }
        let path = format!("{}/status", self.resource.path(name));
        let patch = json!({"metadata": {"uid": uid}, "status": patch});
        match self.host.client.merge(&path, &patch, Detail::Full).await {
            Ok(object) => *last = self.wrote(&object).map(|shown| written(&shown)).unwrap_or_default(),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Logs the news, and records it as an Event.
    pub async fn tell(&self, name: &Name, uid: &str, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(reason, "{message}"),
            Severity::Warning => tracing::error!(reason, "{message}"),
        }
        let event = Event { severity, reason, message: message.to_owned() };
        event.publish(&self.host.client, &self.id(name), &self.resource.api_version(), uid).await;
    }

    /// Adds Flux's finalizer.
    pub async fn hold(&self, name: &Name, uid: &str) -> Result<(), Error> {
        let edit = |subject: &Subject| {
            let all: Vec<&str> = subject.finalizers.iter().map(String::as_str).chain([FINALIZER]).collect();
            (!subject.has_finalizer()).then(|| json!({"finalizers": all}))
        };
        self.edit_metadata(name, uid, edit).await
    }

    pub async fn let_go(&self, name: &Name, uid: &str) -> Result<(), Error> {
        let edit = |subject: &Subject| {
            let others: Vec<_> = subject.finalizers.iter().filter(|name| *name != FINALIZER).collect();
            subject.has_finalizer().then(|| json!({"finalizers": others}))
        };
        match self.edit_metadata(name, uid, edit).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    /// Patches the metadata as `edit` says, on the condition that nobody has changed the object in between.
    pub async fn edit_metadata(
        &self,
        name: &Name,
        uid: &str,
        edit: impl Fn(&Subject) -> Option<Json>,
    ) -> Result<(), Error> {
        let client = &self.host.client;
        let mut known = self.subject(name);
        let mut attempt = 1;
        loop {
            let gone = || Error::Refused { code: 404, message: "it no longer exists, or is no longer ours".into() };
            let subject = known.filter(|subject| subject.uid == uid).ok_or_else(gone)?;
            let Some(mut metadata) = edit(&subject) else { return Ok(()) };
            metadata["resourceVersion"] = subject.resource_version.as_str().into();
            match client.merge(&self.resource.path(name), &json!({"metadata": metadata}), Detail::Full).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                written => return written.map(|object| drop(self.wrote(&object))),
            }
            known = client.get(&self.resource, name, Detail::Full).await?.map(|object| Arc::new(Subject::of(&object)));
        }
    }

    /// Keeps `resource_created_at_seconds` current.
    pub fn count(&self, name: &Name, subject: Option<&Subject>) {
        let (Resource { group, version, kind, .. }, metrics) = (&*self.resource, &self.host.metrics);
        match subject {
            Some(subject) => metrics.resource_seen(group, version, kind, &name.namespace, &name.name, subject.created),
            None => metrics.resource_gone(group, version, kind, &name.namespace, &name.name),
        }
    }
}
