//! Objects for the unit tests.

use opwright_cluster::{Catalog, Name};
use opwright_manifest::{ObjectId, PatchType};
use serde_json::{Value as Json, json};

use crate::{Desired, Identity, OPERATOR_LABEL, OWNER_LABEL, Owner, Summary};

pub fn identity() -> Identity {
    let id = ObjectId { group: "example.com".into(), kind: "Shop".into(), namespace: "a".into(), name: "shop".into() };
    let (api_version, uid, operator) = ("example.com/v1".into(), "ours".into(), "shop.example.com".into());
    Identity::new(Owner { id, api_version, uid, operator, is_referenced: true }, Name::new("a", "shop"))
}

/// An object of this kind named `web`, with `more` merged in.
pub fn object(kind: &str, more: Json) -> Json {
    let api_version = match kind {
        "Job" => "batch/v1",
        "Deployment" | "StatefulSet" => "apps/v1",
        "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Widget" => "example.com/v1",
        _ => "v1",
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "a"}});
    PatchType::Merge.apply(&mut object, &more).unwrap();
    object
}

pub fn desired(kind: &str, more: Json) -> Desired {
    Desired::new(object(kind, more), "a", &Catalog::default()).unwrap()
}

/// A live object that bears the marks of the resource with this UID, if any.
pub fn live(kind: &str, owner: Option<&str>, more: Json) -> Summary {
    let mut object = object(kind, more);
    if let Some(uid) = owner {
        object["metadata"]["labels"] = json!({OWNER_LABEL: uid, OPERATOR_LABEL: "shop.example.com"});
    }
    Summary::of(&object)
}
