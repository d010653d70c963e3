//! Who may use a source, and who may learn its credentials.

use serde_json::json;

use crate::harness::servers::Web;
use crate::harness::{Case, source_spec};
use crate::templates::SETTINGS;

#[test]
fn access_from_keeps_a_source_from_the_namespaces_that_it_does_not_select() {
    let (case, web) = (Case::new(&[]), Web::start());
    let tenant = case.neighbour();
    web.publish("app", "1.0.0", &[("templates/0.yaml", SETTINGS)]);
    let access = json!({"namespaceSelectors": [{"matchLabels": {"team": "trusted"}}]});
    case.source("HelmRepository", "repo", json!({"url": web.url, "accessFrom": access}));
    let _operator = case.flux().env("WATCH_NAMESPACE", &format!("{},{}", case.namespace, tenant.namespace)).start();
    let repository = json!({"kind": "HelmRepository", "name": "repo", "namespace": case.namespace});
    let by_template = json!({"chart": {"spec": {"chart": "app", "sourceRef": repository}}});
    let owners_chart = format!("{}-own", case.namespace);
    let by_chart = json!({"chartRef": {"kind": "HelmChart", "name": owners_chart, "namespace": case.namespace}});
    let [own, direct, indirect] =
        [(&case, "own", &by_template), (&tenant, "direct", &by_template), (&tenant, "indirect", &by_chart)].map(
            |(case, name, spec)| {
                let release = case.flux_object("v2", "HelmRelease", name);
                release.create(json!({"spec": source_spec(spec.clone())}));
                release
            },
        );

    own.wait_ready();
    for release in [&direct, &indirect] {
        release.wait_condition("Ready", false, &["AccessDenied", "accessFrom"]);
        assert!(release.history().is_empty());
    }

    tenant.object("Namespace", &tenant.namespace).patch(json!({"metadata": {"labels": {"team": "trusted"}}}));
    direct.wait_ready();
    indirect.wait_ready();
}

#[test]
fn credentials_in_a_url_reach_no_status_event_or_log() {
    let (case, web) = (Case::new(&[]), Web::start());
    web.require_login("me", "another");
    let operator = case.flux().args(&["--log-level=trace"]).start();
    let server = web.address;
    let sources = [
        ("GitRepository", format!("http://me:correct-horse@{server}/repo.git")),
        ("GitRepository", format!("http://token-horse@{server}/repo.git?key=query-horse")),
        ("GitRepository", format!("http://me:correct-horse@{server}:1/repo.git")),
        ("HelmRepository", format!("http://me:correct-horse@{server}/charts?key=query-horse")),
        ("OCIRepository", format!("oci://me:correct-horse@{server}/app")),
    ];

    let mut told = Vec::new();
    for (index, (kind, url)) in sources.into_iter().enumerate() {
        let source = case.source(kind, &format!("source-{index}"), json!({"url": url}));
        source.wait_condition("Ready", false, &[]);
        told.push(source.at("/status"));
    }

    let told = json!([told, operator.log(), case.list("Event", "")]).to_string();
    assert!(!told.contains("-horse"), "{told}");
}
