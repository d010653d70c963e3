//! A dry run cannot see what its own revision makes. Objects that depend on that still work.

use serde_json::json;

use super::{cluster_object, installed, live, object, switch, table};
use crate::harness::manifests::definition;
use crate::harness::{Platform, manifests};
use crate::site::{Front, Site, as_hook, for_both, when};
use crate::templates::SETTINGS;

table!(installs_and_upgrades {
    an_object_in_its_namespace(&[NAMESPACE, IN_NAMESPACE]),
    an_object_in_a_hooks_namespace(&[&hook(NAMESPACE, "pre", 0), IN_NAMESPACE]),
    a_later_hook_in_its_namespace(&[NAMESPACE, &hook(IN_NAMESPACE, "post", 0)]),
    a_pod_with_its_account(&[&account(), &pod("serviceAccountName: it")]),
    a_pod_with_a_hooks_account(&[&hook(&account(), "pre", 0), &pod("serviceAccountName: it")]),
    a_hook_with_an_earlier_hooks_account(&[&hook(&account(), "pre", 0), &hook(&pod("serviceAccountName: it"), "pre", 1)]),
    a_later_hook_with_its_account(&[&account(), &hook(&pod("serviceAccountName: it"), "post", 0)]),
    a_pod_with_its_priority_class(&[
        &cluster_object("scheduling.k8s.io/v1", "PriorityClass", "value: 7"),
        &pod("priorityClassName: {{ .Release.Namespace }}"),
    ]),
    a_hook_of_a_kind_that_an_earlier_hook_defines(&[
        &definition("Thing", "GROUP", &["a"]).replace("annotations: {}", &format!("annotations: {{{}}}", marks("pre", 0))),
        &hook(&object("GROUP/v1", "Thing", "spec: {a: one}"), "post", 0),
    ]),
});
for_both!(an_object_of_a_kind_in_the_crds_folder, a_value_that_its_crd_allows_from_now_on, a_node_port_that_it_frees);

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}-work} }";
const IN_NAMESPACE: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: it, namespace: {{ .Release.Namespace }}-work} }";

fn account() -> String {
    object("v1", "ServiceAccount", "")
}

fn pod(spec: &str) -> String {
    object("v1", "Pod", &format!("spec: {{restartPolicy: Never, containers: [{{name: main, image: it}}], {spec} }}"))
}

fn marks(stage: &str, weight: u32) -> String {
    format!("helm.sh/hook: '{stage}-install,{stage}-upgrade', helm.sh/hook-weight: '{weight}'")
}

fn hook(template: &str, stage: &str, weight: u32) -> String {
    as_hook(template, &marks(stage, weight))
}

/// The templates come with a first revision in one namespace, and with an upgrade in another.
fn installs_and_upgrades(front: Front, templates: &[&str]) {
    let later: Vec<String> = templates.iter().map(|template| when(".Values.next", template)).collect();
    let templates: Vec<&str> = later.iter().map(String::as_str).chain([SETTINGS]).collect();

    let site = Site::new(front, &templates);
    let _operator = site.start();
    assert_eq!(site.install(json!({"next": true})).history(), ["1 deployed"]);

    let (site, _operator) = installed(front, &templates);
    site.upgrade(json!({"next": true}));
    site.resource().wait_history(&["1 superseded", "2 deployed"]);
}

fn an_object_of_a_kind_in_the_crds_folder(front: Front) {
    let site = Site::new(front, &[]);
    let thing = object("GROUP/v1", "Thing", "spec: {a: one}");
    site.case.write("chart/crds/thing.yaml", &definition("Thing", "GROUP", &["a"]));
    site.publish(&[&thing]);
    let _operator = site.start();

    site.install(json!({}));

    assert_eq!(live(&site.case, &thing)["spec"]["a"], "one");
}

fn a_value_that_its_crd_allows_from_now_on(front: Front) {
    let fields = switch("a: {type: string, enum: [one]}", "a: {type: string, enum: [one, two]}, b: {type: string}");
    let crd = definition("Thing", "GROUP", &["a"]).replace("a: {type: string}", &format!(" {fields} "));
    let thing = object("GROUP/v1", "Thing", &format!("spec: {{ {} }}", switch("a: one", "a: two, b: new")));
    let (site, _operator) = installed(front, &[&crd, &when(".Values.thing", &thing)]);
    site.case.definition("Thing").wait_for("/status/acceptedNames/kind", "Thing");
    site.edit(json!({"thing": true}));

    site.edit(json!({"next": true}));

    assert_eq!(live(&site.case, &thing)["spec"], json!({"a": "two", "b": "new"}));
}

fn a_node_port_that_it_frees(front: Front) {
    // Kubernetes gives these out by itself only when all higher ones are taken.
    let port = if front == Front::Watch { 30011 } else { 30012 };
    let (open, closed) = (format!("type: NodePort, ports: [{{port: 80, nodePort: {port}}}]"), "ports: [{port: 80}]");
    let service = |spec: String| object("v1", "Service", &format!("spec: {{ {spec} }}"));
    let (giver, taker) =
        (service(switch(&open, closed)).replace("name: it", "name: a"), service(switch(closed, &open)));
    let (site, _operator) = installed(front, &[&giver, &taker]);

    site.edit(json!({"next": true}));

    assert_eq!(live(&site.case, &taker)["spec"]["ports"][0]["nodePort"], port);
}

/// Whoever may not `bind` can bind only a role that exists, and whose rights they hold.
#[test]
fn a_binding_to_its_role_under_an_operator_with_few_rights() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let role = object(RBAC, "Role", "rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]");
    let binding =
        object(RBAC, "RoleBinding", "roleRef: {kind: Role, name: it}, subjects: [{kind: User, name: reader}]");
    let case = crate::harness::Case::new(&[&role, &binding]);
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    let groups = ["", "rbac.authorization.k8s.io", &case.group];
    let token = case.account(json!([{"apiGroups": groups, "resources": ["*"], "verbs": verbs}]));
    let _operator = case.operator().token(&token).start();

    case.install("web", json!({}));

    assert!(case.object("RoleBinding", "it").exists());
}

#[test]
fn a_file_of_a_payload_may_hold_a_crd_a_namespace_and_their_objects() {
    let platform = Platform::new(json!({}));
    let namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: NAMESPACE-work}}\n";
    let inside = manifests::marker("inside", "").replace("NAMESPACE", "NAMESPACE-work");
    let thing = manifests::object("GROUP/v1", "Thing", "it", "", "spec: {a: one}");
    let file = [namespace, &inside, &definition("Thing", "GROUP", &["a"]), &thing].concat();
    platform.write("1.0.0", &[("10_web_1", &file)]);

    let _operator = platform.operator("1.0.0").start();

    platform.wait_completed("1.0.0");
    assert_eq!(platform.case.resource("Thing", "it").at("/spec/a"), "one");
}
