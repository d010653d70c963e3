//! What a chart drew for a Secret is kept.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::{Front, Site, as_hook, for_both, when};
use crate::harness::{Object, text};
use crate::templates::{KEPT_PASSWORD, PASSWORD, SETTINGS, instant_hook};

const ROTATE: &str = "opwright.dev/rotate";

/// It must be the chart's first template, for [`USER`].
const CREDENTIALS: &str = r#"
{{- $password := randAlphaNum 16 }}
{{- $authority := genCA "app" 365 }}
{{- $certificate := genSignedCert "web" nil (list (.Values.host | default "web.example.com")) 90 $authority }}
apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData:
  password: {{ $password | quote }}
  url: "db://app:{{ $password }}@{{ .Values.greeting }}"
  users: {{ htpasswd "app" $password | quote }}
  cookie: {{ randAlphaNum 16 | sha256sum | quote }}
  tls.crt: {{ $certificate.Cert | quote }}
  tls.key: {{ $certificate.Key | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: trust, annotations: {rollme: {{ randAlphaNum 16 | quote }}}}
data: {bundle: {{ $authority.Cert | b64enc }}, digest: {{ $password | sha256sum | quote }}}
"#;

const USER: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: user}
data:
  checksum: {{ include (print .Template.BasePath "/0.yaml") . | splitList "\n---\n" | first | replace .Values.greeting "" | sha256sum | quote }}
  suffix: {{ randAlphaNum 8 | lower | quote }}
"#;

for_both!(
    drawn_secrets_outlast_an_edit_a_new_chart_and_a_lost_record,
    a_release_that_helm_made_keeps_its_secrets,
    rotation_draws_anew_in_one_revision,
    each_user_keeps_a_password_of_their_own,
    a_drawn_key_that_leaves_its_secret_stays,
    a_certificate_is_reissued_before_it_expires,
);

/// Every value that was drawn for the Secret or derived from one.
fn secrets(site: &Site) -> Json {
    let credentials = site.case.object("Secret", "credentials");
    let keys = ["password", "users", "cookie", "tls.crt", "tls.key"].map(|key| credentials.secret(key));
    assert!(credentials.secret("url").starts_with(&format!("db://app:{}@", keys[0])));
    json!([keys, site.case.object("ConfigMap", "trust").at("/data")])
}

fn drawn_secrets_outlast_an_edit_a_new_chart_and_a_lost_record(front: Front) {
    let hook = instant_hook("init", "pre-install", "");
    let site = Site::new(front, &[CREDENTIALS, USER, &hook]);
    let case = &site.case;
    let operator = site.start();
    site.install(json!({}));
    let (user, trust) = (case.object("ConfigMap", "user"), case.object("ConfigMap", "trust"));
    let passing = || [user.at("/data/suffix"), trust.at("/metadata/annotations/rollme")];
    let (first, checksum, before) = (secrets(&site), user.at("/data/checksum"), passing());
    let init = case.object("ConfigMap", "web-init").uid();

    site.upgrade(json!({"greeting": "other-host"}));

    assert_eq!((secrets(&site), user.at("/data/checksum")), (first.clone(), checksum));
    assert!(case.object("Secret", "credentials").secret("url").ends_with("@other-host"));
    assert!(passing().iter().zip(&before).all(|(after, before)| after != before), "other draws are new");

    let extended = CREDENTIALS.replace(
        "{{- $password := randAlphaNum 16 }}",
        "{{- $new := randAlphaNum 16 }}{{- $password := randAlphaNum 32 }}",
    );
    let extended = extended.replace("  password:", "  added: {{ $new | quote }}\n  password:");
    let operator = site.ship(operator, &[&hook, &extended]);
    assert_eq!(secrets(&site), first);
    assert_ne!(case.object("Secret", "credentials").secret("added"), text(&first[0][0]));

    drop(operator);
    site.lose_records();
    let operator = site.start();
    site.wait_deployed(1);
    assert_eq!((secrets(&site), case.object("ConfigMap", "web-init").uid()), (first.clone(), init));
    site.upgrade(json!({"greeting": "third"}));
    operator.assert_idle();
    assert_eq!(secrets(&site), first);
}

fn a_release_that_helm_made_keeps_its_secrets(front: Front) {
    for values in [json!({}), json!({"greeting": "changed-at-once"})] {
        let site = Site::new(front, &[CREDENTIALS]);
        site.case.helm(&["install", "web", "chart"]);
        let first = secrets(&site);
        let _operator = site.start();

        let app = site.install(values.clone());

        assert_eq!((secrets(&site), site.latest_revision()), (first.clone(), if values == json!({}) { 1 } else { 2 }));
        site.upgrade(json!({"greeting": "bye"}));
        assert_eq!(secrets(&site), first);
        // The authority's key was never stored, so a new certificate needs a new one.
        site.upgrade(json!({"host": "new.example.com"}));
        assert_signed(&site, "new.example.com");
        assert_eq!(secrets(&site)[0][0], first[0][0]);
        app.wait_ready();
    }
}

#[track_caller]
fn assert_signed(site: &Site, host: &str) {
    let bundle = BASE64_STANDARD.decode(text(&site.case.object("ConfigMap", "trust").at("/data/bundle"))).unwrap();
    let [authority, certificate] = [bundle, site.case.object("Secret", "credentials").secret("tls.crt").into()]
        .map(|text| x509_parser::pem::parse_x509_pem(&text).unwrap().1);
    let (authority, certificate) = (authority.parse_x509().unwrap(), certificate.parse_x509().unwrap());
    certificate.verify_signature(Some(authority.public_key())).unwrap();
    assert!(format!("{:?}", certificate.subject_alternative_name()).contains(host));
}

#[test]
fn a_certificate_is_reissued_by_the_same_authority_when_its_names_change() {
    let site = Site::new(Front::Watch, &[CREDENTIALS, USER]);
    let _operator = site.start();
    site.install(json!({}));
    let user = site.case.object("ConfigMap", "user");
    let (first, checksum) = (secrets(&site), user.at("/data/checksum"));

    site.upgrade(json!({"host": "new.example.com"}));

    assert_signed(&site, "new.example.com");
    let second = secrets(&site);
    assert_eq!([&second[0][0], &second[1]], [&first[0][0], &first[1]]);
    assert_ne!(user.at("/data/checksum"), checksum);
}

fn a_certificate_is_reissued_before_it_expires(front: Front) {
    let template = r#"
{{- $certificate := genSelfSignedCert "web" nil (list "web.example.com") 90 }}
apiVersion: v1
kind: Secret
metadata: {name: tls}
stringData: {tls.crt: {{ $certificate.Cert | quote }}, tls.key: {{ $certificate.Key | quote }}}
"#;
    let site = Site::new(front, &[template, PASSWORD]);
    let operator = site.start();
    site.install(json!({}));
    let (tls, password) = (site.case.object("Secret", "tls"), site.case.object("Secret", "web-password"));
    let before = password.secret("password");
    drop(operator);
    // A lost record makes the operator go by the live certificate, of which two thirds are over in a few seconds.
    site.lose_records();
    let mut params = rcgen::CertificateParams::new(["web.example.com".to_owned()]).unwrap();
    params.distinguished_name = rcgen::DistinguishedName::new();
    params.distinguished_name.push(rcgen::DnType::CommonName, "web");
    let now = rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed().unwrap();
    params.not_before = now - std::time::Duration::from_secs(7200);
    params.not_after = now + std::time::Duration::from_secs(3600 + 12);
    let key = rcgen::KeyPair::generate().unwrap();
    let ageing = params.self_signed(&key).unwrap().pem();
    tls.patch(json!({"stringData": {"tls.crt": ageing, "tls.key": key.serialize_pem()}}));

    let operator = site.start();

    site.resource().record(1).wait_exists();
    tls.wait("to be reissued", |tls| tls["data"]["tls.crt"] != BASE64_STANDARD.encode(&ageing));
    site.resource().wait_ready();
    let renewed = tls.secret("tls.crt");
    operator.assert_idle();
    assert_eq!((tls.secret("tls.crt"), password.secret("password")), (renewed, before));
}

fn rotation_draws_anew_in_one_revision(front: Front) {
    let named = |name: &str| PASSWORD.replace("{{ .Release.Name }}-password", name);
    let guarded = when(r#"not (lookup "v1" "Secret" .Release.Namespace "guarded")"#, &named("guarded"));
    let once = as_hook(&named("once"), "opwright.dev/generate-once: password");
    let hook = as_hook(&named("hook"), "helm.sh/hook: pre-install");
    let site = Site::new(front, &[CREDENTIALS, KEPT_PASSWORD, &guarded, &once, &hook]);
    let operator = site.start();
    let app = site.install(json!({}));
    let others =
        ["credentials", "web-password", "guarded", "once", "hook"].map(|name| site.case.object("Secret", name));
    let passwords = || others.each_ref().map(|secret: &Object| secret.secret("password"));

    for (revision, text) in [(2, "spring"), (3, "autumn")] {
        let (before, drawn) = (passwords(), secrets(&site));
        app.annotate(ROTATE, text);
        site.wait_deployed(revision);

        operator.assert_idle();
        assert_eq!(site.latest_revision(), revision);
        assert!(passwords().iter().zip(&before).all(|(after, before)| after != before), "{:?} {before:?}", passwords());
        assert!((0..5).all(|key| secrets(&site)[0][key] != drawn[0][key]));
        assert_signed(&site, "web.example.com");
    }

    let rotated = passwords();
    drop(operator);
    site.lose_records();
    let _operator = site.start();
    site.wait_deployed(1);
    app.annotate(ROTATE, Json::Null);
    site.upgrade(json!({"greeting": "bye"}));
    assert_eq!(passwords(), rotated);
}

#[test]
fn a_password_from_the_spec_replaces_the_drawn_one() {
    let hashed = PASSWORD.replace("| b64enc", "| bcrypt | b64enc").replace("-password", "-hash");
    let site = Site::new(Front::Watch, &[SETTINGS, PASSWORD, &hashed]);
    let _operator = site.start();
    site.install(json!({}));
    let hash = site.case.object("Secret", "web-hash");
    let before = hash.secret("password");

    site.upgrade(json!({"password": "chosen-by-hand"}));

    assert_eq!(site.case.object("Secret", "web-password").secret("password"), "chosen-by-hand");
    assert_ne!(hash.secret("password"), before);
}

#[test]
fn somebody_elses_secret_is_never_taken_for_a_draw() {
    let site = Site::new(Front::Watch, &[&as_hook(PASSWORD, "helm.sh/hook: post-delete"), SETTINGS]);
    site.case.secret("web-password", json!({"password": "theirsAndNotTheCharts123"}));
    let _operator = site.start();

    site.install(json!({}));

    let hooks = site.case.helm(&["get", "hooks", "web"]);
    assert!(!hooks.contains(&BASE64_STANDARD.encode("theirsAndNotTheCharts123")), "{hooks}");
}

fn each_user_keeps_a_password_of_their_own(front: Front) {
    let template = r#"
apiVersion: v1
kind: Secret
metadata: {name: users}
stringData:
  {{- range .Values.users }}
  {{ . }}: {{ randAlphaNum 12 | quote }}
  {{- end }}
  file: |
    {{- range .Values.users }}
    {{ . }}={{ randAlphaNum 12 }}
    {{- end }}
{{- range .Values.users }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ . }}}, stringData: {password: {{ randAlphaNum 12 | quote }}}}
{{- end }}
"#;
    let site = Site::new(front, &[template]);
    let _operator = site.start();
    site.install(json!({"users": ["alice", "bob", "carol"]}));
    let passwords = |user: &str| {
        let users = site.case.object("Secret", "users");
        let in_file = users.secret("file").lines().find_map(|line| Some(line.strip_prefix(user)?[1..].to_owned()));
        [users.secret(user), in_file.unwrap(), site.case.object("Secret", user).secret("password")]
    };
    let before = ["alice", "bob", "carol"].map(passwords);

    site.upgrade(json!({"users": ["dave", "carol", "bob", "eve"]}));

    assert_eq!(["bob", "carol"].map(passwords), before[1..]);
    let all: std::collections::BTreeSet<_> =
        before.into_iter().chain(["dave", "eve"].map(passwords)).flatten().collect();
    assert_eq!(all.len(), 15);
}

fn a_drawn_key_that_leaves_its_secret_stays(front: Front) {
    let keys = [
        when(r#"not (lookup "v1" "Secret" .Release.Namespace "keys")"#, "  guarded: {{ randAlphaNum 12 | quote }}"),
        when(".Release.IsInstall", "  first: {{ randAlphaNum 12 | quote }}"),
        when(".Values.on", "  switched: {{ randAlphaNum 12 | quote }}\n  given: by-the-spec"),
    ];
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: keys}\nstringData:\n  user: app\n";
    let site = Site::new(front, &[&format!("{secret}{}", keys.concat())]);
    let operator = site.start();
    let app = site.install(json!({"on": true}));
    let secret = site.case.object("Secret", "keys");
    let drawn = || ["guarded", "first", "switched"].map(|key| secret.at(&format!("/data/{key}")));
    let before = drawn();
    operator.assert_idle();
    assert_eq!(app.history(), ["1 deployed"]);

    site.upgrade(json!({"on": false}));
    app.wait_condition("Notice", true, &["the key switched"]);
    assert_eq!((drawn(), secret.at("/data/given")), (before.clone(), Json::Null));
    site.upgrade(json!({"on": true}));
    assert_eq!(drawn(), before);

    app.annotate("opwright.dev/prune-data", "true");
    site.upgrade(json!({"on": false}));
    assert_eq!(drawn(), [before[0].clone(), before[1].clone(), Json::Null]);
    drop(operator);
    site.lose_records();
    let _operator = site.start();
    site.wait_deployed(1);
    assert_eq!(drawn()[..2], before[..2]);
}

#[test]
fn a_password_that_was_set_by_hand_outlasts_a_lost_record_and_a_new_name() {
    let site = Site::new(Front::Watch, &[PASSWORD]);
    let operator = site.start();
    site.install(json!({}));
    drop(operator);
    site.case.object("Secret", "web-password").patch(json!({"stringData": {"password": "p@ss!word"}}));
    site.lose_records();
    let operator = site.start();
    site.wait_deployed(1);

    let _operator = site.ship(operator, &[SETTINGS, &PASSWORD.replace("-password", "-login")]);

    assert_eq!(site.case.object("Secret", "web-login").secret("password"), "p@ss!word");
}
