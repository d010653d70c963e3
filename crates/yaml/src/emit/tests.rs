use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::{EmitError, Style, from_json, to_json, write};

#[test]
fn strings_are_quoted_as_to_yaml_quotes_them() {
    for (text, expected) in [
        ("yes", "\"yes\""),
        ("1.0", "\"1.0\""),
        ("1:30", "\"1:30\""),
        ("2024-02-29", "\"2024-02-29\""),
        ("2023-02-29", "2023-02-29"),
        ("", "\"\""),
        ("a: b", "'a: b'"),
        ("*x's", "'*x''s'"),
        ("a#b", "a#b"),
        ("😀", "\"\\U0001F600\""),
        ("x\ny\n", "|\n  x\n  y"),
        (" x\ny", "|2-\n   x\n  y"),
        ("x\n\n", "|+\n  x\n"),
        ("x \ny", "\"x \\ny\""),
    ] {
        assert_eq!(from_json(&json!(text)), format!("{expected}\n"));
    }
}

#[test]
fn long_lines_fold_past_column_80() {
    let words = |count| vec!["abcdefghi"; count].join(" ");
    assert_eq!(from_json(&json!({"k": words(10)})), format!("k: {}\n  {}\n", words(8), words(2)));
}

#[test]
fn keys_are_in_natural_order() {
    assert_eq!(from_json(&json!({"a10": 1, "a2": 1, "B": 1, "_": 1})), "_: 1\nB: 1\na2: 1\na10: 1\n");
}

#[test]
fn the_styles_differ_in_lists_and_large_numbers() {
    let value = json!({"a": [{"b": [], "c": [[1e6, 1234567.5]]}]});
    assert_eq!(from_json(&value), "a:\n- b: []\n  c:\n  - - 1000000\n    - 1.2345675e+06\n");
    let pretty = write(&value, Style::Pretty, usize::MAX).unwrap();
    assert_eq!(pretty, "a:\n  - b: []\n    c:\n      - - 1e+06\n        - 1.2345675e+06\n");
}

#[test]
fn writing_stops_at_the_limit() {
    assert_eq!(write(&json!(vec!["word"; 100]), Style::Kubernetes, 50), Err(EmitError::TooLong));
}

fn any_json() -> impl Strategy<Value = Json> {
    let text = "([-?:#'\"\\\\ \t\r\n\u{7F}\u{85}\u{2028}\u{FEFF}é😀0-2.ey]|<<|[a-z]{30} ){0,9}";
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<i32>().prop_map(|number| Json::from(f64::from(number) + 0.25)),
        text.prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(value in any_json()) {
        prop_assert_eq!(to_json(&from_json(&value)), Ok(value));
    }
}
