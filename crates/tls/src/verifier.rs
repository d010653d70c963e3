//! Judges a server's certificate. Chains and signatures are left to rustls.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::{Trust, certificates};

const NO_AUTHORITY: &str = "the certificate authority holds no certificate in PEM";

#[derive(Debug)]
pub(crate) struct Verifier {
    /// The certificates that the user gave. `openssl req -x509` makes one that is both an authority and the server's
    /// own, which Go accepts and rustls does not.
    given: Vec<CertificateDer<'static>>,
    /// Whether the same holds for the system's certificates, which `SSL_CERT_FILE` may name.
    trusts_system: bool,
    others: Others,
    algorithms: WebPkiSupportedAlgorithms,
}

/// What becomes of a certificate that is not among those given.
#[derive(Debug)]
enum Others {
    Refused,
    Verified(Arc<dyn ServerCertVerifier>),
    Accepted,
}

impl Verifier {
    pub fn new(trust: Trust, provider: &Arc<CryptoProvider>) -> Result<Self, String> {
        let given = if let Trust::Only(pem) | Trust::PublicAnd(pem) = trust { certificates(pem) } else { Vec::new() };
        let others = match trust {
            Trust::Only([]) => Others::Refused,
            Trust::Only(_) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(given.iter().cloned());
                let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
                Others::Verified(verifier.map_err(|_| NO_AUTHORITY)?)
            }
            Trust::System => {
                let verifier = rustls_platform_verifier::Verifier::new(provider.clone());
                Others::Verified(Arc::new(verifier.map_err(|error| error.to_string())?))
            }
            Trust::PublicAnd(pem) if given.is_empty() && !pem.trim_ascii().is_empty() => {
                return Err(NO_AUTHORITY.into());
            }
            Trust::PublicAnd(_) => {
                let with = |roots| rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider.clone());
                let verifier = with(given.clone()).or_else(|_| with([TLS_SERVER_ROOT_CERTS, &given].concat()));
                Others::Verified(Arc::new(verifier.map_err(|error| error.to_string())?))
            }
            Trust::Anybody => Others::Accepted,
        };
        let trusts_system = matches!(trust, Trust::System | Trust::PublicAnd(_));
        Ok(Self { given, trusts_system, others, algorithms: provider.signature_verification_algorithms })
    }
}

/// A certificate that is trusted by itself must still be current, and be for this server.
fn check_given(certificate: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    let fault = if now < parsed.validity().not_before.timestamp() {
        CertificateError::NotValidYet
    } else if now > parsed.validity().not_after.timestamp() {
        CertificateError::Expired
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth && !purposes.value.any) {
        CertificateError::InvalidPurpose
    } else {
        return Ok(());
    };
    Err(fault.into())
}

fn is_self_issued(certificate: &CertificateDer) -> bool {
    x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.subject() == parsed.issuer())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.given.contains(certificate) {
            return check_given(certificate, name, now).map(|()| ServerCertVerified::assertion());
        }
        let verdict = match &self.others {
            Others::Refused => Err(CertificateError::UnknownIssuer.into()),
            Others::Verified(verifier) => verifier.verify_server_cert(certificate, intermediates, name, ocsp, now),
            Others::Accepted => Ok(ServerCertVerified::assertion()),
        };
        match verdict {
            Ok(verified) => Ok(verified),
            // They are read only now, so that no client holds a second copy of them.
            Err(_) if self.trusts_system && rustls_native_certs::load_native_certs().certs.contains(certificate) => {
                check_given(certificate, name, now).map(|()| ServerCertVerified::assertion())
            }
            // rustls would blame it for being an authority, which is not why we refuse it.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_self_issued(certificate) => {
                Err(CertificateError::UnknownIssuer.into())
            }
            Err(error) => Err(error),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{
        BasicConstraints, Certificate, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd,
    };

    use super::*;

    fn authority(change: impl FnOnce(&mut CertificateParams)) -> Certificate {
        let mut parameters = CertificateParams::new(["server.test".to_owned()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut parameters);
        parameters.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    fn judge(trust: Trust, shown: &Certificate, name: &str) -> Result<(), Error> {
        let verifier = Verifier::new(trust, &Arc::new(crypto::aws_lc_rs::default_provider())).unwrap();
        verifier.verify_server_cert(shown.der(), &[], &name.try_into().unwrap(), &[], UnixTime::now()).map(drop)
    }

    fn judge_by_itself(shown: &Certificate, name: &str) -> Result<(), Error> {
        judge(Trust::Only(shown.pem().as_bytes()), shown, name)
    }

    #[test]
    fn a_server_may_show_the_very_authority_that_is_trusted() {
        assert_eq!(judge_by_itself(&authority(|_| {}), "server.test"), Ok(()));
    }

    #[test]
    fn such_a_certificate_must_be_current_and_for_that_server() {
        assert!(judge_by_itself(&authority(|_| {}), "other.test").is_err());
        let for_clients = vec![ExtendedKeyUsagePurpose::ClientAuth];
        for (shown, fault) in [
            (authority(|it| it.not_after = date_time_ymd(2001, 1, 1)), CertificateError::Expired),
            (authority(|it| it.not_before = date_time_ymd(4000, 1, 1)), CertificateError::NotValidYet),
            (authority(|it| it.extended_key_usages = for_clients), CertificateError::InvalidPurpose),
        ] {
            assert_eq!(judge_by_itself(&shown, "server.test"), Err(fault.into()));
        }
    }

    #[test]
    fn one_that_only_looks_like_it_is_refused_unless_anybody_is_trusted() {
        let (trusted, shown) = (authority(|_| {}).pem(), authority(|_| {}));
        assert!(judge(Trust::Only(trusted.as_bytes()), &shown, "server.test").is_err());
        let unknown = Err(CertificateError::UnknownIssuer.into());
        assert_eq!(judge(Trust::PublicAnd(trusted.as_bytes()), &shown, "server.test"), unknown);
        assert!(judge(Trust::Only(&[]), &shown, "server.test").is_err());
        assert_eq!(judge(Trust::Anybody, &shown, "other.test"), Ok(()));
    }
}
