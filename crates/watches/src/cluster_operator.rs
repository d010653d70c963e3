//! The name and version under which an operator reports to a platform.

use std::str::FromStr;

use opwright_manifest::names::is_subdomain;

/// A ClusterOperator to publish.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterOperator {
    pub name: String,
    /// Empty for the program's own.
    pub version: String,
}

impl ClusterOperator {
    /// Fails if the name cannot be that of an object.
    pub fn new(name: &str, version: &str) -> Result<Self, &'static str> {
        let named = is_subdomain(name).then(|| Self { name: name.to_owned(), version: version.to_owned() });
        named.ok_or("a ClusterOperator's name may hold lower-case letters, digits, `-` and `.`")
    }

    /// The flag with which `run` publishes it.
    pub fn flag(&self) -> String {
        format!("--cluster-operator={}={}", self.name, self.version)
    }
}

impl FromStr for ClusterOperator {
    type Err = &'static str;

    /// `NAME` or `NAME=VERSION`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = text.split_once('=').unwrap_or((text, ""));
        Self::new(name, version)
    }
}
