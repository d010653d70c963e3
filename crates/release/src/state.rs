//! What we keep beside Helm's record of a revision: why it was made, how far it got and what it consists of.

use std::collections::{BTreeSet, HashMap, HashSet};

use opwright_chart::Tape;
use opwright_manifest::{Fingerprint, ObjectId, Secrets};
use serde::{Deserialize, Serialize};

use crate::Write;
use crate::draws::{Draws, Keys, Substitution};
use crate::jobs::{End, Rerun};
use crate::retained_keys::RetainedKey;

/// The version of [`State`] and [`Private`] as stored. A later one is refused rather than misread.
pub(crate) const FORMAT: u32 = 2;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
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
    pub inventory: Vec<Entry>,
    /// Objects of earlier revisions that this one has yet to delete, or must not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<Entry>,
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
    /// Objects that the chart makes only where it does not find them. They are neither changed nor pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub guarded: BTreeSet<ObjectId>,
    /// Objects that the values put outside the namespace before that was refused. None until that has been looked into.
    #[serde(skip_serializing_if = "is_default")]
    pub steered: Option<BTreeSet<ObjectId>>,
    /// Of the text of the latest rotation.
    #[serde(skip_serializing_if = "is_default")]
    pub rotation: Option<Fingerprint>,
    /// Keys whose live values give way to newly drawn ones, until the revision is done.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: Keys,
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
    // The rest is for supervised releases.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback_to: Option<u32>,
    /// The Unix time at which the stage began to wait, or at which the revision failed.
    #[serde(skip_serializing_if = "is_default")]
    pub since: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tests: Option<Tests>,
}

/// How a revision's test hooks have fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tests {
    Running,
    Passed,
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

/// One object of the release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub id: ObjectId,
    /// Of the object as we send it.
    pub body: Fingerprint,
    /// Of the fields that we owned once `body` was applied; none while that is still to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i64>,
    /// For a Job or Pod, which cannot be changed: of the chart's own spec for the one that was created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixed_spec: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep: bool,
    /// It deletes itself when it ends, so its absence is no drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: bool,
    /// Helm's record lists it and we have not written it yet, so it may lack every mark.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notice: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub write: Write,
    /// It is somebody else's, so neither its absence nor its health is ours to report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_borrowed: bool,
    /// In a supervised release: no earlier revision had it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// It is a Secret of which nothing was drawn, so that it can be made again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_plain: bool,
    /// Why it stays although it has left the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: Option<Retention>,
    /// How the Job or Pod ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: Option<End>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: Rerun,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Retention {
    UntilConsent,
    /// Consent was there before the operator dropped the object by itself, so it was not meant for this.
    UntilNewConsent,
}

impl Entry {
    pub fn new(id: ObjectId) -> Self {
        Self { id, ..Self::default() }
    }

    /// Whether its content could not be made again.
    pub fn holds_data(&self) -> bool {
        crate::holds_data(&self.id) || (self.id.is("", "Secret") && !self.is_plain)
    }

    /// `wanted`, with what is known of the object so far.
    pub fn aimed_at(&self, wanted: Entry) -> Entry {
        let Self { inherited, is_new, fixed_spec, rerun, .. } = *self;
        match self.body == wanted.body {
            true => Entry { is_plain: wanted.is_plain, retained: None, ..self.clone() },
            false => Entry { inherited, is_new, fixed_spec, end: self.end.clone(), rerun, ..wanted },
        }
    }
}

impl State {
    pub fn parse(annotation: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let state = serde_json::from_str::<Self>(annotation);
        let format = state.as_ref().map(|state| state.format).ok();
        match format.or_else(|| serde_json::from_str::<Versioned>(annotation).ok().map(|stored| stored.format)) {
            Some(later) if later > FORMAT => Err(format!("a later Opwright wrote it, in format {later}")),
            _ => state.map_err(|error| error.to_string()),
        }
    }

    /// Makes `wanted` the inventory. What is applied already stays so, and what is no longer wanted becomes stale.
    pub fn aim_at(&mut self, wanted: impl Iterator<Item = Entry>) {
        let mut known = std::mem::take(&mut self.stale);
        // A stale object may be half deleted, or changed since.
        known.iter_mut().for_each(|entry| entry.fields = None);
        known.append(&mut self.inventory);
        let by_id: HashMap<&ObjectId, &Entry> = known.iter().map(|entry| (&entry.id, entry)).collect();
        let carried = wanted.map(|entry| match by_id.get(&entry.id) {
            Some(old) => old.aimed_at(entry),
            None => entry,
        });
        self.inventory = carried.collect();
        let mut listed: HashSet<ObjectId> = self.inventory.iter().map(|entry| entry.id.clone()).collect();
        known.retain(|entry| listed.insert(entry.id.clone()));
        self.stale = known;
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.since = None;
        self.hooks = HookProgress::default();
        if stage >= Stage::Done {
            self.replaced.clear();
        }
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.stale.iter().chain(&self.inventory)
    }

    pub fn has_delete_hooks(&self) -> bool {
        self.events.iter().any(|event| is_deletion(event))
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        self.inventory.iter().any(|entry| entry.id == *id)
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
}

impl Private {
    pub fn draws(&self) -> Draws {
        Draws { tape: self.tape.clone(), substitutions: self.substitutions.clone() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn entry((name, body): (u8, u8)) -> Entry {
        let id = ObjectId { group: String::new(), kind: "A".into(), namespace: String::new(), name: name.to_string() };
        Entry { body: Fingerprint::of(&body), ..Entry::new(id) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_object_is_forgotten_and_only_unchanged_ones_count_as_applied(
            revisions in prop::collection::vec((prop::collection::btree_map(0..8u8, 0..2u8, 0..8), any::<bool>()), 1..6),
        ) {
            let mut state = State::default();
            let mut cluster = HashMap::new();
            for (wanted, finishes) in revisions {
                state.aim_at(wanted.into_iter().map(entry));
                for id in cluster.keys() {
                    prop_assert_eq!(state.inventory.iter().chain(&state.stale).filter(|e| e.id == *id).count(), 1);
                }
                for entry in &mut state.inventory {
                    prop_assert!(entry.fields.is_none() || cluster[&entry.id] == entry.body);
                    cluster.insert(entry.id.clone(), entry.body);
                    // A revision that is cut off has applied its objects without recording that.
                    entry.fields = entry.fields.or(finishes.then_some(entry.body));
                }
            }
        }
    }

    #[test]
    fn a_later_format_is_refused() {
        let error = State::parse(r#"{"format": 3, "inventory": "elsewhere"}"#).unwrap_err();
        assert_eq!(error, "a later Opwright wrote it, in format 3");
    }
}
