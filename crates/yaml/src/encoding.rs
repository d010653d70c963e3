//! From the bytes of a file to text.

use std::borrow::Cow;

use crate::error::{Cause, Error};

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => Ok(Cow::Borrowed(text)),
            Err(error) => Err(Error::new(rest, error.valid_up_to(), Cause::Encoding)),
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    let invalid_after = |text: &str| Error::new(text.as_bytes(), text.len(), Cause::Encoding);
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| invalid_after(&text))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(invalid_after(&text)) }
}

/// Whether YAML lets the character stand in a text unescaped.
pub(crate) fn is_readable(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}

pub(crate) fn is_line_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_files_decode_without_their_mark() {
        for bytes in [&b"\xEF\xBB\xBFa\xC3\xA9"[..], b"\xFF\xFEa\0\xE9\0", b"\xFE\xFF\0a\0\xE9"] {
            assert_eq!(decode(bytes).unwrap(), "aé");
        }
    }

    #[test]
    fn broken_text_names_its_line() {
        for bytes in [&b"a\n\xE9"[..], b"\xFF\xFE\n\0\0\xD8", b"\xFF\xFE\n\0a"] {
            assert_eq!(decode(bytes).unwrap_err().line(), 2);
        }
    }
}
