//! A position in the text, and everything that lies between tokens.

use crate::encoding::{is_line_break, is_readable};
use crate::error::{Cause, Error};

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub position: usize,
    pub line_start: usize,
    /// How many brackets are open.
    pub flow_depth: usize,
    /// Whether a key or a `- ` may stand here: only indentation and other such indicators precede it on its line.
    pub may_open_block: bool,
    has_unicode_breaks: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        let has_unicode_breaks = check_characters(text)?;
        let position = if text.starts_with('\u{FEFF}') { 3 } else { 0 };
        Ok(Self { text, position, line_start: position, flow_depth: 0, may_open_block: true, has_unicode_breaks })
    }

    /// The byte `ahead` of the position. Zero stands for the end, since the text has no control characters.
    pub fn peek(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.position + ahead).copied().unwrap_or(0)
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.text.len()
    }

    pub fn column(&self) -> isize {
        (self.position - self.line_start) as isize
    }

    /// The length of the line break `ahead` of the position, or zero if there is none.
    pub fn break_length(&self, ahead: usize) -> usize {
        match self.peek(ahead) {
            b'\n' => 1,
            b'\r' => 1 + usize::from(self.peek(ahead + 1) == b'\n'),
            0xC2 if self.peek(ahead + 1) == 0x85 => 2,
            0xE2 if self.peek(ahead + 1) == 0x80 && matches!(self.peek(ahead + 2), 0xA8 | 0xA9) => 3,
            _ => 0,
        }
    }

    /// Whether white space or the end is `ahead` of the position.
    pub fn is_gap(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), b' ' | b'\t' | b'\n' | 0) || self.break_length(ahead) > 0
    }

    pub fn at_indicator(&self, indicator: u8) -> bool {
        self.peek(0) == indicator && self.is_gap(1)
    }

    pub fn at_line_end(&self) -> bool {
        self.at_end() || self.break_length(0) > 0
    }

    fn at_marker(&self, marker: &[u8; 3]) -> bool {
        self.column() == 0 && self.rest().starts_with(marker) && self.is_gap(3)
    }

    pub fn at_document_marker(&self) -> bool {
        self.at_marker(b"---") || self.at_marker(b"...")
    }

    pub fn at_directive(&self) -> bool {
        self.column() == 0 && self.peek(0) == b'%'
    }

    pub fn at_document_boundary(&self) -> bool {
        self.at_end() || self.column() == 0 && (self.at_document_marker() || self.at_directive())
    }

    pub fn take_marker(&mut self, marker: &[u8; 3]) -> bool {
        let found = self.at_marker(marker);
        if found {
            self.position += marker.len();
            self.may_open_block = false;
        }
        found
    }

    /// Takes a line break, and gives what it stands for in a string.
    pub fn take_break(&mut self) -> Option<&'a str> {
        let (start, length) = (self.position, self.break_length(0));
        if length == 0 {
            return None;
        }
        self.position += length;
        self.line_start = self.position;
        Some(if length == 3 { &self.text[start..self.position] } else { "\n" })
    }

    /// Takes the rest of the line, without its break.
    pub fn take_line(&mut self) -> &'a str {
        let rest = &self.text[self.position..];
        let end = match self.has_unicode_breaks {
            true => rest.find(is_line_break),
            false => memchr::memchr2(b'\n', b'\r', rest.as_bytes()),
        };
        let line = &rest[..end.unwrap_or(rest.len())];
        self.position += line.len();
        line
    }

    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.position;
        self.position += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
        &self.text[start..self.position]
    }

    pub fn skip_spaces(&mut self) {
        // Deep indentation is most of a manifest, so it is skipped eight bytes at a time.
        while let Some(word) = self.rest().first_chunk() {
            let spaces = (u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() as usize / 8;
            self.position += spaces;
            if spaces < 8 {
                return;
            }
        }
        self.take_while(|byte| byte == b' ');
    }

    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(0), b' ' | b'\t') {
            self.position += 1;
        }
    }

    /// Skips white space and comments. It stops at a tab that would be indentation.
    #[inline]
    pub fn skip_to_token(&mut self) {
        if !matches!(self.peek(0), b'$'..=b'~') {
            self.skip_gap();
        }
    }

    fn skip_gap(&mut self) {
        loop {
            match self.peek(0) {
                b' ' => self.skip_spaces(),
                b'\t' if self.flow_depth > 0 || !self.may_open_block => self.position += 1,
                b'#' => drop(self.take_line()),
                _ if self.take_break().is_some() => self.may_open_block = self.flow_depth == 0,
                _ => return,
            }
        }
    }

    pub fn error_at(&self, offset: usize, cause: Cause) -> Error {
        Error::new(self.text.as_bytes(), offset, cause)
    }

    pub fn error(&self, cause: Cause) -> Error {
        self.error_at(self.position, cause)
    }

    /// The error for a token that is wrong whatever was expected.
    pub fn stray_token(&self) -> Option<Error> {
        let is_misplaced = self.flow_depth == 0 && !self.may_open_block && self.is_gap(1);
        let cause = match self.peek(0) {
            b'\t' => Cause::Tab,
            b'@' | b'`' => Cause::BadStart,
            b'%' if self.column() > 0 => Cause::BadStart,
            b'|' | b'>' if self.flow_depth > 0 => Cause::BadStart,
            b'-' if is_misplaced => Cause::MisplacedDash,
            b'?' if is_misplaced => Cause::MisplacedKey,
            b':' if is_misplaced => Cause::MisplacedColon,
            _ => return None,
        };
        Some(self.error(cause))
    }

    pub fn unexpected(&self, expected: Cause) -> Error {
        self.stray_token().unwrap_or_else(|| self.error(expected))
    }
}

/// Refuses control characters, and tells whether there are line breaks outside ASCII.
fn check_characters(text: &str) -> Result<bool, Error> {
    const CHUNK: usize = 64;
    let is_unusual = |byte: u8| (byte.wrapping_sub(b' ') > b'~' - b' ') & (byte != b'\n');
    let mut has_unicode_breaks = false;
    for (index, chunk) in text.as_bytes().chunks(CHUNK).enumerate() {
        // Folding without an early exit lets the compiler test many bytes at once.
        if chunk.iter().fold(0, |found, &byte| found | u8::from(is_unusual(byte))) == 0 {
            continue;
        }
        let start = text.floor_char_boundary(index * CHUNK);
        for (offset, character) in text[start..text.ceil_char_boundary(start + CHUNK + 3)].char_indices() {
            if !is_readable(character) {
                return Err(Error::new(text.as_bytes(), start + offset, Cause::ControlCharacter));
            }
            has_unicode_breaks |= !character.is_ascii() && is_line_break(character);
        }
    }
    Ok(has_unicode_breaks)
}
