//! Secrets of `valuesFrom` in what a HelmRelease reports.

use serde_json::json;

use super::Site;
use crate::masking::{FORMS, SECRET, assert_hidden};

#[test]
fn a_referenced_secret_is_masked_in_every_form() {
    let site = Site::new(&[FORMS]);
    let operator = site.case.flux().start();
    site.case.secret("login", json!({"values.yaml": json!({"password": SECRET}).to_string()}));

    let references = json!([{"kind": "Secret", "name": "login"}]);
    let release = site.create("web", json!({"valuesFrom": references, "values": {"broken": true}}));

    release.wait_condition("Ready", false, &["packed="]);
    assert_hidden(&site.case, &operator, &release);
}
