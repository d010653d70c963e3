//! Files that real SOPS has encrypted.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_sandbox::SopsKey;
use serde_json::{Value as Json, json};

use super::{Fleet, inventory};

const PASSWORD: &str = "open sesame, please";

fn secret(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {PASSWORD}\n  user: admin\n"
    )
}

fn decryption() -> Json {
    json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}})
}

fn is_on_disk(folder: &Path, text: &str) -> bool {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| match path.is_dir() {
        true => is_on_disk(&path, text),
        false => std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)),
    })
}

#[test]
fn objects_generators_and_patches_are_decrypted_with_age_and_pgp_keys() {
    let (age, pgp) = (SopsKey::age().unwrap(), SopsKey::pgp("default", "").unwrap());
    let kustomization = "
resources: [joined.yaml, sealed.yaml]
patches: [{path: patch.yaml}]
generatorOptions: {disableNameSuffixHash: true}
secretGenerator: [{name: generated, envs: [login.env], files: [token=token.bin]}]
configMapGenerator: [{name: public, files: [login.env]}]
";
    let joined = [age.encrypt_secret(&secret("by-age")), pgp.encrypt_secret(&secret("by-pgp"))].map(Result::unwrap);
    let patch = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: generated\ndata:\n  patched: eWVz\n";
    let inner = BASE64_STANDARD.encode(age.encrypt("inner.json", r#"{"a": "b"}"#, &[]).unwrap());
    let fleet = Fleet::new(&[
        ("app/kustomization.yaml", kustomization),
        // A formatter has respelt the time that the MAC is bound to.
        ("app/joined.yaml", &joined.join("---\n").replace("Z\"\n", "+00:00\"\n")),
        (
            "app/sealed.yaml",
            &format!("{{apiVersion: v1, kind: Secret, metadata: {{name: sealed}}, data: {{inner.yaml: {inner}}}}}"),
        ),
        ("app/patch.yaml", &age.encrypt_secret(patch).unwrap()),
        ("app/login.env", &age.encrypt("login.env", format!("password={PASSWORD}\n"), &[]).unwrap()),
        ("app/token.bin", &pgp.encrypt("token.bin", "raw bytes", &[]).unwrap()),
    ]);
    let (case, _operator) = (&fleet.case, fleet.case.flux().start());
    case.secret("keys", json!({age.entry: age.private, pgp.entry: pgp.private}));
    fleet.install("app", decryption());
    let value = |name, key| case.object("Secret", name).secret(key);
    assert_eq!(["by-age", "by-pgp", "generated"].map(|name| value(name, "password")), [PASSWORD; 3]);
    assert_eq!([value("generated", "token"), value("generated", "patched")], ["raw bytes", "yes"]);
    assert_eq!(value("sealed", "inner.yaml"), "a: b\n");
    assert!(case.object("ConfigMap", "public").at("/data/login.env").to_string().contains("password=ENC["));
}

#[test]
fn a_wrong_key_or_mac_gives_its_cause_and_prunes_nothing_and_no_plaintext_shows() {
    let (key, other) = (SopsKey::age().unwrap(), SopsKey::age().unwrap());
    let good = key.encrypt_secret(&secret("login")).unwrap();
    let fleet = Fleet::new(&[("app/login.yaml", &good)]);
    let (case, operator) = (&fleet.case, fleet.case.flux().start());
    let app = fleet.create("app", decryption());
    app.wait_condition("Ready", false, &["BuildFailed", "spec.decryption", "keys does not exist"]);
    let keys = case.secret("keys", json!({other.entry: other.private}));
    app.wait_condition("Ready", false, &["app/login.yaml:1", "none of the given keys", &key.public]);
    keys.patch(json!({"stringData": {key.entry: key.private}}));
    app.wait_ready();

    let cut: Vec<_> = good.lines().filter(|line| !line.trim_start().starts_with("user:")).collect();
    fleet.push(&[("app/login.yaml", &cut.join("\n"))]);
    app.wait_condition("Ready", false, &["BuildFailed", "app/login.yaml:1", "MAC does not match"]);
    assert_eq!(case.object("Secret", "login").secret("user"), "admin");

    fleet.push(&[("app/login.yaml", &format!("{}\n# {}", cut.join("\n"), "padding ".repeat(700_000)))]);
    app.wait_condition("Ready", false, &["BuildFailed", "larger than 5 MiB"]);

    let mut in_cloud = opwright_yaml::to_json(&good).unwrap();
    in_cloud["sops"]["age"].take();
    in_cloud["sops"]["kms"] =
        json!([{"arn": "arn:aws:kms:example", "enc": "YQ==", "created_at": "2020-01-01T00:00:00Z"}]);
    fleet.push(&[("app/login.yaml", &in_cloud.to_string())]);
    app.wait_condition("Stalled", true, &["Unsupported", "KMS"]);

    let quoted =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: quoted\n  labels:\n    word: {PASSWORD}\n");
    fleet.push(&[("app/login.yaml", &key.encrypt("it.yaml", quoted, &["--encrypted-regex", "^word$"]).unwrap())]);
    app.wait_condition("Ready", false, &["Invalid value", "REDACTED"]);
    fleet.wait_event("REDACTED");
    assert!(inventory(&app).contains(&"login".to_owned()) && case.object("Secret", "login").exists());
    let said = [app.read().to_string(), json!(case.list("Event", "")).to_string(), operator.log()].concat();
    assert!(!said.contains("sesame") && !said.contains("AGE-SECRET"), "{said}");
    assert!(!is_on_disk(case.folder(), "sesame"));
}
