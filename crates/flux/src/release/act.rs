//! One action on a release: look, decide, act, look again, and say how things stand.

use std::sync::Arc;
use std::time::Instant;

use opwright_apply::{Data, Drift};
use opwright_chart::Chart;
use opwright_cluster::{Client, Detail, Resource};
use opwright_engine::{Backoff, Severity};
use opwright_manifest::{ObjectId, PodPaths};
use opwright_release::{Action, Actions, Change, Command, Latest, Phase, Release, Report, Step, Target, Values};
use serde_json::{Map, Value as Json, json};

use super::front::ReleaseFront;
use super::ledger::{Count, Ledger, RELEASED, REMEDIATED, UNINSTALL_REMEDIATION, word_for};
use super::next::{Attempts, Next, Stall, next};
use super::{ARTIFACT_FAILED, Controller, Halt, Memo, Visit, options};
use crate::sources::Artifact;
use crate::status::{RECONCILING, STALLED};

const HANDLED_FORCE: &str = "lastHandledForceAt";
const HANDLED_RESET: &str = "lastHandledResetAt";
const MOST_NAMED: usize = 10;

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
        let is_requested = visit.ledger.is_requested(subject, "requested", "lastHandledReconcileAt");
        if is_requested {
            memo.release.forget_refusal();
        }
        if visit.ledger.is_requested(subject, "reset", HANDLED_RESET) {
            visit.ledger.reset_counts();
            visit.ledger.status.set(HANDLED_RESET, subject.requested_at());
        }
        let front = ReleaseFront::new(&self.kind, subject, &spec, &target.storage_namespace);
        let release = Release::new(&self.releases, &target, &front, &mut memo.release, &self.kind.waker(name));
        let mut actions = Actions::new(release, &source, values, &options);
        let decide = |latest: &Option<Latest>, ledger: &Ledger, is_requested| {
            let attempts = ledger.attempts(ledger.is_requested(subject, "force", HANDLED_FORCE));
            let attempts = Attempts { is_requested, ..attempts };
            next(&spec, latest.as_ref(), attempts, jiff::Timestamp::now().as_second())
        };

        let before = look(visit, &mut actions, &target, false).await?;
        let mut step = decide(&before, &visit.ledger, is_requested);
        let mut notice = None;
        let (stored, missing) = match supply {
            Supply::Stored { artifact, skips_schemas, defaults } => (Some((artifact, skips_schemas, defaults)), None),
            Supply::Missing(missing) => (None, Some(missing)),
        };
        if let Some(missing) = missing {
            // An uninstall waits too, as no install could follow it.
            if missing.is_needed || matches!(step, Next::Uninstall | Next::Run(Command::Revise)) {
                if before.is_some_and(|before| before.phase == Phase::Deployed) {
                    let report = actions.run(Command::Proceed).await;
                    note_drift(&mut visit.ledger, &target, &report, true);
                    visit.context.requeue_at(report.again);
                }
                return Err(missing.halt);
            }
            notice = Some(missing.notice);
        }
        // Retries of what fails at once must not spin.
        let failures = visit.ledger.count(Count::All).max(0).try_into().unwrap_or(u32::MAX);
        if step == Next::Run(Command::Revise)
            && failures > 0
            && !is_requested
            && !visit.ledger.is_requested(subject, "force", HANDLED_FORCE)
        {
            let paced = memo.retry.filter(|backoff| backoff.failures == failures);
            let due = memo.retry.insert(paced.unwrap_or_else(|| Backoff::new(failures))).due;
            if due > Instant::now() && before.as_ref().is_none_or(|it| it.is_in_sync || it.made_by == Action::Rollback)
            {
                step = Next::Retry(due - Instant::now());
            }
        }
        if matches!(step, Next::Uninstall | Next::Run(Command::Revise | Command::RollBack(_))) {
            // What led to it must outlast a crash, and nobody may take the release for ready meanwhile.
            if visit.ledger.status.holds(crate::status::READY) {
                visit.ledger.progress("running a Helm action");
            }
            visit
                .save()
                .await
                .map_err(|error| Halt::Fail("StatusError", format!("cannot write the status: {error}")))?;
        }
        let is_installing = before.as_ref().is_none_or(|before| before.phase == Phase::Uninstalled);
        if step == Next::Run(Command::Revise) && is_installing && spec.install.create_namespace {
            create_namespace(&target.client, &target.release.namespace).await?;
        }
        if let Some((artifact, skips_schemas, defaults)) = stored.filter(|_| step == Next::Run(Command::Revise)) {
            _turn = self.sources.turn_for(&artifact).await;
            let chart = self.sources.chart(&artifact, skips_schemas, defaults).await;
            let chart =
                chart.map_err(|cause| Halt::Fail(ARTIFACT_FAILED, format!("cannot load the chart: {cause}")))?;
            whole_source = options::chart_source(chart, name, &spec);
            actions.render_from(&whole_source);
        }
        let started = Instant::now();
        let mut report = match step {
            Next::Run(command) => actions.run(command).await,
            Next::Uninstall => actions.release.uninstall(uninstall, Data::KeepIfBound).await,
            // What is deployed is still looked after.
            Next::Retry(_) | Next::Stall(_) => actions.run(Command::Proceed).await,
        };
        if step == Next::Uninstall && report.waiting.is_none() {
            let failure = report.failure.as_ref().map(|failure| failure.message.as_str());
            visit.ledger.conclude_remediation("Uninstall", &visit.ledger.title(), failure);
        }
        if step == Next::Uninstall && report.is_complete() {
            visit.ledger.note_uninstalled();
        }
        visit.needs_retry = report.failure.as_ref().is_some_and(|failure| failure.needs_retry);
        let after = look(visit, &mut actions, &target, true).await?;
        let is_revised = after.as_ref().map(|it| it.revision) != before.as_ref().map(|it| it.revision);
        if step == Next::Run(Command::Revise) && (is_revised || report.failure.is_some()) {
            let is_forced = visit.ledger.is_requested(subject, "force", HANDLED_FORCE);
            is_forced.then(|| visit.ledger.status.set(HANDLED_FORCE, subject.requested_at()));
        }

        report.notices.extend(spec.notices().chain(notice));
        let was_deployed = !is_revised && before.as_ref().is_some_and(|before| before.phase == Phase::Deployed);
        note_drift(&mut visit.ledger, &target, &report, was_deployed);
        self.kind.count_workloads(name, &report.objects, &PodPaths::default()).await;
        let decided = decide(&after, &visit.ledger, false);
        // As in Flux, a generation is observed while a retry interval runs, but not during the back-off after an error.
        if matches!(decided, Next::Retry(_)) && report.failure.is_none() {
            visit.ledger.status.set("observedGeneration", subject.generation);
        }
        let following = if matches!(step, Next::Retry(_)) { step } else { decided };
        let again = summarize(visit, (&target, &source.chart), after.as_ref(), (step, following), (&report, started));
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

/// Sets the conditions that sum the release up. Returns when to go on, unless the release itself will say.
fn summarize(
    visit: &mut Visit<'_>,
    (target, chart): (&Target, &Chart),
    latest: Option<&Latest>,
    (done, following): (Next, Next),
    (report, started): (&Report, Instant),
) -> Option<Instant> {
    let Visit { spec, ledger, subject, .. } = visit;
    let made_by = latest.map_or(Action::Install, |latest| latest.made_by);
    let tests_count = spec.test_failure_counts(made_by);
    match report.notices.is_empty() {
        true if report.failure.is_none() => ledger.status.conditions.remove("Notice"),
        true => {}
        false => drop(ledger.announce("Notice", true, "Notice", &report.notices.join("\n"), Severity::Normal)),
    }
    if let Some(failure) = &report.failure {
        let is_refused =
            done == Next::Run(Command::Revise) && latest.is_none_or(|it| it.phase != Phase::Pending || !it.is_in_sync);
        if is_refused {
            let action = if failure.step == Step::Install { "Install" } else { "Upgrade" };
            let title = format!("release {} with chart {}@{}", target.release, chart.name(), chart.version());
            ledger.status.conditions.remove(REMEDIATED);
            if ledger.conclude(RELEASED, action, &title, Some(&failure.message)) {
                ledger.count_one(Count::All);
                ledger.status.set("lastAttemptedReleaseAction", action.to_lowercase());
                ledger.note_duration(started.elapsed());
            }
        }
        if is_refused || done == Next::Uninstall {
            ledger.summarize(false);
            ledger.status.conditions.remove(STALLED);
            ledger.status.mark(RECONCILING, true, "ProgressingWithRetry", &failure.message);
        } else {
            ledger.set_back("ReconciliationFailed", &failure.message, Severity::Warning);
        }
        return None;
    }
    let is_settled = latest.filter(|it| it.phase == Phase::Deployed && following == Next::Run(Command::Proceed));
    match (following, is_settled) {
        (_, Some(latest)) => {
            ledger.settle(spec, latest);
            [RECONCILING, STALLED].iter().for_each(|kind| ledger.status.conditions.remove(kind));
        }
        (Next::Stall(reason), _) => {
            let last = if ledger.status.get("lastAttemptedReleaseAction") == "upgrade" {
                Action::Upgrade
            } else {
                Action::Install
            };
            let (word, count) = (word_for(last), ledger.attempts(false).failed(last));
            let message = match reason {
                Stall::RetriesExceeded => format!("Failed to {word} after {count} attempt(s)"),
                Stall::MissingRollbackTarget => "Failed to roll back: no earlier revision was deployed".to_owned(),
            };
            ledger.status.conditions.remove(RECONCILING);
            ledger.announce(STALLED, true, &format!("{reason:?}"), &message, Severity::Warning);
        }
        (Next::Retry(wait), _) => {
            ledger.summarize(tests_count);
            ledger.status.conditions.remove(STALLED);
            ledger.status.mark(RECONCILING, true, "ProgressingWithRetry", "the release will be tried again");
            return Instant::now().checked_add(wait);
        }
        _ => {
            let action = match following {
                Next::Uninstall => "uninstall",
                Next::Run(Command::Test) => "test",
                Next::Run(Command::RollBack(_)) => "rollback",
                Next::Run(Command::Revise) if latest.is_some_and(|it| it.phase != Phase::Uninstalled) => "upgrade",
                Next::Run(Command::Revise) => "install",
                _ => word_for(made_by),
            };
            let wait = report.waiting.as_ref().map(|wait| format!(": {wait}")).unwrap_or_default();
            ledger.progress(&format!("Running '{action}' action{wait}"));
            return report.waiting.is_none().then(Instant::now);
        }
    }
    ledger.summarize(tests_count);
    ledger.status.set("observedGeneration", subject.generation);
    None
}

fn note_drift(ledger: &mut Ledger, target: &Target, report: &Report, was_deployed: bool) {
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

async fn create_namespace(client: &Client, name: &str) -> Result<(), Halt> {
    let resource = Resource::built_in("v1", "Namespace", false);
    // Whoever may not create namespaces may still use one that exists.
    if client
        .get(&resource, &opwright_cluster::Name::new("", name), Detail::Metadata)
        .await
        .is_ok_and(|it| it.is_some())
    {
        return Ok(());
    }
    let namespace = json!({"metadata": {"name": name, "labels": {"name": name}}});
    match client.create(&resource, &namespace, Detail::Metadata).await {
        Err(error) if !error.is_conflict() => {
            Err(Halt::Fail("InstallFailed", format!("cannot create the namespace {name}: {error}")))
        }
        _ => Ok(()),
    }
}
