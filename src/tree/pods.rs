//! What a person wants to know of a pod that is not ready, beyond its health.

use opwright_cluster::Client;
use opwright_manifest::{items, text};
use serde_json::Value as Json;

use super::condition;

pub async fn detail(client: &Client, pod: &Json) -> Option<String> {
    let is_leaving = !pod["metadata"]["deletionTimestamp"].is_null();
    if is_leaving || condition(pod, "PodScheduled")["status"] != "True" {
        return None;
    }
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
    let unready = statuses.into_iter().flatten().find(|container| container["ready"] != true);
    if let Some(told) = unready.and_then(told_by_state) {
        return Some(told);
    }
    // Only events tell of a probe's answer or a volume that will not mount, and they expire.
    let warnings = client.warnings_about(pod).await.unwrap_or_default();
    let about_this_stage = warnings.iter().filter(|event| event["reason"] != "FailedScheduling");
    let latest = about_this_stage.max_by_key(|event| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()));
    latest.map(|event| text(&event["message"]).trim().to_owned()).or_else(|| failing_probe(pod, unready?))
}

fn told_by_state(container: &Json) -> Option<String> {
    let ended = [&container["state"], &container["lastState"]].map(|state| &state["terminated"]);
    match ended.into_iter().find(|ended| ended.is_object()) {
        Some(ended) if !container["state"]["running"].is_object() => {
            Some(format!("exit code {} ({})", ended["exitCode"], text(&ended["reason"])))
        }
        _ => container["state"]["waiting"]["message"].as_str().filter(|told| !told.is_empty()).map(str::to_owned),
    }
}

fn failing_probe(pod: &Json, status: &Json) -> Option<String> {
    let is_running = |container: &&Json| container["name"] == status["name"] && status["state"]["running"].is_object();
    let container = items(&pod["spec"]["containers"]).iter().find(is_running)?;
    let which = if status["started"] == false { "startup" } else { "readiness" };
    let request = &container.get(format!("{which}Probe"))?["httpGet"];
    let target = request["path"].as_str().map(|path| format!(" (GET {path})")).unwrap_or_default();
    Some(format!("the {which} probe of container {}{target} has not passed", text(&container["name"])))
}
