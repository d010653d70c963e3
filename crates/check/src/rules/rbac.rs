//! `missing-rbac`: what an operator is granted, and what of its needs that leaves out.

use std::collections::{BTreeMap, BTreeSet};

use opwright_manifest::{items, text};
use opwright_project::Document;
use opwright_project::rights::{Right, Rights, Target};
use serde_json::json;

use crate::input::{Layout, Unit, is_masked};
use crate::{Finding, Json, Place, Report, Rule, listed};

pub(crate) const OPENSHIFT_GROUPS: &str = ".openshift.io";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The rights that one way of installing the operator gives it.
pub(crate) struct Grants {
    /// In some namespace, or in all.
    pub anywhere: Rights,
    cluster_wide: Rights,
    /// The largest list of rules.
    place: Place,
}

/// Rights that are needed for one reason.
pub(crate) struct Need {
    pub group: String,
    pub resource: String,
    pub verbs: Vec<String>,
    pub is_cluster_scoped: bool,
    /// Completes "which it needs".
    pub reason: String,
    pub trigger: Option<Json>,
    /// Tasks ask for OpenShift's kinds only where those are served.
    pub is_for_openshift_only: bool,
    /// For a right that is only passed on: the resource of roles, and the verbs on it that will do instead.
    pub instead: Option<(String, &'static [&'static str])>,
}

impl Need {
    pub fn new(group: &str, resource: &str, verbs: &[&str], reason: impl Into<String>) -> Self {
        let is_cluster_scoped = opwright_manifest::built_in_kinds().any(|known| {
            !known.namespaced && known.group == group && opwright_manifest::plural_of(known.kind) == resource
        });
        let verbs = verbs.iter().map(|&verb| verb.to_owned()).collect();
        Self {
            group: group.into(),
            resource: resource.into(),
            verbs,
            is_cluster_scoped,
            reason: reason.into(),
            trigger: None,
            is_for_openshift_only: false,
            instead: None,
        }
    }
}

impl Grants {
    /// From the roles that are bound to a service account. `None` if there are none, or if one is defined elsewhere.
    pub fn of_manifests(unit: &Unit) -> Option<Self> {
        let is_source = |document: &&Document| {
            !document.file.ancestors().skip(1).take(2).any(|folder| folder.ends_with("bundle"))
                || unit.root.ends_with("bundle")
        };
        let of_kinds = |kinds: [&'static str; 2]| {
            unit.documents.iter().filter(is_source).filter(move |document| kinds.contains(&document.kind()))
        };
        let roles: Vec<_> = of_kinds(["Role", "ClusterRole"]).collect();
        let is_open = |role: &&Document| {
            unit.may_hide(role, "rules") || unit.is_template(role) && is_masked(&role.object["rules"].to_string())
        };
        if roles.iter().any(is_open) {
            return None;
        }
        let is_for_pods = |binding: &&Document| {
            items(&binding.object["subjects"]).iter().any(|subject| subject["kind"] == "ServiceAccount")
        };
        let mut bound = Vec::new();
        for binding in of_kinds(["RoleBinding", "ClusterRoleBinding"]).filter(is_for_pods) {
            let name = text(&binding.object["roleRef"]["name"]);
            let before = bound.len();
            let named = roles.iter().filter(|role| role.name() == name);
            bound.extend(named.map(|role| (*role, binding.kind() == "ClusterRoleBinding")));
            let is_unknown = bound.len() == before && ["cluster-admin", "admin", "edit", "view"].contains(&name);
            if is_unknown || bound[before..].iter().any(|(role, _)| role.object["aggregationRule"].is_object()) {
                return None;
            }
        }
        // A project may leave its bindings to whatever installs it.
        if bound.is_empty() && unit.layout == Layout::Project {
            let is_for_people = |name: &str| ["editor", "viewer", "admin"].iter().any(|word| name.contains(word));
            let own = roles.iter().filter(|role| !is_for_people(role.name()));
            bound.extend(own.map(|role| (*role, role.kind() == "ClusterRole")));
        }
        let (largest, _) = bound
            .iter()
            .rev()
            .max_by_key(|(role, _)| (role.name().contains("manager"), items(&role.object["rules"]).len()))?;
        let mut grants = Self::new(Place::of(largest, "rules"));
        bound.iter().for_each(|(role, is_cluster_wide)| grants.add(items(&role.object["rules"]), *is_cluster_wide));
        // A patch may add a rule, or a list of them, to any role.
        grants.add(&unit.patch_values, true);
        unit.patch_values.iter().for_each(|value| grants.add(items(value), true));
        Some(grants)
    }

    pub fn of_bundle(bundle: &Document) -> Option<Self> {
        let install = &bundle.object["spec"]["install"]["spec"];
        let first = ["clusterPermissions", "permissions"].into_iter().find(|key| !items(&install[key]).is_empty())?;
        let mut grants = Self::new(Place::of(bundle, &format!("spec.install.spec.{first}")));
        // OLM turns the latter into cluster roles for an operator that serves all namespaces.
        for permission in ["clusterPermissions", "permissions"].iter().flat_map(|key| items(&install[key])) {
            grants.add(items(&permission["rules"]), true);
        }
        Some(grants)
    }

    fn new(place: Place) -> Self {
        Self { anywhere: Rights::default(), cluster_wide: Rights::default(), place }
    }

    fn add(&mut self, rules: &[Json], is_cluster_wide: bool) {
        for mut right in Rights::from_rules(rules) {
            // Names depend on the resource, so a right on some name is taken to be on the one that is needed.
            if let Target::Objects { name, .. } = &mut right.target
                && !["create", "list"].contains(&right.verb.as_str())
            {
                *name = None;
            }
            self.cluster_wide.extend(is_cluster_wide.then(|| right.clone()));
            self.anywhere.extend([right]);
        }
    }

    /// Whether it can give other service accounts rights that it lacks itself.
    pub fn can_escalate(&self) -> bool {
        ["roles", "clusterroles"]
            .iter()
            .any(|roles| lacking(&self.anywhere, RBAC_GROUP, roles, &["escalate", "bind"]).len() < 2)
    }

    /// Kubernetes lets nobody grant a right that they lack. One finding covers all such rights.
    fn report_grants<'n>(&self, needs: impl Iterator<Item = &'n Need>, report: &mut Report) {
        let is_lacking = |need: &&Need| {
            need.verbs.iter().any(|verb| !lacking(&self.anywhere, &need.group, &need.resource, &[verb]).is_empty())
        };
        let lacked: Vec<_> = needs.filter(is_lacking).collect();
        let Some(first) = lacked.first() else { return };
        let rights: BTreeSet<_> = lacked
            .iter()
            .map(|need| format!("{} {}", need.verbs.concat(), qualified(&need.group, &need.resource)))
            .collect();
        let message = format!("the operator may not {}, which it needs {}", listed(rights), first.reason);
        let finding =
            Rule::MissingRbac.error(self.place.clone(), message, "give it every right that those roles grant");
        report.add(Finding { resource: first.trigger.clone(), ..finding });
    }

    /// One finding for each resource, under the first reason for which it is needed.
    pub fn report_lacking(&self, needs: &[Need], report: &mut Report) {
        let mut gaps: BTreeMap<(&str, &str), (&Need, Vec<&str>)> = BTreeMap::new();
        let is_excused =
            |(roles, verbs): &(String, &[&str])| lacking(&self.anywhere, RBAC_GROUP, roles, verbs).is_empty();
        // An installation without any right on OpenShift's APIs is meant for clusters that lack them.
        let is_for_openshift = self.anywhere.iter().any(|right| right.to_string().contains(OPENSHIFT_GROUPS));
        let needs = needs.iter().filter(|need| is_for_openshift || !need.is_for_openshift_only);
        let (grants, own): (Vec<_>, Vec<_>) = needs.partition(|need| need.instead.is_some());
        self.report_grants(grants.into_iter().filter(|need| !need.instead.iter().any(is_excused)), report);
        for need in own {
            let rights = if need.is_cluster_scoped { &self.cluster_wide } else { &self.anywhere };
            let verbs: Vec<_> = need.verbs.iter().map(String::as_str).collect();
            for verb in lacking(rights, &need.group, &need.resource, &verbs) {
                let (_, known) = gaps.entry((&need.group, &need.resource)).or_insert((need, Vec::new()));
                known.extend((!known.contains(&verb)).then_some(verb));
            }
        }
        for ((group, resource), (need, verbs)) in gaps {
            let message = format!(
                "the operator may not {} {}, which it needs {}",
                listed(&verbs),
                qualified(group, resource),
                need.reason
            );
            let finding = Rule::MissingRbac.error(self.place.clone(), message, mend(group, resource, &verbs));
            report.add(Finding { resource: need.trigger.clone(), ..finding });
        }
    }
}

pub(crate) fn qualified(group: &str, resource: &str) -> String {
    if group.is_empty() { resource.to_owned() } else { format!("{resource}.{group}") }
}

/// Those of the verbs that the rights do not give on every object of the resource.
pub(crate) fn lacking<'v>(rights: &Rights, group: &str, resource: &str, verbs: &[&'v str]) -> Vec<&'v str> {
    let target = Target::Objects { group: group.into(), resource: resource.into(), name: None };
    verbs.iter().copied().filter(|&verb| !rights.covers(&Right { target: target.clone(), verb: verb.into() })).collect()
}

pub(crate) fn mend(group: &str, resource: &str, verbs: &[&str]) -> String {
    format!("add the rule {}", json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}))
}
