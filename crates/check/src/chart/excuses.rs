//! What looks like a defect in a trial, and is none.
//!
//! A made-up value may be plainly wrong, so a trial that has one counts only for faults that no value would mend.

use opwright_chart::{Error, ErrorClass, MissingFile};
use opwright_explore::{Case, MADE_UP, Setting, Trial};

use super::Sources;
use crate::Json;
use crate::object::{Fault, Violation};

pub(super) fn guesses(case: &Case) -> impl Iterator<Item = &Setting> {
    case.settings.iter().filter(|setting| setting.is_guess)
}

pub(super) fn is_the_charts_fault(trial: &Trial, error: &Error, sources: &Sources) -> bool {
    let cause = error.of_template().map_or("", |error| error.cause());
    let nil_path = error.of_template().and_then(|error| error.nil_path()).unwrap_or_default();
    let is_nil_value = nil_path.starts_with(".Values.") && cause.starts_with("nil pointer");
    // Inside `with` or `range`, a template asked the dot for what only `$` has.
    let lost_the_root = ["Values", "Release", "Chart", "Files", "Capabilities", "Template"].iter().any(|name| {
        cause.contains(&format!("field {name} in")) || nil_path.ends_with(&format!(".{name}")) && is_nil_value
    });
    if lost_the_root || cause.starts_with("wrong number of args") {
        return true;
    }
    let file = error.location().and_then(|(file, _)| sources.part(file));
    // On a real cluster the lookup may find something.
    let follows_lookup = !trial.lookups.is_empty() && file.is_some_and(|file| file.text().contains("lookup"));
    if follows_lookup && error.class() == ErrorClass::Other && !is_nil_value {
        return false;
    }
    let settings = &trial.case.settings;
    let is_last_guessed = settings.last().is_some_and(|setting| setting.is_guess);
    let is_plain = |setting: &Setting| !setting.value.is_array() && !setting.value.is_object();
    let is_in_nil_path = |setting: &Setting| setting.path.keys().next_back().is_none_or(|key| nil_path.contains(key));
    // A number is made up only for a field that is known to hold one.
    let is_about_numbers = guesses(&trial.case).all(|setting| setting.value.is_number())
        && (cause.starts_with("wrong type") || cause.contains("incompatible types"));
    match error.class() {
        _ if guesses(&trial.case).next().is_none() => true,
        _ if is_last_guessed && !trial.fails_in_any_shape => false,
        ErrorClass::InvalidOutput => {
            settings.iter().rev().skip(1).all(|earlier| !earlier.is_guess || is_plain(earlier))
        }
        _ => is_about_numbers || is_nil_value && !guesses(&trial.case).any(is_in_nil_path),
    }
}

/// Whether the template, whose text is `source`, tests for the file or has something to use in its place.
pub(super) fn is_optional(file: &MissingFile, source: &str) -> bool {
    let starts_with =
        |action: &str, words: &[&str]| words.iter().any(|word| action.trim_start_matches(['-', ' ']).starts_with(word));
    let is_test = |action: &str| starts_with(action, &["if ", "else ", "with "]);
    let (before, after) = source.split_at(source.floor_char_boundary(file.site.offset));
    let action = [before.rsplit("{{").next(), after.split("}}").next()].map(Option::unwrap_or_default).concat();
    let tested = if file.is_pattern { "Files.Glob".to_owned() } else { format!("\"{}", file.name) };
    let actions = || source.split("{{").filter_map(|rest| rest.split("}}").next());
    let variable = action
        .trim_start_matches(['-', ' '])
        .split([' ', ':', '='])
        .next()
        .filter(|word| word.starts_with('$') && !word.contains('.'));
    let is_spare = |name: &str| {
        let uses: Vec<_> = actions().filter(|other| other.contains(name)).collect();
        uses.len() == 1 || uses.iter().any(|other| is_test(other) || other.contains("default"))
    };
    is_test(&action)
        || actions().any(|other| is_test(other) && other.contains(&tested))
        || action.split([' ', '(', '|']).any(|word| word == "default" || word == "coalesce")
        || variable.is_some_and(is_spare)
}

pub(super) fn may_come_from_a_guess(violation: &Violation, object: &Json) -> bool {
    let holder = violation.steps.split_last().map_or(&[][..], |(_, holder)| holder);
    let holder = holder.iter().fold(object, |outer, step| {
        step.parse().ok().and_then(|index: usize| outer.get(index)).unwrap_or(&outer[step])
    });
    let is_made_up = |value: &Json| value.to_string().contains(MADE_UP);
    match violation.fault {
        Fault::Unserved => violation.cause.contains(MADE_UP),
        Fault::Missing | Fault::WrongValue => true,
        Fault::WrongType => {
            violation.value == ""
                || is_made_up(&violation.value)
                || violation.field().contains(MADE_UP)
                || !violation.cause.contains(", not")
        }
        Fault::Inconsistent => is_made_up(holder) || !violation.cause.contains("no volume") || is_made_up(object),
    }
}
