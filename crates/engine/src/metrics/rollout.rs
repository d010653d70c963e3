//! How far each kind's roll-out has got. Gauges move by differences, as several watches may serve one kind.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, register};

pub(super) struct Rollouts {
    resources: Family<Labels<2>, Gauge>,
    halted: Family<Labels<1>, Gauge>,
}

/// The gauges of one kind.
pub struct RolloutMetrics {
    resources: Vec<(&'static str, Gauge)>,
    halted: Gauge,
}

impl Rollouts {
    pub fn register(registry: &mut Registry) -> Self {
        let (resources, halted) = ("Resources by their state in the roll-out", "1 while the roll-out is halted");
        Self {
            resources: register(registry, "opwright_rollout_resources", resources, Family::default()),
            halted: register(registry, "opwright_rollout_halted", halted, Family::default()),
        }
    }

    pub fn add(&self, kind: &str, states: &[&'static str]) -> RolloutMetrics {
        let gauge = |state: &str| self.resources.get_or_create_owned(&[("kind", kind.into()), ("state", state.into())]);
        RolloutMetrics {
            resources: states.iter().map(|state| (*state, gauge(state))).collect(),
            halted: self.halted.get_or_create_owned(&[("kind", kind.into())]),
        }
    }
}

impl RolloutMetrics {
    pub fn add_resources(&self, state: &str, difference: i64) {
        for (_, gauge) in self.resources.iter().filter(|(known, _)| *known == state) {
            gauge.inc_by(difference);
        }
    }

    pub fn add_halts(&self, difference: i64) {
        self.halted.inc_by(difference);
    }
}
