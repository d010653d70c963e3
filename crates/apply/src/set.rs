//! The inventory of a set: what it consists of, and how far each object has got. This is what callers store.

use std::collections::{BTreeSet, HashMap, HashSet};

use opwright_manifest::{Fingerprint, ObjectId, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{End, Hold, Keys, Rerun, RunRule, Runs, Step, is_default};

/// Every object that may exist for one owner. Store it before it is applied, and a crash can leave nothing behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectSet {
    /// The objects that are wanted, in the order in which they are applied.
    pub inventory: Vec<Entry>,
    /// Objects that were wanted before, and that have yet to be deleted or must not be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<Entry>,
    /// Objects that are made only where they are missing. They are neither changed nor pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub guarded: BTreeSet<ObjectId>,
    /// Keys that are otherwise written once, and whose live values are to give way this time.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: Keys,
    /// The runs of the Jobs that have, or had, a rule for that.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Runs,
}

/// One object of a set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Which object it is.
    #[serde(flatten)]
    pub id: ObjectId,
    /// The digest of the object as we send it.
    pub body: Fingerprint,
    /// The digest of the fields that we owned once `body` was applied; none while that is still to do. It is the
    /// unknown digest if there was nothing to write.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Option<Fingerprint>,
    /// The count that was applied. It is compared by value, since an autoscaler may take the field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<i64>,
    /// For a Job or Pod, which cannot be changed: the [`crate::Desired::fixed_spec`] of the one that was created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixed_spec: Option<Fingerprint>,
    /// It asks never to be deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep: bool,
    /// It deletes itself when it ends, so its absence is no drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: bool,
    /// Another program applied it and we have not written it yet, so it may lack every mark.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: bool,
    /// What its owner should be told about how it was applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notice: Option<String>,
    /// How much of it is enforced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write: Write,
    /// It is somebody else's, so neither its absence nor its health is ours to report.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_borrowed: bool,
    /// The change under way creates it, so undoing that change may delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    /// It is a Secret with no generated content, so that it can be made again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_plain: bool,
    /// Why it stays although it is no longer wanted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: Option<Retention>,
    /// How the Job or Pod ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: Option<End>,
    /// Whether the Job or Pod runs again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: Rerun,
    /// Its place among the steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Step,
    /// Its change waits for an earlier step. The caller lifts that, and stores the set before it is applied again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// When the Job runs, if a rule says so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<Box<RunRule>>,
}

/// Until when an object that holds data is spared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Retention {
    /// Until its owner consents to the loss.
    UntilConsent,
    /// Consent was there before the operator dropped the object by itself, so it was not meant for this.
    UntilNewConsent,
}

/// Whether deleting any object of this kind loses data, which no consent to re-create covers.
pub fn holds_data(id: &ObjectId) -> bool {
    id.is_crd() || ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| id.is("", kind))
}

/// Whether the object is a StatefulSet that takes its claims with it.
pub fn deletes_claims(object: &Json) -> bool {
    object["kind"] == "StatefulSet" && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

impl Entry {
    /// The entry of an object of which nothing else is known.
    pub fn new(id: ObjectId) -> Self {
        Self { id, ..Self::default() }
    }

    /// Whether its content could not be made again.
    pub fn holds_data(&self) -> bool {
        holds_data(&self.id) || (self.id.is("", "Secret") && !self.is_plain)
    }

    /// Whether nothing is left to do but to repair drift.
    pub fn is_applied(&self) -> bool {
        self.fields.is_some()
    }

    /// Whether it counts as applied although nothing of ours is in the cluster.
    pub fn is_unwritten(&self) -> bool {
        self.fields.is_some_and(|fields| fields.is_unknown())
    }

    /// `wanted`, with what is known of the object so far.
    pub fn aimed_at(&self, wanted: Entry) -> Entry {
        let Self { inherited, is_new, fixed_spec, rerun, .. } = *self;
        let run = wanted.run.clone().map(|rule| Box::new(rule.after(self.run.as_deref())));
        let Self { is_plain, hold, .. } = wanted;
        match self.body == wanted.body {
            true => Entry { is_plain, retained: None, step: wanted.step, hold, run, ..self.clone() },
            false => Entry { inherited, is_new, fixed_spec, end: self.end.clone(), rerun, run, ..wanted },
        }
    }
}

impl ObjectSet {
    /// A set of these objects, with nothing stale.
    pub fn of(inventory: Vec<Entry>) -> Self {
        Self { inventory, ..Self::default() }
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

    /// The stale objects, and then the wanted ones.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.stale.iter().chain(&self.inventory)
    }

    /// A digest of the objects as they were applied.
    pub fn seal(&self) -> String {
        let applied = self.inventory.iter().map(|entry| (entry.body, entry.fields, &entry.notice));
        Fingerprint::of(&applied.collect::<Vec<_>>()).to_string()
    }

    /// Whether the object is wanted.
    pub fn lists(&self, id: &ObjectId) -> bool {
        self.inventory.iter().any(|entry| entry.id == *id)
    }

    /// What the owner should be told about objects that are not simply applied.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let of_applying = self.inventory.iter().filter_map(|entry| entry.notice.clone());
        let of_pruning = self.stale.iter().filter_map(Entry::retention_notice);
        let of_jobs = self.inventory.iter().filter_map(|entry| self.run_notice(entry).or_else(|| entry.job_notice()));
        of_applying.chain(of_pruning).chain(of_jobs)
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
            let mut set = ObjectSet::default();
            let mut cluster = HashMap::new();
            for (wanted, finishes) in revisions {
                set.aim_at(wanted.into_iter().map(entry));
                for id in cluster.keys() {
                    prop_assert_eq!(set.entries().filter(|e| e.id == *id).count(), 1);
                }
                for entry in &mut set.inventory {
                    prop_assert!(entry.fields.is_none() || cluster[&entry.id] == entry.body);
                    cluster.insert(entry.id.clone(), entry.body);
                    // A revision that is cut off has applied its objects without recording that.
                    entry.fields = entry.fields.or(finishes.then_some(entry.body));
                }
            }
        }
    }
}
