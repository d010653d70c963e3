//! What a pod reserves on its node.

use serde_json::Value as Json;

use super::quantity::Quantity;
use crate::json::items;

/// The request of a container or of a pod's spec, or else the limit that Kubernetes turns into one.
pub(super) fn request<'a>(holder: &'a Json, resource: &str) -> &'a Json {
    let resources = &holder["resources"];
    Some(&resources["requests"][resource]).filter(|amount| !amount.is_null()).unwrap_or(&resources["limits"][resource])
}

/// As the scheduler counts for a pod with this spec.
pub fn reserved(spec: &Json, resource: &str) -> Quantity {
    let of_pod = |side: &str| Quantity::of(&spec["resources"][side][resource]);
    let requested = of_pod("requests").or_else(|| of_containers(spec, resource)).or_else(|| of_pod("limits"));
    requested.unwrap_or_default() + Quantity::of(&spec["overhead"][resource]).unwrap_or_default()
}

/// Sidecars run beside everything after them, and other init containers one at a time. None if no container asks.
pub(super) fn of_containers(spec: &Json, resource: &str) -> Option<Quantity> {
    let (containers, starters) = (items(&spec["containers"]), items(&spec["initContainers"]));
    containers.iter().chain(starters).find(|container| !request(container, resource).is_null())?;
    let of = |container: &Json| Quantity::of(request(container, resource)).unwrap_or_default();
    let (mut sidecars, mut while_starting) = (Quantity::default(), Quantity::default());
    for container in starters {
        while_starting = (sidecars + of(container)).max(while_starting);
        if container["restartPolicy"] == "Always" {
            sidecars = sidecars + of(container);
        }
    }
    Some(containers.iter().map(of).fold(sidecars, |sum, amount| sum + amount).max(while_starting))
}
