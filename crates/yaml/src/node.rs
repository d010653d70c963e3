//! An owned tree with spans, for files whose mistakes must be pointed at.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::{Document, Error, FromYaml, Key, Scalar, Span};

/// One node for every document. An empty document is null.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    Ok(Document::all(text)?.iter().map(|document| document.root().build()).collect())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub kind: NodeKind,
    /// For an alias, the span of what it stands for.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeKind {
    /// Null, a boolean, a number or a string.
    Scalar(Json),
    List(Vec<Node>),
    /// In the order of the text, with merges expanded and only the last of each key.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn to_json(&self) -> Json {
        match &self.kind {
            NodeKind::Scalar(value) => value.clone(),
            NodeKind::List(items) => items.iter().map(Self::to_json).collect(),
            NodeKind::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }

    pub fn as_scalar(&self) -> Option<&Json> {
        if let NodeKind::Scalar(value) = &self.kind { Some(value) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        if let NodeKind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&[Entry]> {
        if let NodeKind::Map(entries) = &self.kind { Some(entries) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_scalar()?.as_str()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.as_scalar()?.as_bool()
    }

    pub fn is_null(&self) -> bool {
        self.as_scalar().is_some_and(Json::is_null)
    }

    /// The value under `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }
}

impl FromYaml for Node {
    fn scalar(scalar: Scalar<'_>, span: Span) -> Self {
        Self { kind: NodeKind::Scalar(Json::scalar(scalar, span)), span }
    }

    fn list(items: Vec<Self>, span: Span) -> Self {
        Self { kind: NodeKind::List(items), span }
    }

    fn map(entries: Vec<(Key<'_>, Self)>, span: Span) -> Self {
        let mut seen = HashSet::new();
        let mut entries: Vec<_> = (entries.into_iter().rev())
            .filter(|(key, _)| seen.insert(key.text.clone()))
            .map(|(key, value)| Entry { key: key.text.into_owned(), key_span: key.span, value })
            .collect();
        entries.reverse();
        Self { kind: NodeKind::Map(entries), span }
    }
}
