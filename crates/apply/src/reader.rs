//! Sees objects: from a watch where there is one, by reading where there is not.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Cache, Caches, Client, Detail, Name, Query, Resource, Urgency};
use opwright_manifest::{ObjectId, Secrets, has_health, text};
use serde_json::Value as Json;

use crate::autoscalers::Autoscalers;
use crate::summary::Summaries;
use crate::{Error, Informers, Marks, Mode, RunState, Summary, runs_to_completion};

const MISSING_KIND_FRESHNESS: Duration = Duration::from_secs(5);

/// Enough of an object for its summary.
pub(crate) fn detail_for(id: &ObjectId) -> Detail {
    if has_health(&id.group, &id.kind) { Detail::Full } else { Detail::Metadata }
}

/// The cluster as one pass sees it.
pub struct Reader<'a> {
    /// The shared watches.
    pub informers: &'a Informers,
    /// Makes every request but those watches.
    pub client: &'a Client,
    /// The secret values met so far.
    pub secrets: Secrets,
    /// Every object is read rather than taken from a watch, which may have fallen silent.
    pub distrusts_watches: bool,
    /// An urgent pass reads an object rather than wait until a watch has listed thousands.
    pub urgency: Urgency,
    pub(crate) mode: Mode,
    pub(crate) marks: Marks,
    /// Holding a cache keeps its watch running.
    pub(crate) watched: Vec<Arc<Cache<Summaries>>>,
    pub(crate) autoscalers: Option<Arc<Cache<Autoscalers>>>,
    /// Each kind that cannot be watched, with the reason.
    pub(crate) unwatched: Vec<(String, opwright_cluster::Error)>,
    /// What a dry run would have deleted by now.
    pub(crate) leaving: Vec<ObjectId>,
    polled: HashMap<ObjectId, Option<Arc<Summary>>>,
}

impl<'a> Reader<'a> {
    /// A reader that has seen nothing yet.
    pub fn new(informers: &'a Informers, client: &'a Client, mode: Mode) -> Self {
        let (secrets, distrusts_watches, marks, watched, autoscalers, unwatched, leaving, polled) = Default::default();
        Self {
            informers,
            client,
            secrets,
            distrusts_watches,
            urgency: Urgency::default(),
            mode,
            marks,
            watched,
            autoscalers,
            unwatched,
            leaving,
            polled,
        }
    }

    /// The preferred version of the object's kind; none if the cluster no longer serves it.
    pub fn resource_of(&self, id: &ObjectId) -> Option<Arc<Resource>> {
        self.informers.discovery.catalog().preferred(&id.group, &id.kind).cloned()
    }

    /// The version of its kind that the object is written in.
    pub async fn resource_to_write(&self, id: &ObjectId, object: &Json) -> Result<Arc<Resource>, Error> {
        self.informers.discovery.resolve(text(&object["apiVersion"]), &id.kind).await.map_err(Error::of("apply", id))
    }

    /// The object as last seen. One that lacks our label looks absent: [`Self::read`] tells the difference.
    pub async fn observe(&mut self, id: &ObjectId) -> Result<Option<Arc<Summary>>, Error> {
        match self.cache_of(id).await {
            Some(_) if self.distrusts_watches => self.read(id).await,
            Some(cache) => Ok(cache.get(&id.into())),
            None => self.read_once(id).await,
        }
    }

    /// The object as last seen, or as it is now if the watch has none.
    pub async fn find(&mut self, id: &ObjectId) -> Result<Option<Arc<Summary>>, Error> {
        match self.cache_of(id).await.and_then(|cache| cache.get(&id.into())) {
            Some(live) if !self.distrusts_watches => Ok(Some(live)),
            _ => self.read(id).await,
        }
    }

    /// The object as it is now, whoever it belongs to.
    pub async fn read(&mut self, id: &ObjectId) -> Result<Option<Arc<Summary>>, Error> {
        let Some(resource) = self.served_resource(id).await? else { return Ok(None) };
        let object = self.client.get(&resource, &id.into(), detail_for(id)).await.map_err(Error::of("read", id))?;
        let live = object.map(|object| self.summary_of(&object));
        self.polled.insert(id.clone(), live.clone());
        Ok(live)
    }

    /// As [`Self::observe`], but it starts no watch: one that is refused now would be slow to ask again.
    pub async fn glance(&mut self, id: &ObjectId) -> Result<Option<Arc<Summary>>, Error> {
        match self.resource_of(id).and_then(|resource| self.caches().running(&resource, &id.namespace)) {
            Some(cache) => Ok(cache.get(&id.into())),
            None => self.read_once(id).await,
        }
    }

    /// What a running watch shows of an object that may be deleted, with its kind and its resource version.
    pub(crate) fn as_watched(&self, id: &ObjectId) -> Option<(Arc<Resource>, Arc<Summary>, u64)> {
        let resource = self.resource_of(id).filter(|_| self.mode == Mode::Apply && !self.distrusts_watches)?;
        let cache = self.caches().running(&resource, &id.namespace)?;
        let (seen, version) = cache.get_versioned(&id.into()).filter(|(_, version)| *version != 0)?;
        Some((resource, seen, version))
    }

    /// The objects of a kind that a running watch shows and `is_wanted` holds of. None if no watch covers `namespace`.
    pub fn select(
        &self,
        resource: &Resource,
        namespace: &str,
        is_wanted: impl Fn(&Summary) -> bool,
    ) -> Option<Vec<ObjectId>> {
        let names = self.caches().running(resource, namespace)?.select(is_wanted);
        let is_within = |name: &&Name| namespace.is_empty() || !resource.namespaced || name.namespace == namespace;
        Some(names.iter().filter(is_within).map(|name| resource.id(name)).collect())
    }

    /// As [`Self::read`], unless this pass has read the object already.
    pub async fn read_once(&mut self, id: &ObjectId) -> Result<Option<Arc<Summary>>, Error> {
        match self.polled.get(id) {
            Some(live) => Ok(live.clone()),
            None => self.read(id).await,
        }
    }

    /// As [`Self::read`], but whole, and in the given version if the cluster serves it. Null if there is none.
    pub async fn read_whole(&mut self, id: &ObjectId, api_version: &str) -> Result<Json, Error> {
        let exact = self.informers.discovery.catalog().find(api_version, &id.kind).cloned();
        let Some(resource) = exact.or(self.served_resource(id).await?) else { return Ok(Json::Null) };
        let live = self.client.get(&resource, &id.into(), Detail::Full).await.map_err(Error::of("read", id))?;
        live.iter().for_each(|object| self.secrets.add_object(object));
        self.polled.insert(id.clone(), live.as_ref().map(|object| self.summary_of(object)));
        Ok(live.unwrap_or_default())
    }

    /// Whether deleting the Job or Pod now would cut it off in the middle of its work.
    pub async fn is_at_work(&mut self, id: &ObjectId) -> Result<bool, Error> {
        let Some(live) = self.read(id).await? else { return Ok(false) };
        if live.run != Some(RunState::Active) {
            return Ok(live.run == Some(RunState::Running));
        }
        let pods = Query {
            resource: Arc::new(Resource::built_in("v1", "Pod", true)),
            namespace: id.namespace.clone(),
            labels: format!("batch.kubernetes.io/controller-uid={}", live.uid),
            detail: Detail::Full,
        };
        match self.client.list(&pods).await {
            // A pod that has just succeeded is not in its Job's status yet.
            Ok(pods) => Ok(pods.iter().any(|pod| matches!(RunState::of(pod), RunState::Running | RunState::Succeeded))),
            Err(error) if error.is_forbidden() => Ok(true),
            Err(error) => Err(Error::of("list the pods of", id)(error)),
        }
    }

    /// Whether this pass has met a kind that it cannot watch.
    pub fn is_polling(&self) -> bool {
        !self.unwatched.is_empty()
    }

    /// The client for writes, which in a dry run change nothing.
    pub(crate) fn writer(&self) -> Client {
        if self.mode == Mode::Apply { self.client.clone() } else { self.client.dry_run() }
    }

    /// How much of an object the answer to a write should hold.
    pub(crate) fn detail_of_answer(&self, id: &ObjectId) -> Detail {
        match self.mode {
            Mode::Apply => detail_for(id),
            Mode::DryRun => Detail::Metadata,
            Mode::Diff => Detail::Full,
        }
    }

    /// Takes in the answer to a write, so that the pass sees it before the watch does.
    pub(crate) async fn wrote(&mut self, id: &ObjectId, object: &Json) -> Arc<Summary> {
        if self.mode != Mode::Apply {
            return self.summary_of(object);
        }
        if let Some(cache) = self.cache_of(id).await {
            self.forget(id);
            return cache.wrote(object);
        }
        // A list that is under way may be older than this write.
        let listing = self.shared_cache(id).filter(|_| self.unwatched.iter().all(|(kind, _)| *kind != id.kind));
        let live = listing.map_or_else(|| self.summary_of(object), |cache| cache.wrote(object));
        self.polled.insert(id.clone(), Some(live.clone()));
        live
    }

    pub(crate) fn summary_of(&self, object: &Json) -> Arc<Summary> {
        Arc::new(Summary::under(self.marks, object))
    }

    /// For an object that has changed since this pass read it.
    pub(crate) fn forget(&mut self, id: &ObjectId) {
        self.polled.remove(id);
    }

    /// None only if the cluster is known to lack the object's kind.
    async fn served_resource(&self, id: &ObjectId) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(resource) = self.resource_of(id) {
            return Ok(Some(resource));
        }
        // Another replica may have met the kind first.
        let catalog = self.informers.discovery.no_older_than(MISSING_KIND_FRESHNESS).await?;
        Ok(catalog.known(&id.group, &id.kind).map_err(Error::of("read", id))?.cloned())
    }

    fn caches(&self) -> &Caches<Summaries> {
        &self.informers.children[self.marks as usize]
    }

    fn shared_cache(&self, id: &ObjectId) -> Option<Arc<Cache<Summaries>>> {
        let resource = self.resource_of(id).filter(|_| self.mode != Mode::Diff)?;
        // Only a watch sees the end of a Job that deletes itself.
        if self.urgency.defers_watches && !runs_to_completion(id) {
            return self.caches().started(&resource, &id.namespace);
        }
        Some(self.caches().share(&resource, &id.namespace, detail_for(id)))
    }

    /// The filled cache that would hold the object.
    async fn cache_of(&mut self, id: &ObjectId) -> Option<Arc<Cache<Summaries>>> {
        let cache = self.shared_cache(id)?;
        let filled = cache.filled_unless(&self.urgency).await;
        // A watch that was refused is slow to ask again, and the right may be granted before anything is applied.
        let is_needed = !matches!(filled, Some(Err(_))) || self.mode == Mode::Apply;
        if is_needed && !self.watched.iter().any(|held| Arc::ptr_eq(held, &cache)) {
            self.watched.push(cache.clone());
        }
        let Err(error) = filled? else { return Some(cache) };
        if self.unwatched.iter().all(|(kind, _)| *kind != id.kind) {
            self.unwatched.push((id.kind.clone(), error));
        }
        None
    }
}
