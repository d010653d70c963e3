//! Private keys, in the PEM forms that Sprig writes: PKCS #1 for RSA, SEC 1 for ECDSA, PKCS #8 for Ed25519.

use num_bigint::BigUint;
use rcgen::KeyPair;
use yasna::Tag;

use crate::Fault;
use crate::functions::random;

/// DSA's domain parameters are public and meant to be shared. Finding new ones for each key would take seconds.
const DSA_PARAMETERS: &str = include_str!("dsa-parameters.pem");
const ED25519_PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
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
    pub(super) fn work(self) -> u32 {
        match self {
            Algorithm::Rsa4096 => 8,
            Algorithm::Rsa2048 | Algorithm::Dsa => 1,
            Algorithm::Ecdsa | Algorithm::Ed25519 => 0,
        }
    }

    /// A stand-in is an ECDSA key, which takes no time.
    pub(super) fn generate(self, stands_in: bool) -> Result<String, Fault> {
        let rsa = |bits| Some(encode_pem("RSA PRIVATE KEY", &super::rsa::generate(bits)?));
        let generated = match if stands_in { Algorithm::Ecdsa } else { self } {
            Algorithm::Rsa2048 => rsa(2048),
            Algorithm::Rsa4096 => rsa(4096),
            Algorithm::Ecdsa => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .ok()
                .and_then(|key| pkcs8_to_pem(key.serialized_der())),
            Algorithm::Ed25519 => {
                Some(encode_pem("PRIVATE KEY", &[ED25519_PKCS8_PREFIX, &random::bytes(32)?].concat()))
            }
            Algorithm::Dsa => generate_dsa(&random::bytes(48)?),
        };
        generated.ok_or_else(|| Fault::invalid("cannot generate the key"))
    }
}

pub(super) fn encode_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// The members of a DER sequence, still encoded.
fn members(der: &[u8]) -> Option<Vec<Vec<u8>>> {
    yasna::parse_der(der, |reader| reader.collect_sequence_of(|member| member.read_der())).ok()
}

fn sequence(members: &[&[u8]]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| members.iter().for_each(|member| writer.next().write_der(member)))
    })
}

fn generate_dsa(random: &[u8]) -> Option<String> {
    let parameters = members(pem::parse(DSA_PARAMETERS).ok()?.contents())?;
    let [modulus, order, generator] = parameters.as_slice() else { return None };
    let number =
        |der: &[u8]| Some(BigUint::from_bytes_be(&yasna::parse_der(der, |reader| reader.read_bigint_bytes()).ok()?.0));
    let secret = BigUint::from_bytes_be(random) % (number(order)? - 1u8) + 1u8;
    let public = number(generator)?.modpow(&secret, &number(modulus)?);
    let [version, public, secret] = [BigUint::ZERO, public, secret]
        .map(|number| yasna::construct_der(|writer| writer.write_bigint_bytes(&number.to_bytes_be(), true)));
    Some(encode_pem("DSA PRIVATE KEY", &sequence(&[&version, modulus, order, generator, &public, &secret])))
}

/// Unwraps an RSA or ECDSA key. Any other stays in PKCS #8.
fn pkcs8_to_pem(der: &[u8]) -> Option<String> {
    const DER_NULL: &[u8] = b"\x05\x00";
    let [_version, algorithm, key, ..] = &members(der)?[..] else { return None };
    let key = yasna::parse_der(key, |reader| reader.read_bytes()).ok()?;
    match members(algorithm)?.get(1) {
        Some(parameter) if parameter == DER_NULL => Some(encode_pem("RSA PRIVATE KEY", &key)),
        Some(curve) => {
            let curve =
                yasna::construct_der(|writer| writer.write_tagged(Tag::context(0), |writer| writer.write_der(curve)));
            let inner = members(&key)?;
            let mut parts: Vec<&[u8]> = inner.iter().map(Vec::as_slice).filter(|part| *part != curve).collect();
            parts.insert(parts.len().min(2), &curve);
            Some(encode_pem("EC PRIVATE KEY", &sequence(&parts)))
        }
        None => Some(encode_pem("PRIVATE KEY", der)),
    }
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
    pem::parse(text).is_ok_and(|block| {
        let least_members = match block.tag() {
            "RSA PRIVATE KEY" => 9,
            "DSA PRIVATE KEY" => 6,
            "PRIVATE KEY" | "EC PRIVATE KEY" => 3,
            _ => return false,
        };
        members(block.contents()).is_some_and(|members| members.len() >= least_members)
    })
}
