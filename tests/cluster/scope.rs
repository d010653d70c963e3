//! Which resources an operator serves: namespaces, selectors, shards and pauses.

use serde_json::{Value as Json, json};

use crate::harness::Case;
use crate::templates::{CLUSTER_ROLE, SETTINGS};

fn labels(labels: Json) -> Json {
    json!({"labels": labels})
}

#[test]
fn only_the_watched_namespaces_are_served_or_read() {
    let case = Case::new(&[SETTINGS]);
    let (second, unwatched) = (case.neighbour(), case.neighbour());
    let ignored = unwatched.create("web", json!({}));
    let operator = case.operator().env("WATCH_NAMESPACE", &format!("{},{}", case.namespace, second.namespace)).start();

    case.install("web", json!({}));
    second.install("web", json!({}));

    assert_eq!(ignored.at("/status"), json!(null));
    let requests = operator.proxy.requests();
    let mut cluster_wide = requests.iter().filter(|request| !request.path.contains("/namespaces/"));
    let namespaced_kinds = ["/apps?", "/secrets", "/configmaps"];
    assert_eq!(cluster_wide.find(|request| namespaced_kinds.iter().any(|kind| request.path.contains(kind))), None);
}

#[test]
fn selector_holds_across_all_namespaces() {
    let case = Case::new(&[SETTINGS]);
    case.watch_with("selector: {matchLabels: {tier: gold}}");
    let ignored = case.create("ignored", json!({}));
    let _operator = case.start();

    case.create_with("web", labels(json!({"tier": "gold"})), json!({})).wait_ready();
    assert_eq!((ignored.at("/status"), ignored.at("/metadata/finalizers")), (json!(null), json!(null)));

    ignored.patch(json!({"metadata": labels(json!({"tier": "gold"}))}));
    ignored.wait_ready();
}

#[test]
fn resource_that_left_the_selector_keeps_its_children_and_can_be_deleted() {
    let case = Case::new(&[CLUSTER_ROLE]);
    case.watch_with("selector: {matchLabels: {tier: gold}}");
    let _operator = case.start();
    let app = case.create_with("web", labels(json!({"tier": "gold"})), json!({}));
    app.wait_ready();

    app.patch(json!({"metadata": labels(json!({"tier": null}))}));
    case.neighbour().create_with("canary", labels(json!({"tier": "gold"})), json!({})).wait_ready();
    assert!(case.object("ClusterRole", &case.namespace).exists());

    app.uninstall();
    assert!(!case.object("ClusterRole", &case.namespace).exists());
}

#[test]
fn shards_serve_their_own_resources_and_hand_one_over_without_a_revision() {
    let case = Case::new(&[SETTINGS]);
    let [left, right] = ["left", "right"]
        .map(|shard| case.operator().ticking().args(&[&format!("--watch-label-selector=shard={shard}")]).start());
    let app = case.create_with("web", labels(json!({"shard": "left"})), json!({}));
    app.wait_ready();
    case.create_with("api", labels(json!({"shard": "right"})), json!({})).wait_ready();
    assert!(right.proxy.writes().iter().all(|write| !write.path.contains("web")));
    assert!(left.proxy.writes().iter().all(|write| !write.path.contains("api-settings")));

    app.patch(json!({"metadata": labels(json!({"shard": "right"}))}));
    right.assert_idle();
    let left_writes = left.proxy.writes();
    case.object("ConfigMap", "web-settings").delete();

    case.object("ConfigMap", "web-settings").wait_exists();
    assert_eq!(app.history(), ["1 deployed"]);
    app.uninstall();
    assert_eq!(left.proxy.writes(), left_writes);
}

#[test]
fn paused_resource_is_left_alone_until_it_resumes() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.start_ticking();
    let app = case.install("web", json!({}));
    let settings = case.object("ConfigMap", "web-settings");
    app.annotate("opwright.dev/paused", "true");
    app.wait_condition("Paused", true, &[]);

    settings.delete();
    app.set(json!({"greeting": "bye"}));
    operator.wait_passes(5);
    assert!(!settings.exists());
    assert_eq!(app.history(), ["1 deployed"]);

    app.annotate("opwright.dev/paused", Json::Null);
    settings.wait_for("/data/greeting", "bye");
    app.wait_cleared("Paused");
}

#[test]
fn paused_resource_is_still_uninstalled() {
    let case = Case::new(&[CLUSTER_ROLE]);
    let _operator = case.start();
    let app = case.install("web", json!({}));
    app.annotate("opwright.dev/paused", "true");

    app.uninstall();

    assert!(!case.object("ClusterRole", &case.namespace).exists());
}
