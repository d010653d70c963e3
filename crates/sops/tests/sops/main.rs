//! Real SOPS encrypts, and we decrypt.

mod damage;
mod differential;
mod keys;

use std::sync::LazyLock;

use opwright_manifest::Secrets;
use opwright_sandbox::SopsKey;
use opwright_sops::{Error, Format, Keys, Mac, decrypt_file, decrypt_object, is_encrypted};
use serde_json::json;

const SECRET: &str = "\
apiVersion: v1
kind: Secret
metadata:
    name: database
stringData:
    password: hunter2-plaintext
";

fn keys_of(keys: &[&SopsKey]) -> Keys {
    Keys::from_secret(keys.iter().map(|key| (key.entry, &key.private))).unwrap()
}

fn decrypt(name: &str, encrypted: impl AsRef<[u8]>, keys: &Keys, mac: Mac) -> Result<Vec<u8>, Error> {
    let format = Format::of_path(name);
    decrypt_file(encrypted.as_ref(), format, format, keys, mac, &mut Secrets::default())
}

/// A file of each format as SOPS would write it, so that decrypting gives it back.
static SAMPLES: LazyLock<[(&str, &[u8]); 5]> = LazyLock::new(|| {
    let yaml = "# top\ntext: hunter2-plaintext\nlist:\n    # first\n    - 9007199254740993\n    - 2.5\n    - when: 2020-01-02T03:04:05Z\n\
        empty: \"\"\nnothing: null\n---\nis: true\nopen_unencrypted: |\n    two\n    lines\n";
    let json = "{\n\t\"z\": \"hunter2-plaintext\",\n\t\"a\": [\n\t\t-7,\n\t\t{}\n\t]\n}\n";
    [
        ("a.yaml", yaml.as_bytes()),
        ("a.json", json.as_bytes()),
        ("a.env", b"# top\nA=hunter2-plaintext\\nmore\nB=\nC_unencrypted=\"x\"\n"),
        ("a.ini", b"top = 1\n\n; about\n[db]\n; key\npassword = hunter2-plaintext\nurl      = `a#b`\n"),
        ("a.bin", b"\xff\x00hunter2-plaintext\r\n"),
    ]
});

#[test]
fn each_format_comes_back_byte_for_byte_however_it_was_saved() {
    let key = SopsKey::age().unwrap();
    for (name, plain) in *SAMPLES {
        let encrypted = key.encrypt(name, plain, &[]).unwrap();
        assert!(Format::of_path(name).is_encrypted(encrypted.as_bytes()) && !Format::of_path(name).is_encrypted(plain));
        let stored_as = Format::of_path(&name.replace("bin", "json"));
        assert_eq!((Format::of_encrypted(encrypted.as_bytes()), Format::of_encrypted(plain)), (Some(stored_as), None));
        for saved in [format!("\u{feff}{}", encrypted.replace('\n', "\r\n")), encrypted] {
            assert_eq!(decrypt(name, saved, &keys_of(&[&key]), Mac::Verify).as_deref(), Ok(plain), "{name}");
        }
    }
}

#[test]
fn an_object_that_kustomize_changed_is_decrypted_and_its_values_are_masked() {
    let key = SopsKey::age().unwrap();
    let mut object = opwright_yaml::to_json(&key.encrypt_secret(SECRET).unwrap()).unwrap();
    let mut expected = opwright_yaml::to_json(SECRET).unwrap();
    for object in [&mut object, &mut expected] {
        object["metadata"] = json!({"name": "prod-database", "namespace": "prod"});
    }
    assert!(is_encrypted(&object) && !is_encrypted(&expected));

    let mut secrets = Secrets::default();
    assert_eq!(decrypt_object(&object, &keys_of(&[&key]), &mut secrets), Ok(expected));
    assert_eq!(secrets.mask("prod-database has hunter2-plaintext"), "prod-database has REDACTED");
}

#[test]
fn an_object_whose_comments_chose_its_values_is_decrypted_without_them() {
    let key = SopsKey::age().unwrap();
    let plain = "# clear\nkind: Example\n# hide\nspec:\n    # about\n    ports:\n        # first\n        - 80\n";
    for (rule, pattern) in [("encrypted_comment_regex", "^ hide"), ("unencrypted_comment_regex", "^ clear")] {
        let config = json!({"creation_rules": [{"age": key.public, rule: pattern}]}).to_string();
        let object = opwright_yaml::to_json(&key.encrypt_by(&config, "a.yaml", plain).unwrap()).unwrap();
        assert!(object["spec"]["ports"][1].is_string());
        let decrypted = decrypt_object(&object, &keys_of(&[&key]), &mut Secrets::default());
        assert_eq!(decrypted, Ok(json!({"kind": "Example", "spec": {"ports": [80]}})), "{rule}");
    }
}

#[test]
fn content_that_does_not_fit_the_wanted_format_is_refused() {
    let key = SopsKey::age().unwrap();
    let encrypted = key.encrypt_secret(SECRET).unwrap();
    for to in [Format::Dotenv, Format::Ini, Format::Binary] {
        let (keys, mut secrets) = (keys_of(&[&key]), Secrets::default());
        let result = decrypt_file(encrypted.as_bytes(), Format::Yaml, to, &keys, Mac::Verify, &mut secrets);
        assert!(matches!(result, Err(Error::Unwritable { format, .. }) if format == to), "{to}");
    }
}
