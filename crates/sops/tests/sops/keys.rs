//! Which keys open a file, and what is said of those that do not.

use super::*;

fn open(encrypted: &str, keys: &[&SopsKey]) -> Result<String, Error> {
    decrypt("a.yaml", encrypted, &keys_of(keys), Mac::Verify).map(|plain| String::from_utf8(plain).unwrap())
}

#[test]
fn each_kind_of_key_opens_its_own_file_and_no_other() {
    let pgp = |algorithm| SopsKey::pgp(algorithm, "");
    let keys = [SopsKey::age(), SopsKey::post_quantum_age(), pgp("rsa2048"), pgp("future-default")].map(Result::unwrap);
    for key in &keys {
        let encrypted = key.encrypt_secret(SECRET).unwrap();
        assert_eq!(open(&encrypted, &keys.each_ref()).as_deref(), Ok(SECRET), "{}", key.public);

        let others: Vec<_> = keys.iter().filter(|other| other.public != key.public).collect();
        let error = open(&encrypted, &others).unwrap_err();
        assert!(matches!(error, Error::WrongKey { .. }) && error.to_string().contains(&key.public[..40]), "{error}");
    }
}

#[test]
fn an_entry_may_hold_several_keys_however_it_was_saved() {
    let pgp = || SopsKey::pgp("future-default", "");
    for [first, second] in [[SopsKey::age(), SopsKey::age()], [pgp(), pgp()]].map(|pair| pair.map(Result::unwrap)) {
        let saved = format!("\u{feff}{}\n{}", first.private, second.private).replace('\n', "\r\n");
        let keys = Keys::from_secret([(first.entry, saved.as_str()), ("sops.vault-token", "other")]).unwrap();
        for key in [&first, &second] {
            let decrypted = decrypt("a.yaml", key.encrypt_secret(SECRET).unwrap(), &keys, Mac::Verify);
            assert_eq!(decrypted.as_deref(), Ok(SECRET.as_bytes()));
        }
    }
}

#[test]
fn a_pgp_key_with_a_passphrase_is_named_as_a_cause() {
    let key = SopsKey::pgp("future-default", "locked").unwrap();
    let error = open(&key.encrypt_secret(SECRET).unwrap(), &[&key]).unwrap_err();
    assert!(error.to_string().ends_with("(which must have no passphrase)"), "{error}");
}

#[test]
fn a_key_is_never_quoted() {
    let key = SopsKey::age().unwrap();
    assert_eq!(format!("{:?}", keys_of(&[&key])), "1 age and 0 PGP keys");
    let cut = &key.private[..key.private.len() - 3];
    let message = |entry| Keys::from_secret([(entry, cut)]).unwrap_err().to_string();
    assert_eq!(
        message("a.agekey"),
        "the key `a.agekey` cannot be used: line 3 is not a private key as `age-keygen` writes it"
    );
    assert_eq!(
        message("a.asc"),
        "the key `a.asc` cannot be used: it is not a key as `gpg --export-secret-keys` writes it"
    );
}

#[test]
fn enough_key_groups_open_a_file() {
    let [a, b, c] = [(); 3].map(|()| SopsKey::age().unwrap());
    let groups = [&a, &b, &c].map(|key| json!({"age": [key.public]}));
    let config = json!({"creation_rules": [{"shamir_threshold": 2, "key_groups": groups}]}).to_string();
    for (name, plain) in *SAMPLES {
        let encrypted = a.encrypt_by(&config, name, plain).unwrap();
        let open = |keys: &[&SopsKey]| decrypt(name, &encrypted, &keys_of(keys), Mac::Verify);
        for enough in [&[&a, &b][..], &[&c, &a], &[&b, &c], &[&a, &b, &c]] {
            assert_eq!(open(enough).as_deref(), Ok(plain), "{name}");
        }
        assert_eq!(open(&[&b]), Err(Error::TooFewKeys { needed: 2, opened: 1 }));
    }
}

#[test]
fn a_key_service_is_blamed_only_if_no_other_key_could_do() {
    let key = SopsKey::age().unwrap();
    let mut object = opwright_yaml::to_json(&key.encrypt_secret(SECRET).unwrap()).unwrap();
    let open = |object: &_, keys: &[&SopsKey]| decrypt_object(object, &keys_of(keys), &mut Secrets::default());
    let (age, kms) = (object["sops"]["age"].clone(), json!([{"arn": "arn:aws:kms:example", "enc": "AAAA"}]));
    let needs_kms = Err(Error::NeedsKeyService { services: vec!["AWS KMS"] });

    object["sops"]["kms"] = kms.clone();
    assert!(open(&object, &[&key]).is_ok());
    assert!(matches!(open(&object, &[]), Err(Error::WrongKey { .. })));
    object["sops"]["age"] = json!([]);
    assert_eq!(open(&object, &[&key]), needs_kms);
    object["sops"]["kms"] = json!(null);
    object["sops"]["key_groups"] = json!([{"age": age}, {"kms": kms}]);
    assert_eq!(open(&object, &[&key]), needs_kms);
}
