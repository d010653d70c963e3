//! The TLS settings of a client. The programs that we replace are written in Go, and users' certificates suit those.

mod verifier;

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
    /// The same, and those that one of these certificates, in PEM, vouches for. A system without authorities of its
    /// own gets Mozilla's.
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
    let key = PrivateKeyDer::from_pem_slice(&pair.key).map_err(|_| "the client key holds no key in PEM")?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|error| format!("the client key cannot be used: {error}"))?;
    // The usual call parses the certificate, and refuses X.509 version 1, which `openssl x509 -req` writes.
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}
