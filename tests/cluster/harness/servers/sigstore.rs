//! A stand-in for a Sigstore instance: a certificate authority and its two logs, each with a key of its own.

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_source::digest_of;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey, date_time_ymd,
};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::registry::MANIFEST;
use super::{Form, Web};

pub const ISSUER: &str = "https://login.test";
/// Noon of 1 June 2024, the one day on which its certificates are valid.
const SIGNED_AT: u64 = 1_717_243_200;
const LOG: &str = "log.test";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const STATEMENT: &str = "application/vnd.in-toto+json";

pub struct Sigstore {
    authority: CertifiedIssuer<'static, KeyPair>,
    certificate_log: KeyPair,
    signature_log: KeyPair,
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn id_of(key: &KeyPair) -> Vec<u8> {
    Sha256::digest(key.subject_public_key_info()).to_vec()
}

fn hex_digest(bytes: &[u8]) -> String {
    digest_of(bytes).replace("sha256:", "")
}

/// As TLS writes it, after a length of this many bytes.
fn counted(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

impl Sigstore {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let [key, certificate_log, signature_log] = [(); 3].map(|()| new_key());
        Self { authority: CertifiedIssuer::self_signed(params, key).unwrap(), certificate_log, signature_log }
    }

    /// The same authority, whose signatures go to another log.
    pub fn replace_log(&mut self) {
        self.signature_log = new_key();
    }

    pub fn trusted_root(&self) -> String {
        let period = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            let public = json!({"rawBytes": base64(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": period});
            json!([{"baseUrl": format!("https://{LOG}"), "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": {"keyId": base64(id_of(key))}}])
        };
        let authority = json!({
            "subject": {"organization": "test", "commonName": "authority"}, "uri": "https://authority.test",
            "certChain": {"certificates": [{"rawBytes": base64(self.authority.der())}]}, "validFor": period,
        });
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1", "certificateAuthorities": [authority],
            "tlogs": log(&self.signature_log), "ctlogs": log(&self.certificate_log),
        });
        root.to_string()
    }

    /// A certificate for an e-mail address, with the log's timestamp of RFC 6962 in it.
    fn certify(&self, key: &KeyPair, email: &str) -> Certificate {
        let mut params = CertificateParams::default();
        (params.not_before, params.not_after) = (date_time_ymd(2024, 6, 1), date_time_ymd(2024, 6, 2));
        (params.distinguished_name, params.use_authority_key_identifier_extension) = (DistinguishedName::new(), true);
        params.subject_alt_names = vec![SanType::Rfc822Name(email.try_into().unwrap())];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.custom_extensions =
            vec![CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, 1], ISSUER.into())];
        let draft = params.signed_by(key, &self.authority).unwrap();
        let draft = x509_parser::parse_x509_certificate(draft.der()).unwrap().1.tbs_certificate.as_ref().to_vec();

        let time = (SIGNED_AT * 1000).to_be_bytes();
        let logged = [&[0, 0], &time[..], &[0, 1], &id_of(self.authority.key()), &counted(3, &draft), &[0, 0]].concat();
        let signature = counted(2, &self.certificate_log.sign(&logged).unwrap());
        let stamp = [&[0], &id_of(&self.certificate_log)[..], &time, &[0, 0, 4, 3], &signature].concat();
        let octet_string = [&[4], &counted(1, &counted(2, &counted(2, &stamp)))[..]].concat();
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2], octet_string));
        params.signed_by(key, &self.authority).unwrap()
    }

    /// An entry of the log, and the log's promise to include it.
    fn promise(&self, body: &str) -> (Json, String) {
        let log = hex_digest(&self.signature_log.subject_public_key_info());
        let entry = json!({"body": base64(body), "integratedTime": SIGNED_AT, "logID": log, "logIndex": 0});
        let promise = base64(self.signature_log.sign(entry.to_string().as_bytes()).unwrap());
        (entry, promise)
    }

    /// That the log consists of this one entry.
    fn proof(&self, body: &str) -> Json {
        let root = base64(Sha256::digest([&[0], body.as_bytes()].concat()));
        let note = format!("{LOG} - 1\n1\n{root}\n");
        let signature = [&id_of(&self.signature_log)[..4], &self.signature_log.sign(note.as_bytes()).unwrap()].concat();
        let checkpoint = json!({"envelope": format!("{note}\n\u{2014} {LOG} {}\n", base64(signature))});
        json!({"logIndex": "0", "rootHash": root, "treeSize": "1", "hashes": [], "checkpoint": checkpoint})
    }

    /// Signs an artifact for an e-mail address, in place of any earlier signature of that form.
    pub fn sign(&self, web: &Web, (name, digest): (&str, &str), email: &str, form: Form) {
        let key = new_key();
        let (certificate, tag) = (self.certify(&key, email), digest.replace(':', "-"));
        let config = web.upload(name, "application/vnd.oci.empty.v1+json", b"{}");
        let manifest = |layer| json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        if form == Form::Simple {
            let critical =
                json!({"image": {"docker-manifest-digest": digest}, "type": "cosign container image signature"});
            let payload = json!({"critical": critical}).to_string();
            let mut layer = web.upload(name, "application/vnd.dev.cosign.simplesigning.v1+json", payload.as_bytes());
            layer["annotations"] = self.annotations(payload.as_bytes(), &key, &certificate);
            web.push_manifest(name, &format!("{tag}.sig"), &manifest(layer));
        } else {
            let referrer =
                manifest(web.upload(name, BUNDLE, self.bundle(digest, &key, &certificate).to_string().as_bytes()));
            let listed = json!({"mediaType": MANIFEST, "artifactType": BUNDLE, "size": referrer.to_string().len(), "digest": web.push_manifest(name, "bundle", &referrer)});
            let index = json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [listed]});
            web.push_manifest(name, &tag, &index);
        }
    }

    fn annotations(&self, payload: &[u8], key: &KeyPair, certificate: &Certificate) -> Json {
        let signature = base64(key.sign(payload).unwrap());
        let spec = json!({
            "data": {"hash": {"algorithm": "sha256", "value": hex_digest(payload)}},
            "signature": {"content": signature, "publicKey": {"content": base64(certificate.pem())}},
        });
        let (entry, promise) =
            self.promise(&json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec}).to_string());
        json!({
            "dev.cosignproject.cosign/signature": signature, "dev.sigstore.cosign/certificate": certificate.pem(),
            "dev.sigstore.cosign/bundle": json!({"SignedEntryTimestamp": promise, "Payload": entry}).to_string(),
        })
    }

    fn bundle(&self, digest: &str, key: &KeyPair, certificate: &Certificate) -> Json {
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1", "subject": [{"digest": {"sha256": digest.replace("sha256:", "")}}],
            "predicateType": "https://sigstore.dev/cosign/sign/v1", "predicate": {},
        });
        let statement = statement.to_string();
        let signed = format!("DSSEv1 {} {STATEMENT} {} {statement}", STATEMENT.len(), statement.len());
        let signature = base64(key.sign(signed.as_bytes()).unwrap());
        let envelope =
            json!({"payload": base64(&statement), "payloadType": STATEMENT, "signatures": [{"sig": signature}]});
        let hash = |text: &str| json!({"algorithm": "sha256", "value": hex_digest(text.as_bytes())});
        let spec = json!({
            "envelopeHash": hash(&envelope.to_string()), "payloadHash": hash(&statement),
            "signatures": [{"signature": signature, "verifier": base64(certificate.pem())}],
        });
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec}).to_string();
        let entry = json!({
            "logIndex": "0", "logId": {"keyId": base64(id_of(&self.signature_log))}, "integratedTime": SIGNED_AT.to_string(),
            "kindVersion": {"kind": "dsse", "version": "0.0.1"}, "canonicalizedBody": base64(&body),
            "inclusionPromise": {"signedEntryTimestamp": self.promise(&body).1}, "inclusionProof": self.proof(&body),
        });
        let material = json!({"certificate": {"rawBytes": base64(certificate.der())}, "tlogEntries": [entry]});
        json!({"mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": envelope})
    }
}
