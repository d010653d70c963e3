//! Writes YAML with the very bytes that Helm's `toYaml` and `toYamlPretty` give, since charts hash them.

mod lookalikes;
mod order;
mod strings;
#[cfg(test)]
mod tests;

use std::fmt::{Display, Write};

pub use self::lookalikes::is_timestamp;
pub use self::strings::{Quoting, choose_quoting};
use crate::MAX_DEPTH;
use crate::scalar::format_float;

/// A longer key is introduced by `? `.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `toYaml`: lists are not indented and long lines fold. Values suffer what its detour through JSON does to them.
    Kubernetes,
    /// The same bytes, except for the rare strings that `toYaml` would refuse or alter.
    Faithful,
    /// `toYamlPretty`: lists are indented and no line folds.
    Pretty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EmitError {
    #[error("the value contains itself, or nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the YAML is longer than allowed")]
    TooLong,
    #[error("the value cannot be written as YAML")]
    Unsupported,
}

/// A value that can be written, by one call to the [`Emitter`].
pub trait ToYaml {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError>;
}

impl<T: ToYaml + ?Sized> ToYaml for &T {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        (**self).emit(out)
    }
}

/// Writes one document with its final line break, and gives up once it has passed `max_bytes`.
pub fn write(value: &impl ToYaml, style: Style, max_bytes: usize) -> Result<String, EmitError> {
    let text = String::with_capacity(128);
    let mut out = Emitter { text, style, max_bytes, line_start: 0, place: Place::Root, indent: 0, depth: 0 };
    value.emit(&mut out)?;
    out.start_line(0);
    Ok(out.text)
}

/// What precedes the next value on its line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Root,
    /// `-`, `?` or a lone `:`, after which a collection starts on the same line.
    AfterIndicator,
    AfterKey,
}

pub struct Emitter {
    text: String,
    style: Style,
    max_bytes: usize,
    line_start: usize,
    place: Place,
    /// The column of the collection that holds the next value.
    indent: usize,
    depth: usize,
}

impl Emitter {
    pub fn null(&mut self) -> Result<(), EmitError> {
        self.word("null")
    }

    pub fn bool(&mut self, value: bool) -> Result<(), EmitError> {
        self.word(value)
    }

    pub fn int(&mut self, value: i64) -> Result<(), EmitError> {
        self.word(value)
    }

    pub fn uint(&mut self, value: u64) -> Result<(), EmitError> {
        self.word(value)
    }

    pub fn float(&mut self, value: f64) -> Result<(), EmitError> {
        if self.style == Style::Pretty {
            return self.word(format_float(value));
        }
        if !value.is_finite() {
            return Err(EmitError::Unsupported);
        }
        // JSON prints a whole number without a point, and it is read back as an integer if one can hold it.
        if value.fract() == 0.0 {
            if value.abs() < 2f64.powi(53) {
                return self.int(value as i64);
            }
            let digits = value.to_string();
            if digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok() {
                return self.word(digits);
            }
        }
        self.word(format_float(value))
    }

    pub fn string(&mut self, text: &str) -> Result<(), EmitError> {
        self.separate();
        self.write_string(text, false)?;
        self.check_length()
    }

    pub fn list<V: ToYaml>(&mut self, items: impl IntoIterator<Item = V>) -> Result<(), EmitError> {
        let under_key = self.place == Place::AfterKey && self.style != Style::Pretty;
        self.collection(items, "[]", if under_key { 0 } else { 2 }, |out, item| {
            out.text.push('-');
            out.place = Place::AfterIndicator;
            item.emit(out)
        })
    }

    /// Writes a map with its keys sorted.
    pub fn map<'k, V: ToYaml>(&mut self, entries: impl IntoIterator<Item = (&'k str, V)>) -> Result<(), EmitError> {
        self.fields(order::sorted(entries.into_iter().collect(), self.style))
    }

    /// Writes a map with its keys in the order given.
    pub fn fields<'k, V: ToYaml>(&mut self, entries: impl IntoIterator<Item = (&'k str, V)>) -> Result<(), EmitError> {
        self.collection(entries, "{}", 2, |out, (key, value)| {
            out.key(key)?;
            value.emit(out)
        })
    }

    fn key(&mut self, key: &str) -> Result<(), EmitError> {
        if key.len() <= MAX_SIMPLE_KEY_BYTES && !strings::has_line_break(key) {
            self.write_string(key, true)?;
            self.place = Place::AfterKey;
        } else {
            self.text.push_str("? ");
            self.write_string(key, false)?;
            self.start_line(self.indent);
            self.place = Place::AfterIndicator;
        }
        self.text.push(':');
        Ok(())
    }

    fn collection<T>(
        &mut self,
        members: impl IntoIterator<Item = T>,
        empty: &str,
        step: usize,
        mut write_member: impl FnMut(&mut Self, T) -> Result<(), EmitError>,
    ) -> Result<(), EmitError> {
        let mut members = members.into_iter().peekable();
        if members.peek().is_none() {
            return self.word(empty);
        }
        if self.depth >= MAX_DEPTH {
            return Err(EmitError::TooDeep);
        }
        let outer = self.indent;
        self.indent = if self.place == Place::Root { 0 } else { outer + step };
        self.depth += 1;
        let mut shares_line = self.place == Place::AfterIndicator;
        for member in members {
            match std::mem::take(&mut shares_line) {
                true => self.text.push(' '),
                false => self.start_line(self.indent),
            }
            write_member(self, member)?;
        }
        self.depth -= 1;
        self.indent = outer;
        Ok(())
    }

    /// Writes a scalar as it is, without quotes.
    pub fn word(&mut self, word: impl Display) -> Result<(), EmitError> {
        self.separate();
        write!(self.text, "{word}").map_err(|_| EmitError::Unsupported)?;
        self.check_length()
    }

    fn separate(&mut self) {
        if self.place != Place::Root {
            self.text.push(' ');
        }
    }

    /// Ends the current line unless it is empty, and indents the next.
    fn start_line(&mut self, indent: usize) {
        if self.text.len() > self.line_start {
            self.push_break('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
    }

    fn push_break(&mut self, line_break: char) {
        self.text.push(line_break);
        self.line_start = self.text.len();
    }

    fn check_length(&self) -> Result<(), EmitError> {
        if self.text.len() > self.max_bytes { Err(EmitError::TooLong) } else { Ok(()) }
    }
}
