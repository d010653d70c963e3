//! Derives the rights that an operator needs from what its charts can do.

pub(crate) mod granted;
mod scan;
mod set;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use opwright_manifest::Access;
use opwright_manifest::{built_in_kinds, items, plural_of};
use opwright_watches::{Selection, Watch};

pub use set::{Right, Rights, Target};
pub use survey::{Definition, GroupKind, Survey};

use crate::Project;
use crate::project::{EXTRA_ROLE_FILE, manager_container};

pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";

/// What is read is also watched.
pub const READ: [&str; 3] = ["get", "list", "watch"];
/// `update` is for the objects that a resource asks to have replaced whole.
pub const MANAGE: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];
/// For a watched kind, and for objects that are only borrowed.
pub const WATCHED: [&str; 4] = ["get", "list", "patch", "watch"];
/// On Secrets, which hold the records of releases.
pub const RECORDS: [&str; 6] = ["create", "delete", "get", "list", "patch", "watch"];

#[derive(Debug, Default)]
pub struct Needs {
    /// Without one of these, some resource cannot be served.
    pub essential: Rights,
    /// Those of `essential` that it only passes on in the roles of its charts.
    pub passed_on: Rights,
    /// Without these, the operator goes without a feature.
    pub optional: Rights,
    /// For the operator's own namespace alone.
    pub at_home: Rights,
    /// Rights that deserve a second look, and reasons why some may be missing.
    pub warnings: Vec<String>,
}

impl Needs {
    /// The rights in every namespace. Those for the lease are [`for_lease`].
    pub fn of(project: &Project) -> Self {
        let mut needs = Self { optional: for_features(), ..Self::default() };
        if project.ansible.is_empty() || !project.watches.is_empty() || !project.builtins.is_empty() {
            needs.essential.allow("", "secrets", &RECORDS);
        }
        needs.add_ansible(project);
        for watch in &project.watches {
            let survey = Survey::of(project, watch);
            let kinds = Kinds::of(project, &survey);
            needs.add_watched_kind(&watch.selection(), &kinds);
            for need in &watch.needs {
                let plural = kinds.definition(&GroupKind::new(&need.group, &need.kind)).plural;
                needs.essential.allow(&need.group, &plural, &READ);
            }
            needs.add_children(watch, &survey, &kinds);
            needs.add_grants(watch, &survey);
            let gaps = survey.gaps.iter().map(|gap| format!("may need rights that {EXTRA_ROLE_FILE} must add: {gap}"));
            gaps.for_each(|gap| needs.warn(watch, &gap));
        }
        needs.add_storage_migration(project);
        let of_roles = project.ansible.iter().map(|watch| &watch.cluster_operator);
        if project.watches.iter().map(|watch| &watch.cluster_operator).chain(of_roles).any(Option::is_some) {
            needs.add_cluster_operator();
        }
        for role in &project.extra_roles {
            needs.essential.extend(Rights::from_rules(items(&role.object["rules"])));
        }
        let granted = std::mem::take(&mut needs.passed_on);
        needs.passed_on.extend(needs.essential.missing(&granted).into_iter().cloned());
        needs.essential.extend(granted);
        needs
    }

    pub(crate) fn add_cluster_operator(&mut self) {
        self.optional.allow("config.openshift.io", "clusteroperators", &["create", "list", "watch"]);
        self.optional.allow("config.openshift.io", "clusteroperators/status", &["patch"]);
    }

    /// With these an operator can change or refuse any request in the cluster, so they are never derived.
    pub(crate) fn add_admission_policies(&mut self) {
        for plural in [
            "mutatingadmissionpolicies",
            "mutatingadmissionpolicybindings",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
        ] {
            self.optional.allow("admissionregistration.k8s.io", plural, &MANAGE);
        }
    }

    pub fn all(&self) -> Rights {
        let mut all = self.essential.clone();
        all.extend(self.optional.clone());
        all
    }

    fn add_ansible(&mut self, project: &Project) {
        let kinds = Kinds(project.crds.iter().filter_map(|crd| Definition::of(&crd.object)).collect());
        project.ansible.iter().for_each(|watch| self.add_watched_kind(&watch.selection, &kinds));
        let stays_home = stays_home(project);
        for role in &project.written_roles {
            let rights = if stays_home && role.kind() == "Role" { &mut self.at_home } else { &mut self.essential };
            rights.extend(Rights::from_rules(items(&role.object["rules"])));
        }
        let has_roles =
            !project.written_roles.is_empty() || !project.extra_roles.is_empty() || project.built_manager().is_some();
        if !project.ansible.is_empty() && !has_roles {
            self.warnings
                .push(format!("the rights that Ansible's tasks need cannot be derived: put them in {EXTRA_ROLE_FILE}"));
        }
    }

    /// Once all resources are rewritten, the operator strikes the old versions from the CRD's `storedVersions`.
    fn add_storage_migration(&mut self, project: &Project) {
        let crds = project.selections().into_iter().filter_map(|watch| project.crd_for(&watch.group, &watch.kind));
        for crd in crds.filter(|crd| items(&crd.object["spec"]["versions"]).len() > 1) {
            self.optional.allow_named(
                "apiextensions.k8s.io",
                "customresourcedefinitions/status",
                crd.name(),
                &["patch"],
            );
        }
    }

    fn add_watched_kind(&mut self, watch: &Selection, kinds: &Kinds) {
        let plural = kinds.definition(&GroupKind::new(&watch.group, &watch.kind)).plural;
        self.essential.allow(&watch.group, &plural, &WATCHED);
        self.essential.allow(&watch.group, &format!("{plural}/status"), &["patch"]);
        // Some clusters ask for it before they accept an owner reference that blocks the owner's deletion.
        self.optional.allow(&watch.group, &format!("{plural}/finalizers"), &["update"]);
    }

    fn add_children(&mut self, watch: &Watch, survey: &Survey, kinds: &Kinds) {
        for (used, verbs, access) in [
            (&survey.kinds, &MANAGE[..], Access::Write),
            (&survey.borrowed, &WATCHED[..], Access::Write),
            (&survey.created, &["get", "create"][..], Access::Write),
            (&survey.lookups, &READ[..], Access::Read),
        ] {
            for kind in used.iter().filter(|kind| may_be_served(kind)) {
                let Definition { plural, namespaced } = kinds.definition(kind);
                if namespaced || watch.rules.reaches_beyond(&kind.group, &kind.kind, access) {
                    self.essential.allow(&kind.group, &plural, verbs);
                }
            }
        }
        if survey.kinds.contains(&GroupKind::new("apps", "StatefulSet")) {
            // A StatefulSet leaves a bad revision only once its stuck pod has been deleted.
            self.optional.allow("", "pods", &["list", "delete"]);
        }
        if !survey.installed.is_empty() {
            self.essential.allow("apiextensions.k8s.io", "customresourcedefinitions", &["create"]);
        }
        for (kind, definition) in &survey.installed {
            let name = format!("{}.{}", definition.plural, kind.group);
            self.optional.allow_named("apiextensions.k8s.io", "customresourcedefinitions", &name, &["patch"]);
        }
        // A CRD is deleted only once it is seen to have no instances.
        let makes_crds = watch.rules.reaches_beyond("apiextensions.k8s.io", "CustomResourceDefinition", Access::Write);
        for (kind, definition) in survey.templated.iter().filter(|_| makes_crds) {
            self.optional.allow(&kind.group, &definition.plural, &["list"]);
        }
    }

    fn add_grants(&mut self, watch: &Watch, survey: &Survey) {
        let reaches = |kind: &str| watch.rules.reaches_beyond(RBAC, kind, Access::Write);
        let mut granted = survey.granted_in_namespace.clone();
        granted.extend(survey.granted_in_cluster.iter().filter(|_| reaches("ClusterRole")).cloned());
        if let Some(wide) = granted.iter().find(|right| right.has_wildcard()) {
            self.warn(
                watch,
                &format!("grants rights with a wildcard, such as `{wide}`, so the operator gets them too"),
            );
        }
        self.passed_on.extend(granted);
        for (_, kind, name) in survey.foreign_roles.iter().filter(|(by, ..)| reaches(by) || by == "RoleBinding") {
            self.essential.allow_named(RBAC, &plural_of(kind), name, &["bind"]);
            if ["cluster-admin", "admin", "edit"].contains(&name.as_str()) {
                self.warn(watch, &format!("can bind the role {name}, so the operator may too"));
            }
        }
        if survey.aggregates_roles && reaches("ClusterRole") {
            self.essential.allow(RBAC, "clusterroles", &["bind", "escalate"]);
            self.warn(watch, "makes an aggregated ClusterRole, for which the operator must be able to grant any right");
        }
    }

    fn warn(&mut self, watch: &Watch, what: &str) {
        let warning = format!("the chart {} {what}", watch.chart.name());
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// Whether the project's own Deployment serves only its own namespace.
fn stays_home(project: &Project) -> bool {
    let mut variables = project.manager.iter().flat_map(|manager| items(&manager_container(manager)["env"]));
    variables.any(|variable| {
        variable["name"] == "WATCH_NAMESPACE" && variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace"
    })
}

/// The rights on the objects that the watch's chart may have put in a release. They are needed until those are gone.
pub fn for_objects(project: &Project, watch: &Watch) -> Rights {
    let whole = Survey::of(project, watch);
    let kinds = Kinds::of(project, &whole);
    let mut needs = Needs::default();
    needs.add_children(watch, &Survey { kinds: whole.kinds, borrowed: whole.borrowed, ..Survey::default() }, &kinds);
    needs.essential
}

/// The rights in the operator's own namespace, for leader election.
pub fn for_lease(name: &str) -> Rights {
    let mut rights = Rights::default();
    // A request to create has no name yet that a rule could match.
    rights.allow("coordination.k8s.io", "leases", &["create"]);
    rights.allow_named("coordination.k8s.io", "leases", name, &["get", "update"]);
    rights
}

fn for_features() -> Rights {
    let mut rights = Rights::default();
    rights.allow("", "events", &["create"]);
    // The annotation `opwright.dev/values-from`.
    rights.allow("", "configmaps", &READ);
    // Replicas are left to an autoscaler.
    rights.allow("autoscaling", "horizontalpodautoscalers", &["list", "watch"]);
    // A CRD that comes or goes changes what a chart sees, and whether there are policies.
    // Referenced values are checked against their kind's.
    rights.allow("apiextensions.k8s.io", "customresourcedefinitions", &READ);
    // Policies, which may select namespaces by their labels.
    rights.allow("opwright.dev", "workloadpolicies", &READ);
    rights.allow("opwright.dev", "workloadpolicies/status", &["patch"]);
    rights.allow("", "namespaces", &READ);
    // A policy's status names the pods that break it.
    rights.allow("", "pods", &["list", "watch"]);
    // `--metrics-require-rbac`.
    rights.allow("authentication.k8s.io", "tokenreviews", &["create"]);
    rights.allow("authorization.k8s.io", "subjectaccessreviews", &["create"]);
    rights
}

/// False for what Kubernetes has dropped from its own groups, and for documents that only look like objects.
fn may_be_served(GroupKind { group, kind }: &GroupKind) -> bool {
    let is_built_in = built_in_kinds().any(|known| known.group == group && known.kind == kind);
    let is_word = kind.starts_with(char::is_uppercase) && kind.chars().all(|letter| letter.is_ascii_alphanumeric());
    is_built_in || (is_word && group.contains('.') && opwright_manifest::names::is_subdomain(group))
}

/// The kinds that the project and one chart define.
struct Kinds(BTreeMap<GroupKind, Definition>);

impl Kinds {
    fn of(project: &Project, survey: &Survey) -> Self {
        let own = project.crds.iter().filter_map(|crd| Definition::of(&crd.object));
        Self(survey.installed.clone().into_iter().chain(survey.templated.clone()).chain(own).collect())
    }

    /// A kind that is defined elsewhere is taken to have a namespace and the usual plural.
    fn definition(&self, kind: &GroupKind) -> Definition {
        self.0.get(kind).cloned().unwrap_or_else(|| Definition {
            plural: plural_of(&kind.kind),
            namespaced: !is_cluster_scoped(&kind.group, &kind.kind),
        })
    }
}

/// Kinds of other projects that charts often hold, and that have no namespace.
const KNOWN_CLUSTER_SCOPED: [&str; 6] = [
    "ClusterIssuer",
    "ClusterPolicy",
    "ClusterSecretStore",
    "GatewayClass",
    "SecurityContextConstraints",
    "VolumeSnapshotClass",
];

pub(crate) fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    KNOWN_CLUSTER_SCOPED.contains(&kind)
        || built_in_kinds().any(|known| known.group == group && known.kind == kind && !known.namespaced)
}
