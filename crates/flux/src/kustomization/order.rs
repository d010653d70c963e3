//! The order in which Flux applies objects, and which it awaits before it goes on.

use opwright_manifest::ObjectId;

const FIRST: [&str; 23] = [
    "CustomResourceDefinition",
    "Namespace",
    "ClusterRole",
    "ClusterClass",
    "RuntimeClass",
    "PriorityClass",
    "StorageClass",
    "VolumeSnapshotClass",
    "IngressClass",
    "GatewayClass",
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// Each is tried by a dry run and then applied, once those before it are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Definitions,
    Classes,
    Others,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Definitions, Self::Classes, Self::Others];

    pub fn of(id: &ObjectId) -> Self {
        match id {
            _ if id.is_crd() || id.is("", "Namespace") || id.is("rbac.authorization.k8s.io", "ClusterRole") => {
                Self::Definitions
            }
            _ if id.kind.ends_with("Class") => Self::Classes,
            _ => Self::Others,
        }
    }
}

pub fn place_of(id: &ObjectId) -> impl Ord + use<> {
    let among = |kinds: &[&str]| kinds.iter().position(|kind| *kind == id.kind);
    (Stage::of(id), among(&LAST), among(&FIRST).unwrap_or(FIRST.len()), id.clone())
}
