//! Formats floating-point numbers as Go does.

use std::fmt::Write;

/// A `float64` has no more decimal digits than this; the rest are zeros.
const MAX_EXACT_DIGITS: usize = 1100;

/// Formats a finite number, without its sign. No precision means the fewest digits that identify it.
pub(crate) fn format_magnitude(number: f64, verb: u8, precision: Option<usize>) -> String {
    let number = number.abs();
    let text = match verb.to_ascii_lowercase() {
        b'e' => scientific(number, precision),
        b'f' => fixed(number, precision),
        b'b' => {
            let (mantissa, exponent) = binary_parts(number);
            format!("{mantissa}p{:+}", exponent - 52)
        }
        b'x' => hexadecimal(number, precision),
        _ => general(number, precision),
    };
    if verb.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
}

fn fixed(number: f64, precision: Option<usize>) -> String {
    let Some(precision) = precision else { return number.to_string() };
    let exact = precision.min(MAX_EXACT_DIGITS);
    format!("{number:.exact$}") + &"0".repeat(precision - exact)
}

/// The digits `d.ddd` and the power of ten.
pub(crate) fn decimal_parts(number: f64, precision: Option<usize>) -> (String, i32) {
    let mut text = match precision {
        Some(precision) => format!("{number:.0$e}", precision.min(MAX_EXACT_DIGITS)),
        None => format!("{number:e}"),
    };
    let at = text.rfind('e').unwrap_or(text.len());
    let exponent = text[at..].trim_start_matches('e').parse().unwrap_or(0);
    text.truncate(at);
    (text, exponent)
}

fn scientific(number: f64, precision: Option<usize>) -> String {
    let (digits, exponent) = decimal_parts(number, precision);
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(MAX_EXACT_DIGITS));
    format!("{digits}{zeros}e{exponent:+03}")
}

fn general(number: f64, precision: Option<usize>) -> String {
    if precision.is_none() && number < 1e6 && (number >= 1e-4 || number == 0.0) {
        return if number.fract() == 0.0 { (number as u32).to_string() } else { number.to_string() };
    }
    let significant = precision.map(|precision| precision.clamp(1, MAX_EXACT_DIGITS));
    let (digits, exponent) = decimal_parts(number, significant.map(|significant| significant - 1));
    let without_zeros = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').len() } else { text.len() }
    };
    let threshold = significant.unwrap_or(6) as i32;
    if exponent < -4 || exponent >= threshold {
        return format!("{}e{exponent:+03}", &digits[..without_zeros(&digits)]);
    }
    let mut text = fixed(number, Some((threshold - 1 - exponent) as usize));
    text.truncate(without_zeros(&text));
    text
}

/// The mantissa, and the power of two of its bit 52.
fn binary_parts(number: f64) -> (u64, i32) {
    let (fraction, biased) = (number.to_bits() & ((1 << 52) - 1), (number.to_bits() >> 52) as i32);
    if biased == 0 { (fraction, -1022) } else { (fraction | 1 << 52, biased - 1023) }
}

fn hexadecimal(number: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = if number == 0.0 { (0, 0) } else { binary_parts(number) };
    if mantissa != 0 {
        let shift = mantissa.leading_zeros() - 11;
        (mantissa, exponent) = (mantissa << shift, exponent - shift as i32);
    }
    if let Some(digits @ ..13) = precision {
        let unit = 1u64 << (52 - 4 * digits);
        let (kept, dropped) = (mantissa / unit, mantissa % unit);
        mantissa = (kept + u64::from(dropped > unit / 2 || (dropped == unit / 2 && kept % 2 == 1))) * unit;
        if mantissa >> 53 == 1 {
            (mantissa, exponent) = (mantissa >> 1, exponent + 1);
        }
    }
    let fraction = format!("{:013x}", mantissa & ((1 << 52) - 1));
    let fraction = fraction.trim_end_matches('0');
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let mut text = format!("0x{}", mantissa >> 52);
    if !fraction.is_empty() || !zeros.is_empty() {
        let _ = write!(text, ".{fraction}{zeros}");
    }
    format!("{text}p{exponent:+03}")
}

/// A finite number as JSON has it.
pub(crate) fn format_json(number: f64) -> String {
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return number.to_string();
    }
    let (digits, exponent) = decimal_parts(number, None);
    format!("{digits}e{exponent:+}")
}

/// Go's conversion on x86-64, where whatever is out of range becomes the least `int64`.
pub(crate) fn truncate(number: f64) -> i64 {
    if number >= i64::MIN as f64 && number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}
