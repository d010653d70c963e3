//! Reads the settings of a kustomization or a plugin, and keeps the place of each.
//!
//! As in Go's JSON, a field's name may have any case, and null stands for a field that is left out.

use std::cell::RefCell;

use opwright_yaml::{Entry, Node, NodeKind};
use serde_json::Value as Json;

use crate::documents::Source;
use crate::error::{Error, Location, Result};
use crate::limits::Budget;
use crate::object::Strings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// A kustomization: unknown fields and wrong types are refused.
    Exact,
    /// A file of `configurations`: a number or a boolean passes for a string.
    KnownFields,
    /// A plugin or a file of replacements: unknown fields are passed over as well.
    Lenient,
}

#[derive(Clone)]
pub struct Located<T> {
    pub value: T,
    pub location: Location,
}

struct File<'a> {
    budget: &'a Budget,
    location: Location,
    line_ends: Vec<usize>,
    strictness: Strictness,
}

/// A value that may be missing.
pub struct Setting<'a> {
    node: Option<&'a Node>,
    offset: usize,
    field: String,
    file: &'a File<'a>,
}

/// The fields of a map. Those that nobody asks for are unknown.
pub struct Fields<'a> {
    map: &'a Setting<'a>,
    asked: RefCell<Vec<&'static str>>,
}

/// Reads the first document of a text.
pub fn read<T>(
    source: &Source<'_>,
    strictness: Strictness,
    budget: &Budget,
    read: impl FnOnce(&Setting<'_>) -> Result<T>,
) -> Result<T> {
    let root: Node = opwright_yaml::read(&source.text).map_err(|error| source.syntax_error(&error))?;
    let line_ends = source.text.match_indices('\n').map(|(at, _)| at).collect();
    let file = File { budget, location: source.location.clone(), line_ends, strictness };
    let node = Some(&root).filter(|root| !root.is_null());
    read(&Setting { node, offset: root.span.start, field: source.location.field.clone(), file: &file })
}

impl<'a> Setting<'a> {
    pub fn location(&self) -> Location {
        let line = match self.file.location.line {
            0 => self.file.line_ends.partition_point(|&end| end < self.offset) + 1,
            fixed => fixed,
        };
        Location { line, field: self.field.clone(), ..self.file.location.clone() }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.location().error(message)
    }

    pub fn is_given(&self) -> bool {
        self.node.is_some()
    }

    pub fn is_list(&self) -> bool {
        self.node.is_some_and(|node| node.as_list().is_some())
    }

    fn inner(&self, node: Option<&'a Node>, offset: usize, field: String) -> Self {
        Self { node: node.filter(|node| !node.is_null()), offset, field, file: self.file }
    }

    fn member(&self, name: &str, entry: Option<&'a Entry>) -> Self {
        let field = if self.field.is_empty() { name.to_owned() } else { format!("{}.{name}", self.field) };
        self.inner(entry.map(|entry| &entry.value), entry.map_or(self.offset, |entry| entry.key_span.start), field)
    }

    fn entries(&self) -> Result<&'a [Entry]> {
        self.node.map_or(Some(&[][..]), Node::as_map).ok_or_else(|| self.error("expected a map"))
    }

    pub fn text(&self) -> Result<String> {
        match self.node.map(|node| &node.kind) {
            None => Ok(String::new()),
            Some(NodeKind::Scalar(Json::String(text))) => Ok(text.clone()),
            Some(NodeKind::Scalar(other)) if self.file.strictness != Strictness::Exact => Ok(other.to_string()),
            Some(NodeKind::Scalar(_)) => Err(self.error("expected a string; put the value in quotes")),
            Some(_) => Err(self.error("expected a string")),
        }
    }

    pub fn located_text(&self) -> Result<Located<String>> {
        Ok(Located { value: self.text()?, location: self.location() })
    }

    pub fn flag(&self) -> Result<bool> {
        self.node.map_or(Some(false), Node::as_bool).ok_or_else(|| self.error("expected true or false"))
    }

    pub fn integer(&self) -> Result<i64> {
        self.node.map_or(Some(0), |node| node.as_scalar()?.as_i64()).ok_or_else(|| self.error("expected an integer"))
    }

    pub fn list<T>(&self, mut read: impl FnMut(&Setting<'_>) -> Result<T>) -> Result<Vec<T>> {
        let items = self.node.map_or(Some(&[][..]), Node::as_list).ok_or_else(|| self.error("expected a list"))?;
        self.file.budget.grow(items.len() * size_of::<T>()).map_err(|cause| self.error(cause))?;
        let item = |(index, item): (usize, &'a Node)| {
            self.inner(Some(item), item.span.start, format!("{}[{index}]", self.field))
        };
        items.iter().enumerate().map(item).map(|item| read(&item)).collect()
    }

    pub fn texts(&self) -> Result<Vec<Located<String>>> {
        self.list(|item| item.located_text())
    }

    pub fn strings(&self) -> Result<Strings> {
        let pair = |entry: &'a Entry| Ok((entry.key.clone(), self.member(&entry.key, Some(entry)).text()?));
        self.entries()?.iter().map(pair).collect()
    }

    /// A missing map reads as one without fields.
    pub fn map<T>(&self, read: impl FnOnce(&Fields<'_>) -> Result<T>) -> Result<T> {
        let entries = self.entries()?;
        let fields = Fields { map: self, asked: RefCell::default() };
        let value = read(&fields)?;
        let asked = fields.asked.into_inner();
        let is_unknown = |entry: &&Entry| !asked.iter().any(|name| name.eq_ignore_ascii_case(&entry.key));
        match entries.iter().find(is_unknown).filter(|_| self.file.strictness != Strictness::Lenient) {
            None => Ok(value),
            Some(entry) => {
                let hint = opwright_manifest::closest(&entry.key, asked).map(|name| format!("; did you mean {name}?"));
                Err(self.member(&entry.key, Some(entry)).error(format!("unknown field{}", hint.unwrap_or_default())))
            }
        }
    }

    pub fn optional_map<T>(&self, read: impl FnOnce(&Fields<'_>) -> Result<T>) -> Result<Option<T>> {
        self.is_given().then(|| self.map(read)).transpose()
    }

    pub fn maps<T>(&self, read: impl Fn(&Fields<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.list(|item| item.map(&read))
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, name: &'static str) -> Setting<'a> {
        self.asked.borrow_mut().push(name);
        let spellings =
            self.map.entries().unwrap_or_default().iter().filter(|entry| entry.key.eq_ignore_ascii_case(name));
        self.map.member(name, spellings.max_by_key(|entry| &entry.key))
    }

    pub fn text(&self, name: &'static str) -> Result<String> {
        self.get(name).text()
    }

    pub fn location(&self) -> Location {
        self.map.location()
    }

    pub fn budget(&self) -> &Budget {
        self.map.file.budget
    }

    /// The names of the fields that are neither null nor an empty string.
    pub fn given(&self) -> impl Iterator<Item = &'a str> {
        let entries = self.map.entries().unwrap_or_default().iter();
        entries
            .filter(|entry| !entry.value.is_null() && entry.value.as_str() != Some(""))
            .map(|entry| entry.key.as_str())
    }
}
