//! The status that a kubelet would report for a scheduled pod.

use reqwest::Method;
use serde_json::{Value as Json, json};

use super::{NODE_NAME, SIMULATE_ANNOTATION, address_bytes, metadata, path_of};
use crate::{Api, Error, WatchEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Ready,
    Unready,
    CrashLooping,
    CannotPull,
    /// The annotation has a value that we do not know.
    Misconfigured,
    Exited(u8),
}

/// Does the scheduler's part, without regard to what the pod asks for.
pub fn bind(api: &Api, event: &WatchEvent) -> Result<(), Error> {
    let WatchEvent::Present(pod) = event else { return Ok(()) };
    let binding = json!({
        "metadata": {"name": metadata(pod, "name"), "uid": metadata(pod, "uid")},
        "target": {"kind": "Node", "name": NODE_NAME},
    });
    api.create(&format!("{}/binding", path_of("pods", pod)), &binding).map(drop)
}

pub fn handle(api: &Api, event: &WatchEvent) -> Result<(), Error> {
    let WatchEvent::Present(pod) = event else { return Ok(()) };
    let path = path_of("pods", pod);
    let uid = metadata(pod, "uid");
    if !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
        let status = status(pod, state(pod));
        if !reports(&pod["status"], &status) {
            // With the UID, a late patch cannot reach a new pod of the same name.
            api.strategic_patch(&format!("{path}/status"), &json!({"metadata": {"uid": uid}, "status": status}))?;
        }
    }
    if pod["metadata"]["deletionGracePeriodSeconds"].as_i64().is_some_and(|seconds| seconds > 0) {
        let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        api.request(Method::DELETE, &path, Some(("application/json", &now)))?;
    }
    Ok(())
}

fn state(pod: &Json) -> State {
    const KILLED_BY_SIGTERM: u8 = 143;
    let completes = pod["spec"]["restartPolicy"] != "Always";
    if pod["metadata"]["deletionTimestamp"].is_string() {
        return State::Exited(if completes { KILLED_BY_SIGTERM } else { 0 });
    }
    match pod["metadata"]["annotations"][SIMULATE_ANNOTATION].as_str().unwrap_or_default() {
        "" if completes => State::Exited(0),
        "" | "hang" => State::Ready,
        "fail" if completes => State::Exited(1),
        "fail" => State::CrashLooping,
        "unready" => State::Unready,
        "image-pull-error" => State::CannotPull,
        _ => State::Misconfigured,
    }
}

/// Every time in it is the pod's creation time, so that the same pod always gets the same status.
fn status(pod: &Json, state: State) -> Json {
    let time = metadata(pod, "creationTimestamp");
    let containers = |field: &str| pod["spec"][field].as_array().into_iter().flatten();
    let phase = match state {
        State::Ready | State::Unready | State::CrashLooping => "Running",
        State::CannotPull | State::Misconfigured => "Pending",
        State::Exited(0) => "Succeeded",
        State::Exited(_) => "Failed",
    };
    let (reason, message) = match state {
        State::Ready => (None, None),
        State::Exited(0) => (Some("PodCompleted"), None),
        State::Exited(_) => (Some("PodFailed"), None),
        _ => {
            let names: Vec<_> = containers("containers").filter_map(|container| container["name"].as_str()).collect();
            (Some("ContainersNotReady"), Some(format!("containers with unready status: [{}]", names.join(" "))))
        }
    };
    let readiness = |kind| {
        let status = if state == State::Ready { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
    };
    let init_statuses = containers("initContainers").map(|container| {
        let is_running_sidecar = container["restartPolicy"] == "Always" && !matches!(state, State::Exited(_));
        container_status(container, if is_running_sidecar { State::Ready } else { State::Exited(0) }, time)
    });
    let [third, fourth] = address_bytes(pod);
    let pod_ip = (pod["spec"]["hostNetwork"] != true).then(|| format!("10.244.{third}.{fourth}"));
    json!({
        "phase": phase,
        "observedGeneration": pod["metadata"]["generation"],
        "startTime": time,
        "podIP": pod_ip,
        "conditions": [
            {"type": "Initialized", "status": "True", "lastTransitionTime": time},
            readiness("ContainersReady"),
            readiness("Ready"),
        ],
        "initContainerStatuses": init_statuses.collect::<Vec<_>>(),
        "containerStatuses": containers("containers").map(|each| container_status(each, state, time)).collect::<Vec<_>>(),
    })
}

fn container_status(container: &Json, state: State, time: &str) -> Json {
    let waiting = |reason, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let exited = |code| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}})
    };
    let reported = match state {
        State::Ready | State::Unready => json!({"running": {"startedAt": time}}),
        State::CrashLooping => waiting("CrashLoopBackOff", "back-off restarting failed container"),
        State::CannotPull => waiting("ImagePullBackOff", &format!("Back-off pulling image {}", container["image"])),
        State::Misconfigured => waiting(
            "CreateContainerConfigError",
            &format!("{SIMULATE_ANNOTATION} must be hang, fail, unready or image-pull-error"),
        ),
        State::Exited(code) => exited(code),
    };
    let crashed = state == State::CrashLooping;
    json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": state == State::Ready,
        "started": matches!(state, State::Ready | State::Unready),
        "restartCount": u8::from(crashed),
        "state": reported,
        "lastState": if crashed { exited(1) } else { json!({}) },
    })
}

/// Whether `actual` already says everything that `wanted` does. List items may be in any order.
fn reports(actual: &Json, wanted: &Json) -> bool {
    match wanted {
        Json::Object(fields) => fields.iter().all(|(key, field)| reports(&actual[key], field)),
        Json::Array(items) => {
            items.iter().all(|item| actual.as_array().into_iter().flatten().any(|each| reports(each, item)))
        }
        scalar => actual == scalar,
    }
}
