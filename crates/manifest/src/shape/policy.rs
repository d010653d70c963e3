//! `WorkloadPolicy`: what an administrator sets, requires and denies for the pods of some namespaces.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::ShapeError;
use super::fields::{NAMESPACES, POLICY_SPEC, PRIVILEGED};
use super::glob;
use super::merge::SIDES;
use super::overrides::{Layer, PodOverrides};
use super::quantity::Quantity;
use super::schema::{FieldError, FieldPath, Schema};
use super::workload::Workload;
use crate::Selector;
use crate::json::{items, text};
use crate::names::is_subdomain;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    name: String,
    pub(super) namespaces: Namespaces,
    /// Why they cannot be read, for a policy that is broken.
    rules: Result<Rules, String>,
    /// For the stand-in of the cluster's policies, why those cannot be read.
    unread: Option<String>,
}

/// A namespace is governed if a pattern or the selector takes it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Namespaces {
    pub patterns: Vec<String>,
    pub selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Rules {
    covers_all_pods: bool,
    set: PodOverrides,
    required_limits: Vec<String>,
    required_requests: Vec<String>,
    denied: Vec<String>,
}

const DOCUMENT: Schema = Schema::Object(
    &[
        ("apiVersion", Schema::OneOf(&[Policy::API_VERSION])),
        ("kind", Schema::OneOf(&[Policy::KIND])),
        ("metadata", Schema::Any),
        ("spec", POLICY_SPEC),
        ("status", Schema::Any),
    ],
    &["apiVersion", "kind", "metadata", "spec"],
);

impl Policy {
    pub const API_VERSION: &str = "opwright.dev/v1alpha1";
    pub const KIND: &str = "WorkloadPolicy";

    pub fn from_json(document: &Json) -> Result<Self, FieldError> {
        let name = text(&document["metadata"]["name"]);
        let root = FieldPath::in_document(format!("{} {name}", Self::KIND).trim_end().to_owned());
        let spec = &DOCUMENT.read(document, &root)?["spec"];
        if !is_subdomain(name) {
            return Err(root.key("metadata").key("name").error("expected a valid object name"));
        }
        let path = root.key("spec");
        refuse_empty(&document["spec"], &path)?;
        let rules = Rules {
            covers_all_pods: spec["scope"] == "AllPods",
            set: PodOverrides::read(&spec["set"], &path.key("set"))?,
            required_limits: texts(&spec["require"]["limits"]),
            required_requests: texts(&spec["require"]["requests"]),
            denied: texts(&spec["denyOverrides"]),
        };
        Ok(Self { name: name.to_owned(), namespaces: Namespaces::read(spec, &path)?, rules: Ok(rules), unread: None })
    }

    /// Stands in for a policy that `from_json` refused, so that enforcement does not lapse: no pod may change
    /// in the namespaces that it names, or in any if those cannot be read either.
    pub fn broken(document: &Json, error: &FieldError) -> Self {
        Self {
            name: text(&document["metadata"]["name"]).to_owned(),
            namespaces: Namespaces::read(&document["spec"], &FieldPath::default())
                .unwrap_or_else(|_| Namespaces::everywhere()),
            rules: Err(error.to_string()),
            unread: None,
        }
    }

    /// Stands in for policies that may exist and cannot be read. It denies whatever would give a pod privilege.
    pub fn unread(cause: String) -> Self {
        let rules = Rules { denied: PRIVILEGED.map(str::to_owned).into(), ..Rules::default() };
        Self { name: String::new(), namespaces: Namespaces::everywhere(), rules: Ok(rules), unread: Some(cause) }
    }

    pub fn is_unread(&self) -> bool {
        self.unread.is_some()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_broken(&self) -> bool {
        self.rules.is_err()
    }

    /// Whether it is to hold at admission, for pods that anybody makes.
    pub fn covers_all_pods(&self) -> bool {
        self.rules.as_ref().is_ok_and(|rules| rules.covers_all_pods)
    }

    /// Policies apply in this order. Admission has the last word on a pod, so those that hold there come last.
    pub(super) fn rank(&self) -> (bool, &str) {
        (self.covers_all_pods(), &self.name)
    }

    /// The namespaces that it governs, if it names each of them in full.
    pub fn named_namespaces(&self) -> Option<&[String]> {
        let Namespaces { patterns, selector } = &self.namespaces;
        (selector.is_none() && !patterns.iter().any(|pattern| pattern.contains(['*', '?']))).then_some(patterns)
    }

    pub fn needs_namespace_labels(&self) -> bool {
        self.namespaces.selector.as_ref().is_some_and(|selector| !selector.is_empty())
    }

    pub fn governs(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        self.namespaces.patterns.iter().any(|pattern| glob::matches(pattern, namespace))
            || self.namespaces.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub(super) fn effect(&self) -> Json {
        match &self.rules {
            Ok(rules) => json!([rules.set.digest(), rules.required_limits, rules.required_requests, rules.denied]),
            Err(cause) => json!(cause),
        }
    }

    pub(super) fn layers(&self) -> Result<&[Layer], ShapeError> {
        Ok(self.rules()?.set.layers())
    }

    pub(super) fn denied(&self) -> Result<&[String], ShapeError> {
        Ok(&self.rules()?.denied)
    }

    /// Refuses a layer of a resource's own overrides if it sets what this policy denies.
    pub(super) fn permit(&self, layer: &Layer) -> Result<(), ShapeError> {
        let is_set = |field: &&String| field.split('.').try_fold(&layer.fields, |value, key| value.get(key)).is_some();
        let Some(field) = self.denied()?.iter().find(is_set) else { return Ok(()) };
        let path = field.split('.').fold(layer.path.clone(), |path, key| path.key(key));
        Err(path.error(self.denial("this override")).into())
    }

    pub(super) fn denial(&self, what: &str) -> String {
        match &self.unread {
            None => format!("{} {} denies {what}", Self::KIND, self.name),
            Some(cause) => {
                format!("{what} is refused while {} objects cannot be read, as one may deny it: {cause}", Self::KIND)
            }
        }
    }

    /// The side and the resource of each amount that it requires.
    pub(super) fn required(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let sides = self
            .rules
            .iter()
            .flat_map(|rules| SIDES.into_iter().zip([&rules.required_limits, &rules.required_requests]));
        sides.flat_map(|(side, resources)| resources.iter().map(move |resource| (side, resource.as_str())))
    }

    /// An amount of the pod as a whole, in `of_pod`, serves each of its containers.
    pub(super) fn check_required(
        &self,
        workload: &Workload,
        of_pod: &Json,
        container: &Json,
    ) -> Result<(), ShapeError> {
        self.rules()?;
        let amounts = |side: &'static str, resource| {
            [of_pod, &container["resources"]]
                .map(|resources| Quantity::of(&resources[side][resource]))
                .into_iter()
                .flatten()
        };
        let lacking = self.required().find_map(|(side, resource)| match side {
            // A limit of zero is no limit.
            "limits" => amounts(side, resource).all(Quantity::is_zero).then_some(("a limit", resource)),
            _ => SIDES.iter().all(|side| amounts(side, resource).next().is_none()).then_some(("a request", resource)),
        });
        match lacking {
            None => Ok(()),
            Some((what, resource)) => Err(ShapeError::Missing {
                policy: self.name.clone(),
                what,
                resource: resource.to_owned(),
                container: text(&container["name"]).to_owned(),
                workload: workload.to_string(),
            }),
        }
    }

    fn rules(&self) -> Result<&Rules, ShapeError> {
        self.rules.as_ref().map_err(|cause| ShapeError::BrokenPolicy(cause.clone()))
    }
}

impl Namespaces {
    fn everywhere() -> Self {
        Self { patterns: vec!["*".to_owned()], selector: None }
    }

    fn read(spec: &Json, path: &FieldPath) -> Result<Self, FieldError> {
        let patterns = match &spec["namespaces"] {
            Json::Null => Vec::new(),
            patterns => texts(&NAMESPACES.read(patterns, &path.key("namespaces"))?),
        };
        let selector = Option::deserialize(&spec["namespaceSelector"])
            .map_err(|cause| path.key("namespaceSelector").error(cause.to_string()))?;
        if patterns.is_empty() && selector.is_none() {
            return Err(path.error("expected `namespaces` or `namespaceSelector`; `namespaces: [\"*\"]` governs all"));
        }
        Ok(Self { patterns, selector })
    }
}

/// A key without a value would drop a rule, or select everything. Only within `set` may a null ask for a removal.
fn refuse_empty(value: &Json, path: &FieldPath) -> Result<(), FieldError> {
    if value.is_null() {
        return Err(path.error("it is empty; give it a value, or remove the key"));
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        if key != "set" || field.is_null() {
            refuse_empty(field, &path.key(key))?;
        }
    }
    for (index, entry) in items(&value["set"]["workloads"]).iter().enumerate() {
        let path = path.key("set").key("workloads").index(index).key("match");
        entry.get("match").map_or(Ok(()), |selects| refuse_empty(selects, &path))?;
    }
    Ok(())
}

/// Sorted, since their order has no effect.
fn texts(list: &Json) -> Vec<String> {
    let mut texts: Vec<_> = items(list).iter().map(|item| text(item).to_owned()).collect();
    texts.sort();
    texts
}
