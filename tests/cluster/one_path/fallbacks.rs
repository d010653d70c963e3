//! Where server-side apply refuses what Helm installs, the way around it takes no more than it must.

use serde_json::{Value as Json, json};

use super::{installed, live, object, switch, table, workload};
use crate::harness::{Case, Platform, manifests, text};
use crate::site::{Front, Site, for_both};

table!(keeps_the_nulls_that_are_allowed {
    beside_a_forbidden_one("size: null, limit: null", json!({"limit": null})),
    in_a_map("size: null, inner: {size: null, limit: null}", json!({"limit": 10, "inner": {"limit": null}})),
    in_a_list(
        "items: [{size: null, limit: null}, {size: 1, limit: null}]",
        json!({"limit": 10, "items": [{"limit": null}, {"size": 1, "limit": null}]}),
    ),
    in_free_content("size: null, free: {data: {key: null} }", json!({"limit": 10, "free": {"data": {"key": null}}})),
});

table!(keeps_others_list_items {
    despite_a_duplicate_variable("", "env: [{name: A, value: one}, {name: A, value: two}, OWN]"),
    despite_a_duplicate_port("", "env: [OWN], ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]"),
    despite_a_switch_to_recreate(&switch("", "strategy: {type: Recreate}"), "env: [OWN]"),
});
for_both!(the_last_of_two_variables_counts_and_a_dropped_one_goes);

fn define_widget(case: &Case) {
    let mut fields =
        json!({"size": {"type": "integer"}, "limit": {"type": "integer", "nullable": true, "default": 10}});
    let inner = json!({"type": "object", "properties": fields});
    fields["items"] = json!({"type": "array", "items": inner});
    fields["inner"] = inner;
    fields["free"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    case.define_with_schema("Widget", "Namespaced", &["v1"], &schema);
}

fn keeps_the_nulls_that_are_allowed(front: Front, spec: &str, stored: Json) {
    let site = Site::new(front, &[&object("GROUP/v1", "Widget", &format!("spec: {{ {spec} }}"))]);
    define_widget(&site.case);
    let _operator = site.start();

    site.install(json!({}));

    assert_eq!(site.case.resource("Widget", "it").at("/spec"), stored);
}

#[test]
fn a_payload_keeps_the_nulls_that_are_allowed() {
    let platform = Platform::new(json!({}));
    define_widget(&platform.case);
    let widget = manifests::object("GROUP/v1", "Widget", "it", "", "spec: {size: null, limit: null}");
    platform.write("1.0.0", &[("10_web_1", &widget)]);

    let _operator = platform.operator("1.0.0").start();

    platform.wait_completed("1.0.0");
    assert_eq!(platform.case.resource("Widget", "it").at("/spec"), json!({"limit": null}));
}

fn names(list: &Json) -> Vec<&str> {
    let mut names: Vec<_> = opwright_manifest::items(list).iter().map(|item| text(&item["name"])).collect();
    names.sort_unstable();
    names.retain(|name| *name != "A");
    names
}

/// `OWN` in `container` stands for a variable that the upgrade renames.
fn keeps_others_list_items(front: Front, spec: &str, container: &str) {
    let own = format!("{{name: {}, value: x}}", switch("OLD", "NEW"));
    let volumes = format!("volumes: [{{name: {}, emptyDir: {{}} }}]", switch("old", "new"));
    let template = workload("Deployment", &format!("replicas: 0, {spec}"), &volumes, &container.replace("OWN", &own));
    let (site, _operator) = installed(front, &[&template]);
    let injected = json!({"spec": {"template": {"spec": {
        "containers": [{"name": "sidecar", "image": "example.com/sidecar"}, {"name": "main", "env": [{"name": "THEIRS"}]}],
        "volumes": [{"name": "theirs", "emptyDir": {}}],
    }}}});
    site.case.kubectl(&["patch", "deployment/it", "--field-manager=injector", "--patch", &injected.to_string()]);

    site.edit(json!({"next": true}));

    let pod = live(&site.case, &template)["spec"]["template"]["spec"].take();
    assert_eq!(names(&pod["containers"]), ["main", "sidecar"]);
    assert_eq!(names(&pod["volumes"]), ["new", "theirs"]);
    let main = pod["containers"].as_array().unwrap().iter().find(|container| container["name"] == "main").unwrap();
    assert_eq!(names(&main["env"]), ["NEW", "THEIRS"]);
}

fn the_last_of_two_variables_counts_and_a_dropped_one_goes(front: Front) {
    let env = switch("{name: A, value: two}, {name: B, value: one}", "{name: A, value: three}");
    let template = workload("Deployment", "replicas: 0", "", &format!("env: [{{name: A, value: one}}, {env}]"));
    let (site, _operator) = installed(front, &[&template]);

    site.edit(json!({"next": true}));

    let env = site.case.object("Deployment", "it").at("/spec/template/spec/containers/0/env");
    assert_eq!(env.as_array().unwrap().last().unwrap(), &json!({"name": "A", "value": "three"}));
}
