//! The API tokens of local users. `tools/real-node-argocd` shows that Argo CD accepts them.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value as Json, json};

use super::instance::wait_settled;
use super::takeover::{controlled_by, leave};
use super::{create, new_case, operator, wait_available, without_pods};
use crate::harness::{Case, Object, wait_until};

const LIST: &str = "accounts.ci.tokens";

struct Account {
    own: Object,
    shared: Object,
}

fn claims(token: &str) -> Json {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

impl Account {
    fn of(case: &Case) -> Self {
        Self { own: case.object("Secret", "ci-local-user"), shared: case.object("Secret", "argocd-secret") }
    }

    fn listed(&self) -> Vec<Json> {
        let stored = self.shared.at(&format!("/data/{LIST}"));
        let list = base64::prelude::BASE64_STANDARD.decode(stored.as_str().unwrap_or_default()).unwrap();
        serde_json::from_slice(&list).unwrap_or_default()
    }

    /// By Argo CD's rules, but for the expiry.
    fn accepts(&self, token: &str) -> bool {
        let (signed, signature) = token.rsplit_once('.').unwrap();
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.shared.secret("server.secretkey").as_bytes());
        hmac::verify(&key, signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).is_ok()
            && self.listed().iter().any(|entry| entry["id"] == claims(token)["jti"])
    }

    #[track_caller]
    fn wait_token_other_than(&self, old: &str) -> String {
        // An install writes the user's Secret before this one.
        self.shared.wait_exists();
        let is_new = |token: String| token != old && self.accepts(&token);
        let secret = self.own.wait("to hold a new token that is in force", |secret| is_new(token_in(secret)));
        token_in(&secret)
    }
}

fn token_in(secret: &Json) -> String {
    let token = base64::prelude::BASE64_STANDARD.decode(secret["data"]["apiToken"].as_str().unwrap()).unwrap();
    String::from_utf8(token).unwrap()
}

#[test]
fn a_token_lasts_until_it_is_revoked_in_any_way_and_the_users_own_stay() {
    let case = new_case();
    let first = operator(&case).start();
    let argocd = create(&case, "v1beta1", without_pods(json!({"localUsers": [{"name": "ci"}, {"name": "No_Token"}]})));
    let account = Account::of(&case);
    let mut token = account.wait_token_other_than("");
    let issued = claims(&token);
    assert_eq!((&issued["iss"], &issued["sub"], &issued["exp"]), (&json!("argocd"), &json!("ci:apiKey"), &Json::Null));
    let shown = ["user", "expAt", "tokenLifetime", "autoRenew"].map(|key| account.own.secret(key));
    assert_eq!(shown, ["ci", "0", "0h", "true"]);
    argocd.wait_condition("Notice", true, &["No_Token", "gets no token"]);

    argocd.upgrade(json!({"helpChatText": "Ask us"}));
    drop(first);
    case.kubectl(&["delete", "secrets", "--selector=owner=helm"]);
    let operator = operator(&case).ticking().start();
    wait_settled(&operator);
    assert_eq!(account.own.secret("apiToken"), token);

    // Argo CD removes the key with the last token.
    account.shared.patch(json!({"data": {LIST: null}}));
    let mut replace = |how: &str| {
        let new = account.wait_token_other_than(&token);
        wait_settled(&operator);
        assert!(!account.accepts(&token) && account.accepts(&new), "{how}");
        assert!(!operator.log().contains(&new) && !argocd.read().to_string().contains(&new));
        token = new;
    };
    replace("deleted in Argo CD");

    let by_hand = json!({"id": "by-hand", "iat": 1_700_000_000});
    let both = Json::from([account.listed(), vec![by_hand.clone()]].concat());
    account.shared.patch(json!({"stringData": {LIST: both.to_string()}}));
    account.own.delete();
    replace("its Secret deleted");
    argocd.set(json!({"localUsers": [{"name": "ci", "tokenLifetime": "24h"}]}));
    replace("another lifetime");
    account.shared.patch(json!({"stringData": {"server.secretkey": "another session key"}}));
    replace("another session key");
    argocd.annotate("opwright.dev/rotate", "1");
    replace("a rotation");
    assert_eq!(claims(&token)["exp"], claims(&token)["iat"].as_i64().unwrap() + 86_400);

    argocd.set(json!({"localUsers": [{"name": "ci", "enabled": false}]}));
    account.own.wait_gone();
    wait_settled(&operator);
    assert_eq!(account.listed(), [by_hand]);
    assert!(!argocd.condition("Notice").to_string().contains("ci-local-user"));
}

#[test]
fn a_token_is_renewed_before_it_expires_unless_that_is_switched_off() {
    let case = new_case();
    let _operator = operator(&case).start();
    let users = json!([{"name": "ci", "tokenLifetime": "12s"}, {"name": "once", "tokenLifetime": "10s", "autoRenewToken": false}]);
    let argocd = create(&case, "v1beta1", without_pods(json!({"localUsers": users})));
    let account = Account::of(&case);
    let first = account.wait_token_other_than("");
    let unrenewed = token_in(&case.object("Secret", "once-local-user").wait_exists());

    let second = account.wait_token_other_than(&first);
    let [expiry, issued] =
        [(&first, "exp"), (&second, "iat")].map(|(token, time)| claims(token)[time].as_i64().unwrap());
    assert!(issued >= expiry - 4);
    assert!(account.accepts(&first) || jiff::Timestamp::now().as_second() >= expiry, "it ended before its time");
    wait_until("the expired token to leave the list", || !account.accepts(&first));
    assert_eq!(case.object("Secret", "once-local-user").secret("apiToken"), unrenewed);

    argocd.set(json!({"localUsers": [{"name": "ci", "tokenLifetime": "a day"}]}));
    argocd.wait_condition("Reconciled", false, &["tokenLifetime", "must be a duration"]);
    argocd.set(json!({"localUsers": null}));
    wait_available(&argocd);
    account.own.wait_gone();
    account.shared.wait("to list no token", |secret| !secret["data"].to_string().contains("accounts."));
}

#[test]
fn the_predecessors_tokens_stay_in_force() {
    let case = new_case();
    let spec =
        json!({"localUsers": [{"name": "ci", "tokenLifetime": "1h"}], "extraConfig": {"accounts.moved": "apiKey"}});
    let argocd = create(&case, "v1beta1", without_pods(spec));
    let now = jiff::Timestamp::now().as_second();
    let parts = [json!({"alg": "HS256"}), json!({"sub": "ci:apiKey", "jti": "theirs", "iat": now, "exp": now + 3600})];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"their key"), signed.as_bytes());
    let token = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
    let list = json!([{"id": "theirs", "iat": now}]).to_string();
    for (name, data) in [
        ("argocd-secret", json!({"server.secretkey": "their key", LIST: list, "accounts.moved.tokens": list})),
        ("ci-local-user", json!({"apiToken": token})),
    ] {
        let secrets = format!("/api/v1/namespaces/{}/secrets", case.namespace);
        leave(&secrets, name, &controlled_by(&argocd), json!({"stringData": data}));
    }

    let operator = operator(&case).ticking().start();
    wait_available(&argocd);
    wait_settled(&operator);

    let account = Account::of(&case);
    assert_eq!(account.own.secret("apiToken"), token);
    assert!(account.accepts(&token));
    assert_eq!(account.shared.secret("accounts.moved.tokens"), list);
}
