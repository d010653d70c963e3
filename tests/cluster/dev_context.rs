//! `opwright dev --context` with a draft, in a cluster that has resources of other people.

use std::fs::File;

use serde_json::{Value as Json, json};

use crate::dev::Dev;
use crate::harness::servers::Web;
use crate::harness::{Case, Resource, assert_mentions, control_plane};
use crate::templates::{CLAIM, SETTINGS};

const CRD_FILE: &str = "config/crd/bases/apps.json";
const DRAFT: &str = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-draft"}}"#;

fn open() -> Json {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// The first version is the stored one.
fn write_crd(case: &Case, specs: &[(&str, Json)]) {
    let version = |(name, spec): &(&str, Json)| {
        let mut schema = open();
        schema["properties"] = json!({"spec": spec});
        json!({
            "name": name, "served": true, "storage": *name == specs[0].0,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        })
    };
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "apps.GROUP"},
        "spec": {
            "group": "GROUP", "scope": "Namespaced", "names": {"kind": "App", "plural": "apps"},
            "versions": specs.iter().map(version).collect::<Vec<_>>(),
        },
    });
    case.write(CRD_FILE, &crd.to_string());
}

fn write_sample(case: &Case, name: &str) {
    case.write("config/samples/app.yaml", &format!("{{apiVersion: GROUP/v1, kind: App, metadata: {{name: {name}}}}}"));
}

/// A project with the sample `trial`, whose released chart serves the resource `live`.
fn in_use() -> (Case, Resource) {
    let case = Case::new(&[SETTINGS, CLAIM]);
    let operator = case.start();
    let live = case.install("live", json!({"storage": {"class": "fast", "size": 2}}));
    drop(operator);
    case.set_templates(&[DRAFT]);
    write_crd(&case, &[("v1", open())]);
    write_sample(&case, "trial");
    (case, live)
}

fn dev(case: &Case, flags: &[&str]) -> Dev {
    let output = case.folder().join("output");
    let file = File::create(&output).unwrap();
    let mut command = case.opwright_command(&[&["dev", "--context=opwright-sandbox"], flags].concat());
    if case.folder().join("roles").exists() {
        command.envs(case.ansible_variables());
    }
    command.stdout(file.try_clone().unwrap()).stderr(file);
    Dev { process: control_plane().process_group().spawn(&mut command).unwrap(), output }
}

#[test]
fn other_resources_are_neither_upgraded_nor_finalized_also_after_a_save() {
    let (case, live) = in_use();
    let before = live.read();

    let dev = dev(&case, &["--", "--watch-label-selector=!absent"]);
    dev.wait_output("/trial: Ready");
    write_sample(&case, "second");
    dev.wait_output("/second: Ready");
    assert_eq!(live.read(), before);
    live.delete();
    case.resource("App", "trial").uninstall();

    assert_eq!(live.history(), ["1 deployed"]);
    assert!(live.exists() && case.object("PersistentVolumeClaim", "live-data").exists());
    assert!(!case.object("ConfigMap", "live-draft").exists());
    assert!(!dev.output().contains("/live"), "{}", dev.output());
}

#[test]
fn a_role_runs_for_the_samples_only() {
    let task = r#"
- kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "{{ ansible_operator_meta.name }}-draft", namespace: "{{ ansible_operator_meta.namespace }}"}
"#;
    let case = Case::with_role(task, "");
    let live = case.create("live", json!({}));
    let before = live.read();
    write_sample(&case, "trial");

    dev(&case, &["--once"]).expect_exit(0);

    assert!(case.object("ConfigMap", "trial-draft").exists());
    assert!(!case.object("ConfigMap", "live-draft").exists());
    assert_eq!(live.read(), before);
}

#[test]
fn a_resource_or_a_release_with_a_samples_name_is_not_taken_over() {
    let (case, live) = in_use();
    let before = live.read();
    case.helm(&["install", "by-hand", "chart"]);

    for (name, expected) in [("live", "already has the App"), ("by-hand", "already has a Helm release")] {
        write_sample(&case, name);
        assert_mentions(&dev(&case, &["--once"]).expect_exit(1), &[expected, name, "app.yaml:1"]);
    }

    assert_eq!(live.read(), before);
    assert!(!case.resource("App", "by-hand").exists());
}

#[test]
fn an_object_beside_the_samples_does_not_replace_the_clusters() {
    let (case, _live) = in_use();
    let login = case.secret("login", json!({"password": "real"}));
    let write_secrets = |password: &str| {
        let secret = |name| {
            format!(
                "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{password: {password}}}}}\n"
            )
        };
        case.write("config/samples/secrets.yaml", &(secret("login") + &secret("new")));
    };

    for password in ["first", "second"] {
        write_secrets(password);
        assert_mentions(&dev(&case, &["--once"]).expect_exit(0), &["Secret login, which is left as it is"]);
        assert_eq!([login.secret("password"), case.object("Secret", "new").secret("password")], ["real", password]);
    }
}

#[test]
fn a_crd_that_would_lose_data_is_refused_unless_only_samples_use_it() {
    let (case, live) = in_use();
    dev(&case, &["--once"]).expect_exit(0);
    let before = case.definition("App").at("/spec");
    let closed = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let mut closed_within = open();
    closed_within["properties"] = json!({"storage": closed});

    for versions in [&[("v1", closed.clone())][..], &[("v1", closed_within)], &[("v2", closed.clone()), ("v1", open())]]
    {
        write_crd(&case, versions);
        assert_mentions(&dev(&case, &["--once"]).expect_exit(1), &["/live is no sample", "be lost"]);
        assert_eq!(case.definition("App").at("/spec"), before);
    }

    live.patch(json!({"metadata": {"finalizers": null}}));
    live.uninstall();
    write_crd(&case, &[("v1", closed)]);
    dev(&case, &["--once"]).expect_exit(0);
    assert_ne!(case.definition("App").at("/spec"), before);
}

#[test]
fn a_narrower_crd_that_is_saved_later_is_refused_and_the_samples_stay_served() {
    let (case, live) = in_use();
    let dev = dev(&case, &[]);
    dev.wait_output("/trial: Ready");

    write_crd(&case, &[("v1", json!({"type": "object"}))]);

    dev.wait_output("/live is no sample");
    assert_eq!(live.at("/spec/storage/class"), "fast");
    case.resource("App", "trial").uninstall();
}

#[test]
fn a_resource_that_a_sample_makes_is_served_too() {
    let case = Case::new(&[r#"
{{- if eq .Release.Name "trial" }}
{apiVersion: GROUP/v1, kind: App, metadata: {name: part}}
{{- end }}"#]);
    write_sample(&case, "trial");

    let _dev = dev(&case, &[]);

    case.resource("App", "part").wait_history(&["1 deployed"]);
}

#[test]
fn flux_serves_the_named_samples_only() {
    let (case, web) = (Case::new(&[SETTINGS]), Web::start());
    web.publish("app", "1.0.0", &[("templates/draft.yaml", DRAFT)]);
    let other = case.source("HelmRepository", "other", json!({"url": web.url}));
    let before = other.read();
    case.helm(&["install", "by-hand", "chart"]);
    let write_samples = |release_name: &str| {
        let repository = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository",
            "metadata": {"name": "trial"}, "spec": {"url": web.url, "interval": "1h"},
        });
        let chart = json!({"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "trial"}}});
        let release = json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
            "metadata": {"name": "trial"}, "spec": {"releaseName": release_name, "chart": chart, "interval": "1h"},
        });
        case.write("samples.yaml", &format!("{repository}\n---\n{release}"));
    };

    write_samples("by-hand");
    let dev = dev(&case, &["--builtin=flux", "--sample=samples.yaml"]);
    dev.wait_output("already has a Helm release");
    write_samples("trial");

    case.object("ConfigMap", "trial-draft").wait_exists();
    assert_eq!(other.read(), before);
}
