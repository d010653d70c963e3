//! The decimal arithmetic behind `addf` and its kin, in which 0.1 + 0.2 is 0.3.

use num_bigint::{BigInt, Sign};

use crate::go::float;

/// A quotient is rounded to this many places.
const QUOTIENT_PLACES: i64 = 16;

/// `digits` times ten to the `exponent`.
pub(super) struct Decimal {
    digits: BigInt,
    exponent: i64,
}

impl Decimal {
    /// The shortest decimal that reads back as `number`, if that is finite.
    pub(super) fn from_float(number: f64) -> Option<Decimal> {
        let (digits, exponent) = float::decimal_parts(number, None);
        let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Some(Decimal { digits: digits.replace('.', "").parse().ok()?, exponent: i64::from(exponent) - places as i64 })
    }

    pub(super) fn to_float(&self) -> f64 {
        format!("{}e{}", self.digits, self.exponent).parse().unwrap_or(f64::NAN)
    }

    /// Steps that an operation on this number may take, which grow with the square of its length.
    pub(super) fn cost(&self) -> usize {
        let words = (self.digits.bits() / 64 + self.exponent.unsigned_abs() / 19) as usize;
        20 + words.saturating_mul(words)
    }

    /// The digits for an exponent that is no greater than this one's.
    fn digits_at(&self, exponent: i64) -> BigInt {
        &self.digits * BigInt::from(10).pow((self.exponent - exponent) as u32)
    }

    pub(super) fn add(&self, other: &Decimal) -> Option<Decimal> {
        let exponent = self.exponent.min(other.exponent);
        Some(Decimal { digits: self.digits_at(exponent) + other.digits_at(exponent), exponent })
    }

    pub(super) fn subtract(&self, other: &Decimal) -> Option<Decimal> {
        self.add(&Decimal { digits: -&other.digits, exponent: other.exponent })
    }

    pub(super) fn multiply(&self, other: &Decimal) -> Option<Decimal> {
        Some(Decimal { digits: &self.digits * &other.digits, exponent: self.exponent + other.exponent })
    }

    /// Halves round away from zero.
    pub(super) fn divide(&self, other: &Decimal) -> Option<Decimal> {
        if other.digits.sign() == Sign::NoSign {
            return None;
        }
        let exponent = (self.exponent + QUOTIENT_PLACES).min(other.exponent);
        let (dividend, divisor) = (self.digits_at(exponent - QUOTIENT_PLACES), other.digits_at(exponent));
        let magnitude = (dividend.magnitude() * 2u8 + divisor.magnitude()) / (divisor.magnitude() * 2u8);
        Some(Decimal {
            digits: BigInt::from_biguint(dividend.sign() * divisor.sign(), magnitude),
            exponent: -QUOTIENT_PLACES,
        })
    }
}
