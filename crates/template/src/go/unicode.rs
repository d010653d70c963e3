//! Go's character classes and its one-to-one case mappings.

use unicode_general_category::{GeneralCategory, get_general_category};

/// The first letter of the general category: L, M, N, P, S, Z or C.
fn major_class(character: char) -> u8 {
    get_general_category(character).abbreviation().as_bytes()[0]
}

pub(crate) fn is_letter(character: char) -> bool {
    if character.is_ascii() { character.is_ascii_alphabetic() } else { major_class(character) == b'L' }
}

pub(crate) fn is_letter_or_digit(character: char) -> bool {
    is_letter(character) || get_general_category(character) == GeneralCategory::DecimalNumber
}

pub(crate) fn is_number(character: char) -> bool {
    major_class(character) == b'N'
}

pub(crate) fn is_punctuation(character: char) -> bool {
    major_class(character) == b'P'
}

pub(crate) fn is_upper(character: char) -> bool {
    get_general_category(character) == GeneralCategory::UppercaseLetter
}

pub(crate) fn is_lower(character: char) -> bool {
    get_general_category(character) == GeneralCategory::LowercaseLetter
}

pub(crate) fn is_title(character: char) -> bool {
    get_general_category(character) == GeneralCategory::TitlecaseLetter
}

pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace()
}

pub(crate) fn is_print(character: char) -> bool {
    if character.is_ascii() { !character.is_ascii_control() } else { !matches!(major_class(character), b'Z' | b'C') }
}

pub(crate) fn to_lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

pub(crate) fn to_upper(character: char) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(character) + by).unwrap_or(character);
    let mut upper = character.to_uppercase();
    match (upper.next(), upper.next(), character) {
        (Some(single), None, _) => single,
        // Greek with a subscript iota has a one-letter capital beside the two-letter one that Rust gives.
        (_, _, '\u{1F80}'..='\u{1FA7}') if u32::from(character) & 8 == 0 => shifted(8),
        (_, _, '\u{1FB3}' | '\u{1FC3}' | '\u{1FF3}') => shifted(9),
        _ => character,
    }
}

pub(crate) fn to_title(character: char) -> char {
    match character {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        '\u{10D0}'..='\u{10FF}' => character,
        _ => to_upper(character),
    }
}
