//! `spec.verify` of an OCIRepository or a HelmChart.

use opwright_source::Error;
use opwright_source::cosign::{Identity, Trust};
use serde::Deserialize;

use super::spec::{Failure, Named, SOURCE_VERIFIED};
use super::work::Work;

const ROOT_KEY: &str = "trusted_root.json";
const REASON: &str = "VerificationError";

/// Any other key is refused, since a misspelt one could widen what is trusted.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Verify {
    provider: String,
    secret_ref: Option<Named>,
    /// As in Flux, these have no effect beside a key.
    #[serde(rename = "matchOIDCIdentity")]
    identities: Vec<Identity>,
    trusted_root_secret_ref: Option<Named>,
}

pub(super) fn not_verified(error: Error) -> Failure {
    Failure::of(SOURCE_VERIFIED, REASON, error.about("cannot verify the signature"))
}

/// For a source that was given `verify` and cannot act on it.
pub(super) fn suspended_unverified() -> Failure {
    Failure::new(SOURCE_VERIFIED, REASON, "the source is suspended, and its artifact has not been verified; resume it")
        .stalling()
}

impl Verify {
    pub fn check(&self) -> Result<(), Failure> {
        match self.provider.as_str() {
            "" | "cosign" if self.secret_ref.is_some() || self.trusted_root_secret_ref.is_some() => Ok(()),
            "" | "cosign" => Err(Failure::unsupported("spec.verify without a secretRef or a trustedRootSecretRef")),
            other => Err(Failure::unsupported(&format!("spec.verify.provider: {other}"))),
        }
    }

    pub fn trust(&self, work: &Work) -> Result<Trust, Failure> {
        let read = || {
            let secret = work.secret(self.secret_ref.as_ref().or(self.trusted_root_secret_ref.as_ref()))?;
            let secret = secret.ok_or_else(|| Failure::invalid("spec.verify names no Secret"))?;
            if self.secret_ref.is_none() {
                let trusted_root = secret.line(ROOT_KEY).ok_or_else(|| secret.lacks(&format!("the key {ROOT_KEY}")))?;
                return Ok(Trust::Keyless { trusted_root, identities: self.identities.clone() });
            }
            let keys = secret.all_ending_in(".pub");
            if keys.is_empty() { Err(secret.lacks("a key whose name ends in .pub")) } else { Ok(Trust::Keys(keys)) }
        };
        read().map_err(|failure| Failure { condition: SOURCE_VERIFIED, reason: REASON, ..failure })
    }
}
