//! The commonest reasons for which an API server refuses an object, without an API server.

pub(crate) mod custom;
mod kinds;
mod newer;
mod pods;
mod typed;

use std::fmt;

use opwright_explore::apis;
use opwright_manifest::{built_in_kinds, closest, items, names, split_api_version, text};

use crate::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    /// A required field is absent or empty.
    Missing,
    WrongType,
    WrongValue,
    /// Two parts of the object disagree.
    Inconsistent,
    /// Kubernetes does not serve the kind in this version.
    Unserved,
    /// The kind has no such field, so Kubernetes drops it.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Violation {
    /// Keys, and the indices of lists.
    pub steps: Vec<String>,
    pub fault: Fault,
    pub cause: String,
    /// What is at that path.
    pub value: Json,
}

impl Violation {
    pub fn field(&self) -> String {
        let part = |step: &String| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
        self.steps.iter().map(part).collect::<String>().trim_start_matches('.').to_owned()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.steps.iter().map(String::as_str).filter(|step| step.parse::<usize>().is_err())
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", if self.steps.is_empty() { "the object".to_owned() } else { self.field() }, self.cause)
    }
}

/// A value and the way to it.
#[derive(Clone, Copy)]
struct At<'a> {
    value: &'a Json,
    step: Step<'a>,
    parent: Option<&'a At<'a>>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> At<'a> {
    fn root(value: &'a Json) -> Self {
        Self { value, step: Step::Index(0), parent: None }
    }

    fn key<'b>(&'b self, key: &'b str) -> At<'b> {
        At { value: &self.value[key], step: Step::Key(key), parent: Some(self) }
    }

    fn items(&self) -> impl Iterator<Item = At<'_>> {
        items(self.value).iter().enumerate().map(|(index, value)| At {
            value,
            step: Step::Index(index),
            parent: Some(self),
        })
    }

    fn entries(&self) -> impl Iterator<Item = (&str, At<'_>)> {
        self.value.as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), self.key(key)))
    }

    fn is_empty(&self) -> bool {
        self.value.is_null() || self.value == "" || self.value.as_array().is_some_and(Vec::is_empty)
    }

    fn violation(&self, fault: Fault, cause: impl Into<String>) -> Violation {
        let chain = std::iter::successors(Some(self), |at| at.parent).filter(|at| at.parent.is_some());
        let mut steps = Vec::from_iter(chain.map(|at| match at.step {
            Step::Key(key) => key.to_owned(),
            Step::Index(index) => index.to_string(),
        }));
        steps.reverse();
        Violation { steps, fault, cause: cause.into(), value: self.value.clone() }
    }
}

#[derive(Default)]
struct Violations(Vec<Violation>);

impl Violations {
    fn unless(&mut self, holds: bool, at: &At, fault: Fault, cause: &str) {
        self.0.extend((!holds).then(|| at.violation(fault, cause)));
    }

    fn require(&mut self, at: &At, keys: &[&str]) {
        keys.iter()
            .map(|key| at.key(key))
            .for_each(|at| self.unless(!at.is_empty(), &at, Fault::Missing, "is required"));
    }

    /// Text that is there must pass the test.
    fn text(&mut self, at: &At, test: impl Fn(&str) -> bool, expected: &str) {
        if !text(at.value).is_empty() && !test(text(at.value)) {
            self.0.push(at.violation(Fault::WrongValue, format!("must be {expected}")));
        }
    }

    fn one_of(&mut self, at: &At, allowed: &[&str]) {
        if !text(at.value).is_empty() && !allowed.contains(&text(at.value)) {
            self.0.push(at.violation(Fault::WrongValue, format!("must be one of {}", allowed.join(", "))));
        }
    }

    fn port(&mut self, at: &At) {
        match at.value.as_i64() {
            Some(number) if number != 0 => {
                self.unless((1..=65535).contains(&number), at, Fault::WrongValue, "must be from 1 to 65535")
            }
            Some(_) => self.0.push(at.violation(Fault::Missing, "is required")),
            None => self.unless(!at.is_empty(), at, Fault::Missing, "is required"),
        }
    }

    fn unique(&mut self, list: &At, key: &str) {
        let mut seen = std::collections::HashSet::new();
        for item in list.items() {
            let at = item.key(key);
            self.unless(
                at.is_empty() || seen.insert(text(&items(list.value)[item.index()][key])),
                &at,
                Fault::Inconsistent,
                "is used twice",
            );
        }
    }

    fn labels(&mut self, labels: &At) {
        for (key, value) in labels.entries() {
            self.unless(names::is_label_key(key), &value, Fault::WrongValue, "has a key that is not valid");
            self.text(&value, names::is_label_value, "at most 63 letters, digits, `-`, `_` and `.`");
        }
    }
}

impl At<'_> {
    fn index(&self) -> usize {
        if let Step::Index(index) = self.step { index } else { 0 }
    }
}

/// The dotted path of the pod template in a built-in workload. A pod is its own.
pub(crate) fn template_path(kind: &str) -> &'static str {
    match kind {
        "Pod" => "",
        "PodTemplate" => "template",
        "CronJob" => "spec.jobTemplate.spec.template",
        _ => "spec.template",
    }
}

pub(crate) fn is_served(api_version: &str, kind: &str) -> bool {
    let (group, version) = split_api_version(api_version);
    let is_known = built_in_kinds().any(|known| known.group == group && known.kind == kind);
    let is_unlisted_core =
        api_version == "v1" && (["Binding", "Event", "List"].contains(&kind) || is_openshift_alias(kind));
    if is_known { apis::versions_of(group).contains(&version) } else { group.contains('.') || is_unlisted_core }
}

/// OpenShift's clients still accept these kinds in `v1`.
fn is_openshift_alias(kind: &str) -> bool {
    ["BuildConfig", "DeploymentConfig", "ImageStream", "Route", "SecurityContextConstraints", "Template"]
        .contains(&kind)
}

/// Of an object that is not built in, only the metadata is looked at.
pub(crate) fn violations(object: &Json) -> Vec<Violation> {
    let (root, mut found) = (At::root(object), Violations::default());
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    if api_version.is_empty() || kind.is_empty() {
        let key = if kind.is_empty() { "kind" } else { "apiVersion" };
        return vec![root.key(key).violation(Fault::Inconsistent, "is missing")];
    }
    if !is_served(api_version, kind) {
        let cause = format!("{api_version} is not one in which Kubernetes {} serves {kind}", apis::KUBERNETES_VERSION);
        return vec![root.key("apiVersion").violation(Fault::Unserved, cause)];
    }
    let group = split_api_version(api_version).0;
    let built_in_kind = if apis::is_built_in_group(group) { kind } else { "" };
    let unknown = match typed::unknown_fields(&root, built_in_kind, api_version) {
        Ok(unknown) => unknown,
        Err(wrong_type) => return vec![*wrong_type],
    };
    kinds::check_metadata(&root, built_in_kind, &mut found);
    kinds::check(&root, built_in_kind, &mut found);
    // A required field that is misspelt or out of place is one defect, and the refusal is the graver half of it.
    let is_told = |stray: &Violation| {
        let key = stray.keys().next_back().unwrap_or_default();
        let missing = || found.0.iter().filter(|other| other.fault == Fault::Missing);
        missing().any(|other| stray.steps.starts_with(&other.steps))
            || closest(key, missing().filter_map(|other| other.keys().next_back())).is_some()
    };
    let unknown = Vec::from_iter(unknown.into_iter().filter(|stray| !is_told(stray)));
    [found.0, unknown].concat()
}
