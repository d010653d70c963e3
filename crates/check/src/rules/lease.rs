//! `missing-rbac` for leader election: Opwright's lock is a Lease, which older roles do not allow.

use opwright_manifest::items;

use super::probes::{argument_lists, is_operator};
use super::rbac::Need;
use crate::dockerfile::Image;
use crate::input::Unit;

const FLAGS: [&str; 2] = ["--leader-elect", "--enable-leader-election"];

/// What an operator that runs on Opwright needs, if its arguments ask for leader election.
pub(crate) fn need(unit: &Unit, image: Option<&Image>) -> Option<Need> {
    let pods = unit.pods();
    let containers =
        pods.iter().flat_map(|pod| items(&pod.template["spec"]["containers"]).iter().map(move |it| (pod, it)));
    let operators = containers.filter(|(pod, container)| is_operator(pod, container, &pods));
    let given = operators.flat_map(|(pod, container)| argument_lists(unit, pod, container)).flatten();
    let mut arguments = given.chain(image.iter().flat_map(|image| &image.arguments).map(String::as_str));
    let elects = arguments.any(|argument| {
        let (flag, value) = argument.split_once('=').unwrap_or((argument, "true"));
        FLAGS.contains(&flag) && ["true", "t", "1", "yes", "y", "on"].contains(&value.to_lowercase().as_str())
    });
    let reason = "in its own namespace to elect a leader";
    elects.then(|| Need::new("coordination.k8s.io", "leases", &["create", "get", "update"], reason))
}
