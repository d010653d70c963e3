//! Kinds as the API server serves them, and the addresses of their objects.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use opwright_manifest::{ObjectId, text};
use serde_json::Value as Json;

/// One version of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
}

impl Resource {
    /// A kind that every cluster serves, and so needs no discovery.
    pub fn built_in(api_version: &str, kind: &str, namespaced: bool) -> Self {
        let (group, version) = opwright_manifest::split_api_version(api_version);
        let plural = format!("{}s", kind.to_ascii_lowercase());
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural, namespaced, has_status: false }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The objects of a namespace, or of all where it is empty.
    pub fn collection_path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        match namespace {
            _ if !self.namespaced || namespace.is_empty() => format!("/{root}/{}/{}", self.api_version(), self.plural),
            _ => format!("/{root}/{}/namespaces/{}/{}", self.api_version(), Escaped(namespace), self.plural),
        }
    }

    /// The kind CustomResourceDefinition.
    pub fn crds() -> Self {
        Self::built_in("apiextensions.k8s.io/v1", "CustomResourceDefinition", false)
    }

    /// The identity of one of its objects.
    pub fn id(&self, name: &Name) -> ObjectId {
        let NameParts { namespace, name } = name.clone().into_parts();
        ObjectId { group: self.group.clone(), kind: self.kind.clone(), namespace, name }
    }

    pub fn path(&self, name: &Name) -> String {
        format!("{}/{}", self.collection_path(&name.namespace), Escaped(&name.name))
    }
}

/// An object within its kind. Many tables hold the name of each resource, so its copies share their text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<NameParts>);

/// What a [`Name`] dereferences to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NameParts {
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(Arc::new(NameParts { namespace: namespace.to_owned(), name: name.to_owned() }))
    }

    pub fn of(object: &Json) -> Self {
        Self::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
    }

    pub fn into_parts(self) -> NameParts {
        Arc::unwrap_or_clone(self.0)
    }
}

impl Deref for Name {
    type Target = NameParts;

    fn deref(&self) -> &NameParts {
        &self.0
    }
}

impl From<&ObjectId> for Name {
    fn from(id: &ObjectId) -> Self {
        Self::new(&id.namespace, &id.name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// Text within a URL. Names come from users, and must not reach another path or add a parameter.
pub(crate) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let only_dots = self.0.bytes().all(|byte| byte == b'.');
        self.0.bytes().try_for_each(|byte| match byte {
            b'.' if only_dots => f.write_str("%252E"),
            b'-' | b'.' | b'_' | b':' => f.write_char(byte.into()),
            _ if byte.is_ascii_alphanumeric() => f.write_char(byte.into()),
            _ => write!(f, "%{byte:02X}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_another_path() {
        let secrets = Resource::built_in("v1", "Secret", true);
        assert_eq!(secrets.path(&Name::new("a", "../b?c")), "/api/v1/namespaces/a/secrets/..%2Fb%3Fc");
        assert_eq!(secrets.path(&Name::new("..", "b")), "/api/v1/namespaces/%252E%252E/secrets/b");
    }
}
