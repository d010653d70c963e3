//! How many passes run at once, and when the next may start.

use std::collections::HashMap;
use std::time::Duration;

use opwright_cluster::Name;
use tokio::time::Instant;

use crate::queue::Lane;

/// A pass needs milliseconds of our own time. If none ends for this long, all are waiting for somebody else.
const STANDSTILL: Duration = Duration::from_millis(500);
/// While passes do end, slow ones point to a busy API server, which more of them would only slow further. One that has
/// run for this long is waiting all the same.
const LONGEST_BUSY: Duration = Duration::from_secs(5);
/// Waiting passes hold memory and a connection each, so they are limited too, and no namespace may take all places.
const MOST_WAITING: usize = 256;
const MOST_WAITING_IN_A_NAMESPACE: usize = 32;

/// A limit on the passes of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workers {
    /// This many are busy at once. A pass that waits long for a webhook or a server gives its worker to the next.
    Busy(usize),
    /// This many run at once, whatever they do. It suits passes that each run a program.
    Total(usize),
}

impl Workers {
    pub(super) fn count(self) -> usize {
        let (Self::Busy(count) | Self::Total(count)) = self;
        count
    }
}

/// The passes under way, with the time at which each began.
pub(super) struct Roster {
    workers: Workers,
    running: HashMap<Name, Instant>,
    /// When a pass last ended within [`LONGEST_BUSY`].
    last_progress: Instant,
}

impl Roster {
    pub fn new(workers: Workers) -> Self {
        Self { workers, running: HashMap::new(), last_progress: Instant::now() }
    }

    pub fn start(&mut self, name: &Name) {
        self.running.insert(name.clone(), Instant::now());
    }

    pub fn finish(&mut self, name: &Name) {
        if self.running.remove(name).is_some_and(|began| began.elapsed() < LONGEST_BUSY) {
            self.last_progress = Instant::now();
        }
    }

    /// Ends when a worker is free, even if no pass has finished by then.
    pub fn vacancy(&self) -> impl Future<Output = ()> + use<> {
        let count = self.workers.count();
        let is_full = self.running.len() >= count;
        let mut began: Vec<Instant> = self.running.values().copied().collect();
        began.sort_unstable();
        let is_yielded = matches!(self.workers, Workers::Busy(_)) && began.len() < count + MOST_WAITING;
        let waits_from = |&began: &Instant| (began.max(self.last_progress) + STANDSTILL).min(began + LONGEST_BUSY);
        let yielded_at = began.iter().rev().nth(count.saturating_sub(1)).map(waits_from);
        async move {
            match yielded_at.filter(|_| is_yielded) {
                _ if !is_full => {}
                Some(at) => tokio::time::sleep_until(at).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Passes of the backlog leave places free, as all of them may be waiting for the same long list.
    pub fn admits(&self, namespace: &str, lane: Lane) -> bool {
        let running = self.running.keys().filter(|name| name.namespace == namespace).count();
        let count = self.workers.count();
        match lane {
            Lane::Prompt => running < count + MOST_WAITING_IN_A_NAMESPACE,
            Lane::Backlog => {
                running < count + MOST_WAITING_IN_A_NAMESPACE / 2 && self.running.len() < count + MOST_WAITING / 2
            }
        }
    }
}
