//! Whom we take for the server, and the certificate that we show it.

use std::path::PathBuf;

pub(super) use opwright_tls::KeyPair;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use super::read_file;

/// Certificates or a key. A file is read anew each time, as it may have been rotated.
#[derive(Clone)]
pub(super) enum Pem {
    Data(Vec<u8>),
    File(PathBuf),
}

impl Pem {
    pub fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Data(data) => Ok(data.clone()),
            Self::File(path) => read_file(path),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Trust {
    /// None stands for those of the system.
    pub authorities: Option<Pem>,
    pub is_insecure: bool,
    /// Takes the place of the URL's host.
    pub server_name: Option<ServerName<'static>>,
}

impl Trust {
    /// Accepts no server. It suits a connection without TLS, which must not need the system's certificates.
    pub fn nobody() -> Self {
        Self { authorities: Some(Pem::Data(Vec::new())), ..Self::default() }
    }

    pub fn config(&self, pair: Option<&KeyPair>) -> Result<ClientConfig, String> {
        let authorities = self.authorities.as_ref().map(Pem::read).transpose()?;
        let trust = match &authorities {
            Some(pem) => opwright_tls::Trust::Only(pem),
            None if self.is_insecure => opwright_tls::Trust::Anybody,
            None => opwright_tls::Trust::System,
        };
        opwright_tls::client_config(trust, pair)
    }
}
