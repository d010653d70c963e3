//! `eq`, `lt` and their kin. Integers of any type compare with each other, but never with floats.

use super::{Function, function};
use crate::Param::Any;
use crate::value::deep_equal;
use crate::{Args, Budget, Fault, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["eq"], &[Any], |cx, args| Ok(equals_any(&mut cx.budget, args)?.into())).variadic(Any),
    function(&["ne"], &[Any, Any], |cx, args| Ok((!equals_any(&mut cx.budget, args)?).into())),
    function(&["lt"], &[Any, Any], |cx, args| Ok(is_less(&mut cx.budget, args)?.into())),
    function(&["ge"], &[Any, Any], |cx, args| Ok((!is_less(&mut cx.budget, args)?).into())),
    function(&["le"], &[Any, Any], |cx, args| Ok(is_at_most(&mut cx.budget, args)?.into())),
    function(&["gt"], &[Any, Any], |cx, args| Ok((!is_at_most(&mut cx.budget, args)?).into())),
];

fn incompatible(left: &Value, right: &Value) -> Fault {
    Fault::invalid(format!("incompatible types for comparison: {} and {}", left.type_name(), right.type_name()))
}

fn equals_any(budget: &mut Budget, args: Args) -> Result<bool, Fault> {
    let [first, others @ ..] = args.all() else { return Ok(false) };
    if others.is_empty() {
        return Err(Fault::invalid("missing argument for comparison"));
    }
    for other in others {
        if equals(budget, first, other)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_nil(value: &Value) -> bool {
    match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    }
}

fn equals(budget: &mut Budget, left: &Value, right: &Value) -> Result<bool, Fault> {
    match (left, right) {
        (Value::Str(left), Value::Str(right)) => {
            budget.copy(left.len().min(right.len()))?;
            Ok(left == right)
        }
        (Value::Int(left, left_type), Value::Int(right, right_type)) => {
            Ok(left_type.widen(*left) == right_type.widen(*right))
        }
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        _ if left.kind() != right.kind() => Err(incompatible(left, right)),
        _ if is_nil(left) || is_nil(right) => Ok(is_nil(left) == is_nil(right)),
        (Value::Struct(left), Value::Struct(right)) if left.is_pointer() => Ok(left.is_same(right)),
        _ if is_comparable(right) => Ok(deep_equal(budget, left, right, 0)?),
        _ => Err(Fault::invalid(format!("non-comparable type {}", right.type_name()))),
    }
}

fn is_comparable(value: &Value) -> bool {
    match value {
        Value::Struct(structure) => structure.is_pointer() || structure.values().iter().all(is_comparable),
        Value::Bytes(_) | Value::List(_) | Value::Map(_) => false,
        _ => true,
    }
}

fn is_less(budget: &mut Budget, args: Args) -> Result<bool, Fault> {
    match (args.value(0), args.value(1)) {
        (Value::Int(left, left_type), Value::Int(right, right_type)) => {
            Ok(left_type.widen(*left) < right_type.widen(*right))
        }
        (Value::Float(left), Value::Float(right)) => Ok(left < right),
        (Value::Str(left), Value::Str(right)) => {
            budget.copy(left.len().min(right.len()))?;
            Ok(left < right)
        }
        (left, right) if left.kind() == right.kind() => {
            Err(Fault::invalid(format!("invalid type for comparison: {}", left.type_name())))
        }
        (left, right) => Err(incompatible(left, right)),
    }
}

fn is_at_most(budget: &mut Budget, args: Args) -> Result<bool, Fault> {
    Ok(is_less(budget, args)? || equals_any(budget, args)?)
}
