//! Removing an operator takes nothing that others use, and a namespace that went with its operator can still go.

use std::fs;
use std::process::Command;

use opwright_manifest::objects_of;
use opwright_sandbox::{Program, locate};
use serde_json::{Value as Json, json};

use crate::harness::{Case, Object, assert_mentions, control_plane, text, use_policy_cluster};
use crate::shipping::{install, scaffold};
use crate::templates::{CLUSTER_ROLE, SETTINGS};

/// Runs commands in the project's folder, as an administrator with `opwright` and `kubectl` on the path.
#[track_caller]
fn shell(case: &Case, script: &str) {
    let programs = case.folder().join("programs");
    if fs::create_dir(&programs).is_ok() {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_opwright"), programs.join("opwright")).unwrap();
        std::os::unix::fs::symlink(locate(Program::Kubectl).unwrap(), programs.join("kubectl")).unwrap();
    }
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(case.folder()).env_clear();
    command.env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    let output = command.env("HOME", case.folder()).env("KUBECONFIG", control_plane().kubeconfig()).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

fn is_untouched(object: &Object) -> bool {
    object.get().is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
}

#[test]
fn deleting_the_manifests_leaves_policies_and_a_shared_namespace() {
    use_policy_cluster();
    let case = Case::new(&[SETTINGS]);
    scaffold(&case);
    let spec = json!({"namespaces": [case.namespace], "set": {"labels": {"marked": "yes"}}});
    let policy = case.object("WorkloadPolicy", &case.namespace).create(json!({"spec": spec}));
    let manifests = format!("opwright manifests --namespace {}", case.namespace);
    let operator = case.object("Deployment", &format!("{}-controller-manager", case.namespace));
    shell(&case, &format!("{manifests} | kubectl apply -f -"));
    assert!(operator.exists());

    shell(&case, &format!("{manifests} | kubectl delete -f -"));

    assert!(!operator.exists() && !case.definition("App").exists());
    assert!(is_untouched(&policy) && is_untouched(&case.object("Namespace", &case.namespace)));
}

#[test]
fn removing_only_the_operator_leaves_its_crds_resources_and_namespace() {
    let case = Case::new(&[SETTINGS]);
    scaffold(&case);
    let home = case.object("Namespace", &format!("{}-system", case.namespace));
    shell(&case, "opwright manifests | kubectl apply -f -");
    let app = case.create("web", json!({}));
    let role = case.object("ClusterRole", &format!("{}-manager-role", case.namespace));
    assert!(role.exists());

    shell(&case, "opwright manifests --operator-only | kubectl delete -f -");

    assert!(!role.exists() && case.kubectl(&["get", "deployments", "--namespace", &home.name]).is_empty());
    assert!(is_untouched(&app) && is_untouched(&case.definition("App")) && is_untouched(&home));
}

#[test]
fn a_namespace_of_another_name_is_printed_only_when_asked_for() {
    let case = Case::new(&[]);
    let kinds = |flags: &[&str]| -> Vec<Json> {
        let printed = case.opwright(&[&["manifests", "--builtin=flux"], flags].concat()).success();
        objects_of(&printed).unwrap().iter().map(|object| object["kind"].clone()).collect()
    };

    assert_eq!(kinds(&["--namespace=flux-system", "--create-namespace"])[0], "Namespace");
    assert_eq!(kinds(&["--namespace=flux-system"])[0], "CustomResourceDefinition");
    assert_eq!(kinds(&["--operator-only"])[0], "ServiceAccount");
}

#[test]
fn a_namespace_that_went_with_its_operator_is_released_by_removing_the_finalizers() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start();
    case.install("web", json!({}));
    drop(operator);
    let namespace = case.object("Namespace", &case.namespace);
    namespace.delete();

    case.kubectl(&["patch", &case.qualified("web"), "--type=merge", r#"--patch={"metadata": {"finalizers": null}}"#]);

    namespace.wait_gone();
}

#[test]
fn a_namespace_that_went_with_its_operator_is_found_and_released_by_a_local_run() {
    let case = Case::new(&[SETTINGS, CLUSTER_ROLE]);
    scaffold(&case);
    let operator = case.operator().token(&install(&case)).start();
    case.install("web", json!({}));
    let labels = json!({"control-plane": "controller-manager"});
    let containers = json!([{"name": "manager", "image": "operator"}]);
    case.object("Pod", "operator").create(json!({"metadata": {"labels": labels}, "spec": {"containers": containers}}));
    let findings = || {
        let report = case.opwright(&["check", "--cluster", "--format=json"]).stdout;
        let report: Json = serde_json::from_str(&report).unwrap();
        let all = report["findings"].as_array().unwrap().iter().filter(|it| it["rule"] == "operator-namespace");
        all.map(|finding| text(&finding["message"]).to_owned()).collect::<String>()
    };
    assert_mentions(&findings(), &[&format!("are both in {}", case.namespace)]);

    drop(operator);
    let namespace = case.object("Namespace", &case.namespace);
    namespace.delete();
    namespace.wait("to wait for the finalizer", |found| found["status"].to_string().contains("uninstall-release"));
    assert_mentions(&findings(), &[&format!("{} is Terminating", case.namespace)]);

    let _local = case.operator().env("WATCH_NAMESPACE", &case.namespace).start();
    namespace.wait_gone();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}
