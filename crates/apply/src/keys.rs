//! Secrets and ConfigMaps whose keys are not all simply enforced.

use std::collections::BTreeSet;

use opwright_manifest::{ObjectId, Ownership, Write};
use serde_json::{Map, Value as Json};

use crate::{Desired, ObjectSet};

/// Keys of Secrets and ConfigMaps, each with its object.
pub type Keys = BTreeSet<(ObjectId, String)>;

/// A JSON map from `generateOnce` keys to a value that stands for what each was made from.
const GENERATED_FROM: &str = "opwright.dev/generated-from";

/// The keys that the chart now makes from something else than the live object says. They are written once more.
fn outdated_keys(object: &Json, live: &Json) -> Vec<String> {
    let [wanted, written] = [object, live].map(|object| {
        let sources = object["metadata"]["annotations"][GENERATED_FROM].as_str().unwrap_or_default();
        serde_json::from_str::<Map<String, Json>>(sources).unwrap_or_default()
    });
    let outdated = wanted.into_iter().filter(|(key, source)| written.get(key).is_some_and(|old| old != source));
    outdated.map(|(key, _)| key).collect()
}

/// Takes those keys out of an earlier form of the object, so that no draw is recovered from them.
pub fn drop_outdated_keys(object: &Json, earlier: &mut Json) {
    let outdated = outdated_keys(object, earlier);
    if let Some(data) = earlier.get_mut("data").and_then(Json::as_object_mut) {
        data.retain(|key, _| !outdated.contains(key));
    }
}

/// The keys of an object whose live values stay.
pub(crate) struct KeptKeys<'a> {
    /// `*` stands for all.
    names: Vec<&'a str>,
    /// Those that are being drawn anew.
    except: Vec<&'a str>,
    /// Nothing of the object is written while it exists.
    pub is_untouched: bool,
}

impl<'a> KeptKeys<'a> {
    pub fn of(wanted: &'a Desired, set: &'a ObjectSet, ownership: Ownership) -> Self {
        let id = wanted.id();
        let replaced = set.replaced.iter().filter(|(object, _)| object == id && ownership != Ownership::Borrowed);
        let except: Vec<&str> = replaced.map(|(_, key)| key.as_str()).collect();
        let is_written_once = wanted.entry.write == Write::Once || set.guarded.contains(id);
        let names = match is_written_once && !except.is_empty() {
            true => vec!["*"],
            false => wanted.handling.generate_once.iter().map(String::as_str).collect(),
        };
        Self { names, is_untouched: is_written_once && except.is_empty(), except }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Puts the live values in the place of ours, on the condition that the object stays as it was read.
    pub fn copy(&self, object: &mut Json, live: &Json) {
        if self.is_empty() || live.is_null() {
            return;
        }
        let outdated = outdated_keys(object, live);
        let is_named = |key: &str| self.names.contains(&key) || self.names.contains(&"*");
        let is_kept = |key: &String| is_named(key) && !self.except.contains(&key.as_str()) && !outdated.contains(key);
        for section in ["data", "binaryData"] {
            for (key, value) in object.get_mut(section).and_then(Json::as_object_mut).into_iter().flatten() {
                if let Some(kept) = live[section].get(key).filter(|_| is_kept(key)) {
                    value.clone_from(kept);
                }
            }
        }
        object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }
}
