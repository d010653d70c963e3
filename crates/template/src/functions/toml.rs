//! To and from TOML, laid out as Helm's encoder does it.

use toml::de::{DeTable, DeValue};

use super::json::error_map;
use super::{Context, Function, Outcome, date, function};
use crate::Param::{Any, Text};
use crate::budget::check_text;
use crate::go::{binary_text, duration, float, time};
use crate::{Args, Budget, Fault, HelmVersion, IntType, List, Map, Str, Value, types};

/// The most memory that reading one byte of TOML takes.
const BYTES_PER_SOURCE_BYTE: usize = 256;
/// TOML's times without an offset, by the name of the zone that marks each kind.
const LOCAL_LAYOUTS: [(&str, &[u8]); 3] = [
    ("datetime-local", b"2006-01-02T15:04:05.999999999"),
    ("date-local", b"2006-01-02"),
    ("time-local", b"15:04:05.999999999"),
];

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["toToml"], &[Any], |cx, args| match write(cx, args) {
        Err(Fault::Invalid(complaint)) => Ok(complaint.as_ref().into()),
        outcome => outcome,
    }),
    function(&["mustToToml"], &[Any], write).only_helm_4(),
    function(&["fromToml"], &[Text], read),
];

fn write(cx: &mut Context, args: Args) -> Outcome {
    let mut encoder = Encoder { budget: &mut cx.budget, helm: cx.helm, out: Vec::new(), path: Vec::new() };
    match args.value(0) {
        // Helm's encoder panics on it, which fails the render instead of giving a complaint as text.
        Value::Nil => return Err(Fault::Raised("error calling toToml: nil cannot be written as TOML".into())),
        value if is_nil(value) && value.as_map().is_some() => {}
        value => match shape(value)? {
            Shape::Table => encoder.table_body(value, 0)?,
            Shape::Tables => return Err(Fault::invalid("toml: top-level values must be Go maps or structs")),
            Shape::Inline => encoder.inline(value, 0)?,
        },
    }
    Ok(encoder.out.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Inline,
    Table,
    /// A list of nothing but tables.
    Tables,
}

fn is_nil(value: &Value) -> bool {
    value.is_nil() || value.as_map().is_some_and(Map::is_nil) || value.as_list().is_some_and(List::is_nil)
}

fn is_table(value: &Value) -> bool {
    value.as_map().is_some() || value.as_struct().is_some_and(|structure| structure.go_type().json_text.is_none())
}

fn shape(value: &Value) -> Result<Shape, Fault> {
    match value {
        Value::List(list) if list.iter().any(is_nil) => {
            Err(Fault::invalid("toml: cannot encode array with nil element"))
        }
        Value::List(list) if !list.is_empty() && list.iter().all(is_table) => Ok(Shape::Tables),
        _ => Ok(if is_table(value) { Shape::Table } else { Shape::Inline }),
    }
}

fn members(table: &Value) -> Vec<(Str, Value)> {
    match table {
        Value::Map(map) => map.entries().to_vec(),
        Value::Struct(structure) => structure
            .fields()
            .filter(|(field, _)| field.is_exported())
            .flat_map(
                |(field, value)| {
                    if field.is_embedded { members(value) } else { vec![(field.name.into(), value.clone())] }
                },
            )
            .collect(),
        _ => Vec::new(),
    }
}

struct Encoder<'a> {
    budget: &'a mut Budget,
    helm: HelmVersion,
    out: Vec<u8>,
    path: Vec<Str>,
}

impl Encoder<'_> {
    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }

    fn line_break(&mut self) {
        if !self.out.is_empty() {
            self.write("\n");
        }
    }

    /// A table's members, those that need no header first.
    fn sorted_members(&mut self, table: &Value, depth: usize) -> Result<Vec<(Shape, Str, Value)>, Fault> {
        self.budget.visit(depth)?;
        let mut sorted = Vec::new();
        for (key, value) in members(table) {
            self.budget.spend(8 + value.as_list().map_or(0, |list| list.len()))?;
            sorted.push((shape(&value)?, key, value));
        }
        self.budget.check_memory(size_of_val(sorted.as_slice()) * (depth + 1))?;
        sorted.sort_by_key(|(shape, ..)| *shape != Shape::Inline);
        Ok(sorted)
    }

    fn table_body(&mut self, table: &Value, depth: usize) -> Result<(), Fault> {
        for (shape, key, value) in self.sorted_members(table, depth)?.into_iter().filter(|(.., value)| !is_nil(value)) {
            if shape == Shape::Inline {
                self.write("  ".repeat(depth));
                self.assignment(&key, &value, depth)?;
                self.write("\n");
                continue;
            }
            self.path.push(key);
            let tables = value.as_list().map_or(std::slice::from_ref(&value), |list| list);
            for table in tables {
                self.header(shape, depth)?;
                self.table_body(table, depth + 1)?;
            }
            self.path.pop();
        }
        Ok(())
    }

    fn header(&mut self, shape: Shape, depth: usize) -> Result<(), Fault> {
        let brackets = if shape == Shape::Tables { 2 } else { 1 };
        if shape == Shape::Tables || depth == 0 {
            self.line_break();
        }
        self.write("  ".repeat(depth) + &"[".repeat(brackets));
        for (index, key) in self.path.clone().iter().enumerate() {
            self.write(if index > 0 { "." } else { "" });
            self.key(key)?;
        }
        self.write("]".repeat(brackets) + "\n");
        Ok(())
    }

    fn key(&mut self, key: &[u8]) -> Result<(), Fault> {
        if key.is_empty() || !key.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) {
            return self.string(key);
        }
        self.budget.spend(2 + key.len() / 4)?;
        self.write(key);
        Ok(check_text(self.out.len())?)
    }

    fn assignment(&mut self, key: &[u8], value: &Value, depth: usize) -> Result<(), Fault> {
        self.key(key)?;
        self.write(" = ");
        self.inline(value, depth + 1)
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        self.budget.visit(depth)?;
        self.budget.spend(4)?;
        check_text(self.out.len())?;
        match value {
            Value::Nil | Value::Absent => return Err(Fault::invalid("toml: cannot encode array with nil element")),
            Value::Complex(..) => return Err(Fault::invalid("unsupported type: complex128")),
            Value::Bool(flag) => self.write(flag.to_string()),
            Value::Int(nanoseconds, IntType::Duration) => self.string(duration::format(*nanoseconds).as_bytes())?,
            Value::Int(bits, int_type) => self.write(int_type.widen(*bits).to_string()),
            Value::Float(number) => self.write(format_float(*number, self.helm)),
            Value::Str(text) => self.string(text)?,
            Value::Bytes(bytes) => self.array(bytes.iter().copied().map(Value::byte), depth)?,
            Value::List(list) => shape(value).and_then(|_| self.array(list.iter().cloned(), depth))?,
            Value::Struct(structure) if let Some(instant) = date::to_time(structure) => {
                self.write(instant.format(time_layout(&instant)))
            }
            Value::Struct(structure) if let Some(text) = structure.go_type().json_text => {
                self.string(&text(structure))?
            }
            Value::Map(_) | Value::Struct(_) => self.inline_table(value, depth)?,
        }
        Ok(())
    }

    fn array(&mut self, items: impl Iterator<Item = Value>, depth: usize) -> Result<(), Fault> {
        self.write("[");
        for (index, item) in items.enumerate() {
            self.write(if index > 0 { ", " } else { "" });
            self.inline(&item, depth + 1)?;
        }
        self.write("]");
        Ok(())
    }

    /// A nil member is left out, but the comma before it is not.
    fn inline_table(&mut self, table: &Value, depth: usize) -> Result<(), Fault> {
        let members = self.sorted_members(table, depth)?;
        self.write("{");
        for (index, (_, key, value)) in members.iter().enumerate().filter(|(_, (.., value))| !is_nil(value)) {
            self.assignment(key, value, depth)?;
            self.write(if index + 1 < members.len() { ", " } else { "" });
        }
        self.write("}");
        Ok(())
    }

    fn string(&mut self, text: &[u8]) -> Result<(), Fault> {
        self.budget.scan(8 + text.len())?;
        self.write("\"");
        for &byte in text {
            check_text(self.out.len())?;
            match byte {
                b'"' | b'\\' => self.write([b'\\', byte]),
                8..=10 | 12 | 13 => self.write([b'\\', b"btn fr"[usize::from(byte) - 8]]),
                _ if byte.is_ascii_control() => self.write([b"\\u00", &binary_text::hex_pair(byte)[..]].concat()),
                _ => self.out.push(byte),
            }
        }
        self.write("\"");
        Ok(())
    }
}

fn time_layout(instant: &time::Time) -> &'static [u8] {
    let zone_name = instant.format(b"MST");
    LOCAL_LAYOUTS.iter().find(|(name, _)| name.as_bytes() == zone_name).map_or(time::RFC_3339, |(_, layout)| layout)
}

fn format_float(number: f64, helm: HelmVersion) -> String {
    let sign = if number.is_sign_negative() && !number.is_nan() { "-" } else { "" };
    if !number.is_finite() {
        return format!("{sign}{}", if number.is_nan() { "nan" } else { "inf" });
    }
    let digits = float::format_magnitude(number, if helm == HelmVersion::V3 { b'f' } else { b'g' }, None);
    format!("{sign}{digits}{}", if digits.contains(['.', 'e']) { "" } else { ".0" })
}

fn read(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.check_memory(args.text(0).len() * BYTES_PER_SOURCE_BYTE)?;
    cx.budget.spend(32 + 4 * args.text(0).len())?;
    let Ok(text) = str::from_utf8(args.text(0)) else { return Ok(error_map("toml: invalid UTF-8".into())) };
    let complaint = |offset: usize, cause: &str| {
        let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        error_map(format!("toml: line {line}: {cause}"))
    };
    Ok(match DeTable::parse(text) {
        Ok(table) => {
            from_table(table.get_ref(), text).unwrap_or_else(|offset| complaint(offset, "the value is out of range"))
        }
        Err(error) => complaint(error.span().map_or(0, |span| span.start), error.message()),
    })
}

/// Fails with the offset of a value that Go cannot hold.
fn from_table(table: &DeTable, source: &str) -> Result<Value, usize> {
    let entries = table.iter().map(|(key, value)| Ok((key.get_ref().as_ref(), from_value(value, source)?)));
    entries.collect::<Result<Map, usize>>().map(Value::Map)
}

fn from_value(value: &toml::Spanned<DeValue>, source: &str) -> Result<Value, usize> {
    let offset = value.span().start;
    Ok(match value.get_ref() {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Integer(number) => Value::int64(i64::from_str_radix(number.as_str(), number.radix()).or(Err(offset))?),
        DeValue::Float(number) => Value::Float(number.as_str().parse().or(Err(offset))?),
        DeValue::Datetime(written) => date::to_value(&parse_time(&written.to_string()).ok_or(offset)?),
        DeValue::Table(table) => from_table(table, source)?,
        DeValue::Array(items) => {
            let has_headers = items
                .first()
                .is_some_and(|first| first.get_ref().is_table() && source[first.span().start..].starts_with('['));
            let items = items.iter().map(|item| from_value(item, source)).collect::<Result<_, _>>()?;
            List::typed(if has_headers { &types::DICT_LIST } else { &types::LIST }, items).into()
        }
    })
}

fn parse_time(text: &str) -> Option<time::Time> {
    time::parse(time::RFC_3339, text.as_bytes()).or_else(|| {
        LOCAL_LAYOUTS.iter().find_map(|(name, layout)| {
            let local = time::parse(layout, text.as_bytes())?;
            Some(time::Time::from_civil(
                local.civil(),
                local.nanoseconds,
                time::Zone::Fixed { name: (*name).into(), offset: 0 },
            ))
        })
    })
}
