//! Signatures that were made with a key of the user's.

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};

use super::signatures::{Signature, Signed};
use crate::{Error, Fault};

/// Cosign 2 hashes with SHA-256 for every curve, and cosign 3 with the curve's own hash.
const ALGORITHMS: [&dyn VerificationAlgorithm; 7] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA256_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::RSA_PKCS1_2048_8192_SHA256,
    &signature::ED25519,
];

/// Each key, once for every algorithm that takes it.
pub(super) struct Keys(Vec<ParsedPublicKey>);

impl Keys {
    pub fn read(keys: &[String]) -> Result<Self, Error> {
        let mut parsed = Vec::new();
        for key in keys {
            let (der, count) = (pem::parse(key).map(pem::Pem::into_contents).unwrap_or_default(), parsed.len());
            parsed.extend(ALGORITHMS.into_iter().filter_map(|algorithm| ParsedPublicKey::new(algorithm, &der).ok()));
            if parsed.len() == count {
                return Err(Fault::Content.because("a key is not a public ECDSA, RSA or Ed25519 key in PEM"));
            }
        }
        Ok(Self(parsed))
    }

    pub fn verify(&self, signature: &Signature, digest: &str) -> Result<(), String> {
        let Signed { message, signature } = signature.for_digest(digest)?;
        let is_made = self.0.iter().any(|key| key.verify_sig(&message, &signature).is_ok());
        if is_made { Ok(()) } else { Err("it was made with another key".into()) }
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    /// The cosign that the other tests run signs only in Ed25519's prehashed form.
    #[test]
    fn a_plain_ed25519_signature_is_verified() {
        let [ours, theirs] = [(); 2].map(|()| Ed25519KeyPair::generate().unwrap());
        let public = pem::Pem::new("PUBLIC KEY", ours.public_key().as_der().unwrap().as_ref());
        let keys = Keys::read(&[pem::encode(&public)]).unwrap();
        let payload = br#"{"critical": {"image": {"docker-manifest-digest": "sha256:a"}}}"#;
        let verdicts = [ours, theirs].map(|key| {
            let annotation =
                ("dev.cosignproject.cosign/signature".to_owned(), BASE64_STANDARD.encode(key.sign(payload)));
            keys.verify(&Signature::Simple { payload: payload.to_vec(), annotations: [annotation].into() }, "sha256:a")
                .is_ok()
        });
        assert_eq!(verdicts, [true, false]);
    }
}
