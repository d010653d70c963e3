//! The patterns of `${name#pattern}` and its kin: `*`, `?`, `[a-z]`, `[^a-z]` and `\` before a plain character.

use std::iter::Peekable;
use std::ops::RangeInclusive;

pub struct Glob(Vec<Part>);

enum Part {
    Star,
    Letter(char),
    Class { ranges: Vec<RangeInclusive<char>>, is_negated: bool },
}

impl Glob {
    /// The bytes in the shortest or longest start of `text` that matches and is not empty. It is 0 if there is none, or
    /// if the pattern is malformed.
    pub fn prefix_length(
        pattern: impl Iterator<Item = char>,
        text: impl Iterator<Item = char>,
        is_longest: bool,
    ) -> usize {
        let Some(glob) = Self::parse(pattern.peekable()) else { return 0 };
        let mut lengths = glob.matching_lengths(text);
        if is_longest { lengths.last() } else { lengths.next() }.unwrap_or(0)
    }

    fn parse(mut pattern: Peekable<impl Iterator<Item = char>>) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some(letter) = pattern.next() {
            parts.push(match letter {
                '*' => Part::Star,
                '?' => Part::Class { ranges: Vec::new(), is_negated: true },
                '[' => class(&mut pattern)?,
                '\\' => Part::Letter(pattern.next()?),
                _ => Part::Letter(letter),
            });
        }
        Some(Self(parts))
    }

    /// Follows every way to match at once, so the time is at most the product of the two lengths.
    fn matching_lengths(&self, text: impl Iterator<Item = char>) -> impl Iterator<Item = usize> {
        // Entry `n` says whether the first `n` parts match what has been read.
        let mut matched = vec![true];
        for part in &self.0 {
            matched.push(matched[matched.len() - 1] && matches!(part, Part::Star));
        }
        let mut length = 0;
        text.filter_map(move |letter| {
            length += letter.len_utf8();
            let mut earlier = std::mem::replace(&mut matched[0], false);
            for (index, part) in self.0.iter().enumerate() {
                let is_match = match part {
                    Part::Star => matched[index] || matched[index + 1],
                    Part::Letter(wanted) => earlier && letter == *wanted,
                    Part::Class { ranges, is_negated } => {
                        earlier && ranges.iter().any(|range| range.contains(&letter)) != *is_negated
                    }
                };
                earlier = std::mem::replace(&mut matched[index + 1], is_match);
            }
            matched[self.0.len()].then_some(length)
        })
    }
}

/// Reads what follows `[`.
fn class(pattern: &mut Peekable<impl Iterator<Item = char>>) -> Option<Part> {
    let is_negated = pattern.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || pattern.next_if_eq(&']').is_none() {
        let first = class_member(pattern)?;
        let last = if pattern.next_if_eq(&'-').is_some() { class_member(pattern)? } else { first };
        ranges.push(first..=last);
    }
    Some(Part::Class { ranges, is_negated })
}

fn class_member(pattern: &mut impl Iterator<Item = char>) -> Option<char> {
    match pattern.next()? {
        '-' | ']' => None,
        '\\' => pattern.next(),
        letter => Some(letter),
    }
}
