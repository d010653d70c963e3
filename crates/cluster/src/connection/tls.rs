//! Whom we take for the server, and the certificate that we show it.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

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

/// A client certificate and its key, both in PEM.
#[derive(Clone, PartialEq)]
pub(super) struct KeyPair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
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
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let builder = match &self.authorities {
            Some(pem) => {
                let (pem, mut roots) = (pem.read()?, RootCertStore::empty());
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
                if roots.is_empty() && !pem.is_empty() {
                    return Err("the certificate authority holds no certificate in PEM".into());
                }
                builder.with_root_certificates(roots)
            }
            None if self.is_insecure => {
                let verifier = AnyServer(provider.signature_verification_algorithms);
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            None => builder.with_platform_verifier().map_err(|error| error.to_string())?,
        };
        let Some(pair) = pair else { return Ok(builder.with_no_client_auth()) };
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&pair.certificate).flatten().collect();
        if chain.is_empty() {
            return Err("the client certificate holds no certificate in PEM".into());
        }
        let key = PrivateKeyDer::from_pem_slice(&pair.key).map_err(|_| "the client key holds no key in PEM")?;
        let key = provider.key_provider.load_private_key(key);
        let key = key.map_err(|error| format!("the client key cannot be used: {error}"))?;
        // The usual call parses the certificate, and refuses X.509 version 1, which `openssl x509 -req` writes.
        Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)))))
    }
}

/// For `insecure-skip-tls-verify`.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
