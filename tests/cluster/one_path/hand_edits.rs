//! What we declared wins, and what the server derived from a field of ours goes with that field.

use serde_json::{Value as Json, json};

use super::{installed, live, object, switch, table, workload};
use crate::harness::{Object, Platform, manifests, text};
use crate::site::{Front, Site, for_both};
use crate::templates::SETTINGS;

table!(is_undone {
    a_services_port(&service("ports: [{name: http, port: 80}]"), &[("/spec/ports/0/port", json!(81))]),
    a_services_only_unnamed_port(&service("ports: [{port: 80}]"), &[("/spec/ports/0/port", json!(81))]),
    a_services_protocol(&service("ports: [{name: dns, port: 53}]"), &[("/spec/ports/0/protocol", json!("UDP"))]),
    a_service_opened_to_the_nodes(
        &service("type: ClusterIP, ports: [{port: 80}]"),
        &[("/spec/type", json!("NodePort")), ("/spec/externalTrafficPolicy", json!("Local"))],
    ),
    a_container_port(
        &container("ports: [{name: http, containerPort: 80}]"),
        &[("CONTAINER/ports/0/containerPort", json!(81))],
    ),
    a_probes_handler(
        &container("livenessProbe: {httpGet: {port: 80} }"),
        &[("CONTAINER/livenessProbe", json!({"tcpSocket": {"port": 80}}))],
    ),
    a_lifecycle_handler(
        &container("lifecycle: {preStop: {exec: {command: [stop]} } }"),
        &[("CONTAINER/lifecycle/preStop", json!({"sleep": {"seconds": 5}}))],
    ),
    a_value_made_a_reference(
        &container("env: [{name: A, value: one}]"),
        &[("CONTAINER/env/0", json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}))],
    ),
    a_reference_made_a_value(
        &container("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name} } }]"),
        &[("CONTAINER/env/0", json!({"name": "A", "value": "one"}))],
    ),
    a_reference_to_another_kind(
        &container("env: [{name: A, valueFrom: {configMapKeyRef: {name: a, key: a} } }]"),
        &[("CONTAINER/env/0/valueFrom", json!({"secretKeyRef": {"name": "a", "key": "a"}}))],
    ),
    a_volumes_source(
        &deployment("", "volumes: [{name: v, configMap: {name: a} }]"),
        &[("/spec/template/spec/volumes/0", json!({"name": "v", "emptyDir": {}}))],
    ),
    a_strategy_made_rolling(
        &deployment("strategy: {type: Recreate}", ""),
        &[("/spec/strategy", json!({"type": "RollingUpdate"}))],
    ),
    a_strategy_made_recreate(
        &deployment("strategy: {rollingUpdate: {maxSurge: 2} }", ""),
        &[("/spec/strategy", json!({"type": "Recreate"}))],
    ),
});

table!(follows_the_chart {
    a_null_empty_dir_becomes_a_claim(&volume("emptyDir: null"), VOLUME, claimed()),
    a_volume_without_a_source_becomes_a_claim(&volume(""), VOLUME, claimed()),
    a_node_port_becomes_a_cluster_ip(&retyped("type: NodePort", ""), "/spec/ports/0/nodePort", Json::Null),
    a_load_balancer_becomes_a_cluster_ip(
        &retyped("type: LoadBalancer, externalTrafficPolicy: Local", "type: ClusterIP"),
        "/spec/healthCheckNodePort",
        Json::Null,
    ),
    a_cluster_ip_becomes_an_external_name(&retyped("", EXTERNAL), "/spec/clusterIP", Json::Null),
    a_node_port_becomes_an_external_name(&retyped("type: NodePort", EXTERNAL), "/spec/type", json!("ExternalName")),
    an_external_name_becomes_a_cluster_ip(&retyped(EXTERNAL, ""), "/spec/type", json!("ClusterIP")),
    session_affinity_ends(&retyped("sessionAffinity: ClientIP", ""), "/spec/sessionAffinityConfig", Json::Null),
    a_deployment_switches_to_recreate(
        &deployment(&switch("", "strategy: {type: Recreate}"), ""),
        "/spec/strategy",
        json!({"type": "Recreate"}),
    ),
    a_stateful_set_switches_to_on_delete(
        &workload("StatefulSet", &switch("", "updateStrategy: {type: OnDelete}"), "", ""),
        "/spec/updateStrategy",
        json!({"type": "OnDelete"}),
    ),
    an_account_is_withdrawn(
        &deployment("", &switch("serviceAccountName: other", "")),
        "/spec/template/spec/serviceAccountName",
        Json::Null,
    ),
});
for_both!(an_edited_port_does_not_block_an_upgrade_and_an_added_one_stays);

const VOLUME: &str = "/spec/template/spec/volumes/0";
const EXTERNAL: &str = "type: ExternalName, externalName: example.com";

fn service(spec: &str) -> String {
    object("v1", "Service", &format!("spec: {{ {spec} }}"))
}

fn retyped(before: &str, after: &str) -> String {
    service(&format!("ports: [{{port: 80}}], {}", switch(before, after)))
}

fn deployment(spec: &str, pod: &str) -> String {
    workload("Deployment", &format!("replicas: 0, {spec}"), pod, "")
}

fn container(fields: &str) -> String {
    workload("Deployment", "replicas: 0", "", fields)
}

fn volume(source: &str) -> String {
    deployment("", &format!("volumes: [{{name: v, {} }}]", switch(source, "persistentVolumeClaim: {claimName: data}")))
}

fn claimed() -> Json {
    json!({"name": "v", "persistentVolumeClaim": {"claimName": "data"}})
}

/// Sets the value at each pointer, as `kubectl edit` would.
fn edit_by_hand(site: &Site, kind: &str, edits: &[(&str, Json)]) {
    let operation = |(path, value): &(&str, Json)| {
        let operation = if path.ends_with("/0") { "replace" } else { "add" };
        json!({"op": operation, "path": path.replace("CONTAINER", "/spec/template/spec/containers/0"), "value": value})
    };
    let patch: Json = edits.iter().map(operation).collect();
    site.case.kubectl(&["patch", kind, "it", "--type=json", "--patch", &patch.to_string()]);
}

fn is_undone(front: Front, template: &str, edits: &[(&str, Json)]) {
    let (site, _operator) = installed(front, &[SETTINGS, template]);
    let declared = live(&site.case, template);
    let kind = text(&declared["kind"]);
    let object = site.case.object(kind, "it");

    edit_by_hand(&site, kind, edits);

    object.wait_for("/spec", declared["spec"].clone());
    assert_eq!(object.uid(), declared["metadata"]["uid"]);
    site.edit(json!({"greeting": "bye"}));
}

fn follows_the_chart(front: Front, template: &str, pointer: &str, expected: Json) {
    let (site, _operator) = installed(front, &[template]);
    let before = live(&site.case, template);
    assert_ne!(*before.pointer(pointer).unwrap_or_default(), expected);

    site.edit(json!({"next": true}));

    let after = live(&site.case, template);
    assert_eq!(*after.pointer(pointer).unwrap_or_default(), expected);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
}

fn ports(service: &Object) -> Vec<String> {
    let ports = service.at("/spec/ports");
    let describe = |port: &Json| format!("{} {} {}", text(&port["name"]), port["port"], port["targetPort"]);
    let mut ports: Vec<_> = ports.as_array().unwrap().iter().map(describe).collect();
    ports.sort();
    ports
}

fn an_edited_port_does_not_block_an_upgrade_and_an_added_one_stays(front: Front) {
    let template = service(&format!("ports: [{{name: http, port: 80, targetPort: {} }}]", switch("80", "8080")));
    let (site, operator) = installed(front, &[&template]);
    drop(operator);
    let added = json!({"name": "debug", "port": 9000});
    edit_by_hand(&site, "Service", &[("/spec/ports/0/port", json!(81)), ("/spec/ports/-", added)]);
    site.resource().set(site.spec(json!({"next": true})));

    let _operator = site.start();

    site.resource().wait_ready();
    assert_eq!(ports(&site.case.object("Service", "it")), ["debug 9000 9000", "http 80 8080"]);
}

#[test]
fn a_payloads_edited_port_is_put_back() {
    let platform = Platform::new(json!({}));
    let manifest = manifests::object("v1", "Service", "it", "", "spec: {ports: [{name: http, port: 80}]}");
    platform.write("1.0.0", &[("10_web_1", &manifest)]);
    let _operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    let service = platform.case.object("Service", "it");

    service.patch(json!({"spec": {"ports": [{"name": "http", "port": 81}]}}));

    service.wait_for("/spec/ports/0/port", 80);
    assert_eq!(ports(&service), ["http 80 80"]);
}
