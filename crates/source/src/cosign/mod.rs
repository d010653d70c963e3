//! Verifies the signatures that cosign stores beside an artifact in a registry.

mod keyless;
mod keys;
mod signatures;

use serde::Serialize;

use crate::oci::Session;
use crate::{Access, Error, Fault};
pub use keyless::Identity;
use keyless::Keyless;
use keys::Keys;
use signatures::Signature;

/// Whose signature is accepted.
#[derive(Serialize)]
pub enum Trust {
    /// Public keys in PEM. As in Flux, no transparency log is consulted.
    Keys(Vec<String>),
    /// Whoever one of these identities matches, on the word of the Sigstore instance in this `trusted_root.json`.
    Keyless { trusted_root: String, identities: Vec<Identity> },
}

impl Trust {
    /// Succeeds if one signature for the manifest with this digest is trusted.
    pub fn verify(&self, session: &mut Session, digest: &str) -> Result<(), Error> {
        match self {
            Self::Keys(keys) => {
                let keys = Keys::read(keys)?;
                find_trusted(session, digest, |signature| keys.verify(signature, digest))
            }
            Self::Keyless { trusted_root, identities } => {
                let keyless = Keyless::new(trusted_root, identities)?;
                find_trusted(session, digest, |signature| keyless.verify(signature, digest))
            }
        }
    }
}

fn find_trusted(
    session: &mut Session,
    digest: &str,
    check: impl Fn(&Signature) -> Result<(), String>,
) -> Result<(), Error> {
    let mut refusal = None;
    let is_trusted =
        signatures::any(session, digest, |signature| check(&signature).map_err(|cause| refusal = Some(cause)).is_ok())?;
    // The cause may quote the signature.
    match refusal.map(|cause| Access::default().quote(&cause)) {
        _ if is_trusted => Ok(()),
        Some(cause) => Err(Fault::Content.because(format_args!("no signature of {digest} is trusted: {cause}"))),
        None => Err(Fault::Content.because(format_args!("{digest} is not signed"))),
    }
}
