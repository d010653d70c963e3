//! What all clients of one cluster share: the way there, and what has lately gone wrong on it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::connection::Transport;
use crate::{Error, lock};

pub(crate) struct Link {
    pub transport: Transport,
    pub namespace: String,
    abandoned: Notify,
    generation: AtomicUsize,
    broken_watches: Arc<()>,
    /// When a kind that was being watched last turned out not to be served.
    kind_missed_at: Mutex<Option<Instant>>,
}

/// Counts a watch as broken until it is dropped.
pub(crate) struct BrokenWatch {
    _counted: Arc<()>,
}

impl Link {
    pub fn new(transport: Transport, namespace: &str) -> Self {
        let (abandoned, generation, broken_watches, kind_missed_at) = Default::default();
        Self { transport, namespace: namespace.to_owned(), abandoned, generation, broken_watches, kind_missed_at }
    }

    /// Gives up on `exchange` after a time, or as soon as the connections are abandoned.
    pub async fn within<T>(
        &self,
        limit: Duration,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::select! {
            biased;
            outcome = exchange => outcome,
            () = self.abandoned.notified() => Err(Error::Transport("the connections fell silent".into())),
            () = tokio::time::sleep(limit) => {
                // The idle connections may be as dead as this one.
                self.transport.drop_idle_connections();
                Err(Error::Transport(format!("no answer in {} s", limit.as_secs())))
            }
        }
    }

    /// Counts how often the connections were abandoned.
    pub fn generation(&self) -> usize {
        self.generation.load(Ordering::Relaxed)
    }

    /// Ends every request under way, unless that was done since `generation`. What silenced one connection has most
    /// likely silenced them all. Open watches find that out for themselves.
    pub fn abandon_connections(&self, generation: usize) {
        if self.generation.compare_exchange(generation, generation + 1, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            self.transport.drop_idle_connections();
            self.abandoned.notify_waiters();
        }
    }

    pub fn count_broken_watch(&self) -> BrokenWatch {
        BrokenWatch { _counted: self.broken_watches.clone() }
    }

    pub fn broken_watches(&self) -> usize {
        Arc::strong_count(&self.broken_watches) - 1
    }

    pub fn miss_kind(&self) {
        *lock(&self.kind_missed_at) = Some(Instant::now());
    }

    pub fn kind_missed_at(&self) -> Option<Instant> {
        *lock(&self.kind_missed_at)
    }
}
