//! `opwright status` for Flux's kinds.

use serde_json::{Value as Json, json};

use super::Site;
use crate::harness::assert_mentions;
use crate::templates::{BREAKABLE, SETTINGS};

#[test]
fn a_waiting_release_shows_its_dependencies_down_to_the_cause() {
    let site = Site::new(&[SETTINGS, BREAKABLE]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    let after = |names: &[&str]| json!({"dependsOn": Vec::from_iter(names.iter().map(|name| json!({"name": name})))});
    let cache = site.install("cache", json!({}));
    site.create("db", json!({"values": {"broken": true}})).wait_condition("Ready", false, &["InstallFailed"]);
    for (name, dependencies) in [("api", &["db"][..]), ("web", &["cache", "api", "absent"]), ("loop", &["loop"])] {
        site.create(name, after(dependencies)).wait_condition("Ready", false, &["DependencyNotReady"]);
    }
    let awaits = |name: &str| format!("dependency '{}/{name}' is not ready", case.namespace);

    let tree: Json = case.opwright(&["status", "helmrelease/web", "-ojson"]).success().parse().unwrap();

    let brief = |node: &Json| json!([node["name"], node["health"], node["dependency"]]);
    let (api, absent) = (&tree["children"][0], &tree["children"][1]);
    assert_eq!(json!([tree["cause"], api["cause"]]), json!([awaits("api"), awaits("db")]));
    assert_eq!([brief(api), brief(absent)], [json!(["api", "Progressing", true]), json!(["absent", "Missing", true])]);
    assert_mentions(&api["children"][0].to_string(), &["\"db\"", "the spec asks for a failure"]);
    let cycle = case.opwright(&["status", "hr", "loop"]).success();
    assert_mentions(&cycle, &["dependency cycle", "└─ HelmRelease/loop (dependency)"]);

    cache.set(json!({"suspend": true}));
    cache.wait_for("/status/observedGeneration", 2);
    site.install("reader", after(&["cache"]));
    case.flux_object("v2", "HelmRelease", "web").wait_condition("Ready", false, &[&awaits("api")]);
    let list = case.opwright(&["status", "hr"]).success();
    assert_mentions(&list, &[&awaits("api"), &awaits("db"), "notice: HelmRelease/cache: it is suspended"]);
    assert_eq!(list.lines().count(), 7, "{list}");
}

#[test]
fn a_source_gives_the_cause_of_its_failure_and_one_that_only_holds_settings_is_ready() {
    let site = Site::new(&[]);
    let (case, _operator) = (&site.case, site.case.flux().start());
    case.source("HelmRepository", "registry", json!({"type": "oci", "url": site.web.registry()}));
    let lost = case.source("HelmRepository", "lost", json!({"url": format!("{}/none", site.web.url)}));
    lost.wait_condition("Ready", false, &[]);

    let list: Json = case.opwright(&["status", "helmrepositories", "-ojson"]).success().parse().unwrap();

    assert_eq!(list[0]["cause"], lost.condition("Ready")["message"]);
    assert_eq!(json!([list[1]["name"], list[1]["health"]]), json!(["registry", "Ready"]));
}
