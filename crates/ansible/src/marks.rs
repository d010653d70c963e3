//! The marks that say whose a role's object is. They are ansible-operator's, with our labels beside them.

use opwright_apply::{
    OPERATOR_LABEL, OWNER_LABEL, Owner, PRIMARY_RESOURCE, PRIMARY_RESOURCE_TYPE, is_kept, set_metadata,
};
use opwright_manifest::{ObjectId, items, text};
use serde_json::{Value as Json, json};

use crate::cascade::is_anchor;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";

/// Kinds that are not stored, or that are only a log.
pub fn can_be_owned(kind: &str) -> bool {
    !kind.ends_with("Review") && !["Binding", "Event", "ProjectRequest"].contains(&kind)
}

/// Goes by the reference or annotations, not the label: a role that removes them has let the object go.
pub fn is_owned(object: &Json, owner: &Owner) -> bool {
    reference_to(object, &owner.uid).is_some()
        || is_annotated_for(object, owner)
        || (is_kept(object) && is_labelled_for(object, owner))
}

pub fn is_labelled_for(object: &Json, owner: &Owner) -> bool {
    object["metadata"]["labels"][OWNER_LABEL] == *owner.uid
}

pub fn is_annotated_for(object: &Json, owner: &Owner) -> bool {
    owner.annotations().iter().all(|(key, value)| object["metadata"]["annotations"][key] == *value)
}

pub fn is_annotated(object: &Json) -> bool {
    object["metadata"]["annotations"][PRIMARY_RESOURCE].is_string()
}

pub fn has_no_owner(object: &Json) -> bool {
    items(&object["metadata"]["ownerReferences"]).is_empty() && !is_annotated(object)
}

pub fn refers_to(object: &Json, uid: &str) -> bool {
    reference_to(object, uid).is_some()
}

/// Kinds that would take other people's objects or data with them.
pub fn outlives_any_owner(id: &ObjectId) -> bool {
    id.is_crd() || id.is("", "Namespace") || id.is("", "PersistentVolume") || id.is("project.openshift.io", "Project")
}

/// Whether it is labelled for a resource that owns it by reference, which need not be this one.
pub fn is_labelled_for_an_owner(object: &Json) -> bool {
    refers_to(object, text(&object["metadata"]["labels"][OWNER_LABEL]))
}

/// The owner references with this resource's added, for a claim or Secret that a resource of its kind has made.
/// It then lasts until the last of those that write it is gone.
pub fn shared_references(object: &Json, owner: &Owner, anchor: Option<&Json>) -> Option<Vec<Json>> {
    let id = ObjectId::of(object);
    let is_siblings = object["metadata"]["labels"][OPERATOR_LABEL] == *owner.operator
        && is_labelled_for_an_owner(object)
        && !refers_to(object, &owner.uid);
    (is_claim_or_secret(&id) && is_siblings && owner.can_own(&id) && !is_released(object, owner)).then(|| {
        let mut shared = object.clone();
        add(&mut shared, &id, owner, anchor);
        items(&shared["metadata"]["ownerReferences"]).to_vec()
    })
}

pub fn is_claim_or_secret(id: &ObjectId) -> bool {
    id.is("", "PersistentVolumeClaim") || id.is("", "Secret")
}

/// Whether somebody has annotated a child for another resource, or for a Helm release.
pub fn is_handed_over(object: &Json, owner: &Owner) -> bool {
    // A role may run Helm itself. That writer has our marks among its fields too.
    let hands_over = |writer: &Json| {
        let metadata = &writer["fieldsV1"]["f:metadata"];
        let annotates = |key: &str| metadata["f:annotations"].get(format!("f:{key}")).is_some();
        annotates(RELEASE_NAME) && !annotates(PRIMARY_RESOURCE) && metadata.get("f:ownerReferences").is_none()
    };
    (is_annotated(object) && !is_annotated_for(object, owner))
        || items(&object["metadata"]["managedFields"]).iter().any(hands_over)
}

/// The owner references that an object should have, where they differ from its own. The garbage collector heeds no
/// annotation, so a child that is kept or handed over loses ours. The anchor's comes and goes with the resource's.
pub fn corrected_references(object: &Json, owner: &Owner, anchor: Option<&Json>) -> Option<Vec<Json>> {
    let present = items(&object["metadata"]["ownerReferences"]);
    let is_our_anchor = |reference: &Json| is_anchor(reference) && text(&reference["name"]).ends_with(&owner.uid);
    let mut references = present.to_vec();
    if !refers_to(object, &owner.uid) || is_released(object, owner) {
        references.retain(|reference| reference["uid"] != *owner.uid && !is_our_anchor(reference));
    } else if anchor.is_none_or(|anchor| !present.contains(anchor)) {
        references.retain(|reference| !is_our_anchor(reference));
        references.extend(anchor.filter(|_| owner.can_own(&ObjectId::of(object))).cloned());
    }
    // The collector cannot follow a reference in a version that the CRD has dropped.
    for reference in references.iter_mut().filter(|reference| reference["uid"] == *owner.uid) {
        reference["apiVersion"] = owner.api_version.as_str().into();
    }
    Some(references).filter(|references| references != present)
}

/// Whether a child's annotations say that it is not to go with the resource.
pub fn is_released(object: &Json, owner: &Owner) -> bool {
    is_kept(object) || is_handed_over(object, owner)
}

/// Marks an object that is about to be created, and that is to stay when the resource goes.
pub fn add_without_reference(object: &mut Json, id: &ObjectId, owner: &Owner) {
    owner.label(object, id);
    owner.annotations().iter().for_each(|(key, value)| set_metadata(object, "annotations", key, value));
}

/// Marks an object that is about to be created.
pub fn add(object: &mut Json, id: &ObjectId, owner: &Owner, anchor: Option<&Json>) {
    owner.label(object, id);
    if owner.can_own(id) && !is_kept(object) {
        let Owner { api_version, uid, id: ObjectId { kind, name, .. }, .. } = owner;
        add_reference(object, json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}));
        anchor.into_iter().for_each(|anchor| add_reference(object, anchor.clone()));
    }
}

/// Keeps the marks of the live object, whoever's they are, through a write that would drop them.
pub fn carry_over(live: &Json, object: &mut Json, owner: &Owner) {
    // It was read from the cluster, so what it lacks was removed on purpose.
    if is_labelled_for(object, owner) && object["metadata"]["resourceVersion"].is_string() {
        return;
    }
    let metadata = &live["metadata"];
    let marks = [("labels", [OPERATOR_LABEL, OWNER_LABEL]), ("annotations", [PRIMARY_RESOURCE, PRIMARY_RESOURCE_TYPE])];
    for (section, key) in marks.into_iter().flat_map(|(section, keys)| keys.map(|key| (section, key))) {
        if let Some(value) = metadata[section][key].as_str() {
            set_metadata(object, section, key, value);
        }
    }
    if let Some(reference) = reference_to(live, metadata["labels"][OWNER_LABEL].as_str().unwrap_or(&owner.uid)) {
        add_reference(object, reference.clone());
    }
    let anchors = items(&metadata["ownerReferences"]).iter().filter(|reference| is_anchor(reference));
    anchors.for_each(|anchor| add_reference(object, anchor.clone()));
}

fn reference_to<'a>(object: &'a Json, uid: &str) -> Option<&'a Json> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|reference| reference["uid"] == uid)
}

/// A reference that the role wrote itself stays as it is.
fn add_reference(object: &mut Json, reference: Json) {
    let known = items(&object["metadata"]["ownerReferences"]);
    if known.iter().all(|other| other["uid"] != reference["uid"]) {
        object["metadata"]["ownerReferences"] = known.iter().cloned().chain([reference]).collect();
    }
}
