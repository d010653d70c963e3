//! Private keys, in the PEM forms that Sprig writes: PKCS #1 for RSA, SEC 1 for ECDSA, PKCS #8 for Ed25519.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING, EcdsaKeyPair,
    Ed25519KeyPair,
};
use num_bigint::BigUint;
use pkcs1::RsaPrivateKeyRef;
use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::asn1::UintRef;
use pkcs8::der::{Decode, Encode};
use rcgen::KeyPair;
use sec1::EcPrivateKey;

use crate::Fault;
use crate::chance::Chance;

/// DSA's domain parameters are public and meant to be shared. Finding new ones for each key would take seconds.
const DSA_PARAMETERS: &str = include_str!("dsa-parameters.pem");

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithm {
    Rsa2048,
    Rsa4096,
    Dsa,
    Ecdsa,
    Ed25519,
}

impl Algorithm {
    pub(super) fn named(name: &[u8]) -> Option<Algorithm> {
        match name {
            b"" | b"rsa" => Some(Algorithm::Rsa4096),
            b"dsa" => Some(Algorithm::Dsa),
            b"ecdsa" => Some(Algorithm::Ecdsa),
            b"ed25519" => Some(Algorithm::Ed25519),
            _ => None,
        }
    }

    /// Its share of the key limit.
    pub(crate) fn work(self) -> u32 {
        match self {
            Algorithm::Rsa4096 => 8,
            Algorithm::Rsa2048 | Algorithm::Dsa => 1,
            Algorithm::Ecdsa | Algorithm::Ed25519 => 0,
        }
    }

    /// A stand-in is an ECDSA key, which takes no time. Only Ed25519 has keys and signatures that a seed can decide.
    pub(crate) fn generate(self, chance: &mut Chance) -> Result<String, Fault> {
        if let Some(ready) = chance.rehearsal.filter(|_| !chance.is_seeded()).and_then(|it| it.key(self)) {
            return Ok(ready);
        }
        let generated = match if chance.stands_in { Algorithm::Ecdsa } else { self } {
            _ if chance.is_seeded() => {
                let key = Ed25519KeyPair::from_seed_unchecked(&chance.bytes(32)?).ok();
                key.and_then(|key| key.to_pkcs8v1().ok()).map(|der| encode_pem("PRIVATE KEY", der.as_ref()))
            }
            Algorithm::Rsa2048 => generate_rsa(KeySize::Rsa2048),
            Algorithm::Rsa4096 => generate_rsa(KeySize::Rsa4096),
            Algorithm::Ecdsa => {
                EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).ok().as_ref().and_then(sec1_pem)
            }
            Algorithm::Ed25519 => {
                let key = Ed25519KeyPair::generate().and_then(|key| key.to_pkcs8v1());
                key.ok().map(|der| encode_pem("PRIVATE KEY", der.as_ref()))
            }
            Algorithm::Dsa => generate_dsa(&chance.bytes(48)?),
        };
        generated.ok_or_else(|| Fault::invalid("cannot generate the key"))
    }
}

pub(super) fn encode_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

fn generate_rsa(size: KeySize) -> Option<String> {
    pkcs1_pem(rsa::KeyPair::generate(size).ok()?.as_der().ok()?.as_ref())
}

/// Reads a sequence of exactly `N` integers, which is how OpenSSL writes DSA's keys and parameters.
fn integers<const N: usize>(der: &[u8]) -> Option<[UintRef<'_>; N]> {
    Vec::<UintRef>::from_der(der).ok()?.try_into().ok()
}

/// The key is a version, the three domain parameters, the public value and the secret.
fn generate_dsa(random: &[u8]) -> Option<String> {
    let parameters = pem::parse(DSA_PARAMETERS).ok()?;
    let [modulus, order, generator] = integers(parameters.contents())?;
    let number = |integer: UintRef| BigUint::from_bytes_be(integer.as_bytes());
    let secret = BigUint::from_bytes_be(random) % (number(order) - 1u8) + 1u8;
    let public = number(generator).modpow(&secret, &number(modulus)).to_bytes_be();
    let secret = secret.to_bytes_be();
    let integer = |bytes| UintRef::new(bytes).ok();
    let key = vec![integer(&[0])?, modulus, order, generator, integer(&public)?, integer(&secret)?];
    Some(encode_pem("DSA PRIVATE KEY", &key.to_der().ok()?))
}

/// AWS-LC writes an RSA key only as PKCS #8, which wraps the key in PKCS #1.
fn pkcs1_pem(pkcs8: &[u8]) -> Option<String> {
    let wrapper = PrivateKeyInfoRef::from_der(pkcs8).ok()?;
    Some(encode_pem("RSA PRIVATE KEY", wrapper.private_key.as_bytes()))
}

fn sec1_pem(key: &EcdsaKeyPair) -> Option<String> {
    Some(encode_pem("EC PRIVATE KEY", key.private_key().as_der().ok()?.as_ref()))
}

/// Unwraps an RSA or ECDSA key. Any other stays in PKCS #8.
fn pkcs8_to_pem(der: &[u8]) -> Option<String> {
    let curves = [&ECDSA_P256_SHA256_ASN1_SIGNING, &ECDSA_P384_SHA384_ASN1_SIGNING, &ECDSA_P521_SHA512_ASN1_SIGNING];
    if let Some(key) = curves.into_iter().find_map(|curve| EcdsaKeyPair::from_pkcs8(curve, der).ok()) {
        return sec1_pem(&key);
    }
    if rsa::KeyPair::from_pkcs8(der).is_ok() { pkcs1_pem(der) } else { Some(encode_pem("PRIVATE KEY", der)) }
}

/// The first PEM block's key, and the block as Sprig would write it.
pub(super) fn parse(text: &[u8]) -> Result<(KeyPair, String), Fault> {
    let block = pem::parse(text).map_err(|_| Fault::invalid("error parsing private key: no PEM data in input"))?;
    let pair = KeyPair::try_from(block.contents()).ok();
    let pem = match block.tag() {
        "PRIVATE KEY" => pkcs8_to_pem(block.contents()),
        "RSA PRIVATE KEY" | "EC PRIVATE KEY" => Some(encode_pem(block.tag(), block.contents())),
        _ => None,
    };
    pair.zip(pem)
        .ok_or_else(|| Fault::invalid("error parsing private key: expected RSA of 2048 bits or more, ECDSA or Ed25519"))
}

/// Whether the text holds a private key, even one that cannot sign a certificate here.
pub(super) fn is_key(text: &[u8]) -> bool {
    let Ok(block) = pem::parse(text) else { return false };
    let der = block.contents();
    match block.tag() {
        "RSA PRIVATE KEY" => RsaPrivateKeyRef::from_der(der).is_ok(),
        "DSA PRIVATE KEY" => integers::<6>(der).is_some(),
        // Go cannot read SEC 1 without the curve.
        "EC PRIVATE KEY" => EcPrivateKey::from_der(der).is_ok_and(|key| key.parameters.is_some()),
        "PRIVATE KEY" => PrivateKeyInfoRef::from_der(der).is_ok(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rsa_keys_differ_and_have_their_full_length() {
        let keys = [Algorithm::Rsa2048, Algorithm::Rsa2048, Algorithm::Rsa4096]
            .map(|size| size.generate(&mut Chance::default()).unwrap());

        let bits = |key: &String| {
            8 * rsa::KeyPair::from_der(pem::parse(key).unwrap().contents()).unwrap().public_modulus_len()
        };
        assert_eq!(keys.each_ref().map(bits), [2048, 2048, 4096]);
        assert_ne!(keys[0], keys[1]);
    }

    #[test]
    fn a_key_given_as_pkcs8_comes_back_in_sprigs_form() {
        for (algorithm, label) in [
            (&rcgen::PKCS_RSA_SHA256, "RSA PRIVATE KEY"),
            (&rcgen::PKCS_ECDSA_P256_SHA256, "EC PRIVATE KEY"),
            (&rcgen::PKCS_ECDSA_P384_SHA384, "EC PRIVATE KEY"),
            (&rcgen::PKCS_ED25519, "PRIVATE KEY"),
        ] {
            let given = KeyPair::generate_for(algorithm).unwrap();

            let (_, written) = parse(given.serialize_pem().as_bytes()).unwrap();

            let block = pem::parse(&written).unwrap();
            assert_eq!(block.tag(), label);
            assert_eq!(parse(written.as_bytes()).unwrap().0.public_key_raw(), given.public_key_raw());
            if label == "EC PRIVATE KEY" {
                // Go cannot read SEC 1 without the curve.
                let key = EcPrivateKey::from_der(block.contents()).unwrap();
                assert!(key.parameters.is_some() && key.public_key.is_some());
            }
        }
    }

    #[test]
    fn a_key_is_recognised_only_whole_and_under_its_own_label() {
        let keys = [Algorithm::Rsa2048, Algorithm::Dsa, Algorithm::Ecdsa, Algorithm::Ed25519]
            .map(|algorithm| pem::parse(algorithm.generate(&mut Chance::default()).unwrap()).unwrap());

        for key in &keys {
            for label in keys.iter().map(pem::Pem::tag) {
                assert_eq!(is_key(encode_pem(label, key.contents()).as_bytes()), label == key.tag(), "{label}");
            }
            assert!(!is_key(encode_pem(key.tag(), &key.contents()[..40]).as_bytes()));
        }
    }

    #[test]
    fn a_dsa_keys_public_value_follows_from_its_secret() {
        let block = pem::parse(Algorithm::Dsa.generate(&mut Chance::default()).unwrap()).unwrap();

        let [version, modulus, order, generator, public, secret] =
            integers(block.contents()).unwrap().map(|number| BigUint::from_bytes_be(number.as_bytes()));

        assert!(version == BigUint::ZERO && secret < order);
        assert_eq!(generator.modpow(&secret, &modulus), public);
    }
}
