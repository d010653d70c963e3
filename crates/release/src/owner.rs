//! The marks that say whose an object is.

use opwright_manifest::ObjectId;
use serde::Serialize;
use serde_json::{Value as Json, json};

/// Names the watched kind. Watches are filtered by it.
pub const OPERATOR_LABEL: &str = "opwright.dev/operator";
/// The UID of the owning resource.
pub const OWNER_LABEL: &str = "opwright.dev/owner";
/// Says that a resource's values may take in a Secret's content.
pub const VALUES_SOURCE: &str = "opwright.dev/values-source";
pub const PRIMARY_RESOURCE: &str = "operator-sdk/primary-resource";
pub const PRIMARY_RESOURCE_TYPE: &str = "operator-sdk/primary-resource-type";
/// Marks an object that lives for as long as some resource shares it.
pub(crate) const SHARED: &str = "opwright.dev/shared";
pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const CHART_LABEL: &str = "helm.sdk.operatorframework.io/chart";
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// The resource that a release belongs to.
#[derive(Clone, Debug, Serialize)]
pub struct Owner {
    pub id: ObjectId,
    pub api_version: String,
    pub uid: String,
    /// The value of [`OPERATOR_LABEL`].
    pub operator: String,
    /// Whether objects and records refer to it. If not, they outlive it unless it is uninstalled.
    #[serde(skip)]
    pub is_referenced: bool,
}

impl Owner {
    pub(crate) fn reference(&self) -> Json {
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

    /// Whoever may edit a cluster-scoped resource is not bound to a namespace.
    pub(crate) fn has_confined_values(&self, rules: &crate::Rules) -> bool {
        rules.confines_values && !self.id.namespace.is_empty()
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

    pub(crate) fn add_reference(&self, object: &mut Json, id: &ObjectId, may_control: bool) {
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

pub fn is_kept(object: &Json) -> bool {
    let policy = opwright_manifest::text(&object["metadata"]["annotations"]["helm.sh/resource-policy"]);
    policy.trim().eq_ignore_ascii_case("keep")
}

pub(crate) fn controller_of(object: &Json) -> Option<&Json> {
    opwright_manifest::items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}
