//! The one formula for retries.

use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_secs(300);

/// When to try again after failures in a row: after 1 s, doubling to 5 minutes.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// How many there have been.
    pub failures: u32,
    /// The time of the next attempt.
    pub due: Instant,
}

impl Backoff {
    /// Counts from now, after this many failures.
    pub fn new(failures: u32) -> Self {
        Self { failures, due: now() + Self::delay(Duration::from_secs(1), failures) }
    }

    /// Counts from now, after one more failure.
    pub fn after(earlier: Option<Self>) -> Self {
        Self::new(earlier.map_or(1, |earlier| earlier.failures.saturating_add(1)))
    }

    /// `first`, doubled for each failure after the first, up to five minutes.
    pub fn delay(first: Duration, failures: u32) -> Duration {
        first.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST)
    }

    /// Whether the time of the next attempt has come.
    pub fn is_due(&self) -> bool {
        self.due <= now()
    }
}

/// The runtime's clock is the one that the queue's timers follow.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
