//! How functions and methods declare and read their arguments.

use crate::value::{Element, IntType, List, Map, Str, Struct, StructType, Value, types};
use crate::{Budget, Fault};

/// The Go type of a parameter. Arguments are checked against it before the call.
#[derive(Clone, Copy, Debug)]
pub enum Param {
    Any,
    Text,
    Bool,
    /// Exactly this integer type, or a constant.
    Integer(IntType),
    Float,
    /// `map[string]interface {}`, or a named type of it.
    Dict,
    /// `[]interface {}`.
    AnyList,
    Struct(&'static StructType),
}

impl Param {
    pub const INT: Param = Param::Integer(IntType::Int);

    #[inline]
    pub(crate) fn accepts(self, value: &Value) -> bool {
        match (self, value) {
            (Param::Any, _) | (Param::Text, Value::Str(_)) => true,
            (Param::Bool, Value::Bool(_)) | (Param::Float, Value::Float(_)) => true,
            (Param::Integer(wanted), Value::Int(_, found)) => wanted == *found,
            (Param::Dict, Value::Map(map)) => map.go_type().element == Element::Any,
            (Param::AnyList, Value::List(list)) => list.go_type().element == Element::Any,
            (Param::Struct(wanted), Value::Struct(found)) => std::ptr::eq(wanted, found.go_type()),
            _ => false,
        }
    }

    /// What an absent value or `nil` becomes, if the type can be nil.
    pub(crate) fn nil(self) -> Option<Value> {
        match self {
            Param::Any => Some(Value::Nil),
            Param::Dict => Some(Map::nil(&types::DICT).into()),
            Param::AnyList => Some(List::nil(&types::LIST).into()),
            _ => None,
        }
    }

    pub(crate) fn go_name(self) -> &'static str {
        match self {
            Param::Any => "interface {}",
            Param::Text => "string",
            Param::Bool => "bool",
            Param::Integer(int_type) => int_type.name(),
            Param::Float => "float64",
            Param::Dict => types::DICT.name,
            Param::AnyList => types::LIST.name,
            Param::Struct(struct_type) => struct_type.name,
        }
    }
}

/// A method of a struct, map or list. `call` gets the receiver and arguments that match `params`.
#[derive(Debug)]
pub struct Method {
    pub name: &'static str,
    pub params: &'static [Param],
    pub call: fn(&mut Budget, &Value, Args) -> Result<Value, Fault>,
}

/// The arguments of a call, already checked against its [`Param`]s.
///
/// Reading one as another type than its `Param` is a mistake in the function's declaration, and panics.
#[derive(Clone, Copy)]
pub struct Args<'a>(pub(crate) &'a [Value]);

impl<'a> Args<'a> {
    pub fn all(self) -> &'a [Value] {
        self.0
    }

    pub fn value(self, index: usize) -> &'a Value {
        &self.0[index]
    }

    pub fn str(self, index: usize) -> &'a Str {
        self.0[index].as_str().expect("the parameter is declared as text")
    }

    pub fn text(self, index: usize) -> &'a [u8] {
        self.str(index)
    }

    pub fn int(self, index: usize) -> i64 {
        self.0[index].as_int().expect("the parameter is declared as an integer")
    }

    pub fn dict(self, index: usize) -> &'a Map {
        self.0[index].as_map().expect("the parameter is declared as a map")
    }

    pub fn list(self, index: usize) -> &'a List {
        self.0[index].as_list().expect("the parameter is declared as a list")
    }

    pub fn structure(self, index: usize) -> &'a Struct {
        self.0[index].as_struct().expect("the parameter is declared as a struct")
    }
}
