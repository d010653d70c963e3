//! Follows the cluster's WorkloadPolicy objects, and reports in their status.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opwright_apply::Informers;
use opwright_cluster::{Cache, Client, Detail, Discovery, Error, Name, Query, Resource, Summarizer, lock};
use opwright_manifest::Policy;
use serde_json::Value as Json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::reporter::Reporter;
use super::status::{Tally, Usage};

pub(super) const CRD_NAME: &str = "workloadpolicies.opwright.dev";
/// How often to ask again whether the kind exists. A CRD that arrives is seen at once if CRDs may be watched.
pub(super) const ASK_AGAIN: Duration = Duration::from_secs(600);
/// Resources may be waiting for the right to read policies.
const ASK_AGAIN_WHILE_UNREAD: Duration = Duration::from_secs(15);
/// A new CRD is served within this time, and a failed write is repeated after it.
pub(super) const PAUSE: Duration = Duration::from_secs(2);
/// Counts are written once they have held still this long, so a restart that counts up to the same writes nothing.
const STILL: Duration = Duration::from_secs(1);
const LONGEST_WITHOUT_STATUS: Duration = Duration::from_secs(30);

pub(super) struct Objects {
    client: Client,
    discovery: Arc<Discovery>,
    informers: Arc<Informers>,
    access: Mutex<Access>,
    crd_changed: Arc<Notify>,
    /// By name. It outlasts the watch, so that losing the right to read a policy does not lift it.
    in_force: Mutex<BTreeMap<String, Arc<Policy>>>,
    tally: Mutex<Tally>,
    news: Arc<News>,
}

#[derive(Clone)]
enum Access {
    /// The cluster lacks the kind.
    Absent,
    /// The cluster has the kind, or may have, and this is why its objects are not known.
    Unread(String),
    Followed(Arc<Cache<News>>),
}

type Opened = Result<Arc<Cache<News>>, Error>;

/// Says that a policy has changed, or something that its status depends on.
#[derive(Default)]
pub(super) struct News(Notify);

impl News {
    pub fn tell(&self) {
        self.0.notify_one();
    }
}

impl Summarizer for News {
    type Summary = Json;

    fn summarize(&self, object: &Json) -> Json {
        if let Err(error) = Policy::from_json(object) {
            tracing::error!(%error, "a WorkloadPolicy is broken");
        }
        let mut policy = object.clone();
        policy["metadata"]["managedFields"].take();
        policy
    }

    fn changed(&self, _: &Name, _: &Json) {
        self.0.notify_one();
    }
}

impl Objects {
    pub fn new(client: Client, discovery: Arc<Discovery>, informers: Arc<Informers>) -> Self {
        Self {
            client,
            discovery,
            informers,
            access: Mutex::new(Access::Absent),
            crd_changed: Arc::default(),
            in_force: Mutex::default(),
            tally: Mutex::default(),
            news: Arc::default(),
        }
    }

    pub fn in_force(&self) -> Vec<Arc<Policy>> {
        lock(&self.in_force).values().cloned().collect()
    }

    pub fn claim(&self, operator: &Arc<str>) {
        lock(&self.tally).claim(operator);
        self.news.0.notify_one();
    }

    pub fn record(&self, operator: &Arc<str>, resource: &Name, usage: Usage) {
        if lock(&self.tally).record(operator, resource, usage) {
            self.news.0.notify_one();
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(*lock(&self.access), Access::Absent)
    }

    /// Why the cluster may have policies that are not in force here.
    pub async fn why_unread(&self) -> Option<String> {
        let access = lock(&self.access).clone();
        match access {
            Access::Absent => None,
            Access::Unread(cause) => Some(cause),
            Access::Followed(cache) => {
                // During an outage, the policies as last seen stay in force.
                let error = cache.filled().await.err().filter(|error| !error.is_transient())?;
                // A watch that held no policy has nothing to tell of when it ends.
                self.news.0.notify_one();
                (!error.is_not_found()).then(|| error.to_string())
            }
        }
    }

    /// Whether the cluster still lacks the kind. If that is not certain, its policies count as unread.
    pub async fn confirm_absence(&self) -> bool {
        let may_be_served = self.may_be_served().await;
        if may_be_served && self.is_absent() {
            self.set_access(Access::Unread("the operator has yet to list them".into()));
            self.crd_changed.notify_one();
        }
        !may_be_served
    }

    async fn may_be_served(&self) -> bool {
        let catalog = self.discovery.no_older_than(Duration::ZERO).await;
        catalog.ok().is_none_or(|catalog| catalog.find(Policy::API_VERSION, Policy::KIND).is_some())
    }

    fn set_access(&self, access: Access) {
        let is_unread = |access: &Access| matches!(access, Access::Unread(_));
        let mut present = lock(&self.access);
        if is_unread(&present) != is_unread(&access) {
            self.informers.wakers.wake_all();
        }
        *present = access;
    }

    /// The filled cache, or why there is none: the cluster lacks the kind, or we lack the right.
    pub async fn open(&self) -> Result<Opened, Error> {
        let cache = Arc::new(Cache::start(self.client.clone(), query(), self.news.clone()));
        let Err(error) = cache.filled().await else {
            self.take_in(&cache);
            self.set_access(Access::Followed(cache.clone()));
            return Ok(Ok(cache));
        };
        self.note_failure(&error).await;
        if is_not_installed(&error) { Ok(Err(error)) } else { Err(error) }
    }

    /// The API server says "forbidden" whether or not it has the kind, so only discovery can tell.
    async fn note_failure(&self, error: &Error) {
        if !error.is_not_found() && self.may_be_served().await {
            self.set_access(Access::Unread(error.to_string()));
        } else {
            self.put_in_force(BTreeMap::new());
            self.set_access(Access::Absent);
        }
    }

    pub async fn follow(self: Arc<Self>, mut opened: Opened) {
        loop {
            let cache = match opened {
                Ok(cache) => cache,
                Err(error) => self.wait_until_readable(error).await,
            };
            tracing::info!(policies = lock(&self.in_force).len(), "following WorkloadPolicy objects");
            let Err(error) = self.keep_up(&cache).await;
            self.note_failure(&error).await;
            if !self.is_absent() {
                tracing::error!(%error, "cannot follow WorkloadPolicy objects; those last seen stay in force");
            }
            opened = Err(error);
        }
    }

    async fn keep_up(&self, cache: &Cache<News>) -> Result<Infallible, Error> {
        let (mut reporter, mut is_told) = (Reporter::new(&self.informers, &self.news), false);
        loop {
            let overdue = Instant::now() + LONGEST_WITHOUT_STATUS;
            self.catch_up(cache).await?;
            while timeout(STILL, self.news.0.notified()).await.is_ok() && Instant::now() < overdue {
                self.catch_up(cache).await?;
            }
            self.catch_up(cache).await?;
            match reporter.report(cache, &self.tally).await {
                Ok(pause) => {
                    is_told = false;
                    timeout(pause, self.news.0.notified()).await.ok();
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_told, true) {
                        tracing::warn!(%error, "cannot write the status of a WorkloadPolicy");
                    }
                    let pause = if error.is_transient() { PAUSE } else { ASK_AGAIN };
                    timeout(pause, self.news.0.notified()).await.ok();
                }
            }
        }
    }

    async fn wait_until_readable(&self, cause: Error) -> Arc<Cache<News>> {
        if !self.is_absent() {
            tracing::warn!(%cause, "overrides that give privilege are refused until WorkloadPolicy objects can be read");
        } else if cause.is_forbidden() {
            tracing::info!(
                "the cluster lacks the CRD {CRD_NAME}, and the operator may not list WorkloadPolicy objects"
            );
        } else {
            tracing::info!("WorkloadPolicy objects are not enforced: the cluster lacks the CRD {CRD_NAME}");
        }
        let crds = Arc::new(Resource::crds());
        let signal = self.crd_changed.clone();
        let waker = Arc::new(move || signal.notify_one());
        let subscription = self.informers.changes.subscribe(&crds, Name::new("", CRD_NAME), waker).await;
        let _subscription = Some(subscription).filter(|subscription| !subscription.is_blind());
        loop {
            let pause = if self.is_absent() { ASK_AGAIN } else { ASK_AGAIN_WHILE_UNREAD };
            timeout(pause, self.crd_changed.notified()).await.ok();
            sleep(PAUSE).await;
            if let Ok(Ok(cache)) = self.open().await {
                return cache;
            }
        }
    }

    /// Takes the cache in once it can be trusted. An outage is waited out, because it says nothing of the policies.
    async fn catch_up(&self, cache: &Cache<News>) -> Result<(), Error> {
        loop {
            cache.outlast_outage().await;
            match cache.filled().await {
                Err(error) if error.is_transient() => sleep(PAUSE).await,
                filled => return filled.map(|()| self.take_in(cache)),
            }
        }
    }

    /// Of a policy that was edited into a broken one, the last sound version stays in force.
    fn take_in(&self, cache: &Cache<News>) {
        let before = lock(&self.in_force).clone();
        let read = |(name, object): (Name, Arc<Json>)| {
            let name = name.into_parts().name;
            let policy = Policy::from_json(&object).map(Arc::new).unwrap_or_else(|error| {
                let sound = before.get(&name).filter(|policy| !policy.is_broken());
                sound.cloned().unwrap_or_else(|| Arc::new(Policy::broken(&object, &error)))
            });
            (name, policy)
        };
        self.put_in_force(cache.all().into_iter().map(read).collect());
    }

    fn put_in_force(&self, policies: BTreeMap<String, Arc<Policy>>) {
        let mut in_force = lock(&self.in_force);
        if *in_force != policies {
            *in_force = policies;
            self.informers.wakers.wake_all();
        }
    }
}

/// The cluster's policies as an operator that started now would take them. The inner error says why it would have none.
pub async fn list(client: &Client) -> Result<Result<Vec<Arc<Policy>>, Error>, Error> {
    let read = |object: &Json| Policy::from_json(object).unwrap_or_else(|error| Policy::broken(object, &error));
    match client.list(&query()).await {
        Ok(objects) => Ok(Ok(objects.iter().map(read).map(Arc::new).collect())),
        Err(error) if is_not_installed(&error) => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

fn is_not_installed(error: &Error) -> bool {
    error.is_not_found() || error.is_forbidden()
}

pub(super) fn query() -> Query {
    let resource = Resource::built_in(Policy::API_VERSION, Policy::KIND, false);
    let resource = Resource { plural: "workloadpolicies".into(), has_status: true, ..resource };
    Query { resource: Arc::new(resource), namespace: String::new(), labels: String::new(), detail: Detail::Full }
}
