//! An object as Kustomize holds it between reading and writing.
//!
//! JSON would not do. A scalar keeps its text, its tag and its quotes, and an edit often changes only one of the three:
//! a number that a patch puts in the place of a quoted value comes out as a string.

mod json;
mod links;
mod read;
mod scalar;
pub mod write;

pub use json::{go_json, is_string_key};
pub use links::Link;
pub use scalar::{Quotes, Scalar, Tag};

use crate::error::Unlocated;
use crate::limits::{NODE_BYTES, check_levels};

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scalar(Scalar),
    List(List),
    Map(Map),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Scalar,
    List,
    Map,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct List {
    pub items: Vec<Node>,
    /// Whether it was written in brackets.
    pub is_flow: bool,
}

/// Duplicate keys are kept, and refused only if they reach the output. Until then the first counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    pub entries: Vec<Entry>,
    pub is_flow: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub key_quotes: Quotes,
    pub value: Node,
}

impl From<Scalar> for Node {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "a scalar",
            Self::List => "a list",
            Self::Map => "a map",
        }
    }
}

impl Node {
    pub fn empty(shape: Shape) -> Self {
        match shape {
            Shape::Scalar => Self::untagged(""),
            Shape::List => Self::List(List::default()),
            Shape::Map => Self::Map(Map::default()),
        }
    }

    pub fn string(text: impl Into<String>) -> Self {
        Scalar::new(text, Tag::Str).into()
    }

    /// A scalar whose type follows from its text and from the quotes of the place where it is put.
    pub fn untagged(text: impl Into<String>) -> Self {
        Scalar::new(text, Tag::None).into()
    }

    pub fn map_of<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::Map(Map {
            entries: entries.into_iter().map(|(key, value)| Entry::new(key, value)).collect(),
            is_flow: false,
        })
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Scalar(_) => Shape::Scalar,
            Self::List(_) => Shape::List,
            Self::Map(_) => Shape::Map,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(Scalar { tag: Tag::Null, .. }))
    }

    /// Null, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(_) => self.is_null(),
            Self::List(list) => list.items.is_empty(),
            Self::Map(map) => map.entries.is_empty(),
        }
    }

    /// A scalar as it was spelt, even if it is null. Lists and maps have no text.
    pub fn text(&self) -> &str {
        if let Self::Scalar(scalar) = self { &scalar.text } else { "" }
    }

    pub fn text_unless_null(&self) -> &str {
        if self.is_null() { "" } else { self.text() }
    }

    /// The text of a field; empty if it is missing or null.
    pub fn text_of(&self, key: &str) -> &str {
        self.get(key).map_or("", Self::text_unless_null)
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(list) = self { &list.items } else { &[] }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Self::Map(map) = self { &map.entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Map(map) = self else { return None };
        map.entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.value)
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let Self::Map(map) = self else { return None };
        let position = map.entries.iter().position(|entry| entry.key == key)?;
        Some(map.entries.remove(position).value)
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().chain(self.entries().iter().map(|entry| &entry.value))
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        let (items, entries): (&mut [Self], &mut [Entry]) = match self {
            Self::Scalar(_) => (&mut [], &mut []),
            Self::List(list) => (&mut list.items, &mut []),
            Self::Map(map) => (&mut [], &mut map.entries),
        };
        items.iter_mut().chain(entries.iter_mut().map(|entry| &mut entry.value))
    }

    /// Null passes for any shape.
    pub fn expect(&self, shape: Shape) -> Unlocated {
        if self.shape() == shape || self.is_null() {
            return Ok(());
        }
        Err(format!("expected {}, but found {}", shape.name(), self.shape().name()))
    }

    /// The field, which is first added with an empty value if it is missing. A null has no fields, and gets none.
    pub fn get_or_add(&mut self, key: &str, shape: Shape) -> Unlocated<Option<&mut Self>> {
        self.expect(Shape::Map)?;
        let Self::Map(map) = self else { return Ok(None) };
        let position = map.entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            map.entries.push(Entry::new(key, Self::empty(shape)));
            map.entries.len() - 1
        });
        Ok(Some(&mut map.entries[position].value))
    }

    /// Sets a field. On a null this does nothing.
    pub fn set(&mut self, key: &str, value: Self) -> Unlocated {
        self.expect(Shape::Map)?;
        if let Some(old) = self.get_mut(key) {
            old.overwrite(value);
        } else if let Self::Map(map) = self {
            map.entries.push(Entry::new(key, value));
        }
        Ok(())
    }

    pub fn set_scalar(&mut self, value: Self) -> Unlocated {
        self.expect(Shape::Scalar).map(|()| self.overwrite(value))
    }

    /// Puts another value in this place. It takes on the quotes or brackets of the old one.
    pub fn overwrite(&mut self, mut value: Self) {
        let is_flow = matches!(self, Self::List(List { is_flow: true, .. }) | Self::Map(Map { is_flow: true, .. }));
        match (&mut value, &*self) {
            (Self::Scalar(new), Self::Scalar(old)) => {
                (new.quotes, new.link) = (old.quotes, old.link.map(Link::written))
            }
            (Self::Scalar(new), _) => new.quotes = Quotes::None,
            (Self::List(List { is_flow: flag, .. }) | Self::Map(Map { is_flow: flag, .. }), _) => *flag = is_flow,
        }
        *self = value;
    }

    /// Quotes a string that YAML 1.1 would read as something else, as Kustomize does to each value that it stores.
    pub fn protect(&mut self) {
        if let Self::Scalar(scalar) = self {
            scalar.protect();
        }
    }

    /// What it counts for in the build's budget.
    pub fn size(&self) -> usize {
        NODE_BYTES
            + match self {
                Self::Scalar(scalar) => scalar.text.len(),
                Self::List(list) => list.items.iter().map(Self::size).sum(),
                Self::Map(map) => map.entries.iter().map(|entry| entry.key.len() + entry.value.size()).sum(),
            }
    }

    /// How many lists and maps lie inside each other.
    pub fn depth(&self) -> usize {
        self.children().map(|child| child.depth() + 1).max().unwrap_or(0)
    }

    /// Refuses to put this value below `levels` others if the result would nest too deeply for the stack.
    pub fn check_depth(&self, levels: usize) -> Unlocated {
        check_levels(levels)?;
        self.children().try_for_each(|child| child.check_depth(levels + 1))
    }
}

impl Entry {
    pub fn new(key: &str, mut value: Node) -> Self {
        value.protect();
        Self { key: key.to_owned(), key_quotes: Quotes::None, value }
    }
}
