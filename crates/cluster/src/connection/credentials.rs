//! Where our identity comes from, and how long it lasts.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;

use super::exec::Plugin;
use super::oidc::Provider;
use super::read_file;
use super::tls::{KeyPair, Pem};

/// The kubelet replaces a pod's token well before it expires, and others rotate certificates likewise.
const READ_FILES_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Credentials {
    pub login: Login,
    /// A client certificate and its key.
    pub certificate: Option<(Pem, Pem)>,
}

pub(super) enum Login {
    Anonymous,
    Fixed(HeaderValue),
    /// `fallback` serves while the file cannot be read.
    TokenFile {
        path: PathBuf,
        fallback: Option<HeaderValue>,
    },
    Exec(Plugin),
    Oidc(Provider),
}

/// What we show the server for a time.
#[derive(Clone, Default)]
pub(super) struct Identity {
    pub authorization: Option<HeaderValue>,
    pub pair: Option<KeyPair>,
    pub expires: Option<Timestamp>,
}

impl Identity {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.pair == other.pair
    }
}

impl Credentials {
    /// `previous` has expired, or the server has refused it.
    pub async fn fetch(&mut self, previous: Option<&Identity>) -> Result<Identity, String> {
        let soon = Some(Timestamp::now() + READ_FILES_AGAIN_AFTER);
        let mut identity = match &mut self.login {
            Login::Anonymous => Identity::default(),
            Login::Fixed(header) => Identity { authorization: Some(header.clone()), ..Identity::default() },
            Login::TokenFile { path, fallback } => {
                let read = read_file(path).and_then(|token| match String::from_utf8_lossy(&token).trim() {
                    "" => Err(format!("{} is empty", path.display())),
                    token => authorization("Bearer", token).map_err(|cause| format!("{} {cause}", path.display())),
                });
                let header = fallback.insert(read.or_else(|error| fallback.clone().ok_or(error))?);
                Identity { authorization: Some(header.clone()), pair: None, expires: soon }
            }
            Login::Exec(plugin) => plugin.run().await?,
            Login::Oidc(provider) => provider.identity(previous.filter(|it| !it.has_expired())).await?,
        };
        if let Some((certificate, key)) = &self.certificate {
            identity.pair = Some(KeyPair { certificate: certificate.read()?, key: key.read()? });
            identity.expires = identity.expires.into_iter().chain(soon).min();
        }
        Ok(identity)
    }
}

pub(super) fn authorization(scheme: &str, secret: &str) -> Result<HeaderValue, String> {
    let header = HeaderValue::try_from(format!("{scheme} {}", secret.trim()));
    let mut header = header.map_err(|_| "holds a line break or another character that a token cannot have")?;
    header.set_sensitive(true);
    Ok(header)
}
