//! A file of objects that a command is given. Its lines are named and never drawn, as it may hold a Secret.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use opwright_manifest::{ObjectId, objects_of};
use opwright_operator::Schema;
use opwright_yaml::Node;
use serde_json::Value as Json;

use crate::output;

const LARGEST_FILE: u64 = 32 << 20;
const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// `-` stands for stdin.
    pub fn read(file: &Path) -> Result<Self> {
        let (name, mut bytes) = (name_of(file), Vec::new());
        let source: io::Result<Box<dyn Read>> =
            if file == "-" { Ok(Box::new(io::stdin())) } else { File::open(file).map(|file| Box::new(file) as _) };
        let read = source.and_then(|source| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        let length = read.with_context(|| format!("cannot read {name}"))?;
        ensure!(length as u64 <= LARGEST_FILE, "{name} is over the limit of {} MiB", LARGEST_FILE >> 20);
        let text = opwright_yaml::decode(&bytes).with_context(|| name.clone())?.to_string();
        Ok(Self { name, text })
    }

    pub fn objects(&self) -> Result<Vec<Json>> {
        objects_of(&self.text).map_err(|error| anyhow!("{}:{}: {}", self.name, error.line(), error.cause()))
    }

    /// A field that a wrong indentation has put beside `spec`, or into `metadata`, would otherwise just have no effect.
    /// Where the API server may store it, that is a warning.
    pub fn refuse_stray_fields(&self, resource: &Json, schema: &Schema) -> Result<()> {
        let (id, keys) = (ObjectId::of(resource), |map: &Json| {
            Vec::from_iter(map.as_object().into_iter().flat_map(|it| it.keys().cloned()))
        });
        if let Some(key) = keys(&resource["metadata"]).iter().find(|key| !METADATA_FIELDS.contains(&key.as_str())) {
            bail!(
                "{}: the metadata of {id} has no field `{key}`; check its indentation",
                self.place(&id, &["metadata", key])
            );
        }
        // Kubernetes' own kinds have other fields there.
        for key in keys(resource).iter().filter(|key| id.group.contains('.') && !TOP_FIELDS.contains(&key.as_str())) {
            let message = format!(
                "{}: `{key}` of {id} stands beside `spec`, where it has no effect; check its indentation",
                self.place(&id, &[key])
            );
            ensure!(schema.keeps(key) == Some(true), message);
            output::warn(message);
        }
        Ok(())
    }

    /// The file, and the line of a field of this object if it can be found.
    fn place(&self, id: &ObjectId, keys: &[&str]) -> String {
        let documents = opwright_yaml::parse(&self.text).unwrap_or_default();
        let listed = documents.iter().flat_map(|node| node.get("items").and_then(Node::as_list).unwrap_or_default());
        let line = documents.iter().chain(listed).find_map(|node| {
            let (last, holders) = keys.split_last()?;
            let found = ObjectId::of(&node.to_json());
            let holder = holders
                .iter()
                .try_fold(node, |node, key| node.get(key))
                .filter(|_| found.kind == id.kind && found.name == id.name)?;
            Some(holder.as_map()?.iter().find(|entry| entry.key == *last)?.key_span.line(&self.text))
        });
        line.map_or_else(|| self.name.clone(), |line| format!("{}:{line}", self.name))
    }
}

pub fn read_objects(file: &Path) -> Result<Vec<Json>> {
    Source::read(file)?.objects()
}

pub fn name_of(file: &Path) -> String {
    if file == "-" { "stdin".to_owned() } else { file.display().to_string() }
}
