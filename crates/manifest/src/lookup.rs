//! What a template's `lookup` asks for, and its answer from a list of objects.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::{ObjectId, Selector, normalize, split_api_version};

pub enum Wanted<'a> {
    Named(&'a str),
    Matching(Selector),
}

impl<'a> Wanted<'a> {
    /// From the last argument of `lookup`: a name, nothing, or `?` and a label selector.
    pub fn of(name: &'a str) -> Result<Self, String> {
        match name.strip_prefix('?') {
            Some(selector) => selector.parse().map(Self::Matching).map_err(|error| format!("bad selector: {error}")),
            None if name.is_empty() => Ok(Self::Matching(Selector::default())),
            None => Ok(Self::Named(name)),
        }
    }
}

pub fn list_of(api_version: &str, kind: &str, items: Vec<Json>) -> Json {
    let mut list = json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}});
    list["items"] = items.into();
    list
}

/// A lookup with no cluster. An object that names no namespace is found in any, and an empty list is nothing, as in Helm.
pub fn look_up_among(
    objects: &[Json],
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
) -> Result<Option<Json>, String> {
    let wanted = Wanted::of(name)?;
    let is_wanted = |object: &&Json| {
        let id = ObjectId::of(object);
        let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        id.is(split_api_version(api_version).0, kind)
            && (id.namespace.is_empty() || namespace.is_empty() || id.namespace == namespace)
            && match &wanted {
                Wanted::Named(name) => id.name == *name,
                Wanted::Matching(selector) => selector.matches(&labels()),
            }
    };
    let mut found: Vec<Json> = objects.iter().filter(is_wanted).cloned().collect();
    found.iter_mut().filter(|object| object["kind"] == "Secret").for_each(normalize);
    Ok(match wanted {
        Wanted::Matching(_) if !found.is_empty() => Some(list_of(api_version, kind, found)),
        _ => found.pop(),
    })
}
