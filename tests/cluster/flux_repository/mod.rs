//! `render`, `diff` and `dev` on a Flux repository on disk.

mod dev;
mod diff;
mod render;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::harness::{Outcome, source_spec};

const PASSWORD: &str = "open sesame, please";
const CLUSTER: &str = "clusters/test";
/// A chart's template.
const GREETING: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Release.Name }}'}
data: {word: '{{ .Values.word }}'}
";

/// A repository that is no Git checkout.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Kustomizations two deep, whose variables and values come from others, and a release of a chart of its own.
    fn example() -> Self {
        let folder = Self::new();
        let variables = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]});
        // It is met before the one that builds its variables, and does not depend on it.
        folder.put("clusters/test/a.yaml", &[kustomization("apps", json!({"postBuild": variables}))]);
        folder.put("clusters/test/b.yaml", &[kustomization("base", json!({}))]);
        folder.put("base/all.yaml", &[kustomization("settings", json!({}))]);
        folder.put("settings/all.yaml", &[config_map("settings", json!({"word": "hello"}))]);
        let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "[{op: add, path: /data/patched, value: done}]"});
        let release = json!({
            "chart": {"spec": {"chart": "charts/greeter", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}},
            "valuesFrom": [{"kind": "ConfigMap", "name": "values"}],
            "postRenderers": [{"kustomize": {"patches": [patch]}}],
        });
        let values = config_map("values", json!({"values.yaml": "word: ${word}"}));
        folder.put("apps/all.yaml", &[values, flux("helm", "HelmRelease", "greeter", release)]);
        folder.write("charts/greeter/Chart.yaml", "{apiVersion: v2, name: greeter, version: 1.0.0}");
        folder.write("charts/greeter/templates/greeting.yaml", GREETING);
        folder
    }

    /// A Kustomization and a release, whose sources a generator makes.
    fn generated() -> Self {
        let folder = Self::new();
        let copy = |from: &str, to: &str| json!({"from": format!("@repo/{from}"), "to": format!("@artifact/{to}")});
        let mut values = copy("values.yaml", "greeter/values.yaml");
        values["strategy"] = "Merge".into();
        let generator = generator(json!({"artifacts": [
            {"name": "apps", "copy": [copy("deep/apps/**", "moved/")]},
            {"name": "chart", "copy": [copy("charts/greeter", ""), values]},
        ]}));
        let external = |name| json!({"kind": "ExternalArtifact", "name": name});
        let apps = kustomization("apps", json!({"sourceRef": external("apps"), "path": "moved"}));
        // It is met before the one that builds the generator.
        folder.put("clusters/test/all.yaml", &[apps, kustomization("generators", json!({}))]);
        folder.put("generators/all.yaml", &[generator]);
        let release = flux("helm", "HelmRelease", "greeter", json!({"chartRef": external("chart")}));
        folder.put("deep/apps/all.yaml", &[release]);
        folder.write("charts/greeter/Chart.yaml", "{apiVersion: v2, name: greeter, version: 1.0.0}");
        folder.write("charts/greeter/templates/greeting.yaml", GREETING);
        folder.write("charts/greeter/values.yaml", "word: default");
        folder.write("values.yaml", "word: merged");
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, path: &str, content: &str) {
        write(self.path(), path, content);
    }

    fn put(&self, path: &str, objects: &[Json]) {
        self.write(path, &yaml(objects));
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
        command.args(arguments).current_dir(self.path()).env_remove("SOPS_AGE_KEY_FILE").env_remove("SOPS_AGE_KEY");
        command
    }

    fn render(&self, flags: &[&str]) -> Outcome {
        outcome(self.command(&["render", CLUSTER]).args(flags))
    }
}

fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

fn write(root: &Path, path: &str, content: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), content).unwrap();
}

fn yaml(objects: &[Json]) -> String {
    objects.iter().map(opwright_yaml::from_json).collect::<Vec<_>>().join("---\n")
}

fn flux(group: &str, kind: &str, name: &str, spec: Json) -> Json {
    let api_version = format!("{group}.toolkit.fluxcd.io/{}", if group == "helm" { "v2" } else { "v1" });
    let metadata = json!({"name": name, "namespace": "flux-system"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": source_spec(spec)})
}

/// By default it prunes, and applies the folder of its name from the usual source.
fn kustomization(name: &str, more: Json) -> Json {
    let mut spec = json!({"sourceRef": {"kind": "GitRepository", "name": "flux-system"}, "path": name, "prune": true});
    opwright_manifest::PatchType::Merge.apply(&mut spec, &more).unwrap();
    flux("kustomize", "Kustomization", name, spec)
}

/// Its source `repo` is the usual one.
fn generator(mut spec: Json) -> Json {
    spec["sources"] = json!([{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}]);
    let (api_version, metadata) =
        ("source.extensions.fluxcd.io/v1beta1", json!({"name": "parts", "namespace": "flux-system"}));
    json!({"apiVersion": api_version, "kind": "ArtifactGenerator", "metadata": metadata, "spec": spec})
}

fn config_map(name: &str, data: Json) -> Json {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "flux-system"}, "data": data})
}

fn login(password: &str) -> Json {
    let metadata = json!({"name": "login", "namespace": "flux-system"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}})
}

/// `secrets` decrypts the Secret `login`, from which `users` takes its variables.
fn secret_and_user() -> [Json; 2] {
    [
        kustomization("secrets", json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}})),
        kustomization("users", json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "login"}]}})),
    ]
}
