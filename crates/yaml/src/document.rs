//! A parsed document that borrows from its text, and the way from it to any value type.

use std::borrow::Cow;

use crate::parser::Parser;
use crate::{Error, Scalar, Span};

/// A value that can be built from YAML, from the leaves up. Aliases and merges arrive expanded, as fresh copies.
pub trait FromYaml: Sized {
    fn scalar(scalar: Scalar<'_>, span: Span) -> Self;
    fn list(items: Vec<Self>, span: Span) -> Self;
    /// The entries are in the order of the text. Of several with the same key, the last must win.
    fn map(entries: Vec<(Key<'_>, Self)>, span: Span) -> Self;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    pub text: Cow<'a, str>,
    pub span: Span,
}

/// An index into a document's items.
pub(crate) type Id = u32;

pub(crate) struct Item<'a> {
    pub content: Content<'a>,
    pub span: Span,
    /// The following sibling. It is meaningless on the last one.
    pub next: Id,
}

pub(crate) enum Content<'a> {
    Scalar(Scalar<'a>),
    /// An unquoted `<<`.
    MergeKey,
    List(Children),
    /// Keys and values alternate.
    Map(Children),
    Alias(Id),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Children {
    pub first: Id,
    pub count: u32,
}

/// A valid document. Reading a few fields from it is much cheaper than building all of it.
pub struct Document<'a> {
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) root: Id,
}

impl<'a> Document<'a> {
    /// The first document, which is null if there is none. As in Helm, whatever follows it is not looked at.
    pub fn first(text: &'a str) -> Result<Self, Error> {
        let null = || Item { content: Content::Scalar(Scalar::Null), span: Span::default(), next: 0 };
        Ok(Parser::new(text)?.next_document()?.unwrap_or_else(|| Self { items: vec![null()], root: 0 }))
    }

    /// Every document, empty ones too.
    pub fn all(text: &'a str) -> Result<Vec<Self>, Error> {
        Self::each(text)?.collect()
    }

    /// The same, one at a time. Do not go on after an error.
    pub fn each(text: &'a str) -> Result<impl Iterator<Item = Result<Self, Error>>, Error> {
        let mut parser = Parser::new(text)?;
        Ok(std::iter::from_fn(move || parser.next_document().transpose()))
    }

    pub fn root(&self) -> NodeRef<'_> {
        NodeRef::new(&self.items, self.root)
    }
}

/// A place in a [`Document`], seen through aliases.
#[derive(Clone, Copy)]
pub struct NodeRef<'d> {
    items: &'d [Item<'d>],
    item: &'d Item<'d>,
}

impl<'d> NodeRef<'d> {
    pub(crate) fn new(items: &'d [Item<'d>], id: Id) -> Self {
        let item = &items[id as usize];
        match item.content {
            Content::Alias(target) => Self { items, item: &items[target as usize] },
            _ => Self { items, item },
        }
    }

    pub fn span(self) -> Span {
        self.item.span
    }

    pub fn scalar(self) -> Option<Scalar<'d>> {
        match &self.item.content {
            Content::Scalar(scalar) => Some(scalar.borrowed()),
            Content::MergeKey => Some(Scalar::Str(Cow::Borrowed("<<"))),
            _ => None,
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self.item.content, Content::Scalar(Scalar::Null))
    }

    pub fn is_list(self) -> bool {
        matches!(self.item.content, Content::List(_))
    }

    pub fn is_map(self) -> bool {
        matches!(self.item.content, Content::Map(_))
    }

    /// The items of a list; of a map, its keys and values in turn.
    pub(crate) fn children(self) -> impl ExactSizeIterator<Item = Self> {
        let Children { first: mut id, count } = match self.item.content {
            Content::List(children) | Content::Map(children) => children,
            _ => Children::default(),
        };
        (0..count).map(move |_| {
            let child = Self::new(self.items, id);
            id = self.items[id as usize].next;
            child
        })
    }

    /// The items of a list. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children().filter(move |_| self.is_list())
    }

    /// The keys and values of a map as they are written, with duplicates and merges.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children().filter(move |_| self.is_map());
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// Whether this is an unquoted `<<`.
    pub fn is_merge_key(self) -> bool {
        matches!(self.item.content, Content::MergeKey)
    }

    /// Visits the entries of a map, with merges expanded. Of several with the same key, the last counts.
    pub fn for_each_entry(self, visit: &mut impl FnMut(Key<'d>, Self)) {
        for (key, value) in self.pairs() {
            match &key.item.content {
                Content::Scalar(scalar) => visit(Key { text: scalar.to_text(), span: key.span() }, value),
                _ if value.is_map() => value.for_each_entry(visit),
                // The first of several merged maps wins, so it is visited last.
                _ => value.items().collect::<Vec<_>>().into_iter().rev().for_each(|map| map.for_each_entry(visit)),
            }
        }
    }

    pub fn build<T: FromYaml>(self) -> T {
        match self.item.content {
            Content::List(_) => T::list(self.children().map(Self::build).collect(), self.span()),
            Content::Map(children) => {
                let mut entries = Vec::with_capacity(children.count as usize / 2);
                self.for_each_entry(&mut |key, value| entries.push((key, value.build())));
                T::map(entries, self.span())
            }
            _ => T::scalar(self.scalar().unwrap_or(Scalar::Null), self.span()),
        }
    }
}
