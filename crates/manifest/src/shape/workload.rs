//! The object that pods belong to.

use std::fmt;

use serde_json::Value as Json;

use crate::json::{items, text};

/// The kinds whose pods count as theirs. Any other pod is a workload by itself.
pub(super) const CONTROLLERS: [&str; 5] = ["DaemonSet", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"];
/// A Deployment ends the name of a ReplicaSet in the value of this label.
pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
/// A CronJob ends the name of a Job in the minutes since 1970, which unlike a date have not begun with 20 since 2009.
pub(super) const SCHEDULED_JOB: &str = "-(29|[3-9][0-9])[0-9]{6}$";

/// An object as `match` and messages name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Workload {
    pub(super) fn of(object: &Json) -> Self {
        let metadata = &object["metadata"];
        Self {
            kind: text(&object["kind"]).to_owned(),
            namespace: text(&metadata["namespace"]).to_owned(),
            name: text(metadata.get("name").unwrap_or(&metadata["generateName"])).to_owned(),
        }
    }

    /// As far as the pod itself tells, which is all that admission can go by.
    pub fn of_pod(pod: &Json) -> Self {
        let metadata = &pod["metadata"];
        let is_controller = |owner: &&Json| owner["controller"] == true && CONTROLLERS.contains(&text(&owner["kind"]));
        let (kind, name) = match items(&metadata["ownerReferences"]).iter().find(is_controller) {
            Some(owner) => (text(&owner["kind"]), text(&owner["name"])),
            None => ("Pod", text(metadata.get("generateName").unwrap_or(&metadata["name"]))),
        };
        let is_minutes = |end: &str| end.len() == 8 && end.parse::<u32>().is_ok_and(|minutes| minutes >= 29_000_000);
        let (kind, name) = match (kind, name.rsplit_once('-')) {
            ("ReplicaSet", Some((start, end))) if metadata["labels"][TEMPLATE_HASH] == end => ("Deployment", start),
            ("Job", Some((start, end))) if is_minutes(end) => ("CronJob", start),
            _ => (kind, name),
        };
        Self { kind: kind.to_owned(), namespace: text(&metadata["namespace"]).to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}
