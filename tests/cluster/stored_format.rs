//! What earlier versions stored in clusters must stay readable. Add a fixture for a new format; never edit an old one.

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::harness::{Case, text};

/// Its lookup makes a starting operator render it again, which comes out equal only if the stored draw is replayed.
const CHART: &str = r#"{{- $_ := lookup "v1" "ConfigMap" .Release.Namespace "absent" }}
apiVersion: v1
kind: Secret
metadata: {name: password, annotations: {helm.sh/resource-policy: keep}}
stringData: {password: "{{ .Values.greeting }}-{{ randAlphaNum 16 }}"}
"#;

/// The fixture with this resource's identity filled in, which the API server chooses.
fn fill(fixture: &str, case: &Case, uid: &str) -> Json {
    let text_with = |shape: &str| fixture.replace("$GROUP", &case.group).replace("$UID", uid).replace("$SHAPE", shape);
    let draft: Json = serde_json::from_str(&text_with("")).unwrap();
    let digest = Sha256::digest(text(&draft["shapeIsTheDigestOf"]));
    let shape: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    serde_json::from_str(&text_with(&shape)).unwrap()
}

#[test]
fn release_stored_in_the_first_format_is_opened_without_a_write() {
    let project = Case::new(&[CHART]);
    let case = project.neighbour_named("stored-format-1");
    let app = case.create("web", json!({"greeting": "hi"}));
    let stored = fill(include_str!("stored_format_1.json"), &case, text(&app.uid()));
    let password = case.object("Secret", "password");
    app.patch(json!({"metadata": stored["resource"]["metadata"]}));
    app.patch_subresource("status", json!({"status": stored["resource"]["status"]}));
    app.record(1).create(stored["record"].clone());
    password.apply_as("opwright", &stored["child"]);

    let operator = project.start_ticking();

    operator.assert_never_wrote();
    password.delete();
    password.wait_for("/data", stored["child"]["data"].clone());
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn release_stored_by_a_later_version_is_left_alone() {
    let case = Case::new(&[CHART]);
    let operator = case.start();
    let app = case.install("web", json!({}));
    drop(operator);
    app.record(1).patch(json!({"metadata": {"annotations": {"opwright.dev/release": r#"{"format": 1000}"#}}}));
    let before = app.record(1).read();

    app.set(json!({"greeting": "bye"}));
    let _operator = case.start();

    app.wait_condition("Ready", false, &["later", "1000"]);
    assert_eq!((app.record(1).read(), app.history().len()), (before, 1));
}
