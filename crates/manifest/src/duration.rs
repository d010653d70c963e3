//! Durations in Go's syntax, such as `90s` and `1h30m`.

use std::time::Duration;

/// The text is no duration, or one out of range.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a duration with its unit, such as 500ms, 90s or 1h30m")]
pub struct DurationError;

/// Go's range is kept, so that adding a duration to an instant cannot overflow. Negative ones are refused.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total = 0_i64;
    loop {
        let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
        let (number, after) = rest.split_at(rest.find(|character| !is_numeric(character)).ok_or(DurationError)?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = nanoseconds(number, unit).and_then(|part| total.checked_add(part)).ok_or(DurationError)?;
        if after.is_empty() {
            return Ok(Duration::from_nanos(total.unsigned_abs()));
        }
        rest = after;
    }
}

fn nanoseconds(number: &str, unit: &str) -> Option<i64> {
    let per_unit: i128 = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(per_unit)?;
    (scaled / 10_i128.checked_pow(fraction.len().try_into().ok()?)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gos_spellings_are_read() {
        for (text, millis) in [("0", 0), ("0s", 0), ("1h30m", 5_400_000), ("1.5s", 1500), (".5s250ms", 750)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "60", "1d", "1 m", "s", "-1s", "1.2.3s", "1m5", "9999999h", "é"] {
            assert_eq!(parse_duration(text), Err(DurationError), "{text}");
        }
    }
}
