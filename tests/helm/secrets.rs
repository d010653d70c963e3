//! Keys, certificates and ciphertexts differ at each render, so each side checks what the other made.

use opwright_chart::HelmVersion::V3;

use crate::compare::{Comparison, Renderer};

const MAKER: &str = r#"
{{- $rsa := genCA "rsa" 1 }}
{{- $ecdsa := genCAWithKey "ecdsa" 1 (genPrivateKey "ecdsa") }}
{{- $ed25519 := genCAWithKey "ed25519" 1 (genPrivateKey "ed25519") }}
{{- dict "authorities" (list $rsa $ecdsa $ed25519) "secret" (encryptAES "password" "plain text") | toJson | quote }}"#;

/// Go refuses to sign with a key that does not match the authority's certificate.
const CHECKER: &str = r#"
{{- range $made.authorities }}
{{- $authority := buildCustomCert (b64enc .Cert) (b64enc .Key) }}
{{- eq .Key (genSignedCertWithKey "leaf" (list "10.0.0.1") (list "a.example") 1 $authority .Key).Key }}
{{- end }} {{ decryptAES "password" $made.secret }}"#;

#[test]
fn each_side_signs_with_the_others_keys_and_decrypts_its_secrets() {
    let comparison = Comparison::new(V3);
    for (maker, checker) in [(Renderer::Opwright, Renderer::Helm), (Renderer::Helm, Renderer::Opwright)] {
        let made = comparison.render(maker, MAKER).unwrap();
        let checked = comparison.render(checker, &format!("{{{{ $made := fromJson {made} }}}}{CHECKER}"));
        assert_eq!(checked.unwrap(), "truetruetrue plain text");
    }
}

#[test]
fn helm_reads_our_dsa_keys() {
    let comparison = Comparison::new(V3);
    let made = r#"{{ (genCA "a" 1).Cert | b64enc | quote }} {{ genPrivateKey "dsa" | b64enc | quote }}"#;
    let made = comparison.render(Renderer::Opwright, made).unwrap();
    let read = comparison.render(Renderer::Helm, &format!("{{{{ (buildCustomCert {made}).Key }}}}")).unwrap();
    assert!(read.starts_with("-----BEGIN DSA PRIVATE KEY-----\n"));
}

#[test]
fn no_stand_in_key_reaches_the_output() {
    let keys = r#"{{ range 6 }}{{ (genCA "a" 1).Key | splitList "\n" | first }}{{ end }}"#;
    let labels = Comparison::new(V3).render(Renderer::Opwright, keys).unwrap();
    assert_eq!(labels, "-----BEGIN RSA PRIVATE KEY-----".repeat(6));
}
