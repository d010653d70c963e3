//! Arithmetic, counting, and the casts that never fail: what is not a number counts as 0.

use super::decimal::Decimal;
use super::{Context, Function, Outcome, function};
use crate::Param::{Any, Float, Text};
use crate::go::{float, fmt, strconv};
use crate::{Args, Budget, Fault, IntType, Limit, List, Param, Value, types};

const INT: Param = Param::INT;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["int"], &[Any], |cx, args| Ok(Value::int(to_int(&mut cx.budget, args.value(0))?))),
    function(&["int64"], &[Any], |cx, args| Ok(Value::int64(to_int(&mut cx.budget, args.value(0))?))),
    function(&["float64"], &[Any], |cx, args| Ok(to_float(&mut cx.budget, args.value(0))?.into())),
    function(&["atoi"], &[Text], |cx, args| {
        cx.budget.scan(args.text(0).len())?;
        Ok(Value::int(strconv::parse_decimal_leniently(args.text(0))))
    }),
    function(&["toDecimal"], &[Any], |cx, args| {
        let text = fmt::sprint(&mut cx.budget, args.all())?;
        cx.budget.scan(text.len())?;
        Ok(Value::int64(strconv::parse_int(&text, 8).unwrap_or(0)))
    }),
    function(&["add1"], &[Any], |cx, args| Ok(Value::int64(to_int(&mut cx.budget, args.value(0))?.wrapping_add(1)))),
    function(&["add"], &[], |cx, args| fold_ints(cx, args, |sum, next| Some(sum.wrapping_add(next)))).variadic(Any),
    function(&["sub"], &[Any, Any], |cx, args| fold_ints(cx, args, |left, right| Some(left.wrapping_sub(right)))),
    function(&["mul"], &[Any], |cx, args| fold_ints(cx, args, |product, next| Some(product.wrapping_mul(next))))
        .variadic(Any),
    function(&["div"], &[Any, Any], |cx, args| {
        fold_ints(cx, args, |left, right| (right != 0).then(|| left.wrapping_div(right)))
    }),
    function(&["mod"], &[Any, Any], |cx, args| {
        fold_ints(cx, args, |left, right| (right != 0).then(|| left.wrapping_rem(right)))
    }),
    function(&["max", "biggest"], &[Any], |cx, args| fold_ints(cx, args, |most, next| Some(most.max(next))))
        .variadic(Any),
    function(&["min"], &[Any], |cx, args| fold_ints(cx, args, |least, next| Some(least.min(next)))).variadic(Any),
    function(&["add1f"], &[Any], |cx, args| fold_decimals(cx, &[args.value(0).clone(), Value::int(1)], Decimal::add)),
    function(&["addf"], &[], |cx, args| fold_decimals(cx, args.all(), Decimal::add)).variadic(Any),
    function(&["subf"], &[Any], |cx, args| fold_decimals(cx, args.all(), Decimal::subtract)).variadic(Any),
    function(&["mulf"], &[Any], |cx, args| fold_decimals(cx, args.all(), Decimal::multiply)).variadic(Any),
    function(&["divf"], &[Any], |cx, args| fold_decimals(cx, args.all(), Decimal::divide)).variadic(Any),
    function(&["maxf"], &[Any], |cx, args| extreme(cx, args, 1.0)).variadic(Any),
    function(&["minf"], &[Any], |cx, args| extreme(cx, args, -1.0)).variadic(Any),
    function(&["floor"], &[Any], |cx, args| Ok(to_float(&mut cx.budget, args.value(0))?.floor().into())),
    function(&["ceil"], &[Any], |cx, args| Ok(to_float(&mut cx.budget, args.value(0))?.ceil().into())),
    function(&["round"], &[Any, INT], round).variadic(Float),
    function(&["until"], &[INT], |cx, args| count(cx, 0, args.int(0), args.int(0).signum())),
    function(&["untilStep"], &[INT, INT, INT], |cx, args| count(cx, args.int(0), args.int(1), args.int(2))),
    function(&["seq"], &[], sequence).variadic(INT),
];

pub(super) fn to_int(budget: &mut Budget, value: &Value) -> Result<i64, Limit> {
    Ok(match value {
        Value::Int(_, IntType::Duration) => 0,
        Value::Int(number, _) => *number,
        Value::Float(number) => float::truncate(*number),
        Value::Bool(flag) => (*flag).into(),
        Value::Str(text) => {
            budget.scan(text.len())?;
            // "2.00" counts as 2.
            let zeros = text.iter().rev().take_while(|byte| **byte == b'0').count();
            let whole = text[..text.len() - zeros].strip_suffix(b".").filter(|_| zeros > 0);
            strconv::parse_int(whole.unwrap_or(text), 0).unwrap_or(0)
        }
        _ => 0,
    })
}

fn to_float(budget: &mut Budget, value: &Value) -> Result<f64, Limit> {
    Ok(match value {
        Value::Int(_, IntType::Duration) => 0.0,
        Value::Int(bits, int_type) => int_type.widen(*bits) as f64,
        Value::Float(number) => *number,
        Value::Bool(flag) => (*flag).into(),
        Value::Str(text) => {
            budget.spend(2 + text.len() / 2)?;
            strconv::parse_float(text).unwrap_or(0.0)
        }
        _ => 0.0,
    })
}

/// `combine` gives `None` for a division by zero.
fn fold_ints(cx: &mut Context, args: Args, combine: fn(i64, i64) -> Option<i64>) -> Outcome {
    let mut result = None;
    for value in args.all() {
        let next = to_int(&mut cx.budget, value)?;
        result = Some(
            result
                .map_or(Some(next), |so_far| combine(so_far, next))
                .ok_or_else(|| Fault::invalid("integer divide by zero"))?,
        );
    }
    Ok(Value::int64(result.unwrap_or(0)))
}

fn fold_decimals(cx: &mut Context, values: &[Value], combine: fn(&Decimal, &Decimal) -> Option<Decimal>) -> Outcome {
    let mut result: Option<Decimal> = None;
    for value in values {
        let next = Decimal::from_float(to_float(&mut cx.budget, value)?)
            .ok_or_else(|| Fault::invalid("the number is not finite"))?;
        cx.budget.spend(next.cost() + result.as_ref().map_or(0, Decimal::cost))?;
        result = Some(match result {
            Some(so_far) => combine(&so_far, &next).ok_or_else(|| Fault::invalid("decimal division by 0"))?,
            None => next,
        });
    }
    Ok(result.map_or(0.0, |result| result.to_float()).into())
}

/// The argument furthest in this direction. Infinity that way beats NaN, which beats the rest.
fn extreme(cx: &mut Context, args: Args, direction: f64) -> Outcome {
    let mut furthest = f64::NEG_INFINITY;
    for value in args.all() {
        let next = direction * to_float(&mut cx.budget, value)?;
        furthest = match (furthest, next) {
            (f64::INFINITY, _) | (_, f64::INFINITY) => f64::INFINITY,
            _ if furthest.is_nan() || next.is_nan() => f64::NAN,
            _ => std::cmp::max_by(furthest, next, f64::total_cmp),
        };
    }
    Ok((direction * furthest).into())
}

/// Sprig rounds up when the signed fraction reaches the threshold, so negative numbers round down.
fn round(cx: &mut Context, args: Args) -> Outcome {
    let threshold = if let Some(Value::Float(threshold)) = args.all().get(2) { *threshold } else { 0.5 };
    let scale = 10f64.powi(args.int(1).clamp(-1000, 1000) as i32);
    let scaled = scale * to_float(&mut cx.budget, args.value(0))?;
    Ok(((if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() }) / scale).into())
}

fn progression(
    budget: &mut Budget,
    start: i64,
    stop: i64,
    step: i64,
) -> Result<impl Iterator<Item = i64> + use<>, Limit> {
    let distance = i128::from(stop) - i128::from(start);
    let goes_there = step != 0 && distance.signum() == step.signum().into();
    let length = if goes_there { distance.unsigned_abs().div_ceil(step.unsigned_abs().into()) } else { 0 };
    budget.reserve_items(length.try_into().unwrap_or(usize::MAX))?;
    Ok((0..length as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn count(cx: &mut Context, start: i64, stop: i64, step: i64) -> Outcome {
    Ok(List::typed(&types::INT_LIST, progression(&mut cx.budget, start, stop, step)?.map(Value::int).collect()).into())
}

/// As the shell's `seq`, with spaces between the numbers.
fn sequence(cx: &mut Context, args: Args) -> Outcome {
    let (first, step, last) = match args.all().len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let mut out = String::new();
    for number in progression(&mut cx.budget, first, last.wrapping_add(direction), step.unwrap_or(direction))? {
        cx.budget.spend(1)?;
        out.push_str(itoa::Buffer::new().format(number));
        out.push(' ');
    }
    out.pop();
    Ok(out.into())
}
