//! What looks like a defect in a trial, and is none.
//!
//! A made-up value may be plainly wrong, so a trial that has one counts only for faults that no value would mend.

use opwright_chart::{Error, ErrorClass, MissingFile};
use opwright_explore::schema::{self, Slot};
use opwright_explore::{Case, MADE_UP, Setting, Subject, Trial, values};
use opwright_manifest::{items, text};

use super::Sources;
use crate::Json;
use crate::object::{Fault, Violation};

pub(super) fn guesses(case: &Case) -> impl Iterator<Item = &Setting> {
    case.settings.iter().filter(|setting| setting.is_guess)
}

/// Tells what in a trial's output may have been made up.
pub(super) struct Guessed<'a> {
    case: &'a Case,
    /// All guesses but the numbers in fields that are known to hold one.
    doubtful: Vec<&'a Json>,
    /// The keys of the settings for which the chart has no default.
    added_keys: Vec<&'a str>,
    schema: Option<&'a Json>,
}

impl<'a> Guessed<'a> {
    /// `defaults` are the chart's.
    pub fn in_case(case: &'a Case, subject: &Subject<'a>, defaults: &Json) -> Self {
        let holds_number = |setting: &Setting| {
            let described = described(subject.schema, setting);
            values::get(defaults, &setting.path.0).is_some_and(Json::is_number)
                || ["integer", "number"].contains(&text(&described["type"]))
        };
        let doubtful = guesses(case).filter(|setting| !(setting.value.is_number() && holds_number(setting)));
        let added = |setting: &'a Setting| {
            let known = setting.path.ancestry().skip(1).take_while(|path| values::get(defaults, &path.0).is_some());
            setting.path.keys().skip(known.last().map_or(0, |path| path.keys().count()))
        };
        let added_keys = case.settings.iter().flat_map(added).collect();
        Self { case, doubtful: doubtful.map(|setting| &setting.value).collect(), added_keys, schema: subject.schema }
    }

    /// Whether a name or a message holds a made-up text.
    pub fn shows_in(&self, name: &str) -> bool {
        let mut texts = self.doubtful.iter().flat_map(|value| values::scalars(value)).filter_map(Json::as_str);
        name.contains(MADE_UP) || texts.any(|text| text.len() > 2 && name.contains(text))
    }

    fn is_in(&self, value: &Json) -> bool {
        let printed = value.to_string();
        let mut scalars = self.doubtful.iter().flat_map(|value| values::scalars(value));
        printed.contains(MADE_UP) || scalars.any(|it| printed.contains(it.to_string().trim_matches('"')))
    }

    fn has_key(&self, key: &str) -> bool {
        let has_it = |value: &&Json| values::keys(value).contains(&key) || text(value).contains(&format!("{key}:"));
        key.contains(MADE_UP) || self.doubtful.iter().any(has_it)
    }

    /// Whether a text or a block was made up for a field of this name, whatever the chart then made of it.
    fn is_for(&self, key: &str) -> bool {
        guesses(self.case).any(|setting| !setting.value.is_number() && setting.path.keys().next_back() == Some(key))
    }

    /// Whether the violation may be the fault of a value that was tried, and not of the chart.
    pub fn explains(&self, violation: &Violation, object: &Json) -> bool {
        // A template may compare a value with a word that it never expects. A CRD's enum does promise that each works.
        let is_passed_on = |setting: &Setting| {
            let printed = violation.value.as_str().map_or_else(|| violation.value.to_string(), str::to_owned);
            setting.value == printed && items(&described(self.schema, setting)["enum"]).is_empty()
        };
        if matches!(violation.fault, Fault::WrongValue | Fault::WrongType)
            && self.case.settings.iter().any(is_passed_on)
        {
            return true;
        }
        // A helper may ask for a key that only some of the blocks that it prints can have.
        let key = violation.keys().next_back().unwrap_or_default();
        if violation.fault == Fault::Unknown && self.added_keys.contains(&key) {
            return true;
        }
        if guesses(self.case).next().is_none() {
            return false;
        }
        let holder = violation.steps.split_last().map_or(&[][..], |(_, holder)| holder);
        let holder = holder.iter().fold(object, |outer, step| {
            step.parse().ok().and_then(|index: usize| outer.get(index)).unwrap_or(&outer[step])
        });
        match violation.fault {
            Fault::Unserved => {
                let is_version = |setting: &Setting| setting.path.to_string().to_lowercase().contains("version");
                self.shows_in(&violation.cause) || guesses(self.case).any(is_version)
            }
            Fault::Unknown => {
                // A block that is indented too little leaves its own key empty, and spills beside it.
                let has_spilt = |setting: &Setting| {
                    let name = setting.path.to_string().to_lowercase();
                    let mut fields = holder.as_object().into_iter().flatten();
                    // A list may stand at the depth of its key, so the block must be known to be a map.
                    let is_map = key != MADE_UP || name.ends_with("labels") || name.ends_with("annotations");
                    is_map && fields.any(|(own, value)| value.is_null() && name.ends_with(&own.to_lowercase()))
                };
                let is_made_up = self.has_key(key) || self.shows_in(&key.to_lowercase().replace('_', "-"));
                is_made_up && !self.case.settings.last().is_some_and(has_spilt)
            }
            Fault::Missing | Fault::WrongValue => true,
            Fault::WrongType => {
                violation.value == ""
                    || self.is_in(&violation.value)
                    || self.has_key(key)
                    || self.is_for(key)
                    || violation.field().contains(MADE_UP)
                    || !violation.cause.contains(", not")
            }
            Fault::Inconsistent => self.is_in(holder) || !violation.cause.contains("no volume") || self.is_in(object),
        }
    }
}

fn described<'s>(root: Option<&'s Json>, setting: &Setting) -> &'s Json {
    match root.map(|root| schema::slot(root, &setting.path)) {
        Some(Slot::Described(described)) => described,
        _ => &Json::Null,
    }
}

/// Whether a template looked in a made-up list or map for a field that it lacks.
fn lacks_a_field(trial: &Trial) -> bool {
    guesses(&trial.case).filter(|setting| !setting.path.0.is_empty()).any(|setting| {
        let mut inside = trial.reads.values.iter().filter_map(|read| read.path.0.strip_prefix(&setting.path.0[..]));
        inside.any(|rest| values::get(&setting.value, rest).is_none())
    })
}

pub(super) fn is_the_charts_fault(trial: &Trial, error: &Error, sources: &Sources, guessed: &Guessed) -> bool {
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
    let is_plain = |setting: &Setting| {
        !setting.value.is_array() && !setting.value.is_object() && !text(&setting.value).contains(": ")
    };
    let is_in_nil_path = |setting: &Setting| setting.path.keys().next_back().is_none_or(|key| nil_path.contains(key));
    let is_about_numbers =
        guessed.doubtful.is_empty() && (cause.starts_with("wrong type") || cause.contains("incompatible types"));
    match error.class() {
        _ if guesses(&trial.case).next().is_none() => true,
        _ if is_last_guessed && !trial.fails_in_any_shape => false,
        ErrorClass::InvalidOutput => {
            !lacks_a_field(trial) && settings.iter().rev().skip(1).all(|earlier| !earlier.is_guess || is_plain(earlier))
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
