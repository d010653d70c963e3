//! How far a roll-out has got, by what its resources say.

use opwright_manifest::text;
use opwright_operator::{Phase, UP_TO_DATE};
use serde::Serialize;
use serde_json::Value as Json;

use super::{Tree, condition};

const WIDTH: usize = 30;

/// A resource's condition `UpToDate`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rollout {
    reason: String,
    pub message: String,
}

impl Rollout {
    pub fn of(resource: &Json) -> Option<Self> {
        let found = condition(resource, UP_TO_DATE);
        let reason = Phase::of(text(&found["reason"]))?.reason().to_owned();
        Some(Self { reason, message: text(&found["message"]).to_owned() })
    }

    pub fn is_over(&self) -> bool {
        self.reason == Phase::UpToDate.reason()
    }
}

/// A progress bar with the count of each phase. It is empty unless a roll-out is under way.
pub fn draw_progress(resources: &[Tree]) -> String {
    let phases: Vec<_> = resources.iter().filter_map(|it| Phase::of(&it.rollout.as_ref()?.reason)).collect();
    if phases.iter().all(|phase| *phase == Phase::UpToDate) {
        return String::new();
    }
    let count = |phase: Phase| phases.iter().filter(|other| **other == phase).count();
    let (done, total) = (count(Phase::UpToDate), phases.len());
    let filled = done * WIDTH / total;
    let mut line = format!("\n[{}{}] {done}/{total} up to date", "█".repeat(filled), "░".repeat(WIDTH - filled));
    for phase in Phase::ALL.into_iter().filter(|phase| count(*phase) > 0) {
        let words = match phase {
            Phase::UpToDate => continue,
            Phase::Upgrading => "upgrading",
            Phase::DeadlineExceeded => "failed",
            Phase::RolledBack => "rolled back",
            Phase::Queued => "queued",
            Phase::Halted => "halted",
            Phase::Held => "held",
        };
        line += &format!(", {} {words}", count(phase));
    }
    line + "\n"
}
