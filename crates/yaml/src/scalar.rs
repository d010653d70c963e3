//! What an unquoted word means.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Only for numbers above `i64::MAX`.
    Uint(u64),
    Float(f64),
    Str(Cow<'a, str>),
}

impl Scalar<'_> {
    pub(crate) fn borrowed(&self) -> Scalar<'_> {
        match self {
            Self::Str(text) => Scalar::Str(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }

    /// The text that Kubernetes makes of a scalar where it needs a string, as in a key: `1.10` gives `1.1`.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => Cow::Borrowed(""),
            Self::Bool(value) => Cow::Borrowed(if *value { "true" } else { "false" }),
            Self::Int(value) => Cow::Owned(value.to_string()),
            Self::Uint(value) => Cow::Owned(value.to_string()),
            Self::Float(value) => Cow::Owned(format_float(*value as f32)),
            Self::Str(text) => Cow::Borrowed(text),
        }
    }
}

/// The fewest digits that identify the number, with an exponent from a million up and below 0.0001.
pub fn format_float<F: Copy + Into<f64> + std::fmt::Display + std::fmt::LowerExp>(value: F) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        Some(_) => value.to_string(),
        None if value.into().is_nan() => ".nan".to_owned(),
        None => scientific.replace("inf", ".inf"),
    }
}

/// The meaning of a plain scalar, or `None` if it is just a string.
pub fn resolve(text: &str) -> Option<Scalar<'static>> {
    match text.as_bytes().first() {
        None => Some(Scalar::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => number(text),
        Some(_) if text.len() > 5 => None,
        Some(_) => match text {
            "~" | "null" | "Null" | "NULL" => Some(Scalar::Null),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Some(Scalar::Bool(true))
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Some(Scalar::Bool(false))
            }
            _ => None,
        },
    }
}

fn number(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Some(Scalar::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => Some(Scalar::Float(f64::NEG_INFINITY)),
        ".nan" | ".NaN" | ".NAN" => Some(Scalar::Float(f64::NAN)),
        _ if !text.contains('_') => integer(text).or_else(|| float(text)),
        // After a leading point, an underscore counts only between two digits.
        _ if text.starts_with('.') && !underscores_join_digits(text) => None,
        _ => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits))
        }
    }
}

fn underscores_join_digits(text: &str) -> bool {
    let digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    text.match_indices('_').all(|(at, _)| digit_at(at - 1) && digit_at(at + 1))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        // go-yaml lets a sign follow `0b`, and no other prefix.
        return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Scalar::Int);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match (text.as_bytes()[0], i64::try_from(magnitude)) {
        (b'-', _) => 0i64.checked_sub_unsigned(magnitude).map(Scalar::Int),
        (_, Ok(value)) => Some(Scalar::Int(value)),
        (b'+', Err(_)) => None,
        (_, Err(_)) => Some(Scalar::Uint(magnitude)),
    }
}

fn float(text: &str) -> Option<Scalar<'static>> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float)
}
