//! The marks that say whose an object is. Other programs' marks count too, so that nothing is taken from them unasked.

use opwright_cluster::Name;
use opwright_manifest::{Fingerprint, ObjectId};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::{Entry, Marks, Summary};

/// The label that names the watched kind. Watches are filtered by it.
pub const OPERATOR_LABEL: &str = "opwright.dev/operator";
/// The label with the UID of the owning resource.
pub const OWNER_LABEL: &str = "opwright.dev/owner";
/// The label of a Secret in which a set is stored, and which is therefore no object of that set.
pub const RECORD_LABEL: &str = "opwright.dev/record";
/// Operator SDK's annotation with the owner's namespace and name.
pub const PRIMARY_RESOURCE: &str = "operator-sdk/primary-resource";
/// Operator SDK's annotation with the owner's kind and group.
pub const PRIMARY_RESOURCE_TYPE: &str = "operator-sdk/primary-resource-type";
/// The label that names the program which manages an object.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The annotation with the name of the set that an object is part of. People edit it to hand the object over.
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
/// The annotation with the namespace of that set.
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The annotation that names a hook's set as `namespace/name`, without making the hook a part of it.
pub const HOOK_OF: &str = "opwright.dev/hook-of";
/// The annotation that says for which run a hook was written.
pub const HOOK_RUN: &str = "opwright.dev/hook-run";
/// Marks an object that lives for as long as some resource shares it.
pub(crate) const SHARED: &str = "opwright.dev/shared";

/// A set, as far as the marks on objects can name it.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The resource that it belongs to.
    pub owner: Owner,
    /// What [`RELEASE_NAME`] and [`RELEASE_NAMESPACE`] call it.
    pub name: Name,
    /// The namespace that it was restored from, which the marks of restored objects still name.
    pub restored_from: Option<String>,
    /// The client of an [`crate::Applier`] must write as their [manager](Marks::manager).
    pub marks: Marks,
}

/// Whose an object is, by its marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnedBy {
    /// It is this set's.
    Us,
    /// It is another set's, or another controller's.
    Others,
    /// It bears no marks.
    Nobody,
}

impl Identity {
    /// For a set that was not restored from elsewhere.
    pub fn new(owner: Owner, name: Name) -> Self {
        Self { owner, name, restored_from: None, marks: Marks::Own }
    }

    /// Whose the object is by its marks.
    pub fn owner_of(&self, live: &Summary) -> OwnedBy {
        let is_restored_copy = |from: &String| {
            live.claims.namespace == Fingerprint::of(&self.name.namespace)
                && self.owner_as_if_in(from, live) == OwnedBy::Us
        };
        match self.owner_as_if_in(&self.name.namespace, live) {
            OwnedBy::Others if self.restored_from.as_ref().is_some_and(is_restored_copy) => OwnedBy::Us,
            owner => owner,
        }
    }

    /// Whether the object is the one that the entry stands for, and still ours.
    pub fn owns(&self, entry: &Entry, live: &Summary) -> bool {
        let owner = self.owner_of(live);
        owner == OwnedBy::Us || (owner == OwnedBy::Nobody && entry.inherited)
    }

    /// Whether the object may be somebody else's and lack our labels, so that no watch of ours shows it.
    pub(crate) fn may_be_unmarked(&self, entry: &Entry) -> bool {
        entry.only_borrowed || (self.marks == Marks::Kustomization && entry.is_unwritten() && entry.end.is_none())
    }

    fn owner_as_if_in(&self, namespace: &str, live: &Summary) -> OwnedBy {
        let is_controlled_by_us = || live.claims.controller == Some(Fingerprint::of(&self.owner.uid));
        match live.claims.set.map(|named| named == Fingerprint::of(&(namespace, &self.name.name))) {
            Some(false) => OwnedBy::Others,
            _ if live.is_labelled_for(&self.owner) || is_controlled_by_us() => OwnedBy::Us,
            Some(true) if !live.is_of_other_operator(&self.owner) => OwnedBy::Us,
            None if !live.is_labelled() && live.claims.controller.is_none() => OwnedBy::Nobody,
            _ => OwnedBy::Others,
        }
    }
}

/// The resource that a set belongs to.
#[derive(Clone, Debug, Serialize)]
pub struct Owner {
    /// Which resource it is.
    pub id: ObjectId,
    /// The version in which references name it.
    pub api_version: String,
    /// The value of [`OWNER_LABEL`].
    pub uid: String,
    /// The value of [`OPERATOR_LABEL`].
    pub operator: String,
    /// Whether objects and records refer to it. If not, they outlive it unless it is uninstalled.
    #[serde(skip)]
    pub is_referenced: bool,
}

impl Owner {
    /// An owner reference that names it as the controller.
    pub fn reference(&self) -> Json {
        json!({
            "apiVersion": self.api_version, "kind": self.id.kind, "name": self.id.name, "uid": self.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    /// Whether the garbage collector may be left to delete an object. It would not spare a CRD that has instances.
    pub fn can_own(&self, object: &ObjectId) -> bool {
        self.is_referenced
            && !object.is_crd()
            && (self.id.namespace.is_empty() || self.id.namespace == object.namespace)
    }

    /// Adds all marks but the owner reference.
    pub fn label(&self, object: &mut Json, id: &ObjectId) {
        set_metadata(object, "labels", OPERATOR_LABEL, &self.operator);
        set_metadata(object, "labels", OWNER_LABEL, &self.uid);
        if self.is_referenced && !self.can_own(id) {
            self.annotations().iter().for_each(|(key, value)| set_metadata(object, "annotations", key, value));
        }
    }

    /// Operator SDK's marks for an object that can have no owner reference.
    pub fn annotations(&self) -> [(&'static str, String); 2] {
        let ObjectId { group, kind, namespace, name } = &self.id;
        [(PRIMARY_RESOURCE, format!("{namespace}/{name}")), (PRIMARY_RESOURCE_TYPE, format!("{kind}.{group}"))]
    }

    /// Lets the garbage collector delete the object with its owner, where that is possible and not forbidden.
    pub fn add_reference(&self, object: &mut Json, id: &ObjectId, may_control: bool) {
        if self.can_own(id) && !is_kept(object) {
            let mut references = opwright_manifest::items(&object["metadata"]["ownerReferences"]).to_vec();
            references.retain(|other| other["uid"] != self.uid);
            let mut reference = self.reference();
            // An object has at most one controller.
            reference["controller"] =
                (may_control && references.iter().all(|other| other["controller"] != true)).into();
            references.push(reference);
            object["metadata"]["ownerReferences"] = references.into();
        }
    }
}

/// Sets a label or annotation. A section that is not a map is left for the API server to refuse.
pub fn set_metadata(object: &mut Json, section: &str, key: &str, value: &str) {
    let section = &mut object["metadata"][section];
    if section.is_null() || section.is_object() {
        section[key] = value.into();
    }
}

/// Whether the object asks never to be deleted.
pub fn is_kept(object: &Json) -> bool {
    let policy = opwright_manifest::text(&object["metadata"]["annotations"]["helm.sh/resource-policy"]);
    policy.trim().eq_ignore_ascii_case("keep")
}

/// The object's controlling owner reference.
pub fn controller_of(object: &Json) -> Option<&Json> {
    opwright_manifest::items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}
