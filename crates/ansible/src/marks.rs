//! The marks that say whose a role's object is. They are ansible-operator's, with our labels beside them.

use opwright_manifest::{ObjectId, items};
use opwright_release::{OPERATOR_LABEL, OWNER_LABEL, Owner, PRIMARY_RESOURCE, PRIMARY_RESOURCE_TYPE};
use opwright_release::{is_kept, set_metadata};
use serde_json::{Value as Json, json};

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

/// Marks an object that is about to be created.
pub fn add(object: &mut Json, id: &ObjectId, owner: &Owner) {
    owner.label(object, id);
    if owner.can_own(id) && !is_kept(object) {
        let Owner { api_version, uid, id: ObjectId { kind, name, .. }, .. } = owner;
        add_reference(object, json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}));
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
