//! Details in which our objects agree with those of the Argo CD operator. `tools/argocd-kuttl` runs that program's cases.

use serde_json::{Value as Json, json};

use super::rendering::Rendered;
use super::{create, new_case, operator, without_pods};

#[track_caller]
fn pod<'a>(rendered: &'a Rendered, kind: &str, name: &str) -> &'a Json {
    &rendered.object(kind, name)["spec"]["template"]["spec"]
}

#[test]
fn application_sets_do_not_wait_for_the_config_map_of_a_providers_authority() {
    let rendered = Rendered::of("cd", &json!({"applicationSet": {"scmRootCAConfigMap": "forge-ca"}}), &[]);
    let volumes = pod(&rendered, "Deployment", "cd-applicationset-controller")["volumes"].as_array().unwrap();
    let volume = volumes.iter().find(|volume| volume["name"] == "appset-gitlab-scm-tls-cert").unwrap();
    assert_eq!(volume["configMap"], json!({"name": "forge-ca", "optional": true}));
}

#[test]
fn the_deployment_for_application_sets_has_one_label_in_every_instance() {
    let rendered = Rendered::of("cd", &json!({"applicationSet": {}}), &[]);
    let deployment = rendered.object("Deployment", "cd-applicationset-controller");
    assert_eq!(deployment["metadata"]["labels"]["app.kubernetes.io/name"], "argocd-applicationset-controller");
    let selector = &deployment["spec"]["selector"]["matchLabels"];
    assert_eq!(*selector, json!({"app.kubernetes.io/name": "cd-applicationset-controller"}));
}

#[test]
fn only_the_stock_installer_is_told_where_to_fetch_the_rollouts_extension() {
    let installer = |settings: &[(&str, &str)]| {
        let rendered = Rendered::of("cd", &json!({"server": {"enableRolloutsUI": true}}), settings);
        pod(&rendered, "Deployment", "cd-server")["initContainers"][0].clone()
    };
    assert_eq!(installer(&[])["env"][0]["name"], "EXTENSION_URL");
    let mirror = installer(&[("ARGOCD_EXTENSION_IMAGE", "registry.example.com:5000/argocd-extension-installer:v1")]);
    assert_eq!(mirror["env"][0]["name"], "EXTENSION_URL");
    let own = installer(&[("ARGOCD_EXTENSION_IMAGE", "registry.example.com/extensions:1")]);
    assert_eq!([&own["image"], &own["env"]], [&json!("registry.example.com/extensions:1"), &Json::Null]);
}

#[test]
fn a_source_namespace_grants_no_right_to_run_anything() {
    let case = new_case();
    let team = case.neighbour();
    let _operator = operator(&case).env("ARGOCD_CLUSTER_CONFIG_NAMESPACES", &case.namespace).start();
    create(&case, "v1beta1", without_pods(json!({"sourceNamespaces": [team.namespace]})));

    let role = team.object("Role", &format!("cd_{}", team.namespace));
    role.wait_exists();
    let rules = role.at("/rules");
    let resources: Vec<_> = rules.as_array().unwrap().iter().map(|rule| &rule["resources"]).collect();
    assert_eq!(json!(resources), json!([["applications"], ["events"]]));
}
