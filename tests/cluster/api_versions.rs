//! An operator's API from one release to the next: its versions, its CRD and its rights.

use serde_json::{Value as Json, json};

use crate::harness::{Case, Resource, assert_mentions, control_plane, text, wait_until};
use crate::shipping::{install, scaffold};
use crate::templates::{SERVER, SERVICE, SETTINGS};

fn in_version(case: &Case, version: &str, name: &str) -> Resource {
    case.resource_of(&format!("{}/{version}", case.group), "App", name)
}

fn wait_served(case: &Case, version: &str, is_served: bool) {
    let (api, api_version) = (control_plane().api(), format!("{}/{version}", case.group));
    wait_until("the CRD to take effect", || api.list(&format!("/apis/{api_version}/apps")).is_ok() == is_served);
    // The operator finds its kinds in the document that lists all groups, which follows a little later.
    let is_listed = || case.kubectl(&["api-versions"]).lines().any(|line| line == api_version);
    wait_until("discovery to follow", || is_listed() == is_served);
}

/// A project that `init` made, in place of the harness's CRD.
fn scaffolded(templates: &[&str], values: &str) -> Case {
    let case = Case::new(templates);
    case.write("chart/values.yaml", values);
    scaffold(&case);
    case.kubectl(&["delete", "crd", &format!("apps.{}", case.group)]);
    wait_served(&case, "v1", false);
    case
}

fn edit(case: &Case, path: &str, change: impl FnOnce(String) -> String) {
    case.write(path, &change(std::fs::read_to_string(case.folder().join(path)).unwrap()));
}

fn edit_crd(case: &Case, change: impl FnOnce(&mut Json)) {
    edit(case, &format!("config/crd/bases/{}_apps.yaml", case.group), |written| {
        let mut crd = opwright_yaml::to_json(&written).unwrap();
        change(&mut crd);
        opwright_yaml::from_json(&crd)
    });
}

/// Gives the harness's CRD these versions with these schemas, of which the last is stored, and has that one watched.
fn set_versions(case: &Case, versions: &[(&str, &Json)]) {
    let (stored, _) = versions[versions.len() - 1];
    let describe = |(name, schema): &(&str, &Json)| {
        let schema = json!({"openAPIV3Schema": schema});
        json!({"name": name, "served": true, "storage": *name == stored, "subresources": {"status": {}}, "schema": schema})
    };
    case.definition("App").patch(json!({"spec": {"versions": Vec::from_iter(versions.iter().map(describe))}}));
    wait_served(case, stored, true);
    edit(case, "watches.yaml", |watches| watches.replace("version: v1", &format!("version: {stored}")));
}

fn open() -> Json {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn apply(case: &Case, version: &str, manager: &str, spec: Json) {
    let object = json!({"apiVersion": format!("{}/{version}", case.group), "kind": "App", "metadata": {"name": "web"}, "spec": spec});
    in_version(case, version, "web").apply_as(manager, &object);
}

fn names_only(app: &Json, version: &str) -> bool {
    let managers = app["metadata"]["managedFields"].as_array().unwrap();
    managers.iter().all(|manager| text(&manager["apiVersion"]).ends_with(version))
}

#[test]
fn version_is_added_then_stored_and_the_old_one_dropped_with_nothing_lost() {
    let case = scaffolded(&[SETTINGS, SERVER], "greeting: hello");
    let token = install(&case);
    wait_served(&case, "v1", true);
    let first = case.operator().token(&token).start();
    apply(&case, "v1", "git", json!({"greeting": "kept", "replicas": 2}));
    case.resource("App", "web").wait_ready();
    drop(first);
    // No operator has written this one, so only the migration can move it.
    case.create_with("idle", json!({"annotations": {"opwright.dev/paused": "true"}}), json!({"greeting": "idle"}));
    let server = case.object("Deployment", "web-server");
    let (uid, spec) = (server.uid(), server.at("/spec"));

    case.opwright(&["create", "api", "--version=v2"]).success();
    install(&case);
    wait_served(&case, "v2", true);
    assert_eq!(case.definition("App").at("/status/storedVersions"), json!(["v1", "v2"]));
    let second = case.operator().token(&token).start();
    case.definition("App").wait_for("/status/storedVersions", json!(["v2"]));

    edit_crd(&case, |crd| drop(crd["spec"]["versions"].as_array_mut().unwrap().remove(0)));
    install(&case);
    wait_served(&case, "v1", false);
    let web = in_version(&case, "v2", "web");
    assert_eq!(in_version(&case, "v2", "idle").at("/spec"), json!({"greeting": "idle"}));
    assert_eq!((web.history(), server.uid(), server.at("/spec")), (vec!["1 deployed".to_owned()], uid, spec));
    assert_eq!(server.at("/metadata/ownerReferences/0/apiVersion"), format!("{}/v2", case.group));
    // Its manager still owns what it applied in the dropped version, and so can remove it.
    apply(&case, "v2", "git", json!({"greeting": "kept"}));
    server.wait_for("/spec/replicas", 1);
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "kept");
    web.uninstall();
    assert!(second.proxy.requests().iter().all(|request| request.code != Some(403)));
}

#[test]
fn resource_that_was_written_in_the_old_version_after_the_migration_can_be_applied_once_that_is_dropped() {
    let case = Case::new(&[SETTINGS]);
    set_versions(&case, &[("v1", &open()), ("v2", &open())]);
    let _operator = case.start();
    case.definition("App").wait_for("/status/storedVersions", json!(["v2"]));
    apply(&case, "v1", "late", json!({"greeting": "late"}));
    let web = in_version(&case, "v2", "web");
    web.wait_ready();
    assert!(!names_only(&web.read(), "v2"));

    set_versions(&case, &[("v2", &open())]);
    wait_served(&case, "v1", false);

    web.wait("to name no dropped version", |app| names_only(app, "v2"));
    apply(&case, "v2", "other", json!({"more": 1}));
    assert_eq!(web.at("/spec"), json!({"greeting": "late", "more": 1}));
}

#[test]
fn migration_that_would_prune_a_field_is_refused() {
    let case = Case::new(&[SETTINGS]);
    let paused = json!({"annotations": {"opwright.dev/paused": "true"}});
    case.create_with("web", paused, json!({"size": 5}));
    let closed = json!({"type": "object", "properties": {"spec": {"type": "object"}, "status": open()}});
    set_versions(&case, &[("v1", &open()), ("v2", &closed)]);

    let operator = case.operator().args(&["--watch-label-selector=none=such"]).start();

    operator.wait_log("the stored resources are not migrated");
    assert_eq!(case.definition("App").at("/status/storedVersions"), json!(["v1", "v2"]));
    assert_eq!((case.resource("App", "web").at("/spec/size"), operator.proxy.writes()), (json!(5), vec![]));
}

#[test]
fn operator_of_one_namespace_rewrites_only_its_own_and_strikes_no_version() {
    let case = Case::new(&[SETTINGS]);
    let neighbour = case.neighbour();
    let [_, theirs] = [&case, &neighbour].map(|case| case.create("web", json!({})));
    let untouched = theirs.at("/metadata/resourceVersion");
    set_versions(&case, &[("v1", &open()), ("v2", &open())]);

    let operator = case.operator().env("WATCH_NAMESPACE", &case.namespace).start();

    operator.wait_log("once all are, run: kubectl patch crd");
    assert!(names_only(&in_version(&case, "v2", "web").read(), "v2"));
    assert_eq!(theirs.at("/metadata/resourceVersion"), untouched);
    assert_eq!(case.definition("App").at("/status/storedVersions"), json!(["v1", "v2"]));
}

#[test]
fn version_stays_listed_while_one_resource_cannot_be_rewritten() {
    let case = Case::new(&[SETTINGS]);
    let [_, other] = ["stuck", "working"].map(|name| case.create(name, json!({})));
    set_versions(&case, &[("v1", &open()), ("v2", &open())]);
    let operator = case.operator().spawn();
    operator.proxy.block("/apps/stuck", Some(422));

    operator.wait_log("cannot migrate the stored resources yet");
    assert!(names_only(&other.read(), "v2"));
    assert_eq!(case.definition("App").at("/status/storedVersions"), json!(["v1", "v2"]));

    operator.proxy.heal();
    case.definition("App").wait_for("/status/storedVersions", json!(["v2"]));
}

/// The garbage collector could not follow a reference in a version that is dropped.
#[test]
fn children_of_a_role_refer_to_their_owner_in_the_new_version() {
    let task = r#"- kubernetes.core.k8s: {definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: child, namespace: "{{ ansible_operator_meta.namespace }}"}}}"#;
    let case = Case::with_role(task, "");
    let first = case.ansible().start();
    case.create("web", json!({})).wait_condition("Successful", true, &[]);
    drop(first);
    set_versions(&case, &[("v1", &open()), ("v2", &open())]);
    let (_second, child) = (case.ansible().start(), case.object("ConfigMap", "child"));
    case.definition("App").wait_for("/status/storedVersions", json!(["v2"]));
    child.wait_for("/metadata/ownerReferences/0/apiVersion", format!("{}/v2", case.group));
}

#[test]
fn regenerated_crd_enforces_the_authors_rule_and_the_charts_and_stores_a_templates_status() {
    let status = r#"{{ define "status" }}{phase: Open, tills: {ready: 2}}{{ end }}"#;
    let case = scaffolded(&[SETTINGS, status], "{greeting: hello, mode: plain, size: 1}");
    edit_crd(&case, |crd| {
        let version = &mut crd["spec"]["versions"][0];
        version["subresources"]["scale"] =
            json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.tills.ready"});
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] =
            json!([{"rule": "!has(self.mode) || self.mode != 'wild'", "message": "too wild"}]);
    });
    edit(&case, "watches.yaml", |watches| watches + "  statusTemplate: status\n");
    case.write("helm-charts/app/values.yaml", "{greeting: hello, size: 1}");
    case.write("helm-charts/app/values.schema.json", r#"{"required": ["greeting", "host"]}"#);

    case.opwright(&["create", "api", "--kind=App", "--force"]).success();
    let token = install(&case);
    wait_served(&case, "v1", true);

    let refusal = |spec: Json| {
        let app = json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": {"name": "bad"}, "spec": spec});
        let apps = format!("/apis/{}/v1/namespaces/{}/apps", case.group, case.namespace);
        control_plane().api().create(&apps, &app).unwrap_err().to_string()
    };
    assert_mentions(&refusal(json!({})), &["spec.host: Required"]);
    assert_mentions(&refusal(json!({"host": "a", "mode": "wild"})), &["too wild"]);
    let _operator = case.operator().token(&token).start();
    let web = case.install("web", json!({"host": "a", "size": 3}));
    web.wait_for("/status/phase", "Open");
    let scale = control_plane().api().get(&format!("{}/scale", web.path())).unwrap();
    assert_eq!([&scale["spec"]["replicas"], &scale["status"]["replicas"]], [3, 2]);
}

#[test]
fn rule_that_check_gives_for_a_dropped_kind_lets_the_upgrade_prune_it() {
    let case = scaffolded(&[SETTINGS, SERVICE], "greeting: hello");
    let previous = case.neighbour();
    let names = ["--group", &case.namespace, "--domain=example.com", "--version=v1", "--project-name=previous"];
    case.opwright(&[&["init", previous.folder().to_str().unwrap(), "--helm-chart=chart"], &names[..]].concat())
        .success();
    let token = install(&case);
    wait_served(&case, "v1", true);
    let first = case.operator().token(&token).start();
    let web = case.install("web", json!({}));
    drop(first);
    case.write("helm-charts/app/templates/1.yaml", "{{ $_ := list .Values.port }}");

    let check = || case.opwright(&["check", "--format=json", "--previous", previous.folder().to_str().unwrap()]);
    let report: Json = serde_json::from_str(&check().stdout).unwrap();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let help = text(&findings.find(|finding| finding["rule"] == "missing-rbac").unwrap()["help"]);
    let rule = &help[help.find('{').unwrap()..=help.rfind('}').unwrap()];
    let role = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: [{rule}]}}");
    case.write("config/rbac/extra_role.yaml", &role);
    check().success();

    let _second = case.operator().token(&install(&case)).start();
    case.object("Service", "web-service").wait_gone();
    web.uninstall();
}
