//! Jobs and Pods, which run to an end. That end is remembered, so that their absence is not taken for drift.

use opwright_manifest::{Health, ObjectId, items, text};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Desired, Entry, ObjectSet};

/// The annotation of a resource that lets its objects be deleted and created anew where they cannot be changed.
pub const RECREATE: &str = "opwright.dev/recreate";

/// Whether the object is a Job or Pod.
pub fn runs_to_completion(id: &ObjectId) -> bool {
    id.is("batch", "Job") || id.is("", "Pod")
}

/// How far a Job or Pod has got.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunState {
    /// No container of it is at work.
    Pending,
    /// A Job has pods, none of them ready. Only they can tell whether they are at work.
    Active,
    /// A container of it is at work.
    Running,
    /// It has ended well.
    Succeeded,
    /// It has ended badly, for this reason.
    Failed(String),
}

impl RunState {
    /// Any kind but a Job or Pod has succeeded by existing.
    pub fn of(object: &Json) -> Self {
        let status = &object["status"];
        let condition = |kind| items(&status["conditions"]).iter().find(|c| c["type"] == kind && c["status"] == "True");
        let cause =
            |of: &Json| [text(&of["reason"]), text(&of["message"])].join(": ").trim_matches([':', ' ']).to_owned();
        match (text(&object["kind"]), text(&status["phase"])) {
            ("Job", _) if condition("Complete").is_some() => Self::Succeeded,
            ("Job", _) => match condition("Failed") {
                Some(failed) => Self::Failed(cause(failed)),
                None if status["ready"].as_i64().unwrap_or(0) > 0 => Self::Running,
                None if status["active"].as_i64().unwrap_or(0) > 0 => Self::Active,
                None => Self::Pending,
            },
            ("Pod", "Failed") => Self::Failed(cause(status)),
            ("Pod", "Succeeded") => Self::Succeeded,
            ("Pod", _) if is_at_work(status) => Self::Running,
            ("Pod", _) => Self::Pending,
            _ => Self::Succeeded,
        }
    }

    /// Whether it has ended.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

/// A pod is `Pending` while its init containers run, and `Running` while its containers only wait to crash again.
fn is_at_work(status: &Json) -> bool {
    let containers =
        || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| items(&status[list]));
    let is_crashing = containers().any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff");
    containers().any(|container| container["state"]["running"].is_object())
        || (status["phase"] == "Running" && !is_crashing)
}

/// How a Job or Pod ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum End {
    /// It ended well.
    Succeeded,
    /// It ended badly, for this reason.
    Failed(String),
    /// It went while the operator was not running.
    Unseen,
}

/// `last_seen` is none for an object that went unseen.
pub(crate) fn end_of(id: &ObjectId, last_seen: Option<RunState>, mask: impl Fn(&str) -> String) -> Option<End> {
    // A Pod that fails, by eviction say, is one that should have gone on running.
    let is_job = id.kind == "Job";
    match last_seen {
        Some(RunState::Succeeded) => Some(End::Succeeded),
        Some(RunState::Failed(cause)) if is_job => Some(End::Failed(mask(&cause))),
        None if is_job => Some(End::Unseen),
        _ => None,
    }
}

/// Whether a Job that has ended and gone is made again, now that its pods would differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Rerun {
    /// Its pods are as they were.
    #[default]
    No,
    /// Only with the annotation [`RECREATE`].
    OnConsent,
    /// As soon as the earlier one has gone.
    Due,
}

impl Entry {
    /// The health of the object while it does not exist.
    pub fn health_when_absent(&self) -> Health {
        match &self.end {
            Some(End::Failed(cause)) => Health::Failed(cause.clone()),
            Some(_) => Health::Ready,
            None => Health::Progressing("does not exist".into()),
        }
    }

    pub(crate) fn may_have_ended(&self, is_applied: bool) -> bool {
        let was_made = self.fixed_spec.is_some() && (!self.inherited || is_applied);
        runs_to_completion(&self.id) && was_made && self.end.is_none()
    }

    pub(crate) fn has_run_as(&self, wanted: &Desired) -> bool {
        self.fixed_spec.is_some() && self.fixed_spec == wanted.fixed_spec
    }

    pub(crate) fn job_notice(&self) -> Option<String> {
        let id = &self.id;
        match (self.end.as_ref()?, self.rerun) {
            (_, Rerun::OnConsent) if self.fields.is_some() => Some(format!(
                "{id} has run before, so its changed form is not run; annotate the resource with \
                 {RECREATE}=true to run it"
            )),
            (End::Unseen, _) if !self.expires => Some(format!(
                "{id} went while the operator was not running; it may have finished, so it is not run again"
            )),
            _ => None,
        }
    }
}

impl ObjectSet {
    /// Notes the Jobs whose pods `after` changes. One that has ended runs again if an edit of the resource did that, or
    /// if it had failed. A new chart alone must not repeat a restore.
    pub fn note_changed_jobs(&mut self, before: &[Desired], after: &[Desired], is_edit: bool) {
        fn pod_spec<'a>(objects: &'a [Desired], entry: &Entry) -> Option<&'a Json> {
            let spec = &objects.iter().find(|object| object.entry.id == entry.id)?.json["spec"];
            Some(if entry.id.kind == "Job" { &spec["template"]["spec"] } else { spec })
        }
        for entry in self.inventory.iter_mut().filter(|entry| runs_to_completion(&entry.id)) {
            if pod_spec(before, entry).zip(pod_spec(after, entry)).is_some_and(|(before, after)| before != after) {
                let is_due = is_edit || matches!(entry.end, Some(End::Failed(_)));
                entry.rerun = entry.rerun.max(if is_due { Rerun::Due } else { Rerun::OnConsent });
            }
        }
    }
}
