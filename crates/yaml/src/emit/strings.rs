//! How a string is quoted and folded.

use std::borrow::Cow;
use std::fmt::Write;

use super::lookalikes::looks_typed;
use super::{EmitError, Emitter, Style};
use crate::encoding::{is_line_break, is_readable};

/// A line folds at the first space past this column.
const WIDTH: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Plain,
    Single,
    Double,
    Literal,
}

pub(super) fn has_line_break(text: &str) -> bool {
    !is_printable_ascii(text) && text.contains(is_line_break)
}

fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

/// go-yaml escapes everything else, emoji included.
fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{A0}'..='\u{FFFD}') && character != '\u{FEFF}'
}

/// How go-yaml writes a string, so that it is read back as that string.
pub fn choose_quoting(text: &str, style: Style) -> Quoting {
    if !is_printable_ascii(text) {
        let (mut space_then_break, mut break_then_space, mut previous) = (false, false, 'x');
        for character in text.chars() {
            if !is_printable(character) && (character != '\t' || style != Style::Pretty) {
                return Quoting::Double;
            }
            space_then_break |= previous == ' ' && is_line_break(character);
            break_then_space |= character == ' ' && is_line_break(previous);
            previous = character;
        }
        if text.contains('\n') {
            return if space_then_break || previous == ' ' { Quoting::Double } else { Quoting::Literal };
        }
        if space_then_break || break_then_space || text.contains('\t') {
            return Quoting::Double;
        }
        if text.contains(is_line_break) {
            return Quoting::Single;
        }
    }
    match looks_typed(text) {
        true => Quoting::Double,
        false if looks_like_syntax(text.as_bytes()) => Quoting::Single,
        false => Quoting::Plain,
    }
}

fn looks_like_syntax(text: &[u8]) -> bool {
    match text {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [.., b' ' | b':'] => true,
        [first, ..] if !first.is_ascii_alphanumeric() && b" #,[]{}&*!|>'\"%@`".contains(first) => true,
        _ => text.windows(2).any(|pair| matches!(pair, b": " | b" #")),
    }
}

/// `toYaml` writes JSON and reads it back as YAML. JSON leaves some control characters raw, which YAML then refuses,
/// or, in the case of U+0085, folds as a line break.
fn through_json(text: &str) -> Result<Cow<'_, str>, EmitError> {
    if text.bytes().all(|byte| byte < 0x7F) {
        return Ok(Cow::Borrowed(text));
    }
    if text.chars().any(|character| character > '~' && !is_readable(character)) {
        return Err(EmitError::Unsupported);
    }
    if !text.contains('\u{85}') {
        return Ok(Cow::Borrowed(text));
    }
    match crate::to_json(&serde_json::Value::from(text).to_string()) {
        Ok(serde_json::Value::String(folded)) => Ok(Cow::Owned(folded)),
        _ => Err(EmitError::Unsupported),
    }
}

impl Emitter {
    pub(super) fn write_string(&mut self, text: &str, is_key: bool) -> Result<(), EmitError> {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'_');
        if text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.bytes().all(is_word)
            && !looks_typed(text)
        {
            self.text.push_str(text);
            return Ok(());
        }
        let text = if self.style == Style::Kubernetes { through_json(text)? } else { Cow::Borrowed(text) };
        match choose_quoting(&text, self.style) {
            Quoting::Literal => self.write_literal(&text),
            // A bare `<<` would be read back as a merge.
            Quoting::Plain if text == "<<" && self.style == Style::Faithful => {
                self.write_flowing(&text, Quoting::Double, false)
            }
            quoting => self.write_flowing(&text, quoting, !is_key && self.style != Style::Pretty),
        }
    }

    fn write_literal(&mut self, text: &str) -> Result<(), EmitError> {
        self.text.push('|');
        if text.starts_with(' ') || text.starts_with(is_line_break) {
            self.text.push('2');
        }
        match text.strip_suffix(is_line_break) {
            None => self.text.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_line_break) => self.text.push('+'),
            Some(_) => {}
        }
        self.push_break('\n');
        for line in text.split_inclusive(is_line_break) {
            if !line.starts_with(is_line_break) {
                self.start_line(self.indent + 2);
            }
            self.text.push_str(line);
            if line.ends_with(is_line_break) {
                self.line_start = self.text.len();
            }
            self.check_length()?;
        }
        Ok(())
    }

    fn write_flowing(&mut self, text: &str, quoting: Quoting, may_fold: bool) -> Result<(), EmitError> {
        let quote = match quoting {
            Quoting::Single => "'",
            Quoting::Double => "\"",
            _ => "",
        };
        self.text.push_str(quote);
        let mut column = self.text[self.line_start..].chars().count();
        // go-yaml tests each character for being a byte order mark by looking at the first.
        let escapes_all = text.starts_with('\u{FEFF}') && self.style != Style::Faithful;
        let mut previous = ' ';
        for (at, character) in text.char_indices() {
            let rest = &text[at + character.len_utf8()..];
            if self.text.len() == self.line_start && at > 0 && !is_line_break(character) {
                column = self.continue_below()?;
            }
            let folds = character == ' ' && may_fold && column > WIDTH && previous != ' ' && !rest.is_empty();
            previous = character;
            match quoting {
                Quoting::Double if escapes_all || needs_escape(character) => column += self.write_escape(character),
                Quoting::Double if folds && rest.starts_with(' ') => {
                    column = self.continue_below()? + 1;
                    self.text.push('\\');
                }
                _ if folds && !rest.starts_with(' ') => column = self.continue_below()?,
                _ if is_line_break(character) => self.push_break(character),
                Quoting::Single if character == '\'' => {
                    self.text.push_str("''");
                    column += 2;
                }
                _ => {
                    self.text.push(character);
                    column += 1;
                }
            }
        }
        self.text.push_str(quote);
        Ok(())
    }

    /// Starts a continuation line, and gives its column.
    fn continue_below(&mut self) -> Result<usize, EmitError> {
        self.start_line(self.indent + 2);
        self.check_length().map(|()| self.indent + 2)
    }

    /// Gives the length of the escape.
    fn write_escape(&mut self, character: char) -> usize {
        let (start, code) = (self.text.len(), u32::from(character));
        // Writing to a `String` cannot fail.
        let _ = match (escape_letter(character), code) {
            (Some(letter), _) => write!(self.text, "\\{letter}"),
            (None, ..=0xFF) => write!(self.text, "\\x{code:02X}"),
            (None, ..=0xFFFF) => write!(self.text, "\\u{code:04X}"),
            (None, _) => write!(self.text, "\\U{code:08X}"),
        };
        self.text.len() - start
    }
}

fn needs_escape(character: char) -> bool {
    !is_printable(character) || is_line_break(character) || matches!(character, '"' | '\\')
}

fn escape_letter(character: char) -> Option<char> {
    Some(match character {
        '"' | '\\' => character,
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0B' => 'v',
        '\x0C' => 'f',
        '\r' => 'r',
        '\x1B' => 'e',
        '\u{85}' => 'N',
        '\u{A0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        _ => return None,
    })
}
