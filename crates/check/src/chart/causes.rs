//! What the findings of one defect have in common, wherever in a chart it shows.

use opwright_chart::{Error, ErrorClass, ValuePath};
use opwright_explore::Case;

use super::{Sources, sources};
use crate::Place;
use crate::object::{Fault, Violation};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// A line of a file, under whichever of its aliases the chart is rendered.
    Line(String, usize),
    /// A file, a named template or a value that is not there.
    Absence(String),
    /// What a setting does to the output of every template that prints it.
    BadOutput(Option<ValuePath>, String),
    /// A setting that needs others.
    Switch(ValuePath),
    /// The same fault and value under the same key.
    Field(String),
    /// A port that the probes of a template ask for.
    Probes(String, Option<ValuePath>),
    /// What is drawn afresh, with the checksums of it.
    Draw(String),
    /// Steps that wait for each other.
    Circle,
}

fn last_setting(case: &Case) -> Option<ValuePath> {
    case.settings.last().map(|setting| setting.path.clone()).filter(|path| !path.0.is_empty())
}

impl Cause {
    pub fn at(place: &Place) -> Self {
        Self::Line(place.file.clone(), place.line)
    }

    pub fn of_error(error: &Error, case: &Case, place: &Place, sources: &Sources) -> Self {
        let nil_value = error.of_template().and_then(|error| error.nil_path()).filter(|it| it.starts_with(".Values."));
        match (error.class(), nil_value) {
            (ErrorClass::MissingTemplate, _) => {
                let cause = sources::cause(error);
                Self::Absence(sources.missing_with(cause.split('"').nth(1).unwrap_or(&cause)).to_owned())
            }
            // The line of the output differs from one template to the next.
            (ErrorClass::InvalidOutput, _) => {
                Self::BadOutput(last_setting(case), sources::cause(error).replace(char::is_numeric, ""))
            }
            (_, Some(path)) => Self::Absence(path.to_owned()),
            _ => Self::at(place),
        }
    }

    pub fn of_violation(violation: &Violation, case: &Case) -> Self {
        match last_setting(case) {
            Some(path) if violation.fault == Fault::Missing => Self::Switch(path),
            _ => {
                let key = violation.keys().next_back().unwrap_or_default();
                let value = (violation.fault != Fault::Unknown).then_some(&violation.value);
                Self::Field(format!("{key} {} {value:?}", violation.cause))
            }
        }
    }

    pub fn of_probe(template: &str, case: &Case) -> Self {
        Self::Probes(template.to_owned(), last_setting(case))
    }
}
