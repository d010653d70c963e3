//! A platform: the one ClusterVersion, its payloads and its components.

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value as Json, json};

use super::servers::{Web, archive};
use super::{Case, Launch, Object, control_plane, text, wait_until};

const API_VERSION: &str = "config.openshift.io/v1";
const FOLDERS: [&str; 2] = ["manifests", "release-manifests"];

/// A cluster has one ClusterVersion, so these tests take turns.
pub struct Platform {
    pub case: Case,
    pub version: Object,
    _turn: MutexGuard<'static, ()>,
}

impl Platform {
    pub fn new(spec: Json) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        super::common::install_once("a platform's CRDs", install_crds);
        let version = Object::new(API_VERSION, "ClusterVersion", "clusterversions", None, "version");
        let platform = Self { case: Case::new(&[]), version, _turn };
        if platform.version.exists() {
            platform.version.delete();
        }
        platform
            .component("")
            .siblings("")
            .iter()
            .for_each(|left| platform.component(text(&left["metadata"]["name"])).delete());
        platform.version.create(json!({"spec": spec}));
        platform
    }

    /// Writes a payload into the folder named as its version. A file's name is given without `0000_` and `.yaml`.
    pub fn write(&self, version: &str, files: &[(&str, &str)]) {
        fs::create_dir_all(self.case.folder().join(version).join(FOLDERS[0])).unwrap();
        let write = |name: &str, content: &str| self.case.write(&format!("{version}/{}/{name}", FOLDERS[1]), content);
        write("release-metadata", &json!({"kind": "cincinnati-metadata-v0", "version": version}).to_string());
        write("image-references", &json!({"kind": "ImageStream", "metadata": {"name": version}}).to_string());
        for (name, content) in files {
            write(
                &format!("0000_{name}.yaml"),
                &content.replace("VERSION", version).replace("NAMESPACE", &self.case.namespace),
            );
        }
    }

    /// Pushes a written payload as an image of two layers, and returns its name by digest.
    pub fn push(&self, registry: &Web, version: &str) -> String {
        let layers = FOLDERS.map(|folder| {
            let read = |entry: fs::DirEntry| {
                (format!("{folder}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap())
            };
            let mut files: Vec<_> =
                fs::read_dir(self.case.folder().join(version).join(folder)).unwrap().flatten().map(read).collect();
            files.push((format!("{folder}/.keep"), Vec::new()));
            archive(&files.iter().map(|(path, content)| (path.as_str(), &content[..])).collect::<Vec<_>>())
        });
        let layers = layers.each_ref().map(|layer| ("application/vnd.oci.image.layer.v1.tar+gzip", &layer[..]));
        format!(
            "{}/platform@{}",
            registry.registry().trim_start_matches("oci://"),
            registry.push("platform", version, &layers)
        )
    }

    /// Prepares an operator whose own release is a written payload.
    pub fn operator(&self, version: &str) -> Launch<'_> {
        self.case.operator().args(&["--builtin=cluster-version", "--watches-file=", "--payload-dir", version])
    }

    pub fn set(&self, spec: Json) {
        self.version.patch(json!({"spec": spec}));
    }

    pub fn update_to(&self, image: &str, force: bool) {
        self.set(json!({"desiredUpdate": {"image": image, "force": force}}));
    }

    pub fn component(&self, name: &str) -> Object {
        Object::new(API_VERSION, "ClusterOperator", "clusteroperators", None, name)
    }

    /// Has a component say that it is available at this version. `conditions` are like `Degraded=True`.
    pub fn report(&self, name: &str, version: &str, conditions: &[&str]) {
        let (component, mut all) = (self.component(name), Vec::<Json>::new());
        for (kind, status) in
            conditions.iter().chain(&["Available=True", "Degraded=False"]).flat_map(|pair| pair.split_once('='))
        {
            if all.iter().all(|known| known["type"] != kind) {
                all.push(json!({"type": kind, "status": status, "message": "so says the test"}));
            }
        }
        component.wait_exists();
        component.patch_subresource(
            "status",
            json!({"status": {"conditions": all, "versions": [{"name": "operator", "version": version}]}}),
        );
    }

    /// Newest first, each like `1.1.0 Partial`.
    pub fn history(&self) -> Vec<String> {
        let history = self.version.at("/status/history");
        history
            .as_array()
            .into_iter()
            .flatten()
            .map(|entry| format!("{} {}", text(&entry["version"]), text(&entry["state"])))
            .collect()
    }

    #[track_caller]
    pub fn wait_completed(&self, version: &str) {
        self.wait("Progressing", "False", &[&format!("Cluster version is {version}")]);
    }

    /// Waits for a condition of the current spec that mentions all of `parts` in its reason or message.
    #[track_caller]
    pub fn wait(&self, kind: &str, status: &str, parts: &[&str]) {
        self.version.wait(&format!("to be {kind}={status}, mentioning {parts:?}"), |object| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
                && says(object, kind, status, parts)
        });
    }
}

pub fn says(object: &Json, kind: &str, status: &str, parts: &[&str]) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|found| {
        let said = [&found["reason"], &found["message"]].map(|field| field.as_str().unwrap_or_default()).join(": ");
        found["type"] == kind && found["status"] == status && parts.iter().all(|part| said.contains(part))
    })
}

fn install_crds() {
    let api = control_plane().api();
    for crd in [
        include_str!("../../../operators/cluster-version/config/crd/bases/clusteroperators.yaml"),
        include_str!("../../../operators/cluster-version/config/crd/bases/clusterversions.yaml"),
    ] {
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &opwright_yaml::to_json(crd).unwrap())
            .unwrap();
    }
    wait_until("the kinds to be served", || {
        let served = api.get(&format!("/apis/{API_VERSION}")).unwrap_or_default().to_string();
        served.contains("\"ClusterVersion\"") && served.contains("\"ClusterOperator\"")
    });
}

/// Manifests for payloads. `VERSION`, `NAMESPACE` and `GROUP` are filled in.
pub mod manifests {
    pub const TOMBSTONE: &str = "release.openshift.io/delete: 'true'";

    pub fn object(api_version: &str, kind: &str, name: &str, annotations: &str, rest: &str) -> String {
        let metadata = format!("{{name: '{name}', namespace: NAMESPACE, annotations: {{{annotations}}}}}");
        format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}, {rest}}}\n")
    }

    /// A ConfigMap that holds the release's version.
    pub fn marker(name: &str, annotations: &str) -> String {
        object("v1", "ConfigMap", name, annotations, "data: {version: 'VERSION'}")
    }

    pub fn expectation(name: &str) -> String {
        let status = "status: {versions: [{name: operator, version: 'VERSION'}], relatedObjects: [{group: '', resource: namespaces, name: NAMESPACE}]}";
        object(super::API_VERSION, "ClusterOperator", name, "", status)
    }

    /// A namespaced kind whose spec has these fields, all text.
    pub fn definition(kind: &str, group: &str, fields: &[&str]) -> String {
        let (plural, fields) =
            (format!("{}s", kind.to_lowercase()), fields.iter().map(|field| format!("{field}: {{type: string}},")));
        let schema = format!(
            "{{type: object, properties: {{spec: {{type: object, properties: {{{}}}}}}}}}",
            fields.collect::<String>()
        );
        let versions = format!("[{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}]");
        let spec = format!(
            "spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: {versions}}}"
        );
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}"), "", &spec)
    }

    /// `simulate` tells the simulated node what becomes of its pod.
    pub fn deployment(name: &str, simulate: &str) -> String {
        let template = pod(name, simulate, "Always");
        object(
            "apps/v1",
            "Deployment",
            name,
            "",
            &format!("spec: {{selector: {{matchLabels: {{app: {name}}}}}, template: {template}}}"),
        )
    }

    pub fn job(name: &str, simulate: &str) -> String {
        object(
            "batch/v1",
            "Job",
            name,
            "",
            &format!("spec: {{backoffLimit: 0, template: {}}}", pod(name, simulate, "Never")),
        )
    }

    fn pod(name: &str, simulate: &str, restart: &str) -> String {
        let metadata = format!("{{labels: {{app: {name}}}, annotations: {{opwright.dev/simulate: '{simulate}'}}}}");
        format!(
            "{{metadata: {metadata}, spec: {{restartPolicy: {restart}, containers: [{{name: main, image: 'example.com/{name}:VERSION'}}]}}}}"
        )
    }
}
