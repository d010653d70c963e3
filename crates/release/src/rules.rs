//! What an operator's author says about the objects of its releases, beyond what a chart can say.

use opwright_manifest::{Matcher, ObjectId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Children and lookups must be in the release's namespace, but for the exceptions.
    pub is_confined: bool,
    /// A namespaced resource's values may not add or steer a child or a lookup out of it, but for the exceptions.
    pub confines_values: bool,
    /// The values that the watch sets, which count as the author's.
    pub watch_values: serde_json::Map<String, serde_json::Value>,
    pub exceptions: Vec<ReachException>,
    pub objects: Vec<ObjectRule>,
    pub keeps_managed_by: bool,
    pub predecessor: Option<Predecessor>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReachException {
    pub group: String,
    pub kind: String,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

/// The operator that served the same resources before.
#[derive(Clone, Debug, Default)]
pub struct Predecessor {
    pub finalizers: Vec<String>,
    pub field_managers: Vec<String>,
    /// Values of the `managed-by` label that mark its objects, besides the one that the chart gives.
    pub managed_by: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ObjectRule {
    pub matcher: Matcher,
    pub write: Option<Write>,
    pub ownership: Option<Ownership>,
    pub generate_once: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Write {
    /// The chart's fields are enforced, and others may add theirs.
    #[default]
    Fields,
    Once,
    /// Others may add no key to its data.
    Whole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ownership {
    #[default]
    Owned,
    Shared,
    Borrowed,
    OwnedOrBorrowed,
}

/// What the rules come to for one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Handling {
    pub write: Write,
    pub ownership: Ownership,
    pub generate_once: Vec<String>,
}

impl Handling {
    pub(crate) fn is_owned(&self) -> bool {
        self.ownership == Ownership::Owned
    }

    /// Whether what its template draws must outlast the revision.
    pub(crate) fn keeps_draws(&self) -> bool {
        self.write == Write::Once || !self.generate_once.is_empty()
    }
}

impl Rules {
    /// `source` is the file that made the object.
    pub fn handling(&self, id: &ObjectId, source: &str) -> Handling {
        let matching = || self.objects.iter().rev().filter(|rule| rule.matcher.matches(id, source));
        Handling {
            write: matching().find_map(|rule| rule.write).unwrap_or_default(),
            ownership: matching().find_map(|rule| rule.ownership).unwrap_or_default(),
            generate_once: matching().find_map(|rule| rule.generate_once.clone()).unwrap_or_default(),
        }
    }

    /// Whether objects of this kind may lie outside the release's namespace.
    pub fn reaches_beyond(&self, group: &str, kind: &str, access: Access) -> bool {
        !self.is_confined || self.is_excepted(group, kind, access)
    }

    pub(crate) fn is_excepted(&self, group: &str, kind: &str, access: Access) -> bool {
        self.exceptions.iter().any(|it| it.group == group && it.kind == kind && it.access >= access)
    }

    pub(crate) fn reaches(&self, id: &ObjectId, home: &str, access: Access) -> bool {
        id.namespace == home || self.reaches_beyond(&id.group, &id.kind, access)
    }
}
