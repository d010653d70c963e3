//! What the built-in `flux` adds to an installation: room for artifacts, and a Service that hands them out.

use serde_json::json;

use super::Deployment;
use super::deployment::append;
use crate::{Json, Project};

const FOLDER: &str = "/data";
const PORT: u16 = 9090;

/// The Service's name, if the project has artifacts.
pub(super) fn service_name(project: &Project) -> Option<String> {
    project.builtins.iter().any(|builtin| builtin.name == "flux").then(|| format!("{}-artifacts", project.name))
}

impl Deployment {
    pub(super) fn serve_artifacts(&mut self, service: &str) {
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

    pub(super) fn artifact_service(&self) -> Json {
        let port = json!({"name": "http", "port": 80, "targetPort": "artifacts"});
        json!({"selector": self.spec["selector"]["matchLabels"], "ports": [port]})
    }
}
