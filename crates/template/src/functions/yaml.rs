//! To and from YAML. Helm goes through JSON both ways, except in `toYamlPretty`.

use std::borrow::Cow;
use std::cell::RefCell;

use opwright_yaml::{EmitError, Emitter, FromYaml, Key, Scalar, Span, Style, ToYaml};

use super::json::{error_list, error_map, mismatch};
use super::{Context, Function, Outcome, function, unless_invalid};
use crate::Param::{Any, Text};
use crate::budget::check_text;
use crate::go::{binary_text, duration, json, time, utf8};
use crate::limits::MAX_TEXT_BYTES;
use crate::{Args, Budget, Fault, IntType, Limit, List, Map, Str, Struct, Value, types};

/// The most memory that reading one node takes.
const BYTES_PER_NODE: usize = 96;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["toYaml"], &[Any], |cx, args| Ok(to_yaml(&mut cx.budget, args.value(0))?.into())),
    function(&["toYamlPretty"], &[Any], |cx, args| {
        Ok(unless_invalid(write(&mut cx.budget, args.value(0), Style::Pretty))?.map(chomp).unwrap_or_default().into())
    }),
    function(&["mustToYaml"], &[Any], |cx, args| Ok(chomp(document(&mut cx.budget, args.value(0))?).into()))
        .only_helm_4(),
    function(&["fromYaml"], &[Text], |cx, args| read(cx, args, Map::new().into(), error_map)),
    function(&["fromYamlArray"], &[Text], |cx, args| read(cx, args, List::new(Vec::new()).into(), error_list)),
];

/// What `toYaml` gives: no final line break, and nothing at all for a value that YAML cannot hold.
pub fn to_yaml(budget: &mut Budget, value: &Value) -> Result<Str, Fault> {
    Ok(unless_invalid(document(budget, value))?.map(chomp).unwrap_or_default())
}

pub(super) fn document(budget: &mut Budget, value: &Value) -> Result<String, Fault> {
    write(budget, value, Style::Kubernetes)
}

fn chomp(document: String) -> Str {
    document.strip_suffix('\n').unwrap_or(&document).into()
}

fn write(budget: &mut Budget, value: &Value, style: Style) -> Result<String, Fault> {
    let budget = RefCell::new(Ok(budget));
    let written = opwright_yaml::write(&Metered { value, style, budget: &budget }, style, MAX_TEXT_BYTES);
    let budget = budget.into_inner()?;
    match written {
        Ok(text) => Ok(budget.scan(8 + text.len()).map(|()| text)?),
        Err(EmitError::TooDeep) => Err(Limit::ValueDepth.into()),
        Err(EmitError::TooLong) => Err(Limit::Text.into()),
        Err(error @ EmitError::Unsupported) => Err(Fault::invalid(error.to_string())),
    }
}

/// A value that pays as it is written. The budget turns into the limit that stopped it.
#[derive(Clone, Copy)]
struct Metered<'a, 'b> {
    value: &'a Value,
    style: Style,
    budget: &'a RefCell<Result<&'b mut Budget, Limit>>,
}

impl<'a, 'b> Metered<'a, 'b> {
    fn spend(&self, steps: usize) -> Result<(), EmitError> {
        let mut state = self.budget.borrow_mut();
        if let Ok(budget) = &mut *state
            && let Err(limit) = budget.spend(steps)
        {
            *state = Err(limit);
        }
        if state.is_ok() { Ok(()) } else { Err(EmitError::TooLong) }
    }

    fn with<'c>(&self, value: &'c Value) -> Metered<'c, 'b>
    where
        'a: 'c,
    {
        Metered { value, style: self.style, budget: self.budget }
    }

    fn emit_map(&self, map: &Map, out: &mut Emitter) -> Result<(), EmitError> {
        let entries = map.entries();
        let key_bytes: usize = entries.iter().map(|(key, _)| key.len()).sum();
        self.spend(4 * entries.len() + key_bytes / 8)?;
        check_text(3 * key_bytes).or(Err(EmitError::TooLong))?;
        let keys: Vec<Cow<str>> = entries.iter().map(|(key, _)| utf8::lossy(key)).collect();
        out.map(keys.iter().zip(entries.iter()).map(|(key, (_, value))| (key.as_ref(), self.with(value))))
    }

    fn emit_struct(&self, structure: &Struct, out: &mut Emitter) -> Result<(), EmitError> {
        self.spend(16)?;
        if let Some(instant) = super::date::to_time(structure).filter(|_| self.style == Style::Pretty) {
            return out.word(utf8::lossy(&instant.format(time::RFC_3339)));
        }
        if let Some(text) = structure.go_type().json_text {
            return out.string(&text(structure).to_string_lossy());
        }
        if self.style != Style::Pretty {
            return out.map(json::json_fields(structure).into_iter().map(|(name, value)| (name, self.with(value))));
        }
        let exported = structure.fields().filter(|(field, _)| field.is_exported());
        let fields: Vec<(String, &Value)> = exported.map(|(field, value)| (field.name.to_lowercase(), value)).collect();
        out.fields(fields.iter().map(|(name, value)| (name.as_str(), self.with(value))))
    }
}

impl ToYaml for Metered<'_, '_> {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        let is_pretty = self.style == Style::Pretty;
        self.spend(2 + self.value.as_str().map_or(0, |text| text.len() / 8))?;
        match self.value {
            Value::Nil | Value::Absent => out.null(),
            Value::Bool(flag) => out.bool(*flag),
            Value::Int(nanoseconds, IntType::Duration) if is_pretty => out.string(&duration::format(*nanoseconds)),
            Value::Int(bits, int_type) if int_type.is_unsigned() => out.uint(bits.cast_unsigned()),
            Value::Int(number, _) => out.int(*number),
            Value::Float(number) => out.float(*number),
            Value::Complex(..) => Err(EmitError::Unsupported),
            Value::Str(text) if is_pretty && str::from_utf8(text).is_err() => {
                out.word(format_args!("!!binary {}", binary_text::base64(text)))
            }
            Value::Str(text) => out.string(&utf8::lossy_within_limit(text).or(Err(EmitError::TooLong))?),
            Value::Bytes(bytes) if is_pretty => {
                self.spend(2 * bytes.len())?;
                out.list(bytes.iter().map(|byte| Byte(*byte)))
            }
            Value::Bytes(bytes) => out.string(&binary_text::base64(bytes)),
            Value::List(list) if list.is_nil() && !is_pretty => out.null(),
            Value::Map(map) if map.is_nil() && !is_pretty => out.null(),
            Value::List(list) => out.list(list.iter().map(|item| self.with(item))),
            Value::Map(map) => self.emit_map(map, out),
            Value::Struct(structure) => self.emit_struct(structure, out),
        }
    }
}

struct Byte(u8);

impl ToYaml for Byte {
    fn emit(&self, out: &mut Emitter) -> Result<(), EmitError> {
        out.uint(self.0.into())
    }
}

/// Every number becomes a `float64`, as in Helm's values files.
impl FromYaml for Value {
    fn scalar(scalar: Scalar<'_>, _: Span) -> Self {
        match scalar {
            Scalar::Null => Value::Nil,
            Scalar::Bool(flag) => flag.into(),
            Scalar::Int(number) => Value::Float(number as f64),
            Scalar::Uint(number) => Value::Float(number as f64),
            Scalar::Float(number) => number.into(),
            Scalar::Str(text) => text.as_ref().into(),
        }
    }

    fn list(items: Vec<Self>, _: Span) -> Self {
        List::new(items).into()
    }

    fn map(entries: Vec<(Key<'_>, Self)>, _: Span) -> Self {
        Map::from_entries(entries.into_iter().map(|(key, value)| (key.text.as_ref().into(), value)).collect()).into()
    }
}

/// `empty` is the result for an empty document, and shows which type is wanted.
fn read(cx: &mut Context, args: Args, empty: Value, complain: fn(String) -> Value) -> Outcome {
    // The reader cannot be stopped halfway, so room is checked first. Each node needs one of these marks.
    let marks = args.text(0).iter().filter(|byte| matches!(byte, b',' | b':' | b'-' | b'[' | b'{' | b'?')).count();
    cx.budget.check_memory(marks * BYTES_PER_NODE)?;
    cx.budget.spend(16 + args.text(0).len() / 4 + 4 * marks)?;
    let read = cx.budget.pay_for_made(|| opwright_yaml::read::<Value>(&opwright_yaml::decode(args.text(0))?))?;
    Ok(match read {
        Ok(Value::Nil) => empty,
        Ok(value) if value.kind() == empty.kind() => value,
        Ok(other) => {
            let wanted = if empty.as_map().is_some() { types::DICT.name } else { types::LIST.name };
            complain(format!("error unmarshaling JSON: while decoding JSON: {}", mismatch(&other, wanted)))
        }
        Err(error) if error.is_limit() => return Err(Fault::invalid(error.to_string())),
        Err(error) => complain(format!("error converting YAML to JSON: {}", error.go_message())),
    })
}
