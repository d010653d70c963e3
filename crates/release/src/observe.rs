//! Sees children: from a watch where there is one, by reading where there is not.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Cache, Detail, Resource};
use opwright_manifest::{Health, ObjectId, has_health};
use serde_json::Value as Json;

use crate::child::{Child, Children};
use crate::state::State;
use crate::{Error, Front, Pass};

pub(crate) const MISSING_KIND_FRESHNESS: Duration = Duration::from_secs(5);

/// Enough of an object for its summary.
pub(crate) fn detail_for(id: &ObjectId) -> Detail {
    if has_health(&id.group, &id.kind) { Detail::Full } else { Detail::Metadata }
}

impl<F: Front> Pass<'_, F> {
    /// The preferred version of the object's kind; none if the cluster no longer serves it.
    pub(crate) fn resource_of(&self, id: &ObjectId) -> Option<Arc<Resource>> {
        self.releases.discovery.catalog().preferred(&id.group, &id.kind).cloned()
    }

    /// The filled cache that would hold the object.
    async fn cache_of(&mut self, id: &ObjectId) -> Option<Arc<Cache<Children>>> {
        let (cache, filled) = self.releases.children.of(&self.resource_of(id)?, &id.namespace, detail_for(id)).await;
        if !self.watched.iter().any(|held| Arc::ptr_eq(held, &cache)) {
            self.watched.push(cache.clone());
        }
        if let Err(error) = &filled {
            self.is_polling = true;
            if error.is_forbidden() {
                self.notice(format!("{} objects are polled, not watched: {error}", id.kind));
            }
        }
        filled.ok().map(|()| cache)
    }

    /// The child as last seen. One that lost our label looks absent: [`Self::read`] tells the difference.
    pub(crate) async fn observe(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        match self.cache_of(id).await {
            Some(_) if self.distrusts_watches => self.read(id).await,
            Some(cache) => Ok(cache.get(&id.into())),
            None => self.read_once(id).await,
        }
    }

    /// The object as last seen, or as it is now if the watch has none.
    pub(crate) async fn find(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        match self.cache_of(id).await.and_then(|cache| cache.get(&id.into())) {
            Some(child) if !self.distrusts_watches => Ok(Some(child)),
            _ => self.read(id).await,
        }
    }

    /// The object as it is now, whoever it belongs to.
    pub(crate) async fn read(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        let Some(resource) = self.served_resource(id).await? else { return Ok(None) };
        let object = self.client().get(&resource, &id.into(), detail_for(id)).await.map_err(Error::of("read", id))?;
        let child = object.map(|object| Arc::new(Child::of(&object)));
        self.polled.insert(id.clone(), child.clone());
        Ok(child)
    }

    /// As [`Self::read`], but whole, and in the given version if the cluster serves it. Null if there is none.
    pub(crate) async fn read_whole(&mut self, id: &ObjectId, api_version: &str) -> Result<Json, Error> {
        let exact = self.releases.discovery.catalog().find(api_version, &id.kind).cloned();
        let Some(resource) = exact.or(self.served_resource(id).await?) else { return Ok(Json::Null) };
        let live = self.client().get(&resource, &id.into(), Detail::Full).await.map_err(Error::of("read", id))?;
        live.iter().for_each(|object| self.secrets.add_object(object));
        self.polled.insert(id.clone(), live.as_ref().map(|object| Arc::new(Child::of(object))));
        Ok(live.unwrap_or_default())
    }

    /// As [`Self::read`], unless this pass has read the object already.
    pub(crate) async fn read_once(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        match self.polled.get(id) {
            Some(child) => Ok(child.clone()),
            None => self.read(id).await,
        }
    }

    /// None only if the cluster is known to lack the object's kind.
    pub(crate) async fn served_resource(&self, id: &ObjectId) -> Result<Option<Arc<Resource>>, Error> {
        if let Some(resource) = self.resource_of(id) {
            return Ok(Some(resource));
        }
        // Another replica may have met the kind first.
        let catalog = self.releases.discovery.no_older_than(MISSING_KIND_FRESHNESS).await?;
        Ok(catalog.known(&id.group, &id.kind).map_err(Error::of("read", id))?.cloned())
    }

    /// Takes in the answer to a write.
    pub(crate) async fn wrote(&mut self, id: &ObjectId, object: &Json) -> Arc<Child> {
        if let Some(cache) = self.cache_of(id).await {
            self.polled.remove(id);
            return cache.wrote(object);
        }
        let child = Arc::new(Child::of(object));
        self.polled.insert(id.clone(), Some(child.clone()));
        child
    }

    /// The first child that has failed, or else the first that is not ready.
    pub(crate) async fn least_healthy(&mut self, state: &State) -> Result<Option<(ObjectId, Health)>, Error> {
        let mut least: Option<(ObjectId, Health)> = None;
        for entry in state.inventory.iter().filter(|entry| !entry.only_borrowed) {
            let health = match self.observe(&entry.id).await? {
                Some(child) => child.health.clone(),
                None => entry.health_when_absent(),
            };
            if let (None, Health::Progressing(_) | Health::Failed(_))
            | (Some((_, Health::Progressing(_))), Health::Failed(_)) = (&least, &health)
            {
                least = Some((entry.id.clone(), health));
            }
        }
        Ok(least)
    }
}
