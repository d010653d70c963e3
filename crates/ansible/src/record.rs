//! The list of a resource's children, which it carries in an annotation.

use std::collections::BTreeSet;

use opwright_cluster::{Error, Name};
use opwright_manifest::ObjectId;
use opwright_operator::Subject;
use opwright_operator::annotations::SERVED_BY;
use opwright_release::Owner;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::kind::Kind;

pub const ANNOTATION: &str = "opwright.dev/children";
/// Holds a resource that has children which the garbage collector will not find.
pub(crate) const FINALIZER: &str = "opwright.dev/children";
const FORMAT: u32 = 1;
/// All of an object's annotations together may have 256 KiB.
const MOST_CHILDREN: usize = 400;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    children: BTreeSet<ObjectId>,
}

/// The children that a resource's annotation lists; `None` if it has none that we can read.
pub fn children_of(resource: &Json) -> Option<BTreeSet<ObjectId>> {
    parse(resource["metadata"]["annotations"][ANNOTATION].as_str()?)
}

pub(crate) fn read(subject: &Subject) -> BTreeSet<ObjectId> {
    subject.annotation(ANNOTATION).and_then(parse).unwrap_or_default()
}

/// Whether a later release wrote the record.
pub(crate) fn is_later(subject: &Subject) -> bool {
    let written = subject.annotation(ANNOTATION).and_then(|text| serde_json::from_str::<Json>(text).ok());
    written.is_some_and(|written| written["format"].as_u64() > Some(FORMAT.into()))
}

fn parse(text: &str) -> Option<BTreeSet<ObjectId>> {
    serde_json::from_str::<Record>(text).ok().filter(|record| record.format == FORMAT).map(|record| record.children)
}

/// Whether it falls to us to delete a child. A Namespace or a CRD would take other people's objects with it.
pub(crate) fn is_ours_to_delete(child: &ObjectId, owner: &Owner) -> bool {
    !owner.can_own(child)
        && !child.is_crd()
        && !child.is("", "Namespace")
        && !child.is("project.openshift.io", "Project")
}

impl Kind {
    /// Changes the list, and holds the resource for as long as it names a child that we must delete.
    pub(crate) async fn record(&self, owner: &Owner, edit: impl Fn(&mut BTreeSet<ObjectId>)) -> Result<(), Error> {
        let change = |subject: &Subject| {
            let mut children = read(subject);
            edit(&mut children);
            let (outside, inside): (Vec<_>, Vec<_>) = children.into_iter().partition(|id| is_ours_to_delete(id, owner));
            let mut finalizers = subject.finalizers.clone();
            if outside.is_empty() {
                finalizers.retain(|finalizer| finalizer != FINALIZER);
            } else if !subject.is_deleting && !finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
                finalizers.push(FINALIZER.to_owned());
            }
            let room = MOST_CHILDREN.saturating_sub(outside.len());
            let children: BTreeSet<_> = outside.into_iter().chain(inside.into_iter().take(room)).collect();
            let text = (!children.is_empty()).then(|| json!(Record { format: FORMAT, children }).to_string());
            let is_same = finalizers == subject.finalizers && text.as_deref() == subject.annotation(ANNOTATION);
            let annotations = json!({ANNOTATION: text, SERVED_BY: self.served.mark()});
            (!is_same).then(|| json!({"finalizers": finalizers, "annotations": annotations}))
        };
        self.served.edit_metadata(&Name::from(&owner.id), &owner.uid, change).await
    }
}
