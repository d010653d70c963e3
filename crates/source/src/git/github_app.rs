//! Logs in as a GitHub App: its key signs a request, for which GitHub's API gives a token of one installation.

use std::time::{Duration, Instant};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use opwright_manifest::text;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_LENGTH};
use serde::Serialize;
use serde_json::json;

use crate::http::{Http, below, body, fault_of, retry_after, shown};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Access, Error, Fault, Json, Login, parse_url};

const PUBLIC_API: &str = "https://api.github.com";
/// The user that goes with a token.
const USER: &str = "x-access-token";
/// GitHub's tokens last an hour.
const LONGEST_LIFE: Duration = Duration::from_secs(3600);
const NOT_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Serialize)]
pub struct GitHubApp {
    pub id: String,
    pub installation: Installation,
    /// RSA, in PEM.
    pub private_key: String,
    /// That of a GitHub Enterprise Server, with its `/api/v3`.
    pub api_url: Option<String>,
}

#[derive(Serialize)]
pub enum Installation {
    Id(u64),
    /// An organisation or a user.
    Owner(String),
}

#[derive(Clone)]
pub struct AppToken {
    pub login: Login,
    /// Early enough that no fetch outlasts the token.
    pub renew_at: Instant,
}

impl GitHubApp {
    /// `access` supplies certificates, the proxy and the deadline.
    pub fn token(&self, access: &Access) -> Result<AppToken, Error> {
        // The Secret is at fault and not the spec, so this must not stall the source.
        let api = parse_url(self.api_url.as_deref().unwrap_or(PUBLIC_API), &["https", "http"]);
        let api = api.map_err(|error| Fault::Login.because(error).about("the GitHub App's API"))?;
        let http = Http::new(&api, &Access { login: Some(Login::Bearer(self.signed_claim()?)), ..access.clone() });
        let ask = || {
            let path = format!("app/installations/{}/access_tokens", self.installation_id(&http)?);
            let answer = call(&http, Method::POST, &path)?;
            let token = answer["token"].as_str().ok_or_else(|| Fault::Login.because("the server sent no token"))?;
            let end = text(&answer["expires_at"]).parse::<Timestamp>().ok();
            let life = end.and_then(|end| Duration::try_from(end.duration_since(Timestamp::now())).ok());
            let renew_at = Instant::now() + life.unwrap_or_default().min(LONGEST_LIFE).mul_f64(0.8);
            Ok(AppToken { login: Login::Password { user: USER.into(), password: token.into() }, renew_at })
        };
        ask().map_err(|error: Error| error.about(format_args!("cannot log in as a GitHub App at {}", shown(&api))))
    }

    fn installation_id(&self, http: &Http) -> Result<u64, Error> {
        let owner = match &self.installation {
            Installation::Id(id) => return Ok(*id),
            Installation::Owner(owner) => utf8_percent_encode(owner, NOT_IN_A_NAME),
        };
        let installation = match call(http, Method::GET, &format!("orgs/{owner}/installation")) {
            Err(error) if error.retry_after.is_none() => {
                call(http, Method::GET, &format!("users/{owner}/installation"))
            }
            outcome => outcome,
        };
        let id = installation.and_then(|it| it["id"].as_u64().ok_or_else(|| Fault::Login.because("it has no ID")));
        id.map_err(|error| error.about(format_args!("the installation for {owner}")))
    }

    /// A JSON Web Token. It is backdated, and short of GitHub's limit of ten minutes, as clocks differ.
    fn signed_claim(&self) -> Result<String, Error> {
        let unusable = || Fault::Login.because("the GitHub App's key is not an RSA key of 2048 bits or more, in PEM");
        let der = pem::parse(&self.private_key).map_err(|_| unusable())?.into_contents();
        let key = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).map_err(|_| unusable())?;
        let now = Timestamp::now().as_second();
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.id, "iat": now - 60, "exp": now + 240})];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).map_err(|_| unusable())?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

fn call(http: &Http, method: Method, path: &str) -> Result<Json, Error> {
    let answer = http.send(method.clone(), &below(&http.home, path), |request| {
        let request = request.header(ACCEPT, "application/vnd.github+json");
        if method == Method::POST { request.header(CONTENT_LENGTH, 0) } else { request }
    })?;
    let (status, pause) = (answer.status(), retry_after(answer.headers()));
    let content: Json =
        serde_json::from_slice(&body(answer, "an answer", MAX_RECORD_BYTES)?.whole()?).unwrap_or_default();
    if status.is_success() {
        return Ok(content);
    }
    let said = content["message"].as_str().map(|said| format!(": {}", http.access.quote(said))).unwrap_or_default();
    Err(fault_of(status).because(format_args!("the server answered {status}{said}")).with_retry_after(pause))
}
