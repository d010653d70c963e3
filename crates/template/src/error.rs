//! Errors that point into the template, with the chain of includes that led there.

use std::fmt::{self, Write};

use crate::syntax::Span;
use crate::{Limit, Str};

/// Frames shown at each end of a long chain of includes.
const FRAMES_AT_EACH_END: usize = 6;
/// Characters shown on each side of the caret in a long line.
const EXCERPT_RADIUS: usize = 100;
const MAX_CAUSE_BYTES: usize = 16 << 10;

/// The start of a text that a template made, of a size that suits a message or a name.
pub(crate) fn excerpt(text: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(MAX_CAUSE_BYTES)])
}

/// Why a function or a method failed. It must not quote its arguments, which may be secret.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Limit(#[from] Limit),
    #[error("{0}")]
    Invalid(Box<str>),
    /// The chart's own words, from `fail` or `required`.
    #[error("{0}")]
    Raised(Box<str>),
}

impl Fault {
    pub fn invalid(cause: impl Into<Box<str>>) -> Self {
        Fault::Invalid(cause.into())
    }
}

/// The sorts of error that a tool may treat differently.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ErrorClass {
    /// The chart turned the values down on purpose.
    Refusal,
    MissingTemplate,
    /// A template ran, and what it wrote is not YAML.
    InvalidOutput,
    Other,
}

/// Why a template did not compile or render.
///
/// `Display` gives one line, `file:line: cause`, that quotes no value. [`Error::report`] is the form for a terminal.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    cause: String,
    class: ErrorClass,
    limit: Option<Limit>,
    nil_path: Option<String>,
    /// The place of the error, then each call that led to it.
    frames: Vec<Frame>,
}

/// A place in a file, or in a text given to `tpl` if `file_name` is `None`.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(crate) file_name: Option<String>,
    pub(crate) source: Str,
    pub(crate) span: Span,
}

impl Error {
    #[cold]
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        let mut cause = cause.into();
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        Self(Box::new(Details { cause, class: ErrorClass::Other, limit: None, nil_path: None, frames: Vec::new() }))
    }

    pub(crate) fn at(mut self, frame: Frame) -> Self {
        self.0.frames.push(frame);
        self
    }

    pub(crate) fn with_nil_path(mut self, path: String) -> Self {
        self.0.nil_path = Some(path);
        self
    }

    pub(crate) fn of_class(mut self, class: ErrorClass) -> Self {
        self.0.class = class;
        self
    }

    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// The cause alone.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The limit that the template went past, if that is the cause.
    pub fn limit(&self) -> Option<Limit> {
        self.0.limit
    }

    /// The path, such as `.Values.image`, whose being nil is the cause.
    pub fn nil_path(&self) -> Option<&str> {
        self.0.nil_path.as_deref()
    }

    /// The innermost file and line that led to the error.
    pub fn location(&self) -> Option<(&str, usize)> {
        self.0.frames.iter().find_map(|frame| Some((frame.file_name.as_deref()?, frame.line_number())))
    }

    fn headline(&self) -> String {
        match self.nil_path() {
            Some(path) => format!("{}: {path} is nil", self.cause()),
            None => self.cause().to_owned(),
        }
    }

    /// The cause, the line with a caret under the place, and the chain of includes. It quotes texts given to `tpl`.
    pub fn report(&self) -> String {
        let mut report = self.headline().trim().to_owned();
        let Some((place, callers)) = self.0.frames.split_first() else { return report };
        let (excerpt, indent, width) = place.excerpt();
        let line = place.line_number().to_string();
        let margin = " ".repeat(line.len());
        let _ = write!(report, "\n{margin}--> {place}\n{margin} |\n{line} | {excerpt}");
        let _ = write!(report, "\n{margin} | {}{}", " ".repeat(indent), "^".repeat(width));
        let hidden = FRAMES_AT_EACH_END..callers.len().saturating_sub(FRAMES_AT_EACH_END);
        for (index, caller) in callers.iter().enumerate() {
            if !hidden.contains(&index) {
                let _ = write!(report, "\n{margin} = called from {caller}: {}", caller.excerpt().0.trim());
            } else if index == hidden.start {
                let _ = write!(report, "\n{margin} = … {} more calls", hidden.len());
            }
        }
        report
    }
}

impl From<Limit> for Error {
    #[cold]
    fn from(limit: Limit) -> Self {
        let mut error = Error::new(limit.to_string());
        error.0.limit = Some(limit);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((file_name, line)) = self.location() {
            write!(formatter, "{file_name}:{line}: ")?;
        }
        if self.0.frames.first().is_some_and(|frame| frame.file_name.is_none()) {
            formatter.write_str("in the text given to tpl: ")?;
        }
        let headline = self.headline();
        let lines: Vec<&str> = headline.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        formatter.write_str(&lines.join(" "))
    }
}

impl std::error::Error for Error {}

impl Frame {
    fn before(&self) -> &[u8] {
        &self.source[..self.span.start().min(self.source.len())]
    }

    fn line_number(&self) -> usize {
        memchr::memchr_iter(b'\n', self.before()).count() + 1
    }

    fn line_start(&self) -> usize {
        memchr::memrchr(b'\n', self.before()).map_or(0, |at| at + 1)
    }

    /// The line, the characters before the span, and the characters of the span on that line.
    fn excerpt(&self) -> (String, usize, usize) {
        let start = self.before().len();
        let line_end = memchr::memchr(b'\n', &self.source[start..]).map_or(self.source.len(), |at| start + at);
        let shown_start = self.line_start().max(start.saturating_sub(EXCERPT_RADIUS));
        let shown_end = line_end.min(start + EXCERPT_RADIUS);
        let text = |from: usize, to: usize| {
            String::from_utf8_lossy(&self.source[from..to]).replace(|character: char| character.is_control(), " ")
        };
        let width = text(start, self.span.end().clamp(start, shown_end)).chars().count().max(1);
        (text(shown_start, shown_end).trim_end().to_owned(), text(shown_start, start).chars().count(), width)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = String::from_utf8_lossy(&self.before()[self.line_start()..]).chars().count() + 1;
        write!(formatter, "{}:{}:{column}", self.file_name.as_deref().unwrap_or("<tpl>"), self.line_number())
    }
}
