//! Which resources are due a pass. A name waits in it at most once, and is never worked on twice at a time.
//! Namespaces take turns, so that a crowded one keeps no other waiting. So do the backlog of a start and all else.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use opwright_cluster::{Name, Waker, lock};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::metrics::{ControllerMetrics, Running};

const KEPT_ROOM: usize = 64;

type Listener = Box<dyn Fn(&Name) + Send + Sync>;

pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
    listener: OnceLock<Listener>,
    pub(crate) metrics: ControllerMetrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Prompt,
    /// Resources that are due only because the process has yet to look at them.
    Backlog,
}

#[derive(Default)]
struct State {
    ready: Turns,
    /// Names in `ready`, and those to be put there once their running pass ends.
    due: HashSet<Name>,
    /// It may still have names that have left `deferred`.
    backlog: Turns,
    deferred: HashSet<Name>,
    is_backlogs_turn: bool,
    running: HashSet<Name>,
    timers: BTreeSet<(Instant, Name)>,
    timer_of: HashMap<Name, Instant>,
}

impl Queue {
    pub fn new(metrics: ControllerMetrics) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Notify::new(), listener: OnceLock::new(), metrics })
    }

    pub fn add(&self, name: &Name) {
        self.add_to(&mut lock(&self.state), name);
        self.changed.notify_one();
    }

    pub fn waker(self: &Arc<Self>, name: &Name) -> Waker {
        let (queue, name) = (self.clone(), name.clone());
        Arc::new(move || queue.add(&name))
    }

    pub fn waiting(&self) -> Vec<Name> {
        let state = lock(&self.state);
        state.due.iter().chain(&state.deferred).cloned().collect()
    }

    /// How many resources still wait in the backlog.
    pub(crate) fn backlog(&self) -> usize {
        lock(&self.state).deferred.len()
    }

    /// Moves names to the backlog, before the first pass. One that is added again leaves it.
    pub(crate) fn defer(&self, names: impl Iterator<Item = Name>) {
        let state = &mut *lock(&self.state);
        state.deferred.extend(names.filter(|name| state.due.remove(name)));
        let mut queued = std::mem::take(&mut state.ready);
        while let Some((name, _)) = queued.pop(|_| true) {
            if state.deferred.contains(&name) { state.backlog.push(name) } else { state.ready.push(name) }
        }
    }

    /// A queue has one listener, the first.
    pub fn after_each_pass(&self, listener: Listener) {
        self.listener.get_or_init(|| listener);
    }

    fn add_to(&self, state: &mut State, name: &Name) {
        if state.due.contains(name) {
            return;
        }
        state.due.insert(name.clone());
        state.deferred.remove(name);
        if !state.running.contains(name) {
            state.ready.push(name.clone());
        }
        self.metrics.queued(state.depth());
    }

    /// Waits for a name that is due in a namespace that is admitted, and marks it as running. Nothing is lost if the
    /// wait is cancelled.
    pub(crate) async fn take(&self, admits: impl Fn(&str, Lane) -> bool) -> (Name, Running) {
        loop {
            let next_timer = {
                let mut state = lock(&self.state);
                while let Some((_, name)) = state.timers.first().filter(|(at, _)| *at <= Instant::now()).cloned() {
                    state.clear_timer(&name);
                    self.add_to(&mut state, &name);
                }
                if let Some((name, since)) = state.pop(&admits) {
                    state.clear_timer(&name);
                    state.running.insert(name.clone());
                    return (name, self.metrics.started(since.elapsed(), state.depth()));
                }
                state.timers.first().map(|(at, _)| *at)
            };
            match next_timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub(crate) fn done(&self, name: Name, again: Option<std::time::Instant>) {
        self.listener.get().inspect(|listener| listener(&name));
        let mut state = lock(&self.state);
        state.running.remove(&name);
        if state.due.contains(&name) {
            state.ready.push(name);
        } else if let Some(at) = again.map(Instant::from_std) {
            state.timer_of.insert(name.clone(), at);
            state.timers.insert((at, name));
        }
        self.changed.notify_one();
    }
}

/// A line of names for each namespace, with the time at which each was added.
#[derive(Default)]
struct Turns {
    lines: HashMap<String, VecDeque<(Name, Instant)>>,
    /// The namespaces that have a line, the next first.
    order: VecDeque<String>,
    len: usize,
}

impl Turns {
    fn push(&mut self, name: Name) {
        let line = self.lines.entry(name.namespace.clone()).or_default();
        if line.is_empty() {
            self.order.push_back(name.namespace.clone());
        }
        line.push_back((name, Instant::now()));
        self.len += 1;
    }

    fn pop(&mut self, admits: impl Fn(&str) -> bool) -> Option<(Name, Instant)> {
        let namespace = self.order.remove(self.order.iter().position(|namespace| admits(namespace))?)?;
        let line = self.lines.get_mut(&namespace)?;
        let next = line.pop_front();
        self.len -= 1;
        if line.is_empty() {
            self.lines.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        next
    }
}

impl State {
    fn depth(&self) -> usize {
        self.ready.len + self.deferred.len()
    }

    fn pop(&mut self, admits: impl Fn(&str, Lane) -> bool) -> Option<(Name, Instant)> {
        let lanes = if self.is_backlogs_turn { [Lane::Backlog, Lane::Prompt] } else { [Lane::Prompt, Lane::Backlog] };
        lanes.into_iter().find_map(|lane| {
            let (line, members) = match lane {
                Lane::Prompt => (&mut self.ready, &mut self.due),
                Lane::Backlog => (&mut self.backlog, &mut self.deferred),
            };
            let mut candidates = std::iter::from_fn(|| line.pop(|namespace| admits(namespace, lane)));
            let next = candidates.find(|(name, _)| members.remove(name))?;
            // A start or a burst of edits must not leave its room behind.
            if members.is_empty() {
                members.shrink_to(KEPT_ROOM);
            }
            self.is_backlogs_turn = lane == Lane::Prompt;
            Some(next)
        })
    }

    fn clear_timer(&mut self, name: &Name) {
        if let Some((name, at)) = self.timer_of.remove_entry(name) {
            self.timers.remove(&(at, name));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::Metrics;

    fn next(queue: &Queue) -> Option<String> {
        queue.take(|_, _| true).now_or_never().map(|(name, _)| name.into_parts().name)
    }

    #[tokio::test]
    async fn namespaces_take_turns() {
        let queue = Queue::new(Metrics::new().controller("a".into(), 1));
        for name in ["a1", "a2", "a3", "b1", "c1", "c2"] {
            queue.add(&Name::new(&name[..1], name));
        }
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| next(&queue))), ["a1", "b1", "c1", "a2", "c2", "a3"]);
    }

    #[tokio::test]
    async fn the_backlog_takes_turns_with_the_rest_and_an_edit_leaves_it() {
        let queue = Queue::new(Metrics::new().controller("a".into(), 1));
        let names = |names: &'static [&str]| names.iter().map(|name| Name::new("", name));
        names(&["a", "b", "c", "d", "new"]).for_each(|name| queue.add(&name));
        queue.defer(names(&["a", "b", "c", "d"]));
        names(&["b", "later"]).for_each(|name| queue.add(&name));
        assert_eq!(queue.waiting().len(), 6);
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| next(&queue))), ["new", "a", "b", "c", "later", "d"]);
    }

    #[tokio::test]
    async fn a_name_added_during_its_pass_gets_one_more_pass_afterwards() {
        let queue = Queue::new(Metrics::new().controller("a".into(), 1));
        let (a, b) = (Name::new("", "a"), Name::new("", "b"));
        [&a, &a].into_iter().for_each(|name| queue.add(name));
        assert_eq!(next(&queue).as_deref(), Some("a"));
        [&a, &a, &b].into_iter().for_each(|name| queue.add(name));
        assert_eq!(next(&queue).as_deref(), Some("b"));
        assert_eq!(next(&queue), None);
        queue.done(a.clone(), None);
        assert_eq!(next(&queue).as_deref(), Some("a"));
        queue.done(a, Some(Instant::now().into_std()));
        assert_eq!(next(&queue).as_deref(), Some("a"));
        assert_eq!(next(&queue), None);
    }
}
