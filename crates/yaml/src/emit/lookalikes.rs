//! Strings that some YAML reader would take for another type, and that therefore get double quotes.

use crate::scalar::resolve;

pub(super) fn looks_typed(text: &str) -> bool {
    let may_be_time = || text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-'));
    resolve(text).is_some() || may_be_time() && (is_sexagesimal(text) || is_timestamp(text))
}

/// Whether go-yaml takes a plain scalar for a date or a time.
pub fn is_timestamp(text: &str) -> bool {
    timestamp(text).is_some()
}

/// Such as `1:30` and `190:20:30.15`.
fn is_sexagesimal(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_sixtieth = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(head, tail)| {
        head.starts_with(|first: char| first.is_ascii_digit())
            && is_digits(head)
            && is_digits(fraction)
            && tail.split(':').all(is_sixtieth)
    })
}

/// Succeeds on a real date, alone, with a time after a space, or with a time and a zone after a `T`.
fn timestamp(text: &str) -> Option<()> {
    let (year, rest) = number(text, 4..=4, 9999)?;
    let (month, rest) = number(rest.strip_prefix('-')?, 1..=2, 12)?;
    let (day, rest) = number(rest.strip_prefix('-')?, 1..=2, days_in(year, month))?;
    let is_complete = match rest.chars().next() {
        None => true,
        Some(' ') => after_time(rest.trim_start_matches(' '))?.is_empty(),
        Some('T' | 't') => match after_time(&rest[1..])? {
            "Z" => true,
            zone => {
                let (_, rest) = number(zone.strip_prefix(['+', '-'])?, 2..=2, 24)?;
                number(rest.strip_prefix(':')?, 2..=2, 60)?.1.is_empty()
            }
        },
        Some(_) => false,
    };
    (is_complete && month > 0 && day > 0).then_some(())
}

fn after_time(text: &str) -> Option<&str> {
    let (_, rest) = number(text, 1..=2, 23)?;
    let (_, rest) = number(rest.strip_prefix(':')?, 1..=2, 59)?;
    let (_, rest) = number(rest.strip_prefix(':')?, 1..=2, 59)?;
    let is_digit = |character: char| character.is_ascii_digit();
    let fraction = rest.strip_prefix(['.', ',']).filter(|digits| digits.starts_with(is_digit));
    Some(fraction.map_or(rest, |digits| digits.trim_start_matches(is_digit)))
}

fn number(text: &str, lengths: std::ops::RangeInclusive<usize>, max: u32) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let value = digits.parse().ok()?;
    (lengths.contains(&digits.len()) && value <= max).then_some((value, rest))
}

fn days_in(year: u32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}
