//! One action on a release: look, decide, act, look again, and say how things stand.

use std::sync::Arc;
use std::time::Instant;

use opwright_chart::Chart;
use opwright_cluster::{Client, Detail, Resource};
use opwright_engine::{Backoff, Severity};
use opwright_manifest::{ObjectId, PodPaths};
use opwright_release::{Action, Change, Drift, Order, Pass, Phase, Report, Standing, Step, Target, Values};
use serde_json::json;

use super::front::ReleaseFront;
use super::ledger::{Ledger, RELEASED, REMEDIATED, word_for};
use super::next::{Next, next};
use super::{Controller, Halt, Memo, Visit};
use crate::status::{RECONCILING, STALLED};

const HANDLED_FORCE: &str = "lastHandledForceAt";
const HANDLED_RESET: &str = "lastHandledResetAt";
const MOST_NAMED: usize = 10;

type ReleasePass<'a> = Pass<'a, ReleaseFront<'a>>;

impl Controller {
    pub(super) async fn act(
        &self,
        visit: &mut Visit<'_>,
        memo: &mut Memo,
        chart: Arc<Chart>,
        values: &Values,
    ) -> Result<Option<Instant>, Halt> {
        let (name, subject, spec, host) = (visit.name, visit.subject, visit.spec.clone(), &self.kind.host);
        let place = spec.place(name);
        let storage_namespace = place.storage_namespace.clone();
        let target = self.target((name, subject), &spec, &visit.ledger.status, place, chart).map_err(Halt::invalid)?;
        visit.ledger.status.set("storageNamespace", storage_namespace);
        if visit.ledger.is_requested(subject, "requested", "lastHandledReconcileAt") {
            memo.release.forget_refusal();
        }
        if visit.ledger.is_requested(subject, "reset", HANDLED_RESET) {
            visit.ledger.reset_counts();
            visit.ledger.status.set(HANDLED_RESET, subject.requested_at());
        }
        let (front, waker) = (ReleaseFront::new(&host.policies, subject), self.kind.waker(name));
        let mut pass = Pass::new(&host.releases, &target, &front, &mut memo.release, &waker);
        let decide = |standing: &Option<Standing>, ledger: &Ledger| {
            let attempts = ledger.attempts(ledger.is_requested(subject, "force", HANDLED_FORCE));
            next(&spec, standing.as_ref(), attempts, jiff::Timestamp::now().as_second())
        };

        let before = look(visit, &mut pass, &target, values).await?;
        let mut step = decide(&before, &visit.ledger);
        // Retries of what fails at once must not spin.
        let failures = visit.ledger.status.get("failures").as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX);
        if step == Next::Order(Order::Revise)
            && failures > 0
            && !visit.ledger.is_requested(subject, "force", HANDLED_FORCE)
        {
            let paced = memo.retry.filter(|backoff| backoff.failures == failures);
            let due = memo.retry.insert(paced.unwrap_or_else(|| Backoff::new(failures))).due;
            if due > Instant::now() && before.as_ref().is_none_or(|it| it.is_in_sync || it.made_by == Action::Rollback)
            {
                step = Next::Retry(due - Instant::now());
            }
        }
        if matches!(step, Next::Uninstall | Next::Order(Order::Revise | Order::RollBack(_))) {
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
        if let Some(terms) = &target.supervision
            && step == Next::Order(Order::Revise)
            && is_installing
            && spec.install.create_namespace
        {
            create_namespace(&terms.client, &target.release.namespace).await?;
        }
        let mut report = match step {
            Next::Order(order) => pass.obey(order, values).await,
            Next::Uninstall => pass.uninstall_but_data().await,
            // What is deployed is still looked after.
            Next::Retry(_) | Next::Stall(_) => pass.obey(Order::Proceed, values).await,
        };
        if step == Next::Uninstall && report.waiting.is_none() {
            let failure = report.failure.as_ref().map(|failure| failure.message.as_str());
            visit.ledger.conclude(REMEDIATED, "Uninstall", &visit.ledger.title(), failure);
        }
        let after = look(visit, &mut pass, &target, values).await?;
        let is_revised = after.as_ref().map(|it| it.revision) != before.as_ref().map(|it| it.revision);
        if step == Next::Order(Order::Revise) && (is_revised || report.failure.is_some()) {
            let is_forced = visit.ledger.is_requested(subject, "force", HANDLED_FORCE);
            is_forced.then(|| visit.ledger.status.set(HANDLED_FORCE, subject.requested_at()));
        }

        report.notices.extend(spec.notices());
        let was_deployed = !is_revised && before.as_ref().is_some_and(|before| before.phase == Phase::Deployed);
        note_drift(&mut visit.ledger, &target, &report, was_deployed);
        self.kind.count_workloads(name, &report.objects, &PodPaths::default()).await;
        let following = if matches!(step, Next::Retry(_)) { step } else { decide(&after, &visit.ledger) };
        let again = tell(visit, &target, after.as_ref(), (step, following), &report);
        Ok(report.again.into_iter().chain(again).min())
    }
}

/// How the release stands, with the ledger brought up to that.
async fn look(
    visit: &mut Visit<'_>,
    pass: &mut ReleasePass<'_>,
    target: &Target,
    values: &Values,
) -> Result<Option<Standing>, Halt> {
    let unknown =
        |cause| Halt::Fail("StateError", format!("cannot tell how the release {} stands: {cause}", target.release));
    let standing = pass.standing(values).await.map_err(unknown)?;
    match &standing {
        None => visit.ledger.forget_release(),
        Some(standing) if !visit.ledger.knows(standing) => {
            let snapshot = pass.snapshot(standing.revision).await.map_err(unknown)?;
            visit.ledger.enter(&visit.spec, &target.release, standing, &snapshot);
        }
        Some(_) => {}
    }
    Ok(standing)
}

/// Sets the conditions that sum the release up. Returns when to go on, unless the release itself will say.
fn tell(
    visit: &mut Visit<'_>,
    target: &Target,
    standing: Option<&Standing>,
    (done, following): (Next, Next),
    report: &Report,
) -> Option<Instant> {
    let Visit { spec, ledger, subject, .. } = visit;
    let made_by = standing.map_or(Action::Install, |standing| standing.made_by);
    let tests_count = spec.test_failure_counts(made_by);
    match report.notices.is_empty() {
        true if report.failure.is_none() => ledger.status.conditions.remove("Notice"),
        true => {}
        false => drop(ledger.announce("Notice", true, "Notice", &report.notices.join("\n"), Severity::Normal)),
    }
    if let Some(failure) = &report.failure {
        let is_refused = done == Next::Order(Order::Revise)
            && standing.is_none_or(|it| it.phase != Phase::Pending || !it.is_in_sync);
        if is_refused {
            let action = if failure.step == Step::Install { "Install" } else { "Upgrade" };
            let title =
                format!("release {} with chart {}@{}", target.release, target.chart.name(), target.chart.version());
            ledger.status.conditions.remove(REMEDIATED);
            if ledger.conclude(RELEASED, action, &title, Some(&failure.message)) {
                ledger.count_one("failures");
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
    let is_settled = standing.filter(|it| it.phase == Phase::Deployed && following == Next::Order(Order::Proceed));
    match (following, is_settled) {
        (_, Some(standing)) => {
            ledger.settle(spec, standing);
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
                "RetriesExceeded" => format!("Failed to {word} after {count} attempt(s)"),
                _ => "Failed to roll back: no earlier revision was deployed".to_owned(),
            };
            ledger.status.conditions.remove(RECONCILING);
            ledger.announce(STALLED, true, reason, &message, Severity::Warning);
        }
        (Next::Retry(wait), _) => {
            ledger.summarize(tests_count);
            ledger.status.conditions.remove(STALLED);
            ledger.status.mark(RECONCILING, true, "ProgressingWithRetry", "the release will be tried again");
            ledger.status.set("observedGeneration", subject.generation);
            return Instant::now().checked_add(wait);
        }
        _ => {
            let action = match following {
                Next::Uninstall => "uninstall",
                Next::Order(Order::Test) => "test",
                Next::Order(Order::RollBack(_)) => "rollback",
                Next::Order(Order::Revise) if standing.is_some_and(|it| it.phase != Phase::Uninstalled) => "upgrade",
                Next::Order(Order::Revise) => "install",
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
    if target.supervision.as_ref().is_none_or(|terms| terms.drift == Drift::Ignored) {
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
