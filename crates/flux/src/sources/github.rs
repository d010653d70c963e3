//! The tokens of GitHub Apps, which sources with the same Secret share.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use opwright_cluster::lock;
use opwright_source::git::{AppToken, GitHubApp, Installation};
use opwright_source::{Access, Login};

use super::credentials::Secret;
use super::spec::{FETCH_FAILED, Failure};
use super::work::Work;

pub(super) const APP_ID: &str = "githubAppID";
const INSTALLATION_ID: &str = "githubAppInstallationID";
const OWNER: &str = "githubAppInstallationOwner";
const PRIVATE_KEY: &str = "githubAppPrivateKey";

pub(super) fn misconfigured(message: &str) -> Failure {
    Failure::new(FETCH_FAILED, "InvalidProviderConfiguration", message)
}

pub(super) struct AppLogin {
    app: GitHubApp,
    /// Locked while a token is asked for.
    token: Arc<Mutex<Option<AppToken>>>,
}

impl AppLogin {
    pub fn new(secret: &Secret, access: &Access, work: &Work) -> Result<Self, Failure> {
        let lacks = |what: &str| misconfigured(&secret.lacks(what).message);
        let field = |key: &str| secret.line(key).ok_or_else(|| lacks(&format!("the key {key}")));
        let (id, private_key) = (field(APP_ID)?, field(PRIVATE_KEY)?);
        let installation = match (secret.line(INSTALLATION_ID), secret.line(OWNER)) {
            (Some(id), None) => {
                Installation::Id(id.parse().map_err(|_| lacks(&format!("a number in {INSTALLATION_ID}")))?)
            }
            (None, Some(owner)) => Installation::Owner(owner),
            _ => return Err(lacks(&format!("exactly one of the keys {INSTALLATION_ID} and {OWNER}"))),
        };
        let app = GitHubApp { id, installation, private_key, api_url: secret.line("githubAppBaseURL") };
        let token = work.once(("token", &app, access.digest()), || Ok::<_, Failure>(Arc::default()))?;
        Ok(Self { app, token })
    }

    pub fn login(&self, access: &Access) -> Result<Login, Failure> {
        let mut known = lock(&self.token);
        let token = match known.take().filter(|token| Instant::now() < token.renew_at) {
            Some(token) => token,
            None => self.app.token(access).map_err(|error| Failure::of(FETCH_FAILED, "AuthenticationFailed", error))?,
        };
        Ok(known.insert(token).login.clone())
    }

    /// For a token that was refused, as it may have been revoked.
    pub fn forget(&self) {
        *lock(&self.token) = None;
    }
}
