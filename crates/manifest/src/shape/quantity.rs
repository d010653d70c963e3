//! Kubernetes quantities, such as `100m` and `1.5Gi`.

use serde_json::Value as Json;

/// A quantity that is not negative, in billionths and rounded up, as Kubernetes keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

impl Quantity {
    pub fn of(value: &Json) -> Option<Self> {
        Self::parse(&written(value))
    }

    pub fn thousandths(self) -> u128 {
        self.0.div_ceil(1_000_000)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (power_of_two, power_of_ten) = scale(suffix)?;
        let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << power_of_two)?;
        let shift = power_of_ten + 9 - i32::try_from(fraction.len()).ok()?;
        let factor = 10_u128.checked_pow(shift.unsigned_abs())?;
        Some(Self(if shift < 0 { digits.div_ceil(factor) } else { digits.checked_mul(factor)? }))
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// A quantity's text, whether YAML read it as a string or as a number.
pub fn written(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn scale(suffix: &str) -> Option<(usize, i32)> {
    if let Some(position) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|binary| *binary == suffix) {
        return Some((10 * (position + 1), 0));
    }
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((-9..).step_by(3));
    let exponent = || suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok().map(i32::from);
    Some((0, decimal.into_iter().find(|(sign, _)| *sign == suffix).map(|(_, power)| power).or_else(exponent)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [(json!(0.5), "500m"), (json!("1.5Ki"), "1536"), (json!("1e3"), "1k"), (json!(".1n"), "+1n")] {
            assert_eq!(Quantity::of(&a).unwrap(), Quantity::parse(b).unwrap(), "{a}");
        }
        assert!(Quantity::parse("1G").unwrap() < Quantity::parse("1Gi").unwrap());
    }

    #[test]
    fn near_misses_are_no_quantities() {
        for text in ["", "1GB", "1gi", "1K", "1 Gi", "-1", "1.2.3", "Mi", "1e", "1,5", "1e99"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_longer_number_is_never_smaller(number in "[0-9]{1,45}(\\.[0-9]{0,45})?", suffix in "|m|Ei|E|e-?[0-9]{1,3}") {
            let [short, long] = ["", "1"].map(|lead| Quantity::parse(&format!("{lead}{number}{suffix}")));
            prop_assert!(long.is_none() || short <= long);
        }
    }
}
