//! `gotk_reconcile_duration_seconds`, which has a histogram for each of Flux's resources.

use std::time::Duration;

use opwright_cluster::Name;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::{Labels, register};

/// Ten steps from 10 ms to 30 minutes, rounded as Flux serves them. Only buckets whose labels are equal to the last digit
/// can be summed with those of its other controllers.
const BUCKETS: [f64; 10] = [
    0.01,
    0.038363583488692544,
    0.1471764538093883,
    0.5646216173286169,
    2.166090855590701,
    8.309900738254731,
    31.879757075478317,
    122.30217221643493,
    469.19495946736544,
    1799.9999999999986,
];

pub(crate) struct Durations(Family<Labels<3>, Histogram>);

impl Durations {
    pub(super) fn register(registry: &mut Registry) -> Self {
        let new: fn() -> Histogram = || Histogram::new(BUCKETS);
        let help = "How long the passes of each resource take";
        Self(register(registry, "gotk_reconcile_duration_seconds", help, Family::new_with_constructor(new)))
    }

    pub fn observe(&self, kind: &str, name: &Name, duration: Duration) {
        self.0.get_or_create(&labels(kind, name)).observe(duration.as_secs_f64());
    }

    pub fn remove(&self, kind: &str, name: &Name) {
        self.0.remove(&labels(kind, name));
    }
}

fn labels(kind: &str, name: &Name) -> Labels<3> {
    [("kind", kind.to_owned()), ("name", name.name.clone()), ("namespace", name.namespace.clone())]
}
