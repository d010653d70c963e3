//! Tells what a pass found, in the resource's status: helm-operator's conditions, and ours.

use opwright_engine::annotations::PAUSED;
use opwright_engine::{Condition, Event, Refusal, Severity, StatusPatch};
use opwright_manifest::Health;
use opwright_release::{Error, Published, Reconciler, Report, Step, Target};
use serde_json::{Value as Json, json};

use crate::annotations::SKIP_DELETE_HOOKS;
use crate::helm::{Context, HelmKind};
use crate::own_status::{OUR_CONDITIONS, OwnStatus};
use crate::rollout::{Phase, UP_TO_DATE};
use crate::subject::Subject;

const LONGEST_NOTICE: usize = 8000;
/// For the spec and the manifest together. The rest of etcd's 1.5 MiB is for the metadata, and for the spec to grow.
const MOST_BYTES: usize = 1 << 20;
const OUTPUT_TOO_LARGE: &str = "the status template's output is left out: it does not fit into the resource";
/// The conditions that tell of trouble. Each is there only while it is true.
const WARNINGS: [&str; 3] = ["ReleaseFailed", "Irreconcilable", "Notice"];

/// The condition and reason that stand for a failure.
pub(crate) fn failure_terms(step: Step) -> (&'static str, &'static str) {
    match step {
        Step::Install => ("ReleaseFailed", "InstallError"),
        Step::Upgrade => ("ReleaseFailed", "UpgradeError"),
        Step::Uninstall | Step::UninstallHook => ("ReleaseFailed", "UninstallError"),
        Step::Reconcile => ("Irreconcilable", "ReconcileError"),
    }
}

/// The failure that the status tells of the resource's present generation.
pub(crate) fn standing_failure(subject: &Subject) -> Option<(Step, String)> {
    [Step::Upgrade, Step::Reconcile].into_iter().find_map(|step| {
        let failure = subject.conditions.get(failure_terms(step).0)?;
        (failure.observed_generation == Some(subject.generation)).then(|| (step, failure.message.clone()))
    })
}

impl HelmKind {
    pub(crate) async fn report(
        &self,
        context: &mut Context,
        target: &Target,
        (report, up_to_date): (&Report, Option<Condition>),
        own: Option<&OwnStatus>,
        reconciler: &mut Reconciler<'_>,
    ) -> Result<(), Error> {
        let (subject, Some(latest)) = (context.subject.clone(), context.latest()) else { return Ok(()) };
        if context.is_finalized() && !self.served.has_other_finalizers(&latest) {
            return Ok(());
        }
        let is_paused = target.options.is_paused && !subject.is_deleting;
        let mut status = Status {
            release: &target.release.name,
            report,
            own,
            judged: judge(report, subject.is_deleting, is_paused),
            // Without the subresource, each write of the status makes a new generation.
            generation: self.served.resource.has_status.then_some(subject.generation),
            is_deleting: subject.is_deleting,
            is_paused,
            published: None,
        };
        status.judged.extend(up_to_date);
        let deployed = report.deployed.map(|deployed| (deployed.revision, deployed.published));
        let is_stale =
            |(_, published): &_| self.watch.status_template.is_none() && latest.published != Some(*published);
        let unpublished = deployed.filter(is_stale).map(|(revision, _)| revision);
        let intent = (&status.judged, deployed, unpublished, status.generation, own);
        if context.is_status_current(&intent) {
            return Ok(());
        }
        if let Some(revision) = unpublished {
            status.published = Some(reconciler.published_form(revision).await?);
        }
        context.write_status(&intent, |stored, refusal| status.patch(stored, refusal)).await?;
        for kind in WARNINGS {
            context.warn_if_new(kind, status.judged.iter().find(|condition| condition.kind == kind)).await;
        }
        let judged = |kind: &str| status.judged.iter().find(|condition| condition.kind == kind);
        let is_new = |it: &&Condition| subject.conditions.get(UP_TO_DATE).is_none_or(|old| old.reason != it.reason);
        if let Some(failure) =
            judged(UP_TO_DATE).filter(is_new).filter(|it| Phase::of(&it.reason).is_some_and(Phase::has_failed))
        {
            // After a rollback, only this Event still has the cause.
            let cause =
                judged("Ready").filter(|ready| ready.status != "True").map(|ready| format!(": {}", ready.message));
            let message = failure.message.clone() + &cause.unwrap_or_default();
            context.record(Event { severity: Severity::Warning, reason: &failure.reason, message }).await;
        }
        Ok(())
    }
}

/// What a pass has to say.
struct Status<'a> {
    release: &'a str,
    report: &'a Report,
    own: Option<&'a OwnStatus>,
    judged: Vec<Condition>,
    generation: Option<i64>,
    is_deleting: bool,
    is_paused: bool,
    /// The deployed notes and manifest, unless the status is known to show them.
    published: Option<Published>,
}

impl Status<'_> {
    /// None if the stored status says it all.
    fn patch(&self, stored: &Subject, refusal: Option<Refusal>) -> Option<StatusPatch> {
        let observed = if self.is_paused { stored.observed_generation } else { self.generation };
        let mut conditions = stored.conditions.clone();
        conditions.set(Condition::new("Initialized", true, "", "", self.generation));
        match self.deployed(stored) {
            Some(deployed) => conditions.set(deployed),
            None => conditions.remove("Deployed"),
        }
        let is_judged = |kind: &&str| self.judged.iter().any(|condition| condition.kind == *kind);
        let passing = WARNINGS.into_iter().chain(["Paused", UP_TO_DATE]);
        passing.filter(|kind| !is_judged(kind)).for_each(|kind| conditions.remove(kind));
        let is_applied = conditions.get("Deployed").is_some_and(|deployed| deployed.observed_generation == observed);
        for mut condition in self.judged.iter().cloned() {
            // A paused pass does not try the spec, and so cannot see that it still fails.
            if condition.kind == "Ready" && condition.status == "True" && self.is_paused && !is_applied {
                condition = Condition::new("Ready", false, "Paused", "the spec was not applied before the pause", None);
            }
            condition.observed_generation = if condition.kind == "Ready" { observed } else { self.generation };
            conditions.set(condition);
        }
        let mut own = self.own;
        let left_out = OwnStatus::default();
        if own.is_some() && refusal == Some(Refusal::TooLarge) {
            own = Some(&left_out);
            let others = conditions.get("Notice").map(|notice| format!("\n{}", notice.message)).unwrap_or_default();
            conditions.set(Condition::new(
                "Notice",
                true,
                "Notice",
                [OUTPUT_TOO_LARGE, &others].concat(),
                self.generation,
            ));
        }
        if let Some(own) = own {
            let is_printed = |kind: &str| own.conditions.iter().any(|printed| printed.kind == kind);
            conditions.retain(|known| OUR_CONDITIONS.contains(&known.kind.as_str()) || is_printed(&known.kind));
            for mut printed in own.conditions.iter().cloned() {
                printed.observed_generation = observed;
                conditions.set(printed);
            }
        }

        let mut patch = own.map_or_else(|| json!({}), |own| own.changes_from(&stored.own_status));
        if let Some(release) = self.deployed_release(stored, refusal) {
            patch["deployedRelease"] = release;
        }
        if patch == json!({}) && stored.conditions.already_say(&conditions) && stored.observed_generation == observed {
            return None;
        }
        (patch["conditions"], patch["observedGeneration"]) = (json!(conditions), json!(observed));
        Some(StatusPatch::Merge(patch))
    }

    /// Whether the release is known to have no deployed revision.
    fn is_absent(&self) -> bool {
        self.report.deployed.is_none()
            && if self.is_deleting { self.report.is_complete() } else { !self.report.is_unknown }
    }

    /// The condition `Deployed`.
    fn deployed(&self, stored: &Subject) -> Option<Condition> {
        let known = stored.conditions.get("Deployed");
        let Some(deployed) = self.report.deployed else {
            let uninstalled = || Condition::new("Deployed", false, "UninstallSuccessful", "", self.generation);
            return if self.is_absent() { self.is_deleting.then(uninstalled) } else { known.cloned() };
        };
        let notes = self.published.as_ref().map(|published| &published.notes).or(known.map(|known| &known.message));
        // Until the new generation is deployed, the condition goes on describing the one that is.
        let is_behind = !self.report.is_complete() || self.is_paused;
        let described = if is_behind { known.and_then(|known| known.observed_generation) } else { self.generation };
        let reason = if deployed.is_install { "InstallSuccessful" } else { "UpgradeSuccessful" };
        Some(Condition::new("Deployed", true, reason, notes.cloned().unwrap_or_default(), described))
    }

    /// The field `deployedRelease`, if it must change. Null removes it.
    fn deployed_release(&self, stored: &Subject, refusal: Option<Refusal>) -> Option<Json> {
        if self.is_absent() {
            return (self.is_deleting || stored.published.is_some()).then_some(Json::Null);
        }
        let is_refused = refusal == Some(Refusal::TooLarge);
        let Some(Published { notes, manifest }) = &self.published else {
            // The spec has grown into the room that the conditions need.
            return (is_refused && stored.published.is_some()).then(|| json!({"manifest": Published::TOO_LARGE}));
        };
        let fits = stored_length(&stored.spec) + stored_length(&json!(manifest).to_string()) <= MOST_BYTES;
        let manifest = if fits && !is_refused { manifest } else { Published::TOO_LARGE };
        let is_shown = stored.published == Some(Published::fingerprint(notes, manifest));
        (!is_shown).then(|| json!({"name": self.release, "manifest": manifest}))
    }
}

/// The bytes that a JSON text takes in etcd. Go writes each `<`, `>` and `&` as an escape of six.
fn stored_length(json: &str) -> usize {
    json.len() + 5 * json.bytes().filter(|byte| b"<>&".contains(byte)).count()
}

pub(crate) fn readiness(report: &Report, is_deleting: bool) -> Condition {
    let not_ready = match (&report.failure, &report.waiting, &report.unhealthy) {
        (Some(failure), ..) => {
            let mut message = failure.message.clone();
            if failure.step == Step::UninstallHook {
                message += &format!("; to delete without hooks, annotate the resource with {SKIP_DELETE_HOOKS}=true");
            }
            Some((failure_terms(failure.step).1, message))
        }
        (_, Some(wait), _) => Some((if is_deleting { "Uninstalling" } else { "Progressing" }, wait.clone())),
        _ if is_deleting => Some(("Uninstalled", "the release has been removed".to_owned())),
        (.., Some((id, Health::Failed(cause)))) => Some(("ChildFailed", format!("{id}: {cause}"))),
        (.., Some((id, Health::Progressing(cause)))) => Some(("Progressing", format!("{id}: {cause}"))),
        _ if report.deployed.is_none() => Some(("Progressing", "nothing is deployed yet".to_owned())),
        _ => None,
    };
    match not_ready {
        Some((reason, message)) => Condition::new("Ready", false, reason, message, None),
        None => Condition::new("Ready", true, "Ready", "every object is ready", None),
    }
}

/// The conditions that follow from the report alone.
fn judge(report: &Report, is_deleting: bool, is_paused: bool) -> Vec<Condition> {
    let holding = |kind, reason, message: &str| Condition::new(kind, true, reason, message, None);
    let ready = readiness(report, is_deleting);
    let failed = report.failure.as_ref().map(|failure| failure_terms(failure.step));
    let mut conditions = Vec::from_iter(failed.map(|(kind, reason)| holding(kind, reason, &ready.message)));
    conditions.push(ready);
    if !report.notices.is_empty() {
        let notices = report.notices.join("\n");
        conditions.push(holding("Notice", "Notice", &notices[..notices.floor_char_boundary(LONGEST_NOTICE)]));
    }
    if is_paused {
        conditions.push(holding(
            "Paused",
            "Paused",
            &format!("nothing is changed while the annotation {PAUSED} is true"),
        ));
    }
    conditions
}
