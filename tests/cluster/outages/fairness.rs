//! Resources that wait for something slow do not hold up the others. Each test has so many of them that the others
//! would not be served in time if they had to queue.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::servers::{Answer, Web};
use crate::harness::{Case, Object, wait_until};
use crate::site::{Front, Site};
use crate::templates::SETTINGS;

const STUCK: usize = 24;

#[test]
fn a_silent_webhook_holds_up_only_its_own_namespace_whose_resources_say_so() {
    let case = Case::new(&[SETTINGS]);
    let guarded = case.neighbour();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = Object::built_in("ValidatingWebhookConfiguration", "", &case.namespace).create(json!({"webhooks": [{
        "name": "silent.example.com",
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": guarded.namespace}},
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 10,
    }]}));
    let operator = case.operator().args(&["--max-concurrent-reconciles=2"]).start();
    let stuck: Vec<_> = (0..STUCK).map(|index| guarded.create(&format!("stuck-{index}"), json!({}))).collect();
    wait_until("a write to wait", || operator.proxy.requests().iter().any(|it| it.path.contains("stuck-0-settings")));

    case.install("web", json!({}));

    stuck.iter().for_each(|resource| drop(resource.wait_condition("Ready", false, &["silent.example.com"])));
    webhook.delete();
    drop(silent);
    stuck.iter().for_each(|resource| resource.wait_ready());
}

#[test]
fn slow_lookups_hold_up_no_other_render() {
    let looks_up = r#"{{ if .Values.slow }}{{ $_ := lookup "v1" "Secret" .Release.Namespace "far-away" }}{{ end }}"#;
    let case = Case::new(&[SETTINGS, looks_up]);
    let operator = case.operator().args(&["--max-concurrent-reconciles=2"]).start();
    operator.proxy.block("/far-away", None);
    (0..8).for_each(|index| drop(case.create(&format!("stuck-{index}"), json!({"slow": true}))));
    let waiting = || operator.proxy.requests().iter().filter(|request| request.path.contains("/far-away")).count();
    wait_until("lookups to wait", || waiting() >= 2);

    case.install("web", json!({}));
}

#[test]
fn silent_repositories_hold_up_no_other_release() {
    let site = Site::new(Front::HelmRelease, &[SETTINGS]);
    let (case, silent) = (&site.case, Web::start());
    silent.meddle(|_| Some(Answer::hanging()));
    case.flux_object("v1", "HelmRepository", "repo").delete();
    let _operator = site.start();
    for index in 0..STUCK {
        let spec = json!({"url": format!("{}/{index}", silent.url), "timeout": "10m"});
        case.source("HelmRepository", &format!("silent-{index}"), spec);
    }
    wait_until("fetches to wait", || silent.count("index.yaml") >= 2);

    site.add_repository(case);
    site.install(json!({}));
}
