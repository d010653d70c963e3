//! The admission policies of `scope: AllPods`, from their creation to their removal.

use serde_json::{Value as Json, json};

use super::{admit, create_policy, greedy, no_cpu, pod, wait_reason};
use crate::harness::{Case, Object, assert_mentions, be_very_patient, control_plane, eventually, text};
use crate::harness::{use_admission_cluster, use_policy_cluster, wait_until};
use crate::templates::SERVER;

const CPU: &str = "/spec/containers/0/resources/requests/cpu";

fn admission_objects(policy: &Object) -> [Object; 4] {
    [
        "MutatingAdmissionPolicy",
        "MutatingAdmissionPolicyBinding",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    ]
    .map(|kind| Object::built_in(kind, "", &format!("{}.workloadpolicy.opwright.dev", policy.name)))
}

fn strict(case: &Case) -> Json {
    let mut spec = no_cpu(case, "AllPods");
    spec["require"] = json!({"limits": ["memory"]});
    spec
}

#[track_caller]
fn wait_cpu(case: &Case, expected: &str) {
    wait_until(&format!("new pods to request {expected}"), || {
        admit(case, &greedy()).is_ok_and(|pod| pod.pointer(CPU).is_some_and(|cpu| cpu == expected))
    });
}

#[track_caller]
fn wait_refusal(case: &Case, pod: &Json, part: &str) {
    eventually(part, || match admit(case, pod) {
        Err(error) if error.to_string().contains(part) => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

#[test]
fn admission_holds_while_no_operator_runs_and_ends_with_the_policy() {
    let _turn = use_admission_cluster();
    // The garbage collector looks for new kinds every 30 s.
    be_very_patient();
    let (case, other) = (Case::new(&[SERVER]), Case::new(&[SERVER]));
    let operators = [case.start_ticking(), other.start()];
    case.install("web", json!({"podOverrides": {"resources": {"limits": {"memory": "64Mi"}}}}));
    let policy = create_policy("lasting", strict(&case));
    wait_reason(&policy, "Admission", "Installed");
    wait_reason(&policy, "Compliant", "NoViolations");
    operators[0].assert_idle();
    let objects = admission_objects(&policy);
    assert!(objects.iter().all(|object| object.at("/metadata/generation") == 1));

    let spec = objects[0].at("/spec");
    objects[0].patch(json!({"spec": {"matchConditions": [{"name": "never", "expression": "false"}]}}));
    objects[0].wait_for("/spec", spec);
    let uid = objects[3].uid();
    objects[3].delete();
    objects[3].wait_replaced(&uid);

    drop(operators);
    policy.patch(json!({"spec": {"scope": null}}));
    let operator = case.start();
    objects.iter().for_each(Object::wait_gone);
    policy.wait("to say nothing of admission", |policy| !policy["status"].to_string().contains("Admission"));
    policy.patch(json!({"spec": {"scope": "AllPods"}}));
    wait_reason(&policy, "Admission", "Installed");

    drop(operator);
    wait_cpu(&case, "0");
    wait_cpu(&other, "100m");
    policy.delete();
    objects.iter().for_each(Object::wait_gone);
    wait_cpu(&case, "100m");
}

#[test]
fn older_pods_and_those_that_a_cluster_starts_with_are_never_refused() {
    let _turn = use_admission_cluster();
    let case = Case::new(&[SERVER]);
    let unlimited = pod(json!({"requests": {"cpu": "100m", "memory": "1Gi"}}));
    let mut old = unlimited.clone();
    // The simulated node cannot resize a pod that it runs.
    old["spec"]["nodeSelector"] = json!({"pool": "none"});
    let old = case.object("Pod", "old").create(old);
    let _operator = case.start();
    let mut spec = strict(&case);
    spec["set"]["labels"] = json!({"app": "other", "tier": "platform"});
    spec["set"]["nodeSelector"] = json!({"pool": "infra"});
    spec["set"]["workloads"] = json!([{"match": {"name": "small"}, "resources": {"limits": {"memory": "8Mi"}}}]);
    create_policy("sparing", spec);
    wait_cpu(&case, "0");
    wait_refusal(&case, &unlimited, "WorkloadPolicy sparing requires a limit for memory, which container main lacks");

    let with = |metadata: Json, spec: Json| {
        let mut pod = unlimited.clone();
        for (part, fields) in [("metadata", metadata), ("spec", spec)] {
            fields.as_object().unwrap().iter().for_each(|(key, value)| pod[part][key] = value.clone());
        }
        pod
    };
    let mirror = with(json!({"annotations": {"kubernetes.io/config.mirror": "a"}}), json!({"nodeName": "a"}));
    assert_eq!(admit(&case, &mirror).unwrap().pointer(CPU).unwrap(), "100m");
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "small", "uid": "a", "controller": true});
    let metadata = json!({"labels": {"app": "agent"}, "ownerReferences": [owner]});
    let agent = admit(&case, &with(metadata, json!({"priorityClassName": "system-node-critical"}))).unwrap();
    assert_eq!(agent["spec"]["containers"][0]["resources"], json!({"requests": {"cpu": "0", "memory": "1Gi"}}));
    assert_eq!(agent["metadata"]["labels"], json!({"app": "agent", "tier": "platform"}));
    assert_eq!(agent["spec"]["nodeSelector"], Json::Null);

    let resize = |requests: Json| {
        let patch = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}});
        control_plane().api().strategic_patch(&format!("{}/resize", old.path()), &patch)
    };
    assert_mentions(&resize(json!({"cpu": "200m"})).unwrap_err().to_string(), &["sets requests.cpu to 0", "main"]);
    old.patch(json!({"metadata": {"labels": {"edited": "yes"}}}));
    assert_eq!(resize(json!({"memory": "2Gi"})).unwrap().pointer(CPU).unwrap(), "100m");
    assert_eq!(resize(json!({"cpu": "0"})).unwrap().pointer(CPU).unwrap(), "0");
    old.delete();
    old.wait_gone();
}

#[test]
fn a_cluster_that_cannot_mutate_says_so_and_refuses_only_what_is_required() {
    use_policy_cluster();
    let case = Case::new(&[SERVER]);
    let _operator = case.start();
    let mut spec = strict(&case);
    spec["set"]["workloads"] = json!([{"match": {"name": "given"}, "resources": {"limits": {"memory": "8Mi"}}}]);
    let policy = create_policy(&case.namespace, spec);

    let condition = wait_reason(&policy, "Admission", "NotServed");

    assert_mentions(text(&condition["message"]), &["serves no MutatingAdmissionPolicy"]);
    let mut unlimited = pod(json!({}));
    wait_refusal(&case, &unlimited, "requires a limit for memory");
    wait_cpu(&case, "100m");
    unlimited["metadata"]["name"] = "given".into();
    admit(&case, &unlimited).unwrap();
    policy.delete();
}
