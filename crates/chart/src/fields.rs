//! Reads fields from YAML as Go fills a struct: names match in any case, and any scalar will do for a string.

use std::borrow::Cow;
use std::collections::BTreeMap;

use opwright_yaml::{Document, NodeRef, Scalar, Span};

use crate::Error;

/// Something wrong at one place in a YAML text. It quotes no value.
pub(crate) struct Mistake {
    pub span: Span,
    pub cause: String,
}

impl Mistake {
    pub fn new(span: Span, cause: impl Into<String>) -> Self {
        Self { span, cause: cause.into() }
    }
}

impl From<opwright_yaml::Error> for Mistake {
    fn from(error: opwright_yaml::Error) -> Self {
        Self::new(error.span(), error.cause())
    }
}

pub(crate) fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    opwright_yaml::decode(bytes).map_err(|error| Error::yaml(file, &String::from_utf8_lossy(bytes), &error))
}

/// Reads the map that makes up a file.
pub(crate) fn read_file<T>(
    file: &str,
    bytes: &[u8],
    read: impl FnOnce(Field<'_>) -> Result<T, Mistake>,
) -> Result<T, Error> {
    let text = decode(file, bytes)?;
    read_text(&text, read).map_err(|mistake| Error::at(file, &text, mistake.span, mistake.cause))
}

pub(crate) fn read_text<T>(text: &str, read: impl FnOnce(Field<'_>) -> Result<T, Mistake>) -> Result<T, Mistake> {
    let document = Document::first(text)?;
    read(Field::of("", document.root()).map()?)
}

/// A value and the name that it has in messages. It may be absent, which is the same as null.
#[derive(Clone, Copy)]
pub(crate) struct Field<'d> {
    name: &'static str,
    pub node: Option<NodeRef<'d>>,
    /// If the value is absent, that of the map which lacks it.
    pub span: Span,
}

impl<'d> Field<'d> {
    fn of(name: &'static str, node: NodeRef<'d>) -> Self {
        Self { name, node: Some(node).filter(|node| !node.is_null()), span: node.span() }
    }

    pub fn must(self, rule: &str) -> Mistake {
        match self.name {
            "" => Mistake::new(self.span, format!("the document must {rule}")),
            name => Mistake::new(self.span, format!("`{name}` must {rule}")),
        }
    }

    pub fn map(self) -> Result<Self, Mistake> {
        if self.node.is_none_or(NodeRef::is_map) { Ok(self) } else { Err(self.must("be a map")) }
    }

    pub fn get(self, name: &'static str) -> Self {
        let (mut found, mut best_key) = (Self { name, node: None, span: self.span }, Cow::Borrowed(""));
        if let Some(map) = self.node {
            // Go meets the keys in byte order, and the last that matches wins.
            map.for_each_entry(&mut |key, value| {
                if key.text.eq_ignore_ascii_case(name) && key.text >= best_key {
                    (found, best_key) = (Self::of(name, value), key.text);
                }
            });
        }
        found
    }

    pub fn text(self) -> Result<String, Mistake> {
        let Some(node) = self.node else { return Ok(String::new()) };
        Ok(node.scalar().ok_or_else(|| self.must("be a string"))?.to_text().into_owned())
    }

    pub fn flag(self) -> Result<bool, Mistake> {
        match self.node.map(NodeRef::scalar) {
            None => Ok(false),
            Some(Some(Scalar::Bool(flag))) => Ok(flag),
            Some(_) => Err(self.must("be true or false")),
        }
    }

    pub fn list<T>(self, mut read: impl FnMut(Self) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        match self.node {
            None => Ok(Vec::new()),
            Some(list) if list.is_list() => list.items().map(|item| read(Self::of(self.name, item))).collect(),
            Some(_) => Err(self.must("be a list")),
        }
    }

    pub fn text_map(self) -> Result<BTreeMap<String, String>, Mistake> {
        let mut entries = BTreeMap::new();
        if let Some(map) = self.map()?.node {
            map.for_each_entry(&mut |key, value| {
                entries.insert(key.text.into_owned(), Self::of(self.name, value));
            });
        }
        let text = |value: Self| value.text().map_err(|_| value.must("hold only strings"));
        entries.into_iter().map(|(key, value)| Ok((key, text(value)?))).collect()
    }
}
