//! The health of objects, by kstatus.

use opwright_manifest::{Health, health, items, text};
use serde_json::json;

use super::*;

/// Each of the conditions or not, in any order.
fn conditions(random: &mut Rng, kinds: &[(&str, &[&str])]) -> Json {
    let mut conditions = Vec::new();
    for (kind, states) in kinds {
        if let Some((status, reason)) = pick(random, states).split_once(' ') {
            conditions.push(json!({"type": kind, "status": status, "reason": reason}));
        }
    }
    random.shuffle(&mut conditions);
    conditions.into()
}

/// Counts that are mostly what is wanted. The API server leaves out a zero.
fn counts(random: &mut Rng, wanted: u8, fields: &[&str]) -> Json {
    let count = |field: &&str| (field.to_string(), if random.usize(..6) == 0 { random.u8(..4) } else { wanted });
    fields.iter().map(count).filter(|(_, count)| *count > 0).collect()
}

fn workload(random: &mut Rng, kind: &str) -> (Json, Json) {
    let wanted = random.u8(..3);
    let strategy = json!({
        "type": pick(random, &["RollingUpdate", "RollingUpdate", "RollingUpdate", "OnDelete"]),
        "rollingUpdate": pick(random, &[json!({}), json!({"partition": 0}), json!({"partition": 1})]),
    });
    let replicas = ["replicas", "readyReplicas", "availableReplicas", "updatedReplicas", "currentReplicas"];
    let mut status = counts(random, wanted, &[&replicas[..], &["fullyLabeledReplicas"]].concat());
    let failure = ("ReplicaFailure", &["", "", "", "", "True FailedCreate"][..]);
    let mut spec = json!({"replicas": wanted});
    match kind {
        "Deployment" => {
            spec["paused"] = (random.usize(..8) == 0).into();
            spec["progressDeadlineSeconds"] = pick(random, &[600, 600, i32::MAX]).into();
            let progress =
                ["", "True NewReplicaSetAvailable", "True ReplicaSetUpdated", "False ProgressDeadlineExceeded"];
            let available = ["", "True Enough", "True Enough", "False TooFew"];
            status["conditions"] =
                conditions(random, &[("Progressing", &progress), ("Available", &available), failure]);
        }
        "StatefulSet" => {
            spec["updateStrategy"] = strategy;
            (status["currentRevision"], status["updateRevision"]) = ("a".into(), pick(random, &["a", "b"]).into());
        }
        "DaemonSet" => {
            spec = json!({"updateStrategy": strategy});
            let fields = ["currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"];
            status = counts(random, wanted, &fields);
            status["desiredNumberScheduled"] = wanted.into();
        }
        _ => status["conditions"] = conditions(random, &[failure]),
    }
    (spec, status)
}

fn pod(random: &mut Rng) -> Json {
    let phase = pick(random, &["Pending", "Running", "Running", "Succeeded", "Failed"]);
    let scheduled: &[&str] = if phase == "Pending" { &["", "True ", "False Unschedulable"] } else { &["True "] };
    let ready: &[&str] = if phase == "Running" { &["True ", "False "] } else { &["", "False "] };
    let reason = pick(random, &["", "ContainerCreating", "CrashLoopBackOff", "ImagePullBackOff"]);
    let state = if reason.is_empty() { json!({"running": {}}) } else { json!({"waiting": {"reason": reason}}) };
    json!({
        "phase": phase,
        "conditions": conditions(random, &[("PodScheduled", scheduled), ("Ready", ready)]),
        pick(random, &["containerStatuses", "initContainerStatuses"]): [{"name": "a", "state": state}],
    })
}

fn object(random: &mut Rng) -> Json {
    let kinds = [
        "apps/v1 Deployment",
        "apps/v1 StatefulSet",
        "apps/v1 DaemonSet",
        "apps/v1 ReplicaSet",
        "batch/v1 Job",
        "v1 Pod",
        "v1 PersistentVolumeClaim",
        "v1 Service",
        "apiextensions.k8s.io/v1 CustomResourceDefinition",
        "example.com/v1 Database",
    ];
    let (api_version, kind) = pick(random, &kinds).split_once(' ').unwrap();
    let rarely = &["", "", "False Why", "True Why"][..];
    let (spec, mut status) = match kind {
        "Job" => {
            let end = pick(random, &["Complete", "Failed", "Suspended"]);
            let start = pick(random, &[None, Some("2020-01-01T00:00:00Z")]);
            (json!({}), json!({"conditions": conditions(random, &[(end, rarely)]), "startTime": start}))
        }
        "Pod" => (json!({}), pod(random)),
        "PersistentVolumeClaim" => (json!({}), json!({"phase": pick(random, &["Pending", "Bound", "Lost"])})),
        "Service" => {
            (json!({"type": pick(random, &["ClusterIP", "LoadBalancer"]), "clusterIP": "10.0.0.1"}), json!({}))
        }
        "CustomResourceDefinition" => {
            let names = conditions(random, &[("NamesAccepted", &["", "True ", "False Conflict"])]);
            let established = conditions(random, &[("Established", &["", "True ", "False Installing", "False No"])]);
            let both = [items(&names), items(&established)].concat();
            (json!({}), json!({"conditions": both}))
        }
        "Database" => {
            let ready = ("Ready", &["", "True ", "False ", "Unknown ", "true ", " "][..]);
            (
                json!({}),
                json!({"conditions": conditions(random, &[ready, ("Stalled", rarely), ("Reconciling", rarely)])}),
            )
        }
        _ => workload(random, kind),
    };
    if let Some(seen) = pick(random, &[None, Some(1), Some(2), Some(2), Some(2), Some(2)]).filter(|_| kind != "Service")
    {
        status["observedGeneration"] = seen.into();
    }
    // The time lies ahead, because kstatus gives a pod only 15 seconds to be scheduled, and we read no clock.
    let mut metadata = json!({"generation": 2, "creationTimestamp": "2999-01-01T00:00:00Z"});
    if random.usize(..20) == 0 {
        metadata["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn ours(object: &Json) -> Answer {
    Ok(Json::from(match health(object) {
        Health::Ready => "Current",
        Health::Progressing(cause) if cause == "being deleted" => "Terminating",
        Health::Progressing(_) => "InProgress",
        Health::Failed(_) => "Failed",
    }))
}

/// The departures that `crates/manifest/src/health.rs` names.
fn is_deliberate(object: &Json, _: &Answer, ours: &Answer) -> bool {
    let (spec, status) = (&object["spec"], &object["status"]);
    let is_suspended =
        items(&status["conditions"]).iter().any(|it| it["type"] == "Suspended" && it["status"] == "True");
    match ours.as_ref().map_or("", text) {
        "Current" => spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" || is_suspended,
        "Failed" => status["phase"] == "Failed",
        _ => false,
    }
}

#[test]
fn health_is_judged_as_kstatus_does() {
    assert_agreement("health", &random_cases(20_000, object), ours, is_deliberate);
}
