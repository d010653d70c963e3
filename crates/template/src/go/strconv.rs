//! Go's syntax for numbers and quoted strings.

use std::io::Write;

use super::{unicode, utf8};
use crate::budget::check_text;
use crate::{Budget, Limit};

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Whether each underscore is between two digits, or between a base prefix and a digit.
fn underscores_are_valid(text: &[u8], radix: u32) -> bool {
    let is_digit = |byte: Option<&u8>| byte.is_some_and(|byte| char::from(*byte).is_digit(radix.max(10)));
    let follows_prefix = |at: usize| at == 2 && text[0] == b'0' && text[1].is_ascii_alphabetic();
    (0..text.len())
        .filter(|at| text[*at] == b'_')
        .all(|at| at > 0 && (is_digit(text.get(at - 1)) || follows_prefix(at)) && is_digit(text.get(at + 1)))
}

/// An integer of any size, saturated. With radix 0, the prefix gives the base and underscores may part the digits.
pub(crate) fn parse_wide_int(text: &[u8], radix: u32) -> Option<i128> {
    let (is_negative, unsigned) = split_sign(text);
    let (base, digits) = match unsigned {
        _ if radix != 0 => (radix, unsigned),
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'o' | b'O', digits @ ..] => (8, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.is_empty() || (digits.contains(&b'_') && (radix != 0 || !underscores_are_valid(unsigned, base))) {
        return None;
    }
    let magnitude = digits.iter().filter(|byte| **byte != b'_').try_fold(0i128, |sum, byte| {
        Some((sum * i128::from(base) + i128::from(char::from(*byte).to_digit(base)?)).min(1 << 100))
    })?;
    Some(if is_negative { -magnitude } else { magnitude })
}

pub(crate) fn parse_int(text: &[u8], radix: u32) -> Option<i64> {
    parse_wide_int(text, radix)?.try_into().ok()
}

/// What a caller that ignores the error gets: 0 for bad syntax, and the nearest `int64` for a number out of range.
pub(crate) fn parse_decimal_leniently(text: &[u8]) -> i64 {
    // Go stops at the digit that overflows, before it sees what is wrong after it.
    let sign = text.len() - split_sign(text).1.len();
    let digits = sign + text[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    match parse_wide_int(&text[..digits], 10) {
        Some(number) if digits == text.len() || number.abs() > u64::MAX.into() => {
            number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
        }
        _ => 0,
    }
}

/// `None` for bad syntax, and for a finite number too large for a `float64`.
pub(crate) fn parse_float(text: &[u8]) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    if unsigned.first()?.is_ascii_alphabetic() {
        let special: f64 = str::from_utf8(text).ok()?.parse().ok()?;
        return (!special.is_nan() || unsigned.len() == text.len()).then_some(special);
    }
    let is_hex = matches!(unsigned, [b'0', b'x' | b'X', ..]);
    if !underscores_are_valid(unsigned, if is_hex { 16 } else { 10 }) || b"+-".contains(&unsigned[0]) {
        return None;
    }
    let digits = str::from_utf8(unsigned).ok()?.replace('_', "");
    let magnitude = if is_hex { parse_hex_float(&digits[2..])? } else { digits.parse().ok()? };
    magnitude.is_finite().then_some(if is_negative { -magnitude } else { magnitude })
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut exponent = parse_wide_int(exponent.as_bytes(), 10)? - 4 * fraction.len() as i128;
    let mut bits = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if bits >> 120 == 0 {
            bits = bits << 4 | digit;
        } else {
            bits |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    // In two halves, since a power of two that is out of range may still give a product within it.
    let exponent = exponent.clamp(-2000, 2000) as i32;
    (whole.len() + fraction.len() > 0)
        .then(|| bits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

enum Unescaped {
    Byte(u8),
    Character(char),
}

/// The first character of a literal's inside, and what follows it.
fn unescape_first(text: &[u8], quote: u8) -> Option<(Unescaped, &[u8])> {
    let [b'\\', letter, rest @ ..] = text else {
        let (character, length) = utf8::decode(text);
        return (length > 0).then(|| (Unescaped::Character(character), &text[length..]));
    };
    let number = |digits: &[u8], radix: u32| {
        digits.iter().try_fold(0, |sum, byte| Some(sum * radix + char::from(*byte).to_digit(radix)?))
    };
    match letter {
        b'x' => Some((Unescaped::Byte(number(rest.get(..2)?, 16)? as u8), &rest[2..])),
        b'u' => Some((Unescaped::Character(char::from_u32(number(rest.get(..4)?, 16)?)?), &rest[4..])),
        b'U' => Some((Unescaped::Character(char::from_u32(number(rest.get(..8)?, 16)?)?), &rest[8..])),
        b'0'..=b'7' => Some((Unescaped::Byte(number(text.get(1..4)?, 8)?.try_into().ok()?), &rest[2..])),
        _ if *letter == quote || *letter == b'\\' => Some((Unescaped::Byte(*letter), rest)),
        _ => Some((Unescaped::Byte(7 + CONTROL_LETTERS.iter().position(|known| known == letter)? as u8), rest)),
    }
}

/// The escapes of the bytes 7 to 13.
const CONTROL_LETTERS: &[u8] = b"abtnvfr";

/// The value of what stands between double quotes.
pub(crate) fn unescape(mut inside: &[u8]) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(inside.len());
    while !inside.is_empty() {
        let (first, rest) = unescape_first(inside, b'"')?;
        match first {
            Unescaped::Byte(byte) => text.push(byte),
            Unescaped::Character(character) => utf8::push(&mut text, character),
        }
        inside = rest;
    }
    Some(text)
}

/// The value of what stands between single quotes.
pub(crate) fn unescape_character(inside: &[u8]) -> Option<u32> {
    match unescape_first(inside, b'\'')? {
        (Unescaped::Byte(byte), []) => Some(byte.into()),
        (Unescaped::Character(character), []) => Some(character.into()),
        _ => None,
    }
}

/// Writes `text` in double quotes, and stops early if that goes past a limit.
pub(crate) fn quote_within(budget: &mut Budget, out: &mut Vec<u8>, text: &[u8], ascii_only: bool) -> Result<(), Limit> {
    budget.scan(text.len())?;
    let start = out.len();
    quote(out, text, b'"', ascii_only);
    check_text(out.len())?;
    budget.scan(out.len() - start - text.len())
}

/// Writes `text` as a Go literal between `quote`s. It stops once `out` is past the text limit.
pub(crate) fn quote(out: &mut Vec<u8>, mut text: &[u8], quote: u8, ascii_only: bool) {
    out.push(quote);
    while check_text(out.len()).is_ok() {
        let plain =
            text.iter().take_while(|&&byte| matches!(byte, b' '..=b'~') && byte != quote && byte != b'\\').count();
        out.extend_from_slice(&text[..plain]);
        let Some(rune @ (character, bytes)) = utf8::runes(&text[plain..]).next() else { break };
        text = &text[plain + bytes.len()..];
        let code = u32::from(character);
        match bytes[0] {
            byte @ 7..=13 => out.extend([b'\\', CONTROL_LETTERS[usize::from(byte) - 7]]),
            byte @ b' '..=b'~' => out.extend([b'\\', byte]),
            byte if character.is_ascii() || utf8::is_invalid(rune) => {
                out.extend(b"\\x".iter().chain(&super::binary_text::hex_pair(byte)));
            }
            _ if !ascii_only && unicode::is_print(character) => out.extend_from_slice(bytes),
            _ if code <= 0xFFFF => drop(write!(out, "\\u{code:04x}")),
            _ => drop(write!(out, "\\U{code:08x}")),
        }
    }
    out.push(quote);
}
