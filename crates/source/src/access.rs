//! What it takes to be let in. None of it is `Debug`, so that it cannot reach a message.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::MASK;
use serde::Serialize;

use crate::{Error, Fault, Proxy, digest_of};

const LONGEST_QUOTE: usize = 300;

#[derive(Clone, Default, Serialize)]
pub struct Access {
    pub login: Option<Login>,
    /// Where to look if a registry wants a login and there is none.
    pub docker_configs: Vec<PathBuf>,
    /// Certificates in PEM, trusted besides the system's.
    pub authorities: String,
    /// A client's certificate and key in PEM.
    pub identity: String,
    pub ssh: Option<SshKey>,
    pub proxy: Option<Proxy>,
    /// Whether a registry is spoken to without TLS.
    pub plain_http: bool,
    /// Whether a registry that does not answer with TLS is spoken to without.
    pub may_fall_back: bool,
    /// Whether any server's certificate is accepted.
    pub skips_verification: bool,
    /// For all that is done with it. Without one, only silence is limited.
    #[serde(skip)]
    pub deadline: Option<Instant>,
}

#[derive(Clone, Serialize)]
pub enum Login {
    Password {
        user: String,
        password: String,
    },
    Bearer(String),
    /// Exchanged for a token by OAuth 2.
    RefreshToken(String),
    /// Shown to a registry itself, and not to its token service.
    RegistryToken(String),
}

#[derive(Clone, Serialize)]
pub struct SshKey {
    pub private_key: String,
    pub passphrase: Option<String>,
    pub known_hosts: String,
}

impl Login {
    /// The value of an `Authorization` header.
    pub(crate) fn header(&self) -> String {
        match self {
            Self::Password { user, password } => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
            }
            Self::Bearer(token) | Self::RefreshToken(token) | Self::RegistryToken(token) => {
                format!("Bearer {}", token.trim())
            }
        }
    }

    pub(crate) fn secret(&self) -> &str {
        match self {
            // Git hosts take a token in the place of the user.
            Self::Password { user, password } if password.is_empty() => user,
            Self::Password { password, .. } => password,
            Self::Bearer(token) | Self::RefreshToken(token) | Self::RegistryToken(token) => token,
        }
    }
}

impl Access {
    /// Equal for those who may see the same.
    pub fn digest(&self) -> String {
        digest_of(&serde_json::to_vec(self).unwrap_or_default())
    }

    /// For a host that the credentials are not meant for.
    pub(crate) fn anonymous(&self) -> Self {
        let Self { skips_verification, deadline, .. } = *self;
        let (authorities, proxy) = (self.authorities.clone(), self.proxy.clone());
        Self { authorities, proxy, skips_verification, deadline, ..Self::default() }
    }

    pub(crate) fn time_left(&self) -> Result<Option<Duration>, Error> {
        let left = self.deadline.map(|deadline| deadline.checked_duration_since(Instant::now()));
        left.map(|left| left.ok_or_else(timed_out)).transpose()
    }

    /// A server's own words, made fit for a message. It may have repeated what it was sent.
    pub(crate) fn quote(&self, said: &str) -> String {
        let mut said = said.to_owned();
        for login in self.login.iter().chain(&self.proxy.as_ref().and_then(Proxy::login)) {
            let header = login.header();
            let secrets = [header.split_once(' ').unwrap_or_default().1, login.secret().trim()];
            said = secrets
                .iter()
                .filter(|secret| !secret.is_empty())
                .fold(said, |said, secret| said.replace(secret, MASK));
        }
        said.trim().chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(LONGEST_QUOTE).collect()
    }
}

pub(crate) fn timed_out() -> Error {
    Fault::Transfer.because("operation timed out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_echo_a_login_into_a_message() {
        let login = Login::Password { user: "u".into(), password: "hunter2".into() };
        let said = format!("bad\nlogin {} (hunter2)", login.header());
        let access = Access { login: Some(login), ..Access::default() };
        assert_eq!(access.quote(&said), format!("bad login Basic {MASK} ({MASK})"));
    }
}
