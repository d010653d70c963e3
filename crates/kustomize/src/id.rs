//! What tells objects apart, and patterns of kinds.

use std::fmt;

/// The namespace that counts for an object whose kind has none.
pub const NO_NAMESPACE: &str = "_non_namespaceable_";

/// Kinds in the order in which a cluster can best take them. All others go between the two lists.
pub const FIRST_KINDS: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
pub const LAST_KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// A group, a version and a kind. As a pattern, an empty part matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gvk {
    pub group: String,
    pub version: String,
    pub kind: String,
}

/// A present or former identity of an object.
#[derive(Clone, Copy, Debug)]
pub struct Id<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    /// As the object has it. For a former identity it is the effective one.
    pub namespace: &'a str,
    pub is_cluster_scoped: bool,
}

impl Gvk {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), version: version.to_owned(), kind: kind.to_owned() }
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self::new(group, version, kind)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn named<'a>(&'a self, name: &'a str, namespace: &'a str) -> Id<'a> {
        Id { group: &self.group, version: &self.version, kind: &self.kind, name, namespace, is_cluster_scoped: false }
    }

    pub fn matches(&self, id: Id<'_>) -> bool {
        let fits = |pattern: &str, part: &str| pattern.is_empty() || pattern == part;
        fits(&self.kind, id.kind) && fits(&self.group, id.group) && fits(&self.version, id.version)
    }

    /// Sorts by the kind's place in two lists, and then by text, with empty parts last.
    pub fn sort_key(&self, first: &[impl AsRef<str>], last: &[impl AsRef<str>]) -> (isize, String) {
        let in_last = last.iter().rposition(|kind| kind.as_ref() == self.kind).map(|place| place as isize + 1);
        let in_first = || {
            first.iter().rposition(|kind| kind.as_ref() == self.kind).map(|place| place as isize - first.len() as isize)
        };
        let text = [or(&self.group, "~G"), or(&self.version, "~V"), or(&self.kind, "~K")].join("_");
        (in_last.or_else(in_first).unwrap_or(0), text)
    }
}

pub fn or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.is_empty() { otherwise } else { text }
}

impl<'a> Id<'a> {
    pub fn effective_namespace(self) -> &'a str {
        if self.is_cluster_scoped { NO_NAMESPACE } else { or(self.namespace, "default") }
    }

    pub fn has_name_and_kind_of(self, other: Id<'_>) -> bool {
        (self.name, self.kind, self.group, self.version) == (other.name, other.kind, other.group, other.version)
    }

    pub fn is(self, other: Id<'_>) -> bool {
        self.has_name_and_kind_of(other) && self.effective_namespace() == other.effective_namespace()
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{} {}{slash}{}", or(self.kind, "object"), self.namespace, or(self.name, "of any name"))
    }
}
