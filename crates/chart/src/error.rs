//! Why a chart cannot be loaded or rendered.

use std::fmt::Display;

use opwright_template::ErrorClass;
use opwright_yaml::{Diagnostic, Span};

/// `Display` gives one line, `file:line: cause`, that quotes no value and no rendered text.
/// [`Error::report`] is the long form for a terminal, which may.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Kind>);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Kind {
    /// Something is wrong with a file, a folder or an argument as a whole.
    #[error("{subject}: {cause}")]
    Whole { subject: String, cause: String },
    #[error("{}", .0.summary())]
    Located(Diagnostic),
    #[error(transparent)]
    Template(opwright_template::Error),
    #[error("{}:{}: invalid YAML on line {} of the output: {}", .template.file, .template.line, .output.line, .output.message)]
    Output { output: Diagnostic, template: Diagnostic },
    #[error("the values do not match the chart's schema: {}", .0.join("; "))]
    Schema(Vec<String>),
}

impl Error {
    pub(crate) fn new(subject: impl Display, cause: impl Display) -> Self {
        Kind::Whole { subject: subject.to_string(), cause: cause.to_string() }.into()
    }

    pub(crate) fn at(file: &str, source: &str, span: Span, cause: impl Into<String>) -> Self {
        Kind::Located(Diagnostic::error(file, source, span, cause)).into()
    }

    pub(crate) fn yaml(file: &str, source: &str, error: &opwright_yaml::Error) -> Self {
        Kind::Located(error.diagnostic(file, source)).into()
    }

    pub fn class(&self) -> ErrorClass {
        match &*self.0 {
            Kind::Template(error) => error.class(),
            Kind::Output { .. } => ErrorClass::InvalidOutput,
            Kind::Schema(_) => ErrorClass::Refusal,
            Kind::Whole { .. } | Kind::Located(_) => ErrorClass::Other,
        }
    }

    /// The file and line at fault.
    pub fn location(&self) -> Option<(&str, usize)> {
        match &*self.0 {
            Kind::Template(error) => error.location(),
            Kind::Located(place) | Kind::Output { template: place, .. } => Some((&place.file, place.line)),
            Kind::Whole { .. } | Kind::Schema(_) => None,
        }
    }

    /// The error of a template that failed while it was compiled or run.
    pub fn of_template(&self) -> Option<&opwright_template::Error> {
        if let Kind::Template(error) = &*self.0 { Some(error) } else { None }
    }

    /// The error with the lines at fault, starting with `error: `.
    pub fn report(&self) -> String {
        match &*self.0 {
            Kind::Whole { .. } => format!("error: {self}"),
            Kind::Located(diagnostic) => diagnostic.to_string(),
            Kind::Template(error) => format!("error: {}", error.report()),
            Kind::Output { output, template } => {
                let origin = template.to_string();
                format!("{output}\nnote{}", origin.strip_prefix("error").unwrap_or(&origin))
            }
            Kind::Schema(findings) => {
                format!("error: the values do not match the chart's schema\n  - {}", findings.join("\n  - "))
            }
        }
    }
}

impl From<Kind> for Error {
    fn from(kind: Kind) -> Self {
        Self(Box::new(kind))
    }
}

impl From<opwright_template::Error> for Error {
    fn from(error: opwright_template::Error) -> Self {
        Kind::Template(error).into()
    }
}
