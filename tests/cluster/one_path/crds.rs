//! A chart's `crds/` folder.

use serde_json::{Value as Json, json};

use crate::harness::manifests::definition;
use crate::harness::{Case, Object, Operator, assert_mentions};
use crate::site::{Front, Site, for_both};
use crate::templates::SETTINGS;

for_both!(other_kinds_are_created_once_and_never_deleted);

const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
const THING: &str = "{apiVersion: GROUP/v1, kind: Thing, metadata: {name: thing}, spec: {a: one, b: two}}";

/// The CRD of `Thing`, whose spec has these fields.
fn thing(fields: &[&str]) -> String {
    definition("Thing", "GROUP", fields)
}

fn set_chart(case: &Case, version: &str, fields: &[&str]) {
    case.write("chart/Chart.yaml", &format!("{{apiVersion: v2, name: app, version: {version}}}"));
    case.write("chart/crds/thing.yaml", &thing(fields));
}

fn fields(case: &Case) -> Vec<String> {
    case.definition("Thing").at(FIELDS).as_object().unwrap().keys().cloned().collect()
}

/// A release `web` of version 1.0.0 whose CRD has these fields. Its operator has stopped.
fn installed(templates: &[&str], fields: &[&str]) -> Case {
    let case = Case::new(templates);
    set_chart(&case, "1.0.0", fields);
    let _operator = case.start();
    case.install("web", json!({}));
    case
}

fn start_and_deploy(case: &Case, revision: u32) -> Operator {
    let (operator, app) = (case.start(), case.resource("App", "web"));
    app.record(revision).wait_for("/metadata/labels/status", "deployed");
    app.wait_ready();
    operator
}

fn diff(case: &Case) -> crate::harness::Outcome {
    let app =
        json!({"apiVersion": format!("{}/v1", case.group), "kind": "App", "metadata": {"name": "web"}, "spec": {}});
    case.opwright_with_input(&["diff", "-"], &app.to_string())
}

fn create_crd(case: &Case, manager: &str, crd: &str) -> Object {
    case.write("crd.yaml", crd);
    case.kubectl(&["create", "--filename=crd.yaml", &format!("--field-manager={manager}")]);
    case.definition("Thing").wait_for("/status/acceptedNames/kind", "Thing");
    case.definition("Thing")
}

#[test]
fn our_crd_is_upgraded_before_the_objects_that_need_it() {
    let case = installed(&[THING], &["a"]);
    set_chart(&case, "2.0.0", &["a", "b"]);
    assert_mentions(&diff(&case).stdout, &["CustomResourceDefinition things.", "+              b:"]);
    assert_eq!(fields(&case), ["a"]);

    let _operator = start_and_deploy(&case, 2);

    assert_eq!(case.resource("Thing", "thing").at("/spec"), json!({"a": "one", "b": "two"}));
    case.resource("App", "web").wait_cleared("Notice");
}

#[test]
fn a_new_version_of_our_crd_is_served_before_the_chart_is_rendered() {
    let case = installed(&[SETTINGS], &["a"]);
    let v2 = "{name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}";
    case.write("chart/crds/thing.yaml", &thing(&["a"]).replace("versions: [", &format!("versions: [{v2}, ")));
    let newest = r#"{{ .Capabilities.APIVersions.Has "GROUP/v2/Thing" | ternary "v2" "absent" }}"#;
    case.set_templates(&[&format!("apiVersion: GROUP/{newest}\nkind: Thing\nmetadata: {{name: thing}}")]);

    let _operator = start_and_deploy(&case, 2);

    assert!(case.resource("Thing", "thing").exists());
}

#[test]
fn a_crd_with_only_the_charts_label_is_ours_and_is_written_only_when_it_differs() {
    let case = Case::new(&[SETTINGS]);
    let labelled = thing(&["a"]).replace("annotations: {}", "labels: {helm.sdk.operatorframework.io/chart: app}");
    create_crd(&case, "opwright", &labelled);
    set_chart(&case, "1.0.0", &["a"]);
    let operator = case.start();
    case.install("web", json!({}));
    assert!(operator.proxy.writes().iter().all(|write| !write.path.contains("customresourcedefinitions")));
    drop(operator);

    set_chart(&case, "1.0.0", &["a", "b"]);
    let _operator = start_and_deploy(&case, 2);

    assert_eq!(fields(&case), ["a", "b"]);
}

#[test]
fn a_harmful_upgrade_changes_nothing_until_a_person_applies_the_crd() {
    let case = installed(&[SETTINGS], &["a", "b"]);
    set_chart(&case, "2.0.0", &["a"]);
    case.write("chart/crds/0.yaml", &definition("Gadget", "GROUP", &["a"]));
    case.write("chart/values.yaml", "greeting: bye");
    assert_mentions(&diff(&case).stderr, &["error:", "spec.b is removed"]);

    let (_operator, app) = (case.start(), case.resource("App", "web"));

    app.wait_condition("Ready", false, &[&format!("things.{}", case.group), "spec.b is removed"]);
    assert_eq!(fields(&case), ["a", "b"]);
    assert_eq!(app.history(), ["1 deployed"]);
    assert!(!case.definition("Gadget").exists());
    case.kubectl(&["apply", "--filename=chart/crds/thing.yaml"]);
    case.object("ConfigMap", "web-settings").wait_for("/data/greeting", "bye");
    app.wait_ready();
}

#[test]
fn somebody_elses_crd_is_left_alone_with_a_notice() {
    let case = Case::new(&[SETTINGS]);
    let crd = create_crd(&case, "by-hand", &thing(&["a"]));
    set_chart(&case, "1.0.0", &["a", "b"]);
    let _operator = case.start();

    let app = case.install("web", json!({}));

    app.wait_condition("Notice", true, &[&crd.name, "somebody else manages it"]);
    assert_eq!((crd.at("/metadata/generation"), crd.at("/metadata/labels")), (json!(1), Json::Null));
}

#[test]
fn an_earlier_chart_works_with_the_later_crd() {
    let case = installed(&[SETTINGS], &["a"]);
    set_chart(&case, "2.0.0", &["a", "b"]);
    drop(start_and_deploy(&case, 2));

    set_chart(&case, "1.0.0", &["a"]);
    let _operator = start_and_deploy(&case, 3);
    case.install("other", json!({}));

    assert_eq!(fields(&case), ["a", "b"]);
    assert_eq!(case.definition("Thing").at("/metadata/generation"), 2);
}

#[test]
fn a_helm_release_replaces_a_crd_only_under_create_replace() {
    let site = Site::new(Front::HelmRelease, &[SETTINGS]);
    let case = &site.case;
    create_crd(case, "by-hand", &thing(&["a", "gone"]));
    case.write("chart/crds/thing.yaml", &thing(&["a", "b"]));
    site.publish(&[THING, SETTINGS]);
    let _operator = site.start();
    let release = site.install(json!({}));
    release.upgrade(json!({"upgrade": {"crds": "Create"}, "values": {"greeting": "hi"}}));
    assert_eq!(fields(case), ["a", "gone"]);

    release.upgrade(json!({"upgrade": {"crds": "CreateReplace"}, "values": {"greeting": "bye"}}));

    assert_eq!(fields(case), ["a", "b"]);
}

const OTHERS: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: GROUP}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: new}, data: {from: chart}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {from: chart}}
";

fn other_kinds_are_created_once_and_never_deleted(front: Front) {
    let site = Site::new(front, &[]);
    let case = &site.case;
    case.write("chart/crds/all.yaml", &format!("{THING}\n---{OTHERS}{}", thing(&["a", "b"])));
    site.publish(&[SETTINGS]);
    let old = case.object("ConfigMap", "old").create(json!({"data": {"from": "hand"}}));
    let _operator = site.start();

    site.install(json!({})).uninstall();

    assert!(case.object("ClusterRole", &case.group).exists() && case.resource("Thing", "thing").exists());
    assert_eq!(case.object("ConfigMap", "new").at("/metadata/ownerReferences"), Json::Null);
    assert_eq!(old.at("/data/from"), "hand");
}

#[test]
fn other_kinds_stay_within_the_watchs_reach() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("reach: namespace");
    case.write("chart/crds/all.yaml", OTHERS);
    let _operator = case.start();

    case.install("web", json!({})).wait_condition("Notice", true, &["ClusterRole", "outside"]);

    assert!(case.object("ConfigMap", "new").exists() && !case.object("ClusterRole", &case.group).exists());
}
