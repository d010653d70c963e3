//! Chooses what to do with a release. No I/O.

use std::time::Duration;

use opwright_release::{Action, Command, Latest, Phase, Tests};

use super::spec::{self, Spec};
use crate::interval::duration;

const DEFAULT_RETRY_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Run(Command),
    Uninstall,
    /// Nothing until the rest of the spec's retry interval has passed.
    Retry(Duration),
    /// Nothing for this long, so that attempts which fail at once do not spin.
    BackOff(Duration),
    Stall(Stall),
}

/// Why nothing more is tried. Each is named as Flux names its reason.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stall {
    RetriesExceeded,
    MissingRollbackTarget,
}

/// What has been tried since the spec, the chart or the values last changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    pub failed_installs: i64,
    pub failed_upgrades: i64,
    pub is_forced: bool,
    /// A reconcile has been asked for, which ends the wait for a retry.
    pub is_requested: bool,
}

impl Spec {
    /// A rollback is part of an upgrade.
    pub fn of_action(&self, action: Action) -> &spec::Action {
        if action == Action::Install { &self.install } else { &self.upgrade }
    }

    pub fn test_failure_counts(&self, action: Action) -> bool {
        self.test.enable
            && !self.of_action(action).remediation.ignore_test_failures.unwrap_or(self.test.ignore_failures)
    }
}

impl spec::Action {
    pub fn retry_interval(&self) -> Option<Duration> {
        let interval = duration("", self.strategy.retry_interval.as_deref(), DEFAULT_RETRY_INTERVAL);
        // The time of a failure is kept in whole seconds.
        (self.strategy.name == "RetryOnFailure")
            .then(|| interval.unwrap_or(DEFAULT_RETRY_INTERVAL).max(Duration::from_secs(1)))
    }
}

impl Attempts {
    fn failed(&self, action: Action) -> i64 {
        if action == Action::Install { self.failed_installs } else { self.failed_upgrades }
    }

    fn are_used_up(&self, spec: &Spec, action: Action) -> bool {
        let terms = spec.of_action(action);
        !self.is_forced
            && terms.retry_interval().is_none()
            && (0..self.failed(action)).contains(&terms.remediation.retries)
    }
}

/// `now` is Unix time.
pub fn next(spec: &Spec, latest: Option<&Latest>, attempts: Attempts, now: i64) -> Next {
    let attempt = |action| match attempts.are_used_up(spec, action) {
        true => Next::Stall(Stall::RetriesExceeded),
        false => Next::Run(Command::Revise),
    };
    let Some(latest) = latest else { return attempt(Action::Install) };
    let is_rollback = latest.made_by == Action::Rollback;
    match &latest.phase {
        Phase::Uninstalled => attempt(Action::Install),
        Phase::Uninstalling => Next::Uninstall,
        Phase::Pending if is_rollback || (latest.is_in_sync && !attempts.is_forced) => Next::Run(Command::Proceed),
        Phase::Failed(_) if is_rollback => attempt(Action::Upgrade),
        Phase::Deployed if !latest.is_in_sync => attempt(Action::Upgrade),
        _ if !latest.is_in_sync || attempts.is_forced => Next::Run(Command::Revise),
        Phase::Failed(_) => after_failure(spec, latest, attempts, now),
        _ => match &latest.tests {
            None | Some(Tests::Running) if spec.test.enable => Next::Run(Command::Test),
            Some(Tests::Failed(_)) if spec.test_failure_counts(latest.made_by) => {
                after_failure(spec, latest, attempts, now)
            }
            _ => Next::Run(Command::Proceed),
        },
    }
}

fn after_failure(spec: &Spec, latest: &Latest, attempts: Attempts, now: i64) -> Next {
    let (action, terms) = (latest.made_by, spec.of_action(latest.made_by));
    // The count has been reset since.
    if attempts.failed(action) == 0 {
        return Next::Run(Command::Revise);
    }
    if let Some(interval) = terms.retry_interval() {
        let waited = now.saturating_sub(latest.failed_at.unwrap_or(0)).try_into().unwrap_or(0);
        let left = interval.saturating_sub(Duration::from_secs(waited));
        return if left.is_zero() || attempts.is_requested { Next::Run(Command::Revise) } else { Next::Retry(left) };
    }
    let remediation = &terms.remediation;
    let undoes_last =
        remediation.remediate_last_failure.unwrap_or(action != Action::Install && remediation.retries > 0);
    match latest.fallback {
        _ if attempts.are_used_up(spec, action) && !undoes_last => Next::Stall(Stall::RetriesExceeded),
        _ if action == Action::Install || remediation.strategy == "uninstall" => Next::Uninstall,
        Some(revision) => Next::Run(Command::RollBack(revision)),
        None => Next::Stall(Stall::MissingRollbackTarget),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    /// Whatever the terms, a chart that always fails is tried `retries + 1` times at most, and then left alone.
    #[test]
    fn failures_end_in_a_stall_within_the_retries() {
        let mut random = fastrand::Rng::with_seed(10);
        for _ in 0..500 {
            let mut terms = || {
                let last = [json!(null), json!(true), json!(false)][random.usize(..3)].clone();
                let strategy = ["rollback", "uninstall"][random.usize(..2)];
                json!({"remediation": {"retries": random.i64(0..4), "remediateLastFailure": last, "strategy": strategy}})
            };
            let written = json!({"install": terms(), "upgrade": terms()});
            let spec = Spec::deserialize(&written).unwrap();
            let revision = |made_by, phase, is_in_sync, fallback| {
                Some(Latest { revision: 1, made_by, phase, is_in_sync, tests: None, failed_at: Some(0), fallback })
            };
            let mut latest = revision(Action::Install, Phase::Deployed, false, None).filter(|_| random.bool());
            let (mut attempts, failed) = (Attempts::default(), || Phase::Failed(String::new()));
            let stalls = (0..40).any(|_| {
                latest = match (next(&spec, latest.as_ref(), attempts, 0), &latest) {
                    (Next::Stall(_), _) => return true,
                    (Next::Uninstall, _) => None,
                    (Next::Run(Command::RollBack(_)), _) if random.bool() => {
                        revision(Action::Rollback, failed(), false, Some(1))
                    }
                    (Next::Run(Command::RollBack(_)), _) => revision(Action::Rollback, Phase::Deployed, false, Some(1)),
                    (_, None) => {
                        attempts.failed_installs += 1;
                        revision(Action::Install, failed(), true, None)
                    }
                    _ => {
                        attempts.failed_upgrades += 1;
                        revision(Action::Upgrade, failed(), true, Some(1))
                    }
                };
                false
            });
            assert!(stalls, "{written}");
            assert!(attempts.failed_installs <= spec.install.remediation.retries + 1, "{written}");
            assert!(attempts.failed_upgrades <= spec.upgrade.remediation.retries + 1, "{written}");
        }
    }
}
