//! One watch for each kind, shared by all who need it, and ended when the last of them lets go.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::{Cache, Client, Detail, Error, Query, Resource, Summarizer};

/// Locks a mutex whose data stays consistent even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How widely to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    /// A watch for each namespace in use, for an operator whose rights end there.
    Namespace,
}

pub(crate) struct Registry<T> {
    scope: Scope,
    /// By API version, kind and namespace.
    watches: Mutex<HashMap<(String, String, String), Weak<T>>>,
}

impl<T> Registry<T> {
    pub fn new(scope: Scope) -> Self {
        Self { scope, watches: Mutex::default() }
    }

    /// The watch that covers `namespace`; `start` is told which namespace a new one should cover.
    pub fn share(&self, resource: &Resource, namespace: &str, start: impl FnOnce(String) -> T) -> Arc<T> {
        let key = self.key(resource, namespace);
        let mut watches = lock(&self.watches);
        if let Some(running) = watches.get(&key).and_then(Weak::upgrade) {
            return running;
        }
        watches.retain(|_, watch| watch.strong_count() > 0);
        let watch = Arc::new(start(key.2.clone()));
        watches.insert(key, Arc::downgrade(&watch));
        watch
    }

    fn key(&self, resource: &Resource, namespace: &str) -> (String, String, String) {
        let namespace = if resource.namespaced && self.scope == Scope::Namespace { namespace } else { "" };
        (resource.api_version(), resource.kind.clone(), namespace.to_owned())
    }
}

/// Caches of any number of kinds, with one label filter and one kind of summary.
pub struct Caches<S: Summarizer> {
    client: Client,
    labels: String,
    summarizer: Arc<S>,
    registry: Registry<Cache<S>>,
}

impl<S: Summarizer> Caches<S> {
    pub fn new(client: Client, scope: Scope, labels: String, summarizer: S) -> Self {
        Self { client, labels, summarizer: Arc::new(summarizer), registry: Registry::new(scope) }
    }

    /// The cache that covers `namespace`, and whether it is filled. Hold it either way: it keeps trying.
    pub async fn of(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        detail: Detail,
    ) -> (Arc<Cache<S>>, Result<(), Error>) {
        let cache = self.share(resource, namespace, detail);
        let filled = cache.filled().await;
        (cache, filled)
    }

    /// As [`Self::of`], without waiting for it.
    pub fn share(&self, resource: &Arc<Resource>, namespace: &str, detail: Detail) -> Arc<Cache<S>> {
        self.registry.share(resource, namespace, |namespace| {
            let query = Query { resource: resource.clone(), namespace, labels: self.labels.clone(), detail };
            Cache::start(self.client.clone(), query, self.summarizer.clone())
        })
    }

    /// The cache that covers `namespace`, if somebody holds it.
    pub fn started(&self, resource: &Resource, namespace: &str) -> Option<Arc<Cache<S>>> {
        let key = self.registry.key(resource, namespace);
        lock(&self.registry.watches).get(&key)?.upgrade()
    }

    /// As [`Self::started`], if it is filled too.
    pub fn running(&self, resource: &Resource, namespace: &str) -> Option<Arc<Cache<S>>> {
        self.started(resource, namespace).filter(|cache| cache.is_filled())
    }
}
