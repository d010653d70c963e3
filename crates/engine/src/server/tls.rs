//! The certificate of the metrics server: a mounted one, which may be renewed at any time, or a self-signed one.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::{ServeError, ServerSettings};

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

pub(super) struct Tls {
    acceptor: TlsAcceptor,
    http2: bool,
    folder: Option<PathBuf>,
    loaded: Option<SystemTime>,
}

impl Tls {
    pub(super) fn new(settings: &ServerSettings) -> Result<Self, ServeError> {
        let (folder, http2) = (settings.metrics_cert_dir.clone(), settings.enable_http2);
        let loaded = folder.as_deref().and_then(modified);
        let identity = folder.as_deref().filter(|_| loaded.is_some()).map_or_else(self_signed, mounted);
        match identity.and_then(|identity| acceptor_for(identity, http2)) {
            Ok(acceptor) => Ok(Self { acceptor, http2, folder, loaded }),
            Err(cause) => Err(ServeError::Certificate(cause.to_string())),
        }
    }

    pub(super) fn acceptor(&mut self) -> TlsAcceptor {
        if let Some(folder) = &self.folder
            && let Some(time) = modified(folder).filter(|time| Some(*time) != self.loaded)
        {
            self.loaded = Some(time);
            match mounted(folder).and_then(|identity| acceptor_for(identity, self.http2)) {
                Ok(renewed) => self.acceptor = renewed,
                Err(error) => tracing::warn!(%error, "keeping the previous certificate for metrics"),
            }
        }
        self.acceptor.clone()
    }
}

fn modified(folder: &Path) -> Option<SystemTime> {
    let of = |file| folder.join(file).metadata().ok()?.modified().ok();
    Some(of("tls.crt")?.max(of("tls.key")?))
}

fn mounted(folder: &Path) -> Result<Identity, Box<dyn Error>> {
    let (chain, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    let certificates = CertificateDer::pem_file_iter(&chain).and_then(Iterator::collect);
    Ok((
        certificates.map_err(|cause| format!("{}: {cause}", chain.display()))?,
        PrivateKeyDer::from_pem_file(&key).map_err(|_| format!("{} holds no readable key", key.display()))?,
    ))
}

fn self_signed() -> Result<Identity, Box<dyn Error>> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    Ok((vec![made.cert.der().clone()], PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into())))
}

fn acceptor_for((chain, key): Identity, http2: bool) -> Result<TlsAcceptor, Box<dyn Error>> {
    let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    config.alpn_protocols = http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
    Ok(TlsAcceptor::from(Arc::new(config)))
}
