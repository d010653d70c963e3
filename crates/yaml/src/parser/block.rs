//! Lists and maps whose structure is their indentation.

use super::properties::Properties;
use super::{Indent, Parsed, Parser};
use crate::document::{Content, Id};
use crate::error::Cause;

/// YAML's limit on the characters from the start of a key to its colon, unless `? ` introduces it.
const MAX_KEY_LENGTH: usize = 1024;

impl<'a> Parser<'a> {
    /// The node after an indicator. In a map, a list may stand in the same column as its key.
    pub(super) fn block_node(&mut self, parent: Indent, in_map: bool) -> Parsed<Id> {
        let after_indicator = self.cursor.position;
        // Properties on a line of their own belong to the collection below, not to its first key.
        let mut outer = Properties::default();
        loop {
            self.cursor.skip_to_token();
            let (start, column, may_open) = (self.cursor.position, self.cursor.column(), self.cursor.may_open_block);
            let at_dash = self.cursor.at_indicator(b'-');
            let at_block_scalar = matches!(self.cursor.peek(0), b'|' | b'>');
            let is_inside = column > parent || column == parent && (at_block_scalar || at_dash && in_map);
            if !is_inside || self.cursor.at_document_boundary() {
                return self.add_empty(outer, after_indicator);
            }
            if may_open && at_dash {
                let list = self.block_list(column, column == parent)?;
                return Ok(self.define_anchor(outer, list));
            }
            if may_open && self.cursor.at_indicator(b'?') {
                let map = self.block_map(start, column, None)?;
                return Ok(self.define_anchor(outer, map));
            }

            let line = self.cursor.line_start;
            let own = self.properties()?;
            if !own.is_empty() && (self.cursor.at_line_end() || self.cursor.peek(0) == b'#') {
                outer = self.combine(outer, own)?;
                continue;
            }
            if matches!(self.cursor.peek(0), b'|' | b'>') {
                let text = self.cursor.block_scalar(parent)?;
                return self.add_scalar(self.combine(outer, own)?, text);
            }
            let inline = self.inline(parent, own)?;
            if may_open && self.at_colon_of_key(start, line) {
                let key = self.add_inline(own, inline)?;
                let map = self.block_map(start, column, Some(key))?;
                return Ok(self.define_anchor(outer, map));
            }
            return self.add_inline(self.combine(outer, own)?, inline);
        }
    }

    /// Whether a colon follows that makes a key of the node that began at `start`, on the line that begins at `line`.
    pub(super) fn at_colon_of_key(&mut self, start: usize, line: usize) -> bool {
        let cursor = &mut self.cursor;
        if cursor.line_start != line {
            return false;
        }
        cursor.skip_blanks();
        cursor.peek(0) == b':'
            && (cursor.flow_depth > 0 || cursor.is_gap(1))
            && (cursor.position - start <= MAX_KEY_LENGTH
                || cursor.text[start..cursor.position].chars().count() <= MAX_KEY_LENGTH)
    }

    /// Whether the next token belongs to the collection in column `indent`.
    fn continues(&mut self, indent: Indent) -> bool {
        self.cursor.skip_to_token();
        self.cursor.column() >= indent && !self.cursor.at_document_boundary()
    }

    fn at_own_indicator(&self, indent: Indent, indicator: u8) -> bool {
        self.cursor.at_indicator(indicator) && self.cursor.column() == indent && self.cursor.may_open_block
    }

    fn block_list(&mut self, indent: Indent, shares_column_with_keys: bool) -> Parsed<Id> {
        let mut list = self.open(self.cursor.position)?;
        while self.continues(indent) {
            if !self.at_own_indicator(indent, b'-') {
                if shares_column_with_keys {
                    break;
                }
                return Err(self.cursor.unexpected(Cause::ExpectedDash));
            }
            self.cursor.position += 1;
            let item = self.block_node(indent, false)?;
            self.push_item(&mut list, item)?;
        }
        Ok(self.close(list, Content::List, None))
    }

    /// A map is recognised only at its first colon, so its first key may have been read already.
    fn block_map(&mut self, start: usize, indent: Indent, mut first_key: Option<Id>) -> Parsed<Id> {
        let mut map = self.open(start)?;
        while first_key.is_some() || self.continues(indent) {
            let (key, value) = if first_key.is_none() && self.at_own_indicator(indent, b'?') {
                self.explicit_entry(indent)?
            } else {
                let key = first_key.take().map_or_else(|| self.implicit_key(indent), Ok)?;
                self.cursor.position += 1;
                (key, self.block_node(indent, true)?)
            };
            self.push_entry(&mut map, key, value)?;
        }
        Ok(self.close(map, Content::Map, None))
    }

    /// Reads a key, and stops at its colon.
    fn implicit_key(&mut self, indent: Indent) -> Parsed<Id> {
        let (start, line) = (self.cursor.position, self.cursor.line_start);
        if self.cursor.column() != indent || !self.cursor.may_open_block || self.cursor.at_indicator(b'-') {
            return Err(self.cursor.unexpected(Cause::ExpectedKey));
        }
        let properties = self.properties()?;
        let inline = self.inline(indent, properties)?;
        if !self.at_colon_of_key(start, line) {
            return Err(self.cursor.error_at(start, Cause::ExpectedColon));
        }
        self.add_inline(properties, inline)
    }

    fn explicit_entry(&mut self, indent: Indent) -> Parsed<(Id, Id)> {
        self.cursor.position += 1;
        let key = self.block_node(indent, true)?;
        if !(self.continues(indent) && self.at_own_indicator(indent, b':')) {
            return Ok((key, self.add_null(self.span(key).end)));
        }
        self.cursor.position += 1;
        Ok((key, self.block_node(indent, true)?))
    }
}
