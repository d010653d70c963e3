//! Undoes the escapes of JSON, YAML, Go, Python, URLs and HTML, in any order and to any depth.
//!
//! A secret and the text to be masked are both reduced in this way, so it does not matter that a secret which only
//! looks escaped is changed too.

use std::ops::Range;

/// A byte of the unescaped text, with the part of the original that it stands for.
#[derive(Clone, Copy)]
pub struct Unit {
    pub byte: u8,
    pub start: usize,
    pub end: usize,
}

const ENTITIES: [(&[u8], u8); 5] = [(b"amp", b'&'), (b"lt", b'<'), (b"gt", b'>'), (b"quot", b'"'), (b"apos", b'\'')];
/// That of `\U0001F600` and of `&#1114111;`.
const LONGEST_ESCAPE: usize = 10;
const SURROGATE_PAIR: usize = 12;

pub fn unescape(text: &[u8]) -> Vec<Unit> {
    let mut reader = Reader { units: Vec::with_capacity(text.len()), after_sign: 0 };
    for (start, &byte) in text.iter().enumerate() {
        reader.push(Unit { byte, start, end: start + 1 });
    }
    reader.units
}

/// Quoting, indenting and folding add or change these bytes, and a URL's query has `+` for a space.
pub fn is_filler(byte: u8) -> bool {
    byte <= b' ' || matches!(byte, b'\\' | b'\'' | b'"' | b'+')
}

pub fn bytes_of(units: &[Unit]) -> Vec<u8> {
    units.iter().map(|unit| unit.byte).collect()
}

/// The part of the original that some units stand for.
pub fn origin(units: &[Unit], range: Range<usize>) -> Range<usize> {
    units[range.start].start..units[range.end - 1].end
}

struct Reader {
    units: Vec<Unit>,
    /// The position after the last byte that may begin an escape, or 0.
    after_sign: usize,
}

impl Reader {
    /// What an escape stands for is pushed in its turn, as it may be part of another.
    fn push(&mut self, unit: Unit) {
        if let Some(last) = self.units.last_mut().filter(|last| last.byte == b'\\' && unit.byte == b'\\') {
            last.end = unit.end;
            return;
        }
        self.units.push(unit);
        if is_sign(unit.byte) {
            self.after_sign = self.units.len();
        } else if self.after_sign > 0 && self.units.len() - self.after_sign < LONGEST_ESCAPE {
            self.reduce();
        }
    }

    fn reduce(&mut self) {
        let tail = bytes_of(&self.units[self.units.len().saturating_sub(SURROGATE_PAIR)..]);
        let escape = &tail[tail.len() - (self.units.len() - self.after_sign) - 1..];
        let (length, meaning) = match (escape, surrogate_pair(&tail)) {
            (_, Some(character)) => (SURROGATE_PAIR, character.to_string().into_bytes()),
            ([b'%', digits @ ..], _) if digits.len() == 2 => {
                let Some(byte) = number(digits, 16) else { return };
                (escape.len(), vec![byte as u8])
            }
            _ => {
                let Some(character) = character_of(escape) else { return };
                (escape.len(), character.to_string().into_bytes())
            }
        };
        let first = self.units.len() - length;
        let Range { start, end } = origin(&self.units, first..self.units.len());
        self.units.truncate(first);
        let mut recent = (first.saturating_sub(LONGEST_ESCAPE)..first).rev();
        self.after_sign = recent.find(|&position| is_sign(self.units[position].byte)).map_or(0, |sign| sign + 1);
        meaning.into_iter().for_each(|byte| self.push(Unit { byte, start, end }));
    }
}

fn is_sign(byte: u8) -> bool {
    matches!(byte, b'\\' | b'%' | b'&')
}

fn character_of(escape: &[u8]) -> Option<char> {
    match escape {
        // Which control character it is does not matter, as all are fillers.
        [b'\\', b'0' | b'a' | b'b' | b'e' | b'f' | b'n' | b'r' | b't' | b'v'] => Some('\n'),
        [b'\\', b'N'] => Some('\u{85}'),
        [b'\\', b'_'] => Some('\u{a0}'),
        [b'\\', b'L'] => Some('\u{2028}'),
        [b'\\', b'P'] => Some('\u{2029}'),
        [b'\\', form, digits @ ..] if matches!((form, digits.len()), (b'x', 2) | (b'u', 4) | (b'U', 8)) => {
            char::from_u32(number(digits, 16)?)
        }
        [b'&', b'#', b'x', digits @ .., b';'] => char::from_u32(number(digits, 16)?),
        [b'&', b'#', digits @ .., b';'] => char::from_u32(number(digits, 10)?),
        [b'&', name @ .., b';'] => ENTITIES.iter().find(|(known, _)| *known == name).map(|(_, byte)| char::from(*byte)),
        _ => None,
    }
}

/// Python writes a character beyond U+FFFF as two escapes in JSON.
fn surrogate_pair(tail: &[u8]) -> Option<char> {
    let (high, low) = tail.split_at_checked(SURROGATE_PAIR / 2).filter(|(high, low)| high.len() == low.len())?;
    let half = |escape: &[u8]| u16::try_from(number(escape.strip_prefix(b"\\u")?, 16)?).ok();
    char::decode_utf16([half(high)?, half(low)?]).next()?.ok().filter(|character| character.len_utf16() == 2)
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?, radix).ok()
}
