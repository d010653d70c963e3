//! `opwright.dev/recreate` covers every refusal of an immutable field, and never an object that holds data.

use serde_json::{Value as Json, json};

use super::{changing_job, cluster_object, growing_stateful_set, installed, live, object, switch, table, workload};
use crate::harness::{Platform, manifests, text};
use crate::site::{Front, Site, for_both};
use crate::templates::SETTINGS;

const RECREATE: &str = "opwright.dev/recreate";

table!(is_recreated_only_with_consent {
    a_jobs_template(&changing_job()),
    a_stateful_sets_claim_templates(&growing_stateful_set("")),
    a_stateful_sets_service(&workload("StatefulSet", &field("serviceName", "a", "b"), "", "")),
    a_deployments_selector(&workload("Deployment", "", "", "").replacen("{app: it}", &selector(), 1)),
    a_daemon_sets_selector(&workload("DaemonSet", "", "", "").replacen("{app: it}", &selector(), 1)),
    a_role_reference(&object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        &format!("roleRef: {{kind: ClusterRole, {} }}", field("name", "view", "edit")),
    )),
    a_service_made_headless(&service(&switch("", "clusterIP: None"))),
    a_load_balancers_class(&service(&format!("type: LoadBalancer, {}", field("loadBalancerClass", "a", "b")))),
    an_immutable_config_map(&object("v1", "ConfigMap", &format!("immutable: true, data: {{ {} }}", field("a", "b", "c")))),
    an_immutable_secret(&object("v1", "Secret", &format!("immutable: true, stringData: {{ {} }}", field("a", "b", "c")))),
    a_secrets_type(&object("v1", "Secret", &field("type", "Opaque", "example.com/other"))),
    a_storage_classes_parameters(&storage_class(&format!("provisioner: a, parameters: {{ {} }}", field("a", "b", "c")))),
    a_storage_classes_provisioner(&storage_class(&field("provisioner", "a", "b"))),
    a_priority_classes_value(&cluster_object("scheduling.k8s.io/v1", "PriorityClass", &field("value", "1", "2"))),
    a_runtime_classes_handler(&cluster_object("node.k8s.io/v1", "RuntimeClass", &field("handler", "a", "b"))),
    a_quotas_scopes(&object(
        "v1",
        "ResourceQuota",
        &format!("spec: {{hard: {{pods: 9}}, {} }}", field("scopes", "[Terminating]", "[BestEffort]")),
    )),
    a_pods_command(&object(
        "v1",
        "Pod",
        &format!("spec: {{containers: [{{name: main, image: it, {} }}]}}", field("command", "[a]", "[b]")),
    )),
    a_rule_that_says_immutable(&disk(&field("worded", "a", "b"))),
    a_rule_in_its_own_words(&disk(&field("reworded", "a", "b"))),
    a_rule_without_a_message(&disk(&field("bare", "a", "b"))),
});

table!(is_never_recreated {
    a_claim(&object(
        "v1",
        "PersistentVolumeClaim",
        &format!("spec: {{ {}, resources: {{requests: {{storage: 1Gi}} }} }}", field("accessModes", "[ReadWriteOnce]", "[ReadWriteMany]")),
    )),
    a_volume(&cluster_object(
        "v1",
        "PersistentVolume",
        &format!(
            "spec: {{storageClassName: none, accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}}, hostPath: {{ {} }} }}",
            field("path", "/a", "/b"),
        ),
    )),
    a_stateful_set_that_deletes_its_claims(&growing_stateful_set("persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}")),
    an_object_that_is_merely_invalid(&disk(&field("short", "a", "too-long"))),
    an_object_whose_successor_would_be_refused(&disk(&switch("worded: a", "worded: b, short: too-long"))),
});
for_both!(a_crd_is_never_recreated, a_generated_password_outlasts_a_change_of_its_secrets_type);

fn field(name: &str, before: &str, after: &str) -> String {
    format!("{name}: {}", switch(before, after))
}

fn selector() -> String {
    switch("{app: it}", "{tier: web}")
}

fn service(spec: &str) -> String {
    object("v1", "Service", &format!("spec: {{ports: [{{port: 80}}], {spec} }}"))
}

fn storage_class(fields: &str) -> String {
    cluster_object("storage.k8s.io/v1", "StorageClass", fields)
}

fn disk(spec: &str) -> String {
    object("GROUP/v1", "Disk", &format!("spec: {{ {spec} }}"))
}

fn site_with_disks(front: Front, template: &str) -> Site {
    let site = Site::new(front, &[SETTINGS, template]);
    if template.contains("kind: Disk") {
        let ruled = |rule: Json| json!({"type": "string", "maxLength": 20, "x-kubernetes-validations": [rule]});
        let fields = json!({
            "worded": ruled(json!({"rule": "self == oldSelf", "message": "Value is immutable"})),
            "reworded": ruled(json!({"rule": "self == oldSelf", "message": "pick one and stay with it"})),
            "bare": ruled(json!({"rule": "self == oldSelf"})),
            "short": ruled(json!({"rule": "size(self) < 4", "message": "an immutable name must be short"})),
        });
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        site.case.define_with_schema("Disk", "Namespaced", &["v1"], &schema);
    }
    site
}

fn is_recreated_only_with_consent(front: Front, template: &str) {
    let site = site_with_disks(front, template);
    let _operator = site.start();
    let app = site.install(json!({}));
    let before = live(&site.case, template);
    let uid = || live(&site.case, template)["metadata"]["uid"].take();

    site.edit_in_vain(json!({"next": true}), &["cannot", text(&before["kind"])]);
    assert_eq!(uid(), before["metadata"]["uid"]);

    app.annotate(RECREATE, "true");
    // A HelmRelease that has used up its attempts tries again when its spec changes.
    if front == Front::HelmRelease {
        app.set(site.spec(json!({"greeting": "bye"})));
    }
    app.wait_ready();
    assert_ne!(uid(), before["metadata"]["uid"]);
}

fn is_never_recreated(front: Front, template: &str) {
    let site = site_with_disks(front, template);
    let _operator = site.start();
    site.install(json!({})).annotate(RECREATE, "true");
    let before = live(&site.case, template);

    site.edit_in_vain(json!({"next": true}), &["cannot", text(&before["kind"])]);

    let after = live(&site.case, template);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["deletionTimestamp"], Json::Null);
}

fn a_crd_is_never_recreated(front: Front) {
    let crd = manifests::definition("Thing", "GROUP", &["a"]).replace("Namespaced", &switch("Namespaced", "Cluster"));
    let (site, _operator) = installed(front, &[&crd]);
    let uid = site.case.definition("Thing").uid();
    site.resource().annotate(RECREATE, "true");

    site.edit_in_vain(json!({"next": true}), &["CustomResourceDefinition", "immutable"]);

    assert_eq!(site.case.definition("Thing").uid(), uid);
}

/// Either the Secret stays, or the new one has the same content.
fn a_generated_password_outlasts_a_change_of_its_secrets_type(front: Front) {
    let fields =
        field("type", "Opaque", "example.com/other") + ", stringData: {password: {{ randAlphaNum 24 | quote }} }";
    let (site, _operator) = installed(front, &[&object("v1", "Secret", &fields)]);
    let (app, secret) = (site.resource(), site.case.object("Secret", "it"));
    let password = secret.secret("password");
    app.annotate(RECREATE, "true");

    app.set(site.spec(json!({"next": true})));

    app.wait("to be upgraded or refused", |app| {
        app["status"].to_string().contains("immutable") || secret.get().is_some_and(|it| it["type"] != "Opaque")
    });
    assert_eq!(secret.secret("password"), password);
}

#[test]
fn a_cluster_versions_consent_covers_its_payload() {
    let platform = Platform::new(json!({}));
    let file = manifests::object("v1", "ConfigMap", "it", "", "immutable: true, data: {version: 'VERSION'}");
    ["1.0.0", "1.1.0"].into_iter().for_each(|version| platform.write(version, &[("10_web_1", &file)]));
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    drop(operator);
    let _operator = platform.operator("1.1.0").start();
    platform.wait("Failing", "True", &["immutable"]);

    platform.version.patch(json!({"metadata": {"annotations": {RECREATE: "true"}}}));

    platform.wait_completed("1.1.0");
    assert_eq!(platform.case.object("ConfigMap", "it").at("/data/version"), "1.1.0");
}
