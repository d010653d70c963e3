//! The TLS settings of a client. The programs that we replace are written in Go, and users' certificates suit those.

mod verifier;

use std::net::IpAddr;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use self::verifier::Verifier;

/// Which servers are accepted.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// Those that the system's authorities vouch for.
    System,
    /// The same, and those that one of these certificates, in PEM, vouches for. If that makes no authority at all,
    /// Mozilla's count.
    PublicAnd(&'a [u8]),
    /// Those that one of these certificates, in PEM, vouches for. An empty text accepts none.
    Only(&'a [u8]),
    Anybody,
}

/// A client certificate and its key, both in PEM.
#[derive(Clone, PartialEq)]
pub struct KeyPair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// The error quotes nothing of a certificate or key.
pub fn client_config(trust: Trust, pair: Option<&KeyPair>) -> Result<ClientConfig, String> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier::new(trust, &provider)?));
    let Some(pair) = pair else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(&pair.certificate);
    if chain.is_empty() {
        return Err("the client certificate holds no certificate in PEM".into());
    }
    let key =
        PrivateKeyDer::from_pem_slice(without_bom(&pair.key)).map_err(|_| "the client key holds no key in PEM")?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|error| format!("the client key cannot be used: {error}"))?;
    // The usual call parses the certificate, and refuses X.509 version 1, which `openssl x509 -req` writes.
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(without_bom(pem)).flatten().collect()
}

/// The PEM reader would pass over the block that follows one.
fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// Whether a URL's host is this machine, so that what is sent there without a proxy crosses no network.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_own_name_and_addresses_are_loopback() {
        for host in ["localhost", "LocalHost", "127.0.0.1", "127.1.2.3", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "localhost.test", "127.0.0.1.test", "192.0.2.1", "[::ffff:192.0.2.1]", "[::127.0.0.1]"] {
            assert!(!is_loopback(host), "{host}");
        }
    }

    #[test]
    fn a_certificate_and_a_key_may_have_a_bom_and_crlf() {
        let made = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
        let saved = |pem: String| format!("\u{feff}{}", pem.replace('\n', "\r\n")).into_bytes();
        let pair = KeyPair { certificate: saved(made.cert.pem()), key: saved(made.signing_key.serialize_pem()) };
        let config = client_config(Trust::Only(&pair.certificate), Some(&pair)).unwrap();
        assert!(config.client_auth_cert_resolver.has_certs());
    }
}
