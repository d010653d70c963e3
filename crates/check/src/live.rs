//! The rules for a live cluster, over what was read from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use opwright_manifest::{Policy, Workload, departures, items, reserved, text};
use opwright_project::Document;
use opwright_yaml::{Node, NodeKind, Span};

use crate::crd::Crd;
use crate::input::Unit;
use crate::rules::{home, policy, upgrade};
use crate::{Finding, Json, Place, Report, Rule, Settings};

const FILE: &str = "<cluster>";
/// An object with one of these labels or annotations is looked after by whatever put it there.
const OWNER_MARKS: [&str; 8] = [
    "app.kubernetes.io/managed-by",
    "meta.helm.sh/release-name",
    "operators.coreos.com/",
    "olm.managed",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "include.release.openshift.io/",
    "opwright.dev/owner",
];

#[derive(Debug, Default)]
pub struct Snapshot {
    pub namespaces: Vec<Json>,
    pub pods: Vec<Json>,
    /// ReplicaSets and Jobs, which stand between pods and their owners. Their metadata is enough.
    pub intermediates: Vec<Json>,
    pub crds: Vec<Json>,
    /// The cluster's own WorkloadPolicy objects.
    pub policies: Vec<Arc<Policy>>,
    /// The names of the CRDs that were seen to have no instances.
    pub empty_crds: BTreeSet<String>,
    /// The metadata of the namespaced custom resources that have finalizers.
    pub finalized: Vec<Json>,
    /// Each request that failed: what was wanted, and the cause.
    pub failures: Vec<(String, String)>,
}

/// The CPU that the running pods of one workload reserve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub namespace: String,
    /// Such as `Deployment/web`.
    pub owner: String,
    pub pods: usize,
    pub millicores: u64,
}

pub(crate) fn check(cluster: &Snapshot, units: &[Unit], settings: &Settings, report: &mut Report) {
    report.objects += cluster.pods.len() + cluster.crds.len();
    for (wanted, cause) in &cluster.failures {
        let message = format!("cannot list {wanted}: {cause}");
        report.add(Rule::Unreadable.error(
            Place::whole(FILE),
            message,
            "use an account that may list them in every namespace",
        ));
    }
    check_pods(cluster, settings, report);
    home::check_live(&cluster.namespaces, &cluster.pods, &cluster.finalized, &Place::whole(FILE), report);
    let shipped: Vec<_> = units.iter().flat_map(Unit::crds).collect();
    for object in &cluster.crds {
        let document = document_of(object);
        let Some(live) = Crd::of(&document) else { continue };
        let is_empty = cluster.empty_crds.contains(live.name());
        match shipped.iter().find(|crd| crd.name() == live.name()) {
            Some(&next) if !is_empty => upgrade::compare(live, next, report),
            None if is_empty && !has_owner(object) => {
                let message = format!("{} has no instances and no owner", live.name());
                report.add(Rule::UnusedCrd.warning(
                    Place::whole(FILE),
                    message,
                    "if no operator watches it, delete it",
                ));
            }
            _ => {}
        }
    }
}

/// The findings of `crd-upgrade` if `next` took the place of a cluster's CRD.
pub fn crd_changes(live: &Json, next: &Document) -> Vec<Finding> {
    let mut report = Report::default();
    if let Some((live, next)) = Crd::of(&document_of(live)).zip(Crd::of(next)) {
        upgrade::compare(live, next, &mut report);
    }
    report.findings
}

fn document_of(object: &Json) -> Document {
    let node = Node { kind: NodeKind::Map(Vec::new()), span: Span::default() };
    Document { object: object.clone(), file: FILE.into(), source: "".into(), node, patches: Vec::new() }
}

fn has_owner(object: &Json) -> bool {
    let metadata = &object["metadata"];
    let mut keys = ["labels", "annotations"]
        .into_iter()
        .filter_map(|part| metadata[part].as_object())
        .flat_map(|marks| marks.keys());
    !items(&metadata["ownerReferences"]).is_empty()
        || keys.any(|key| OWNER_MARKS.iter().any(|mark| key.starts_with(mark)))
}

fn controller_of(object: &Json) -> Option<&Json> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

fn check_pods(cluster: &Snapshot, settings: &Settings, report: &mut Report) {
    let by_uid: BTreeMap<_, _> =
        cluster.intermediates.iter().map(|object| (text(&object["metadata"]["uid"]), object)).collect();
    let policies = [&settings.policies[..], &cluster.policies].concat();
    let mut by_owner: BTreeMap<(&str, &str, &str), Vec<&Json>> = BTreeMap::new();
    for pod in cluster.pods.iter().filter(|pod| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")) {
        let owner = controller_of(pod)
            .map(|near| by_uid.get(text(&near["uid"])).and_then(|between| controller_of(between)).unwrap_or(near));
        let (kind, name) =
            owner.map_or(("Pod", text(&pod["metadata"]["name"])), |owner| (text(&owner["kind"]), text(&owner["name"])));
        by_owner.entry((text(&pod["metadata"]["namespace"]), kind, name)).or_default().push(pod);
    }
    for ((namespace, kind, name), pods) in by_owner {
        let millicores = pods.iter().map(|pod| millicores_of(pod)).fold(0, u64::saturating_add);
        if millicores > 0 {
            report.reservations.push(Reservation {
                namespace: namespace.into(),
                owner: format!("{kind}/{name}"),
                pods: pods.len(),
                millicores,
            });
        }
        let found = cluster.namespaces.iter().find(|object| object["metadata"]["name"] == namespace);
        let labels = found.map(policy::labels_of).unwrap_or_default();
        let is_workload = opwright_manifest::built_in_kinds()
            .any(|known| known.kind == kind && ["apps", "batch"].contains(&known.group));
        let governing = policy::governing(&policies, namespace, &labels);
        for pod in &pods {
            let (kind, name) = if is_workload { (kind, name) } else { ("Pod", text(&pod["metadata"]["name"])) };
            let workload = Workload { kind: kind.into(), namespace: namespace.into(), name: name.into() };
            let found = departures(&workload, pod, &governing);
            report.findings.extend(found.into_iter().map(|departure| policy::finding(departure, Place::whole(FILE))));
        }
    }
    report.reservations.sort_by_key(|reservation| std::cmp::Reverse(reservation.millicores));
}

fn millicores_of(pod: &Json) -> u64 {
    u32::try_from(reserved(&pod["spec"], "cpu").thousandths()).unwrap_or(u32::MAX).into()
}
