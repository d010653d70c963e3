//! Whatever a dry run can refuse is refused before the first write, or the first hook.

use serde_json::json;

use super::{changing_job, create, growing_stateful_set, limit, object, switch, table};
use crate::harness::{Case, Platform, control_plane, manifests, wait_until};
use crate::site::{Front, Site, for_both, when};
use crate::templates::{EXTRA, SERVICE, SETTINGS, instant_hook};

table!(is_refused_whole {
    a_changed_job(&changing_job(), &["Job", "immutable"]),
    a_changed_storage_class(&claim(), &["PersistentVolumeClaim", "immutable"]),
    changed_claim_templates(&growing_stateful_set(""), &["StatefulSet", "Forbidden"]),
    an_invalid_change(&service(&switch("80", "70000")), &["Service", "65535"]),
    an_invalid_new_object(&when(".Values.next", &service("70000")), &["Service", "65535"]),
    an_object_in_a_namespace_that_nobody_makes(&when(".Values.next", HOMELESS), &["nowhere", "not found"]),
    an_invalid_later_pre_upgrade_hook(&invalid_hook("pre-upgrade"), &["ConfigMap", "bad key"]),
    an_invalid_post_upgrade_hook(&invalid_hook("post-upgrade"), &["ConfigMap", "bad key"]),
});
for_both!(an_admission_policy, a_full_quota, a_refused_install_makes_nothing, drift_is_repaired_during_a_refusal);

const HOMELESS: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: it, namespace: nowhere}, spec: {clusterIP: None}}";

fn service(port: &str) -> String {
    object("v1", "Service", &format!("spec: {{ports: [{{port: {port} }}]}}"))
}

fn claim() -> String {
    let class = switch("simulated", "other");
    let spec =
        format!("storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}} }}");
    object("v1", "PersistentVolumeClaim", &format!("spec: {{ {spec} }}"))
}

fn invalid_hook(event: &str) -> String {
    let hook = instant_hook("invalid", event, "helm.sh/hook-weight: '9'");
    when(".Values.next", &hook.replace("{greeting:", "{bad key:"))
}

fn is_refused_whole(front: Front, culprit: &str, parts: &[&str]) {
    is_refused_whole_after(front, |_| {}, culprit, parts);
}

/// The upgrade would also change one object, make one, prune one and run a hook. All of those come before `culprit`.
fn is_refused_whole_after(front: Front, prepare: fn(&Case), culprit: &str, parts: &[&str]) {
    let new = when(r#"eq .Values.greeting "bye""#, &object("v1", "ServiceAccount", ""));
    let site = Site::new(front, &[SETTINGS, EXTRA, &new, &instant_hook("step", "pre-upgrade", ""), culprit]);
    let case = &site.case;
    prepare(case);
    let _operator = site.start();
    site.install(json!({"extra": true}));
    let effects = || {
        let exists = |kind, name| case.object(kind, name).exists();
        json!({
            "changed": case.object("ConfigMap", "web-settings").at("/data/greeting") != "hello",
            "made": exists("ServiceAccount", "it"),
            "pruned": !exists("ConfigMap", "web-extra"),
            "hooked": exists("ConfigMap", "web-step"),
        })
    };
    let all = |state: bool| json!({"changed": state, "made": state, "pruned": state, "hooked": state});

    site.edit_in_vain(json!({"next": true, "greeting": "bye", "extra": false}), parts);
    assert_eq!(effects(), all(false));
    assert_eq!(site.resource().history()[0], "1 deployed");

    site.edit(json!({"next": false}));
    assert_eq!(effects(), all(true));
}

const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ .Release.Namespace }} }
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }} }}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}]
  validations: [{expression: 'object.spec.ports.all(it, it.port != 23)', message: no telnet}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .Release.Namespace }} }
spec: {policyName: {{ .Release.Namespace }}, validationActions: [Deny]}
";

fn an_admission_policy(front: Front) {
    let forbid_telnet = |case: &Case| {
        create(case, POLICY);
        let services = format!("/api/v1/namespaces/{}/services?dryRun=All", case.namespace);
        let telnet = json!({"metadata": {"name": "probe"}, "spec": {"ports": [{"port": 23}]}});
        wait_until("the policy to be in force", || control_plane().api().create(&services, &telnet).is_err());
    };
    is_refused_whole_after(front, forbid_telnet, &service(&switch("22", "23")), &["Service", "no telnet"]);
}

fn a_full_quota(front: Front) {
    let culprit = when(".Values.next", &service("80"));
    is_refused_whole_after(front, |case| limit(case, "services", 0), &culprit, &["Service", "exceeded quota"]);
}

fn a_refused_install_makes_nothing(front: Front) {
    let site = Site::new(front, &[SETTINGS, SERVICE, &instant_hook("step", "pre-install", "")]);
    let _operator = site.start();

    site.create(json!({"port": 70000})).wait_condition("Ready", false, &["Service", "65535"]);

    for name in ["web-settings", "web-step"] {
        assert!(!site.case.object("ConfigMap", name).exists(), "{name} was made");
    }
    site.edit(json!({"port": 80}));
    assert!(site.case.object("ConfigMap", "web-step").exists(), "the install's hook has run");
}

/// Flux corrects drift only in a release that is as its spec says, so there the spec is first put back.
fn drift_is_repaired_during_a_refusal(front: Front) {
    let (site, _operator) = super::installed(front, &[SETTINGS, SERVICE]);
    let settings = site.case.object("ConfigMap", "web-settings");
    site.edit_in_vain(json!({"greeting": "bye", "port": 70000}), &["65535"]);

    settings.delete();
    if front == Front::HelmRelease {
        site.edit(json!({"greeting": null, "port": null}));
    }

    assert_eq!(settings.wait_exists()["data"]["greeting"], "hello");
}

#[test]
fn a_refused_upgrade_leaves_the_crds_folder_out() {
    let case = Case::new(&[SERVICE]);
    case.write("chart/crds/thing.yaml", &manifests::definition("Thing", "GROUP", &["a"]));
    let operator = case.start();
    let app = case.install("web", json!({}));
    drop(operator);
    case.write("chart/crds/thing.yaml", &manifests::definition("Thing", "GROUP", &["a", "b"]));
    app.set(json!({"port": 70000}));

    let _operator = case.start();

    app.wait_condition("Ready", false, &["65535"]);
    assert_eq!(case.definition("Thing").at("/metadata/generation"), 1);
}

#[test]
fn a_refused_file_of_a_payload_is_not_partly_in_force() {
    let platform = Platform::new(json!({}));
    for (version, port) in [("1.0.0", 80), ("1.1.0", 70000)] {
        let service = manifests::object("v1", "Service", "it", "", &format!("spec: {{ports: [{{port: {port}}}]}}"));
        platform.write(version, &[("10_web_1", &(manifests::marker("settings", "") + &service))]);
    }
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    drop(operator);

    let _operator = platform.operator("1.1.0").start();

    platform.version.wait("to name the refusal", |version| version["status"].to_string().contains("65535"));
    assert_eq!(platform.case.object("ConfigMap", "settings").at("/data/version"), "1.0.0");
}
