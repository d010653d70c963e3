//! Go's `time.Duration`, a count of nanoseconds.

pub(crate) const MICROSECOND: i64 = 1000;
pub(crate) const MILLISECOND: i64 = 1000 * MICROSECOND;
pub(crate) const SECOND: i64 = 1000 * MILLISECOND;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;

/// Reads `1h30m`, `-1.5s` and the like.
pub(crate) fn parse(text: &[u8]) -> Option<i64> {
    let text = str::from_utf8(text).ok()?;
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0i128;
    loop {
        let in_number = |character: char| character.is_ascii_digit() || character == '.';
        let (number, after) = rest.split_at(rest.find(|character| !in_number(character))?);
        let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
        total += term(number, unit)?;
        rest = after;
        if rest.is_empty() {
            return (if text.starts_with('-') { -total } else { total }).try_into().ok();
        }
    }
}

fn term(number: &str, unit: &str) -> Option<i128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let digits = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u64>().ok() };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = digits(fraction)? as f64 * (unit as f64 / 10f64.powi(fraction.len() as i32));
    Some(i128::from(digits(whole)?) * i128::from(unit) + part as i128)
}

pub(crate) fn format(duration: i64) -> String {
    let sign = if duration < 0 { "-" } else { "" };
    let magnitude = i128::from(duration).abs();
    let decimal = |amount: i128, unit: i64| {
        let text = format!("{}.{:02$}", amount / i128::from(unit), amount % i128::from(unit), unit.ilog10() as usize);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (hours, minutes) = (magnitude / i128::from(HOUR), magnitude / i128::from(MINUTE) % 60);
    let seconds = || decimal(magnitude % i128::from(MINUTE), SECOND);
    match duration.saturating_abs() {
        0 => "0s".into(),
        ..MICROSECOND => format!("{duration}ns"),
        MICROSECOND..MILLISECOND => format!("{sign}{}µs", decimal(magnitude, MICROSECOND)),
        MILLISECOND..SECOND => format!("{sign}{}ms", decimal(magnitude, MILLISECOND)),
        SECOND..MINUTE => format!("{sign}{}s", seconds()),
        MINUTE..HOUR => format!("{sign}{minutes}m{}s", seconds()),
        HOUR.. => format!("{sign}{hours}h{minutes}m{}s", seconds()),
    }
}

pub(crate) fn saturate(nanoseconds: i128) -> i64 {
    nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// To the nearest multiple of `unit`, halves away from zero.
pub(crate) fn round(duration: i64, unit: i64) -> i64 {
    if unit <= 0 {
        return duration;
    }
    let unit = i128::from(unit);
    saturate((i128::from(duration).abs() + unit / 2) / unit * unit * i128::from(duration.signum()))
}

/// In `unit`s, with the fraction.
pub(crate) fn in_units(duration: i64, unit: i64) -> f64 {
    (duration / unit) as f64 + (duration % unit) as f64 / unit as f64
}
