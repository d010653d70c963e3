//! What all releases of one process share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use opwright_chart::Chart;
use opwright_cluster::{Caches, Changes, Client, Discovery, Name, Resource, Scope, Waker, lock};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use crate::autoscalers::Autoscalers;
use crate::capabilities::CapabilityFeed;
use crate::child::{Children, HookRun, Outcome};
use crate::revision::{RECORD_LABEL, Records};
use crate::{OPERATOR_LABEL, record};

/// Two, so that a runaway template stalls nothing else while its budget lasts, and memory stays bounded.
const RENDERS_AT_ONCE: usize = 2;

pub struct Settings {
    pub scope: Scope,
    /// Every value of [`OPERATOR_LABEL`] that this process serves.
    pub operators: Vec<String>,
    /// How many revisions to keep; 0 keeps all.
    pub max_history: usize,
}

pub struct Releases {
    pub(crate) client: Client,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) secrets: Arc<Resource>,
    pub(crate) children: Caches<Children>,
    pub(crate) records: Caches<Records>,
    pub(crate) autoscalers: Caches<Autoscalers>,
    pub(crate) changes: Changes,
    pub(crate) capabilities: CapabilityFeed,
    pub(crate) wakers: Arc<Wakers>,
    pub(crate) renders: Semaphore,
    pub(crate) max_history: usize,
    pub(crate) scope: Scope,
    chart_records: Mutex<Vec<(Weak<Chart>, Arc<RawValue>)>>,
}

impl Releases {
    /// The runtime's blocking threads render, so they need [`opwright_chart::RENDER_STACK_BYTES`] of stack.
    pub fn new(client: Client, discovery: Arc<Discovery>, settings: Settings) -> Self {
        let Settings { scope, operators, max_history } = settings;
        let ours = format!("{OPERATOR_LABEL} in ({})", operators.join(","));
        let wakers = Arc::<Wakers>::default();
        Self {
            secrets: Arc::new(Resource::built_in("v1", "Secret", true)),
            children: Caches::new(client.clone(), scope, format!("{ours},!{RECORD_LABEL}"), Children(wakers.clone())),
            records: Caches::new(client.clone(), scope, format!("{ours},{RECORD_LABEL}"), Records(wakers.clone())),
            autoscalers: Caches::new(client.clone(), scope, String::new(), Autoscalers(wakers.clone())),
            changes: Changes::new(client.clone(), scope),
            capabilities: CapabilityFeed::default(),
            renders: Semaphore::new(RENDERS_AT_ONCE),
            max_history,
            chart_records: Mutex::default(),
            scope,
            client,
            discovery,
            wakers,
        }
    }

    /// Watches on objects that are not children, for front ends to share.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// Asks for a pass over every release.
    pub fn waker_of_all(&self) -> Waker {
        let wakers = self.wakers.clone();
        Arc::new(move || wakers.wake_where(|_| true))
    }

    /// Has `waker` called along with those of all releases, and by [`Self::wake`], until the result is dropped.
    pub fn register(&self, uid: &str, namespace: &str, waker: Waker) -> Registration {
        self.wakers.register(uid, namespace, waker)
    }

    pub fn wake(&self, uid: &str) {
        self.wakers.wake(uid);
    }

    pub(crate) fn chart_record(&self, chart: &Arc<Chart>) -> Arc<RawValue> {
        let mut records = lock(&self.chart_records);
        records.retain(|(chart, _)| chart.strong_count() > 0);
        if let Some((_, record)) = records.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(chart)) {
            return record.clone();
        }
        records.push_mut((Arc::downgrade(chart), record::raw(&chart.record()))).1.clone()
    }
}

/// How to wake each release, by its owner's UID.
#[derive(Default)]
pub(crate) struct Wakers(Mutex<HashMap<String, Sleeper>>);

struct Sleeper {
    namespace: String,
    waker: Waker,
    /// The hook it waits for, as last seen: a Job may delete itself before the release looks.
    hook: Option<(String, Option<Outcome>)>,
    /// Likewise for its other Jobs and Pods, until a pass has taken that in.
    jobs: HashMap<Name, Outcome>,
}

impl Wakers {
    pub fn register(self: &Arc<Self>, uid: &str, namespace: &str, waker: Waker) -> Registration {
        let sleeper =
            Sleeper { namespace: namespace.to_owned(), waker: waker.clone(), hook: None, jobs: HashMap::new() };
        lock(&self.0).insert(uid.to_owned(), sleeper);
        Registration { wakers: self.clone(), uid: uid.to_owned(), waker }
    }

    pub fn wake(&self, uid: &str) {
        if let Some(sleeper) = lock(&self.0).get(uid) {
            (sleeper.waker)();
        }
    }

    /// Starts to follow a run of a hook, or goes on doing so, and returns what was last seen of it.
    pub fn follow_hook(&self, uid: &str, tag: &str) -> Option<Outcome> {
        let mut sleepers = lock(&self.0);
        let hook = &mut sleepers.get_mut(uid)?.hook;
        hook.take_if(|(followed, _)| followed != tag);
        hook.get_or_insert_with(|| (tag.to_owned(), None)).1.clone()
    }

    pub fn saw_hook(&self, uid: &str, run: &HookRun) {
        if let Some(Sleeper { hook: Some((followed, outcome)), .. }) = lock(&self.0).get_mut(uid)
            && *followed == run.tag
        {
            *outcome = Some(run.outcome.clone());
        }
    }

    pub fn saw_job(&self, uid: &str, name: &Name, outcome: &Outcome) {
        if let Some(sleeper) = lock(&self.0).get_mut(uid) {
            sleeper.jobs.insert(name.clone(), outcome.clone());
        }
    }

    pub fn last_seen_of_job(&self, uid: &str, name: &Name) -> Option<Outcome> {
        lock(&self.0).get(uid)?.jobs.get(name).cloned()
    }

    pub fn forget_job(&self, uid: &str, name: &Name) {
        lock(&self.0).get_mut(uid).and_then(|sleeper| sleeper.jobs.remove(name));
    }

    pub fn wake_where(&self, in_namespace: impl Fn(&str) -> bool) {
        lock(&self.0).values().filter(|sleeper| in_namespace(&sleeper.namespace)).for_each(|sleeper| (sleeper.waker)());
    }
}

pub struct Registration {
    wakers: Arc<Wakers>,
    pub uid: String,
    pub waker: Waker,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut wakers = lock(&self.wakers.0);
        // The resource may have moved to another watch entry, which has registered since.
        if wakers.get(&self.uid).is_some_and(|sleeper| Arc::ptr_eq(&sleeper.waker, &self.waker)) {
            wakers.remove(&self.uid);
        }
    }
}
