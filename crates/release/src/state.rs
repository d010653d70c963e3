//! What we keep beside Helm's record of a revision: why it was made, how far it got and what it consists of.

use std::collections::BTreeSet;

use opwright_apply::{End, Entry, Keys, ObjectSet};
use opwright_chart::Tape;
use opwright_manifest::{Fingerprint, ObjectId, Secrets};
use serde::{Deserialize, Serialize};

use crate::Target;
use crate::draws::{Draws, Substitution};
use crate::error::HOW_TO_REACH;
use crate::plan::Plan;
use crate::record::{pack, unpack};
use crate::retained_keys::RetainedKey;
use crate::staging::{Edition, Trial};
use crate::steps::EarlierForm;

/// The version of [`State`] and [`Private`] as stored. A later one is refused rather than misread.
pub(crate) const FORMAT: u32 = 2;
/// A larger state is stored packed.
const LARGEST_PLAIN: usize = 120 << 10;
/// Kubernetes allows an object 256 KiB of annotations.
const LARGEST_STORED: usize = 248 << 10;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// An annotation of the release Secret, so that a watch on metadata delivers it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct State {
    pub format: u32,
    /// Of the chart and the values; unknown for a record that Helm wrote, until we have compared it.
    pub inputs: Fingerprint,
    /// Of the cluster's version and kinds.
    pub capabilities: Fingerprint,
    /// Of the latest render that counts as this revision.
    pub output: Fingerprint,
    /// Of the owner, the pod overrides and the policies behind `inventory`.
    pub shape: Fingerprint,
    /// Of the pod overrides alone.
    pub overrides: Fingerprint,
    /// Of the notes and manifest as status shows them.
    pub published: Fingerprint,
    pub stage: Stage,
    #[serde(skip_serializing_if = "is_default")]
    pub is_install: bool,
    /// It takes up a release whose record was lost, with a chart that refuses to render an upgrade.
    #[serde(skip_serializing_if = "is_default")]
    pub renders_as_install: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub looks_up: bool,
    /// How many revisions in a row were made because of what their predecessor changed.
    #[serde(skip_serializing_if = "is_default")]
    pub echoes: u32,
    #[serde(flatten)]
    pub objects: ObjectSet,
    /// The namespaces of its objects and hooks, for which policies are chosen.
    pub namespaces: BTreeSet<String>,
    /// The events that it has hooks for.
    #[serde(skip_serializing_if = "is_default")]
    pub events: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: HookProgress,
    /// No person asked for it: a lookup, a take-over or a rollback caused it, say.
    #[serde(skip_serializing_if = "is_default")]
    pub is_automatic: bool,
    /// Objects that cannot be changed in place, and that a hook may delete. They are not repaired while it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub left_to_hooks: BTreeSet<ObjectId>,
    /// Objects that the values put outside the namespace before that was refused. None until that has been looked into.
    #[serde(skip_serializing_if = "is_default")]
    pub steered: Option<BTreeSet<ObjectId>>,
    /// Of the text of the latest rotation.
    #[serde(skip_serializing_if = "is_default")]
    pub rotation: Option<Fingerprint>,
    /// The Unix time at which a certificate is due to be reissued.
    #[serde(skip_serializing_if = "is_default")]
    pub renew_at: Option<i64>,
    /// The namespace that the release was restored from, which the marks of restored objects still name.
    #[serde(skip_serializing_if = "is_default")]
    pub restored_from: Option<String>,
    /// The UID of the resource that was deleted without it.
    #[serde(skip_serializing_if = "is_default")]
    pub orphaned_by: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub notices: Vec<String>,
    /// The revision whose content it has, if it is a rollback.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback_to: Option<u32>,
    /// The Unix time at which the stage began to wait, or at which the revision failed.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<i64>,
    /// Why it has failed for good. A revision that its dry run refused has this from the start, and writes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<Tests>,
    /// What it was made from, where the release takes part in roll-outs.
    #[serde(skip_serializing_if = "is_default")]
    pub edition: Option<Edition>,
    /// The release's latest move to another edition.
    #[serde(skip_serializing_if = "is_default")]
    pub trial: Option<Box<Trial>>,
}

/// How a revision's test hooks have fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tests {
    /// Some have yet to end.
    Running,
    /// All have succeeded.
    Passed,
    /// One has failed, for this reason.
    Failed(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stage {
    #[default]
    BeforeApply,
    Apply,
    AfterApply,
    Done,
    BeforeDelete,
    Delete,
    AfterDelete,
}

/// How far the hooks of the current stage have got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HookProgress {
    pub done: usize,
    /// Failed or abandoned runs of the next hook.
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub running: Option<RunningHook>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: Option<FailedHook>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunningHook {
    pub id: ObjectId,
    pub body: Fingerprint,
    /// Unix time.
    pub since: i64,
    pub tag: String,
    /// How many seconds after its end it deletes itself.
    pub expires_after: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FailedHook {
    pub message: String,
    /// Unix time.
    pub at: i64,
}

impl HookProgress {
    pub fn succeed(&mut self) {
        *self = Self { done: self.done + 1, ..Self::default() };
    }

    pub fn abandon(&mut self) {
        self.running = None;
        self.attempts = self.attempts.saturating_add(1);
    }
}

/// What every format of the annotation has, and the form of a large state.
#[derive(Serialize, Deserialize)]
struct Envelope {
    #[serde(default)]
    format: u32,
    /// The state as a record is packed.
    packed: Option<String>,
}

impl State {
    pub fn parse(annotation: &str) -> Result<Self, String> {
        match serde_json::from_str(annotation).map_err(|error| error.to_string())? {
            Envelope { format, .. } if format > FORMAT => Err(format!("a later Opwright wrote it, in format {format}")),
            Envelope { packed: Some(packed), .. } => unpack(packed.as_bytes()),
            Envelope { packed: None, .. } => serde_json::from_str(annotation).map_err(|error| error.to_string()),
        }
    }

    pub fn annotation(&self) -> String {
        let plain = serde_json::to_string(self).expect("a state has a JSON form");
        if plain.len() <= LARGEST_PLAIN {
            return plain;
        }
        serde_json::to_string(&Envelope { format: FORMAT, packed: Some(pack(self)) }).expect("text has a JSON form")
    }

    /// Whether it can still be stored once every object is applied. A revision that `has_grown` must also leave room
    /// for a successor that replaces every object, so that what is installed can be upgraded.
    pub fn leaves_room(&self, has_grown: bool) -> bool {
        let applied = |entry: &Entry| Entry {
            fields: Some(Fingerprint::of(&entry.id)),
            fixed_spec: opwright_apply::runs_to_completion(&entry.id).then(|| Fingerprint::of(&entry.body)),
            end: opwright_apply::runs_to_completion(&entry.id).then_some(End::Succeeded),
            ..entry.clone()
        };
        let mut later = self.clone();
        later.objects.inventory = self.objects.inventory.iter().map(applied).collect();
        let fits = later.annotation().len() <= LARGEST_STORED;
        later.objects.stale.clear();
        fits && (!has_grown || later.annotation().len() <= LARGEST_STORED / 2)
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.since = None;
        self.hooks = HookProgress::default();
        self.left_to_hooks.clear();
        if stage >= Stage::Done {
            self.objects.replaced.clear();
        }
    }

    /// Whether every object has been applied, and none deleted again.
    pub fn is_applied(&self) -> bool {
        matches!(self.stage, Stage::AfterApply | Stage::Done)
    }

    /// Whether it has begun to apply its objects, and some wait for their step.
    pub fn is_between_steps(&self) -> bool {
        self.stage == Stage::Apply && self.objects.held().next().is_some()
    }

    /// Whether it is an install that failed before its first hook or object.
    pub fn is_refused_install(&self) -> bool {
        let has_begun = self.stage > Stage::BeforeApply || self.hooks != HookProgress::default();
        self.is_install && self.failure.is_some() && !has_begun
    }

    pub fn note_hooks(&mut self, plan: &Plan) {
        self.events = plan.events();
        self.namespaces = plan.namespaces();
    }

    /// The event whose hooks are due at the present stage.
    pub fn event(&self) -> &'static str {
        self.event_at(self.stage)
    }

    pub fn event_at(&self, stage: Stage) -> &'static str {
        match (stage, self.is_install) {
            (Stage::BeforeApply, _) if self.rollback_to.is_some() => "pre-rollback",
            (Stage::AfterApply, _) if self.rollback_to.is_some() => "post-rollback",
            (Stage::BeforeApply, true) => "pre-install",
            (Stage::BeforeApply, false) => "pre-upgrade",
            (Stage::AfterApply, true) => "post-install",
            (Stage::AfterApply, false) => "post-upgrade",
            (Stage::Done, _) => "test",
            (Stage::BeforeDelete, _) => "pre-delete",
            (Stage::AfterDelete, _) => "post-delete",
            (Stage::Apply | Stage::Delete, _) => "",
        }
    }

    pub fn has_delete_hooks(&self) -> bool {
        self.events.iter().any(|event| is_deletion(event))
    }

    pub fn steered_notice(&self, target: &Target) -> Option<String> {
        let steered = self.steered.iter().flatten().filter(|id| id.namespace != target.release.namespace);
        let names: Vec<String> = steered.map(ToString::to_string).collect();
        (target.has_confined_values() && !names.is_empty()).then(|| {
            format!(
                "this resource's values put objects outside its namespace. These stay, but no more are made; \
                 {HOW_TO_REACH}: {}",
                names.join(", ")
            )
        })
    }
}

pub(crate) fn is_deletion(event: &str) -> bool {
    event.ends_with("-delete")
}

/// A second key of the release Secret, for what must not be in an annotation.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Private {
    /// The random values and times that the render drew.
    pub tape: Tape,
    /// What it looked up and did not find.
    pub absent: BTreeSet<ObjectId>,
    /// Secret values that came from outside, as far as the chart printed them.
    pub secrets: Secrets,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub substitutions: Vec<Substitution>,
    /// The Secrets whose content was drawn. None where that is not known, so that any may be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drawn: Option<BTreeSet<ObjectId>>,
    /// The keys of theirs that were.
    #[serde(skip_serializing_if = "is_default")]
    pub drawn_keys: Keys,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retained_keys: Vec<RetainedKey>,
    /// Each `group/version` that was down at the render, and so was missing from `.Capabilities`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unavailable_apis: BTreeSet<String>,
    /// The forms in which objects are kept while they wait for their step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_forms: Vec<EarlierForm>,
}

impl Private {
    pub fn draws(&self) -> Draws {
        Draws { tape: self.tape.clone(), substitutions: self.substitutions.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state_of(objects: usize) -> State {
        let entry = |number| {
            let (kind, namespace) = ("ConfigMap".to_owned(), "team".to_owned());
            let id = ObjectId { group: String::new(), kind, namespace, name: format!("settings-{number}") };
            Entry { body: Fingerprint::of(&number), ..Entry::new(id) }
        };
        State { format: FORMAT, objects: ObjectSet::of((0..objects).map(entry).collect()), ..State::default() }
    }

    #[test]
    fn a_large_state_is_packed_and_read_back_whole() {
        let state = state_of(3000);
        assert!(state.annotation().len() < LARGEST_PLAIN);
        assert_eq!(State::parse(&state.annotation()).unwrap().objects, state.objects);
    }

    #[test]
    fn what_is_installed_leaves_room_for_an_upgrade_that_replaces_every_object() {
        let (mut state, renamed) = (state_of(3000), state_of(6000).objects.inventory.split_off(3000));
        assert!(state.leaves_room(true) && !state_of(5000).leaves_room(true));
        state.objects.inventory.iter_mut().for_each(|entry| entry.fields = Some(Fingerprint::of(&entry.id)));
        state.objects.aim_at(renamed.into_iter());
        assert!(state.leaves_room(false));
    }

    #[test]
    fn steps_and_runs_are_stored_only_where_there_are_any_and_stay_readable() {
        let plain = state_of(1).annotation();
        assert!(["step", "hold", "run"].iter().all(|key| !plain.contains(key)), "{plain}");
        let objects = serde_json::json!({
            "inventory": [{
                "group": "batch", "kind": "Job", "namespace": "a", "name": "b", "body": "0000000000000001",
                "step": {"waitsAt": 0, "holds": [1], "depth": 1}, "hold": "untouched",
                "run": {
                    "when": "onChange", "form": "0000000000000002", "spec": "0000000000000003",
                    "template": "0000000000000004", "isSettled": true,
                },
            }],
            "runs": [{
                "namespace": "a", "name": "b", "number": 1, "form": "0000000000000002",
                "template": "0000000000000004", "isOnce": true, "end": "succeeded",
            }],
        });
        assert_eq!(serde_json::json!(State::parse(&objects.to_string()).unwrap().objects), objects);
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = State::parse(r#"{"format": 3, "inventory": "elsewhere"}"#).unwrap_err();
        assert_eq!(error, "a later Opwright wrote it, in format 3");
    }
}
