//! The values that templates compute with. They mirror Go's types, because templates can tell those apart.

mod convert;
mod deep;
mod fields;
mod list;
mod map;
mod structure;
mod text;
pub mod types;

use std::borrow::Cow;
use std::fmt;

pub(crate) use deep::{deep_copy, deep_equal};
pub use fields::{FieldLog, Fields};
pub use list::List;
pub(crate) use map::CycleBreaker;
pub use map::Map;
pub use structure::{Field, Stringer, Struct, StructType};
pub use text::Str;
pub(crate) use text::prefix_of;
pub use types::{Element, Type};

/// A Go value. Cloning is cheap, and a clone of a map shares its entries.
#[derive(Clone, Default)]
pub enum Value {
    /// `nil` in an `interface {}`: YAML's `null`, or a missing key. Asking it for a field is an error.
    #[default]
    Nil,
    /// What `Nil` becomes as the result of a pipeline. Its fields are absent too. It is never stored in a map or list,
    /// and functions get `Nil` instead.
    Absent,
    Bool(bool),
    /// An unsigned type keeps its bits here.
    Int(i64, IntType),
    Float(f64),
    Complex(f64, f64),
    Str(Str),
    /// A `[]uint8`.
    Bytes(Str),
    List(List),
    Map(Map),
    Struct(Struct),
}

/// The Go type of an integer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum IntType {
    Int,
    Int64,
    Uint8,
    Uint32,
    Uint64,
    Duration,
    Month,
    Weekday,
}

impl IntType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            IntType::Duration => "time.Duration",
            IntType::Month => "time.Month",
            IntType::Weekday => "time.Weekday",
            _ => self.kind(),
        }
    }

    fn kind(self) -> &'static str {
        match self {
            IntType::Int | IntType::Month | IntType::Weekday => "int",
            IntType::Int64 | IntType::Duration => "int64",
            IntType::Uint8 => "uint8",
            IntType::Uint32 => "uint32",
            IntType::Uint64 => "uint64",
        }
    }

    /// The number that `bits` stands for.
    pub(crate) fn widen(self, bits: i64) -> i128 {
        if self.is_unsigned() { bits.cast_unsigned().into() } else { bits.into() }
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, IntType::Uint8 | IntType::Uint32 | IntType::Uint64)
    }
}

impl Value {
    /// Go's `int`, the type of constants in templates.
    pub fn int(number: i64) -> Self {
        Value::Int(number, IntType::Int)
    }

    /// Go's `int64`, the type of `--set` numbers and of whole numbers in Kubernetes objects.
    pub fn int64(number: i64) -> Self {
        Value::Int(number, IntType::Int64)
    }

    pub(crate) fn byte(byte: u8) -> Self {
        Value::Int(byte.into(), IntType::Uint8)
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Value::Nil | Value::Absent)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(number, _) = self { Some(*number) } else { None }
    }

    pub fn as_str(&self) -> Option<&Str> {
        if let Value::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&List> {
        if let Value::List(list) = self { Some(list) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_struct(&self) -> Option<&Struct> {
        if let Value::Struct(structure) = self { Some(structure) } else { None }
    }

    /// What `if` makes of it, which is also the opposite of `empty`.
    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Value::Nil | Value::Absent => false,
            Value::Bool(flag) => *flag,
            Value::Int(number, _) => *number != 0,
            Value::Float(number) => *number != 0.0,
            Value::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Value::Str(text) | Value::Bytes(text) => !text.is_empty(),
            Value::List(list) => !list.is_empty(),
            Value::Map(map) => !map.is_empty(),
            Value::Struct(_) => true,
        }
    }

    /// What `kindOf` prints.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Nil | Value::Absent => "invalid",
            Value::Bool(_) => "bool",
            Value::Int(_, int_type) => int_type.kind(),
            Value::Float(_) => "float64",
            Value::Complex(..) => "complex128",
            Value::Str(_) => "string",
            Value::Bytes(_) | Value::List(_) => "slice",
            Value::Map(_) => "map",
            Value::Struct(structure) if structure.is_pointer() => "ptr",
            Value::Struct(_) => "struct",
        }
    }

    /// What `typeOf` prints.
    pub fn type_name(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Value::Nil | Value::Absent => "<nil>",
            Value::Int(_, int_type) => int_type.name(),
            Value::Bytes(_) => "[]uint8",
            Value::List(list) => list.go_type().name,
            Value::Map(map) => map.go_type().name,
            Value::Struct(structure) if structure.is_pointer() => {
                return format!("*{}", structure.go_type().name).into();
            }
            Value::Struct(structure) => structure.go_type().name,
            _ => self.kind(),
        })
    }

    pub(crate) fn is_container(&self) -> bool {
        matches!(self, Value::List(_) | Value::Map(_) | Value::Struct(_))
    }
}

/// Takes apart the maps and lists that only `values` hold, without recursion: a loop can nest them a million deep.
fn release<'a>(values: impl Iterator<Item = &'a mut Value>) {
    fn surrender(value: &mut Value, pending: &mut Vec<Value>) {
        match value {
            Value::List(list) => list.surrender(pending),
            Value::Map(map) => map.surrender(pending),
            _ => {}
        }
    }
    let mut pending = Vec::new();
    for value in values.filter(|value| value.is_container()) {
        // Taken, so that of two handles to one map the second is seen to be the last.
        let mut next = Some(std::mem::take(value));
        while let Some(mut value) = next {
            surrender(&mut value, &mut pending);
            next = pending.pop();
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match crate::go::fmt::to_text(&mut crate::Budget::default(), self) {
            Ok(text) => write!(formatter, "{}({text})", self.type_name()),
            Err(_) => write!(formatter, "{}(…)", self.type_name()),
        }
    }
}
