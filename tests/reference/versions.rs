//! Masterminds' semver, by which Helm and Flux choose versions.

use opwright_manifest::text;
use opwright_template::semver::{Constraints, Version};
use serde_json::json;

use super::*;

fn version(random: &mut Rng, wildcards: &[&str]) -> String {
    let numbers = [&["0", "0", "0", "1", "1", "1", "2", "2", "10", "01"], wildcards].concat();
    let numbers: Vec<_> = (0..pick(random, &[1, 2, 3, 3, 3, 3])).map(|_| pick(random, &numbers)).collect();
    let ends = ["-0", "-rc.1", "-rc.10", "-rc.2+b", "-a-b", "-01", "+build", "-", ".4", "_1", "-rc..1", "-RC"];
    let end = if random.usize(..3) == 0 { pick(random, &ends) } else { "" };
    format!("{}{}{end}", pick(random, &["", "", "", "v"]), numbers.join("."))
}

fn range(random: &mut Rng) -> String {
    let mut range = String::new();
    for index in 0..pick(random, &[1, 1, 1, 2, 2, 3]) {
        range += if index > 0 { pick(random, &[" ", ",", ", ", " || ", "||", " - "]) } else { "" };
        range += pick(random, &["", "", "=", "!=", ">", "<", ">=", "<=", "=>", "=<", "~", "~>", "^", "^", ">= "]);
        range += &version(random, &["x", "*", "X"]);
    }
    range
}

fn ours(case: &Json) -> Answer {
    let range = Constraints::parse(text(&case["range"]));
    let mut answer = json!({"isRange": range.is_ok()});
    let Ok(version) = Version::parse(text(&case["version"])) else { return Ok(answer) };
    answer["version"] = version.to_string().into();
    if let Ok(range) = range {
        answer["isAllowed"] = range.allows(&version).into();
    }
    if let Ok(other) = Version::parse(text(&case["other"])) {
        answer["order"] = (version.cmp(&other) as i8).into();
    }
    Ok(answer)
}

#[test]
fn versions_are_read_ordered_and_matched_as_helm_and_flux_do() {
    let cases = random_cases(
        20_000,
        |random| json!({"range": range(random), "version": version(random, &[]), "other": version(random, &[])}),
    );
    // The library can take a `||` without spaces for a part of a hyphen range, which it then refuses.
    let is_deliberate = |case: &Json, theirs: &Answer, _: &Answer| {
        let range = text(&case["range"]).replace(" || ", " ");
        theirs.as_ref().is_ok_and(|it| it["isRange"] == false) && range.contains("||") && range.contains(" - ")
    };
    assert_agreement("versions", &cases, ours, is_deliberate);
}
