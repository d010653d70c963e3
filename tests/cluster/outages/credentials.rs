//! Credentials that the server stops taking are renewed.

use std::fs;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use crate::harness::servers::{Answer, Web};
use crate::harness::{Case, Fault, control_plane};
use crate::templates::SETTINGS;

#[test]
fn an_exec_plugin_runs_once_and_again_after_a_401() {
    let case = Case::new(&[SETTINGS]);
    let status = json!({"token": control_plane().token()});
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let script = format!("echo >> runs; echo '{credential}'");
    let exec = json!({
        "apiVersion": credential["apiVersion"], "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never",
    });
    let runs = || fs::read(case.folder().join("runs")).unwrap().len();
    let operator = case.operator().user(json!({"exec": exec})).start();
    let web = case.install("web", json!({}));
    assert_eq!(runs(), 1);

    operator.proxy.plan(Fault::Refuse(401), 0);
    web.upgrade(json!({"greeting": "again"}));

    assert_eq!(runs(), 2);
    assert!(!operator.log().contains(control_plane().token()));
}

/// The issuer is a stand-in. The token that it hands out is a service account's, which the real server takes.
#[test]
fn an_oidc_token_that_is_refused_is_refreshed_and_saved() {
    let case = Case::new(&[SETTINGS]);
    let good = case.account(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let issuer = Web::start();
    let (url, token) = (issuer.url.clone(), good.clone());
    issuer.meddle(move |asked| {
        let body = match asked.path.as_str() {
            "/.well-known/openid-configuration" => json!({"issuer": url, "token_endpoint": format!("{url}/token")}),
            "/token" if String::from_utf8_lossy(&asked.body).contains("refresh_token=first") => {
                json!({"access_token": "unused", "id_token": token, "refresh_token": "second"})
            }
            _ => return Some(Answer::of(400, "")),
        };
        Some(Answer::of(200, body.to_string()).with("content-type", "application/json"))
    });
    let revoked = format!("e30.{}.c2lnbmVk", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 99999999999}"#));
    let config =
        json!({"idp-issuer-url": issuer.url, "client-id": "test", "id-token": revoked, "refresh-token": "first"});

    let operator = case.operator().user(json!({"auth-provider": {"name": "oidc", "config": config}})).direct().start();
    case.install("web", json!({}));

    assert_eq!(issuer.count("/token"), 1);
    let saved = opwright_yaml::to_json(&fs::read_to_string(operator.kubeconfig.path()).unwrap()).unwrap();
    let saved = &saved["users"][0]["user"]["auth-provider"]["config"];
    assert_eq!(json!([saved["id-token"], saved["refresh-token"]]), json!([good, "second"]));
    assert!(!operator.log().contains(&good));
}
