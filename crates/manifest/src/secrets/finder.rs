//! Finds values in a text, however they are escaped, quoted, folded or encoded there.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};
use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose::NO_PAD};

use super::unescape::{Unit, bytes_of, is_filler, origin, unescape};
use super::{SHORTEST, SHORTEST_WITHIN_WORDS};

/// Only this much of each value goes into the automaton, which keeps it small.
const PREFIX: usize = 24;
/// A Secret's `.dockerconfigjson` holds a password under two layers of base64.
const DEEPEST_BASE64: usize = 3;
/// Tools wrap base64 at 60 columns or more.
const SHORTEST_WRAPPED_LINE: usize = 60;
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

pub struct Found {
    /// The value's position among those that the finder was made of.
    pub value: usize,
    pub range: Range<usize>,
}

#[derive(Debug)]
pub struct Finder {
    exact: Needles,
    /// Unescaped and without fillers.
    reduced: Needles,
}

impl Finder {
    pub fn new<'a>(values: impl Iterator<Item = &'a String>) -> Result<Self, BuildError> {
        let (mut exact, mut reduced) = (Vec::new(), Vec::new());
        for (position, value) in values.enumerate().filter(|(_, value)| !value.is_empty()) {
            exact.push((position, value.as_bytes().to_vec()));
            let mut bytes = bytes_of(&unescape(value.as_bytes()));
            bytes.retain(|byte| !is_filler(*byte));
            if bytes.len() >= SHORTEST {
                reduced.push((position, bytes));
            } else {
                // Too little is left to tell it from other text, so only its commonest other form is looked for.
                let quoted = serde_json::Value::from(value.as_str()).to_string().into_bytes();
                exact.push((position, quoted[1..quoted.len() - 1].to_vec()));
            }
        }
        Ok(Self { exact: Needles::new(exact)?, reduced: Needles::new(reduced)? })
    }

    /// The matches may overlap, and come in no order.
    pub fn find(&self, text: &str) -> Vec<Found> {
        self.find_within(text, DEEPEST_BASE64)
    }

    fn find_within(&self, text: &str, depth: usize) -> Vec<Found> {
        let bytes = text.as_bytes();
        let is_apart = |Found { range, .. }: &Found| {
            let mut neighbours = [range.start.checked_sub(1), Some(range.end)].into_iter().flatten();
            range.len() >= SHORTEST_WITHIN_WORDS
                || !neighbours.any(|position| bytes.get(position).is_some_and(u8::is_ascii_alphanumeric))
        };
        let mut found: Vec<Found> = self.exact.find(bytes).filter(is_apart).collect();
        let mut units = unescape(bytes);
        if depth > 0 {
            base64_runs(&units).for_each(|run| found.extend(self.find_encoded(run, depth - 1)));
        }
        units.retain(|unit| !is_filler(unit.byte));
        let joins_word = |next: usize, neighbour: usize| {
            let touches = next > 0 && next < units.len() && units[next - 1].end == units[next].start;
            touches && units[neighbour].byte.is_ascii_alphanumeric()
        };
        for Found { value, range } in self.reduced.find(&bytes_of(&units)) {
            let in_a_word = joins_word(range.start, range.start.saturating_sub(1)) || joins_word(range.end, range.end);
            if range.len() >= SHORTEST_WITHIN_WORDS || !in_a_word {
                found.push(Found { value, range: origin(&units, range) });
            }
        }
        found
    }

    /// A match covers the whole run, since the characters at a value's ends also hold bits of its neighbours.
    fn find_encoded(&self, run: &[Unit], depth: usize) -> Vec<Found> {
        let digits: Vec<u8> = run.iter().filter_map(|unit| base64_digit(unit.byte)).collect();
        let mut found = Vec::new();
        // Other text may run into the encoded one, so its start is not known.
        for digits in (0..4).filter_map(|skipped| digits.get(skipped..)) {
            let whole = digits.len() - usize::from(digits.len() % 4 == 1);
            let decoded = BASE64.decode(&digits[..whole]).unwrap_or_default();
            for text in decoded.utf8_chunks().map(|chunk| chunk.valid()).filter(|text| text.len() >= SHORTEST) {
                let within = self.find_within(text, depth).into_iter();
                found.extend(within.map(|Found { value, .. }| Found { value, range: origin(run, 0..run.len()) }));
            }
        }
        found
    }
}

/// The digit in the standard alphabet, for one of either alphabet.
fn base64_digit(byte: u8) -> Option<u8> {
    match byte {
        b'+' | b'-' => Some(b'+'),
        b'/' | b'_' => Some(b'/'),
        _ => byte.is_ascii_alphanumeric().then_some(byte),
    }
}

/// Whatever could be the base64 of a secret, with its padding and across the breaks of wrapped lines.
fn base64_runs(mut rest: &[Unit]) -> impl Iterator<Item = &[Unit]> {
    let runs = std::iter::from_fn(move || {
        rest = &rest[count(rest, |byte| !is_digit(byte))..];
        let mut length = count(rest, is_digit);
        if length >= SHORTEST_WRAPPED_LINE {
            while let Some(more) = wrapped_line(&rest[length..]) {
                length += more;
            }
        }
        length += count(&rest[length..], |byte| byte == b'=');
        rest.split_off(..length).filter(|run| !run.is_empty())
    });
    runs.filter(|run| run.len() * 3 / 4 >= SHORTEST)
}

/// The length of a line break and of the line after it, if that holds nothing but base64.
fn wrapped_line(units: &[Unit]) -> Option<usize> {
    units.first().filter(|unit| unit.byte < b' ')?;
    let indent = count(units, |byte| byte <= b' ');
    let end = indent + count(&units[indent..], is_digit);
    let ends_line = units.get(end).is_none_or(|unit| unit.byte < b' ' || b"='\"\\".contains(&unit.byte));
    (end > indent && ends_line).then_some(end)
}

fn is_digit(byte: u8) -> bool {
    base64_digit(byte).is_some()
}

fn count(units: &[Unit], holds: impl Fn(u8) -> bool) -> usize {
    units.iter().take_while(|unit| holds(unit.byte)).count()
}

#[derive(Debug)]
struct Needles {
    prefixes: AhoCorasick,
    /// Each with the position of its value.
    whole: Vec<(usize, Vec<u8>)>,
}

impl Needles {
    fn new(whole: Vec<(usize, Vec<u8>)>) -> Result<Self, BuildError> {
        let prefixes = whole.iter().map(|(_, needle)| &needle[..needle.len().min(PREFIX)]);
        let prefixes = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(prefixes)?;
        Ok(Self { prefixes, whole })
    }

    fn find(&self, text: &[u8]) -> impl Iterator<Item = Found> {
        self.prefixes.find_overlapping_iter(text).filter_map(move |prefix| {
            let (value, needle) = &self.whole[prefix.pattern().as_usize()];
            let range = prefix.start()..prefix.start() + needle.len();
            text[range.start..].starts_with(needle).then_some(Found { value: *value, range })
        })
    }
}
