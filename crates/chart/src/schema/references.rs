//! References that leave a schema. Helm would open the file or fetch the URL; we do neither.
//!
//! A reference is looked up among the chart's own files. If it is not there, that part of the values goes unchecked.

use std::collections::HashMap;

use jsonschema::{Retrieve, Uri};
use serde_json::json;

use super::walk::for_each_schema;
use crate::chart::File;
use crate::{Json, JsonMap};

/// The made-up document that holds every part referred to.
const OUTSIDE: &str = "urn:opwright:outside";
const UNCHECKED: &str = "unchecked";

pub(super) struct Outside(pub Json);

impl Retrieve for Outside {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        if uri.as_str() == OUTSIDE { Ok(self.0.clone()) } else { Err("references are never fetched".into()) }
    }
}

/// Points the schema's outside references at copies of just the parts that they need, since the files can be huge.
pub(super) fn gather(schema: &mut Json, files: &[File]) -> Outside {
    let mut own_ids = vec!["values.schema.json".to_owned()];
    for_each_schema(schema, &mut |keywords| {
        let ids = ["$id", "id"].into_iter().filter_map(|keyword| keywords.get(keyword)?.as_str());
        own_ids.extend(ids.map(|id| id.trim_end_matches('#').to_owned()).filter(|id| !id.is_empty()));
    });
    let mut gatherer =
        Gatherer { files, parsed: HashMap::new(), names: HashMap::new(), pending: Vec::new(), has_gaps: false };
    for_each_schema(schema, &mut |keywords| {
        if let Some(Json::String(reference)) = keywords.get_mut("$ref") {
            let document = split(reference).0;
            if !document.is_empty() && !own_ids.iter().any(|id| is_path_suffix(id, document)) {
                *reference = gatherer.redirect(reference, None);
            }
        }
    });
    if let Json::Object(keywords) = schema {
        // The name under which Helm knows the schema, so that it can refer to itself by it.
        if !keywords.contains_key("$id") && !keywords.contains_key("id") {
            keywords.insert("$id".into(), "file:///values.schema.json".into());
        }
    }

    let mut parts = JsonMap::from_iter([(UNCHECKED.to_owned(), json!({}))]);
    while let Some((name, file, mut part)) = gatherer.pending.pop() {
        for_each_schema(&mut part, &mut |keywords| {
            keywords
                .retain(|keyword, value| !(matches!(keyword.as_str(), "$id" | "id" | "$schema") && value.is_string()));
            if let Some(Json::String(reference)) = keywords.get_mut("$ref") {
                *reference = gatherer.redirect(reference, Some(file));
            }
        });
        parts.insert(name, part);
    }
    let mut outside = json!({"definitions": parts});
    if gatherer.has_gaps {
        for_each_schema(schema, &mut drop_negations);
        for_each_schema(&mut outside, &mut drop_negations);
    }
    Outside(outside)
}

struct Gatherer<'a> {
    files: &'a [File],
    parsed: HashMap<&'a str, Option<Json>>,
    /// The name in the made-up document of each file and pointer.
    names: HashMap<(&'a str, String), String>,
    /// Parts whose own references have not been followed yet.
    pending: Vec<(String, &'a File, Json)>,
    has_gaps: bool,
}

impl<'a> Gatherer<'a> {
    fn redirect(&mut self, reference: &str, from: Option<&'a File>) -> String {
        let name = self.find(reference, from);
        self.has_gaps |= name.is_none();
        format!("{OUTSIDE}#/definitions/{}", name.as_deref().unwrap_or(UNCHECKED))
    }

    fn find(&mut self, reference: &str, from: Option<&'a File>) -> Option<String> {
        let (document, pointer) = split(reference);
        let file = if document.is_empty() { from? } else { self.file_named(document, from)? };
        let key = (file.path.as_str(), pointer.to_owned());
        if let Some(name) = self.names.get(&key) {
            return Some(name.clone());
        }
        let parsed = self.parsed.entry(&file.path).or_insert_with(|| serde_json::from_slice(&file.data).ok());
        let part = parsed.as_ref()?.pointer(pointer)?.clone();
        let name = self.names.len().to_string();
        self.names.insert(key, name.clone());
        self.pending.push((name.clone(), file, part));
        Some(name)
    }

    /// A file beside the one that refers to it, or else the one whose path matches most of the reference's end.
    fn file_named(&self, document: &str, from: Option<&File>) -> Option<&'a File> {
        if document.contains("://") && !document.starts_with("file://") {
            return None;
        }
        let folder = from.and_then(|from| from.path.rsplit_once('/')).map_or("", |(folder, _)| folder);
        let beside = format!("{folder}/{}", document.trim_start_matches("./"));
        let candidates = self.files.iter().filter(|file| is_path_suffix(&beside, &file.path));
        candidates.max_by_key(|file| file.path.len())
    }
}

fn split(reference: &str) -> (&str, &str) {
    reference.split_once('#').unwrap_or((reference, ""))
}

fn is_path_suffix(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|start| start.is_empty() || start.ends_with('/') || suffix.starts_with('/'))
}

/// An unchecked part accepts everything, which under these keywords would refuse values instead.
fn drop_negations(keywords: &mut JsonMap) {
    for keyword in ["not", "oneOf", "if"] {
        let mut has_reference = false;
        if let Some(schema) = keywords.get_mut(keyword) {
            for_each_schema(schema, &mut |inner| has_reference |= inner.contains_key("$ref"));
        }
        if has_reference {
            keywords.remove(keyword);
        }
    }
}
