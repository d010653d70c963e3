//! Flux's kinds, and the operator that serves them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use serde_json::{Value as Json, json};

use super::operator::CLIENT;
use super::{Case, Launch, Object, Operator, Resource, control_plane, text, wait_until};

/// The host in artifacts' URLs, so that they stay the same when the operator restarts on another port.
const ADVERTISED: &str = "artifacts.test";

fn install_crds() {
    super::common::install_once("Flux's CRDs", || {
        let api = control_plane().api();
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/operators/flux/config/crd/bases")).unwrap()
        {
            let crd = opwright_yaml::to_json(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
            api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldValidation=Strict", &crd).unwrap();
            let spec = &crd["spec"];
            for version in opwright_manifest::items(&spec["versions"]) {
                let root = format!("/apis/{}/{}", text(&spec["group"]), text(&version["name"]));
                let plural = text(&spec["names"]["plural"]);
                wait_until("Flux's kinds to be served", || {
                    let is_listed = |listed: Json| listed.to_string().contains(&format!("\"{plural}\""));
                    api.find(&root).unwrap().is_some_and(is_listed) && api.list(&format!("{root}/{plural}")).is_ok()
                });
            }
        }
    });
}

/// `spec`, with an interval that no test waits out.
pub fn source_spec(mut spec: Json) -> Json {
    if spec["interval"].is_null() {
        spec["interval"] = "1h".into();
    }
    spec
}

impl Case {
    /// Serves Flux's kinds in this case's namespace.
    pub fn flux(&self) -> Launch<'_> {
        install_crds();
        let storage = format!("--storage-path={}", self.folder().join("storage").display());
        let addresses = ["--storage-addr=127.0.0.1:0", &format!("--storage-adv-addr={ADVERTISED}")];
        let launch = self.operator().env("WATCH_NAMESPACE", &self.namespace);
        launch.args(&["--builtin=flux", "--watches-file=", &storage]).args(&addresses)
    }

    /// An object of one of Flux's kinds, in the given version of its API.
    pub fn flux_object(&self, version: &str, kind: &str, name: &str) -> Resource {
        install_crds();
        let group = match kind {
            "HelmRelease" => "helm",
            "Kustomization" => "kustomize",
            _ => "source",
        };
        let plural = kind.to_lowercase().replace("repository", "repositorie") + "s";
        let object =
            Object::new(&format!("{group}.toolkit.fluxcd.io/{version}"), kind, &plural, Some(&self.namespace), name);
        Resource { object, namespace: self.namespace.clone() }
    }

    /// Creates a source.
    #[track_caller]
    pub fn source(&self, kind: &str, name: &str, spec: Json) -> Resource {
        let source = self.flux_object("v1", kind, name);
        source.create(json!({"spec": source_spec(spec)}));
        source
    }

    /// Creates a Secret.
    #[track_caller]
    pub fn secret(&self, name: &str, texts: Json) -> Object {
        self.object("Secret", name).create(json!({"stringData": texts}))
    }

    /// Where the operator keeps the contents of artifacts.
    pub fn artifact_folder(&self) -> PathBuf {
        self.folder().join("storage/opwright-artifacts/files")
    }

    /// How many files the operator holds.
    pub fn stored_files(&self) -> usize {
        std::fs::read_dir(self.artifact_folder()).unwrap().count()
    }
}

impl Resource {
    /// Asks for a pass as `flux reconcile` does, and waits until that is answered.
    #[track_caller]
    pub fn reconcile(&self) {
        let token = self.at("/metadata/resourceVersion");
        self.annotate("reconcile.fluxcd.io/requestedAt", token.clone());
        self.wait_for("/status/lastHandledReconcileAt", token);
    }

    #[track_caller]
    pub fn wait_revision(&self, revision: &str) {
        self.wait_for("/status/artifact/revision", revision);
        self.wait_ready();
    }
}

impl Operator {
    /// What the artifact server has at a URL from a status.
    pub fn download(&self, url: &Json) -> Option<Vec<u8>> {
        let address = self.address_of("artifacts");
        let answer = CLIENT.get(text(url).replace(ADVERTISED, &address)).send().unwrap();
        answer.status().is_success().then(|| answer.bytes().unwrap().to_vec())
    }

    /// The files in a source's artifact, which is checked as Flux's other controllers check it.
    #[track_caller]
    pub fn files_of(&self, source: &Resource) -> BTreeMap<String, String> {
        let artifact = source.at("/status/artifact");
        let bytes = self.download(&artifact["url"]).expect("the artifact is served");
        assert_eq!(
            json!([opwright_source::digest_of(&bytes), bytes.len()]),
            json!([artifact["digest"], artifact["size"]])
        );
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..]));
        let files = archive.entries().unwrap().map(|entry| {
            let (mut entry, mut content) = (entry.unwrap(), Vec::new());
            entry.read_to_end(&mut content).unwrap();
            (entry.path().unwrap().display().to_string(), String::from_utf8_lossy(&content).into_owned())
        });
        files.collect()
    }

    #[track_caller]
    pub fn paths_in(&self, source: &Resource) -> Vec<String> {
        self.files_of(source).into_keys().collect()
    }
}
