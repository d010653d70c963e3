//! Go's `fmt`: `Sprint`, `Sprintf`, and the default format of every value.

mod directive;
mod scalar;

pub(crate) use directive::sprintf;

use crate::budget::check_text;
use crate::value::{IntType, List, Map, Str, Stringer, Struct, Value};
use crate::{Budget, Limit};

/// Go prints where a nested pointer points. Any fixed address is as good, and keeps renders repeatable.
const ADDRESS: i128 = 0xc0_0000_0000;

/// A verb with its flags.
#[derive(Clone, Copy, Default, PartialEq)]
struct Spec {
    verb: char,
    plus: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    /// `%+v`.
    field_names: bool,
    /// `%#v`.
    go_syntax: bool,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    budget: &'a mut Budget,
    out: &'a mut Vec<u8>,
    spec: Spec,
    /// `String` methods are not called inside a complaint, nor on unexported fields.
    skips_methods: bool,
}

/// Writes `%v` of a value.
pub(crate) fn print(budget: &mut Budget, out: &mut Vec<u8>, value: &Value) -> Result<(), Limit> {
    Printer::new(budget, out).argument(value)
}

/// Go's `Sprint`: a space parts two neighbours if neither is a string.
pub(crate) fn sprint(budget: &mut Budget, values: &[Value]) -> Result<Vec<u8>, Limit> {
    let mut out = Vec::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && value.as_str().is_none() && values[index - 1].as_str().is_none() {
            out.push(b' ');
        }
        print(budget, &mut out, value)?;
    }
    Ok(out)
}

/// What `toString` gives: `%v`, except that bytes are text.
#[inline]
pub(crate) fn to_text(budget: &mut Budget, value: &Value) -> Result<Str, Limit> {
    if let Value::Str(text) | Value::Bytes(text) = value {
        return Ok(text.clone());
    }
    let mut out = Vec::new();
    print(budget, &mut out, value)?;
    Ok(out.into())
}

/// What an action prints in place of a value.
pub(crate) fn printable(value: &Value) -> Value {
    match value {
        Value::Nil | Value::Absent => "<no value>".into(),
        Value::Struct(structure) => match structure.go_type().stringer {
            Stringer::None => structure.pointee().into(),
            Stringer::Value(_) | Stringer::Pointer(_) => structure.clone().pointer().into(),
        },
        _ => value.clone(),
    }
}

impl<'a> Printer<'a> {
    fn new(budget: &'a mut Budget, out: &'a mut Vec<u8>) -> Self {
        Self { budget, out, spec: Spec { verb: 'v', ..Spec::default() }, skips_methods: false }
    }

    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }

    /// Pays for `length` more bytes.
    fn reserve(&mut self, length: usize) -> Result<(), Limit> {
        check_text(self.out.len() + length)?;
        self.budget.copy(length)
    }

    fn argument(&mut self, value: &Value) -> Result<(), Limit> {
        match (self.spec.verb, value) {
            ('T' | 'v', Value::Nil | Value::Absent) => self.pad(b"<nil>"),
            (_, Value::Nil | Value::Absent) => self.bad_verb(value, 0),
            ('T', _) => self.plain_text(value.type_name().as_bytes()),
            ('p', Value::List(_) | Value::Map(_) | Value::Bytes(_)) => self.address(),
            ('p', Value::Struct(structure)) if structure.is_pointer() => self.address(),
            ('p' | 'w', _) => self.bad_verb(value, 0),
            _ => self.value(value, 0),
        }
    }

    /// Writes `%!d(string=text)`.
    fn bad_verb(&mut self, value: &Value, depth: usize) -> Result<(), Limit> {
        let verb = std::mem::replace(&mut self.spec.verb, 'v');
        let skipped_methods = std::mem::replace(&mut self.skips_methods, true);
        self.budget.spend(4)?;
        self.write(format!("%!{verb}({}", value.type_name()));
        if !value.is_nil() {
            self.write("=");
            self.value(value, depth)?;
        }
        self.write(")");
        (self.spec.verb, self.skips_methods) = (verb, skipped_methods);
        Ok(())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Limit> {
        self.budget.visit(depth)?;
        self.reserve(0)?;
        if let Some(text) = self.stringer_text(value)? {
            return self.text(&text).map(drop);
        }
        let is_handled = match value {
            Value::Nil | Value::Absent => {
                self.write(if self.spec.go_syntax { "interface {}(nil)" } else { "<nil>" });
                true
            }
            Value::Bool(flag) => self.boolean(*flag)?,
            Value::Int(bits, int_type) => self.integer(int_type.widen(*bits), int_type.is_unsigned())?,
            Value::Float(number) => self.float(*number)?,
            Value::Complex(real, imaginary) => self.complex(*real, *imaginary)?,
            Value::Str(text) => self.text(text)?,
            Value::Bytes(bytes) => self.bytes(bytes, depth).map(|()| true)?,
            Value::List(list) => self.list(list, depth).map(|()| true)?,
            Value::Map(map) => self.map(map, depth).map(|()| true)?,
            Value::Struct(structure) => self.structure(structure, depth).map(|()| true)?,
        };
        if is_handled { Ok(()) } else { self.bad_verb(value, depth) }
    }

    fn stringer_text(&mut self, value: &Value) -> Result<Option<Str>, Limit> {
        const STEPS: usize = 16;
        if self.skips_methods || self.spec.go_syntax || !matches!(self.spec.verb, 'v' | 's' | 'q' | 'x' | 'X') {
            return Ok(None);
        }
        let text = match value {
            Value::Struct(structure) => structure.stringer_text(),
            Value::Int(nanoseconds, IntType::Duration) => Some(super::duration::format(*nanoseconds).into()),
            Value::Int(month, IntType::Month) => Some(super::time::month_name(*month).into()),
            Value::Int(day, IntType::Weekday) => Some(super::time::weekday_name(*day).into()),
            _ => None,
        };
        self.budget.spend(if text.is_some() { STEPS } else { 0 })?;
        Ok(text)
    }

    /// Writes what opens a container. Returns what closes it, or nothing if that was all of a nil one.
    fn open(&mut self, type_name: &str, is_nil: bool, plain: [&'static str; 2]) -> &'static str {
        if !self.spec.go_syntax {
            self.write(plain[0]);
            return plain[1];
        }
        self.write(type_name);
        self.write(if is_nil { "(nil)" } else { "{" });
        if is_nil { "" } else { "}" }
    }

    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.write(if self.spec.go_syntax { ", " } else { " " });
        }
    }

    fn bytes(&mut self, bytes: &[u8], depth: usize) -> Result<(), Limit> {
        if matches!(self.spec.verb, 's' | 'q' | 'x' | 'X') {
            return self.text(bytes).map(drop);
        }
        if bytes.len() > 64 && self.spec == (Spec { verb: 'v', ..Spec::default() }) {
            return self.decimal_bytes(bytes);
        }
        let close = self.open(if depth == 0 { "[]byte" } else { "[]uint8" }, false, ["[", "]"]);
        for (index, byte) in bytes.iter().enumerate() {
            self.separate(index);
            self.value(&Value::byte(*byte), depth + 1)?;
        }
        self.write(close);
        Ok(())
    }

    /// A `dict` that is one argument short prints `$` as a key, and with it megabytes of `.Files`. Real charts do that.
    fn decimal_bytes(&mut self, bytes: &[u8]) -> Result<(), Limit> {
        let spell = |byte: usize| {
            let digits = [byte / 100, byte / 10 % 10, byte % 10].map(|digit| b'0' + digit as u8);
            let unused = usize::from(byte < 100) + usize::from(byte < 10);
            ((u32::from_le_bytes([digits[0], digits[1], digits[2], b' ']) >> (8 * unused)).to_le_bytes(), unused)
        };
        let spellings: [_; 256] = std::array::from_fn(spell);
        self.reserve(4 * bytes.len())?;
        self.write("[");
        let mut end = self.out.len();
        self.out.resize(end + 4 * bytes.len(), 0);
        for &byte in bytes {
            let (spelling, unused) = &spellings[usize::from(byte)];
            self.out[end..end + 4].copy_from_slice(spelling);
            end += 4 - unused;
        }
        self.out.truncate(end - 1);
        self.write("]");
        Ok(())
    }

    fn list(&mut self, list: &List, depth: usize) -> Result<(), Limit> {
        let close = self.open(list.go_type().name, list.is_nil(), ["[", "]"]);
        for (index, item) in list.iter().enumerate() {
            self.separate(index);
            self.value(item, depth + 1)?;
        }
        self.write(close);
        Ok(())
    }

    fn map(&mut self, map: &Map, depth: usize) -> Result<(), Limit> {
        let close = self.open(map.go_type().name, map.is_nil(), ["map[", "]"]);
        for (index, (key, item)) in map.entries().iter().enumerate() {
            self.separate(index);
            self.value(&key.clone().into(), depth + 1)?;
            self.write(":");
            self.value(item, depth + 1)?;
        }
        self.write(close);
        Ok(())
    }

    fn structure(&mut self, structure: &Struct, depth: usize) -> Result<(), Limit> {
        if structure.is_pointer() {
            if depth > 0 {
                return self.address();
            }
            self.write("&");
        }
        let close = self.open(structure.go_type().name, false, ["{", "}"]);
        let skipped_methods = self.skips_methods;
        for (index, (field, value)) in structure.fields().enumerate() {
            self.separate(index);
            if self.spec.field_names || self.spec.go_syntax {
                self.write(field.name);
                self.write(":");
            }
            self.skips_methods = skipped_methods || !field.is_exported();
            self.value(value, depth + 1)?;
        }
        self.skips_methods = skipped_methods;
        self.write(close);
        Ok(())
    }

    fn address(&mut self) -> Result<(), Limit> {
        let spec = self.spec;
        self.spec = Spec { verb: 'x', sharp: !spec.sharp, ..spec };
        self.integer(ADDRESS, true)?;
        self.spec = spec;
        Ok(())
    }
}
