//! The list of a resource's children, which it carries in an annotation.

use std::collections::BTreeSet;

use opwright_apply::Owner;
use opwright_cluster::{Error, Name};
use opwright_engine::MetadataEdit;
use opwright_manifest::{Fingerprint, ObjectId, is_built_in};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::finished::Ending;
use crate::inputs::Subject;
use crate::marks::{is_claim_or_secret, outlives_any_owner};
use crate::reconcile::Kind;

pub const ANNOTATION: &str = "opwright.dev/children";
/// Holds a resource that has claims, or children which the garbage collector will not find.
pub(crate) const FINALIZER: &str = "opwright.dev/children";
const FORMAT: u32 = 1;
/// All of an object's annotations together may have 256 KiB.
const MOST_CHILDREN: usize = 400;
const MOST_FINISHED: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u32,
    pub children: BTreeSet<ObjectId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    finished: Option<Finished>,
}

#[derive(Serialize, Deserialize)]
struct Finished {
    /// Of the resource's UID and inputs, so that neither a copy of it nor an edit inherits the list.
    under: Fingerprint,
    jobs: Vec<(ObjectId, Ending)>,
}

/// The children that a resource's annotation lists; `None` if it has none that we can read.
pub fn children_of(resource: &Json) -> Option<BTreeSet<ObjectId>> {
    parse(resource["metadata"]["annotations"][ANNOTATION].as_str()?).map(|record| record.children)
}

pub(crate) fn read(subject: &Subject) -> BTreeSet<ObjectId> {
    subject.annotation(ANNOTATION).and_then(parse).unwrap_or_default().children
}

/// Whether a later release wrote the record.
pub(crate) fn is_later(subject: &Subject) -> bool {
    let written = subject.annotation(ANNOTATION).and_then(|text| serde_json::from_str::<Json>(text).ok());
    written.is_some_and(|written| written["format"].as_u64() > Some(FORMAT.into()))
}

fn parse(text: &str) -> Option<Record> {
    serde_json::from_str::<Record>(text).ok().filter(|record| record.format == FORMAT)
}

/// The Jobs that have finished since the resource last changed.
pub(crate) fn finished_jobs(subject: &Subject) -> Vec<(ObjectId, Ending)> {
    let finished = subject.annotation(ANNOTATION).and_then(parse).and_then(|record| record.finished);
    let is_current = |finished: &Finished| finished.under == Fingerprint::of(&(&subject.uid, subject.inputs));
    finished.filter(is_current).map(|finished| finished.jobs).unwrap_or_default()
}

/// Whether it falls to us to delete a child. What may hold data stays, as it does under ansible-operator: a Secret may
/// have the only password to a claim, and a custom kind may stand for a database.
pub(crate) fn is_ours_to_delete(child: &ObjectId, owner: &Owner) -> bool {
    let may_hold_data = outlives_any_owner(child) || is_claim_or_secret(child) || !is_built_in(&child.group);
    !owner.can_own(child) && !may_hold_data
}

/// A claim is looked at before the garbage collector gets it, as it may have been handed over a moment ago.
fn needs_finalizer(child: &ObjectId, owner: &Owner) -> bool {
    is_ours_to_delete(child, owner) || (child.is("", "PersistentVolumeClaim") && owner.can_own(child))
}

impl Record {
    /// `inputs` are those of the resource's last run.
    pub fn set_finished(&mut self, owner: &Owner, inputs: Fingerprint, mut jobs: Vec<(ObjectId, Ending)>) {
        jobs.truncate(MOST_FINISHED);
        self.finished = (!jobs.is_empty()).then(|| Finished { under: Fingerprint::of(&(&owner.uid, inputs)), jobs });
    }
}

impl Kind {
    /// Changes the record, and holds the resource for as long as it names a child that its deletion must see to.
    pub(crate) async fn record(&self, owner: &Owner, edit: impl Fn(&mut Record)) -> Result<(), Error> {
        let change = |subject: &Subject| {
            let mut record = subject.annotation(ANNOTATION).and_then(parse).unwrap_or_default();
            edit(&mut record);
            let (held, others): (Vec<_>, Vec<_>) =
                record.children.into_iter().partition(|id| needs_finalizer(id, owner));
            let is_held = !held.is_empty();
            let room = MOST_CHILDREN.saturating_sub(held.len());
            let children = held.into_iter().chain(others.into_iter().take(room)).collect();
            let record = Record { format: FORMAT, children, finished: record.finished };
            let text = (!record.children.is_empty()).then(|| json!(record).to_string());
            MetadataEdit {
                add_finalizer: (is_held && !subject.is_deleting).then_some(FINALIZER),
                remove_finalizers: Vec::from_iter((!is_held).then_some(FINALIZER)),
                annotations: vec![(ANNOTATION, text)],
            }
        };
        self.served.edit_metadata(&Name::from(&owner.id), &owner.uid, change).await
    }
}
