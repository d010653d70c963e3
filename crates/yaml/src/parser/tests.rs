use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{Document, MAX_DEPTH, documents_to_json, parse, to_json};

#[test]
fn plain_scalars_get_the_types_of_yaml_1_1() {
    let read = to_json("[yes, off, y, N, 'on', tRUE, ~, 0755, 0o17, 0x1F, 1_000, 1e3, 089, .5, 1:30, 2024-01-02]");
    let expected =
        json!([true, false, true, false, "on", "tRUE", null, 493, 15, 31, 1000, 1000, 89, 0.5, "1:30", "2024-01-02"]);
    assert_eq!(read.unwrap(), expected);
}

#[test]
fn keys_become_strings_and_the_last_wins() {
    assert_eq!(to_json("on: 1\n80: a\n1.10: b\n80: c").unwrap(), json!({"true": 1, "80": "c", "1.1": "b"}));
}

#[test]
fn merges_apply_where_they_stand() {
    let read = to_json("a: &a {x: 1, k: 1}\nb: &b\n  x: 2\n  z: 2\nc:\n  k: 0\n  <<: [*a, *b]\n  z: 3").unwrap();
    assert_eq!(read["c"], json!({"x": 1, "k": 1, "z": 3}));
}

#[test]
fn block_collections_nest_in_every_way() {
    let read = to_json("a:\n- b: 1\n  c:\n  - - 2\n    - 3\n-\n? k\n: - v\nd: !!str\n  4\n").unwrap();
    assert_eq!(read, json!({"a": [{"b": 1, "c": [[2, 3]]}, null], "k": ["v"], "d": "4"}));
}

#[test]
fn scalars_fold_and_chomp() {
    for (text, expected) in [
        ("k: a\n  b\n\n  c # note", "a b\nc"),
        ("k: 'a''b \n c'", "a'b c"),
        ("k: \"a\\\n  b\\t\\u00e9\\ud83d\\ude00\\/\"", "ab\té😀/"),
        ("k: |\n  a\n   b\n\n", "a\n b\n"),
        ("k: |+\r\n  a\r\n\r\n", "a\n\n"),
        ("k: |2-\n   a\n", " a"),
        ("k: |\n  a", "a"),
        ("k: >\n\n  a\n  b\n\n  c\n    d\n  e\n", "\na b\nc\n  d\ne\n"),
    ] {
        assert_eq!(to_json(text).unwrap()["k"], expected, "{text:?}");
    }
}

#[test]
fn what_helm_tolerates_is_accepted() {
    for (text, expected) in [
        ("k: \"x\"#c", json!("x")),
        ("k: [1]#c", json!([1])),
        ("k: |#c\n  x", json!("x")),
        ("k: [-]", json!(["-"])),
        ("k: \"\\'\"", json!("'")),
        ("k: [\n1,\n\t{\"a\":2}, b: 3\n]", json!([1, {"a": 2}, {"b": 3}])),
        ("\u{FEFF}%YAML 1.1\n---\nk: \"a\nb\"", json!("a b")),
    ] {
        assert_eq!(to_json(text).unwrap()["k"], expected, "{text:?}");
    }
}

#[test]
fn mistakes_name_their_line_and_quote_nothing() {
    for (text, line, cause) in [
        ("a: 1\nsecret\nb: 2", 2, "expected `:`"),
        ("a: 1\n b: secret", 2, "`: ` is not allowed"),
        ("a:\n\tb: secret", 2, "tabs"),
        ("a:\n  - 1\n  secret: 2", 3, "expected `- `"),
        ("a: 1\nb: 'secret\nc: 2", 2, "never closed"),
        ("a: *secret", 1, "alias"),
        ("a: &secret [*secret]", 1, "alias"),
        ("a: {{ secret }}", 1, "a key must be"),
        ("a: .inf", 1, "infinity"),
        ("\na: \x01", 2, "control"),
    ] {
        let message = to_json(text).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}: ")) && message.contains(cause), "{text:?}: {message}");
        assert!(!message.contains("secret"));
    }
}

#[test]
fn empty_documents_are_left_out() {
    assert_eq!(documents_to_json("---\n---\na: 1\n...\n--- # c\n--- 2\n").unwrap(), [json!({"a": 1}), json!(2)]);
    assert_eq!(to_json("# nothing").unwrap(), json!(null));
}

#[test]
fn text_after_the_first_document_matters_only_when_all_are_read() {
    assert_eq!(to_json("  a: 1\nb: 2").unwrap(), json!({"a": 1}));
    assert_eq!(documents_to_json("  a: 1\nb: 2").unwrap_err().line(), 2);
}

#[test]
fn spans_cover_keys_and_values() {
    let text = "- chart: 'é' # note\n";
    let documents = parse(text).unwrap();
    let entry = &documents[0].as_list().unwrap()[0].as_map().unwrap()[0];
    assert_eq!(&text[entry.key_span.start..entry.key_span.end], "chart");
    assert_eq!(&text[entry.value.span.start..entry.value.span.end], "'é'");
}

#[test]
fn an_alias_bomb_is_refused_before_it_is_expanded() {
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert!(Document::first(&bomb).is_err_and(|error| error.to_string().contains("aliases expand past the limit")));
}

#[test]
fn nesting_is_limited_however_it_is_spelled() {
    let chained = (1..=MAX_DEPTH).map(|level| format!("- &a{level} [*a{}]\n", level - 1)).collect::<String>();
    for text in ["[".repeat(100_000), "- ".repeat(100_000), "[a: ".repeat(100_000), format!("- &a0 x\n{chained}")] {
        assert!(to_json(&text).unwrap_err().to_string().contains("nesting exceeds the limit"));
    }
    assert!(to_json(&"- ".repeat(MAX_DEPTH)).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(text in "([-?:,\\[\\]{}#&*!|>'\"%\\\\ \t\r\n\u{85}é1a]|: |- |\n  |---|<<){0,24}") {
        if let Err(error) = parse(&text) {
            prop_assert!(error.line() <= text.split('\n').count());
            prop_assert!(error.diagnostic("file", &text).to_string().contains("file"));
        }
    }
}
