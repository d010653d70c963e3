//! What a Kustomize tree grants its operator, and which of Opwright's needs that leaves out.

use opwright_manifest::{built_in_kinds, items, plural_of, text};

use super::{KNOWN_CLUSTER_SCOPED, Needs, Right, Rights, Target, for_lease, stays_home};
use crate::kustomize::Tree;
use crate::{Document, Json, Project};

/// What Opwright itself asks for that has no namespace.
const OWN_CLUSTER_SCOPED: [&str; 4] = ["clusteroperators", "subjectaccessreviews", "tokenreviews", "workloadpolicies"];

/// A binding of a role to a ServiceAccount.
pub(crate) struct Grant<'a> {
    pub binding: &'a Document,
    /// `None` if the tree does not give its rules.
    pub role: Option<&'a Document>,
}

impl Grant<'_> {
    pub fn is_cluster_wide(&self) -> bool {
        self.binding.kind() == "ClusterRoleBinding"
    }

    pub fn rules(&self) -> &[Json] {
        self.role.map_or(&[], |role| items(&role.object["rules"]))
    }

    /// Whether it is for the account of this namespace, and holds there.
    pub fn reaches(&self, account: &str, namespace: &str) -> bool {
        let home = self.binding.namespace_or("");
        let is_ours =
            |subject: &Json| is_account(subject, account) && subject["namespace"].as_str().unwrap_or(home) == namespace;
        (self.is_cluster_wide() || home == namespace) && items(&self.binding.object["subjects"]).iter().any(is_ours)
    }
}

pub(crate) fn is_account(subject: &Json, name: &str) -> bool {
    subject["kind"] == "ServiceAccount" && subject["name"] == name
}

/// The bindings that name an account of this name, in any namespace.
pub(crate) fn grants<'a>(tree: &'a Tree, account: &str) -> Vec<Grant<'a>> {
    let bindings = tree.of_kind("RoleBinding").chain(tree.of_kind("ClusterRoleBinding"));
    let is_for_it = |binding: &&Document| items(&binding.object["subjects"]).iter().any(|to| is_account(to, account));
    let grant = |binding: &'a Document| {
        let role = tree.objects.iter().find(|role| binds(binding, role));
        Grant { binding, role: role.filter(|role| role.object["aggregationRule"].is_null()) }
    };
    bindings.filter(is_for_it).map(grant).collect()
}

pub(crate) fn binds(binding: &Document, role: &Document) -> bool {
    let reference = &binding.object["roleRef"];
    reference["kind"] == role.kind()
        && reference["name"] == role.name()
        && (role.kind() == "ClusterRole" || role.namespace_or("") == binding.namespace_or(""))
}

pub(crate) struct Lacking {
    pub everywhere: Rights,
    /// For the operator's own namespace alone.
    pub at_home: Rights,
}

impl Lacking {
    /// An operator that serves only its own namespace is given nothing in the others.
    pub fn of(project: &Project, needs: &Needs, lease: &str, granted: &[Grant]) -> Self {
        let (mut cluster_wide, mut local) = (Rights::default(), Rights::default());
        for grant in granted {
            let rights = Rights::from_rules(grant.rules());
            cluster_wide.extend(rights.iter().filter(|_| grant.is_cluster_wide()).cloned());
            local.extend(rights);
        }
        let stays_home = stays_home(project);
        let (near, far): (Vec<_>, Vec<_>) =
            needs.all().into_iter().partition(|right| stays_home && is_namespaced(right, project));
        let near = near.into_iter().chain(needs.at_home.clone()).chain(for_lease(lease));
        let mut lacking = Self { everywhere: Rights::default(), at_home: Rights::default() };
        lacking.everywhere.extend(far.into_iter().filter(|right| !cluster_wide.covers(right)));
        lacking.at_home.extend(near.filter(|right| !local.covers(right)));
        lacking
    }
}

fn is_namespaced(right: &Right, project: &Project) -> bool {
    let Target::Objects { group, resource, .. } = &right.target else { return false };
    let plural = resource.split('/').next().unwrap_or_default();
    let mut specs = project.crds.iter().map(|crd| &crd.object["spec"]);
    let is_cluster_scoped = OWN_CLUSTER_SCOPED.contains(&plural)
        || KNOWN_CLUSTER_SCOPED.iter().any(|kind| plural_of(kind) == plural)
        || built_in_kinds().any(|known| !known.namespaced && known.group == group && plural_of(known.kind) == plural)
        || specs.any(|spec| {
            spec["scope"] == "Cluster" && text(&spec["group"]) == group && spec["names"]["plural"] == plural
        });
    !is_cluster_scoped
}
