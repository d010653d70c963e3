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
            Some(cache) => Ok(cache.get(&id.into())),
            None => match self.polled.get(id) {
                Some(child) => Ok(child.clone()),
                None => self.read(id).await,
            },
        }
    }

    /// The object as last seen, or as it is now if the watch has none.
    pub(crate) async fn find(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        match self.cache_of(id).await.and_then(|cache| cache.get(&id.into())) {
            Some(child) => Ok(Some(child)),
            None => self.read(id).await,
        }
    }

    /// The object as it is now, whoever it belongs to.
    pub(crate) async fn read(&mut self, id: &ObjectId) -> Result<Option<Arc<Child>>, Error> {
        if self.resource_of(id).is_none() {
            // Another replica may have met the kind first.
            self.releases.discovery.no_older_than(MISSING_KIND_FRESHNESS).await?;
        }
        let Some(resource) = self.resource_of(id) else { return Ok(None) };
        let object = self.client().get(&resource, &id.into(), detail_for(id)).await.map_err(Error::of("read", id))?;
        let child = object.map(|object| Arc::new(Child::of(&object)));
        self.polled.insert(id.clone(), child.clone());
        Ok(child)
    }

    /// Takes in the answer to a write.
    pub(crate) async fn wrote(&mut self, id: &ObjectId, object: &Json) -> Arc<Child> {
        if let Some(cache) = self.cache_of(id).await {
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
                None if entry.expires => Health::Ready,
                None => Health::Progressing("does not exist".into()),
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
