//! Objects on the API server, read and changed as an administrator would.

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_sandbox::Api;
use serde_json::{Value as Json, json};

use super::{control_plane, eventually};

/// Kind, API version, plural and whether it is namespaced.
const BUILT_IN_KINDS: &[(&str, &str, &str, bool)] = &[
    ("APIService", "apiregistration.k8s.io/v1", "apiservices", false),
    ("ClusterRole", "rbac.authorization.k8s.io/v1", "clusterroles", false),
    ("ClusterRoleBinding", "rbac.authorization.k8s.io/v1", "clusterrolebindings", false),
    ("ConfigMap", "v1", "configmaps", true),
    ("CronJob", "batch/v1", "cronjobs", true),
    ("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions", false),
    ("Deployment", "apps/v1", "deployments", true),
    ("Event", "v1", "events", true),
    ("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers", true),
    ("Ingress", "networking.k8s.io/v1", "ingresses", true),
    ("Job", "batch/v1", "jobs", true),
    ("Lease", "coordination.k8s.io/v1", "leases", true),
    ("MutatingAdmissionPolicy", "admissionregistration.k8s.io/v1beta1", "mutatingadmissionpolicies", false),
    (
        "MutatingAdmissionPolicyBinding",
        "admissionregistration.k8s.io/v1beta1",
        "mutatingadmissionpolicybindings",
        false,
    ),
    ("Namespace", "v1", "namespaces", false),
    ("PersistentVolume", "v1", "persistentvolumes", false),
    ("PersistentVolumeClaim", "v1", "persistentvolumeclaims", true),
    ("Pod", "v1", "pods", true),
    ("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", false),
    ("Role", "rbac.authorization.k8s.io/v1", "roles", true),
    ("RoleBinding", "rbac.authorization.k8s.io/v1", "rolebindings", true),
    ("Secret", "v1", "secrets", true),
    ("Service", "v1", "services", true),
    ("ServiceAccount", "v1", "serviceaccounts", true),
    ("StatefulSet", "apps/v1", "statefulsets", true),
    ("StorageClass", "storage.k8s.io/v1", "storageclasses", false),
    ("ValidatingAdmissionPolicy", "admissionregistration.k8s.io/v1", "validatingadmissionpolicies", false),
    ("ValidatingAdmissionPolicyBinding", "admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings", false),
    ("ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", false),
    ("WorkloadPolicy", "opwright.dev/v1alpha1", "workloadpolicies", false),
];

/// The field manager of a test's own edits.
const BY_HAND: &str = "fieldManager=by-hand";

/// The address of an object, which need not exist.
#[derive(Clone)]
pub struct Object {
    api_version: String,
    kind: String,
    collection: String,
    pub name: String,
}

impl Object {
    pub(super) fn new(api_version: &str, kind: &str, plural: &str, namespace: Option<&str>, name: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let collection = format!("/{root}/{api_version}{scope}/{plural}");
        Self { api_version: api_version.into(), kind: kind.into(), collection, name: name.into() }
    }

    pub fn built_in(kind: &str, namespace: &str, name: &str) -> Self {
        let (_, api_version, plural, namespaced) =
            BUILT_IN_KINDS.iter().find(|entry| entry.0 == kind).expect("the kind is in BUILT_IN_KINDS");
        Self::new(api_version, kind, plural, namespaced.then_some(namespace), name)
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    #[track_caller]
    pub fn get(&self) -> Option<Json> {
        api().find(&self.path()).unwrap()
    }

    pub fn exists(&self) -> bool {
        self.get().is_some()
    }

    #[track_caller]
    pub fn read(&self) -> Json {
        api().get(&self.path()).unwrap()
    }

    /// The value at a JSON pointer, or null.
    #[track_caller]
    pub fn at(&self, pointer: &str) -> Json {
        self.read().pointer(pointer).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn uid(&self) -> Json {
        self.at("/metadata/uid")
    }

    /// A decoded value of a Secret.
    #[track_caller]
    pub fn secret(&self, key: &str) -> String {
        String::from_utf8(BASE64_STANDARD.decode(text(&self.read()["data"][key])).unwrap()).unwrap()
    }

    /// The objects of this one's kind and namespace that match a label selector.
    pub fn siblings(&self, selector: &str) -> Vec<Json> {
        api().list(&format!("{}?labelSelector={selector}", self.collection)).unwrap()
    }

    /// `body` needs no API version, kind or name.
    #[track_caller]
    pub fn create(&self, mut body: Json) -> Self {
        body["apiVersion"] = json!(self.api_version);
        body["kind"] = json!(self.kind);
        body["metadata"]["name"] = json!(self.name);
        api().create(&format!("{}?{BY_HAND}", self.collection), &body).unwrap();
        self.clone()
    }

    /// A server-side apply of a whole object.
    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: &Json) {
        api().apply(&self.path(), manager, object).unwrap();
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, patch: Json) {
        api().merge_patch(&format!("{}?{BY_HAND}", self.path()), &patch).unwrap();
    }

    #[track_caller]
    pub fn patch_subresource(&self, subresource: &str, patch: Json) {
        api().merge_patch(&format!("{}/{subresource}?{BY_HAND}", self.path()), &patch).unwrap();
    }

    #[track_caller]
    pub(super) fn post_subresource(&self, subresource: &str, body: Json) -> Json {
        api().create(&format!("{}/{subresource}", self.path()), &body).unwrap()
    }

    #[track_caller]
    pub fn delete(&self) {
        api().delete(&format!("{}?propagationPolicy=Background", self.path())).unwrap();
    }

    /// Waits until the object exists and `holds` is true of it.
    #[track_caller]
    pub fn wait(&self, expected: &str, holds: impl Fn(&Json) -> bool) -> Json {
        eventually(&format!("{} {} {expected}", self.kind, self.name), || match self.get() {
            Some(object) if holds(&object) => Ok(object),
            seen => Err(json!(seen).to_string()),
        })
    }

    #[track_caller]
    pub fn wait_exists(&self) -> Json {
        self.wait("to exist", |_| true)
    }

    /// Waits for a value at a JSON pointer. Null stands for no value.
    #[track_caller]
    pub fn wait_for(&self, pointer: &str, value: impl Into<Json>) -> Json {
        let value = value.into();
        self.wait(&format!("to have {pointer}: {value}"), |object| {
            *object.pointer(pointer).unwrap_or_default() == value
        })
    }

    #[track_caller]
    pub fn wait_replaced(&self, old_uid: &Json) -> Json {
        self.wait("to be made anew", |object| object["metadata"]["uid"] != *old_uid)
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        let expected = format!("{} {} to go", self.kind, self.name);
        eventually(&expected, || self.get().map_or(Ok(()), |object| Err(object.to_string())));
    }

    /// Moves a pending Pod that no node runs to the phase `Running`, `Succeeded` or `Failed`.
    #[track_caller]
    pub fn enter_phase(&self, phase: &str) {
        self.wait_for("/status/phase", "Pending");
        self.patch_subresource("status", json!({"status": {"phase": phase}}));
    }
}

#[track_caller]
pub fn text(value: &Json) -> &str {
    match value.as_str() {
        Some(text) => text,
        None => panic!("{value} is not a string"),
    }
}

fn api() -> &'static Api {
    control_plane().api()
}
