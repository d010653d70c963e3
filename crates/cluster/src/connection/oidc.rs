//! The `oidc` auth provider: an ID token in the kubeconfig, which a refresh token renews.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full, Limited};
use jiff::Timestamp;
use opwright_manifest::text;
use serde_json::Value as Json;

use super::credentials::{Identity, authorization};
use super::kubeconfig::{Field, Kubeconfig};
use super::read_file;
use super::route::Route;
use super::tls::Trust;
use super::transport::pool;
use crate::error::innermost;
use crate::resource::Escaped;

/// A token is renewed this long before it expires, so that it does not expire on the way.
const MARGIN: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 1 << 20;

/// The tokens are read from the file each time, since kubectl renews them there too.
pub(super) struct Provider {
    kubeconfig: PathBuf,
    user: String,
    /// The latest tokens, while the file could not be written.
    unsaved: Option<Tokens>,
}

#[derive(Clone)]
struct Tokens {
    id: String,
    refresh: String,
}

impl Provider {
    pub fn new(kubeconfig: &Path, user: &str) -> Self {
        Self { kubeconfig: kubeconfig.to_owned(), user: user.to_owned(), unsaved: None }
    }

    /// `refused` is what the server would not take, though it had not expired.
    pub async fn identity(&mut self, refused: Option<&Identity>) -> Result<Identity, String> {
        let file = Kubeconfig::read([&self.kubeconfig])?;
        let user = file.entry("users", &self.user)?;
        let user = user.ok_or_else(|| format!("{} no longer has the user {}", self.kubeconfig.display(), self.user))?;
        let config = user.get("auth-provider").get("config");
        let stored =
            Tokens { id: config.get("id-token").text()?.into(), refresh: config.get("refresh-token").text()?.into() };
        let tokens = self.unsaved.clone().unwrap_or(stored);
        let current = identity_of(&tokens.id).filter(|identity| !identity.has_expired());
        if let Some(identity) = current.filter(|it| refused.is_none_or(|bad| bad.authorization != it.authorization)) {
            return Ok(identity);
        }
        if tokens.refresh.is_empty() {
            return Err(config.error("has no id-token that is still good, and no refresh-token"));
        }
        let tokens = refresh(config, tokens.refresh).await?;
        // An issuer may take each refresh token only once, so kubectl needs the new one too.
        let saved = self.save(&tokens).inspect_err(|error| tracing::warn!(%error, "cannot store the renewed token"));
        self.unsaved = saved.is_err().then(|| tokens.clone());
        identity_of(&tokens.id).ok_or_else(|| "the OIDC issuer gave an id_token that is no JSON Web Token".into())
    }

    fn save(&self, tokens: &Tokens) -> Result<(), tower::BoxError> {
        let path = self.kubeconfig.canonicalize()?;
        let mut whole = opwright_yaml::to_json(&opwright_yaml::decode(&read_file(&path)?)?)?;
        let mut users = whole.get_mut("users").and_then(Json::as_array_mut).into_iter().flatten();
        let config =
            users.find(|it| it["name"] == *self.user).and_then(|it| it.pointer_mut("/user/auth-provider/config"));
        let config = config.and_then(Json::as_object_mut).ok_or("the user is gone from the kubeconfig")?;
        config.insert("id-token".into(), tokens.id.as_str().into());
        config.insert("refresh-token".into(), tokens.refresh.as_str().into());
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(opwright_yaml::from_json(&whole).as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(&path).map(drop)?)
    }
}

/// The API server checks the token. We read only when it expires.
fn identity_of(token: &str) -> Option<Identity> {
    let claims: Json = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    let expires = Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?.checked_sub(MARGIN).ok();
    Some(Identity { authorization: Some(authorization("Bearer", token).ok()?), pair: None, expires })
}

async fn refresh(config: Field<'_>, token: String) -> Result<Tokens, String> {
    let trust = Trust { authorities: config.pem("idp-certificate-authority")?, ..Trust::default() };
    let [issuer, client, secret] = ["idp-issuer-url", "client-id", "client-secret"].map(|key| config.get(key).text());
    let (issuer, client, secret) = (issuer?.trim_end_matches('/'), Escaped(client?), secret?);
    let failed = |cause| format!("the OIDC issuer {issuer} does not renew the token: {cause}");
    let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
    let discovered = ask(&trust, discovery, String::new()).await.map_err(failed)?;
    let post = || {
        Request::post(text(&discovered["token_endpoint"]))
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
    };
    let form = format!("grant_type=refresh_token&refresh_token={}", Escaped(&token));
    let login = authorization("Basic", &BASE64_STANDARD.encode(format!("{client}:{}", Escaped(secret))))?;
    // Issuers differ in whether they want the client's login in a header or in the form.
    let answer = match ask(&trust, post().header(header::AUTHORIZATION, login), form.clone()).await {
        Ok(answer) => answer,
        Err(_) => {
            let secret = if secret.is_empty() { String::new() } else { format!("&client_secret={}", Escaped(secret)) };
            ask(&trust, post(), format!("{form}&client_id={client}{secret}")).await.map_err(failed)?
        }
    };
    let refresh = answer["refresh_token"].as_str().filter(|new| !new.is_empty()).map_or(token, String::from);
    Ok(Tokens { id: text(&answer["id_token"]).to_owned(), refresh })
}

async fn ask(trust: &Trust, request: http::request::Builder, body: String) -> Result<Json, String> {
    let request = request.body(Full::new(Bytes::from(body))).map_err(|error| error.to_string())?;
    let is_tls = request.uri().scheme_str() == Some("https");
    if !is_tls && !request.uri().host().is_some_and(opwright_tls::is_loopback) {
        return Err("its URLs must start with https://".into());
    }
    let pool = pool(&Route::from_environment(request.uri())?, is_tls.then_some(trust), None)?;
    let (head, body) = pool.request(request).await.map_err(|error| innermost(&error).to_string())?.into_parts();
    let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(|error| error.to_string())?.to_bytes();
    let answer: Json = serde_json::from_slice(&body).unwrap_or_default();
    if head.status.is_success() { Ok(answer) } else { Err(format!("{} {}", head.status, text(&answer["error"]))) }
}
