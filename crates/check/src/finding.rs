//! What `check` and `test` report.

use std::fmt;
use std::ops::Range;

use opwright_chart::Chart;
use opwright_explore::Object;
use opwright_project::Document;
use opwright_yaml::{Severity, Span};

use crate::Json;
use crate::chart::Sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    MissingFile,
    DeadField,
    ProbeMismatch,
    Policy,
    UnusedCrd,
    NoPlacement,
    RenderError,
    InvalidObject,
    MissingRbac,
    WatchWithoutCrd,
    UnstableOutput,
    CrdUpgrade,
    SnakeCase,
    OperatorNamespace,
    Unreadable,
    Incomplete,
    NotReady,
    ChartTest,
    NotRepaired,
    NotDeleted,
    LeftBehind,
    ImmutableField,
    LostChange,
    Irreversible,
    DataLoss,
    SecretChanged,
    CommandFailed,
}

impl Rule {
    /// Each rule with its name and what it finds, in the order of the variants.
    pub const ALL: [(Self, &str, &str); 27] = [
        (Self::MissingFile, "missing-file", "A file or template that is needed is absent, or left out of the image"),
        (Self::DeadField, "dead-field", "A field changes no output, or the CRD prunes a value that is read"),
        (Self::ProbeMismatch, "probe-mismatch", "A probe asks for a path or port that is not served"),
        (Self::Policy, "policy", "A pod departs from a WorkloadPolicy"),
        (Self::UnusedCrd, "unused-crd", "Nothing watches or mentions a CRD"),
        (Self::NoPlacement, "no-placement", "A kind makes pods, yet cannot set their tolerations or affinity"),
        (Self::RenderError, "render-error", "A resource that the schema allows fails to render"),
        (Self::InvalidObject, "invalid-object", "Kubernetes would refuse a rendered object or a sample"),
        (Self::MissingRbac, "missing-rbac", "The operator lacks a right that it needs"),
        (Self::WatchWithoutCrd, "watch-without-crd", "No shipped CRD serves a watched or owned kind"),
        (Self::UnstableOutput, "unstable-output", "Two renders of one resource differ"),
        (Self::CrdUpgrade, "crd-upgrade", "A change to a CRD or chart would refuse or lose what is stored"),
        (Self::SnakeCase, "snake-case", "Ansible's renaming of keys corrupts a block that is passed on whole"),
        (Self::OperatorNamespace, "operator-namespace", "Resources share a namespace with their operator"),
        (Self::Unreadable, "unreadable", "An input cannot be read"),
        (Self::Incomplete, "incomplete", "Part of an input was not examined"),
        (Self::NotReady, "not-ready", "A sample does not become ready"),
        (Self::ChartTest, "chart-test", "A chart's own test fails"),
        (Self::NotRepaired, "not-repaired", "A deleted child does not come back"),
        (Self::NotDeleted, "not-deleted", "A resource cannot be deleted"),
        (Self::LeftBehind, "left-behind", "An object stays after its resource is deleted"),
        (Self::ImmutableField, "immutable-field", "A change is refused that a fresh install takes"),
        (Self::LostChange, "lost-change", "A change gives another result than a fresh install"),
        (Self::Irreversible, "irreversible", "A change cannot be undone"),
        (Self::DataLoss, "data-loss", "A change takes a volume away from its pods"),
        (Self::SecretChanged, "secret-changed", "An upgrade changes a password or a key"),
        (Self::CommandFailed, "command-failed", "The author's own tests fail"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known, _)| *known == name).map(|(rule, ..)| *rule)
    }

    pub fn error(self, place: Place, message: impl Into<String>, help: impl Into<String>) -> Finding {
        Finding {
            rule: self,
            severity: Severity::Error,
            place,
            message: message.into(),
            help: help.into(),
            resource: None,
            edit: None,
        }
    }

    pub fn warning(self, place: Place, message: impl Into<String>, help: impl Into<String>) -> Finding {
        self.error(place, message, help).error_if(false)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub place: Place,
    pub message: String,
    /// How to mend it.
    pub help: String,
    /// The smallest resource that triggers it, or the values for a chart on its own.
    pub resource: Option<Json>,
    /// The merge patch of that resource which shows it, where it takes one.
    pub edit: Option<Json>,
}

impl Finding {
    pub fn error_if(self, is_error: bool) -> Self {
        Self { severity: if is_error { Severity::Error } else { Severity::Warning }, ..self }
    }

    pub(crate) fn order(&self) -> impl Ord {
        (&self.place.file, self.place.line, self.rule, &self.message)
    }
}

/// Something that `test` tried without a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Test {
    /// The sample that it began with.
    pub subject: String,
    pub name: String,
    /// Why it could not be tried after all.
    pub skipped: Option<String>,
}

/// A stretch of one line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// The text of the line. It is empty where the place is a whole file.
    pub(crate) excerpt: String,
    pub(crate) marked: Range<usize>,
    /// The line above, which may hold a suppression.
    pub(crate) above: String,
}

impl Place {
    pub fn whole(file: impl fmt::Display) -> Self {
        Self::new(file, "", Span::default())
    }

    pub(crate) fn new(file: impl fmt::Display, source: &str, span: Span) -> Self {
        let start = source.floor_char_boundary(span.start);
        let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = source[start..].find(['\r', '\n']).map_or(source.len(), |at| start + at);
        let end = source.floor_char_boundary(span.end.clamp(start, line_end));
        let file = file.to_string();
        Self {
            file: file.trim_start_matches("./").replace("/./", "/"),
            line: span.line(source),
            excerpt: source[line_start..line_end].to_owned(),
            marked: start - line_start..end - line_start,
            above: source[..line_start].lines().next_back().unwrap_or_default().to_owned(),
        }
    }

    /// A whole line, less its indentation.
    pub fn of_line(file: impl fmt::Display, source: &str, line: usize) -> Self {
        let start: usize = source.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let indentation = source[start..].bytes().take_while(|byte| *byte == b' ').count();
        Self::new(file, source, Span::new(start + indentation, source.len()))
    }

    /// The field with this dotted path, or the nearest that the document has.
    pub fn of(document: &Document, field: &str) -> Self {
        let (document, span) = document.locate(field);
        Self::new(document.file.display(), &document.source, span)
    }

    /// The line of a chart's template that most likely wrote the field with these keys, in a rendered object.
    pub fn in_template(chart: &Chart, object: &Object, keys: &[String]) -> Option<Self> {
        Sources::of(chart).field(object, keys.iter().map(String::as_str))
    }

    /// The first column, and the one after the last, in characters and counted from 1.
    pub fn columns(&self) -> (usize, usize) {
        let column = |offset: usize| self.excerpt[..offset].chars().count() + 1;
        (column(self.marked.start), column(self.marked.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_found_by_its_name() {
        for (rule, ..) in Rule::ALL {
            assert_eq!(Rule::named(rule.name()), Some(rule));
        }
    }
}
