//! GitHub App logins, against real Git and a stand-in for GitHub's API.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use crate::harness::Case;
use crate::harness::servers::{Answer, Web};

const KIND: &str = "GitRepository";

/// Knows the App 7, which the user `me` has installed as 42. Its tokens are numbered.
struct Api {
    web: Web,
    private_key: String,
    life_in_seconds: Arc<AtomicI64>,
}

fn new_key() -> rcgen::KeyPair {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap()
}

/// In PKCS #1, which is what follows the header of PKCS #8 for a key of this size.
fn as_github_gives(key: &rcgen::KeyPair) -> String {
    let content = BASE64_STANDARD.encode(&key.serialized_der()[26..]);
    format!("-----BEGIN RSA PRIVATE KEY-----\n{content}\n-----END RSA PRIVATE KEY-----\n")
}

/// The claims of a JSON Web Token that this key has signed.
fn claims_of(header: &str, public_key: &[u8]) -> Option<Json> {
    let (signed, signature) = header.strip_prefix("Bearer ")?.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_key);
    key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let read = |part| serde_json::from_slice::<Json>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (head, claims) = signed.split_once('.')?;
    read(claims).filter(|_| read(head).is_some_and(|head| head["alg"] == "RS256"))
}

impl Api {
    fn start() -> Self {
        let (key, issued) = (new_key(), AtomicUsize::new(0));
        let api =
            Self { web: Web::start(), private_key: as_github_gives(&key), life_in_seconds: Arc::new(3600.into()) };
        let (public_key, life) = (key.public_key_raw().to_vec(), api.life_in_seconds.clone());
        api.web.meddle(move |asked| {
            let now = Timestamp::now();
            let is_valid = claims_of(&asked.headers["authorization"], &public_key).is_some_and(|claims| {
                let [start, end] = ["iat", "exp"].map(|claim| claims[claim].as_i64().unwrap() - now.as_second());
                claims["iss"] == "7" && start <= 0 && (1..=600).contains(&end)
            });
            Some(match (asked.method.as_str(), asked.path.as_str()) {
                _ if !is_valid => {
                    Answer::of(401, json!({"message": format!("bad {}", asked.headers["authorization"])}).to_string())
                }
                ("GET", "/api/v3/users/me/installation") => Answer::of(200, r#"{"id": 42}"#),
                ("POST", "/api/v3/app/installations/42/access_tokens") => {
                    let end = now + SignedDuration::from_secs(life.load(Ordering::SeqCst));
                    let token = format!("horse-{}", issued.fetch_add(1, Ordering::SeqCst) + 1);
                    Answer::of(201, json!({"token": token, "expires_at": end}).to_string())
                }
                _ => Answer::of(404, r#"{"message": "Not Found"}"#),
            })
        });
        api
    }

    /// Every Secret names this stand-in, so that nothing is sent to GitHub.
    fn secret(&self, mut more: Json) -> Json {
        more["githubAppBaseURL"] = format!("{}/api/v3", self.web.url).into();
        (more["githubAppID"], more["githubAppPrivateKey"]) = (json!("7\n"), json!(self.private_key));
        more
    }

    fn tokens(&self) -> usize {
        self.web.count("/access_tokens")
    }
}

#[test]
fn sources_share_a_token_until_it_is_refused_or_about_to_expire() {
    let (case, api, git) = (Case::new(&[]), Api::start(), Web::start());
    let repo = git.git("repo");
    let commit = repo.commit(&[("file", "")]);
    git.require_login("x-access-token", "horse-1");
    case.secret("app", api.secret(json!({"githubAppInstallationOwner": "me"})));
    let operator = case.flux().args(&["--log-level=trace"]).start();
    let spec =
        |reference| json!({"url": repo.url, "provider": "github", "secretRef": {"name": "app"}, "ref": reference});
    let [branch, pinned] = [("branch", json!({})), ("pinned", json!({"commit": commit}))].map(|(name, reference)| {
        let source = case.source(KIND, name, spec(reference));
        source.wait_ready();
        source
    });
    branch.reconcile();
    assert_eq!(api.tokens(), 1);

    api.life_in_seconds.store(0, Ordering::SeqCst);
    git.require_login("x-access-token", "horse-2");
    // The first attempt may be the one that finds the old token refused.
    branch.reconcile();
    branch.wait_ready();
    git.require_login("x-access-token", "horse-3");
    branch.reconcile();
    assert_eq!((branch.condition("Ready")["status"].clone(), api.tokens()), (json!("True"), 3));
    pinned.reconcile();
    assert_eq!((pinned.condition("Ready")["status"].clone(), api.tokens()), (json!("True"), 3));
    let told = json!([operator.log(), branch.at("/status"), case.list("Event", "")]).to_string();
    assert!(!told.contains("horse-") && !told.contains("PRIVATE"), "{told}");
}

#[test]
fn each_mistake_in_an_apps_settings_is_named() {
    let (case, api, git) = (Case::new(&[]), Api::start(), Web::start());
    let repo = git.git("repo");
    repo.commit(&[("file", "")]);
    let secret = case.secret("app", api.secret(json!({"githubAppInstallationID": "42"})));
    let _operator = case.flux().start();
    let source = case.source(KIND, "repo", json!({"url": repo.url, "provider": "github"}));
    source.wait_condition("Stalled", true, &["InvalidProviderConfiguration", "needs a secretRef"]);
    source.set(json!({"provider": "generic", "secretRef": {"name": "app"}}));
    source.wait_condition("Ready", false, &["InvalidProviderConfiguration", "is not github"]);
    source.upgrade(json!({"provider": "github"}));

    let masked = format!("401 Unauthorized: bad Bearer {}", opwright_manifest::MASK);
    for (change, parts) in [
        (json!({"githubAppInstallationID": "43"}), ["AuthenticationFailed", "404 Not Found"]),
        (json!({"githubAppPrivateKey": new_key().serialize_pem()}), ["AuthenticationFailed", &masked]),
        (json!({"githubAppPrivateKey": "junk"}), ["AuthenticationFailed", "not an RSA key"]),
        (json!({"githubAppInstallationOwner": "me"}), ["InvalidProviderConfiguration", "exactly one of"]),
    ] {
        secret.patch(json!({"stringData": change}));
        source.reconcile();
        source.wait_condition("Ready", false, &parts);
    }
}
