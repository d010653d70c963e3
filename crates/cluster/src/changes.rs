//! Tells when objects that are not ours change, while holding nothing of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use opwright_manifest::Selector;
use serde::Deserialize;
use serde_json::Value as Json;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::follow::{Follower, Update};
use crate::shared::Registry;
use crate::{Client, Detail, Discovery, Name, Query, Resource, Scope, lock};

/// The pauses between a change to a CRD and each look at discovery, which follows such a change a little later.
const DISCOVERY_LAGS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

/// Asks for another look at a resource.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Shared metadata watches, one for each kind that somebody subscribes to.
pub struct Changes {
    client: Client,
    registry: Registry<Feed>,
}

impl Changes {
    pub fn new(client: Client, scope: Scope) -> Self {
        Self { client, registry: Registry::new(scope) }
    }

    /// Reports changes made after this returns, so read the object afterwards. An empty name or namespace means any.
    pub async fn subscribe(&self, resource: &Arc<Resource>, name: Name, waker: Waker) -> Subscription {
        let feed = self.registry.share(resource, &name.namespace, |namespace| {
            let query =
                Query { resource: resource.clone(), namespace, labels: String::new(), detail: Detail::Metadata };
            let listeners = Arc::<Listeners>::default();
            let consumer = listeners.clone();
            Feed { listeners, follower: Follower::start(self.client.clone(), query, 1, move |u| consumer.update(u)) }
        });
        if let Err(error) = feed.follower.running().await {
            tracing::debug!(kind = resource.kind, %error, "changes are polled for instead of watched");
        }
        let signal = Arc::new(Signal { changed: AtomicBool::new(false), waker, interest: Mutex::default() });
        lock(&feed.listeners.0).entry(name.clone()).or_default().push(Arc::downgrade(&signal));
        Subscription { feed, name, signal, arrival: None }
    }

    /// Subscribes to the objects, and then has them read.
    pub async fn read<T>(
        &self,
        objects: Vec<(Arc<Resource>, Name)>,
        waker: &Waker,
        read: impl Future<Output = T>,
    ) -> Reading<T> {
        let mut subscriptions = Vec::new();
        for (resource, name) in objects {
            subscriptions.push(self.subscribe(&resource, name, waker.clone()).await);
        }
        Reading { at: Instant::now(), subscriptions, value: read.await }
    }

    /// Reports once that the cluster has come to serve a kind which it lacks.
    pub async fn subscribe_to_kind(
        &self,
        discovery: &Arc<Discovery>,
        api_version: &str,
        kind: &str,
        waker: Waker,
    ) -> Subscription {
        let crd_changed = Arc::new(Notify::new());
        let notifier = crd_changed.clone();
        let on_change = Arc::new(move || notifier.notify_one());
        let mut subscription = self.subscribe(&Arc::new(Resource::crds()), Name::new("", ""), on_change).await;
        let (discovery, api_version, kind) = (discovery.clone(), api_version.to_owned(), kind.to_owned());
        let task = tokio::spawn(async move {
            // The first look is for a CRD that came just before the subscription.
            let mut pauses = &DISCOVERY_LAGS[..1];
            loop {
                for pause in pauses {
                    tokio::time::sleep(*pause).await;
                    if discovery.no_older_than(*pause).await.is_ok_and(|it| it.find(&api_version, &kind).is_some()) {
                        return waker();
                    }
                }
                crd_changed.notified().await;
                pauses = &DISCOVERY_LAGS;
            }
        });
        subscription.arrival = Some(task.abort_handle());
        subscription
    }
}

/// What was read from some objects. Keep it until the next one is made, so that its watches go on meanwhile.
pub struct Reading<T> {
    pub value: T,
    at: Instant,
    subscriptions: Vec<Subscription>,
}

impl<T> Reading<T> {
    /// Whether none of the objects has changed since. One that cannot be watched is trusted for a `period`.
    pub fn is_current(&self, period: Duration) -> bool {
        let is_stale = |watch: &Subscription| watch.has_changed() || (watch.is_blind() && self.at.elapsed() >= period);
        !self.subscriptions.iter().any(is_stale)
    }
}

/// Calls its waker at each change, until it is dropped.
pub struct Subscription {
    feed: Arc<Feed>,
    name: Name,
    signal: Arc<Signal>,
    /// For a subscription to a kind, the task that ends when the kind has come.
    arrival: Option<AbortHandle>,
}

impl Subscription {
    /// Whether anything was reported since it was made.
    pub fn has_changed(&self) -> bool {
        self.arrival.as_ref().map_or_else(|| self.signal.changed.load(Ordering::Relaxed), AbortHandle::is_finished)
    }

    /// From now on, reports only objects that match the selector, or that did when they were listed.
    pub fn narrow(&self, selector: Selector, listed: impl IntoIterator<Item = Name>) {
        *lock(&self.signal.interest) = Some(Interest { selector, listed: listed.into_iter().collect() });
    }

    /// Whether changes go unreported, for want of the right to watch.
    pub fn is_blind(&self) -> bool {
        !self.feed.follower.is_running()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.arrival.iter().for_each(AbortHandle::abort);
        let mut listeners = lock(&self.feed.listeners.0);
        if let Some(signals) = listeners.get_mut(&self.name) {
            signals.retain(|signal| signal.as_ptr() != Arc::as_ptr(&self.signal));
            if signals.is_empty() {
                listeners.remove(&self.name);
            }
        }
    }
}

struct Feed {
    listeners: Arc<Listeners>,
    follower: Follower,
}

struct Signal {
    changed: AtomicBool,
    waker: Waker,
    interest: Mutex<Option<Interest>>,
}

struct Interest {
    selector: Selector,
    listed: HashSet<Name>,
}

impl Interest {
    fn covers(&self, object: &Json) -> bool {
        let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        self.selector.matches(&labels) || self.listed.contains(&Name::of(object))
    }
}

#[derive(Default)]
struct Listeners(Mutex<HashMap<Name, Vec<Weak<Signal>>>>);

impl Listeners {
    fn update(&self, update: Update) {
        let listeners = lock(&self.0);
        let (concerned, object): (Vec<_>, _) = match &update {
            Update::Relisting | Update::Listed(_) => return,
            // Anything may have happened while the watch had lost its place, or the kind may be gone.
            Update::Relisted(_) | Update::Refused => (listeners.values().collect(), None),
            Update::Changed(object) | Update::Deleted(object) => {
                let name = Name::of(object);
                let scopes = [Name::new("", ""), Name::new(&name.namespace, ""), name];
                (scopes.iter().filter_map(|scope| listeners.get(scope)).collect(), Some(object))
            }
        };
        for signal in concerned.into_iter().flatten().filter_map(Weak::upgrade) {
            if lock(&signal.interest).as_ref().zip(object).is_some_and(|(interest, object)| !interest.covers(object)) {
                continue;
            }
            signal.changed.store(true, Ordering::Relaxed);
            (signal.waker)();
        }
    }
}
