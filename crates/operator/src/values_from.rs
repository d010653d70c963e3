//! Values from Secrets and ConfigMaps in the resource's namespace.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_cluster::{Client, Detail, Name, Resource};
use opwright_manifest::Secrets;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::annotations::VALUES_FROM;
use crate::inputs::merge;

const MOST_REFERENCES: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    kind: Kind,
    name: String,
    values_key: Option<String>,
    /// Where the key's text goes as one value. Without it the text is a values file.
    target_path: Option<String>,
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Kind {
    Secret,
    ConfigMap,
}

impl Reference {
    pub fn list(annotation: &str) -> Result<Vec<Self>, String> {
        let invalid = |cause: &dyn std::fmt::Display| format!("the annotation {VALUES_FROM}: {cause}");
        let listed = opwright_yaml::to_json(annotation).map_err(|error| invalid(&error))?;
        let references: Vec<Self> = Option::deserialize(listed).map_err(|error| invalid(&error))?.unwrap_or_default();
        if references.len() > MOST_REFERENCES {
            return Err(invalid(&format!("it has more than {MOST_REFERENCES} entries")));
        }
        match references.iter().position(|reference| reference.name.is_empty()) {
            Some(index) => Err(invalid(&format!("entry {} has an empty name", index + 1))),
            None => Ok(references),
        }
    }

    pub fn resource(&self) -> Arc<Resource> {
        Arc::new(Resource::built_in("v1", &format!("{:?}", self.kind), true))
    }

    pub fn name(&self, namespace: &str) -> Name {
        Name::new(namespace, &self.name)
    }
}

/// What a resource's references hold.
#[derive(Default)]
pub struct Referenced {
    pub(crate) files: Map<String, Json>,
    /// Paths and their text.
    single_values: Vec<(String, String)>,
    pub(crate) secrets: Secrets,
}

#[derive(Debug, thiserror::Error)]
pub enum ReferenceError {
    #[error("cannot read values from {0}: {1}")]
    Unreachable(String, opwright_cluster::Error),
    #[error("cannot read values from {0}: {1}")]
    Unusable(String, String),
}

impl Referenced {
    pub async fn read(client: &Client, namespace: &str, references: &[Reference]) -> Result<Self, ReferenceError> {
        let mut referenced = Self::default();
        for reference in references {
            let name = reference.name(namespace);
            let described = format!("{:?} {name}", reference.kind);
            let object = client.get(&reference.resource(), &name, Detail::Full).await;
            let object = object.map_err(|cause| ReferenceError::Unreachable(described.clone(), cause))?;
            referenced.add(reference, object.as_ref()).map_err(|cause| ReferenceError::Unusable(described, cause))?;
        }
        Ok(referenced)
    }

    /// Takes in the object that a reference names, or its absence.
    pub fn add(&mut self, reference: &Reference, object: Option<&Json>) -> Result<(), String> {
        let key = reference.values_key.as_deref().unwrap_or("values.yaml");
        let stored = match object.map(|object| object["data"][key].as_str()) {
            Some(Some(stored)) => stored,
            _ if reference.optional => return Ok(()),
            Some(None) => return Err(format!("it has no key {key}")),
            None => return Err("it does not exist".into()),
        };
        let is_secret = reference.kind == Kind::Secret;
        let bytes = if is_secret { BASE64_STANDARD.decode(stored).unwrap_or_default() } else { stored.into() };
        let values = match &reference.target_path {
            Some(path) => {
                let value = String::from_utf8(bytes).map_err(|_| format!("its key {key} is not UTF-8 text"))?;
                self.single_values.push((path.clone(), value.clone()));
                Json::from(value)
            }
            None => {
                let file = opwright_yaml::decode(&bytes).and_then(|text| opwright_yaml::to_json(&text));
                let file = file.map_err(|error| format!("its key {key}, {error}"))?;
                match &file {
                    Json::Object(values) => merge(&mut self.files, values.clone()),
                    Json::Null => {}
                    _ => return Err(format!("its key {key} is not a map of values; for one value, give a targetPath")),
                }
                file
            }
        };
        if is_secret {
            self.secrets.add_all(&values);
        }
        Ok(())
    }

    pub(crate) fn set_single_values(&self, values: &mut Map<String, Json>) -> Result<(), String> {
        for (path, value) in &self.single_values {
            // Escaped, so that commas and braces in a password stay text.
            let escaped: String = value.chars().flat_map(|character| ['\\', character]).collect();
            if path.is_empty()
                || path.contains(['=', ','])
                || opwright_chart::set_string(values, &format!("{path}={escaped}")).is_err()
            {
                return Err(format!("the annotation {VALUES_FROM}: cannot set a value at the targetPath {path:?}"));
            }
        }
        Ok(())
    }
}
