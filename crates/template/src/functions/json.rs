//! To and from JSON. The plain readers report a mistake as data, and the plain writers as an empty string.

use super::{Context, Function, Outcome, function, unless_invalid};
use crate::Param::{Any, Text};
use crate::go::json::{self, Decoded, Layout};
use crate::{Args, Fault, List, Map, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["toJson"], &[Any], |cx, args| {
        Ok(unless_invalid(write(cx, args, Layout::Compact))?.unwrap_or_else(|| "".into()))
    }),
    function(&["toPrettyJson"], &[Any], |cx, args| {
        Ok(unless_invalid(write(cx, args, Layout::Indented))?.unwrap_or_else(|| "".into()))
    }),
    function(&["mustToJson"], &[Any], |cx, args| write(cx, args, Layout::Compact)),
    function(&["mustToPrettyJson"], &[Any], |cx, args| write(cx, args, Layout::Indented)),
    function(&["toRawJson", "mustToRawJson"], &[Any], |cx, args| write(cx, args, Layout::Raw)),
    function(&["fromJson"], &[Text], read_map),
    function(&["fromJsonArray"], &[Text], read_list),
    function(&["mustFromJson"], &[Text], |cx, args| match json::decode(&mut cx.budget, args.text(0))? {
        Decoded::Value(value) => Ok(value),
        Decoded::Overflowed(..) => Err(Fault::invalid("a number is too large for a float64")),
        Decoded::Malformed(_) => Err(Fault::invalid("the text is not valid JSON")),
    }),
];

fn write(cx: &mut Context, args: Args, layout: Layout) -> Outcome {
    cx.budget.spend(2)?;
    Ok(json::encode(&mut cx.budget, args.value(0), layout)?.into())
}

/// Go's complaint about finding `value` where it wants the type named.
pub(super) fn mismatch(value: &Value, wanted: &str) -> String {
    let found = match value {
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Str(_) => "string",
        Value::Bool(_) => "bool",
        _ => "number",
    };
    format!("json: cannot unmarshal {found} into Go value of type {wanted}")
}

pub(super) fn error_map(complaint: String) -> Value {
    Map::from_iter([("Error", complaint.into())]).into()
}

pub(super) fn error_list(complaint: String) -> Value {
    List::new(vec![complaint.into()]).into()
}

fn read_map(cx: &mut Context, args: Args) -> Outcome {
    Ok(match json::decode(&mut cx.budget, args.text(0))? {
        Decoded::Value(map @ Value::Map(_)) => map,
        Decoded::Value(Value::Nil) => Map::nil(&types::DICT).into(),
        Decoded::Overflowed(Value::Map(map), complaint) => {
            map.insert("Error", complaint);
            map.into()
        }
        Decoded::Value(other) | Decoded::Overflowed(other, _) => error_map(mismatch(&other, types::DICT.name)),
        Decoded::Malformed(complaint) => error_map(complaint),
    })
}

fn read_list(cx: &mut Context, args: Args) -> Outcome {
    Ok(match json::decode(&mut cx.budget, args.text(0))? {
        Decoded::Value(list @ Value::List(_)) => list,
        Decoded::Value(Value::Nil) => List::nil(&types::LIST).into(),
        Decoded::Overflowed(Value::List(_), complaint) | Decoded::Malformed(complaint) => error_list(complaint),
        Decoded::Value(other) | Decoded::Overflowed(other, _) => error_list(mismatch(&other, types::LIST.name)),
    })
}
