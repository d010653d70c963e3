//! The certificates that an operator made are renewed, and a user's own never are.

use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde_json::{Value as Json, json};
use x509_parser::pem::parse_x509_pem;

use super::instance::wait_settled;
use super::takeover::{controlled_by, leave};
use super::{create, new_case, operator, wait_available, without_pods};

/// A certificate of which two thirds of the life are over in that many seconds.
fn due_in(seconds: u64, name: &str, signer: Option<&Json>) -> Json {
    let due = rcgen::date_time_ymd(1970, 1, 1)
        + Duration::from_secs(jiff::Timestamp::now().as_second().unsigned_abs() + seconds);
    let mut params = CertificateParams::new(["cd.example.com".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (due - Duration::from_secs(200_000), due + Duration::from_secs(100_000));
    let key = KeyPair::generate().unwrap();
    let certificate = match signer.map(|pair| ["tls.crt", "tls.key"].map(|part| pair[part].as_str().unwrap())) {
        Some([crt, signing]) => {
            params.signed_by(&key, &Issuer::from_ca_cert_pem(crt, KeyPair::from_pem(signing).unwrap()).unwrap())
        }
        None => {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.self_signed(&key)
        }
    };
    json!({"tls.crt": certificate.unwrap().pem(), "tls.key": key.serialize_pem()})
}

#[track_caller]
fn assert_signed_for_years(certificate: &str, signer: &str) {
    let [certificate, signer] = [certificate, signer].map(|text| parse_x509_pem(text.as_bytes()).unwrap().1);
    let [certificate, signer] = [&certificate, &signer].map(|pem| pem.parse_x509().unwrap());
    certificate.verify_signature(Some(signer.public_key())).unwrap();
    assert!(certificate.validity().time_to_expiration().unwrap().whole_days() > 3000);
}

#[test]
fn the_predecessors_certificates_are_renewed_when_their_time_comes() {
    let case = new_case();
    let argocd = create(&case, "v1beta1", without_pods(json!({})));
    let owner = controlled_by(&argocd);
    let old_authority = due_in(8, "argocd-operator@cd", None);
    let old_server = due_in(12, "cd-tls", Some(&old_authority));
    for (name, data) in [("cd-ca", &old_authority), ("cd-tls", &old_server)] {
        let secret = json!({"type": "kubernetes.io/tls", "stringData": data});
        leave(&format!("/api/v1/namespaces/{}/secrets", case.namespace), name, &owner, secret);
    }
    let first = operator(&case).start();
    wait_available(&argocd);

    let [authority, server, shared] = ["cd-ca", "cd-tls", "argocd-secret"].map(|name| case.object("Secret", name));
    shared.wait("to have a new certificate", |_| shared.secret("tls.crt") != old_server["tls.crt"]);
    drop(first);
    wait_settled(&operator(&case).ticking().start());

    assert_eq!(authority.secret("tls.key"), old_authority["tls.key"]);
    assert_signed_for_years(&authority.secret("tls.crt"), old_authority["tls.crt"].as_str().unwrap());
    assert_signed_for_years(&server.secret("tls.crt"), &authority.secret("ca.crt"));
    assert_eq!(case.object("ConfigMap", "cd-ca").at("/data/tls.crt"), authority.secret("tls.crt"));
    assert_eq!(
        ["tls.crt", "tls.key"].map(|key| shared.secret(key)),
        ["tls.crt", "tls.key"].map(|key| server.secret(key))
    );
    let der = parse_x509_pem(server.secret("tls.crt").as_bytes()).unwrap().1.contents;
    assert!(String::from_utf8_lossy(&der).contains("cd.example.com"));
}

#[test]
fn a_users_authority_signs_a_renewal_and_their_own_certificate_stays() {
    let case = new_case();
    let theirs = due_in(0, "Their authority", None);
    let authority = case.object("Secret", "cd-ca").create(json!({"stringData": theirs}));
    let operator = operator(&case).ticking().start();
    wait_available(&create(&case, "v1beta1", without_pods(json!({}))));
    let [server, shared] = ["cd-tls", "argocd-secret"].map(|name| case.object("Secret", name));

    let aged = due_in(0, "cd-tls", Some(&theirs));
    server.patch(json!({"stringData": aged}));
    server.wait("to be renewed", |_| server.secret("tls.crt") != aged["tls.crt"]);
    wait_settled(&operator);
    assert_signed_for_years(&server.secret("tls.crt"), theirs["tls.crt"].as_str().unwrap());

    let own = due_in(0, "cd.example.com", Some(&theirs));
    server.patch(json!({"stringData": own}));
    shared.wait("to follow", |_| shared.secret("tls.crt") == own["tls.crt"]);
    wait_settled(&operator);
    assert_eq!(
        [server.secret("tls.crt"), authority.secret("tls.crt")],
        [own["tls.crt"].clone(), theirs["tls.crt"].clone()]
    );
}
