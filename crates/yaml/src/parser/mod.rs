//! A recursive-descent parser for the YAML that go-yaml accepts, which is looser than the standard in places.
//!
//! It goes from bytes to a [`Document`] in one pass and makes every check on the way, so building cannot fail.

mod block;
mod cursor;
mod flow;
mod properties;
mod scalars;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use self::cursor::Cursor;
use crate::document::{Children, Content, Document, Id, Item, NodeRef};
use crate::error::{Cause, Error};
use crate::{MAX_DEPTH, MAX_NODES, Scalar, Span};

type Parsed<T> = Result<T, Error>;

/// The column of the enclosing block collection, which is -1 at the top of a document.
type Indent = isize;

pub(crate) struct Parser<'a> {
    cursor: Cursor<'a>,
    items: Vec<Item<'a>>,
    /// An anchor has no node until that node has ended, so none can contain itself.
    anchors: HashMap<&'a str, Option<Id>>,
    tag_handles: Vec<(&'a str, &'a str)>,
    depth: usize,
    alias_nodes: usize,
    is_first_document: bool,
}

/// A list or map that is being read.
struct Collection {
    start: usize,
    children: Children,
    last: Id,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        Ok(Self {
            cursor: Cursor::new(text)?,
            // Room for a key and a value on each line. Growing there step by step would touch twice the memory.
            items: Vec::with_capacity(
                (2 * memchr::memchr_iter(b'\n', text.as_bytes()).count()).min(MAX_NODES).next_power_of_two(),
            ),
            anchors: HashMap::new(),
            tag_handles: Vec::new(),
            depth: 0,
            alias_nodes: 0,
            is_first_document: true,
        })
    }

    pub fn next_document(&mut self) -> Parsed<Option<Document<'a>>> {
        self.anchors.clear();
        self.tag_handles.clear();
        self.cursor.skip_to_token();
        let mut needs_marker = !std::mem::take(&mut self.is_first_document);
        while needs_marker && self.cursor.take_marker(b"...") {
            self.cursor.skip_to_token();
        }
        if self.cursor.at_end() {
            return Ok(None);
        }
        while self.cursor.at_directive() {
            self.directive()?;
            self.cursor.skip_to_token();
            needs_marker = true;
        }
        if !self.cursor.take_marker(b"---") && (needs_marker || self.cursor.at_document_boundary()) {
            return Err(self.cursor.unexpected(Cause::ExpectedDocument));
        }
        let root = self.block_node(-1, false)?;
        self.check_value(root)?;
        self.cursor.skip_to_token();
        if let Some(error) = self.cursor.stray_token() {
            return Err(error);
        }
        if self.cursor.at_directive() {
            // A stray `%` must not end the document in silence.
            let position = self.cursor.position;
            self.directive()?;
            self.cursor.position = position;
        }
        Ok(Some(Document { items: std::mem::take(&mut self.items), root }))
    }

    fn directive(&mut self) -> Parsed<()> {
        let start = self.cursor.position;
        let mut words = self.cursor.take_line().split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
        match [(); 4].map(|()| words.next()) {
            [Some("%YAML"), Some("1.1"), None, _] => {}
            [Some("%TAG"), Some(handle), Some(prefix), None] if handle.starts_with('!') && handle.ends_with('!') => {
                self.tag_handles.push((handle, prefix));
            }
            _ => return Err(self.cursor.error_at(start, Cause::BadDirective)),
        }
        Ok(())
    }

    fn node(&self, id: Id) -> NodeRef<'_> {
        NodeRef::new(&self.items, id)
    }

    fn span(&self, id: Id) -> Span {
        self.items[id as usize].span
    }

    fn add(&mut self, content: Content<'a>, span: Span) -> Id {
        self.items.push(Item { content, span, next: 0 });
        (self.items.len() - 1) as Id
    }

    fn add_null(&mut self, at: usize) -> Id {
        self.add(Content::Scalar(Scalar::Null), Span::new(at, at))
    }

    fn open(&mut self, start: usize) -> Parsed<Collection> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.cursor.error_at(start, Cause::TooDeep));
        }
        Ok(Collection { start, children: Children::default(), last: 0 })
    }

    /// `end` is where a closing bracket ends; without one, the collection ends with its last child.
    fn close(&mut self, collection: Collection, content: fn(Children) -> Content<'a>, end: Option<usize>) -> Id {
        self.depth -= 1;
        let end = end.unwrap_or_else(|| self.span(collection.last).end);
        self.add(content(collection.children), Span::new(collection.start, end))
    }

    fn link(&mut self, collection: &mut Collection, child: Id) {
        match collection.children.count {
            0 => collection.children.first = child,
            _ => self.items[collection.last as usize].next = child,
        }
        collection.last = child;
        collection.children.count += 1;
    }

    fn push_item(&mut self, list: &mut Collection, item: Id) -> Parsed<()> {
        self.check_value(item)?;
        self.link(list, item);
        Ok(())
    }

    fn push_entry(&mut self, map: &mut Collection, key: Id, value: Id) -> Parsed<()> {
        if !matches!(self.items[key as usize].content, Content::Scalar(Scalar::Str(_))) {
            self.check_unusual_key(key, value)?;
        }
        self.link(map, key);
        self.push_item(map, value)
    }

    fn check_unusual_key(&self, key: Id, value: Id) -> Parsed<()> {
        let (culprit, cause) = match (&self.items[key as usize].content, self.node(key).scalar()) {
            (Content::MergeKey, _) => match &self.items[value as usize].content {
                Content::List(_) if self.node(value).items().all(NodeRef::is_map) => return Ok(()),
                _ if self.node(value).is_map() => return Ok(()),
                _ => (value, Cause::BadMerge),
            },
            (_, None | Some(Scalar::Null | Scalar::Uint(_))) => (key, Cause::BadKey),
            _ => return Ok(()),
        };
        Err(self.cursor.error_at(self.span(culprit).start, cause))
    }

    fn check_value(&self, id: Id) -> Parsed<()> {
        let cause = match self.items[id as usize].content {
            Content::Scalar(Scalar::Float(value)) if !value.is_finite() => Cause::NotFinite,
            _ if self.items.len() > MAX_NODES => Cause::TooLarge,
            _ => return Ok(()),
        };
        Err(self.cursor.error_at(self.span(id).start, cause))
    }
}
