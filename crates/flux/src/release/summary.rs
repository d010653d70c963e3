//! The conditions that say how a release stands after an action. No I/O.

use std::time::Instant;

use opwright_apply::Drift;
use opwright_chart::Chart;
use opwright_engine::Severity;
use opwright_manifest::ObjectId;
use opwright_release::{Action, Change, Command, Failure, Latest, Phase, Report, Step, Target};

use super::Visit;
use super::ledger::{Count, Ledger, RELEASED, REMEDIATED, word_for};
use super::next::{Next, Stall};
use crate::status::{RECONCILING, STALLED};

const MOST_NAMED: usize = 10;

/// What a pass has done, and what it found afterwards.
#[derive(Clone, Copy)]
pub(super) struct Outcome<'a> {
    pub target: &'a Target,
    pub chart: &'a Chart,
    pub done: Next,
    pub started: Instant,
    pub report: &'a Report,
    pub latest: Option<&'a Latest>,
    pub following: Next,
}

impl Outcome<'_> {
    /// Sets the conditions that sum the release up. Returns when to go on, unless the release itself will say.
    pub fn summarize(&self, visit: &mut Visit<'_>) -> Option<Instant> {
        let (Self { report, latest, following, .. }, Visit { spec, ledger, subject, .. }) = (*self, visit);
        let tests_count = spec.test_failure_counts(self.made_by());
        match report.notices.is_empty() {
            true if report.failure.is_none() => ledger.status.conditions.remove("Notice"),
            true => {}
            false => drop(ledger.announce("Notice", true, "Notice", &report.notices.join("\n"), Severity::Normal)),
        }
        if let Some(failure) = &report.failure {
            self.note_failure(ledger, failure);
            return None;
        }
        match (following, latest) {
            (Next::Run(Command::Proceed), Some(latest)) if latest.phase == Phase::Deployed => {
                ledger.settle(spec, latest);
                [RECONCILING, STALLED].iter().for_each(|kind| ledger.status.conditions.remove(kind));
            }
            (Next::Stall(reason), _) => note_stall(ledger, reason),
            (Next::Retry(wait) | Next::BackOff(wait), _) => {
                ledger.summarize(tests_count);
                ledger.status.conditions.remove(STALLED);
                ledger.status.mark(RECONCILING, true, "ProgressingWithRetry", "the release will be tried again");
                return Instant::now().checked_add(wait);
            }
            _ => {
                let wait = report.waiting.as_ref().map(|wait| format!(": {wait}")).unwrap_or_default();
                ledger.progress(&format!("Running '{}' action{wait}", self.following_action()));
                return report.waiting.is_none().then(Instant::now);
            }
        }
        ledger.summarize(tests_count);
        ledger.status.set("observedGeneration", subject.generation);
        None
    }

    fn made_by(&self) -> Action {
        self.latest.map_or(Action::Install, |latest| latest.made_by)
    }

    fn following_action(&self) -> &'static str {
        match self.following {
            Next::Uninstall => "uninstall",
            Next::Run(Command::Test) => "test",
            Next::Run(Command::RollBack(_)) => "rollback",
            Next::Run(Command::Revise) if self.latest.is_some_and(|it| it.phase != Phase::Uninstalled) => "upgrade",
            Next::Run(Command::Revise) => "install",
            _ => word_for(self.made_by()),
        }
    }

    /// For a failure that will be retried, and that no revision records.
    fn note_failure(&self, ledger: &mut Ledger, failure: &Failure) {
        let Self { target, chart, done, latest, .. } = *self;
        let is_refused =
            done == Next::Run(Command::Revise) && latest.is_none_or(|it| it.phase != Phase::Pending || !it.is_in_sync);
        if is_refused {
            let action = if failure.step == Step::Install { "Install" } else { "Upgrade" };
            let title = format!("release {} with chart {}@{}", target.release, chart.name(), chart.version());
            ledger.status.conditions.remove(REMEDIATED);
            if ledger.conclude(RELEASED, action, &title, Some(&failure.message)) {
                ledger.count_one(Count::All);
                ledger.status.set("lastAttemptedReleaseAction", action.to_lowercase());
                ledger.note_duration(self.started.elapsed());
            }
        }
        if is_refused || done == Next::Uninstall {
            ledger.summarize(false);
            ledger.status.conditions.remove(STALLED);
            ledger.status.mark(RECONCILING, true, "ProgressingWithRetry", &failure.message);
        } else {
            ledger.set_back("ReconciliationFailed", &failure.message, Severity::Warning);
        }
    }
}

fn note_stall(ledger: &mut Ledger, reason: Stall) {
    let (word, count) = match ledger.status.get("lastAttemptedReleaseAction") == "upgrade" {
        true => ("upgrade", ledger.count(Count::Upgrades)),
        false => ("install", ledger.count(Count::Installs)),
    };
    let message = match reason {
        Stall::RetriesExceeded => format!("Failed to {word} after {count} attempt(s)"),
        Stall::MissingRollbackTarget => "Failed to roll back: no earlier revision was deployed".to_owned(),
    };
    ledger.status.conditions.remove(RECONCILING);
    ledger.announce(STALLED, true, &format!("{reason:?}"), &message, Severity::Warning);
}

pub(super) fn note_drift(ledger: &mut Ledger, target: &Target, report: &Report, was_deployed: bool) {
    let listed = |objects: &[&ObjectId]| {
        let names: Vec<_> = objects.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        let more = objects.len().checked_sub(MOST_NAMED + 1).map(|more| format!(" and {} more", more + 1));
        names.join(", ") + &more.unwrap_or_default()
    };
    let repaired =
        report.changes.iter().filter_map(|change| if let Change::Repaired(id) = change { Some(id) } else { None });
    let repaired: Vec<_> = repaired.filter(|_| was_deployed).collect();
    if !repaired.is_empty() {
        ledger.news.push((Severity::Normal, "DriftCorrected".into(), format!("Restored {}", listed(&repaired))));
    }
    if target.options.drift == Drift::Ignore {
        ledger.status.conditions.remove("Drifted");
    } else if !report.drifted.is_empty() {
        let message = format!("Differs from the release: {}", listed(&report.drifted.iter().collect::<Vec<_>>()));
        ledger.announce("Drifted", true, "DriftDetected", &message, Severity::Warning);
    } else if report.is_complete() && ledger.head()["status"] == "deployed" {
        ledger.status.mark("Drifted", false, "NoDriftDetected", "No drift detected");
    }
}
