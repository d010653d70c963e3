//! Signatures whose key a Sigstore instance has certified for somebody's login. No request is sent to that instance.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_manifest::text;
use opwright_template::Pattern;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Bundle, Sha256Hash};
use sigstore_verify::{VerificationPolicy, Verifier};

use super::signatures::Signature;
use crate::{Error, Fault, Json, digest_of};

/// Regular expressions that must be found in a certificate's claims. Any other key is refused, since a misspelt one
/// would match everybody.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
}

pub(super) struct Keyless {
    verifier: Verifier,
    /// Issuers and subjects. With none, any will do.
    identities: Vec<(Pattern, Pattern)>,
}

impl Keyless {
    pub fn new(trusted_root: &str, identities: &[Identity]) -> Result<Self, Error> {
        let unusable =
            |error: &dyn std::error::Error| Fault::Content.because(format_args!("the trusted root: {error}"));
        let root = TrustedRoot::from_json(trusted_root).map_err(|error| unusable(&error))?;
        let pattern = |text: &str| {
            Pattern::new(text)
                .map_err(|_| Fault::Reference.because(format_args!("{text:?} is not a regular expression")))
        };
        let identities =
            identities.iter().map(|Identity { issuer, subject }| Ok((pattern(issuer)?, pattern(subject)?)));
        let identities = identities.collect::<Result<_, Error>>()?;
        Ok(Self { verifier: Verifier::new(&root).map_err(|error| unusable(&error))?, identities })
    }

    pub fn verify(&self, signature: &Signature, digest: &str) -> Result<(), String> {
        let signed = signature.for_digest(digest)?;
        let policy = VerificationPolicy::any_identity();
        let (bundle, subject, policy) = match signature {
            Signature::Bundle(bundle) => (bundle.clone(), digest.to_owned(), policy),
            // This form has no proof of inclusion, only the log's signed promise. That is still verified, as it is all
            // that dates the signature.
            Signature::Simple { payload, annotations } => {
                let subject = digest_of(payload);
                let bundle = as_bundle(annotations, &subject, &signed.signature);
                (bundle.ok_or("it has no certificate, or no entry in a log")?, subject, policy.skip_tlog_unsafe())
            }
        };
        let bundle = Bundle::from_json(&bundle.to_string()).map_err(|error| error.to_string())?;
        let subject = Sha256Hash::from_hex(subject.trim_start_matches("sha256:")).map_err(|error| error.to_string())?;
        let verified = self.verifier.verify(subject, &bundle, &policy).map_err(|error| error.to_string())?;

        let (issuer, signer) =
            (verified.issuer().unwrap_or_default(), verified.identity().map_or("", |it| it.as_str()));
        let matches = |(issuers, subjects): &(Pattern, Pattern)| {
            issuers.is_match(issuer) == Ok(true) && subjects.is_match(signer) == Ok(true)
        };
        match self.identities.is_empty() || self.identities.iter().any(matches) {
            true => Ok(()),
            false => Err(format!("it was made by {signer} of {issuer}")),
        }
    }
}

/// What cosign 2 keeps in annotations, as a bundle of the first version. `digest` is that of the signed payload.
fn as_bundle(annotations: &BTreeMap<String, String>, digest: &str, signature: &[u8]) -> Option<Json> {
    let certificate = pem::parse(annotations.get("dev.sigstore.cosign/certificate")?).ok()?;
    let logged: Json = serde_json::from_str(annotations.get("dev.sigstore.cosign/bundle")?).ok()?;
    let entry = &logged["Payload"];
    let from_hex = |hex: &str| Some(BASE64_STANDARD.encode(Sha256Hash::from_hex(hex).ok()?.as_bytes()));
    Some(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate.contents())}]},
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": {"keyId": from_hex(text(&entry["logID"]))?},
                "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": from_hex(digest.trim_start_matches("sha256:"))?},
            "signature": BASE64_STANDARD.encode(signature),
        },
    }))
}
