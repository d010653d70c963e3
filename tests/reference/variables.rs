//! Flux's `postBuild` substitution.

use opwright_flux::substitute_variables as substitute;
use opwright_manifest::text;
use serde_json::json;

use super::*;

const SIGNS: [&str; 24] = [
    "", "", "=", ":=", ":-", ":?", ":+", "-", ":", ": ", "#", "##", "%", "%%", "/", "//", "/#", "/%", ",", ",,", "^",
    "^^", ",^", "::",
];
const PIECES: [&str; 23] = [
    "a", "b", "B", ".", "1", "2", "-1", "/", "/", ":", "*", "*", "?", "[a-b]", "[^a]", "[", "]", "\\", "$", "$$", "}",
    "é", "\n",
];

fn substitution(random: &mut Rng, depth: usize) -> String {
    let argument = |random: &mut Rng| match random.usize(..5) {
        0 if depth < 2 => substitution(random, depth + 1),
        1 => pick(random, &["0", "1", "3", "-2", "+1", "99"]).to_owned(),
        _ => jumble(random, &PIECES, 3),
    };
    let (name, sign) = (pick(random, &["a", "a", "a", "b", "b", "unset", "#a", "é"]), pick(random, &SIGNS));
    let arguments = match sign.chars().next() {
        None | Some(',' | '^') => String::new(),
        Some(separator @ ('/' | ':')) if random.usize(..4) > 0 => {
            format!("{}{separator}{}", argument(random), argument(random))
        }
        _ => argument(random),
    };
    format!("${{{name}{sign}{arguments}}}")
}

#[test]
fn variables_are_substituted_as_flux_does() {
    let cases = random_cases(20_000, |random| {
        let pieces = ["a", "a", "b", "B", ".", "/", "1", "*", "${b}", "é", "ß"];
        let pieces = if random.usize(..4) == 0 { &pieces[..] } else { &pieces[..pieces.len() - 2] };
        let value = |random: &mut Rng| jumble(random, pieces, 6);
        let variables = json!({"a": value(random), "b": value(random)});
        let text = [jumble(random, &PIECES, 2), substitution(random, 0), jumble(random, &PIECES, 2)].concat();
        json!({"text": text, "variables": variables, "strict": random.bool()})
    });
    let ours = |case: &Json| {
        let variables = serde_json::from_value(case["variables"].clone()).unwrap();
        substitute(text(&case["text"]), &variables, case["strict"] == true).map(Json::from).map_err(|it| it.to_string())
    };
    assert_agreement("substitute", &cases, ours, is_deliberate);
}

/// Flux can cut a character in two, and cannot read an offset that starts outside ASCII. We keep characters whole.
fn is_deliberate(case: &Json, theirs: &Answer, ours: &Answer) -> bool {
    let (source, is_ascii) = (text(&case["text"]), case["variables"].to_string().is_ascii());
    match (theirs, ours) {
        (Err(refusal), _) => refusal.contains("not UTF-8") || source.contains(":é"),
        (_, Err(refusal)) => !is_ascii && refusal.ends_with("splits a character"),
        _ => !is_ascii && source.contains(['#', '%']) && source.contains(['*', '?', '^']),
    }
}
