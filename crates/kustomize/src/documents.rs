//! From the text of a file to its objects.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use opwright_yaml::Document;
use serde_json::Value as Json;

use crate::context::Context;
use crate::error::{At, Error, Location, Result};
use crate::node::{Entry, List, Map, Node, Quotes, Scalar, Shape, Tag};
use crate::object::Object;

const MARKED_LINE: &str = "\n\u{FEFF}";

/// A text, and where it lies.
pub struct Source<'a> {
    pub text: Cow<'a, str>,
    /// Without a line, the text is the whole file. With one, it is a string in that setting.
    pub location: Location,
}

impl<'a> Source<'a> {
    pub fn file(name: &Arc<str>, content: &'a [u8]) -> Result<Self> {
        let text =
            opwright_yaml::decode(content).map_err(|error| Location::new(name, error.line()).error(error.cause()))?;
        Ok(Self { text, location: Location::new(name, 0) })
    }

    pub fn inline(text: &'a str, location: &Location) -> Self {
        Self { text: text.into(), location: location.clone() }
    }

    fn locate(&self, line: usize) -> Location {
        if self.location.line == 0 { Location::new(&self.location.file, line) } else { self.location.clone() }
    }

    pub fn syntax_error(&self, error: &opwright_yaml::Error) -> Error {
        let message = if self.location.line == 0 { error.cause() } else { error.to_string() };
        self.locate(error.line()).error(message)
    }

    pub fn to_json(&self) -> Result<Json> {
        // Not all JSON is YAML to go-yaml, which knows neither `\/` nor surrogate pairs.
        let as_json = self.text.starts_with(['{', '[']).then(|| serde_json::from_str(&self.text).ok()).flatten();
        as_json.map_or_else(|| opwright_yaml::to_json(&self.text).map_err(|error| self.syntax_error(&error)), Ok)
    }

    /// The objects in the text. A list is replaced by its items, which go behind all other objects.
    pub fn objects(&self, context: &Context) -> Result<Vec<Object>> {
        // Files that were joined into one may each have brought a byte order mark.
        let text = if self.text.contains(MARKED_LINE) { &self.text.replace(MARKED_LINE, "\n") } else { &*self.text };
        let documents = Document::each(text).map_err(|error| self.syntax_error(&error))?;
        let (mut line, mut counted) = (1, 0);
        // Each is read in its turn, so that the budget can stop a file of many.
        let mut nodes = documents.map(|document| {
            let document = document.map_err(|error| self.syntax_error(&error))?;
            let start = document.root().span().start.max(counted);
            line += text.as_bytes()[counted..start].iter().filter(|&&byte| byte == b'\n').count();
            counted = start;
            Ok((Node::read(document.root(), text), self.locate(line)))
        });
        let mut is_sole_document = !text.contains("\n---");
        let (mut objects, mut queue) = (Vec::new(), VecDeque::new());
        while let Some((mut node, location)) = nodes.next().transpose()?.or_else(|| queue.pop_front()) {
            let is_sole = std::mem::take(&mut is_sole_document);
            if node.is_empty() {
                continue;
            }
            check_identity(&node).at(&location)?;
            let kind = node.text_of("kind");
            // The items of other lists pass through JSON, where they lose the spelling of their scalars.
            let keeps_spelling = is_sole && matches!(kind, "List" | "ResourceList");
            let Some(items) = kind.ends_with("List").then(|| node.remove("items")).flatten() else {
                objects.push(Object::new(node, location.clone(), context).at(&location)?);
                continue;
            };
            items.expect(Shape::List).map_err(|cause| location.error(format!("items: {cause}")))?;
            context.budget.grow(items.size()).at(&location)?;
            let Node::List(list) = items else { continue };
            for item in list.items {
                queue.push_back((
                    if keeps_spelling { item } else { through_json(item).at(&location)? },
                    location.clone(),
                ));
            }
        }
        Ok(objects)
    }
}

pub fn check_identity(node: &Node) -> Result<(), String> {
    let kind = node.text_of("kind");
    let name = node.get("metadata").map_or("", |metadata| metadata.text_of("name"));
    match node.shape() {
        Shape::Map if kind.is_empty() => Err("the object has no kind".into()),
        Shape::Map if name.is_empty() && !kind.ends_with("List") => Err(format!("the {kind} has no metadata.name")),
        Shape::Map => Ok(()),
        other => Err(format!("expected an object, but found {}", other.name())),
    }
}

/// JSON text is YAML in which each string has double quotes and each collection has brackets.
fn through_json(node: Node) -> Result<Node, String> {
    fn respell(value: Json) -> Node {
        match value {
            Json::String(text) => Scalar { quotes: Quotes::Double, ..Scalar::new(text, Tag::Str) }.into(),
            Json::Array(items) => Node::List(List { items: items.into_iter().map(respell).collect(), is_flow: true }),
            Json::Object(fields) => {
                let entry = |(key, value)| Entry { key, key_quotes: Quotes::Double, value: respell(value) };
                Node::Map(Map { entries: fields.into_iter().map(entry).collect(), is_flow: true })
            }
            other => Scalar::new(other.to_string(), Tag::of(&other.to_string())).into(),
        }
    }
    node.into_json().map(respell)
}
