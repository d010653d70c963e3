//! Go's structs, described by tables so that the host can add its own.

use std::rc::Rc;

use super::{Str, Value};
use crate::Method;
use crate::budget::Held;

/// A Go struct type. Printing, JSON, copying and comparison all follow from it.
#[derive(Debug)]
pub struct StructType {
    /// What `typeOf` prints, without the `*` of a pointer.
    pub name: &'static str,
    pub fields: &'static [Field],
    pub methods: &'static [Method],
    pub stringer: Stringer,
    /// For a type that is a string in JSON and YAML.
    pub json_text: Option<fn(&Struct) -> Str>,
}

impl StructType {
    /// A type without methods.
    pub const fn plain(name: &'static str, fields: &'static [Field]) -> Self {
        Self { name, fields, methods: &[], stringer: Stringer::None, json_text: None }
    }
}

/// Whether a type has Go's `String` method, which then prints it. List it among the methods too.
#[derive(Clone, Copy, Debug)]
pub enum Stringer {
    None,
    Value(fn(&Struct) -> Str),
    /// Declared on the pointer: an action prints with it, but `printf` and `toString` do so only for a pointer.
    Pointer(fn(&Struct) -> Str),
}

/// A field of a struct. One whose name starts in lower case is hidden from templates and JSON, as in Go.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub json_name: &'static str,
    pub omit_empty: bool,
    /// An embedded struct lends its fields and methods to the outer one, in JSON too.
    pub is_embedded: bool,
}

impl Field {
    pub const fn new(name: &'static str) -> Self {
        Self { name, json_name: name, omit_empty: false, is_embedded: false }
    }

    pub const fn json(self, json_name: &'static str) -> Self {
        Self { json_name, ..self }
    }

    pub const fn omit_empty(self) -> Self {
        Self { omit_empty: true, ..self }
    }

    pub const fn embedded(self) -> Self {
        Self { is_embedded: true, ..self }
    }

    pub(crate) fn is_exported(&self) -> bool {
        self.name.starts_with(|first: char| first.is_ascii_uppercase())
    }
}

/// An immutable struct, or a pointer to one.
#[derive(Clone)]
pub struct Struct {
    shared: Rc<Shared>,
    is_pointer: bool,
}

struct Shared {
    go_type: &'static StructType,
    values: Vec<Value>,
    _held: Held,
}

impl Struct {
    /// A struct with one value for each field of its type, in order.
    pub fn new(go_type: &'static StructType, values: Vec<Value>) -> Self {
        debug_assert_eq!(go_type.fields.len(), values.len(), "{} needs a value for each field", go_type.name);
        let held = Held::new(size_of::<Shared>() + values.capacity() * size_of::<Value>());
        Self { shared: Rc::new(Shared { go_type, values, _held: held }), is_pointer: false }
    }

    /// A pointer to this struct.
    pub fn pointer(self) -> Self {
        Self { is_pointer: true, ..self }
    }

    pub(crate) fn pointee(&self) -> Self {
        Self { shared: self.shared.clone(), is_pointer: false }
    }

    pub fn go_type(&self) -> &'static StructType {
        self.shared.go_type
    }

    pub fn is_pointer(&self) -> bool {
        self.is_pointer
    }

    pub(crate) fn is_same(&self, other: &Struct) -> bool {
        Rc::ptr_eq(&self.shared, &other.shared)
    }

    /// The values of the fields, in order.
    pub fn values(&self) -> &[Value] {
        &self.shared.values
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static Field, &Value)> {
        self.go_type().fields.iter().zip(self.values())
    }

    /// An exported field, of this struct or of one embedded in it.
    pub fn field(&self, name: impl AsRef<[u8]>) -> Option<&Value> {
        let name = name.as_ref();
        let own = self.fields().find(|(field, _)| field.name.as_bytes() == name && field.is_exported());
        own.map(|(_, value)| value).or_else(|| self.embedded().find_map(|inner| inner.as_struct()?.field(name)))
    }

    pub(crate) fn embedded(&self) -> impl Iterator<Item = &Value> {
        self.fields().filter(|(field, _)| field.is_embedded).map(|(_, value)| value)
    }

    /// What `fmt` gets from the `String` method, if it finds one.
    pub(crate) fn stringer_text(&self) -> Option<Str> {
        match self.go_type().stringer {
            Stringer::Value(text) => Some(text(self)),
            Stringer::Pointer(text) if self.is_pointer => Some(text(self)),
            _ => None,
        }
    }
}
