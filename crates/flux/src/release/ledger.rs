//! A HelmRelease's status: its history, its counts of failures, and Flux's conditions. No I/O.

use std::time::Duration;

use opwright_cluster::Name;
use opwright_engine::Severity;
use opwright_manifest::{items, text};
use opwright_release::{Action, Latest, Phase, Snapshot, Tests};
use serde_json::{Map, Value as Json, json};

use super::digest;
use super::next::Attempts;
use super::spec::{Place, Spec};
use crate::common::namespace_or;
use crate::status::{READY, RECONCILING, STALLED, Status};
use crate::subject::Subject;

pub const RELEASED: &str = "Released";
pub const REMEDIATED: &str = "Remediated";
/// The `action` of an entry in the history whose release was uninstalled after it failed.
pub const UNINSTALL_REMEDIATION: &str = "uninstall-remediation";
const TEST_SUCCESS: &str = "TestSuccess";
const LONGEST_HISTORY: usize = 5;

/// The counts of failures in the status.
#[derive(Clone, Copy)]
pub enum Count {
    All,
    Installs,
    Upgrades,
}

impl Count {
    fn field(self) -> &'static str {
        match self {
            Self::All => "failures",
            Self::Installs => "installFailures",
            Self::Upgrades => "upgradeFailures",
        }
    }
}

/// What a person can ask for with an annotation.
#[derive(Clone, Copy)]
pub enum Request {
    Reconcile,
    Force,
    Reset,
}

impl Request {
    /// The annotation, and the field of the status that has the last token that was handled.
    fn fields(self) -> (&'static str, &'static str) {
        match self {
            Self::Reconcile => ("reconcile.fluxcd.io/requestedAt", "lastHandledReconcileAt"),
            Self::Force => ("reconcile.fluxcd.io/forceAt", "lastHandledForceAt"),
            Self::Reset => ("reconcile.fluxcd.io/resetAt", "lastHandledResetAt"),
        }
    }
}

pub struct Ledger {
    pub status: Status,
    /// To become Events once the status is written.
    pub news: Vec<(Severity, String, String)>,
}

pub fn word_for(action: Action) -> &'static str {
    match action {
        Action::Install => "install",
        Action::Upgrade => "upgrade",
        Action::Rollback => "rollback",
    }
}

fn helm_status(latest: &Latest) -> String {
    match latest.phase {
        Phase::Pending => return format!("pending-{}", word_for(latest.made_by)),
        Phase::Deployed => "deployed",
        Phase::Failed(_) => "failed",
        Phase::Uninstalling => "uninstalling",
        Phase::Uninstalled => "uninstalled",
    }
    .to_owned()
}

fn is_tested(latest: &Latest) -> bool {
    matches!(latest.tests, Some(Tests::Passed | Tests::Failed(_)))
}

impl Ledger {
    pub fn new(status: Status) -> Self {
        Self { status, news: Vec::new() }
    }

    /// The newest entry of the history, or null.
    pub fn head(&self) -> &Json {
        &self.status.get("history")[0]
    }

    /// Where the release in the history is.
    pub fn place(&self, own: &Name) -> Option<Place> {
        let release = Name::new(self.head()["namespace"].as_str()?, self.head()["name"].as_str()?);
        Some(Place {
            release,
            storage_namespace: namespace_or(text(self.status.get("storageNamespace")), own).to_owned(),
        })
    }

    pub fn count(&self, count: Count) -> i64 {
        self.status.get(count.field()).as_i64().unwrap_or(0)
    }

    pub fn count_one(&mut self, count: Count) {
        self.status.set(count.field(), self.count(count).saturating_add(1));
    }

    pub fn reset_counts(&mut self) {
        [Count::All, Count::Installs, Count::Upgrades]
            .iter()
            .for_each(|count| self.status.set(count.field(), Json::Null));
    }

    pub fn attempts(&self, subject: &Subject) -> Attempts {
        Attempts {
            failed_installs: self.count(Count::Installs),
            failed_upgrades: self.count(Count::Upgrades),
            is_forced: self.is_requested(subject, Request::Force),
            is_requested: false,
        }
    }

    /// Notes what is asked for, and says whether that is new. If so, failures count from zero.
    pub fn aim_at(
        &mut self,
        generation: i64,
        version: &str,
        oci_digest: Option<&str>,
        values: &Map<String, Json>,
    ) -> bool {
        let fields = [
            ("lastAttemptedGeneration", json!(generation)),
            ("lastAttemptedRevision", json!(version)),
            ("lastAttemptedConfigDigest", json!(digest::of_values(values))),
        ];
        let is_new = fields.iter().any(|(field, value)| self.status.get(field) != value);
        if is_new {
            self.reset_counts();
        }
        fields.into_iter().for_each(|(field, value)| self.status.set(field, value));
        self.status.set("lastAttemptedRevisionDigest", oci_digest);
        is_new
    }

    /// Whether the annotation asks for something not yet done.
    pub fn is_requested(&self, subject: &Subject, request: Request) -> bool {
        let (annotation, handled) = request.fields();
        let token = subject.annotation(annotation);
        token.is_some() && token == subject.requested_at() && token != self.status.get(handled).as_str()
    }

    pub fn note_handled(&mut self, subject: &Subject, request: Request) {
        self.status.set(request.fields().1, subject.requested_at());
    }

    pub fn reset_if_requested(&mut self, subject: &Subject) {
        if self.is_requested(subject, Request::Reset) {
            self.reset_counts();
            self.note_handled(subject, Request::Reset);
        }
    }

    /// Whether the chart's schema is to be skipped by the install or upgrade that would come next.
    pub fn skips_schemas(&self, spec: &Spec) -> bool {
        let is_installed = !matches!(text(&self.head()["status"]), "" | "uninstalled" | "pending-install");
        if is_installed { &spec.upgrade } else { &spec.install }.disable_schema_validation
    }

    /// Sets a condition, and tells of it if it is new. Returns whether it is.
    pub fn announce(&mut self, kind: &str, holds: bool, reason: &str, message: &str, severity: Severity) -> bool {
        let before = self.status.conditions.get(kind).map(|known| (known.reason.clone(), known.message.clone()));
        self.status.mark(kind, holds, reason, message);
        let is_new =
            before != self.status.conditions.get(kind).map(|known| (known.reason.clone(), known.message.clone()));
        if is_new {
            self.news.push((severity, reason.to_owned(), message.to_owned()));
        }
        is_new
    }

    /// Says how an action has ended. `action` is as a reason starts, such as `Install`.
    pub fn conclude(&mut self, kind: &str, action: &str, subject: &str, failure: Option<&str>) -> bool {
        let word = action.to_lowercase();
        match failure {
            None => {
                let message = format!("Helm {word} succeeded for {subject}");
                self.announce(kind, true, &format!("{action}Succeeded"), &message, Severity::Normal)
            }
            Some(cause) => {
                let message = format!("Helm {word} failed for {subject}: {cause}");
                self.announce(kind, false, &format!("{action}Failed"), &message, Severity::Warning)
            }
        }
    }

    /// As [`Self::conclude`], for a `Rollback` or an `Uninstall`, which Flux words otherwise.
    pub fn conclude_remediation(&mut self, action: &str, subject: &str, failure: Option<&str>) {
        let what = if action == "Rollback" { "rollback to previous" } else { "uninstall remediation for" };
        let (ending, end, severity) = match failure {
            None => ("Succeeded", "succeeded".to_owned(), Severity::Normal),
            Some(cause) => ("Failed", format!("failed: {cause}"), Severity::Warning),
        };
        let (reason, message) = (format!("{action}{ending}"), format!("Helm {what} {subject} {end}"));
        self.announce(REMEDIATED, failure.is_none(), &reason, &message, severity);
    }

    /// Of the last install or upgrade.
    pub fn note_duration(&mut self, duration: Duration) {
        self.status.set("lastAttemptedReleaseActionDuration", format!("{:.3}s", duration.as_secs_f64()));
    }

    /// The release in the history, as messages name it.
    pub fn title(&self) -> String {
        self.title_at(&self.head()["version"])
    }

    fn title_at(&self, revision: &Json) -> String {
        let [namespace, name, chart, version] =
            ["namespace", "name", "chartName", "chartVersion"].map(|key| text(&self.head()[key]));
        format!("release {namespace}/{name}.v{revision} with chart {chart}@{version}")
    }

    pub fn has_failed_test(&self, revision: u32) -> bool {
        let entries = items(self.status.get("history")).iter().filter(|entry| entry["version"] == revision);
        entries.filter_map(|entry| entry["testHooks"].as_object()).flatten().any(|(_, run)| run["phase"] == "Failed")
    }

    pub fn knows(&self, latest: &Latest) -> bool {
        let head = self.head();
        head["version"] == latest.revision
            && head["status"] == helm_status(latest)
            && (head["testHooks"].is_object() == is_tested(latest) || latest.phase == Phase::Uninstalled)
    }

    pub fn forget_release(&mut self) {
        self.forget_history();
        self.status.set("inventory", Json::Null);
    }

    /// After a remediation. The history goes on saying what was tried, though its record may be gone.
    pub fn note_uninstalled(&mut self) {
        let mut entry = self.head().clone();
        if entry.is_object() {
            (entry["status"], entry["action"]) = (json!("uninstalled"), json!(UNINSTALL_REMEDIATION));
            entry["deleted"] = format!("{:.0}", jiff::Timestamp::now()).into();
            self.status.set("history", [entry]);
        }
        self.status.set("inventory", Json::Null);
    }

    pub fn forget_history(&mut self) {
        self.status.set("history", Json::Null);
        [TEST_SUCCESS, "Drifted"].iter().for_each(|kind| self.status.conditions.remove(kind));
    }

    /// Takes in a latest that it does not [know](Self::knows). The history and the counts change in one write, so
    /// that no failure is counted twice or not at all. Returns whether an install or upgrade has ended.
    pub fn enter(&mut self, spec: &Spec, release: &Name, latest: &Latest, snapshot: &Snapshot) -> bool {
        let (before, action) = (self.head().clone(), latest.made_by);
        let is_new_revision = before["version"] != latest.revision || before["action"] == UNINSTALL_REMEDIATION;
        self.add_to_history(spec, release, latest, snapshot);
        if is_new_revision && action != Action::Rollback {
            [REMEDIATED, TEST_SUCCESS].iter().for_each(|kind| self.status.conditions.remove(kind));
            self.status.set("lastAttemptedReleaseAction", word_for(action));
        }
        let (title, name) = (self.title(), format!("{action:?}"));
        let outcome = match &latest.phase {
            Phase::Failed(cause) => Some(Some(cause.as_str())),
            Phase::Deployed if is_new_revision || before["status"] != "deployed" => Some(None),
            _ => None,
        };
        match outcome {
            Some(failure) if action == Action::Rollback => {
                let target = self.title_at(&latest.fallback.unwrap_or(latest.revision).into());
                self.conclude_remediation(&name, &target, failure);
            }
            Some(failure) => drop(self.conclude(RELEASED, &name, &title, failure)),
            None => {}
        }
        let mut has_failed = outcome.flatten().is_some();
        match latest.tests.as_ref().filter(|_| latest.phase == Phase::Deployed) {
            Some(Tests::Passed) => {
                let hooks = match snapshot.tests.len() {
                    0 => "no test hooks".to_owned(),
                    1 => "1 test hook completed successfully".to_owned(),
                    count => format!("{count} test hooks completed successfully"),
                };
                self.conclude(TEST_SUCCESS, "Test", &format!("{title}: {hooks}"), None);
            }
            Some(Tests::Failed(cause)) => {
                self.conclude(TEST_SUCCESS, "Test", &title, Some(cause));
                has_failed = spec.test_failure_counts(action);
                if !has_failed && latest.failed_at.is_some() {
                    self.count_one(Count::All);
                }
            }
            _ => {}
        }
        if has_failed && latest.failed_at.is_some() {
            self.count_one(Count::All);
            match action {
                Action::Install => self.count_one(Count::Installs),
                Action::Upgrade => self.count_one(Count::Upgrades),
                Action::Rollback => {}
            }
        }
        outcome.is_some() && action != Action::Rollback
    }

    fn add_to_history(&mut self, spec: &Spec, release: &Name, latest: &Latest, snapshot: &Snapshot) {
        let time = |written: &str| format!("{:.0}", written.parse::<jiff::Timestamp>().unwrap_or_default());
        // An `apiVersion` would say that the digest is made as Flux makes it. Flux would find otherwise, and upgrade.
        let mut entry = json!({
            "name": release.name, "namespace": release.namespace, "version": latest.revision,
            "status": helm_status(latest), "action": word_for(latest.made_by),
            "chartName": snapshot.chart_name, "chartVersion": snapshot.chart_version, "appVersion": snapshot.app_version,
            "configDigest": digest::of_values(&snapshot.values), "digest": digest::of_text(&snapshot.manifest),
            "firstDeployed": time(&snapshot.first_deployed), "lastDeployed": time(&snapshot.last_deployed),
        });
        if let Some(digest) = self.status.get("lastAttemptedRevisionDigest").as_str().filter(|_| latest.is_in_sync) {
            entry["ociDigest"] = digest.into();
        }
        if is_tested(latest) {
            let shown = |run: &Json| {
                let ends = [("lastStarted", "started_at"), ("lastCompleted", "completed_at")];
                let mut shown = Json::from_iter(ends.map(|(field, key)| (field, time(text(&run[key])))));
                shown["phase"] = run["phase"].clone();
                if text(&run["phase"]).is_empty() { json!({}) } else { shown }
            };
            entry["testHooks"] = snapshot.tests.iter().map(|(name, run)| (name.clone(), shown(run))).collect();
        }
        // It goes back to the revision that a rollback would return to, unless failures are retried instead.
        let may_roll_back = spec.of_action(latest.made_by).retry_interval().is_none();
        let kept = latest.fallback.filter(|_| may_roll_back).unwrap_or(0).into()..u64::from(latest.revision);
        let mut history = items(self.status.get("history")).to_vec();
        history.retain(|earlier| earlier["version"].as_u64().is_some_and(|version| kept.contains(&version)));
        for earlier in
            history.iter_mut().filter(|earlier| earlier["status"] == "deployed" && latest.phase == Phase::Deployed)
        {
            earlier["status"] = "superseded".into();
        }
        history.insert(0, entry);
        history.truncate(LONGEST_HISTORY);
        self.status.set("history", history);

        let entry = |(id, version): &(opwright_manifest::ObjectId, String)| {
            // A colon may stand in the name of a role, and Flux's parser splits at `_`.
            json!({"id": format!("{}_{}_{}_{}", id.namespace, id.name.replace(':', "__"), id.group, id.kind), "v": version})
        };
        let entries: Vec<_> = snapshot.objects.iter().map(entry).collect();
        self.status.set("inventory", (latest.phase != Phase::Uninstalled).then(|| json!({"entries": entries})));
    }

    pub fn progress(&mut self, message: &str) {
        self.status.conditions.remove(STALLED);
        self.status.mark(RECONCILING, true, "Progressing", message);
        self.status.mark(READY, None, "Progressing", message);
    }

    /// For a failure that will be retried.
    pub fn set_back(&mut self, reason: &str, message: &str, severity: Severity) {
        self.status.conditions.remove(STALLED);
        self.status.mark(RECONCILING, true, "ProgressingWithRetry", message);
        self.announce(READY, false, reason, message, severity);
    }

    pub fn stall(&mut self, reason: &str, message: &str) {
        self.announce(STALLED, true, reason, message, Severity::Warning);
        self.status.stall(reason, message);
    }

    /// For a deployed release that is what the spec asks for, whatever has failed in between.
    pub fn settle(&mut self, spec: &Spec, latest: &Latest) {
        self.status.conditions.remove(REMEDIATED);
        if !spec.test.enable {
            self.status.conditions.remove(TEST_SUCCESS);
        }
        if !self.status.holds(RELEASED) {
            let was_upgrading = self.status.conditions.get(RELEASED).is_some_and(|it| it.reason == "UpgradeFailed");
            let action = if latest.made_by == Action::Install && !was_upgrading { "Install" } else { "Upgrade" };
            self.conclude(RELEASED, action, &self.title(), None);
        }
        super::options::output_digests(spec).into_iter().for_each(|(field, digest)| self.status.set(field, digest));
    }

    /// Makes `Ready` say how the last action ended.
    pub fn summarize(&mut self, tests_count: bool) {
        let kinds =
            [REMEDIATED, TEST_SUCCESS, RELEASED].into_iter().filter(|kind| *kind != TEST_SUCCESS || tests_count);
        let ended: Vec<_> = kinds.filter_map(|kind| self.status.conditions.get(kind).cloned()).collect();
        // After an uninstall, the failure that led to it says more.
        let decisive = ended.iter().position(|it| it.reason != "UninstallSucceeded").unwrap_or(0);
        for (index, condition) in ended.iter().enumerate() {
            let holds = condition.status == "True";
            // They now describe this generation too.
            self.status.mark(&condition.kind, holds, &condition.reason, &condition.message);
            if index == decisive {
                self.status.mark(
                    READY,
                    holds && index == 0 && condition.kind != REMEDIATED,
                    &condition.reason,
                    &condition.message,
                );
            }
        }
    }
}
