//! Spots autoscalers that a change of requests leaves with nothing to measure against.

use serde_json::Value as Json;

use super::overrides::Layer;
use super::pods::Pod;
use super::quantity::Quantity;
use super::reservation::request;
use super::workload::Workload;
use crate::json::{group, items, text};

/// An autoscaler's use of utilisation, which is usage divided by the request.
pub(super) struct Measure {
    autoscaler: Workload,
    target: Workload,
    resource: String,
    /// `None` for the whole pod.
    container: Option<String>,
}

pub(super) fn measures(object: &Json) -> Vec<Measure> {
    if group(object) != "autoscaling" || object["kind"] != "HorizontalPodAutoscaler" {
        return Vec::new();
    }
    let (autoscaler, reference) = (Workload::of(object), &object["spec"]["scaleTargetRef"]);
    let measure = |resource: &str, container: Option<&str>| Measure {
        autoscaler: autoscaler.clone(),
        target: Workload {
            kind: text(&reference["kind"]).to_owned(),
            namespace: autoscaler.namespace.clone(),
            name: text(&reference["name"]).to_owned(),
        },
        resource: resource.to_owned(),
        container: container.map(str::to_owned),
    };
    match items(&object["spec"]["metrics"]) {
        // The default, and all that `autoscaling/v1` can measure.
        [] => vec![measure("cpu", None)],
        metrics => metrics
            .iter()
            .flat_map(|metric| [&metric["resource"], &metric["containerResource"]])
            .filter(|source| source["target"]["type"] == "Utilization")
            .map(|source| measure(text(&source["name"]), source["container"].as_str()))
            .collect(),
    }
}

impl Measure {
    /// A warning, if one of the `applied` layers took a measured container's request away.
    pub fn blinded(&self, workload: &Workload, pod: &Pod, applied: &[&Layer]) -> Option<String> {
        if *workload != self.target {
            return None;
        }
        let Self { autoscaler, resource, .. } = self;
        let sidecars = pod.container_list("initContainers").iter().filter(|init| init["restartPolicy"] == "Always");
        let running = pod.container_list("containers").iter().chain(sidecars);
        let cause = running
            .filter(|container| self.container.as_ref().is_none_or(|name| container["name"] == *name))
            .filter(|container| Quantity::of(request(container, resource)).is_none_or(Quantity::is_zero))
            .find_map(|container| Layer::last_to_size(applied, text(&container["name"]), resource))?;
        Some(format!(
            "{autoscaler} measures {resource} utilisation against a request that {cause} takes from {workload}"
        ))
    }
}
