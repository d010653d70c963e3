//! A policy and the pods that others make: its count of them, and `scope: AllPods`.

mod census;
mod differential;
mod enforcement;

use opwright_sandbox::Error;
use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, condition, control_plane};

fn no_cpu(case: &Case, scope: &str) -> Json {
    json!({"namespaces": [case.namespace], "scope": scope, "set": {"resources": {"requests": {"cpu": 0}}}})
}

fn create_policy(name: &str, spec: Json) -> Object {
    Object::built_in("WorkloadPolicy", "", name).create(json!({"spec": spec}))
}

/// Waits for a condition of the policy's present generation, and returns it.
#[track_caller]
fn wait_reason(policy: &Object, kind: &str, reason: &str) -> Json {
    let found = policy.wait(&format!("to be {kind}: {reason}"), |policy| {
        let shown = condition(policy, kind);
        shown["reason"] == reason && shown["observedGeneration"] == policy["metadata"]["generation"]
    });
    condition(&found, kind).clone()
}

fn pod(resources: Json) -> Json {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tried"},
        "spec": {"containers": [{"name": "main", "image": "server", "resources": resources}]},
    })
}

fn greedy() -> Json {
    pod(json!({"requests": {"cpu": "100m"}, "limits": {"memory": "64Mi"}}))
}

/// The pod as the API server would store it.
fn admit(case: &Case, pod: &Json) -> Result<Json, Error> {
    control_plane().api().create(&format!("/api/v1/namespaces/{}/pods?dryRun=All", case.namespace), pod)
}

/// The token of an operator that has only these resources of the core group, and no right to admission policies.
fn account_with(case: &Case, core: &[&str]) -> String {
    case.account(json!([
        {"apiGroups": ["apps", "opwright.dev", case.group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": core, "verbs": ["*"]},
    ]))
}
