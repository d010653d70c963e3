//! What a chart can do under any of its switches.

use std::collections::{BTreeMap, BTreeSet};

use opwright_chart::Chart;
use opwright_explore::{MADE_UP, Options, RELEASE_NAME, RELEASE_NAMESPACE, Subject, Trial, explore};
use opwright_manifest::{Matcher, ObjectId, items, objects_of, split_api_version, text};
use opwright_manifest::{ObjectRule, Ownership, Rules};
use opwright_watches::Watch;

use super::scan::{self, UNKNOWN};
use super::{RBAC, Right, Rights, Target};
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
    /// Kinds of which it writes to objects that are somebody else's.
    pub borrowed: BTreeSet<GroupKind>,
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
    /// The other kinds in those folders, which are only ever created.
    pub created: BTreeSet<GroupKind>,
    /// Why the survey may have missed something.
    pub gaps: Vec<String>,
}

impl Survey {
    /// Reads the templates' text, and renders the chart under each setting that can be found.
    pub fn of(project: &Project, watch: &Watch) -> Self {
        let mut survey = Self::default();
        survey.scan(&watch.chart, &watch.rules);
        let specs =
            project.samples_of(watch).map(|sample| sample.object["spec"].as_object().cloned().unwrap_or_default());
        let samples: Vec<_> = specs.collect();
        let (schema, extras) = (project.spec_schema_of(watch), &project.extras_of(watch));
        let subject =
            Subject { chart: &watch.chart, samples: &samples, schema, overrides: &watch.override_values, extras };
        let mut has_rendered = false;
        let exploration = explore(&subject, &Options::default(), &mut |trial, parent| {
            has_rendered |= trial.errors.is_empty();
            survey.add_trial(trial, parent, &watch.rules);
        });
        if !has_rendered {
            survey.gaps.push("no setting was found with which it renders".to_owned());
        } else if exploration.is_cut_short {
            survey.gaps.push(format!("only {} of its settings were tried", exploration.trials));
        }
        survey
    }

    fn add_trial(&mut self, trial: &Trial, parent: Option<&Trial>, rules: &Rules) {
        for object in trial.new_objects(parent).filter(|object| !object.is_crd_file) {
            let ownership = rules.handling(&ObjectId::of(&object.json), &object.template).ownership;
            self.add(&object.json, ownership == Ownership::Borrowed, trial.objects.iter().map(|object| &object.json));
        }
        let lookups = trial.lookups.iter();
        self.lookups.extend(lookups.map(|(api_version, kind)| GroupKind::new(split_api_version(api_version).0, kind)));
    }

    fn scan(&mut self, chart: &Chart, rules: &Rules) {
        let mut outlines = Vec::new();
        for (path, content) in chart.texts() {
            let content = String::from_utf8_lossy(content);
            if path.starts_with("templates/") && !path.ends_with("NOTES.txt") {
                let source = format!("{}/{path}", chart.name());
                let with_doubt = |outline: Json| (may_be_borrowed(&outline, &source, rules), outline);
                outlines.extend(scan::objects(&content).into_iter().map(with_doubt));
            } else if path.starts_with("crds/") {
                self.add_crd_file(&objects_of(&content).unwrap_or_default());
            }
            self.lookups.extend(path.starts_with("templates/").then(|| scan::lookups(&content)).into_iter().flatten());
        }
        for (is_borrowed, outline) in &outlines {
            self.add(outline, *is_borrowed, outlines.iter().map(|(_, outline)| outline));
        }
        chart.subcharts().iter().for_each(|subchart| self.scan(subchart, rules));
    }

    fn add_crd_file(&mut self, objects: &[Json]) {
        for object in objects {
            let id = ObjectId::of(object);
            match Definition::of(object) {
                Some(definition) => self.installed.extend([definition]),
                None if id.kind.is_empty() => {}
                None => {
                    self.add_content(&id, object, objects.iter());
                    self.created.insert(GroupKind::new(&id.group, &id.kind));
                }
            }
        }
    }

    /// `beside` are the objects of the same render.
    fn add<'a>(&mut self, object: &Json, is_borrowed: bool, beside: impl Iterator<Item = &'a Json>) {
        let id = ObjectId::of(object);
        if !is_unknown(&id.group) && !is_unknown(&id.kind) {
            self.add_content(&id, object, beside);
            if is_borrowed { &mut self.borrowed } else { &mut self.kinds }.insert(GroupKind::new(&id.group, &id.kind));
        }
    }

    /// Notes what the object grants, binds or defines.
    fn add_content<'a>(&mut self, id: &ObjectId, object: &Json, mut beside: impl Iterator<Item = &'a Json>) {
        match (id.group.as_str(), id.kind.as_str()) {
            (RBAC, "Role") => self.granted_in_namespace.extend(granted_by(object)),
            (RBAC, "ClusterRole") => {
                self.granted_in_cluster.extend(granted_by(object));
                // That takes the widest right there is, so a selector that was only made up does not count.
                let selectors = &object["aggregationRule"]["clusterRoleSelectors"];
                self.aggregates_roles |= selectors.is_array() && !is_unknown(&selectors.to_string());
            }
            (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
                let (kind, name) = (text(&object["roleRef"]["kind"]), text(&object["roleRef"]["name"]));
                let is_own = name.contains(RELEASE_NAME)
                    || beside.any(|role| role["kind"] == kind && role["metadata"]["name"] == name);
                if ["Role", "ClusterRole"].contains(&kind) && !is_own && !name.is_empty() && !is_unknown(name) {
                    self.foreign_roles.insert((id.kind.clone(), kind.to_owned(), name.to_owned()));
                }
            }
            _ if id.is_crd() => self.templated.extend(Definition::of(object)),
            _ => {}
        }
    }
}

/// An outline has no name, so where a rule goes by name it takes a render to show an object that is not borrowed.
fn may_be_borrowed(outline: &Json, source: &str, rules: &Rules) -> bool {
    let matches =
        |rule: &ObjectRule| Matcher { name: None, ..rule.matcher.clone() }.matches(&ObjectId::of(outline), source);
    rules.objects.iter().any(|rule| rule.ownership == Some(Ownership::Borrowed) && matches(rule))
}

/// Whether the word stands for something that only a resource can say.
fn is_unknown(word: &str) -> bool {
    [MADE_UP, UNKNOWN].iter().any(|part| word.to_ascii_lowercase().contains(part))
}

/// The objects that a rule names are usually named after the release, so the operator needs the right on all of them.
fn granted_by(role: &Json) -> impl Iterator<Item = Right> {
    Rights::from_rules(items(&role["rules"])).into_iter().filter_map(|mut right| {
        let is_known = match &mut right.target {
            Target::Objects { group, resource, name } => {
                name.take_if(|name| {
                    is_unknown(name) || name.contains(RELEASE_NAME) || name.contains(RELEASE_NAMESPACE)
                });
                !is_unknown(group) && !is_unknown(resource)
            }
            Target::Url(url) => !is_unknown(url),
        };
        (is_known && !is_unknown(&right.verb)).then_some(right)
    })
}
