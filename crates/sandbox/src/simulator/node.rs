//! The Node object. It stays Ready because no node lifecycle controller runs to miss its heartbeats.

use serde_json::{Value as Json, json};

use super::SIMULATED_LABEL;
use crate::{Api, Error};

pub fn register_node(api: &Api, name: &str, labels: &Json, taints: &[Json]) -> Result<(), Error> {
    let version = api.get("/version")?;
    api.create("/api/v1/nodes", &node(name, &version["gitVersion"]))?;
    // Admission taints every new node as not ready. This replaces that taint.
    let patch = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
    api.merge_patch(&format!("/api/v1/nodes/{name}"), &patch).map(drop)
}

fn node(name: &str, version: &Json) -> Json {
    let capacity = json!({
        "cpu": "10000",
        "memory": "100Ti",
        "ephemeral-storage": "1Pi",
        "hugepages-2Mi": "1Ti",
        "hugepages-1Gi": "1Ti",
        "nvidia.com/gpu": "1000",
        "pods": "10000",
    });
    json!({
        "metadata": {"name": name, "labels": {
            SIMULATED_LABEL: "true",
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": "amd64",
            "node-role.kubernetes.io/worker": "",
            "node.kubernetes.io/instance-type": "simulated",
            "topology.kubernetes.io/region": "simulated",
            "topology.kubernetes.io/zone": "simulated-a",
        }},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "conditions": [
                {"type": "Ready", "status": "True", "reason": "Simulated", "message": "this node runs no containers"},
            ],
            "nodeInfo": {
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": "simulated",
                "containerRuntimeVersion": "simulated://0",
                "kubeletVersion": version,
            },
        },
    })
}
