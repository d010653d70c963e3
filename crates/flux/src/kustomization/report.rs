//! A Kustomization's status and Events, in Flux's words. No I/O.

use std::time::Duration;

use opwright_apply::{ChangeSet, Outcome};
use opwright_engine::{Event, Severity};
use opwright_manifest::{ObjectId, items, text};
use serde_json::{Value as Json, json};

use crate::events::Metadata;
use crate::status::{READY, RECONCILING, STALLED, Status};

pub const SUCCEEDED: &str = "ReconciliationSucceeded";
pub const HEALTHY: &str = "Healthy";
const PROGRESSING: &str = "Progressing";
const FINISHED: &str = "Reconciliation finished";
const NOTICE: &str = "Notice";
/// In the metadata of the latest history entry, the seal of the objects as they were applied.
const SEAL: &str = "opwright.dev/applied";
const LONGEST_HISTORY: usize = 5;

pub struct Report {
    pub status: Status,
    /// To become Events once the status is written.
    pub news: Vec<(Severity, &'static str, String)>,
}

/// What a pass works on.
#[derive(Default)]
pub struct Attempt {
    pub revision: String,
    /// Of the repository that an OCI artifact was made from.
    pub origin_revision: Option<String>,
    /// The build's, once there is one.
    pub digest: Option<String>,
    /// Somebody asked for it, so it counts even if it changes nothing.
    pub is_requested: bool,
}

impl Report {
    /// Whether this revision of this generation has been applied, and was ready.
    pub fn is_settled_at(&self, generation: i64, revision: &str) -> bool {
        let status = &self.status;
        status.holds(READY)
            && *status.get("observedGeneration") == generation
            && status.get("lastAppliedRevision") == revision
    }

    /// The latest entry of the history, if it says that this build was applied.
    pub fn success_of(&self, digest: &str) -> Option<&Json> {
        Some(&self.status.get("history")[0])
            .filter(|it| it["digest"] == digest && it["lastReconciledStatus"] == SUCCEEDED)
    }

    pub fn seal_of(&self, digest: &str) -> Option<&str> {
        self.success_of(digest)?["metadata"][SEAL].as_str()
    }

    pub fn progress(&mut self, message: &str) {
        self.status.conditions.remove(STALLED);
        self.status.mark(RECONCILING, true, PROGRESSING, message);
        self.status.mark(READY, None, PROGRESSING, "Reconciliation in progress");
    }

    /// For a wait that comes before any attempt.
    pub fn hold(&mut self, reason: &'static str, message: &str) {
        self.status.conditions.remove(STALLED);
        if let Some(reconciling) = self.status.conditions.get(RECONCILING).cloned() {
            self.status.mark(RECONCILING, true, "ProgressingWithRetry", &reconciling.message);
        }
        self.announce(READY, false, reason, message, Severity::Normal);
    }

    pub fn fail(&mut self, reason: &'static str, message: &str, attempt: &Attempt, took: Duration) {
        self.status.conditions.remove(STALLED);
        self.status.mark(RECONCILING, true, "ProgressingWithRetry", message);
        if self.announce(READY, false, reason, message, Severity::Warning)
            || attempt.is_requested
            || !self.is_latest(attempt, reason)
        {
            self.add_to_history(attempt, reason, took);
        }
    }

    pub fn stall(&mut self, reason: &'static str, message: &str) {
        self.announce(STALLED, true, reason, message, Severity::Warning);
        self.status.stall(reason, message);
    }

    /// A pass that finds all as it was leaves no trace, unlike in Flux, so that an idle Kustomization sends nothing.
    pub fn succeed(&mut self, attempt: &Attempt, generation: i64, seal: String, took: Duration) {
        if attempt.is_requested
            || !self.is_settled_at(generation, &attempt.revision)
            || !self.is_latest(attempt, SUCCEEDED)
        {
            self.add_to_history(attempt, SUCCEEDED, took);
            self.news.push((Severity::Normal, SUCCEEDED, format!("{FINISHED} in {}", spell(took))));
        }
        let mut history = self.status.get("history").clone();
        if let Some(Json::Object(metadata)) = history.pointer_mut("/0/metadata") {
            metadata.insert(SEAL.into(), seal.into());
        }
        self.status.set("history", history);
        self.status.set("lastAppliedRevision", &attempt.revision);
        self.status.set("lastAppliedOriginRevision", &attempt.origin_revision);
        self.status.set("observedGeneration", generation);
        [STALLED, RECONCILING].into_iter().for_each(|kind| self.status.conditions.remove(kind));
        self.status.mark(READY, true, SUCCEEDED, &format!("Applied revision: {}", attempt.revision));
    }

    pub fn await_health(&mut self, message: &str) {
        self.progress(message);
        self.status.mark(HEALTHY, None, PROGRESSING, message);
    }

    pub fn pass_health(&mut self, took: Duration) {
        let earlier = self.status.conditions.get(HEALTHY).filter(|healthy| healthy.status == "True");
        let message =
            earlier.map_or_else(|| format!("Health check passed in {}", spell(took)), |it| it.message.clone());
        if earlier.is_none() {
            self.news.push((Severity::Normal, PROGRESSING, message.clone()));
        }
        self.status.mark(HEALTHY, true, "Succeeded", &message);
    }

    pub fn notices(&mut self, notices: &str) {
        match notices {
            "" => self.status.conditions.remove(NOTICE),
            _ => drop(self.announce(NOTICE, true, NOTICE, notices, Severity::Normal)),
        }
    }

    /// `is_known` says that the build was applied before, so that writing an object again changes nothing.
    pub fn changes(&mut self, changes: &ChangeSet, is_known: bool) {
        let lines = changes.0.iter().filter_map(|change| {
            let deed = match change.outcome {
                Outcome::Created => "created",
                Outcome::Configured if is_known => return None,
                Outcome::Configured | Outcome::Repaired => "configured",
                Outcome::Pruned | Outcome::Recreating(_) => "deleted",
                Outcome::Retained => "skipped",
                _ => return None,
            };
            Some(format!("{} {deed}", path_of(&change.id)))
        });
        let log = lines.reduce(|log, line| log + "\n" + &line);
        self.news.extend(log.map(|log| (Severity::Normal, PROGRESSING, log)));
    }

    /// Sets a condition, and says whether that is news.
    fn announce(&mut self, kind: &str, holds: bool, reason: &'static str, message: &str, severity: Severity) -> bool {
        let said = |status: &Status| status.conditions.get(kind).map(|it| (it.reason.clone(), it.message.clone()));
        let before = said(&self.status);
        self.status.mark(kind, holds, reason, message);
        let is_news = said(&self.status) != before;
        self.news.extend(is_news.then(|| (severity, reason, message.to_owned())));
        is_news
    }

    fn is_latest(&self, attempt: &Attempt, reason: &str) -> bool {
        let latest = &self.status.get("history")[0];
        latest["digest"].as_str() == attempt.digest.as_deref()
            && latest["lastReconciledStatus"] == reason
            && latest["metadata"]["revision"] == *attempt.revision
    }

    /// One entry stands for all attempts with the same build and outcome.
    fn add_to_history(&mut self, attempt: &Attempt, reason: &str, took: Duration) {
        let Some(digest) = &attempt.digest else { return };
        let is_same = |entry: &&Json| text(&entry["digest"]) == digest && entry["lastReconciledStatus"] == reason;
        let (same, others): (Vec<_>, Vec<_>) = items(self.status.get("history")).iter().partition(is_same);
        let (earlier, now) = (same.first().copied().unwrap_or(&Json::Null), format!("{:.0}", jiff::Timestamp::now()));
        let mut entry = json!({
            "digest": digest,
            "firstReconciled": earlier["firstReconciled"].as_str().unwrap_or(&now),
            "lastReconciled": now,
            "lastReconciledDuration": spell(took),
            "lastReconciledStatus": reason,
            "totalReconciliations": earlier["totalReconciliations"].as_i64().unwrap_or(0).saturating_add(1),
            "metadata": {"revision": attempt.revision},
        });
        attempt.origin_revision.iter().for_each(|origin| entry["metadata"]["originRevision"] = json!(origin));
        let history = json!([&entry].into_iter().chain(others).take(LONGEST_HISTORY).collect::<Vec<_>>());
        self.status.set("history", history);
    }
}

/// With `commit_status`, notification-controller tells a Git host that the revision has been applied.
pub fn event_metadata(event: &Event, status: &Status) -> Metadata {
    if ["ArtifactFailed", "DependencyNotReady"].contains(&event.reason) {
        return Metadata::new();
    }
    let (revision, latest) = (status.get("lastAttemptedRevision"), &status.get("history")[0]["metadata"]);
    let origin = if latest["revision"] == *revision { text(&latest["originRevision"]) } else { "" };
    let commit_status = if event.reason == SUCCEEDED && event.message.starts_with(FINISHED) { "update" } else { "" };
    let keys = ["revision", "originRevision", "commit_status"].into_iter();
    keys.zip([text(revision), origin, commit_status].map(str::to_owned)).collect()
}

/// An object as Flux names it.
pub fn path_of(ObjectId { kind, namespace, name, .. }: &ObjectId) -> String {
    if namespace.is_empty() { format!("{kind}/{name}") } else { format!("{kind}/{namespace}/{name}") }
}

/// In a form that Go reads.
pub fn spell(duration: Duration) -> String {
    format!("{:?}", Duration::from_millis(duration.as_millis().try_into().unwrap_or(u64::MAX))).replace("0ns", "0s")
}
