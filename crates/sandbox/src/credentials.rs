//! Keys, certificates and tokens, made afresh for each control plane.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::Error;

/// All in PEM.
pub struct Keys {
    pub ca: String,
    pub server_certificate: String,
    pub server_key: String,
    pub service_account_key: String,
    pub service_account_public_key: String,
}

impl Keys {
    pub fn generate() -> Result<Self, Error> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "opwright sandbox");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority_key = KeyPair::generate()?;
        let ca = authority.self_signed(&authority_key)?.pem();

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let server_key = KeyPair::generate()?;
        let server_certificate = server.signed_by(&server_key, &Issuer::new(authority, authority_key))?.pem();

        let service_account_key = KeyPair::generate()?;
        Ok(Self {
            ca,
            server_certificate,
            server_key: server_key.serialize_pem(),
            service_account_key: service_account_key.serialize_pem(),
            service_account_public_key: service_account_key.public_key_pem(),
        })
    }

    /// A user's bearer token, which nobody can guess without the private key.
    pub fn token(&self, user: &str) -> String {
        URL_SAFE_NO_PAD.encode(Sha256::new().chain_update(user).chain_update(&self.service_account_key).finalize())
    }
}

/// A kubeconfig that refers to no other file. It is JSON, which every reader of YAML accepts.
pub fn kubeconfig(url: &str, ca_pem: &str, token: &str) -> String {
    let name = "opwright-sandbox";
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": url, "certificate-authority-data": STANDARD.encode(ca_pem)}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": "default"}}],
    });
    format!("{config:#}\n")
}
