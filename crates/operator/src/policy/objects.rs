//! Follows the cluster's WorkloadPolicy objects, and reports in their status.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opwright_cluster::{Cache, Client, Detail, Error, Name, Query, Resource, Summarizer, lock};
use opwright_manifest::Policy;
use opwright_release::Releases;
use serde_json::Value as Json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::status::{Tally, Usage};

const CRD_NAME: &str = "workloadpolicies.opwright.dev";
/// How often to ask again whether policies can be read. A CRD that arrives is seen at once if CRDs may be watched.
const ASK_AGAIN: Duration = Duration::from_secs(600);
/// A new CRD is served within this time, and a failed write is repeated after it.
const PAUSE: Duration = Duration::from_secs(2);
/// Counts are written once they have held still this long, so a restart that counts up to the same writes nothing.
const STILL: Duration = Duration::from_secs(1);
const LONGEST_WITHOUT_STATUS: Duration = Duration::from_secs(30);

pub(super) struct Objects {
    client: Client,
    releases: Arc<Releases>,
    /// By name. It outlasts the watch, so that losing the right to read a policy does not lift it.
    in_force: Mutex<BTreeMap<String, Arc<Policy>>>,
    tally: Mutex<Tally>,
    news: Arc<News>,
}

/// Says that a policy or a count has changed.
#[derive(Default)]
pub(super) struct News(Notify);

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
    pub fn new(client: Client, releases: Arc<Releases>) -> Self {
        Self { client, releases, in_force: Mutex::default(), tally: Mutex::default(), news: Arc::default() }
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

    /// The filled cache, or why there is none: the cluster lacks the kind, or we lack the right.
    pub async fn open(&self) -> Result<Result<Cache<News>, Error>, Error> {
        let cache = Cache::start(self.client.clone(), query(), self.news.clone());
        match cache.filled().await {
            Ok(()) => {
                self.take_in(&cache);
                Ok(Ok(cache))
            }
            Err(error) if is_not_installed(&error) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    pub async fn follow(self: Arc<Self>, opened: Result<Cache<News>, Error>) {
        let cache = match opened {
            Ok(cache) => cache,
            Err(error) => self.wait_until_installed(error).await,
        };
        tracing::info!(policies = lock(&self.in_force).len(), "following WorkloadPolicy objects");
        let mut is_told = false;
        loop {
            let overdue = Instant::now() + LONGEST_WITHOUT_STATUS;
            self.catch_up(&cache).await;
            while timeout(STILL, self.news.0.notified()).await.is_ok() && Instant::now() < overdue {
                self.catch_up(&cache).await;
            }
            self.catch_up(&cache).await;
            match self.report(&cache).await {
                Ok(()) => {
                    is_told = false;
                    self.news.0.notified().await;
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_told, true) {
                        tracing::warn!(%error, "cannot write the status of a WorkloadPolicy");
                    }
                    let pause = if error.is_passing() { PAUSE } else { ASK_AGAIN };
                    timeout(pause, self.news.0.notified()).await.ok();
                }
            }
        }
    }

    async fn wait_until_installed(&self, cause: Error) -> Cache<News> {
        let crd_changed = Arc::new(Notify::new());
        let mut _subscription = None;
        if cause.is_forbidden() {
            tracing::warn!(%cause, "WorkloadPolicy objects are not enforced: the operator may not list and watch them");
        } else {
            tracing::info!("WorkloadPolicy objects are not enforced: the cluster lacks the CRD {CRD_NAME}");
            let crds = Arc::new(Resource::built_in("apiextensions.k8s.io/v1", "CustomResourceDefinition", false));
            let signal = crd_changed.clone();
            let subscribing = self.releases.changes().subscribe(
                &crds,
                Name::new("", CRD_NAME),
                Arc::new(move || signal.notify_one()),
            );
            _subscription = Some(subscribing.await).filter(|subscription| !subscription.is_blind());
        }
        loop {
            timeout(ASK_AGAIN, crd_changed.notified()).await.ok();
            sleep(PAUSE).await;
            if let Ok(Ok(cache)) = self.open().await {
                return cache;
            }
        }
    }

    /// Waits until the cache can be trusted, and takes it in.
    async fn catch_up(&self, cache: &Cache<News>) {
        let mut is_told = false;
        while let Err(error) = cache.filled().await {
            if error.is_not_found() {
                self.put_in_force(BTreeMap::new());
            } else if !std::mem::replace(&mut is_told, true) {
                tracing::error!(%error, "cannot follow WorkloadPolicy objects; those last seen stay in force");
            }
            sleep(PAUSE).await;
        }
        self.take_in(cache);
    }

    /// Of a policy that was edited into a broken one, the last sound version stays in force.
    fn take_in(&self, cache: &Cache<News>) {
        let before = lock(&self.in_force).clone();
        let read = |(Name { name, .. }, object): (Name, Arc<Json>)| {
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
            self.releases.waker_of_all()();
        }
    }

    async fn report(&self, cache: &Cache<News>) -> Result<(), Error> {
        for (name, object) in cache.all() {
            let Some(patch) = lock(&self.tally).status_patch(&object) else { continue };
            match self.client.merge(&format!("{}/status", query().resource.path(&name)), &patch, Detail::Full).await {
                Ok(written) => drop(cache.wrote(&written)),
                // Another operator was quicker, and the watch is about to say so.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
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

fn query() -> Query {
    let resource =
        Resource { plural: "workloadpolicies".into(), ..Resource::built_in(Policy::API_VERSION, Policy::KIND, false) };
    Query { resource: Arc::new(resource), namespace: String::new(), labels: String::new(), detail: Detail::Full }
}
