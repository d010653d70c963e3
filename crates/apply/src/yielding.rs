//! Fields that an object declares, but that are rightly somebody else's once they have written them.

use opwright_manifest::{Handling, Quantity, items, managed};
use serde_json::Value as Json;

use crate::{Desired, Marks};

const CLAIM_SIZE: &str = "/spec/resources/requests/storage";
/// Nothing, and the line break that project scaffolds put where a bundle is required.
const BLANK_BUNDLES: [&str; 2] = ["", "Cg=="];

/// A field that is left to another manager.
#[derive(Debug, PartialEq)]
pub(crate) struct Yielded {
    pub pointer: String,
    pub manager: String,
    /// The size of a claim. Other values may be secret.
    pub size: Option<String>,
}

/// JSON pointers to the placeholders of an object, and to the size of a claim.
pub(crate) fn candidates(wanted: &Desired) -> Vec<String> {
    let (id, object) = (wanted.id(), &wanted.json);
    if id.is("", "PersistentVolumeClaim") {
        return vec![CLAIM_SIZE.to_owned()];
    }
    if id.is("", "Secret") || id.is("", "ConfigMap") {
        // Where a rule says how the object is written, an empty key is meant: it may be how an access is withdrawn.
        let entries = object["data"].as_object().filter(|_| wanted.handling == Handling::default());
        let blank = entries.into_iter().flatten().filter(|(_, value)| *value == "");
        return blank.map(|(key, _)| format!("/data/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
    }
    let of_webhooks = (0..items(&object["webhooks"]).len()).map(|at| format!("/webhooks/{at}/clientConfig/caBundle"));
    let bundles = ["/spec/caBundle", "/spec/conversion/webhook/clientConfig/caBundle"].map(String::from);
    let is_blank = |pointer: &String| object.pointer(pointer).is_some_and(|it| BLANK_BUNDLES.iter().any(|b| it == b));
    bundles.into_iter().chain(of_webhooks).filter(is_blank).collect()
}

/// Those candidates that another manager has filled in or grown. With `keeps_size`, a claim that we have grown counts too.
pub(crate) fn yielded(wanted: &Desired, live: &Json, marks: Marks, keeps_size: bool) -> Vec<Yielded> {
    let judge = |pointer: String| {
        let (ours, theirs) = (wanted.json.pointer(&pointer)?, live.pointer(&pointer)?);
        let own = (keeps_size && pointer == CLAIM_SIZE).then_some(marks.manager());
        let manager = managed::foreign_manager_of(live, marks.manager(), &pointer).or(own)?.to_owned();
        let is_theirs = match pointer.as_str() {
            CLAIM_SIZE => Quantity::of(theirs)? > Quantity::of(ours)?,
            // An empty setting is a setting, so a hand edit of it is drift.
            _ if wanted.id().is("", "ConfigMap") && manager.starts_with("kubectl") => false,
            _ => theirs != ours,
        };
        let size = theirs.as_str().filter(|_| pointer == CLAIM_SIZE).map(String::from);
        is_theirs.then_some(Yielded { pointer, manager, size })
    };
    candidates(wanted).into_iter().filter_map(judge).collect()
}

pub(crate) fn notice(wanted: &Desired, yielded: &[Yielded]) -> Option<String> {
    let fields: Vec<String> = yielded.iter().map(|field| field.pointer[1..].replace('/', ".")).collect();
    let (id, first, fields) = (wanted.id(), yielded.first()?, fields.join(", "));
    let deed = match &first.size {
        Some(size) => format!("grown {id} to {size}"),
        None => format!("filled in {fields} of {id}"),
    };
    Some(format!("the field manager {} has {deed}, so that is left as it is", first.manager))
}

/// Removes the field at a JSON pointer.
pub(crate) fn remove_at(object: &mut Json, pointer: &str) {
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Json::Object(fields)) = object.pointer_mut(parent)
    {
        fields.remove(&key.replace("~1", "/").replace("~0", "~"));
    }
}

/// Gives the field at a JSON pointer its live value, or removes it if it has none.
pub(crate) fn copy_at(object: &mut Json, pointer: &str, live: &Json) {
    match (live.pointer(pointer), object.pointer_mut(pointer)) {
        (Some(kept), Some(ours)) => ours.clone_from(kept),
        (None, Some(_)) => remove_at(object, pointer),
        (_, None) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{desired, object};

    fn count(kind: &str, wanted: Json, live: Json, manager: &str) -> usize {
        let fields = json!({"f:data": {"f:a": {}}, "f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}});
        let mut live = object(kind, live);
        live["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
        yielded(&desired(kind, wanted), &live, Marks::Own, false).len()
    }

    #[test]
    fn a_placeholder_is_left_only_to_another_manager() {
        let data = |value: &str| json!({"data": {"a": value}});
        assert_eq!(count("Secret", data(""), data("eA=="), "cert-manager"), 1);
        assert_eq!(count("Secret", data(""), data("eA=="), "opwright"), 0);
        assert_eq!(count("Secret", data("eQ=="), data("eA=="), "cert-manager"), 0);
        assert_eq!(count("ConfigMap", data(""), data("x"), "injector"), 1);
        assert_eq!(count("ConfigMap", data(""), data("x"), "kubectl-edit"), 0);
    }

    #[test]
    fn a_claim_is_left_only_while_it_is_larger() {
        let size = |size: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}});
        assert_eq!(count("PersistentVolumeClaim", size("900Mi"), size("5Gi"), "kubectl-edit"), 1);
        assert_eq!(count("PersistentVolumeClaim", size("10Gi"), size("5Gi"), "kubectl-edit"), 0);
        assert_eq!(count("PersistentVolumeClaim", size("1Gi"), size("5Gi"), "opwright"), 0);
    }
}
