//! What the commands share in writing to a terminal or a pipe.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::Style;

/// Writes data to stdout. A reader that has left is no failure, so the command keeps its own exit code.
pub fn print(data: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(data.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes a line to stderr. With stderr gone there is nobody left to tell.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}

/// An error as a terminal shows it. A drawn diagnostic brings its own heading.
pub fn describe(error: &anyhow::Error) -> String {
    let drawn = error.chain().find_map(|cause| cause.downcast_ref::<opwright_yaml::Diagnostic>());
    let text =
        drawn.filter(|drawn| drawn.summary() == error.to_string()).map_or_else(|| causes(error), ToString::to_string);
    if text.starts_with("error") { text } else { format!("error: {text}") }
}

/// An error and its causes, each said once.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Text from the cluster, made to stay on its line and to leave the terminal alone.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Colours, or the lack of them.
#[derive(Clone, Copy)]
pub struct Palette {
    has_colour: bool,
}

impl Palette {
    pub const PLAIN: Self = Self { has_colour: false };

    /// Follows `NO_COLOR`, `CLICOLOR_FORCE` and whether stdout is a terminal.
    pub fn of_stdout() -> Self {
        match anstream::AutoStream::choice(&io::stdout()) {
            anstream::ColorChoice::Never => Self::PLAIN,
            _ => Self { has_colour: true },
        }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_under_its_own_summary_is_drawn_once() {
        let drawn = opwright_yaml::Diagnostic::error("a.yaml", "a: b", opwright_yaml::Span::new(0, 1), "unknown");
        let error = anyhow::Error::from(drawn.clone()).context(drawn.summary());
        assert_eq!(describe(&error), drawn.to_string());
    }

    #[test]
    fn a_cause_already_quoted_is_not_repeated() {
        let error = anyhow::anyhow!("no such file").context("cannot read a: no such file").context("cannot start");
        assert_eq!(describe(&error), "error: cannot start: cannot read a: no such file");
    }
}
