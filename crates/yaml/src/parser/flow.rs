//! Nodes that can stand within a line: scalars, aliases, and collections in brackets.

use super::properties::Properties;
use super::scalars::Text;
use super::{Collection, Indent, Parsed, Parser};
use crate::document::{Content, Id};
use crate::error::Cause;

/// A node that has been read, but still waits to learn which tag and anchor are its own.
pub(super) enum Inline<'a> {
    Scalar(Text<'a>),
    Collection(Id),
    Alias(Id),
}

impl<'a> Parser<'a> {
    #[inline]
    pub(super) fn inline(&mut self, indent: Indent, properties: Properties<'a>) -> Parsed<Inline<'a>> {
        self.cursor.may_open_block = false;
        match self.cursor.peek(0) {
            b'[' => self.flow_collection(indent, b']').map(Inline::Collection),
            b'{' => self.flow_collection(indent, b'}').map(Inline::Collection),
            b'*' => self.alias().map(Inline::Alias),
            b'"' | b'\'' => self.cursor.quoted_scalar().map(Inline::Scalar),
            _ if self.cursor.at_plain_scalar() => self.cursor.plain_scalar(indent).map(Inline::Scalar),
            _ if !properties.is_empty() => Ok(Inline::Scalar(Text::empty(self.cursor.position))),
            _ => Err(self.cursor.unexpected(Cause::ExpectedValue)),
        }
    }

    #[inline]
    pub(super) fn add_inline(&mut self, properties: Properties<'a>, inline: Inline<'a>) -> Parsed<Id> {
        match inline {
            Inline::Scalar(text) => self.add_scalar(properties, text),
            Inline::Collection(id) => Ok(self.define_anchor(properties, id)),
            Inline::Alias(id) if properties.is_empty() => Ok(id),
            Inline::Alias(id) => Err(self.cursor.error_at(self.span(id).start, Cause::ExpectedValue)),
        }
    }

    fn flow_collection(&mut self, indent: Indent, closer: u8) -> Parsed<Id> {
        let is_list = closer == b']';
        let mut collection = self.open(self.cursor.position)?;
        self.cursor.position += 1;
        self.cursor.flow_depth += 1;
        while self.next_byte() != closer {
            self.flow_entry(&mut collection, indent, is_list)?;
            match self.next_byte() {
                b',' => self.cursor.position += 1,
                byte if byte == closer => break,
                _ => {
                    return Err(self.cursor.unexpected(if is_list { Cause::UnclosedList } else { Cause::UnclosedMap }));
                }
            }
        }
        self.cursor.position += 1;
        self.cursor.flow_depth -= 1;
        Ok(self.close(collection, if is_list { Content::List } else { Content::Map }, Some(self.cursor.position)))
    }

    fn next_byte(&mut self) -> u8 {
        self.cursor.skip_to_token();
        self.cursor.peek(0)
    }

    fn flow_entry(&mut self, collection: &mut Collection, indent: Indent, is_list: bool) -> Parsed<()> {
        let (start, line) = (self.cursor.position, self.cursor.line_start);
        let is_explicit = self.cursor.peek(0) == b'?';
        self.cursor.position += usize::from(is_explicit);
        let key = self.flow_node(indent)?;
        let has_colon = if is_explicit { self.next_byte() == b':' } else { self.at_colon_of_key(start, line) };
        if is_list && !has_colon && !is_explicit {
            return self.push_item(collection, key);
        }
        self.cursor.position += usize::from(has_colon);
        // In a list, `key: value` is a map of one entry.
        let mut pair = if is_list { Some(self.open(start)?) } else { None };
        let value = match has_colon && !matches!(self.next_byte(), b',' | b']' | b'}') {
            true => self.flow_node(indent)?,
            false => self.add_null(self.span(key).end),
        };
        self.push_entry(pair.as_mut().unwrap_or(collection), key, value)?;
        if let Some(pair) = pair {
            let map = self.close(pair, Content::Map, None);
            self.push_item(collection, map)?;
        }
        Ok(())
    }

    fn flow_node(&mut self, indent: Indent) -> Parsed<Id> {
        let mut properties = Properties::default();
        while matches!(self.next_byte(), b'&' | b'!') {
            let more = self.properties()?;
            properties = self.combine(properties, more)?;
        }
        let inline = self.inline(indent, properties)?;
        self.add_inline(properties, inline)
    }
}
