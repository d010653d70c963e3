//! Copies and compares values all the way down.

use super::{Element, List, Map, Value};
use crate::{Budget, Limit};

pub(crate) fn deep_copy(budget: &mut Budget, value: &Value, depth: usize) -> Result<Value, Limit> {
    budget.visit(depth)?;
    Ok(match value {
        Value::Map(map) if !map.is_nil() => {
            budget.reserve_items(4 * map.len() + 8)?;
            let mut entries = Vec::with_capacity(map.len());
            for (key, item) in map.entries().iter() {
                entries.push((
                    key.clone(),
                    if item.is_container() { deep_copy(budget, item, depth + 1)? } else { item.clone() },
                ));
            }
            Map::from_sorted(entries).with_type(map.go_type()).into()
        }
        Value::List(list) if list.go_type().element == Element::Text || list.iter().any(Value::is_container) => {
            budget.reserve_items(list.len() + 4)?;
            if list.is_nil() {
                return Ok(value.clone());
            }
            let mut items = Vec::with_capacity(list.len());
            for item in list.iter() {
                items.push(deep_copy(budget, item, depth + 1)?);
            }
            List::typed(list.go_type(), items).into()
        }
        // Nothing can change the rest, so sharing it is as good as copying it.
        Value::List(list) => {
            budget.spend(list.len() / 8)?;
            value.clone()
        }
        _ => value.clone(),
    })
}

/// Go's `reflect.DeepEqual`: the types must match too.
pub(crate) fn deep_equal(budget: &mut Budget, left: &Value, right: &Value, depth: usize) -> Result<bool, Limit> {
    budget.visit(depth)?;
    Ok(match (left, right) {
        (Value::Nil | Value::Absent, Value::Nil | Value::Absent) => true,
        (Value::Bool(left), Value::Bool(right)) => left == right,
        (Value::Int(left, left_type), Value::Int(right, right_type)) => left == right && left_type == right_type,
        (Value::Float(left), Value::Float(right)) => left == right,
        (Value::Complex(a, b), Value::Complex(c, d)) => (a, b) == (c, d),
        (Value::Str(left), Value::Str(right)) | (Value::Bytes(left), Value::Bytes(right)) => {
            budget.copy(left.len().min(right.len()))?;
            left == right
        }
        (Value::List(left), Value::List(right)) => {
            std::ptr::eq(left.go_type(), right.go_type())
                && left.is_nil() == right.is_nil()
                && (left.is_same(right) || all_equal(budget, left, right, depth)?)
        }
        (Value::Map(left), Value::Map(right)) => {
            std::ptr::eq(left.go_type(), right.go_type())
                && left.is_nil() == right.is_nil()
                && (left.is_same(right) || entries_equal(budget, left, right, depth)?)
        }
        (Value::Struct(left), Value::Struct(right)) => {
            std::ptr::eq(left.go_type(), right.go_type())
                && left.is_pointer() == right.is_pointer()
                && all_equal(budget, left.values(), right.values(), depth)?
        }
        _ => false,
    })
}

fn all_equal(budget: &mut Budget, left: &[Value], right: &[Value], depth: usize) -> Result<bool, Limit> {
    if left.len() != right.len() {
        return Ok(false);
    }
    for (left, right) in left.iter().zip(right) {
        if !deep_equal(budget, left, right, depth + 1)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn entries_equal(budget: &mut Budget, left: &Map, right: &Map, depth: usize) -> Result<bool, Limit> {
    if left.len() != right.len() {
        return Ok(false);
    }
    for ((left_key, left), (right_key, right)) in left.entries().iter().zip(right.entries().iter()) {
        budget.copy(left_key.len())?;
        if left_key != right_key || !deep_equal(budget, left, right, depth + 1)? {
            return Ok(false);
        }
    }
    Ok(true)
}
