//! Publishes how the operator and its resources are doing as a ClusterOperator, which a platform's upgrade waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_cluster::{Cache, Client, Detail, Error, Name, Query, Resource, Summarizer, lock};
use opwright_manifest::{Health, items, text};
use opwright_watches::ClusterOperator;
use serde_json::{Value as Json, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::queue::Queue;
use crate::{Condition, Conditions, StatusPatch, Stop};

/// Not the manager that applies a payload, whose fields in the same object must not seem to drift.
const MANAGER: &str = "opwright-status";
const HEADLINE: &str = "operator";
/// Passes come in bursts, and one write serves a burst.
const PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(3);
/// A platform that drops a component deletes its ClusterOperator just before its pod, which must not put it back.
const UNTIL_RECREATED: Duration = Duration::from_secs(10);
const MOST_NAMED: usize = 3;
const LONGEST_CAUSE: usize = 500;

/// The ClusterOperators of one process.
pub struct Publishers {
    /// It answers for every kind.
    of_process: Option<ClusterOperator>,
    all: Mutex<BTreeMap<String, Arc<Publisher>>>,
}

impl Publishers {
    pub(crate) fn new(of_process: Option<ClusterOperator>) -> Self {
        let publishers = Self { of_process, all: Mutex::default() };
        publishers.of_process.iter().for_each(|named| drop(publishers.get(named)));
        publishers
    }

    fn get(&self, named: &ClusterOperator) -> Arc<Publisher> {
        let new = || Arc::new(Publisher { named: named.clone(), tally: Mutex::default(), changed: Arc::default() });
        lock(&self.all).entry(named.name.clone()).or_insert_with(new).clone()
    }

    /// Has a kind's resources count for the process, and for `own`. Call it once they are queued and before any pass.
    /// `conditions_of` gives none for a resource that is gone or does not count.
    pub fn follow(
        &self,
        own: Option<&ClusterOperator>,
        kind: &str,
        queue: &Queue,
        conditions_of: impl Fn(&Name) -> Option<Conditions> + Send + Sync + 'static,
    ) {
        let publishers: Vec<_> = self.of_process.iter().chain(own).map(|named| self.get(named)).collect();
        if publishers.is_empty() {
            return;
        }
        let kind = kind.to_owned();
        for publisher in &publishers {
            lock(&publisher.tally).unvisited.extend(queue.waiting().iter().map(|name| format!("{kind} {name}")));
        }
        queue.after_each_pass(Box::new(move |name| {
            let health = conditions_of(name).map_or(Health::Ready, |conditions| judge(&conditions));
            publishers.iter().for_each(|publisher| publisher.note(format!("{kind} {name}"), health.clone()));
        }));
    }

    pub(crate) fn start(&self, client: &Client, stop: &Stop, tasks: &mut JoinSet<()>) {
        for publisher in lock(&self.all).values() {
            let (publisher, client, stop) = (publisher.clone(), client.as_manager(MANAGER), stop.clone());
            tasks.spawn(async move {
                tokio::select! { () = stop.asked() => {}, () = publisher.run(client) => {} }
            });
        }
    }
}

/// A resource that has had its pass and has no `Ready` condition has nothing to wait for.
fn judge(conditions: &Conditions) -> Health {
    const UNDER_WAY: [&str; 2] = ["Progressing", "DependencyNotReady"];
    let Some(ready) = conditions.get("Ready").filter(|ready| ready.status != "True") else { return Health::Ready };
    let cause = ready.message[..ready.message.floor_char_boundary(LONGEST_CAUSE)].to_owned();
    let is_under_way = ready.status == "Unknown" || UNDER_WAY.contains(&&*ready.reason);
    if is_under_way { Health::Progressing(cause) } else { Health::Failed(cause) }
}

struct Publisher {
    named: ClusterOperator,
    tally: Mutex<Tally>,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct Tally {
    /// Resources that this process has yet to look at, so that their status may be an earlier version's.
    unvisited: BTreeSet<String>,
    unready: BTreeMap<String, Health>,
}

impl Publisher {
    fn note(&self, resource: String, health: Health) {
        let mut tally = lock(&self.tally);
        let was_last = tally.unvisited.remove(&resource) && tally.unvisited.is_empty();
        let before = match &health {
            Health::Ready => tally.unready.remove(&resource),
            _ => tally.unready.insert(resource, health.clone()),
        };
        if was_last || before.unwrap_or(Health::Ready) != health {
            self.changed.notify_one();
        }
    }

    async fn run(&self, client: Client) {
        let resource = Resource::built_in("config.openshift.io/v1", "ClusterOperator", false);
        let resource = Arc::new(Resource { has_status: true, ..resource });
        let query =
            Query { resource: resource.clone(), namespace: String::new(), labels: String::new(), detail: Detail::Full };
        let own = Own { name: self.named.name.clone(), changed: self.changed.clone() };
        let cache = Cache::start(client.clone(), query, Arc::new(own));
        let (mut last_error, mut presence) = (String::new(), Presence::NeverSeen);
        loop {
            match self.publish(&client, &resource, &cache, &mut presence).await {
                Ok(()) if matches!(presence, Presence::GoneSince(_)) => tokio::time::sleep(RETRY).await,
                Ok(()) => {
                    last_error.clear();
                    self.changed.notified().await;
                }
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                        tracing::warn!(name = self.named.name, %error, "cannot publish the ClusterOperator");
                    }
                    tokio::time::sleep(RETRY).await;
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn publish(
        &self,
        client: &Client,
        resource: &Resource,
        cache: &Cache<Own>,
        presence: &mut Presence,
    ) -> Result<(), Error> {
        cache.filled().await?;
        let name = Name::new("", &self.named.name);
        let live = match (cache.get(&name), *presence) {
            (Some(live), _) => live,
            (None, Presence::Seen) => {
                *presence = Presence::GoneSince(Instant::now());
                return Ok(());
            }
            (None, Presence::GoneSince(since)) if since.elapsed() < UNTIL_RECREATED => return Ok(()),
            (None, _) => {
                let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": name.name}, "spec": {}});
                cache.wrote(&client.create(resource, &object, Detail::Full).await?)
            }
        };
        *presence = Presence::Seen;
        let Some(status) = self.status_over(&live) else { return Ok(()) };
        let version = text(&live["metadata"]["resourceVersion"]);
        cache.wrote(&StatusPatch::Merge(status).send(client, resource, &name, version).await?);
        Ok(())
    }

    /// None if there is nothing to write. Conditions and versions of others stay.
    fn status_over(&self, live: &Json) -> Option<Json> {
        let tally = lock(&self.tally);
        let version = if self.named.version.is_empty() { env!("CARGO_PKG_VERSION") } else { &self.named.version };
        let mut versions = items(&live["status"]["versions"]).to_vec();
        let was_reached = versions.iter().any(|known| known["name"] == HEADLINE && known["version"] == version);
        // A restart is no news.
        if was_reached && !tally.unvisited.is_empty() {
            return None;
        }
        let is_reached = was_reached || (tally.unvisited.is_empty() && tally.unready.is_empty());
        if is_reached && !was_reached {
            versions.retain(|known| known["name"] != HEADLINE);
            versions.insert(0, json!({"name": HEADLINE, "version": version}));
        }
        let (mut failing, mut under_way) = (Vec::new(), Vec::new());
        for (resource, health) in &tally.unready {
            match health {
                Health::Failed(cause) => failing.push(format!("{resource}: {cause}")),
                Health::Progressing(cause) => under_way.push(format!("{resource}: {cause}")),
                Health::Ready => {}
            }
        }
        if !is_reached {
            under_way.insert(0, format!("working towards {version}"));
        }
        let (before, mut conditions) = (Conditions::of(live), Conditions::of(live));
        conditions.set(Condition::new("Available", true, "AsExpected", "the operator is running", None));
        conditions.set(condition("Progressing", "Reconciling", &under_way));
        conditions.set(condition("Degraded", "ResourceFailed", &failing));
        (conditions != before || is_reached != was_reached)
            .then(|| json!({"conditions": conditions, "versions": versions}))
    }
}

fn condition(kind: &str, reason: &str, causes: &[String]) -> Condition {
    let mut message = causes[..causes.len().min(MOST_NAMED)].join("; ");
    if causes.len() > MOST_NAMED {
        message += &format!("; and {} more", causes.len() - MOST_NAMED);
    }
    Condition::new(kind, !causes.is_empty(), if causes.is_empty() { "AsExpected" } else { reason }, message, None)
}

#[derive(Clone, Copy)]
enum Presence {
    NeverSeen,
    Seen,
    GoneSince(Instant),
}

/// Keeps our ClusterOperator, and nothing of the others.
struct Own {
    name: String,
    changed: Arc<Notify>,
}

impl Summarizer for Own {
    type Summary = Json;

    fn summarize(&self, object: &Json) -> Json {
        if text(&object["metadata"]["name"]) == self.name { object.clone() } else { Json::Null }
    }

    fn changed(&self, name: &Name, _: &Json) {
        if name.name == self.name {
            self.changed.notify_one();
        }
    }
}
