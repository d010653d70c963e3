use opwright_template::{Offline, Tape, Value};

use crate::{render, render_files};

#[test]
fn a_token_has_the_signature_that_openssl_gives_it() {
    let source = r#"{{ genJWT (dict "sub" "ci") "key" 60 }}"#;
    let token = render_files(&[("a", source)], &Value::Nil, &mut Offline, &mut Tape::with_seed(Some(1))).unwrap();
    assert_eq!(
        token,
        "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJleHAiOjk0NjY4NDg2MCwiaWF0Ijo5NDY2ODQ4MDAsIm5iZiI6OTQ2Njg0ODAwLCJzdWIiOiJjaSJ9._fkND7zqELlCIndXX3Q50lfpv3ZmtmPTDpTpL15ENr4"
    );
}

#[test]
fn a_token_is_replayed_until_its_claims_change_and_has_no_expiry_without_a_lifetime() {
    let mut tape = Tape::default();
    let mut issue = |subject: &str| {
        let source = format!(r#"{{{{ genJWT (dict "sub" "{subject}") "key" 0 }}}}"#);
        let token = render_files(&[("a", &source)], &Value::Nil, &mut Offline, &mut tape).unwrap();
        assert_eq!(tape.draws().map(|draw| draw.value).collect::<Vec<_>>(), [&token]);
        token
    };
    let first = issue("abcd");
    assert_eq!(issue("abcd"), first);
    assert_ne!(issue("efgh"), first);
    let claims = format!(r#"{{{{ index (splitList "." "{first}") 1 | b64dec | fromJson | keys }}}}"#);
    assert_eq!(render(&claims, &Value::Nil).unwrap(), "[iat nbf sub]");
}

#[test]
fn a_certificate_is_read_and_anything_else_gives_an_empty_map() {
    let source = r#"{{ $made := genSignedCert "web" (list "10.0.0.1") (list "a.test" "b.test") 2 (genCA "root" 9) }}
        {{- with readCert $made.Cert }}{{ .commonName }} {{ .issuer }} {{ .dnsNames }} {{ sub .notAfter .notBefore }}
        {{- hasPassed .notBefore | printf " %t" }} {{ hasPassed .notAfter }}{{ end }} {{ readCert $made.Key }} {{ readCert "" }}"#;
    assert_eq!(render(source, &Value::Nil).unwrap(), "web root [a.test b.test] 172800 true false map[] map[]");
}
