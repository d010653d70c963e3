//! One action on a release: look, decide, act, look again, and say how things stand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::Data;
use opwright_chart::Chart;
use opwright_engine::Backoff;
use opwright_manifest::PodPaths;
use opwright_release::{Action, Actions, Command, Latest, Phase, Release, Report, Target, UninstallOptions, Values};
use serde_json::{Map, Value as Json};

use super::front::ReleaseFront;
use super::ledger::{Count, Request, UNINSTALL_REMEDIATION};
use super::next::{Attempts, Next, next};
use super::summary::{Outcome, note_drift};
use super::{ARTIFACT_FAILED, Controller, Halt, Memo, Visit, namespace, options};
use crate::sources::Artifact;
use crate::status::READY;

const REVISE: Next = Next::Run(Command::Revise);

/// Where the chart comes from, if a revision is to be made.
pub(super) enum Supply {
    Stored { artifact: Arc<Artifact>, skips_schemas: bool, defaults: Option<Arc<Map<String, Json>>> },
    Missing(Missing),
}

/// Says that there is only the chart's outline, from which no revision can be made.
pub(super) struct Missing {
    /// How the pass ends if the chart is needed.
    pub halt: Halt,
    /// What the status says otherwise.
    pub notice: String,
    /// Whether it is needed even for a release that is in sync with the outline.
    pub is_needed: bool,
}

impl Controller {
    pub(super) async fn act(
        &self,
        visit: &mut Visit<'_>,
        memo: &mut Memo,
        outline: Arc<Chart>,
        values: &Values,
        supply: Supply,
    ) -> Result<Option<Instant>, Halt> {
        let (name, subject, spec) = (visit.name, visit.subject, visit.spec.clone());
        let options = options::of_actions(&spec, &visit.ledger.status, subject.generation).map_err(Halt::invalid)?;
        let uninstall = options::of_uninstall(&spec).map_err(Halt::invalid)?;
        let target = self.target(name, subject, &spec, spec.place(name)).map_err(Halt::invalid)?;
        let source = options::chart_source(outline, name, &spec);
        let (_turn, whole_source);
        visit.ledger.status.set("storageNamespace", target.storage_namespace.as_str());
        let is_requested = visit.ledger.is_requested(subject, Request::Reconcile);
        if is_requested {
            memo.release.forget_refusal();
        }
        visit.ledger.reset_if_requested(subject);
        let front = ReleaseFront::new(&self.kind, subject, &spec, &target.storage_namespace);
        let release = Release::new(&self.releases, &target, &front, &mut memo.release, &self.kind.waker(name));
        let mut actions = Actions::new(release, &source, values, &options);

        let before = look(visit, &mut actions, &target, false).await?;
        let mut step = decide(visit, before.as_ref(), is_requested);
        let was_deployed = before.as_ref().is_some_and(|before| before.phase == Phase::Deployed);
        let (mut stored, mut notice) = (None, None);
        match supply {
            Supply::Stored { artifact, skips_schemas, defaults } => stored = Some((artifact, skips_schemas, defaults)),
            // An uninstall waits too, as no install could follow it.
            Supply::Missing(missing) if missing.is_needed || matches!(step, Next::Uninstall | REVISE) => {
                if was_deployed {
                    repair(visit, &mut actions, &target).await;
                }
                return Err(missing.halt);
            }
            Supply::Missing(missing) => notice = Some(missing.notice),
        }
        if step == REVISE && !is_requested {
            step = back_off(visit, &mut memo.retry, before.as_ref()).map_or(step, Next::BackOff);
        }
        prepare(visit, &target, step, before.as_ref()).await?;
        if let Some((artifact, skips_schemas, defaults)) = stored.filter(|_| step == REVISE) {
            _turn = self.sources.turn_for(&artifact).await;
            let chart = self.sources.chart(&artifact, skips_schemas, defaults).await;
            let chart =
                chart.map_err(|cause| Halt::Fail(ARTIFACT_FAILED, format!("cannot load the chart: {cause}")))?;
            whole_source = options::chart_source(chart, name, &spec);
            actions.render_from(&whole_source);
        }
        let started = Instant::now();
        let mut report = take(visit, &mut actions, step, uninstall).await;

        let after = look(visit, &mut actions, &target, true).await?;
        let is_revised = after.as_ref().map(|it| it.revision) != before.as_ref().map(|it| it.revision);
        let is_attempted = step == REVISE && (is_revised || report.failure.is_some());
        if is_attempted && visit.ledger.is_requested(subject, Request::Force) {
            visit.ledger.note_handled(subject, Request::Force);
        }
        report.notices.extend(spec.notices().chain(notice));
        note_drift(&mut visit.ledger, &target, &report, was_deployed && !is_revised);
        self.kind.count_workloads(name, &report.objects, &PodPaths::default()).await;
        let (report, latest, chart) = (&report, after.as_ref(), &*source.chart);
        let decided = decide(visit, latest, false);
        // As in Flux, a generation is observed while a retry interval runs, but not during the back-off after an error.
        if matches!(decided, Next::Retry(_)) && report.failure.is_none() {
            visit.ledger.status.set("observedGeneration", subject.generation);
        }
        let following = if matches!(step, Next::Retry(_) | Next::BackOff(_)) { step } else { decided };
        let again = Outcome { target: &target, chart, done: step, started, report, latest, following }.summarize(visit);
        Ok(report.again.into_iter().chain(again).min())
    }
}

/// How the release stands, with the ledger brought up to that. `has_acted` says that what is new has just happened.
async fn look(
    visit: &mut Visit<'_>,
    actions: &mut Actions<'_>,
    target: &Target,
    has_acted: bool,
) -> Result<Option<Latest>, Halt> {
    let unknown =
        |cause| Halt::Fail("StateError", format!("cannot tell how the release {} stands: {cause}", target.release));
    let Some(mut latest) = actions.latest().await.map_err(unknown)? else {
        // The record may be lost, and then only the inventory says where to look for the objects.
        if visit.ledger.head()["action"] != UNINSTALL_REMEDIATION {
            visit.ledger.forget_history();
        }
        return Ok(None);
    };
    // A revision that failed its tests is nothing to go back to.
    let tests_count = visit.spec.test_failure_counts(Action::Upgrade);
    while let Some(failed) = latest.fallback.filter(|it| tests_count && visit.ledger.has_failed_test(*it)) {
        latest.fallback = actions.deployed_before(failed);
    }
    if !visit.ledger.knows(&latest) {
        let snapshot = actions.snapshot(latest.revision).await.map_err(unknown)?;
        let has_ended = visit.ledger.enter(&visit.spec, &target.release, &latest, &snapshot);
        if has_ended && has_acted {
            let began = snapshot.last_deployed.parse().unwrap_or_else(|_| jiff::Timestamp::now());
            visit.ledger.note_duration(jiff::Timestamp::now().duration_since(began).unsigned_abs());
        }
    }
    Ok(Some(latest))
}

fn decide(visit: &Visit<'_>, latest: Option<&Latest>, is_requested: bool) -> Next {
    let attempts = Attempts { is_requested, ..visit.ledger.attempts(visit.subject) };
    next(&visit.spec, latest, attempts, jiff::Timestamp::now().as_second())
}

/// Looks after a deployed release whose next step cannot be taken.
async fn repair(visit: &mut Visit<'_>, actions: &mut Actions<'_>, target: &Target) {
    let report = actions.run(Command::Proceed).await;
    note_drift(&mut visit.ledger, target, &report, true);
    visit.context.requeue_at(report.again);
}

/// How long a new revision of inputs that have failed must still wait.
fn back_off(visit: &Visit<'_>, retry: &mut Option<Backoff>, latest: Option<&Latest>) -> Option<Duration> {
    let failures = visit.ledger.count(Count::All).max(0).try_into().unwrap_or(u32::MAX);
    if failures == 0 || visit.ledger.is_requested(visit.subject, Request::Force) {
        return None;
    }
    let running = retry.filter(|backoff| backoff.failures == failures);
    let due = retry.insert(running.unwrap_or_else(|| Backoff::new(failures))).due;
    let is_repeat = latest.is_none_or(|latest| latest.is_in_sync || latest.made_by == Action::Rollback);
    due.checked_duration_since(Instant::now()).filter(|_| is_repeat)
}

/// Does what must come before the step.
async fn prepare(visit: &mut Visit<'_>, target: &Target, step: Next, latest: Option<&Latest>) -> Result<(), Halt> {
    if matches!(step, Next::Uninstall | Next::Run(Command::Revise | Command::RollBack(_))) {
        // What led to it must outlast a crash, and nobody may take the release for ready meanwhile.
        if visit.ledger.status.holds(READY) {
            visit.ledger.progress("running a Helm action");
        }
        let saved = visit.save().await;
        saved.map_err(|error| Halt::Fail("StatusError", format!("cannot write the status: {error}")))?;
    }
    let is_install = step == REVISE && latest.is_none_or(|latest| latest.phase == Phase::Uninstalled);
    if is_install && visit.spec.install.create_namespace {
        let created = namespace::create(&target.client, &target.release.namespace).await;
        created.map_err(|cause| Halt::Fail("InstallFailed", cause))?;
    }
    Ok(())
}

async fn take(visit: &mut Visit<'_>, actions: &mut Actions<'_>, step: Next, uninstall: UninstallOptions) -> Report {
    let report = match step {
        Next::Run(command) => actions.run(command).await,
        Next::Uninstall => actions.release.uninstall(uninstall, Data::KeepIfBound).await,
        // What is deployed is still looked after.
        Next::Retry(_) | Next::BackOff(_) | Next::Stall(_) => actions.run(Command::Proceed).await,
    };
    if step == Next::Uninstall && report.waiting.is_none() {
        let failure = report.failure.as_ref().map(|failure| failure.message.as_str());
        visit.ledger.conclude_remediation("Uninstall", &visit.ledger.title(), failure);
    }
    if step == Next::Uninstall && report.is_complete() {
        visit.ledger.note_uninstalled();
    }
    visit.needs_retry = report.failure.as_ref().is_some_and(|failure| failure.needs_retry);
    report
}
