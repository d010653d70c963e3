//! What a chart can do under any of its switches.

use std::collections::{BTreeMap, BTreeSet};

use opwright_chart::{Chart, Tape};
use opwright_manifest::{ObjectId, items, objects_of, text};
use opwright_operator::watches::Watch;

use super::scan::{self, UNKNOWN};
use super::{RBAC, Right, Rights, Target};
use crate::trial::{self, RELEASE_NAME, RELEASE_NAMESPACE};
use crate::{Json, Project};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub plural: String,
    pub namespaced: bool,
}

impl Definition {
    pub(super) fn of(crd: &Json) -> Option<(GroupKind, Self)> {
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        let definition = Self { plural: names["plural"].as_str()?.to_owned(), namespaced: spec["scope"] != "Cluster" };
        Some((GroupKind::new(spec["group"].as_str()?, names["kind"].as_str()?), definition))
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    pub kinds: BTreeSet<GroupKind>,
    pub lookups: BTreeSet<GroupKind>,
    /// What its Roles grant. Kubernetes lets nobody grant a right that they lack.
    pub granted_in_namespace: Rights,
    pub granted_in_cluster: Rights,
    /// Roles that it binds without making them: the kind of the binding, and the kind and name of the role.
    pub foreign_roles: BTreeSet<(String, String, String)>,
    pub aggregates_roles: bool,
    /// The CRDs among its templates.
    pub templated: BTreeMap<GroupKind, Definition>,
    /// The CRDs in its `crds/` folders.
    pub installed: BTreeMap<GroupKind, Definition>,
    /// Why the survey may have missed something.
    pub gaps: Vec<String>,
}

impl Survey {
    /// Reads the templates' text, and renders the defaults and the samples.
    pub fn of(project: &Project, watch: &Watch) -> Self {
        let mut survey = Self::default();
        survey.scan(&watch.chart);
        let samples = project.samples_of(watch).map(Some).chain([None]);
        let starts = samples.map(|sample| trial::values_of(watch, sample));
        let (trials, failures): (Vec<_>, Vec<_>) =
            starts.map(|values| trial::render(&watch.chart, &values, &mut Tape::default())).partition(Result::is_ok);
        if let (true, Some(Err(error))) = (trials.is_empty(), failures.first()) {
            survey.gaps.push(format!("it renders with neither a sample nor its defaults ({error})"));
        }
        for trial in trials.into_iter().flatten() {
            survey.add(&trial.objects);
            survey.lookups.extend(trial.lookups.iter().map(|id| GroupKind::new(&id.group, &id.kind)));
        }
        survey
    }

    fn scan(&mut self, chart: &Chart) {
        let mut outlines = Vec::new();
        for (path, content) in chart.texts() {
            let content = String::from_utf8_lossy(content);
            if path.starts_with("templates/") && !path.ends_with("NOTES.txt") {
                outlines.extend(scan::objects(&content));
            } else if path.starts_with("crds/") {
                self.installed.extend(objects_of(&content).iter().flatten().filter_map(Definition::of));
            }
            self.lookups.extend(path.starts_with("templates/").then(|| scan::lookups(&content)).into_iter().flatten());
        }
        self.add(&outlines);
        chart.subcharts().iter().for_each(|subchart| self.scan(subchart));
    }

    /// Takes in the objects of one render.
    fn add(&mut self, objects: &[Json]) {
        let ids: Vec<_> = objects.iter().map(ObjectId::of).collect();
        for (object, id) in objects.iter().zip(&ids).filter(|(_, id)| !id.kind.is_empty()) {
            self.kinds.insert(GroupKind::new(&id.group, &id.kind));
            match (id.group.as_str(), id.kind.as_str()) {
                (RBAC, "Role") => self.granted_in_namespace.extend(granted_by(object)),
                (RBAC, "ClusterRole") => {
                    self.granted_in_cluster.extend(granted_by(object));
                    self.aggregates_roles |= object["aggregationRule"].is_object();
                }
                (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
                    let (kind, name) = (text(&object["roleRef"]["kind"]), text(&object["roleRef"]["name"]));
                    let is_own = ids.iter().any(|role| role.is(RBAC, kind) && role.name == name);
                    if ["Role", "ClusterRole"].contains(&kind) && !is_own && !name.is_empty() && !varies(name) {
                        self.foreign_roles.insert((id.kind.clone(), kind.to_owned(), name.to_owned()));
                    }
                }
                _ if id.is_crd() => self.templated.extend(Definition::of(object)),
                _ => {}
            }
        }
    }
}

fn varies(word: &str) -> bool {
    [RELEASE_NAME, RELEASE_NAMESPACE, UNKNOWN].iter().any(|part| word.contains(part))
}

/// The objects that a rule names are usually named after the release, so the operator needs the right on all of them.
fn granted_by(role: &Json) -> impl Iterator<Item = Right> {
    Rights::from_rules(items(&role["rules"])).into_iter().filter_map(|mut right| {
        let is_known = match &mut right.target {
            Target::Objects { group, resource, name } => {
                name.take_if(|name| varies(name));
                !varies(group) && !varies(resource)
            }
            Target::Url(url) => !varies(url),
        };
        (is_known && !varies(&right.verb)).then_some(right)
    })
}
