//! Whether the cluster may go from its release to another.

use std::fmt;

use opwright_template::semver::Version;

use crate::history::History;

/// A reason for a condition, and its message.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }

    /// Several as one. `reason` stands for them where theirs differ.
    pub fn join(causes: &[Self], reason: &str) -> Option<Self> {
        let first = causes.first()?;
        let reason = if causes.iter().all(|cause| cause.reason == first.reason) { &first.reason } else { reason };
        Some(Self::new(reason, causes.iter().map(|cause| cause.message.as_str()).collect::<Vec<_>>().join("\n")))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.reason, self.message)
    }
}

pub const DOWNGRADE: &str = "LowDesiredVersion";

/// `obstacles` are the reasons why the cluster is not upgradeable.
pub fn objections(history: &History, target: &Version, obstacles: &[Cause]) -> Vec<Cause> {
    let version_at = |index: usize| Version::parse(&history.all().get(index)?.version).ok();
    let Some(current) = version_at(0) else { return Vec::new() };
    let (from, to) = ((current.major, current.minor), (target.major, target.minor));
    let refusal = |reason, why| Cause::new(reason, format!("{target} {why} the current version, {current}"));
    let mut objections = Vec::new();
    if *target < current && (from != to || version_at(1).as_ref() != Some(target)) {
        objections.push(refusal(DOWNGRADE, "is lower than"));
    }
    if to.0 > from.0 && (from.0, to) != (4, (5, 0)) {
        objections.push(refusal("MajorVersionUpdate", "has a higher major version than"));
    }
    if to.0 == from.0 && to.1.saturating_sub(from.1) > 1 {
        objections.push(refusal("MultipleMinorVersionsUpdate", "is more than one minor version ahead of"));
    }
    if to > from {
        objections.extend_from_slice(obstacles);
    }
    objections
}

/// The keys of `admin-gates` that concern this minor version and that nobody has acknowledged.
pub fn unacknowledged(version: &Version, gates: &serde_json::Value, acks: &serde_json::Value) -> Vec<Cause> {
    let prefix = format!("ack-{}.{}-", version.major, version.minor);
    let open =
        gates.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(&prefix) && acks[key] != "true");
    open.map(|(key, text)| {
        let text = opwright_manifest::text(text);
        Cause::new("AdminAckRequired", format!("set {key} to \"true\" in the ConfigMap admin-acks: {text}"))
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::history::tests::history;

    fn reasons(versions: &[&str], target: &str, obstacles: &[Cause]) -> String {
        let found = objections(&history(versions), &Version::parse(target).unwrap(), obstacles);
        found.into_iter().map(|cause| cause.reason).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_step_forward_or_back_to_the_previous_patch_is_allowed() {
        for (versions, target, expected) in [
            (&[][..], "9.0.0", ""),
            (&["1.0.0"], "1.1.5", ""),
            (&["1.0.0"], "1.2.0", "MultipleMinorVersionsUpdate"),
            (&["1.9.0"], "2.0.0", "MajorVersionUpdate"),
            (&["4.22.0"], "5.0.1", ""),
            (&["4.22.0"], "5.1.0", "MajorVersionUpdate"),
            (&["1.0.1", "1.0.2?"], "1.0.1", ""),
            (&["1.0.0", "1.0.1", "1.0.2"], "1.0.0", DOWNGRADE),
            (&["1.0.0", "1.1.0"], "1.0.0", DOWNGRADE),
            (&["1.1.0"], "1.1.0-rc.1", DOWNGRADE),
        ] {
            assert_eq!(reasons(versions, target, &[]), expected, "{versions:?} to {target}");
        }
    }

    #[test]
    fn an_obstacle_stops_a_minor_update_and_never_a_patch() {
        let obstacles = [Cause::new("Busy", "")];
        assert_eq!(reasons(&["1.0.0"], "1.1.0", &obstacles), "Busy");
        assert_eq!(reasons(&["1.0.0"], "1.0.9", &obstacles), "");
    }

    #[test]
    fn a_gate_counts_for_its_own_minor_until_it_is_acknowledged() {
        let gates = json!({"ack-1.1-a": "A", "ack-1.1-b": "B", "ack-1.1-c": "C", "ack-1.10-d": "D", "ack-1.0-e": "E"});
        let open =
            unacknowledged(&Version::parse("1.1.3").unwrap(), &gates, &json!({"ack-1.1-a": "true", "ack-1.1-b": "no"}));
        assert_eq!(open.iter().map(|cause| &cause.message[4..13]).collect::<Vec<_>>(), ["ack-1.1-b", "ack-1.1-c"]);
    }
}
