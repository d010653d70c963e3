//! The watches that all sets of one process share, and how they wake the owner of a set.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use opwright_cluster::{Caches, Changes, Client, Discovery, Name, Scope, Waker, lock};
use opwright_manifest::Fingerprint;

use crate::autoscalers::Autoscalers;
use crate::summary::Summaries;
use crate::{HookRun, Marks, RunState};

/// One watch for each kind, started when a set first needs it and ended when none does.
pub struct Informers {
    /// The operator's own client, with which all watches are made.
    pub client: Client,
    /// The kinds that the cluster serves.
    pub discovery: Arc<Discovery>,
    /// Watches on objects that are not children.
    pub changes: Changes,
    /// Wakes the owners of sets.
    pub wakers: Arc<Wakers>,
    /// How widely the watches look.
    pub scope: Scope,
    /// In the order of [`Marks`].
    pub(crate) children: [Caches<Summaries>; 2],
    pub(crate) autoscalers: Caches<Autoscalers>,
}

impl Informers {
    /// `operators` is every value of [`crate::OPERATOR_LABEL`] that this process serves.
    pub fn new(client: Client, discovery: Arc<Discovery>, scope: Scope, operators: &[String]) -> Self {
        let wakers = Arc::<Wakers>::default();
        let children = |marks: Marks| {
            Caches::new(client.clone(), scope, marks.selector(operators), Summaries(wakers.clone(), marks))
        };
        Self {
            children: [Marks::Own, Marks::Kustomization].map(children),
            autoscalers: Caches::new(client.clone(), scope, String::new(), Autoscalers(wakers.clone())),
            changes: Changes::new(client.clone(), scope),
            client,
            discovery,
            wakers,
            scope,
        }
    }
}

/// How to wake each owner, by its UID. It also holds what the watches saw of Jobs, which may delete themselves before
/// their owner looks.
#[derive(Default)]
pub struct Wakers(Mutex<HashMap<Box<str>, Listener>>);

struct Listener {
    waker: Waker,
    /// Most owners follow nothing.
    followed: Option<Box<Followed>>,
}

#[derive(Default)]
struct Followed {
    /// The tag of the hook's run that the owner waits for, and that run as last seen.
    hook: Option<(String, Option<RunState>)>,
    /// Its other Jobs and Pods as last seen.
    jobs: HashMap<Name, RunState>,
    /// Its workloads of which it has asked whether they have an autoscaler.
    scaled: HashSet<Fingerprint>,
}

impl Wakers {
    /// Has `waker` called for the owner with this UID, until the result is dropped.
    pub fn register(self: &Arc<Self>, uid: &str, waker: Waker) -> Registration {
        lock(&self.0).insert(uid.into(), Listener { waker: waker.clone(), followed: None });
        Registration { wakers: self.clone(), uid: uid.to_owned(), waker }
    }

    /// Asks for a pass over one owner.
    pub fn wake(&self, uid: &str) {
        if let Some(listener) = lock(&self.0).get(uid) {
            (listener.waker)();
        }
    }

    /// Asks for a pass over every owner.
    pub fn wake_all(&self) {
        lock(&self.0).values().for_each(|listener| (listener.waker)());
    }

    /// A waker that calls [`Self::wake_all`].
    pub fn waker_of_all(self: &Arc<Self>) -> Waker {
        let wakers = self.clone();
        Arc::new(move || wakers.wake_all())
    }

    /// None if the owner is not registered.
    fn with_followed<T>(&self, uid: &str, act: impl FnOnce(&mut Followed) -> T) -> Option<T> {
        Some(act(lock(&self.0).get_mut(uid)?.followed.get_or_insert_default()))
    }

    pub(crate) fn follow_scaling<'a>(&self, owners: impl Iterator<Item = &'a str>, workload: Fingerprint) {
        for uid in owners {
            self.with_followed(uid, |followed| followed.scaled.insert(workload));
        }
    }

    pub(crate) fn wake_scaled(&self, workload: Fingerprint) {
        let follows = |listener: &&Listener| listener.followed.as_ref().is_some_and(|it| it.scaled.contains(&workload));
        lock(&self.0).values().filter(follows).for_each(|listener| (listener.waker)());
    }

    /// Starts to follow a run of a hook, or goes on doing so, and returns what was last seen of it.
    pub fn follow_hook(&self, uid: &str, tag: &str) -> Option<RunState> {
        self.with_followed(uid, |Followed { hook, .. }| {
            hook.take_if(|(followed, _)| followed != tag);
            hook.get_or_insert_with(|| (tag.to_owned(), None)).1.clone()
        })?
    }

    pub(crate) fn saw_hook(&self, uid: &str, run: &HookRun) {
        self.with_followed(uid, |followed| {
            if let Some((_, state)) = followed.hook.as_mut().filter(|(tag, _)| *tag == run.tag) {
                *state = Some(run.state.clone());
            }
        });
    }

    pub(crate) fn saw_job(&self, uid: &str, name: &Name, state: &RunState) {
        self.with_followed(uid, |followed| followed.jobs.insert(name.clone(), state.clone()));
    }

    pub(crate) fn last_seen_of_job(&self, uid: &str, name: &Name) -> Option<RunState> {
        lock(&self.0).get(uid)?.followed.as_ref()?.jobs.get(name).cloned()
    }

    pub(crate) fn forget_job(&self, uid: &str, name: &Name) {
        lock(&self.0).get_mut(uid).and_then(|listener| listener.followed.as_mut()?.jobs.remove(name));
    }
}

/// Keeps an owner known to the [`Wakers`].
pub struct Registration {
    wakers: Arc<Wakers>,
    /// The owner's UID.
    pub uid: String,
    /// What wakes the owner.
    pub waker: Waker,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut wakers = lock(&self.wakers.0);
        // The resource may have moved to another watch entry, which has registered since.
        if wakers.get(&*self.uid).is_some_and(|listener| Arc::ptr_eq(&listener.waker, &self.waker)) {
            wakers.remove(&*self.uid);
        }
    }
}
