//! The template language and every function, on cases written by hand.
//!
//! Each line of a file in `cases/` is a template, or a bare pipeline. One that starts with `!` must be refused.

use std::collections::BTreeSet;

use opwright_chart::HelmVersion::{self, V3, V4};

use crate::compare::{Comparison, Renderer};

const LANGUAGE: &str = include_str!("cases/language.txt");
const QUIRKS: &str = include_str!("cases/quirks.txt");
const HELM_4: &str = include_str!("cases/helm-4.txt");
const FUNCTIONS: &str = concat!(
    include_str!("cases/builtins.txt"),
    include_str!("cases/text.txt"),
    include_str!("cases/collections.txt"),
    include_str!("cases/formats.txt"),
);

/// Each case's template, and whether it must be refused.
fn cases(file: &str) -> impl Iterator<Item = (String, bool)> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let case = line.strip_prefix("! ").unwrap_or(line);
        (if case.contains("{{") { case.to_owned() } else { format!("{{{{ {case} }}}}") }, case != line)
    })
}

fn assert_as_helm(helm: HelmVersion, file: &str) {
    let refused = Comparison::new(helm).assert_same(&cases(file).map(|(case, _)| case).collect::<Vec<_>>());
    let surprises: Vec<_> = cases(file).filter(|(case, is_refused)| refused.contains(case) != *is_refused).collect();
    assert!(surprises.is_empty(), "both disagree with these marks: {surprises:#?}");
}

#[test]
fn the_language_is_helms() {
    assert_as_helm(V3, LANGUAGE);
}

#[test]
fn the_functions_are_helms() {
    assert_as_helm(V3, FUNCTIONS);
}

#[test]
fn the_quirks_are_helms() {
    assert_as_helm(V3, QUIRKS);
}

#[test]
fn the_switch_gives_helm_4s_language_and_functions() {
    assert_as_helm(V4, &[LANGUAGE, FUNCTIONS, QUIRKS, HELM_4].concat());
}

#[test]
fn helm_4s_functions_are_refused_without_the_switch() {
    let comparison = Comparison::new(V3);
    for (case, _) in cases(HELM_4) {
        for renderer in [Renderer::Opwright, Renderer::Helm] {
            assert!(comparison.render(renderer, &case).is_err(), "{case}");
        }
    }
}

#[test]
fn the_cases_call_every_function() {
    let in_name = |character: char| character.is_ascii_alphanumeric() || "_.$".contains(character);
    // Helm lacks these, and the template engine's own tests cover them.
    let mut called = BTreeSet::from(["genJWT", "hasPassed", "readCert"].map(str::to_owned));
    for (case, is_refused) in cases(&[FUNCTIONS, QUIRKS, HELM_4].concat()) {
        let outside_strings = case.replace("\\\"", "").split('"').step_by(2).collect::<Vec<_>>().join(" ");
        // `call` and `fail` can only fail.
        let names = outside_strings
            .split(|character| !in_name(character))
            .filter(|name| !is_refused || ["call", "fail"].contains(name));
        called.extend(names.map(str::to_owned));
    }
    let uncalled: Vec<_> = opwright_template::function_names(V4).filter(|name| !called.contains(*name)).collect();
    assert!(uncalled.is_empty(), "no case calls {uncalled:?}");
}
