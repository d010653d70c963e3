use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_secs(300);

/// `first`, doubled for each failure after the first.
pub(crate) fn delay(first: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST)
}

/// When to try again after failures in a row.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    failures: u32,
    pub due: Instant,
}

impl Backoff {
    pub fn after(earlier: Option<Backoff>) -> Self {
        let failures = earlier.map_or(1, |earlier| earlier.failures.saturating_add(1));
        Self { failures, due: Instant::now() + delay(Duration::from_secs(1), failures) }
    }

    pub fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }
}
