//! The annotations that mean the same on every served kind, and a reader for those of one resource.

use std::time::Duration;

use opwright_manifest::{closest, parse_duration};

use crate::{Content, Subject};

/// With the value `ignore`, keeps a resource from counting in a ClusterOperator.
pub const CLUSTER_OPERATOR: &str = "opwright.dev/cluster-operator";
/// Every `Kind.group` that a release has had, for finding its objects should the record be lost.
pub const KINDS: &str = "opwright.dev/kinds";
/// While it is true, nothing of the resource is changed.
pub const PAUSED: &str = "opwright.dev/paused";
/// The selector of the shard that served the resource last.
pub const SERVED_BY: &str = "opwright.dev/served-by";
/// Lists the Secrets and ConfigMaps that hold more of the resource's values.
pub const VALUES_FROM: &str = "opwright.dev/values-from";

/// The prefixes of the annotations that Operator SDK's operators read.
pub const SDK_PREFIXES: &[&str] = &["helm.sdk.operatorframework.io/", "ansible.sdk.operatorframework.io/"];
/// Found on a resource that is itself the child of another.
pub(crate) const OF_A_CHILD: [&str; 3] = ["opwright.dev/hook-run", "opwright.dev/hook-of", "opwright.dev/unshaped"];

/// Reads a resource's annotations. One that cannot be read gets a notice and its default: it must not block a deletion.
pub struct Reader<'a, C> {
    subject: &'a Subject<C>,
    pub notices: Vec<String>,
}

impl<'a, C: Content> Reader<'a, C> {
    /// Starts with a notice for each annotation that is not among the `known`.
    pub fn new(subject: &'a Subject<C>, known: &[&'static str]) -> Self {
        let notice = |key: &String| {
            let why = match closest(key, known.iter().copied()) {
                Some(known) => format!("; did you mean {known}?"),
                None => String::new(),
            };
            format!("the annotation {key} has no effect{why}")
        };
        let unknown = subject.annotations.iter().map(|(key, _)| key).filter(|key| !known.contains(&key.as_str()));
        Self { subject, notices: unknown.map(notice).collect() }
    }

    /// False unless the annotation says true, in one of Go's spellings.
    pub fn flag(&mut self, key: &str) -> bool {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "1" | "t" | "true" => Some(true),
            "0" | "f" | "false" => Some(false),
            _ => None,
        };
        self.value(key, "true or false", parse).unwrap_or(false)
    }

    /// A duration in Go's syntax.
    pub fn duration(&mut self, key: &str) -> Option<Duration> {
        self.value(key, "a duration such as 90s or 5m", |text| parse_duration(text).ok())
    }

    /// What `parse` makes of the annotation. `expected` completes the notice where that is nothing.
    pub fn value<T>(&mut self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.subject.annotation(key)?;
        let value = parse(text.trim());
        if value.is_none() {
            let shown: String = text.chars().take(40).collect();
            self.notices.push(format!("the annotation {key} is ignored: {shown:?} is not {expected}"));
        }
        value
    }
}
