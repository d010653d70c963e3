//! Files that were changed without SOPS.

use serde_json::Value as Json;

use super::*;

#[test]
fn a_change_in_the_clear_breaks_the_mac_unless_that_covers_only_encrypted_values() {
    let key = SopsKey::age().unwrap();
    let keys = keys_of(&[&key]);
    let renamed = |text: &str| text.replace("name: database", "name: other");
    let changed = renamed(&key.encrypt_secret(SECRET).unwrap());
    assert_eq!(decrypt("a.yaml", &changed, &keys, Mac::Verify), Err(Error::WrongMac));
    assert_eq!(decrypt("a.yaml", &changed, &keys, Mac::Ignore), Ok(renamed(SECRET).into()));

    let rule = json!({"age": key.public, "encrypted_regex": "^stringData$", "mac_only_encrypted": true});
    let changed = renamed(&key.encrypt_by(&json!({"creation_rules": [rule]}).to_string(), "a.yaml", SECRET).unwrap());
    assert_eq!(decrypt("a.yaml", &changed, &keys, Mac::Verify), Ok(renamed(SECRET).into()));
    let removed = changed.replace("password: ENC", "# ENC");
    assert_eq!(decrypt("a.yaml", removed, &keys, Mac::Verify), Err(Error::WrongMac));
}

#[test]
fn a_damaged_value_is_named_and_not_quoted_even_without_the_mac() {
    let key = SopsKey::age().unwrap();
    let encrypted = key.encrypt_secret(SECRET).unwrap();
    let cases = [
        ("password:", "moved:", "the value of `stringData.moved` was changed or moved without SOPS"),
        (",iv:", ",iv:A", "the value of `stringData.password` is cut short or garbled"),
        ("type:str", "type:int", "the value of `stringData.password` does not have the type that it names"),
        (
            "stringData:",
            "stringData:\n    added: hunter2",
            "the value of `stringData.added` is not encrypted, though the file's rules say that it is",
        ),
        ("sops:", "other:", "it has no metadata of SOPS"),
        ("$\n", "(\n", "its `encrypted_regex` is not a regular expression"),
        (
            "kind: Secret",
            "kind: a: b",
            "line 2: `: ` is not allowed here; check the indentation, or put the value in quotes",
        ),
    ];
    for (old, new, message) in cases {
        let result = decrypt("a.yaml", encrypted.replacen(old, new, 1), &keys_of(&[&key]), Mac::Ignore);
        assert_eq!(result, Err(Error::Damaged(message.into())));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let refusal = |name, text: String| decrypt(name, text, &Keys::default(), Mac::Ignore).unwrap_err().to_string();
    assert_eq!(refusal("a.env", "a".repeat(6 << 20)), "it is larger than 5 MiB");
    assert!(refusal("a.json", "[".repeat(100_000)).starts_with("recursion limit"));
    assert!(refusal("a.yaml", "[".repeat(100_000)).contains("nesting exceeds"));
    let recipients = (0..1000).map(|index| format!("sops_age__list_{index}__map_enc=a\n")).collect();
    assert_eq!(refusal("a.env", recipients), "its metadata names more than 256 keys");
}

#[test]
fn a_file_that_would_take_far_more_than_its_size_is_refused() {
    let key = SopsKey::age().unwrap();
    let encrypted = key.encrypt("a.json", r#"{"a_unencrypted": "here"}"#, &[]).unwrap();
    let refusal = |value: String, to| {
        let text = encrypted.replace("\"here\"", &value);
        let result =
            decrypt_file(text.as_bytes(), Format::Json, to, &keys_of(&[&key]), Mac::Ignore, &mut Secrets::default());
        result.unwrap_err().to_string()
    };
    let deep = format!("{}[{}0]{}", r#"{"a":"#.repeat(120), "0,".repeat(200_000), "}".repeat(120));
    let wide: Json = (0..10_000).map(|index| index.to_string()).chain(["a".repeat(4000)]).map(|key| (key, 0)).collect();
    for (value, to) in [(deep.clone(), Format::Json), (deep, Format::Yaml), (wide.to_string(), Format::Ini)] {
        assert!(refusal(value, to).ends_with("it would be larger than 20 MiB"), "{to}");
    }
    assert!(refusal(json!({"a".repeat(5000): 0}).to_string(), Format::Json).ends_with("exceed 4096 bytes"));
}

#[test]
fn random_damage_never_panics_and_never_leaks() {
    let (age, pgp) = (SopsKey::age().unwrap(), SopsKey::pgp("future-default", "").unwrap());
    let keys = keys_of(&[&age, &pgp]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut damage = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        let start = random.usize(..bytes.len());
        let length = [0, 1, 1, 8, 200][random.usize(..5)];
        let inserted = ["", "A", "\n", "#", "\"", "`", "é", "- ", "[", ": ", "&a ", "\n---\n"][random.usize(..12)];
        bytes.splice(start..bytes.len().min(start + length), inserted.bytes());
        bytes
    };
    for (key, (name, plain)) in SAMPLES.map(|sample| (&age, sample)).into_iter().chain([(&pgp, SAMPLES[0])]) {
        let encrypted = key.encrypt(name, plain, &[]).unwrap();
        let errors: Vec<_> =
            (0..150).filter_map(|_| decrypt(name, damage(&encrypted), &keys, Mac::Verify).err()).collect();
        assert!(errors.len() > 75, "{name}");
        assert!(!format!("{errors:?}").contains("hunter2"));
    }
    for key in [&age, &pgp] {
        let is_refused = |_: &u32| Keys::from_secret([(key.entry, damage(&key.private))]).is_err();
        assert!((0..300).filter(is_refused).count() > 30);
    }
}
