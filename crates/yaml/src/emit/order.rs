//! The order of keys: punctuation, then numbers by value, then letters.

use super::Style;

/// A merge sort of our own, because the order is not total for some keys, and the standard sorts may panic on that.
pub(super) fn sorted<V>(mut entries: Vec<(&str, V)>, style: Style) -> Vec<(&str, V)> {
    if entries.is_sorted_by(|a, b| !precedes(b.0, a.0, style)) {
        return entries;
    }
    let mut merged = Vec::with_capacity(entries.len());
    let mut right = sorted(entries.split_off(entries.len() / 2), style).into_iter().peekable();
    for entry in sorted(entries, style) {
        merged.extend(std::iter::from_fn(|| right.next_if(|other| precedes(other.0, entry.0, style))));
        merged.push(entry);
    }
    merged.extend(right);
    merged
}

fn precedes(a: &str, b: &str, style: Style) -> bool {
    let shared = a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(x, y)| x == y).count());
    let (prefix, a, b) = (&a[..shared], &a[shared..], &b[shared..]);
    let (Some(x), Some(y)) = (a.chars().next(), b.chars().next()) else {
        return a.len() < b.len();
    };
    let mut digits_before = prefix.bytes().rev().take_while(u8::is_ascii_digit);
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x < y,
        (false, false) => {
            // Zeros count in full if they continue a number that is not zero so far.
            let seed = i64::from((x == '0' || y == '0') && digits_before.any(|digit| digit != b'0'));
            (leading_number(a, seed), x) < (leading_number(b, seed), y)
        }
        (is_letter, _) if style == Style::Pretty && digits_before.next().is_some() => is_letter,
        (is_letter, _) => !is_letter,
    }
}

/// The value of the leading digits, which wraps as it does in Go, and how many there are.
fn leading_number(text: &str, seed: i64) -> (i64, usize) {
    text.bytes().take_while(u8::is_ascii_digit).fold((seed, 0), |(value, count), digit| {
        (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), count + 1)
    })
}
