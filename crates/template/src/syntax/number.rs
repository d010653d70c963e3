//! Numeric constants, which have no type until they are used.

use crate::go::strconv;
use crate::{IntType, Param, Value};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    /// Within `int64` or `uint64`.
    Whole(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Number {
    pub(super) fn parse(text: &[u8]) -> Option<Number> {
        if let Some(parts) = text.strip_suffix(b"i") {
            let starts_part = |at: &usize| b"+-".contains(&parts[*at]) && !b"eEpP".contains(&parts[at - 1]);
            let (real, imaginary) = parts.split_at((1..parts.len()).find(starts_part).unwrap_or(0));
            let real = if real.is_empty() { 0.0 } else { strconv::parse_float(real)? };
            return Some(Number::Complex(real, strconv::parse_float(imaginary)?));
        }
        let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
        match strconv::parse_wide_int(text, 0) {
            Some(whole) if range.contains(&whole) => Some(Number::Whole(whole)),
            _ if text.iter().any(|byte| b".eEpP".contains(byte)) => strconv::parse_float(text).map(Number::Real),
            _ => None,
        }
    }

    /// The constant as an argument for `param`, if it can be one.
    pub(crate) fn to_value(self, param: Param) -> Option<Value> {
        match (param, self) {
            (Param::Any, Number::Whole(whole)) => i64::try_from(whole).ok().map(Value::int),
            (Param::Any | Param::Float, Number::Real(real)) => Some(real.into()),
            (Param::Any, Number::Complex(real, imaginary)) => Some(Value::Complex(real, imaginary)),
            (_, Number::Complex(real, 0.0)) => Number::Real(real).to_value(param),
            (Param::Float, Number::Whole(whole)) => Some((whole as f64).into()),
            (Param::Integer(_), Number::Real(real)) if real.fract() == 0.0 => {
                Number::Whole(real as i128).to_value(param)
            }
            (Param::Integer(IntType::Uint32), Number::Whole(whole)) => {
                u64::try_from(whole).ok().map(|whole| Value::Int((whole as u32).into(), IntType::Uint32))
            }
            (Param::Integer(int_type), Number::Whole(whole)) => Some(Value::Int(whole.try_into().ok()?, int_type)),
            _ => None,
        }
    }
}
