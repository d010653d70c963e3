//! Metrics behind TLS and RBAC, as newer scaffolds ask for them.

use reqwest::blocking::Client;
use serde_json::json;

use crate::harness::Case;

#[test]
fn only_an_account_that_rbac_allows_may_scrape() {
    let case = Case::new(&[]);
    let allowed = case.account(json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]));
    let denied = case.neighbour().account(json!([]));
    let operator = case.operator().args(&["--metrics-secure", "--metrics-require-rbac"]).start();
    // The certificate is self-signed, and scaffolded ServiceMonitors do not verify it either.
    let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
    let request = || client.get(format!("https://{}/metrics", operator.metrics_address()));
    let status_with = |token: &str| request().bearer_auth(token).send().unwrap().status().as_u16();

    assert_eq!(request().send().unwrap().status(), 401);
    assert_eq!([status_with("made-up"), status_with(&denied), status_with(&allowed)], [401, 403, 200]);

    let reviews = || operator.proxy.requests().iter().filter(|request| request.to_string().contains("reviews")).count();
    let before = reviews();
    assert!(request().bearer_auth(&allowed).send().unwrap().text().unwrap().contains("helm_operator_build_info"));
    assert_eq!(reviews(), before, "an admission is remembered");
}
