//! An operator with nothing to do does nothing, whatever its chart draws or looks up.

use serde_json::json;

use crate::harness::{Case, control_plane, wait_until};
use crate::templates::{CLUSTER_ROLE, KEPT_PASSWORD, PASSWORD, SERVER, SERVICE, SETTINGS, instant_hook};

const UNSTABLE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}-unstable"}
data:
  revision: "{{ .Release.Revision }}"
  upgrade: "{{ .Release.IsUpgrade }}"
  time: "{{ now.UnixNano }}"
  id: {{ uuidv4 }}
"#;

/// Copies the key `colour` of the ConfigMap `source`, which the chart does not own.
const COPY: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data:
  colour: {{ dig "data" "colour" "none" (lookup "v1" "ConfigMap" .Release.Namespace "source") }}
"#;

#[test]
fn idle_operator_sends_no_request() {
    let case = Case::new(&[SETTINGS, SERVER, SERVICE, CLUSTER_ROLE]);
    let operator = case.start_ticking();

    case.install("web", json!({}));

    operator.assert_idle();
}

#[test]
fn restart_writes_nothing() {
    let hook = instant_hook("step", "pre-install,post-upgrade", "");
    let case = Case::new(&[SETTINGS, SERVER, SERVICE, CLUSTER_ROLE, KEPT_PASSWORD, UNSTABLE, &hook]);
    let operator = case.start_ticking();
    case.install("web", json!({})).upgrade(json!({"greeting": "bye"}));
    operator.assert_idle();
    drop(operator);

    case.start_ticking().assert_never_wrote();
}

#[test]
fn unrelated_new_kind_changes_no_release() {
    let probing = r#"{{ if .Capabilities.APIVersions.Has "example.com/v9" }}{{ fail "unexpected" }}{{ end }}"#;
    let case = Case::new(&[PASSWORD, UNSTABLE, probing]);
    let operator = case.start_ticking();
    case.install("web", json!({}));
    operator.wait_passes(5);
    drop(operator);

    case.define("Unrelated", "Namespaced", &["v1"]);

    case.start_ticking().assert_never_wrote();
}

#[test]
fn new_kind_that_the_chart_asks_about_upgrades_it() {
    let probing = SETTINGS.replace(".Values.greeting", r#".Capabilities.APIVersions.Has "GROUP/v1/Monitor""#);
    let case = Case::new(&[&probing]);
    let operator = case.start();
    case.install("web", json!({}));
    assert_eq!(case.object("ConfigMap", "web-settings").at("/data/greeting"), "false");
    drop(operator);

    case.define("Monitor", "Namespaced", &["v1"]);
    let _operator = case.start();

    case.object("ConfigMap", "web-settings").wait_for("/data/greeting", "true");
}

#[test]
fn random_chart_makes_one_revision() {
    let case = Case::new(&[PASSWORD, UNSTABLE]);
    let operator = case.start_ticking();

    let app = case.install("web", json!({}));

    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn edit_of_labels_or_annotations_makes_no_revision() {
    let case = Case::new(&[PASSWORD, UNSTABLE]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));

    app.patch(json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}}));

    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn password_kept_by_lookup_settles_and_survives_upgrades() {
    let case = Case::new(&[SETTINGS, KEPT_PASSWORD]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let secret = case.object("Secret", "web-password");
    let password = secret.secret("password");
    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);

    app.upgrade(json!({"greeting": "bye"}));

    operator.assert_idle();
    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
    assert_eq!(secret.secret("password"), password);
}

#[test]
fn deleted_secret_that_the_chart_looks_up_returns_with_its_password() {
    let case = Case::new(&[SETTINGS, KEPT_PASSWORD]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    app.upgrade(json!({"greeting": "bye"}));
    let secret = case.object("Secret", "web-password");
    let password = secret.at("/data/password");

    secret.delete();

    secret.wait_for("/data/password", password);
    app.wait_ready();
    operator.assert_idle();
    assert_eq!(app.history(), ["1 superseded", "2 deployed"]);
}

#[test]
fn looked_up_object_is_followed_from_absence_to_absence() {
    let case = Case::new(&[COPY, PASSWORD]);
    let _operator = case.start();
    case.install("web", json!({}));
    let (source, copy) = (case.object("ConfigMap", "source"), case.object("ConfigMap", "copy"));
    let password = case.object("Secret", "web-password").secret("password");
    assert_eq!(copy.at("/data/colour"), "none");

    source.create(json!({"data": {"colour": "red"}}));
    copy.wait_for("/data/colour", "red");
    source.patch(json!({"data": {"colour": "blue"}}));
    copy.wait_for("/data/colour", "blue");
    source.delete();
    copy.wait_for("/data/colour", "none");

    assert_eq!(case.object("Secret", "web-password").secret("password"), password);
}

#[test]
fn looked_up_change_that_alters_no_output_makes_no_revision() {
    let case = Case::new(&[COPY, PASSWORD, UNSTABLE]);
    let source = case.object("ConfigMap", "source").create(json!({"data": {"colour": "red"}}));
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));

    source.patch(json!({"data": {"unread": "new"}}));

    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn chart_that_feeds_on_its_own_output_is_stopped_and_says_so() {
    let counter = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: counter}
data:
  count: "{{ dig "data" "count" "0" (lookup "v1" "ConfigMap" .Release.Namespace "counter") | add1 }}"
"#;
    let case = Case::new(&[counter]);
    let operator = case.start_ticking();

    let app = case.create("web", json!({}));

    app.wait_condition("Notice", true, &["look"]);
    operator.assert_idle();
    assert!(app.history().len() < 10, "{:?}", app.history());
}

#[test]
fn change_of_a_childs_status_writes_nothing() {
    let case = Case::new(&[SERVER, PASSWORD]);
    let operator = case.start_ticking();
    case.install("web", json!({}));
    operator.assert_idle();
    let writes = operator.proxy.writes();

    case.object("Deployment", "web-server").patch_subresource("status", json!({"status": {"collisionCount": 0}}));

    operator.assert_idle();
    assert_eq!(operator.proxy.writes(), writes);
}

#[test]
fn unrelated_objects_are_never_asked_for() {
    let case = Case::new(&[SETTINGS, PASSWORD, SERVER, CLUSTER_ROLE]);
    let operator = case.start();

    for name in ["web", "api", "db"] {
        case.neighbour().install(name, json!({}));
    }

    let requests = operator.proxy.requests();
    // Our records have a watch of their own, and so have those of others.
    for (plural, watches) in [("/secrets", 3), ("/configmaps", 1), ("/deployments", 1), ("/clusterroles", 1)] {
        let reads = requests.iter().filter(|request| request.method == "GET");
        let lists: Vec<_> = reads.filter(|read| read.path.split('?').next().unwrap().ends_with(plural)).collect();
        assert!(lists.iter().all(|list| list.path.contains("Selector=")), "{lists:#?}");
        let starts = lists.iter().filter(|list| !list.is_watch() && !list.path.contains("continue="));
        assert_eq!(starts.count(), watches, "{lists:#?}");
    }
}

#[test]
fn kind_whose_schema_drops_the_status_settles() {
    let case = Case::new(&[SETTINGS]);
    case.define_with_schema("Site", "Namespaced", &["v1"], &json!({"type": "object"}));
    case.write("watches.yaml", "- {group: GROUP, version: v1, kind: Site, chart: chart}");
    let operator = case.start_ticking();
    let site = case.resource("Site", "web");

    site.create(json!({}));

    site.wait_history(&["1 deployed"]);
    operator.assert_idle();
}

#[test]
fn kind_without_a_status_subresource_settles() {
    let case = Case::new(&[PASSWORD]);
    let mut version = case.definition("App").at("/spec/versions/0");
    version["subresources"].take();
    case.definition("App").patch(json!({"spec": {"versions": [version]}}));
    let discovery = format!("/apis/{}/v1", case.group);
    wait_until("the subresource to go", || {
        !control_plane().api().get(&discovery).unwrap().to_string().contains("apps/status")
    });
    let operator = case.start_ticking();

    let app = case.create("web", json!({}));

    wait_until("the resource to be ready", || app.condition("Ready")["status"] == "True");
    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);
}
