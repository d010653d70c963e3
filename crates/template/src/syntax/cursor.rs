//! Reads the source a lexical element at a time.

use super::Span;
use crate::Error;
use crate::go::{unicode, utf8};

pub(super) type Parsed<T> = Result<T, (Error, Span)>;

pub(super) struct Cursor<'s> {
    pub(super) source: &'s [u8],
    pub(super) at: usize,
}

#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

macro_rules! byte_table {
    (|$byte:ident| $is_member:expr) => {{
        let mut table = [false; 256];
        let mut index = 0;
        while index < table.len() {
            let $byte = index as u8;
            table[index] = $is_member;
            index += 1;
        }
        table
    }};
}

static IS_WORD_BYTE: [bool; 256] = byte_table!(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
/// Bytes that stand for themselves between any quotes.
static IS_PLAIN_BYTE: [bool; 256] =
    byte_table!(|byte| byte.is_ascii() && !matches!(byte, b'"' | b'\'' | b'\\' | b'\n'));

/// How many bytes at the start are in the table. Taking them in chunks saves a test for the end at each one.
#[inline(always)]
fn run_length(text: &[u8], table: &[bool; 256]) -> usize {
    let is_outside = |byte: &u8| !table[usize::from(*byte)];
    let (chunks, tail) = text.as_chunks::<8>();
    for (index, chunk) in chunks.iter().enumerate() {
        if let Some(at) = chunk.iter().position(is_outside) {
            return 8 * index + at;
        }
    }
    8 * chunks.len() + tail.iter().position(is_outside).unwrap_or(tail.len())
}

#[cold]
fn unicode_word_length(text: &[u8]) -> usize {
    let in_word = |(character, _): &(char, &[u8])| *character == '_' || unicode::is_letter_or_digit(*character);
    utf8::runes(text).take_while(in_word).map(|(_, bytes)| bytes.len()).sum()
}

/// The offset of the first `{{`.
#[inline]
pub(crate) fn find_action(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr::memchr(b'{', &text[from..])?;
        if *text.get(at + 1)? == b'{' {
            return Some(at);
        }
        from = at + 1;
    }
}

impl<'s> Cursor<'s> {
    #[inline]
    pub(super) fn rest(&self) -> &'s [u8] {
        &self.source[self.at..]
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        self.source.get(self.at).copied()
    }

    pub(super) fn span_from(&self, start: usize) -> Span {
        Span::new(start, self.at)
    }

    /// An error about the text from `start` to here.
    #[cold]
    pub(super) fn fail<T>(&self, start: usize, cause: impl Into<String>) -> Parsed<T> {
        Err((Error::new(cause), Span::new(start, self.at.max(start))))
    }

    #[cold]
    pub(super) fn unexpected<T>(&self, place: &str) -> Parsed<T> {
        match self.rest() {
            [] => self.fail(self.at, "unclosed action"),
            _ if self.at_action_end() => self.fail(self.at, format!("unexpected end of the action in {place}")),
            rest => self.fail(self.at, format!("unexpected {:?} in {place}", utf8::decode(rest).0)),
        }
    }

    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Reads text up to the next action and enters it. Returns the text, and the action's offset if there is one.
    #[inline]
    pub(super) fn text(&mut self) -> (Span, Option<usize>) {
        let start = self.at;
        let rest = self.rest();
        let Some(length) = (if rest.starts_with(b"{{") { Some(0) } else { find_action(rest) }) else {
            self.at = self.source.len();
            return (self.span_from(start), None);
        };
        self.at += length + 2;
        let mut text = &rest[..length];
        if matches!(self.rest(), [b'-', next, ..] if is_space(*next)) {
            self.at += 2;
            while let [kept @ .., last] = text
                && is_space(*last)
            {
                text = kept;
            }
        }
        (Span::new(start, start + text.len()), Some(start + length))
    }

    /// Skips a comment and the end of its action, if one starts here.
    #[inline]
    pub(super) fn comment(&mut self) -> Parsed<bool> {
        let Some(inside) = self.rest().strip_prefix(b"/*") else { return Ok(false) };
        let close = memchr::memchr_iter(b'/', inside).find(|&at| at > 0 && inside[at - 1] == b'*');
        let Some(close) = close else { return self.fail(self.at, "unclosed comment") };
        self.at += close + 3;
        if self.eat_action_end() { Ok(true) } else { self.fail(self.at, "comment ends before closing delimiter") }
    }

    #[inline]
    pub(super) fn at_action_end(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [space, b'-', b'}', b'}', ..] => is_space(*space),
            _ => false,
        }
    }

    #[inline]
    pub(super) fn eat_action_end(&mut self) -> bool {
        if !self.at_action_end() {
            return false;
        }
        if self.peek() == Some(b'}') {
            self.at += 2;
        } else {
            self.at += 4;
            self.at += self.rest().iter().take_while(|byte| is_space(**byte)).count();
        }
        true
    }

    pub(super) fn expect_action_end(&mut self, place: &str) -> Parsed<()> {
        self.skip_space();
        if self.eat_action_end() { Ok(()) } else { self.unexpected(place) }
    }

    /// Skips white space, but not the one that belongs to a closing ` -}}`. Returns whether there was any.
    #[inline]
    pub(super) fn skip_space(&mut self) -> bool {
        let start = self.at;
        while self.peek().is_some_and(is_space) {
            self.at += 1;
        }
        if self.at > start && self.rest().starts_with(b"-}}") {
            self.at -= 1;
        }
        self.at > start
    }

    /// Reads letters, digits and underscores.
    #[inline(always)]
    pub(super) fn word(&mut self) -> &'s [u8] {
        let rest = self.rest();
        let mut length = run_length(rest, &IS_WORD_BYTE);
        if rest.get(length).is_some_and(|byte| !byte.is_ascii()) {
            length += unicode_word_length(&rest[length..]);
        }
        self.at += length;
        &rest[..length]
    }

    /// Reads a word that must end where a name may end.
    #[inline(always)]
    pub(super) fn name(&mut self) -> Parsed<&'s [u8]> {
        let name = self.word();
        match self.rest() {
            [] | [b' ' | b'\t' | b'\r' | b'\n' | b'.' | b',' | b'|' | b':' | b')' | b'(', ..] | [b'}', b'}', ..] => {
                Ok(name)
            }
            rest => self.fail(self.at, format!("bad character {:?}", utf8::decode(rest).0)),
        }
    }

    /// Reads up to and over the closing quote, and returns what is inside and whether that is its own value.
    pub(super) fn quoted(&mut self, quote: u8) -> Parsed<(&'s [u8], bool)> {
        let inside = &self.rest()[1..];
        let (mut length, mut is_plain) = (0, true);
        loop {
            length += run_length(&inside[length..], &IS_PLAIN_BYTE);
            length += match inside[length..] {
                [first, ..] if first == quote => break,
                [] | [b'\n', ..] | [b'\\'] | [b'\\', b'\n', ..] => {
                    return self.fail(self.at, "unterminated quoted string");
                }
                [b'\\', ..] => 2,
                _ => 1,
            };
            is_plain = false;
        }
        self.at += length + 2;
        Ok((&inside[..length], is_plain))
    }

    pub(super) fn raw_string(&mut self) -> Parsed<&'s [u8]> {
        let inside = &self.rest()[1..];
        let Some(length) = memchr::memchr(b'`', inside) else {
            return self.fail(self.at, "unterminated raw quoted string");
        };
        self.at += length + 2;
        Ok(&inside[..length])
    }

    /// Reads what could be a number, complex or not.
    pub(super) fn number(&mut self) -> Parsed<&'s [u8]> {
        let start = self.at;
        self.real_number();
        if matches!(self.peek(), Some(b'+' | b'-')) {
            self.real_number();
        }
        let text = &self.source[start..self.at];
        if self.word().is_empty() { Ok(text) } else { self.fail(start, "bad number syntax") }
    }

    fn real_number(&mut self) {
        self.eat_any(b"+-");
        let (digits, exponents): (&[u8], &[u8]) = match self.eat(b'0') {
            true if self.eat_any(b"xX") => (b"0123456789abcdefABCDEF_", b"pP"),
            true if self.eat_any(b"oO") => (b"01234567_", b""),
            true if self.eat_any(b"bB") => (b"01_", b""),
            _ => (b"0123456789_", b"eE"),
        };
        while self.eat_any(digits) {}
        if self.eat(b'.') {
            while self.eat_any(digits) {}
        }
        if self.eat_any(exponents) {
            self.eat_any(b"+-");
            while self.eat_any(b"0123456789_") {}
        }
        self.eat(b'i');
    }

    fn eat_any(&mut self, bytes: &[u8]) -> bool {
        self.peek().is_some_and(|next| bytes.contains(&next) && self.eat(next))
    }
}
