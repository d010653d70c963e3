//! Why a text is not YAML that Kubernetes could read.

use crate::{Diagnostic, MAX_ALIAS_NODES, MAX_DEPTH, MAX_NODES, Span};

/// `Display` gives `line L: cause`, and never quotes the text, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    offset: usize,
    line: usize,
    cause: Cause,
    /// go-yaml puts the end of a text on a line of its own.
    ends_open_line: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("the text is neither UTF-8 nor UTF-16")]
    Encoding,
    #[error("control characters are not allowed")]
    ControlCharacter,
    #[error("tabs cannot be used for indentation")]
    Tab,
    #[error("a value cannot start with this character; put it in quotes")]
    BadStart,
    #[error("expected a value")]
    ExpectedValue,
    #[error("expected a key; check the indentation and the quotes")]
    ExpectedKey,
    #[error("expected `:` after this key")]
    ExpectedColon,
    #[error("expected `- ` to start the next item; check the indentation")]
    ExpectedDash,
    #[error("expected `,` or `]`")]
    UnclosedList,
    #[error("expected `,` or `}}`")]
    UnclosedMap,
    #[error("expected `---` before more content; check the indentation")]
    ExpectedDocument,
    #[error("`: ` is not allowed here; check the indentation, or put the value in quotes")]
    MisplacedColon,
    #[error("a list must start on a line of its own")]
    MisplacedDash,
    #[error("`? ` is not allowed here")]
    MisplacedKey,
    #[error("this quote is never closed")]
    UnclosedQuote,
    #[error("invalid escape in double quotes")]
    BadEscape,
    #[error("only a comment may follow `|` or `>` and their indicators")]
    BadBlockHeader,
    #[error("invalid directive")]
    BadDirective,
    #[error("invalid tag")]
    BadTag,
    #[error("the value does not fit its tag")]
    TagMismatch,
    #[error("an anchor's name may hold only letters, digits, `-` and `_`")]
    BadAnchor,
    #[error("this alias names no finished anchor")]
    UnknownAnchor,
    #[error("`<<` needs a map or a list of maps")]
    BadMerge,
    #[error("a key must be a string, a number or a boolean")]
    BadKey,
    #[error("infinity and NaN cannot be stored; put the value in quotes")]
    NotFinite,
    #[error("nesting exceeds the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the document exceeds the limit of {MAX_NODES} nodes")]
    TooLarge,
    #[error("aliases expand past the limit of {MAX_ALIAS_NODES} nodes")]
    TooManyAliases,
}

impl Error {
    #[cold]
    pub(crate) fn new(text: &[u8], offset: usize, cause: Cause) -> Self {
        let offset = offset.min(text.len());
        let ends_open_line = offset == text.len() && !text.ends_with(b"\n");
        Self { offset, line: memchr::memchr_iter(b'\n', &text[..offset]).count() + 1, cause, ends_open_line }
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn span(&self) -> Span {
        Span::new(self.offset, self.offset + 1)
    }

    /// The message without the line.
    pub fn cause(&self) -> String {
        self.cause.to_string()
    }

    /// Whether the text was refused for its size or depth, not for its syntax.
    pub fn is_limit(&self) -> bool {
        matches!(self.cause, Cause::TooDeep | Cause::TooLarge | Cause::TooManyAliases)
    }

    /// This error as a finding in `file`, whose text is `source`.
    pub fn diagnostic(&self, file: impl Into<String>, source: &str) -> Diagnostic {
        Diagnostic::error(file, source, self.span(), self.cause())
    }

    /// The message in go-yaml's words for the common mistakes, because `fromYaml` hands it to templates as data.
    pub fn go_message(&self) -> String {
        // go-yaml counts lines from 0 for mistakes in structure, and from 1 for mistakes within a token.
        let (words, line) = match self.cause {
            Cause::ExpectedValue => ("did not find expected node content", self.line - 1),
            Cause::ExpectedKey => ("did not find expected key", self.line - 1),
            Cause::ExpectedDash => ("did not find expected '-' indicator", self.line - 1),
            Cause::UnclosedList => ("did not find expected ',' or ']'", self.line - 1),
            Cause::UnclosedMap => ("did not find expected ',' or '}'", self.line - 1),
            Cause::ExpectedColon => ("could not find expected ':'", self.line + 1),
            Cause::Tab | Cause::BadStart => ("found character that cannot start any token", self.line),
            Cause::MisplacedColon => ("mapping values are not allowed in this context", self.line),
            Cause::MisplacedDash => ("block sequence entries are not allowed in this context", self.line),
            Cause::MisplacedKey => ("mapping keys are not allowed in this context", self.line),
            Cause::UnclosedQuote => ("found unexpected end of stream", self.line),
            Cause::BadEscape => ("found unknown escape character", self.line),
            Cause::BadMerge => return "yaml: map merge requires map or sequence of maps as the value".into(),
            cause => return format!("yaml: {cause}"),
        };
        match (self.line, line) {
            _ if self.ends_open_line && line < self.line => format!("yaml: line {}: {words}", self.line),
            (1, 0 | 1) => format!("yaml: {words}"),
            _ => format!("yaml: line {line}: {words}"),
        }
    }
}
