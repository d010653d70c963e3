//! The condition that says which chart a resource has, and what it waits for.

use opwright_cluster::Name;
use opwright_engine::Condition;
use opwright_release::{Edition, Position, Progress};
use opwright_watches::Rollout;

use super::ROLLOUT;

/// The type of the condition.
pub const UP_TO_DATE: &str = "UpToDate";

/// The reason of the condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    UpToDate,
    Upgrading,
    Queued,
    Halted,
    Held,
    DeadlineExceeded,
    RolledBack,
}

impl Phase {
    pub const ALL: [Self; 7] = [
        Self::UpToDate,
        Self::Upgrading,
        Self::DeadlineExceeded,
        Self::RolledBack,
        Self::Queued,
        Self::Halted,
        Self::Held,
    ];

    pub fn reason(self) -> &'static str {
        match self {
            Self::UpToDate => "UpToDate",
            Self::Upgrading => "Upgrading",
            Self::Queued => "Queued",
            Self::Halted => "Halted",
            Self::Held => "Held",
            Self::DeadlineExceeded => "DeadlineExceeded",
            Self::RolledBack => "RolledBack",
        }
    }

    pub fn of(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.reason() == reason)
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::DeadlineExceeded | Self::RolledBack)
    }
}

/// Whether a stored condition shows that its resource has yet to take its turn for this edition.
pub(super) fn is_behind(stored: &Condition, wanted: &Edition) -> bool {
    match Phase::of(&stored.reason) {
        Some(Phase::UpToDate) => stored.message != has(&wanted.version),
        Some(Phase::Queued | Phase::Halted | Phase::Held | Phase::RolledBack) => true,
        Some(Phase::Upgrading | Phase::DeadlineExceeded) | None => false,
    }
}

fn has(version: &str) -> String {
    if version.is_empty() { "it has an earlier chart".to_owned() } else { format!("it has chart version {version}") }
}

/// All that the condition goes by. It leaves out the place in the queue, or each batch would cost a write for everyone.
pub(super) struct Told<'a> {
    pub position: &'a Position,
    pub wanted: &'a Edition,
    pub rollout: &'a Rollout,
    pub is_held: bool,
    /// The resource that halts the roll-out, and whether its record can be used.
    pub halt: Option<(Name, bool)>,
}

impl Told<'_> {
    pub fn condition(&self) -> (Phase, Condition) {
        let (phase, rest) = self.phase();
        let message = has(&self.position.version) + &rest;
        (phase, Condition::new(UP_TO_DATE, phase == Phase::UpToDate, phase.reason(), message, None))
    }

    fn phase(&self) -> (Phase, String) {
        let new = match self.position.version == self.wanted.version {
            true => "the operator's changed chart or settings".to_owned(),
            false => format!("version {}", self.wanted.version),
        };
        let late = format!("not ready within {} s", self.rollout.deadline.as_secs());
        match (self.position.progress, &self.halt) {
            (Progress::Behind { .. }, _) if self.is_held => {
                (Phase::Held, format!(", and the annotation {ROLLOUT} keeps it from {new}"))
            }
            (Progress::Behind { .. }, Some((culprit, is_readable))) => {
                let cause = if *is_readable {
                    format!("was {late}")
                } else {
                    "has a record that cannot be read or written".into()
                };
                (Phase::Halted, format!("; the roll-out of {new} is halted, as {culprit} {cause}"))
            }
            (Progress::Behind { .. }, None) => (Phase::Queued, format!(", and waits for its turn to take {new}")),
            (Progress::Excused, _) => (Phase::Held, format!("; the roll-out of {new} passes it over for now")),
            (Progress::OnTrial { was_ready: false, .. }, _) => {
                (Phase::Upgrading, ", and is not ready, as before".to_owned())
            }
            (Progress::OnTrial { is_late: false, .. }, _) => (Phase::Upgrading, ", and is not ready yet".to_owned()),
            (Progress::OnTrial { is_late: true, .. }, _) => {
                (Phase::DeadlineExceeded, format!(", and was {late} of its turn in the roll-out"))
            }
            (Progress::RolledBack { .. }, _) => (Phase::RolledBack, format!(" again, as it was {late} with {new}")),
            (Progress::Current { .. }, _) => (Phase::UpToDate, String::new()),
        }
    }
}
