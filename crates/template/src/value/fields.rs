//! Which fields of a looked-up object the templates have read. Only a change to one of those can change their output.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::{Map, Value};

/// Notes what is read of a map, and of the maps within it. The items of a list share one.
#[derive(Clone, Default)]
pub struct FieldLog(Rc<Notes>);

#[derive(Default)]
struct Notes {
    /// The map above was asked for it by its key.
    is_read: Cell<bool>,
    is_walked: Cell<bool>,
    members: RefCell<BTreeMap<Box<[u8]>, FieldLog>>,
}

impl FieldLog {
    /// As [`Value::from_json`], with maps that report to this log.
    pub(crate) fn follow(&self, json: &Json) -> Value {
        let member = |(key, value): (&String, &Json)| match value {
            Json::Array(_) | Json::Object(_) => self.member(key.as_bytes()).follow(value),
            _ => Value::from_json(value),
        };
        match json {
            Json::Array(items) => Value::List(items.iter().map(|item| self.follow(item)).collect()),
            Json::Object(entries) => {
                Map::logged(entries.iter().map(|entry| (entry.0.as_str().into(), member(entry))).collect(), self).into()
            }
            _ => Value::from_json(json),
        }
    }

    fn member(&self, key: &[u8]) -> FieldLog {
        let known = self.0.members.borrow().get(key).cloned();
        known.unwrap_or_else(|| self.0.members.borrow_mut().entry(key.into()).or_default().clone())
    }

    #[cold]
    pub(super) fn note_key(&self, key: &[u8]) {
        // Keys are text that a template can make up without end, and this log is outside its budget.
        if key.len() > LONGEST_KEY || self.0.members.borrow().len() >= MOST_KEYS {
            self.note_walk();
        } else {
            self.member(key).0.is_read.set(true);
        }
    }

    pub(super) fn note_walk(&self) {
        self.0.is_walked.set(true);
    }

    /// What has been read so far.
    pub fn fields(&self) -> Fields {
        let (is_walked, members) = (self.0.is_walked.get(), self.0.members.borrow());
        let read = members.iter().filter(|(_, member)| is_walked || member.0.is_read.get());
        // No object has a key that is not UTF-8.
        let members = read.filter_map(|(key, member)| Some((str::from_utf8(key).ok()?.into(), member.fields())));
        Fields {
            is_walked,
            members: members.filter(|(_, member)| !is_walked || *member != Fields::default()).collect(),
        }
    }
}

const LONGEST_KEY: usize = 512;
const MOST_KEYS: usize = 256;

/// The fields of an object that a render has read.
#[derive(Debug, Default, PartialEq)]
pub struct Fields {
    /// All its keys were seen.
    is_walked: bool,
    /// In the order of their keys.
    members: Box<[(Box<str>, Fields)]>,
}

impl Fields {
    /// What was read of the value under this key, or of each item if that is a list.
    pub fn into_member(self, key: &str) -> Fields {
        self.members.into_iter().find(|(known, _)| **known == *key).map(|(_, member)| member).unwrap_or_default()
    }

    /// All that the render could tell of the value. Two with the same view give the same output.
    pub fn view(&self, value: &Json) -> Json {
        match value {
            Json::Array(items) => items.iter().map(|item| self.view(item)).collect(),
            Json::Object(entries) => {
                let unread = Fields::default();
                let seen = entries.iter().filter_map(|(key, value)| {
                    let read =
                        self.members.binary_search_by(|(known, _)| (**known).cmp(key)).map(|at| &self.members[at].1);
                    Some((key.clone(), read.ok().or(self.is_walked.then_some(&unread))?.view(value)))
                });
                json!({"isEmpty": entries.is_empty(), "seen": Json::Object(seen.collect())})
            }
            scalar => scalar.clone(),
        }
    }
}
