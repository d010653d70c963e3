//! Sets of characters.

use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

/// A set that is quick to test.
pub(super) struct Class {
    ascii: u128,
    ranges: ClassUnicode,
}

impl Class {
    pub(super) fn new(ranges: ClassUnicode) -> Self {
        let ascii_part = |range: &ClassUnicodeRange| {
            let (first, last) = (u32::from(range.start()), u32::from(range.end()).min(127));
            u128::MAX.checked_shl(first).unwrap_or(0) & u128::MAX >> (127 - last)
        };
        Self { ascii: ranges.iter().map(ascii_part).fold(0, |all, part| all | part), ranges }
    }

    #[inline]
    pub(super) fn contains(&self, character: char) -> bool {
        if character.is_ascii() {
            return self.ascii >> u32::from(character) & 1 == 1;
        }
        let ranges = self.ranges.ranges();
        ranges
            .get(ranges.partition_point(|range| range.end() < character))
            .is_some_and(|range| range.start() <= character)
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(self.ranges.ranges())
    }
}

pub(super) fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// `bounds` holds the first and last character of each range in turn.
fn ascii(bounds: &[u8]) -> ClassUnicode {
    ClassUnicode::new(
        bounds.as_chunks().0.iter().map(|&[first, last]| ClassUnicodeRange::new(first.into(), last.into())),
    )
}

/// `\d`, `\s` and `\w`, which in Go are ASCII only.
pub(super) fn perl(letter: char) -> Option<ClassUnicode> {
    match letter {
        'd' => posix("digit"),
        's' => Some(ascii(b"\t\n\x0C\r  ")),
        'w' => posix("word"),
        _ => None,
    }
}

pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    Some(ascii(match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7F",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1F\x7F\x7F",
        "digit" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    }))
}

/// A general category or a script.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    if !name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(&byte)) {
        return None;
    }
    ["gc", "sc"].into_iter().find_map(|property| {
        match regex_syntax::parse(&format!(r"\p{{{property}={name}}}")).ok()?.into_kind() {
            HirKind::Class(hir::Class::Unicode(class)) => Some(class),
            HirKind::Literal(literal) => str::from_utf8(&literal.0).ok()?.chars().next().map(|only| range(only, only)),
            _ => None,
        }
    })
}
