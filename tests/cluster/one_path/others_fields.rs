//! Fields that are rightly somebody else's are left alone, with a notice.

use serde_json::json;

use super::{cluster_object, create, installed, object, table};
use crate::harness::{Case, Object, Platform, manifests};
use crate::site::{Front, Site, for_both};
use crate::templates::SETTINGS;

table!(a_placeholder_is_left_to_its_controller {
    in_data("data: {tls.crt: '', tls.key: ''}"),
    in_string_data("type: kubernetes.io/tls, stringData: {tls.crt: '', tls.key: ''}"),
    as_a_null("data: {tls.crt: null, tls.key: null}"),
});
for_both!(only_an_empty_value_is_a_placeholder, a_grown_claim_keeps_its_size_until_the_chart_asks_for_more);

/// The label changes the object with each greeting, so that an upgrade has to write it.
fn labelled(template: &str) -> String {
    template.replacen("{name: it}", "{name: it, labels: {greeting: {{ .Values.greeting }} } }", 1)
}

fn a_placeholder_is_left_to_its_controller(front: Front, content: &str) {
    let (site, operator) = installed(front, &[&labelled(&object("v1", "Secret", content))]);
    let secret = site.case.object("Secret", "it");
    let content = || [secret.secret("tls.crt"), secret.secret("tls.key")];

    secret.patch(json!({"stringData": {"tls.crt": "issued", "tls.key": "sesame"}}));
    operator.wait_passes(10);
    assert_eq!(content(), ["issued", "sesame"]);

    site.edit(json!({"greeting": "bye"}));
    assert_eq!(content(), ["issued", "sesame"]);
    assert_eq!(secret.at("/metadata/labels/greeting"), "bye");
    let notice = site.resource().wait_condition("Notice", true, &["Secret", "tls.crt"]);
    assert!(!notice.to_string().contains("sesame"));
}

fn only_an_empty_value_is_a_placeholder(front: Front) {
    let content = "stringData: {user: admin, token: {{ .Values.word | default `` | quote }} }";
    let (site, _operator) = installed(front, &[&object("v1", "Secret", content)]);
    let secret = site.case.object("Secret", "it");

    secret.patch(json!({"stringData": {"user": "other", "token": "issued"}}));
    secret.wait("to be repaired", |_| secret.secret("user") == "admin");
    assert_eq!(secret.secret("token"), "issued");

    site.edit(json!({"word": "declared"}));
    assert_eq!(secret.secret("token"), "declared");

    // What the chart itself wrote is no controller's.
    site.edit(json!({"word": null}));
    assert_eq!(secret.secret("token"), "");
}

const REQUEST: &str = "/spec/resources/requests/storage";

fn claim_spec(class: &str, size: &str) -> String {
    format!(
        "spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size} }} }} }}"
    )
}

fn allow_growth(case: &Case) {
    let fields = "provisioner: example.com/disk, allowVolumeExpansion: true";
    create(case, &cluster_object("storage.k8s.io/v1", "StorageClass", fields));
}

fn grow(case: &Case) -> Object {
    let claim = case.object("PersistentVolumeClaim", "it");
    claim.wait_for("/status/phase", "Bound");
    claim.patch(json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}}));
    claim.patch_subresource("status", json!({"status": {"capacity": {"storage": "5Gi"}}}));
    claim
}

fn a_grown_claim_keeps_its_size_until_the_chart_asks_for_more(front: Front) {
    let spec = claim_spec("{{ .Release.Namespace }}", "{{ .Values.size | default `1Gi` }}");
    let site = Site::new(front, &[SETTINGS, &labelled(&object("v1", "PersistentVolumeClaim", &spec))]);
    allow_growth(&site.case);
    let operator = site.start();
    let app = site.install(json!({}));
    // A repair in the middle of the growth could still shrink the request.
    drop(operator);
    let claim = grow(&site.case);
    let _operator = site.start();

    app.wait_condition("Notice", true, &["PersistentVolumeClaim", "5Gi"]);
    site.edit(json!({"greeting": "bye", "size": "2048Mi"}));
    assert_eq!((claim.at(REQUEST), claim.at("/metadata/labels/greeting")), (json!("5Gi"), json!("bye")));

    site.edit(json!({"size": "10Gi"}));
    assert_eq!(claim.at(REQUEST), "10Gi");
    app.wait_cleared("Notice");
}

#[test]
fn a_payload_leaves_a_grown_claim_and_a_filled_placeholder() {
    let platform = Platform::new(json!({}));
    let (case, label) = (&platform.case, "release: 'VERSION'");
    allow_growth(case);
    let claim = manifests::object("v1", "PersistentVolumeClaim", "it", label, &claim_spec("NAMESPACE", "1Gi"));
    let file = claim + &manifests::object("v1", "Secret", "it", label, "data: {token: ''}");
    ["1.0.0", "1.1.0"].into_iter().for_each(|version| platform.write(version, &[("10_web_1", &file)]));
    let operator = platform.operator("1.0.0").start();
    platform.wait_completed("1.0.0");
    drop(operator);
    let (claim, secret) = (grow(case), case.object("Secret", "it"));
    secret.patch(json!({"stringData": {"token": "issued"}}));

    let _operator = platform.operator("1.1.0").start();

    platform.wait_completed("1.1.0");
    assert_eq!((claim.at(REQUEST), secret.secret("token")), (json!("5Gi"), "issued".to_owned()));
}
