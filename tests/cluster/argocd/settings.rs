//! Settings whose form depends on what Argo CD can read.

use serde_json::{Value as Json, json};

use super::rendering::Rendered;
use crate::harness::text;

#[test]
fn a_customization_with_a_wildcard_joins_the_users_own_document() {
    let spec = json!({
        "resourceHealthChecks": [
            {"group": "*.example.com", "kind": "*", "check": "return {}"},
            {"kind": "Persistent*", "check": "return 1"},
            {"group": "apps", "kind": "Deployment", "check": "return 2"},
        ],
        "resourceIgnoreDifferences": {"resourceIdentifiers": [
            {"group": "*.example.com", "kind": "*", "customization": {"jsonPointers": ["/spec/size"]}},
        ]},
        "extraConfig": {"resource.customizations": "own.io/*: {health.lua: return 3}"},
    });
    let rendered = Rendered::of("cd", &spec, &[]);
    let data = rendered.object("ConfigMap", "argocd-cm")["data"].as_object().unwrap();

    let keys: Vec<_> = data.keys().filter(|key| key.starts_with("resource.customizations")).collect();
    assert_eq!(keys, ["resource.customizations", "resource.customizations.health.apps_Deployment"]);
    let document = opwright_yaml::to_json(text(&data["resource.customizations"])).unwrap();
    let checks = ["*.example.com/*", "Persistent*", "own.io/*"].map(|kinds| text(&document[kinds]["health.lua"]));
    assert_eq!(checks, ["return {}", "return 1", "return 3"]);
    let ignored = opwright_yaml::to_json(text(&document["*.example.com/*"]["ignoreDifferences"])).unwrap();
    assert_eq!(ignored["jsonpointers"], json!(["/spec/size"]));
}

#[test]
fn redis_password_is_a_variable_unless_argo_cd_is_known_to_read_its_file() {
    for (spec, image, is_variable) in [
        (json!({}), "", false),
        (json!({"image": "mirror:5000/argocd"}), "", false),
        (json!({"version": "v3.3.0"}), "", false),
        (json!({"version": "v3.10.1"}), "", false),
        (json!({"version": "v3.1.9"}), "", true),
        (json!({"version": "sha256:abc"}), "", true),
        (json!({"version": "latest"}), "", true),
        (json!({"repo": {"version": "v2.14.0"}}), "", true),
        (json!({}), "mirror/argocd:v3.2.5@sha256:abc", true),
    ] {
        let rendered = Rendered::of("cd", &spec, &[("ARGOCD_IMAGE", image)]);
        let clients = [
            ("Deployment", "cd-server"),
            ("Deployment", "cd-repo-server"),
            ("StatefulSet", "cd-application-controller"),
        ];
        for (kind, name) in clients {
            let variables = rendered.container(kind, name)["env"].as_array().unwrap();
            let source =
                variables.iter().find(|it| it["name"] == "REDIS_PASSWORD").map(|it| &it["valueFrom"]["secretKeyRef"]);
            let expected: Json = json!({"name": "cd-redis-initial-password", "key": "auth"});
            assert_eq!(source, is_variable.then_some(&expected), "{name} of {spec} {image}");
        }
    }
}
