use proptest::prelude::*;
use serde_json::json;

use super::*;

#[test]
fn a_secret_is_masked_plain_encoded_and_quoted() {
    let mut secrets = Secrets::default();
    secrets.add_object(&json!({"kind": "Secret", "data": {"password": BASE64_STANDARD.encode("hun\"ter22")}}));
    assert_eq!(secrets.mask(r#"a hun"ter22 b "hun\"ter22" c aHVuInRlcjIy"#), r#"a REDACTED b "REDACTED" c REDACTED"#);
}

#[test]
fn a_short_secret_is_masked_as_a_word_only() {
    let mut secrets = Secrets::default();
    secrets.add_if_named_so("", &json!({"db": {"root_password": "admin", "user": "other"}}));
    assert_eq!(secrets.mask("admin, administrator, other"), "REDACTED, administrator, other");
}

#[test]
fn a_manifest_keeps_all_but_the_content_of_its_secrets() {
    let manifest = "---\n# Source: a\nkind: Secret\nstringData: {pin: '1'}\n---\n# Source: b\nkind: Pod # Secret\n";
    assert_eq!(
        Secrets::default().mask_manifest(manifest),
        "---\n# Source: a\nkind: Secret\nstringData:\n  pin: REDACTED\n---\n# Source: b\nkind: Pod # Secret\n"
    );
}

fn of(value: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add(value);
    secrets
}

#[test]
fn the_stored_form_is_a_list_of_texts() {
    let secrets: Secrets = serde_json::from_value(json!(["", "open sesame"])).unwrap();
    assert_eq!(secrets.mask("q=open+sesame"), "q=REDACTED");
    assert_eq!(json!(of("open sesame")), json!(["open sesame"]));
}

#[test]
fn a_short_secret_is_a_word_between_escapes_too() {
    assert_eq!(of("a&min").mask(r"x%3Aa%26min%40y \na\u0026min a%26mins"), r"x%3AREDACTED%40y \nREDACTED a%26mins");
}

#[test]
fn wrapped_base64_is_masked_and_the_next_line_is_not() {
    let encoded = BASE64_STANDARD.encode(format!("{}open sesame and more", "x".repeat(52)));
    let text = format!("a: |\n  {}\n  {}\nb: c\n", &encoded[..76], &encoded[76..]);
    assert_eq!(of("open sesame").mask(&text), "a: |\n  REDACTED\nb: c\n");
}

#[test]
fn only_what_a_text_holds_is_found_in_it() {
    let lines: Vec<String> = (0..40).map(|number| format!("line {number:02} of a long value")).collect();
    let mut secrets = of(&lines.join("\n"));
    secrets.add("not printed");
    secrets.add("a<b&c>d");
    let found = secrets.found_in(&format!(r#"{} "a\u003cb\u0026c\u003ed""#, lines[7]));
    assert_eq!(json!(found), json!(["a<b&c>d", lines[7]]));
}

/// What template functions and filters make of a text.
const ENCODERS: [fn(&str) -> String; 10] = [
    |text| percent_encoded(text).replace("%20", "+"),
    percent_encoded,
    |text| json!(text).to_string().replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026"),
    |text| {
        let unit = |unit: u16| char::from_u32(unit.into()).filter(char::is_ascii).map(String::from);
        let escaped = |half: u16| unit(half).unwrap_or_else(|| format!(r"\u{half:04x}"));
        json!(text).to_string().encode_utf16().map(escaped).collect()
    },
    |text| opwright_yaml::from_json(&json!({"key": format!("{} {text}", "x".repeat(70))})),
    |text| format!("'{}'", text.replace('\'', "''")),
    |text| format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;").replace('\'', "&#39;"),
    |text| BASE64_STANDARD.encode(text),
    |text| BASE64_STANDARD.encode(format!("user:{text}@host")),
];

fn percent_encoded(text: &str) -> String {
    let encoded =
        |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    text.bytes().map(encoded).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::testing::seeded() })]

    #[test]
    fn a_secret_is_masked_after_any_three_encoders(
        middle in r#"([ -~]|[\\"' %&<\n\té😀]|\\n|%41|&lt;){0,24}"#,
        encoders in prop::collection::vec(0..ENCODERS.len(), 0..=3),
    ) {
        let secret = format!("HEAD{middle}TAIL");
        let encoded = encoders.iter().fold(secret.clone(), |text, encoder| ENCODERS[*encoder](&text));
        let (secrets, text) = (of(&secret), format!("before: {encoded} after."));

        let masked = secrets.mask(&text);

        prop_assert!(masked.contains(MASK) && !masked.contains("HEAD") && !masked.contains("TAIL"), "{masked}");
        prop_assert!(masked.starts_with("before: ") && masked.ends_with(" after."), "{masked}");
        prop_assert_eq!(secrets.found_in(&text).mask(&text), masked);
    }

    #[test]
    fn a_text_without_the_secret_stays_as_it_is(text in r#"([ -~]|[\\%&#;u0d8\né]){0,80}"#) {
        prop_assert_eq!(of("open sesame").mask(&text), text);
    }
}
