//! UTF-8 as Go reads it: each byte that is not part of a character is one U+FFFD.

use std::borrow::Cow;

use crate::Limit;
use crate::budget::check_text;

/// The first character and its length, which is 0 for an empty text.
#[inline]
pub(crate) fn decode(text: &[u8]) -> (char, usize) {
    match text.first() {
        Some(byte) if byte.is_ascii() => (char::from(*byte), 1),
        Some(byte) => {
            let length = (byte.leading_ones() as usize).min(text.len());
            let character = str::from_utf8(&text[..length]).ok().and_then(|text| text.chars().next());
            character.map_or((char::REPLACEMENT_CHARACTER, 1), |character| (character, length))
        }
        None => (char::REPLACEMENT_CHARACTER, 0),
    }
}

/// The last character and its length.
pub(crate) fn decode_last(text: &[u8]) -> (char, usize) {
    let length = text.iter().rev().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count() + 1;
    match decode(&text[text.len().saturating_sub(length)..]) {
        (character, decoded) if decoded == length => (character, length),
        _ => (char::REPLACEMENT_CHARACTER, text.len().min(1)),
    }
}

/// Each character with its bytes.
#[inline]
pub(crate) fn runes(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (character, length) = decode(text);
        let bytes = text.split_off(..length)?;
        (length > 0).then_some((character, bytes))
    })
}

pub(crate) fn chars(text: &[u8]) -> impl Iterator<Item = char> + Clone {
    runes(text).map(|(character, _)| character)
}

/// Whether a pair from [`runes`] stands for a byte that is not UTF-8.
pub(crate) fn is_invalid((character, bytes): (char, &[u8])) -> bool {
    character == char::REPLACEMENT_CHARACTER && bytes.len() == 1
}

pub(crate) fn count(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { runes(text).count() }
}

#[inline]
pub(crate) fn push(out: &mut Vec<u8>, character: char) {
    if character.is_ascii() {
        out.push(character as u8);
    } else {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

pub(crate) fn lossy(text: &[u8]) -> Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| chars(text).collect(), Cow::Borrowed)
}

/// As `lossy`, which can triple the size, but refuses a text that might then be past the limit.
pub(crate) fn lossy_within_limit(text: &[u8]) -> Result<Cow<'_, str>, Limit> {
    str::from_utf8(text).map(Cow::Borrowed).or_else(|_| check_text(3 * text.len()).map(|()| lossy(text)))
}

/// The text without the characters at either end that `is_cut` picks.
pub(crate) fn trim(mut text: &[u8], is_cut: impl Fn(char) -> bool) -> &[u8] {
    while let (character, length @ 1..) = decode(text)
        && is_cut(character)
    {
        text = &text[length..];
    }
    while let (character, length @ 1..) = decode_last(text)
        && is_cut(character)
    {
        text = &text[..text.len() - length];
    }
    text
}
