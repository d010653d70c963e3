//! What the built-in `flux` adds to an installation: room for artifacts, a Service that hands them out, and a
//! NetworkPolicy that says to whom.

use opwright_engine::PROBE_PORT;
use serde_json::json;

use super::Deployment;
use super::deployment::{METRICS_PORT, append};
use crate::{Json, Project};

const FOLDER: &str = "/data";
const PORT: u16 = 9090;
const FLUX_NAMESPACE: &str = "flux-system";

/// The Service's name, if the project has artifacts.
pub(super) fn service_name(project: &Project) -> Option<String> {
    project.serves_flux().then(|| format!("{}-artifacts", project.name))
}

impl Deployment {
    pub(super) fn serve_artifacts(&mut self, service: &str) {
        // `flux logs` and `flux check` find the controllers by it.
        self.labels["app.kubernetes.io/part-of"] = "flux".into();
        // Only the leader has artifacts, so only it is ready, and a new pod could not become so beside the old one.
        self.spec["strategy"] = json!({"type": "Recreate"});
        self.mount(json!({"name": "artifacts", "emptyDir": {}}), json!({"name": "artifacts", "mountPath": FOLDER}));
        let container = self.container();
        container["readinessProbe"]["httpGet"] = json!({"path": "/", "port": PORT});
        append(&mut container["ports"], json!({"name": "artifacts", "containerPort": PORT}));
        append(&mut container["args"], format!("--storage-path={FOLDER}").into());
        append(&mut container["args"], format!("--storage-addr=:{PORT}").into());
        append(&mut container["args"], format!("--storage-adv-addr={service}.$(POD_NAMESPACE).svc").into());
    }
}

/// The Service and the NetworkPolicy, with no namespace, if the project has artifacts.
pub(crate) fn objects(project: &Project, deployment: &Deployment) -> Vec<Json> {
    let Some(name) = service_name(project) else { return Vec::new() };
    let metadata = json!({"name": name, "labels": {"app.kubernetes.io/name": project.name}});
    let pods = &deployment.spec["selector"]["matchLabels"];
    let service = json!({"selector": pods, "ports": [{"name": "http", "port": 80, "targetPort": "artifacts"}]});
    // Anybody can label a pod as one of Flux's, so only its namespace counts.
    let readers = json!([
        {"podSelector": {}},
        {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": FLUX_NAMESPACE}}},
    ]);
    let tcp = |port: u16| json!({"protocol": "TCP", "port": port});
    let policy = json!({
        "podSelector": {"matchLabels": pods},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": readers, "ports": [tcp(PORT)]}, {"ports": [tcp(PROBE_PORT), tcp(METRICS_PORT)]}],
    });
    vec![
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": policy}),
    ]
}
