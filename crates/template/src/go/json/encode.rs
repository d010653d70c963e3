//! Writes values as JSON.

use crate::budget::check_text;
use crate::go::{binary_text, float, utf8};
use crate::{Budget, Fault, Limit, Struct, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Compact,
    /// Compact, and with `<`, `>` and `&` left alone.
    Raw,
    Indented,
}

/// Fails with `Fault::Invalid` for a value that JSON cannot hold.
pub(crate) fn encode(budget: &mut Budget, value: &Value, layout: Layout) -> Result<Vec<u8>, Fault> {
    let mut encoder = Encoder { budget, out: Vec::with_capacity(128), layout };
    encoder.value(value, 0)?;
    Ok(encoder.out)
}

pub(crate) fn to_tree(budget: &mut Budget, value: &Value) -> Result<serde_json::Value, Fault> {
    serde_json::from_slice(&encode(budget, value, Layout::Raw)?).map_err(|error| Fault::invalid(error.to_string()))
}

/// The members that a struct has in JSON, in order.
pub(crate) fn json_fields(structure: &Struct) -> Vec<(&'static str, &Value)> {
    let mut members = Vec::new();
    for (field, value) in structure.fields() {
        match value {
            Value::Struct(inner) if field.is_embedded => members.extend(json_fields(inner)),
            _ if field.is_exported() && (value.is_true() || !field.omit_empty) => {
                members.push((field.json_name, value))
            }
            _ => {}
        }
    }
    members
}

struct Encoder<'a> {
    budget: &'a mut Budget,
    out: Vec<u8>,
    layout: Layout,
}

impl Encoder<'_> {
    fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        self.budget.visit(depth)?;
        check_text(self.out.len())?;
        match value {
            Value::Nil | Value::Absent => self.write("null"),
            Value::Bool(flag) => self.write(if *flag { "true" } else { "false" }),
            Value::Int(bits, int_type) => self.write(itoa::Buffer::new().format(int_type.widen(*bits))),
            Value::Float(number) if number.is_finite() => {
                self.budget.spend(3)?;
                self.write(&float::format_json(*number));
            }
            Value::Float(_) => return Err(Fault::invalid("json: unsupported value: the number is not finite")),
            Value::Complex(..) => return Err(Fault::invalid("json: unsupported type: complex128")),
            Value::Str(text) => self.string(text)?,
            Value::Bytes(bytes) => self.string(binary_text::base64(bytes).as_bytes())?,
            Value::List(list) if list.is_nil() => self.write("null"),
            Value::Map(map) if map.is_nil() => self.write("null"),
            Value::List(list) => self.members(*b"[]", list.iter().map(|item| (None, item)), depth)?,
            Value::Map(map) => {
                self.members(*b"{}", map.entries().iter().map(|(key, item)| (Some(&**key), item)), depth)?
            }
            Value::Struct(structure) => match structure.go_type().json_text {
                Some(text) => {
                    self.budget.spend(16)?;
                    self.string(&text(structure))?;
                }
                None => {
                    let fields = json_fields(structure).into_iter().map(|(name, item)| (Some(name.as_bytes()), item));
                    self.members(*b"{}", fields, depth)?;
                }
            },
        }
        Ok(())
    }

    fn members<'v>(
        &mut self,
        [open, close]: [u8; 2],
        members: impl Iterator<Item = (Option<&'v [u8]>, &'v Value)>,
        depth: usize,
    ) -> Result<(), Fault> {
        self.out.push(open);
        let mut is_empty = true;
        for (key, item) in members {
            if !std::mem::take(&mut is_empty) {
                self.out.push(b',');
            }
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(key)?;
                self.write(if self.layout == Layout::Indented { ": " } else { ":" });
            }
            self.value(item, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Limit> {
        if self.layout == Layout::Indented {
            self.budget.copy(2 * depth)?;
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * depth, b' ');
        }
        Ok(())
    }

    fn string(&mut self, mut text: &[u8]) -> Result<(), Limit> {
        self.budget.scan(text.len())?;
        let escapes_html = self.layout != Layout::Raw;
        let is_plain = |byte: u8| match byte {
            b'<' | b'>' | b'&' => !escapes_html,
            _ => matches!(byte, b' '..=0x7F) && byte != b'"' && byte != b'\\',
        };
        self.out.push(b'"');
        loop {
            let plain = text.iter().take_while(|byte| is_plain(**byte)).count();
            check_text(self.out.len() + plain)?;
            self.out.extend_from_slice(&text[..plain]);
            let Some(rune @ (character, bytes)) = utf8::runes(&text[plain..]).next() else { break };
            text = &text[plain + bytes.len()..];
            self.budget.spend(1)?;
            match character {
                '"' => self.write("\\\""),
                '\\' => self.write("\\\\"),
                '\n' => self.write("\\n"),
                '\r' => self.write("\\r"),
                '\t' => self.write("\\t"),
                '\u{8}' => self.write("\\b"),
                '\u{C}' => self.write("\\f"),
                _ if character.is_ascii() || matches!(character, '\u{2028}' | '\u{2029}') || utf8::is_invalid(rune) => {
                    self.write("\\u");
                    self.out.extend((character as u16).to_be_bytes().into_iter().flat_map(binary_text::hex_pair));
                }
                _ => self.out.extend_from_slice(bytes),
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}
