//! What an operator's author says about the objects of its releases, beyond what a chart can say.

use serde::{Deserialize, Serialize};

use crate::{Matcher, ObjectId};

/// The label of a Secret whose content a resource's values may take in.
pub const VALUES_SOURCE: &str = "opwright.dev/values-source";

/// The settings of one watch that bear on its objects. The default allows everything and changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Children and lookups must be in the release's namespace, but for the exceptions.
    pub is_confined: bool,
    /// A namespaced resource's values may not add or steer a child or a lookup out of it, but for the exceptions.
    pub confines_values: bool,
    /// The values that the watch sets, which count as the author's.
    pub watch_values: serde_json::Map<String, serde_json::Value>,
    /// The kinds that may lie outside the namespace all the same.
    pub exceptions: Vec<ReachException>,
    /// Later rules win over earlier ones.
    pub objects: Vec<ObjectRule>,
    /// Objects keep the `managed-by` label that the chart gives them.
    pub keeps_managed_by: bool,
    pub predecessor: Option<Predecessor>,
}

/// A kind that a confined release may read or write outside its namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReachException {
    pub group: String,
    pub kind: String,
    pub access: Access,
}

/// Leave to write includes leave to read.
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

/// One entry of a watch's `objects`. What it leaves out is left to earlier rules.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ObjectRule {
    pub matcher: Matcher,
    pub write: Option<Write>,
    pub ownership: Option<Ownership>,
    pub generate_once: Option<Vec<String>>,
    // Releases store a digest of the rules, which must stay the same for rules without these two.
    /// What must be ready before the object is first made, or changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<Matcher>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

/// When a Job runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Run {
    /// One time in the life of its resource.
    Once,
    /// Each time that the chart renders it differently.
    OnChange,
}

/// How much of an object is enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Write {
    /// The chart's fields are enforced, and others may add theirs.
    #[default]
    Fields,
    /// It is created, and then left as it is.
    Once,
    /// Others may add no key to its data.
    Whole,
}

/// Whose an object is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ownership {
    /// It belongs to one resource.
    #[default]
    Owned,
    /// It lives for as long as some resource has a part in it.
    Shared,
    /// It is somebody else's, and the resource only adds fields to it.
    Borrowed,
    /// It is borrowed if it exists already, and owned otherwise.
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
    /// Whether the object belongs to one resource alone.
    pub fn is_owned(&self) -> bool {
        self.ownership == Ownership::Owned
    }

    /// Whether what its template draws must outlast the revision.
    pub fn keeps_draws(&self) -> bool {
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

    /// When the object runs, if it is a Job and a rule says so. A broad rule for migrations must not repeat a restore,
    /// so `once` wins wherever it stands.
    pub fn run(&self, id: &ObjectId, source: &str) -> Option<Run> {
        let matching = self.objects.iter().filter(|rule| id.is("batch", "Job") && rule.matcher.matches(id, source));
        matching.filter_map(|rule| rule.run).min_by_key(|run| *run != Run::Once)
    }

    /// The position of the rule whose `after` holds for the object.
    pub fn waits_by(&self, id: &ObjectId, source: &str) -> Option<usize> {
        self.objects.iter().rposition(|rule| rule.after.is_some() && rule.matcher.matches(id, source))
    }

    /// The position of each rule whose `after` names the object.
    pub fn awaited_by(&self, id: &ObjectId, source: &str) -> impl Iterator<Item = usize> {
        let names_it = move |rule: &ObjectRule| rule.after.iter().flatten().any(|it| it.matches(id, source));
        self.objects.iter().enumerate().filter(move |(_, rule)| names_it(rule)).map(|(position, _)| position)
    }

    /// Whether objects of this kind may lie outside the release's namespace.
    pub fn reaches_beyond(&self, group: &str, kind: &str, access: Access) -> bool {
        !self.is_confined || self.is_excepted(group, kind, access)
    }

    /// Whether an exception covers this access to the kind.
    pub fn is_excepted(&self, group: &str, kind: &str, access: Access) -> bool {
        self.exceptions.iter().any(|it| it.group == group && it.kind == kind && it.access >= access)
    }

    /// Whether a release in the namespace `home` may have this access to the object.
    pub fn reaches(&self, id: &ObjectId, home: &str, access: Access) -> bool {
        id.namespace == home || self.reaches_beyond(&id.group, &id.kind, access)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_has_the_form_of_which_releases_have_stored_a_digest() {
        let rule = ObjectRule { write: Some(Write::Once), ..ObjectRule::default() };
        let matcher = r#"{"group":null,"kind":null,"name":null,"template":null}"#;
        let stored = format!(r#"{{"matcher":{matcher},"write":"once","ownership":null,"generate_once":null}}"#);
        assert_eq!(serde_json::to_string(&rule).unwrap(), stored);
    }
}
