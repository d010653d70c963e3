//! Whether an object has reached the state it asks for, by the rules of Kubernetes' kstatus library.
//!
//! There are three departures. A Pod that ended in failure is `Failed`. An unschedulable Pod stays `Progressing`
//! however long it waits, since no clock is read here. As with Helm, a rollout or a Job that only a person can move
//! on is not awaited.

use serde_json::Value as Json;

use crate::built_in_kinds;
use crate::json::{group, items, text};

/// The text is the cause. It names no object and holds no time, so it changes only when the state does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    Ready,
    Progressing(String),
    Failed(String),
}

/// A rule passes, or stops at the first thing that is not yet so.
type Verdict = Result<(), Health>;

pub fn health(object: &Json) -> Health {
    judge(object).err().unwrap_or(Health::Ready)
}

/// False for kinds whose metadata alone decides their health.
pub fn has_health(group: &str, kind: &str) -> bool {
    rule_for(group, kind).is_some()
}

/// Whether an object of a custom kind has no status yet, or a condition `Ready` that is about an earlier spec. kstatus
/// calls it ready, which is too early for whatever waits for it.
pub fn is_unreported(object: &Json) -> bool {
    let seen = find_condition(object, "Ready").and_then(|ready| ready["observedGeneration"].as_i64());
    let is_behind = seen.is_some_and(|seen| Some(seen) < object["metadata"]["generation"].as_i64());
    (object["status"].is_null() || is_behind) && !is_built_in(group(object))
}

fn judge(object: &Json) -> Verdict {
    wait_unless(object["metadata"]["deletionTimestamp"].is_null(), "being deleted")?;
    let Some(rule) = rule_for(group(object), text(&object["kind"])) else { return Ok(()) };
    if let (Some(wanted), Some(seen)) =
        (object["metadata"]["generation"].as_i64(), object["status"]["observedGeneration"].as_i64())
    {
        wait_unless(wanted == seen, NOT_SEEN)?;
    }
    // Of the two, the one that is listed first counts.
    for condition in items(&object["status"]["conditions"]).iter().filter(|condition| condition["status"] == "True") {
        match text(&condition["type"]) {
            "Stalled" => return Err(Health::Failed(cause(condition, "stalled"))),
            "Reconciling" => return Err(Health::Progressing(cause(condition, "reconciling"))),
            _ => {}
        }
    }
    rule(object)
}

const NOT_SEEN: &str = "its controller has not seen the latest change";

fn rule_for(group: &str, kind: &str) -> Option<fn(&Json) -> Verdict> {
    Some(match (group, kind) {
        ("apps", "Deployment") => deployment,
        ("apps", "StatefulSet") => stateful_set,
        ("apps", "DaemonSet") => daemon_set,
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replica_set,
        ("batch", "Job") => job,
        ("", "Pod") => pod,
        ("", "PersistentVolumeClaim") => claim,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
        _ if is_built_in(group) => return None,
        _ => custom_resource,
    })
}

fn is_built_in(group: &str) -> bool {
    built_in_kinds().any(|known| known.group == group)
}

fn deployment(object: &Json) -> Verdict {
    if object["spec"]["paused"] == true {
        return Ok(());
    }
    let progressing = find_condition(object, "Progressing");
    let reason = progressing.map_or("", |condition| text(&condition["reason"]));
    let (wanted, ready) = (wanted_replicas(object), count(object, "readyReplicas"));
    if reason == "ProgressDeadlineExceeded" {
        return Err(Health::Failed(format!("progress deadline exceeded with {ready} of {wanted} replicas ready")));
    }
    // A pod that cannot be made is the best explanation of a delay, but by itself it is none.
    rollout(object, reason).or_else(|delay| pods_can_be_made(object).and(Err(delay)))
}

/// `reason` is that of the Deployment's condition `Progressing`.
fn rollout(object: &Json, reason: &str) -> Verdict {
    let wanted = wanted_replicas(object);
    reach(object, "replicas", wanted, "replicas created")?;
    reach(object, "updatedReplicas", wanted, "replicas updated")?;
    reach(object, "readyReplicas", wanted, "replicas ready")?;
    reach(object, "availableReplicas", count(object, "updatedReplicas"), "replicas available")?;
    no_surplus(object, wanted)?;
    // Without a deadline the controller sets no Progressing condition.
    let has_deadline = object["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|s| s < i64::from(i32::MAX));
    wait_unless(!has_deadline || reason == "NewReplicaSetAvailable", "the rollout is not complete")?;
    wait_unless(condition(object, "Available", "True").is_some(), "not available")
}

fn stateful_set(object: &Json) -> Verdict {
    let strategy = &object["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        return Ok(());
    }
    let wanted = wanted_replicas(object);
    reach(object, "replicas", wanted, "replicas created")?;
    reach(object, "readyReplicas", wanted, "replicas ready")?;
    no_surplus(object, wanted)?;
    if let Some(partition) = strategy["rollingUpdate"]["partition"].as_i64() {
        return reach(object, "updatedReplicas", wanted.saturating_sub(partition), "replicas updated");
    }
    reach(object, "currentReplicas", wanted, "replicas current")?;
    let status = &object["status"];
    wait_unless(status["currentRevision"] == status["updateRevision"], "the rollout is not complete")
}

fn daemon_set(object: &Json) -> Verdict {
    // A new DaemonSet's counts are all zero, which would pass for complete.
    wait_unless(!object["status"]["observedGeneration"].is_null(), NOT_SEEN)?;
    if object["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return Ok(());
    }
    let wanted = count(object, "desiredNumberScheduled");
    reach(object, "currentNumberScheduled", wanted, "pods scheduled")?;
    reach(object, "updatedNumberScheduled", wanted, "pods updated")?;
    reach(object, "numberReady", wanted, "pods ready")?;
    reach(object, "numberAvailable", wanted, "pods available")
}

fn replica_set(object: &Json) -> Verdict {
    pods_can_be_made(object)?;
    let wanted = wanted_replicas(object);
    reach(object, "fullyLabeledReplicas", wanted, "replicas created")?;
    reach(object, "readyReplicas", wanted, "replicas ready")?;
    reach(object, "availableReplicas", wanted, "replicas available")?;
    no_surplus(object, wanted)
}

/// A Job that has started is doing what it should, so it counts as ready until it fails.
fn job(object: &Json) -> Verdict {
    if let Some(failed) = condition(object, "Failed", "True") {
        return Err(Health::Failed(cause(failed, "failed")));
    }
    let settled = ["Complete", "Suspended"].iter().any(|name| condition(object, name, "True").is_some());
    wait_unless(settled || !object["status"]["startTime"].is_null(), "not started")
}

fn pod(object: &Json) -> Verdict {
    let status = &object["status"];
    match text(&status["phase"]) {
        "Succeeded" => return Ok(()),
        "Failed" => return Err(Health::Failed(cause(status, "ended in failure"))),
        _ if condition(object, "Ready", "True").is_some() => return Ok(()),
        _ => {}
    }
    if let Some(unscheduled) = condition(object, "PodScheduled", "False") {
        return Err(Health::Progressing(format!("unschedulable: {}", cause(unscheduled, "no node fits"))));
    }
    let is_crashing = |container: &&Json| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    if let Some(container) = items(&status["containerStatuses"]).iter().find(is_crashing)
        && status["phase"] == "Running"
    {
        return Err(Health::Failed(format!("container {} keeps crashing", text(&container["name"]))));
    }
    for container in items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"])) {
        let name = text(&container["name"]);
        match text(&container["state"]["waiting"]["reason"]) {
            "" | "PodInitializing" | "ContainerCreating" => {}
            // An init container often crashes until what it waits for is there.
            "CrashLoopBackOff" => return Err(Health::Progressing(format!("container {name} keeps crashing"))),
            "ErrImagePull" | "ImagePullBackOff" => {
                let image = text(&container["image"]);
                return Err(Health::Progressing(format!("container {name} cannot pull image {image}")));
            }
            reason => return Err(Health::Progressing(format!("container {name} is waiting: {reason}"))),
        }
    }
    wait_unless(false, if status["phase"] == "Running" { "running but not ready" } else { "pending" })
}

fn claim(object: &Json) -> Verdict {
    wait_unless(object["status"]["phase"] == "Bound", "not bound to a volume")
}

fn definition(object: &Json) -> Verdict {
    if let Some(clash) = condition(object, "NamesAccepted", "False") {
        return Err(Health::Failed(cause(clash, "its names are taken")));
    }
    match condition(object, "Established", "False") {
        Some(refusal) if refusal["reason"] != "Installing" => Err(Health::Failed(cause(refusal, "not established"))),
        _ => wait_unless(condition(object, "Established", "True").is_some(), "not established"),
    }
}

fn custom_resource(object: &Json) -> Verdict {
    match find_condition(object, "Ready") {
        Some(ready) if matches!(text(&ready["status"]), "False" | "Unknown") => {
            Err(Health::Progressing(cause(ready, "not ready")))
        }
        _ => Ok(()),
    }
}

/// The controller's message is left out: it names a pod with a fresh random suffix at each attempt.
fn pods_can_be_made(object: &Json) -> Verdict {
    let Some(failure) = condition(object, "ReplicaFailure", "True") else { return Ok(()) };
    let message = text(&failure["message"]);
    let why = message.split_once("is forbidden: ").map_or(text(&failure["reason"]), |(_, why)| why);
    Err(Health::Progressing(format!("cannot create pods: {why}")))
}

fn wanted_replicas(object: &Json) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(object: &Json, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn reach(object: &Json, field: &str, wanted: i64, what: &str) -> Verdict {
    match count(object, field) {
        actual if actual < wanted => Err(Health::Progressing(format!("{actual} of {wanted} {what}"))),
        _ => Ok(()),
    }
}

fn no_surplus(object: &Json, wanted: i64) -> Verdict {
    wait_unless(count(object, "replicas") <= wanted, "old replicas have yet to stop")
}

fn wait_unless(done: bool, cause: &str) -> Verdict {
    if done { Ok(()) } else { Err(Health::Progressing(cause.to_owned())) }
}

fn find_condition<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

fn condition<'a>(object: &'a Json, name: &str, status: &str) -> Option<&'a Json> {
    find_condition(object, name).filter(|condition| condition["status"] == status)
}

fn cause(condition: &Json, fallback: &str) -> String {
    let told = [text(&condition["message"]), text(&condition["reason"])].into_iter().find(|told| !told.is_empty());
    told.unwrap_or(fallback).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(api_version: &str, kind: &str, spec: Json, status: Json) -> Health {
        let metadata = json!({"generation": 2});
        health(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}))
    }

    fn waiting(cause: &str) -> Health {
        Health::Progressing(cause.into())
    }

    fn deployment_with(changes: Json) -> Health {
        let mut status = json!({
            "observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2,
            "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ],
        });
        status.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        of("apps/v1", "Deployment", json!({"replicas": 2, "progressDeadlineSeconds": 600}), status)
    }

    #[test]
    fn a_deployment_is_ready_only_when_its_rollout_is_complete() {
        assert_eq!(deployment_with(json!({})), Health::Ready);
        assert_eq!(deployment_with(json!({"observedGeneration": 1})), waiting(NOT_SEEN));
        assert_eq!(deployment_with(json!({"updatedReplicas": 1})), waiting("1 of 2 replicas updated"));
        assert_eq!(deployment_with(json!({"readyReplicas": null})), waiting("0 of 2 replicas ready"));
        assert_eq!(deployment_with(json!({"replicas": 3})), waiting("old replicas have yet to stop"));
    }

    #[test]
    fn a_deployment_past_its_deadline_has_failed() {
        let late = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        assert!(matches!(deployment_with(json!({"conditions": late})), Health::Failed(_)));
    }

    #[test]
    fn a_refused_pod_is_explained_without_its_random_name() {
        let message = "pods \"web-5d9-x7k2p\" is forbidden: exceeded quota: small";
        let refused = json!([{"type": "ReplicaFailure", "status": "True", "message": message}]);
        let expected = waiting("cannot create pods: exceeded quota: small");
        assert_eq!(deployment_with(json!({"conditions": refused})), expected);
    }

    #[test]
    fn a_partitioned_stateful_set_updates_only_above_the_partition() {
        let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let status = |updated| json!({"replicas": 3, "readyReplicas": 3, "updatedReplicas": updated});
        assert_eq!(of("apps/v1", "StatefulSet", spec.clone(), status(1)), Health::Ready);
        assert_eq!(of("apps/v1", "StatefulSet", spec, status(0)), waiting("0 of 1 replicas updated"));
    }

    #[test]
    fn a_daemon_set_that_nobody_has_seen_is_not_ready() {
        let with = |status| of("apps/v1", "DaemonSet", json!({}), status);
        assert_eq!(with(json!({"desiredNumberScheduled": 0})), waiting(NOT_SEEN));
        assert_eq!(with(json!({"desiredNumberScheduled": 0, "observedGeneration": 2})), Health::Ready);
    }

    #[test]
    fn a_rollout_that_waits_for_a_person_is_not_awaited() {
        let behind = json!({"observedGeneration": 2, "desiredNumberScheduled": 1});
        let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
        for (kind, held) in
            [("Deployment", json!({"paused": true})), ("DaemonSet", on_delete.clone()), ("StatefulSet", on_delete)]
        {
            assert_eq!(of("apps/v1", kind, held, behind.clone()), Health::Ready, "{kind}");
            assert_ne!(of("apps/v1", kind, json!({"paused": false}), behind.clone()), Health::Ready, "{kind}");
        }
    }

    #[test]
    fn a_job_is_ready_from_its_start_until_it_fails() {
        let with = |status| of("batch/v1", "Job", json!({}), status);
        assert_eq!(with(json!({})), waiting("not started"));
        assert_eq!(with(json!({"startTime": "2026-01-01T00:00:00Z"})), Health::Ready);
        let failed = json!({"conditions": [{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]});
        assert_eq!(with(failed), Health::Failed("BackoffLimitExceeded".into()));
    }

    #[test]
    fn a_pod_says_why_it_is_not_ready() {
        let with = |status| of("v1", "Pod", json!({}), status);
        let stuck = |reason| json!([{"name": "web", "image": "web:1", "state": {"waiting": {"reason": reason}}}]);
        let unscheduled = json!([{"type": "PodScheduled", "status": "False", "message": "0/1 nodes"}]);
        assert_eq!(with(json!({"phase": "Pending", "conditions": unscheduled})), waiting("unschedulable: 0/1 nodes"));
        assert_eq!(
            with(json!({"phase": "Pending", "initContainerStatuses": stuck("ImagePullBackOff")})),
            waiting("container web cannot pull image web:1")
        );
        assert_eq!(
            with(json!({"phase": "Running", "containerStatuses": stuck("CrashLoopBackOff")})),
            Health::Failed("container web keeps crashing".into())
        );
        assert_eq!(
            with(json!({"phase": "Pending", "initContainerStatuses": stuck("CrashLoopBackOff")})),
            waiting("container web keeps crashing")
        );
    }

    #[test]
    fn a_custom_resource_is_judged_by_its_conditions() {
        let with = |conditions| of("example.com/v1", "Widget", json!({}), json!({"conditions": conditions}));
        assert_eq!(with(json!([])), Health::Ready);
        assert_eq!(with(json!([{"type": "Ready", "status": "Unknown", "message": "issuing"}])), waiting("issuing"));
        assert_eq!(with(json!([{"type": "Stalled", "status": "True"}])), Health::Failed("stalled".into()));
    }

    #[test]
    fn metadata_alone_decides_for_plain_kinds() {
        assert!(!has_health("", "Secret") && !has_health("networking.k8s.io", "Ingress"));
        assert!(has_health("apps", "Deployment") && has_health("gateway.networking.k8s.io", "Gateway"));
        assert_eq!(of("networking.k8s.io/v1", "Ingress", json!({}), json!({"loadBalancer": {}})), Health::Ready);
        let leaving = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"deletionTimestamp": "now"}});
        assert_eq!(health(&leaving), waiting("being deleted"));
    }
}
