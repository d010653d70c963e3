//! A finding that points into a user's file.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A range of bytes in a source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    /// The line of `source` on which the span starts, counted from 1.
    pub fn line(self, source: &str) -> usize {
        memchr::memchr_iter(b'\n', &source.as_bytes()[..self.start.min(source.len())]).count() + 1
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self::new(range.start, range.end)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// A message about one place in a file. `Display` draws the line with a caret under that place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    pub message: String,
    pub help: Option<String>,
    /// Only the line in question is kept, so that a diagnostic neither holds nor shows the rest of the file.
    excerpt: Box<Excerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    text: String,
    marked: Range<usize>,
}

impl Diagnostic {
    pub fn error(file: impl Into<String>, source: &str, span: Span, message: impl Into<String>) -> Self {
        let start = source.floor_char_boundary(span.start);
        let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = source[start..].find(['\r', '\n']).map_or(source.len(), |at| start + at);
        let end = source.floor_char_boundary(span.end.clamp(start, line_end));
        let text = source[line_start..line_end].to_owned();
        Self {
            severity: Severity::Error,
            file: file.into(),
            line: span.line(source),
            message: message.into(),
            help: None,
            excerpt: Box::new(Excerpt { text, marked: start - line_start..end - line_start }),
        }
    }

    pub fn warning(file: impl Into<String>, source: &str, span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(file, source, span, message) }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// `file:line: message`, with no text from the file.
    pub fn summary(&self) -> String {
        let Self { file, line, message, .. } = self;
        match &self.help {
            Some(help) => format!("{file}:{line}: {message} ({help})"),
            None => format!("{file}:{line}: {message}"),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let snippet = Snippet::source(&self.excerpt.text)
            .path(&self.file)
            .line_start(self.line)
            .annotation(AnnotationKind::Primary.span(self.excerpt.marked.clone()));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let group = level.primary_title(&self.message).element(snippet).elements(help);
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_shows_only_its_own_line_with_a_caret() {
        let source = "password: secret\nchrat: x\n";
        let diagnostic = Diagnostic::warning("w.yaml", source, Span::new(17, 22), "no such key").help("try `chart`");
        let drawn = diagnostic.to_string();
        assert!(drawn.contains("w.yaml:2:1") && drawn.contains("2 | chrat: x\n  | ^^^^^"), "{drawn}");
        assert!(!drawn.contains("secret"));
        assert_eq!(diagnostic.summary(), "w.yaml:2: no such key (try `chart`)");
    }

    #[test]
    fn any_span_can_be_drawn() {
        for source in ["", "é\r\n\n\té😀"] {
            for start in 0..16 {
                for end in 0..16 {
                    let drawn = Diagnostic::error("f", source, Span::new(start, end), "m").to_string();
                    assert!(drawn.starts_with("error: m"));
                }
            }
        }
    }
}
