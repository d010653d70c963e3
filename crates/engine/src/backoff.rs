//! The one formula for retries.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(300);

/// When to try again after failures in a row: after 1 s, doubling to 5 minutes.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub failures: u32,
    pub due: Instant,
}

impl Backoff {
    /// Counts from now, after this many failures.
    pub fn new(failures: u32) -> Self {
        let delay = FIRST.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST);
        // The runtime's clock is the one that the queue's timers follow.
        Self { failures, due: tokio::time::Instant::now().into_std() + delay }
    }

    /// Counts from now, after one more failure.
    pub fn after(earlier: Option<Self>) -> Self {
        Self::new(earlier.map_or(1, |earlier| earlier.failures.saturating_add(1)))
    }
}
