//! The intervals and timeouts of a spec.

use std::time::{Duration, Instant};

use opwright_manifest::parse_duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// A duration in a spec. `field` is what a message calls it.
pub fn duration(field: &str, given: Option<&str>, default: Duration) -> Result<Duration, String> {
    given.map_or(Ok(default), |text| parse_duration(text).map_err(|error| format!("{field}: {error}")))
}

/// An interval from now, give or take 5% so that objects made together drift apart. As in Flux, zero means never.
pub fn after_interval(interval: Duration) -> Option<Instant> {
    let chance = fastrand::Rng::with_seed(getrandom::u64().unwrap_or_default()).f64();
    (!interval.is_zero()).then(|| Instant::now() + interval.max(SHORTEST_INTERVAL).mul_f64(0.95 + chance / 10.0))
}
