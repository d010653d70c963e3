//! Verifies the signatures that cosign stores beside an artifact in a registry.

mod keys;
mod signatures;

use serde::Serialize;

use crate::oci::Session;
use crate::{Error, Fault};

/// Whose signature is accepted.
#[derive(Serialize)]
pub enum Trust {
    /// Public keys in PEM. As in Flux, no transparency log is consulted.
    Keys(Vec<String>),
}

impl Trust {
    /// Succeeds if one signature for the manifest with this digest is trusted.
    pub fn verify(&self, session: &mut Session, digest: &str) -> Result<(), Error> {
        let check = match self {
            Self::Keys(keys) => keys::Keys::read(keys)?,
        };
        let mut refusal = None;
        let is_trusted = signatures::any(session, digest, |signature| {
            let verdict = check.verify(&signature, digest);
            verdict.map_err(|cause| refusal = Some(cause)).is_ok()
        })?;
        match refusal {
            _ if is_trusted => Ok(()),
            Some(cause) => Err(Fault::Content.because(format_args!("no signature of {digest} is trusted: {cause}"))),
            None => Err(Fault::Content.because(format_args!("{digest} is not signed"))),
        }
    }
}
