//! Checks a document that a user wrote against a closed description, and names the path of the first mistake.

use std::fmt;
use std::ops::RangeInclusive;

use serde_json::{Map, Value as Json};

use super::quantity::{self, Quantity};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct FieldError {
    pub path: FieldPath,
    pub cause: String,
}

/// A place in a document, such as `spec.podOverrides.workloads[0].match`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath {
    /// Names the document, where that is not the resource being reconciled.
    document: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl FieldPath {
    pub(super) fn in_document(document: String) -> Self {
        Self { document, steps: Vec::new() }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub(super) fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub(super) fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> FieldError {
        FieldError { path: self.clone(), cause: cause.into() }
    }

    fn then(&self, step: Step) -> Self {
        let mut longer = self.clone();
        longer.steps.push(step);
        longer
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.document)?;
        for (position, step) in self.steps.iter().enumerate() {
            match step {
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Key(key) if !key.chars().all(|c| c.is_alphanumeric() || c == '-') => write!(out, "[{key:?}]")?,
                Step::Key(key) if position > 0 => write!(out, ".{key}")?,
                Step::Key(key) if self.document.is_empty() => out.write_str(key)?,
                Step::Key(key) => write!(out, ", {key}")?,
            }
        }
        Ok(())
    }
}

/// Says what is wrong with a text, if anything.
pub type TextCheck = fn(&str) -> Result<(), String>;

pub enum Schema {
    Text(TextCheck),
    OneOf(&'static [&'static str]),
    Integer(RangeInclusive<i64>),
    Quantity,
    List(&'static Schema),
    /// Keys of the user's choice. A null value is kept: it asks for the key's removal.
    Map(TextCheck, &'static Schema),
    /// Known fields, of which those named second are required. A null field counts as absent.
    Object(&'static [(&'static str, Schema)], &'static [&'static str]),
    /// Left for the caller to check.
    Any,
}

impl Schema {
    /// The value without null fields and with quantities as strings.
    pub fn read(&self, value: &Json, path: &FieldPath) -> Result<Json, FieldError> {
        let expected = |what: &str| path.error(format!("expected {what}"));
        match (self, value) {
            (Self::Any, _) => Ok(value.clone()),
            (Self::Text(check), Json::String(text)) => {
                check(text).map(|()| value.clone()).map_err(|why| path.error(why))
            }
            (Self::Text(_), Json::Bool(_) | Json::Number(_)) => Err(expected("text; put the value in quotes")),
            (Self::Text(_), _) => Err(expected("text")),
            (Self::OneOf(names), Json::String(name)) if names.contains(&name.as_str()) => Ok(value.clone()),
            (Self::OneOf(names), _) => Err(expected(&format!("one of {}", listed(names.iter().copied())))),
            (Self::Integer(range), _) if value.as_i64().is_some_and(|n| range.contains(&n)) => Ok(value.clone()),
            (Self::Integer(range), _) => {
                Err(expected(&format!("a whole number from {} to {}", range.start(), range.end())))
            }
            (Self::Quantity, _) if Quantity::of(value).is_some() => Ok(quantity::written(value).into()),
            (Self::Quantity, _) => Err(expected("a quantity of zero or more, such as 250m, 1.5 or 512Mi")),
            (Self::List(item), Json::Array(values)) => {
                values.iter().enumerate().map(|(index, value)| item.read(value, &path.index(index))).collect()
            }
            (Self::List(_), _) => Err(expected("a list")),
            (Self::Map(check_key, entry), Json::Object(entries)) => read_map(*check_key, entry, entries, path),
            (Self::Object(fields, required), Json::Object(entries)) => read_object(fields, required, entries, path),
            (Self::Map(..) | Self::Object(..), _) => Err(expected("a map")),
        }
    }
}

fn read_map(check: TextCheck, entry: &Schema, entries: &Map<String, Json>, at: &FieldPath) -> Result<Json, FieldError> {
    let mut read = Map::new();
    for (key, value) in entries {
        let path = at.key(key);
        check(key).map_err(|why| path.error(why))?;
        read.insert(key.clone(), if value.is_null() { Json::Null } else { entry.read(value, &path)? });
    }
    Ok(read.into())
}

fn read_object(
    fields: &[(&str, Schema)],
    required: &[&str],
    entries: &Map<String, Json>,
    path: &FieldPath,
) -> Result<Json, FieldError> {
    let mut read = Map::new();
    for (key, value) in entries {
        let Some((_, schema)) = fields.iter().find(|(name, _)| name == key) else {
            return Err(path.key(key).error(unknown("field", key, fields.iter().map(|(name, _)| *name))));
        };
        if !value.is_null() {
            read.insert(key.clone(), schema.read(value, &path.key(key))?);
        }
    }
    match required.iter().find(|name| !read.contains_key(**name)) {
        Some(missing) => Err(path.key(missing).error("this field is required")),
        None => Ok(read.into()),
    }
}

pub fn unknown<'a>(what: &str, word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match closest(word, known.clone()) {
        Some(meant) => format!("unknown {what}; did you mean `{meant}`?"),
        None => format!("unknown {what}; expected one of {}", listed(known)),
    }
}

/// The known word that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(64).collect();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    distances.filter(|(distance, name)| *distance <= name.len().div_ceil(3)).min().map(|(_, name)| name)
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.filter(|name| !name.is_empty()).collect::<Vec<_>>().join(", ")
}
