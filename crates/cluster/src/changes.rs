//! Tells when objects that are not ours change, while holding at most a digest of each.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use opwright_manifest::{Fingerprint, Selector};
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

/// Reduces an object to the part whose changes matter to one subscriber.
pub type Digest = Box<dyn Fn(&Json) -> Fingerprint + Send + Sync>;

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
            let follower = Follower::start(self.client.clone(), query, 1, move |update| consumer.update(update));
            let reader = tokio::spawn(listeners.clone().settle_doubts(self.client.clone(), resource.clone()));
            Feed { listeners, follower, reader: reader.abort_handle() }
        });
        if let Err(error) = feed.follower.running().await {
            tracing::debug!(kind = resource.kind, %error, "changes are polled for instead of watched");
        }
        let signal = Arc::new(Signal { changed: AtomicBool::new(false), waker, interest: Mutex::default() });
        lock(&feed.listeners.signals).entry(name.clone()).or_default().push(Arc::downgrade(&signal));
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
        let known = listed.into_iter().map(|name| (key_of(&name), Fingerprint::default())).collect();
        *lock(&self.signal.interest) = Some(Interest { selector: Some(selector), known, digest: None });
    }

    /// From now on, reports an edit of an object that was `read` only if it changes that object's digest.
    pub fn narrow_to_fields(&self, digest: Digest, read: impl IntoIterator<Item = (Name, Fingerprint)>) {
        let mut interest = lock(&self.signal.interest);
        let selector = interest.take().and_then(|earlier| earlier.selector);
        let known = read.into_iter().map(|(name, digest)| (key_of(&name), digest)).collect();
        *interest = Some(Interest { selector, known, digest: Some(digest) });
    }

    /// Whether changes go unreported, for want of the right to watch.
    pub fn is_blind(&self) -> bool {
        !self.feed.follower.is_running()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.arrival.iter().for_each(AbortHandle::abort);
        let mut listeners = lock(&self.feed.listeners.signals);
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
    reader: AbortHandle,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

struct Signal {
    changed: AtomicBool,
    waker: Waker,
    interest: Mutex<Option<Interest>>,
}

impl Signal {
    fn report(&self) {
        self.changed.store(true, Ordering::Relaxed);
        (self.waker)();
    }
}

struct Interest {
    selector: Option<Selector>,
    /// The digest of each object that was read, by that of its name.
    known: HashMap<Fingerprint, Fingerprint>,
    digest: Option<Digest>,
}

fn key_of(name: &Name) -> Fingerprint {
    Fingerprint::of(&(&name.namespace, &name.name))
}

impl Interest {
    fn selects(&self, object: &Json) -> bool {
        let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        self.selector.as_ref().is_none_or(|selector| selector.matches(&labels()))
    }

    /// Goes by the object's metadata. None where only the whole object can tell.
    fn is_touched(&self, key: Fingerprint, metadata: &Json, is_deleted: bool) -> Option<bool> {
        match (self.known.contains_key(&key), self.selects(metadata)) {
            (true, true) if self.digest.is_some() && !is_deleted => None,
            (is_known, is_selected) => Some(is_known || is_selected),
        }
    }

    /// `object` is none if it is gone or cannot be read.
    fn has_other_digest(&self, key: Fingerprint, object: Option<&Json>) -> bool {
        let known = self.digest.as_ref().zip(self.known.get(&key));
        known.is_some_and(|(digest, known)| object.is_none_or(|object| digest(object) != *known))
    }
}

#[derive(Default)]
struct Listeners {
    signals: Mutex<HashMap<Name, Vec<Weak<Signal>>>>,
    /// The edited objects that have yet to be read.
    doubts: Mutex<VecDeque<Name>>,
    has_doubts: Notify,
}

impl Listeners {
    fn update(&self, update: Update) {
        let (object, is_deleted) = match update {
            Update::Relisting | Update::Listed(_) => return,
            // Anything may have happened while the watch had lost its place, or the kind may be gone.
            Update::Relisted(_) | Update::Refused => {
                return lock(&self.signals).values().flatten().filter_map(Weak::upgrade).for_each(|it| it.report());
            }
            Update::Changed(object) => (object, false),
            Update::Deleted(object) => (object, true),
        };
        let name = Name::of(&object);
        let (key, mut is_in_doubt) = (key_of(&name), false);
        for signal in self.concerned_by(&name) {
            let is_touched =
                lock(&signal.interest).as_ref().map_or(Some(true), |it| it.is_touched(key, &object, is_deleted));
            match is_touched {
                Some(false) => {}
                None if !signal.changed.load(Ordering::Relaxed) => is_in_doubt = true,
                _ => signal.report(),
            }
        }
        let mut doubts = lock(&self.doubts);
        if is_in_doubt && !doubts.contains(&name) {
            doubts.push_back(name);
            self.has_doubts.notify_one();
        }
    }

    fn concerned_by(&self, name: &Name) -> Vec<Arc<Signal>> {
        let (signals, scopes) =
            (lock(&self.signals), [Name::new("", ""), Name::new(&name.namespace, ""), name.clone()]);
        scopes.iter().filter_map(|scope| signals.get(scope)).flatten().filter_map(Weak::upgrade).collect()
    }

    /// Reads each edited object once for all subscribers. A watch on whole objects would bring every Secret of the
    /// cluster.
    async fn settle_doubts(self: Arc<Self>, client: Client, resource: Arc<Resource>) {
        loop {
            let Some(name) = lock(&self.doubts).pop_front() else {
                self.has_doubts.notified().await;
                continue;
            };
            // Whoever subscribes during the read may know a later version than it brings.
            let (key, concerned) = (key_of(&name), Vec::from_iter(self.concerned_by(&name).iter().map(Arc::downgrade)));
            let object = client.get(&resource, &name, Detail::Full).await.unwrap_or_default();
            for signal in concerned.iter().filter_map(Weak::upgrade) {
                if lock(&signal.interest).as_ref().is_some_and(|it| it.has_other_digest(key, object.as_ref())) {
                    signal.report();
                }
            }
        }
    }
}
