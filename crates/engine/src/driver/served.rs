//! The resources of one served kind: their watch, their cache and their queue.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opwright_cluster::{Cache, Detail, Error, Name, Query, Resource, Summarizer, Urgency, Waker, lock};
use opwright_manifest::{ObjectId, PodPaths};
use opwright_watches::ClusterOperator;
use serde_json::Value as Json;
use tokio::sync::Notify;

use super::{Content, Naming, Subject, Workers};
use crate::annotations::CLUSTER_OPERATOR;
use crate::queue::Queue;
use crate::{Event, Forwarder, Host, RunError, Shard, patiently};

/// How often a write is tried while others keep changing the resource.
const ATTEMPTS: usize = 5;
/// A longer backlog means that the watches of children have yet to list many objects.
const LONGEST_SHORT_BACKLOG: usize = 200;

/// Which resources to serve, and how.
pub struct ServeOptions<C> {
    pub resource: Arc<Resource>,
    pub shard: Shard,
    /// Reduces a resource to what the front end needs of it.
    pub read: fn(&Json) -> C,
    pub workers: Workers,
    /// Each finalizer that is for us to remove.
    pub finalizers: Vec<String>,
    /// The resources count in this one, besides that of the process.
    pub cluster_operator: Option<ClusterOperator>,
    pub forwarder: Option<Box<dyn Forwarder<C>>>,
}

impl<C> ServeOptions<C> {
    /// With the process's number of workers, and no finalizer.
    pub fn new(host: &Host, resource: Arc<Resource>, shard: Shard, read: fn(&Json) -> C) -> Self {
        let workers = Workers::Busy(host.serving.workers);
        Self { resource, shard, read, workers, finalizers: Vec::new(), cluster_operator: None, forwarder: None }
    }
}

/// A served kind. Every change that somebody else makes to a resource queues a pass for it, and no write of ours does.
pub struct Served<C: Content> {
    pub host: Arc<Host>,
    pub resource: Arc<Resource>,
    pub(super) queue: Arc<Queue>,
    pub(super) workers: Workers,
    pub(super) finalizers: Vec<String>,
    pub(super) shard: Shard,
    pub(super) forwarder: Option<Box<dyn Forwarder<C>>>,
    cluster_operator: Option<ClusterOperator>,
    /// This controller's entry in the status of a policy.
    title: Arc<str>,
    /// By namespace; one with none where all are watched.
    caches: Vec<(String, Cache<Subjects<C>>)>,
    /// In a preview, these take the place of the caches.
    assumed: Mutex<BTreeMap<Name, Arc<Subject<C>>>>,
    subjects: Arc<Subjects<C>>,
}

struct Subjects<C> {
    shard: Shard,
    read: fn(&Json) -> C,
    queue: Arc<Queue>,
    /// Those whose memo is not to be trusted at their next pass.
    diverged: Mutex<HashSet<Name>>,
    edited: Notify,
}

impl<C: Content> Summarizer for Subjects<C> {
    /// None for a resource that another shard or entry looks after.
    type Summary = Option<Arc<Subject<C>>>;

    fn summarize(&self, object: &Json) -> Self::Summary {
        self.shard.includes(object).then(|| Arc::new(Subject::new(object, (self.read)(object))))
    }

    fn changed(&self, name: &Name, subject: &Self::Summary) {
        if subject.is_some() {
            self.queue.add(name);
            self.edited.notify_waiters();
        }
    }

    fn diverged(&self, name: &Name, subject: &Self::Summary) {
        if subject.is_some() {
            lock(&self.diverged).insert(name.clone());
            self.queue.add(name);
        }
    }
}

impl<C: Content> Served<C> {
    /// Returns once every resource is known and queued. [`super::drive`] starts the passes.
    pub async fn start(host: &Arc<Host>, options: ServeOptions<C>) -> Result<Arc<Self>, RunError> {
        let mut served = Self::unwatched(host, options);
        let Self { resource, shard, subjects, .. } = &served;
        let watch = |namespace: &String| {
            let (resource, labels) = (resource.clone(), shard.label_filter());
            let query = Query { resource, namespace: namespace.clone(), labels, detail: Detail::Full };
            (namespace.clone(), Cache::start(host.client.clone(), query, subjects.clone()))
        };
        served.caches = match namespaces_of(host, resource) {
            [] => vec![watch(&String::new())],
            namespaces => namespaces.iter().map(watch).collect(),
        };
        host.policies.serve(&served.title);
        for (_, cache) in &served.caches {
            let filled = patiently(|| cache.filled()).await;
            filled.map_err(|cause| RunError::Watch { kind: served.resource.kind.clone(), cause })?;
        }
        let is_routine = |subject: &Option<Arc<Subject<C>>>| subject.as_ref().is_some_and(|it| !it.is_awaited());
        served.queue.defer(served.caches.iter().flat_map(|(_, cache)| cache.select(is_routine)));
        Ok(Arc::new(served))
    }

    /// For a preview. It knows only the resources that it is told to [assume](Self::assume).
    pub fn unwatched(host: &Arc<Host>, options: ServeOptions<C>) -> Self {
        let ServeOptions { resource, shard, read, workers, finalizers, cluster_operator, forwarder } = options;
        let queue = Queue::new(host.metrics.controller(C::NAMING.controller(&resource.kind), workers.count()));
        Self {
            host: host.clone(),
            title: shard.title(&resource, namespaces_of(host, &resource)).into(),
            caches: Vec::new(),
            assumed: Mutex::default(),
            subjects: Arc::new(Subjects {
                shard: shard.clone(),
                read,
                queue: queue.clone(),
                diverged: Mutex::default(),
                edited: Notify::new(),
            }),
            resource,
            queue,
            workers,
            finalizers,
            shard,
            forwarder,
            cluster_operator,
        }
    }

    /// Has an [unwatched](Self::unwatched) kind take this for a resource's present state.
    pub fn assume(&self, object: &Json) {
        let subject = Subject::new(object, (self.subjects.read)(object));
        lock(&self.assumed).insert(Name::of(object), Arc::new(subject));
    }

    fn cache(&self, namespace: &str) -> Option<&Cache<Subjects<C>>> {
        self.caches.iter().find(|(covered, _)| covered.is_empty() || covered == namespace).map(|(_, cache)| cache)
    }

    /// The latest version that is known; none if the resource is gone or not ours.
    pub fn subject(&self, name: &Name) -> Option<Arc<Subject<C>>> {
        match self.cache(&name.namespace) {
            Some(cache) => Option::clone(&*cache.get(name)?),
            None => lock(&self.assumed).get(name).cloned(),
        }
    }

    /// Waits while the resource's watch is broken. What was known before may since have been edited, or undone.
    pub(super) async fn outlast_outage(&self, name: &Name) {
        if let Some(cache) = self.cache(&name.namespace) {
            cache.outlast_outage().await;
        }
    }

    /// Says once that the resource may have been restored from a backup.
    pub(super) fn take_divergence(&self, name: &Name) -> bool {
        lock(&self.subjects.diverged).remove(name)
    }

    /// Those of one namespace, in the order of their names.
    pub fn subjects_in(&self, namespace: &str) -> Vec<Arc<Subject<C>>> {
        let cached = self.cache(namespace).map(|cache| cache.starting_with(&Name::new(namespace, "")));
        let assumed = lock(&self.assumed);
        let assumed =
            assumed.iter().filter(|(name, _)| name.namespace == namespace).map(|(_, subject)| subject.clone());
        cached.into_iter().flatten().filter_map(Arc::unwrap_or_clone).chain(assumed).collect()
    }

    /// Those of all served resources.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.caches.iter().flat_map(|(_, cache)| cache.select(Option::is_some))
    }

    /// The served resource with this UID.
    pub fn name_of(&self, uid: &str) -> Option<Name> {
        let has_uid = |subject: &Option<Arc<Subject<C>>>| subject.as_ref().is_some_and(|subject| subject.uid == uid);
        let cached = self.caches.iter().find_map(|(_, cache)| cache.select(has_uid).pop());
        let assumed = || lock(&self.assumed).iter().find(|(_, it)| it.uid == uid).map(|(name, _)| name.clone());
        cached.or_else(assumed)
    }

    /// Takes in a resource as the API server has just shown it, and queues a pass if that is news.
    pub fn observe(&self, object: &Json) -> Option<Arc<Subject<C>>> {
        Arc::unwrap_or_clone(self.cache(&Name::of(object).namespace)?.observe(object))
    }

    /// Asks for a pass.
    pub fn enqueue(&self, name: &Name) {
        self.queue.add(name);
    }

    /// Asks for a pass each time that it is called.
    pub fn waker(&self, name: &Name) -> Waker {
        self.queue.waker(name)
    }

    /// A pass is urgent if it began with an awaited `subject`, and becomes so when an edit has to wait for it to end.
    pub fn urgency(self: &Arc<Self>, name: &Name, subject: &Subject<C>) -> Urgency {
        if subject.is_awaited() {
            let mut urgency = Urgency::new(|| async {});
            urgency.defers_watches = self.queue.backlog() > LONGEST_SHORT_BACKLOG;
            return urgency;
        }
        let (served, name) = (self.clone(), name.clone());
        Urgency::new(move || served.clone().until_awaited(name.clone()))
    }

    async fn until_awaited(self: Arc<Self>, name: Name) {
        loop {
            let edited = self.subjects.edited.notified();
            if self.subject(&name).is_some_and(|subject| subject.is_awaited()) {
                return;
            }
            edited.await;
        }
    }

    /// Logs an Event, and records it for the resource.
    pub async fn record(&self, name: &Name, uid: &str, event: Event<'_>) {
        event.log();
        self.publish(name, uid, None, event).await;
    }

    /// `earlier` is the resource as it was when the pass began.
    pub(super) async fn publish(&self, name: &Name, uid: &str, earlier: Option<&Subject<C>>, event: Event<'_>) {
        let mut record = event.record(&self.resource.id(name), &self.resource.api_version(), uid);
        if let Some(forwarder) = &self.forwarder {
            let latest = self.subject(name).filter(|latest| latest.uid == uid);
            forwarder.forward(&event, &Vec::from_iter(latest.as_deref().into_iter().chain(earlier)), &mut record);
        }
        event.publish(&self.host.client, &record).await;
    }

    /// Tells the policies which of a resource's objects are workloads, for the counts in their status.
    pub fn count_workloads<'a>(
        &'a self,
        name: &'a Name,
        objects: impl IntoIterator<Item = &'a ObjectId>,
        pod_paths: &PodPaths,
    ) -> impl Future<Output = ()> + Send {
        let workloads = objects.into_iter().filter(|id| pod_paths.kind_has_pods(&id.group, &id.kind));
        self.host.policies.count(&self.title, name, workloads.map(|id| id.namespace.as_str()).collect())
    }

    /// Sends the write that `prepare` makes for the latest version, if any, and returns the resource as it then is.
    ///
    /// The write must have that version as its precondition. The cache takes in its answer in silence, so an edit
    /// that landed just before it would be missed. As a conflict, that edit is read afresh and queues a pass.
    pub(super) async fn write<F: Future<Output = Result<Json, Error>>>(
        &self,
        name: &Name,
        uid: &str,
        prepare: impl Fn(Arc<Subject<C>>) -> Option<F>,
    ) -> Result<Arc<Subject<C>>, Error> {
        let gone = || Error::refused(404, "it no longer exists, or is no longer ours");
        let (cache, mut known) = (self.cache(&name.namespace).ok_or_else(gone)?, self.subject(name));
        let mut attempt = 1;
        loop {
            let subject = known.filter(|subject| subject.uid == uid).ok_or_else(gone)?;
            let Some(request) = prepare(subject.clone()) else { return Ok(subject) };
            match request.await {
                Ok(object) => return Ok(Arc::unwrap_or_clone(cache.wrote(&object)).unwrap_or(subject)),
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                Err(error) => return Err(error),
            }
            let fresh = self.host.client.get(&self.resource, name, Detail::Full).await?;
            known = fresh.and_then(|object| self.observe(&object));
        }
    }

    pub(super) fn count_in_cluster_operators(self: &Arc<Self>) {
        let counts = |subject: &Arc<Subject<C>>| {
            !subject.is_deleting && !subject.is_suspended() && subject.annotation(CLUSTER_OPERATOR) != Some("ignore")
        };
        let served = self.clone();
        let conditions_of = move |name: &Name| Some(served.subject(name).filter(counts)?.conditions());
        let own = self.cluster_operator.as_ref();
        self.host.cluster_operators.follow(own, &self.resource.kind, &self.queue, conditions_of);
    }

    pub(super) fn add_to_metrics(&self, name: &Name, subject: &Subject<C>) {
        self.host.metrics.resource_seen(&self.resource, name, subject.created);
    }

    pub(super) fn time_pass(&self, name: &Name, duration: Duration) {
        if C::NAMING == Naming::Flux {
            self.host.metrics.durations.observe(&self.resource.kind, name, duration);
        }
    }

    pub(super) fn remove_from_metrics(&self, name: &Name) {
        self.host.metrics.durations.remove(&self.resource.kind, name);
        self.host.metrics.resource_gone(&self.resource, name);
    }
}

/// Those that are served; none for all.
fn namespaces_of<'a>(host: &'a Host, resource: &Resource) -> &'a [String] {
    if resource.namespaced { &host.serving.namespaces } else { &[] }
}
