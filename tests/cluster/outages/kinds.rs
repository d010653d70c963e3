//! Kinds that come, go and change their versions under a running operator.

use serde_json::json;

use super::NO_PERIOD;
use crate::harness::Case;
use crate::templates::SETTINGS;

#[test]
fn a_child_is_watched_in_another_version_once_its_own_is_no_longer_served() {
    let widget = r#"
apiVersion: GROUP/{{ if .Capabilities.APIVersions.Has "GROUP/v1/Widget" }}v1{{ else }}v2{{ end }}
kind: Widget
metadata: {name: "{{ .Release.Name }}-widget"}
spec: {size: 1}
"#;
    let case = Case::new(&[widget]);
    let crd = case.define("Widget", "Namespaced", &["v2", "v1"]);
    let _operator = case.operator().args(NO_PERIOD).start();
    let web = case.install("web", json!({}));
    let widget = case.resource_of(&format!("{}/v2", case.group), "Widget", "web-widget");
    let uid = widget.uid();

    let mut versions = crd.at("/spec/versions");
    versions[1]["served"] = false.into();
    crd.patch(json!({"spec": {"versions": versions}}));

    web.wait_history(&["1 superseded", "2 deployed"]);
    for size in 2..4 {
        widget.set(json!({"size": size}));
        widget.wait_for("/spec/size", 1);
    }
    assert_eq!(widget.uid(), uid);
    web.wait_ready();
}

#[test]
fn a_kind_that_is_looked_up_is_followed_from_when_it_is_installed() {
    let reader = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: found}
data: {size: {{ dig "spec" "size" "none" (lookup "GROUP/v1" "Widget" .Release.Namespace "late") | quote }}}
"#;
    let case = Case::new(&[reader]);
    let _operator = case.operator().args(NO_PERIOD).start();
    let web = case.create("web", json!({}));
    web.wait("to have a status", |resource| resource["status"]["conditions"].is_array());

    case.define("Widget", "Namespaced", &["v1"]);
    let widget = case.resource("Widget", "late");
    widget.create(json!({"spec": {"size": 1}}));

    case.object("ConfigMap", "found").wait_for("/data/size", "1");
    widget.set(json!({"size": 2}));
    case.object("ConfigMap", "found").wait_for("/data/size", "2");
}

#[test]
fn the_operators_own_crd_may_be_deleted_and_made_again() {
    let case = Case::new(&[SETTINGS]);
    let _operator = case.operator().args(NO_PERIOD).start();

    for greeting in ["first", "second", "third"] {
        case.install("web", json!({"greeting": greeting}));
        assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), greeting);
        case.definition("App").delete();
        case.definition("App").wait_gone();
        case.object("ConfigMap", "web-settings").wait_gone();
        case.define("App", "Namespaced", &["v1"]);
    }
}
