//! Who may reach the artifact server of `--builtin flux`. No test has a network that enforces the policy.

use std::fs;

use opwright_manifest::{items, objects_of};
use serde_json::{Value as Json, json};

use crate::harness::{Case, assert_mentions, text};

#[test]
fn artifacts_are_open_to_fluxs_namespaces_only_and_the_other_ports_to_all() {
    let case = Case::new(&[]);
    let printed = case.opwright(&["manifests", "--builtin=flux", "--namespace", &case.namespace]).success();
    let objects = objects_of(&printed).unwrap();
    let first = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    case.write("policy.json", &first("NetworkPolicy").to_string());

    let stored: Json =
        serde_json::from_str(&case.kubectl(&["apply", "--filename=policy.json", "--output=json"])).unwrap();

    let (policy, pod) = (&stored["spec"], &first("Deployment")["spec"]["template"]);
    assert_eq!(policy["podSelector"]["matchLabels"], pod["metadata"]["labels"]);
    assert_eq!(policy["policyTypes"], json!(["Ingress"]));
    let flux = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "flux-system"}}});
    for port in items(&pod["spec"]["containers"][0]["ports"]) {
        let admits = |rule: &&Json| items(&rule["ports"]).iter().any(|open| open["port"] == port["containerPort"]);
        let sources: Vec<_> = items(&policy["ingress"]).iter().filter(admits).map(|rule| &rule["from"]).collect();
        let expected = if text(&port["name"]) == "artifacts" { json!([{"podSelector": {}}, flux]) } else { Json::Null };
        assert_eq!(sources, [&expected], "{port}");
    }
}

#[test]
fn a_bundle_has_the_policy_too() {
    let case = Case::new(&[]);

    case.opwright(&["bundle", "--builtin=flux", "--version=1.0.0", "--image=example.com/opwright:1"]).success();

    let policy = fs::read_to_string(case.folder().join("bundle/manifests/artifacts.networkpolicy.yaml")).unwrap();
    assert_mentions(&policy, &["kind: NetworkPolicy", "flux-system"]);
}
