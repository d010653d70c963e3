//! Values from Secrets and ConfigMaps in the resource's namespace.

use std::sync::Arc;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_chart::SetKind;
use opwright_cluster::{Client, Detail, Name, Reading, Resource, Waker};
use opwright_manifest::VALUES_SOURCE;
use opwright_manifest::{ObjectId, Secrets, overlay, text};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::Host;
use crate::annotations::VALUES_FROM;

const MOST_REFERENCES: usize = 32;

/// As the API server stores a Secret.
fn with_string_data_encoded(mut object: Json) -> Json {
    let texts = object["stringData"].take();
    let encoded = texts.as_object().into_iter().flatten();
    let encoded = encoded.map(|(key, value)| (key.clone(), BASE64_STANDARD.encode(text(value)).into()));
    object["data"] = object["data"].as_object().cloned().into_iter().flatten().chain(encoded).collect();
    object
}

/// Names a key of a Secret or ConfigMap that holds values.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    pub kind: Kind,
    pub name: String,
    pub values_key: Option<String>,
    /// Where the key's text goes as one value. Without it the text is a values file.
    pub target_path: Option<String>,
    #[serde(default)]
    pub optional: bool,
    /// The one value is read as `helm --set` reads it, unless it is in quotes.
    #[serde(skip)]
    pub is_typed: bool,
    /// A Secret needs no label, as for a HelmRelease's `valuesFrom`.
    #[serde(skip)]
    pub is_label_waived: bool,
}

/// The kinds that can hold values.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Kind {
    Secret,
    ConfigMap,
}

impl Reference {
    /// Reads the text of the annotation [`VALUES_FROM`].
    pub fn list(annotation: &str) -> Result<Vec<Self>, String> {
        if annotation.is_empty() {
            return Ok(Vec::new());
        }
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

    /// The kind of the object that it names.
    pub fn resource(&self) -> Arc<Resource> {
        Arc::new(Resource::built_in("v1", &format!("{:?}", self.kind), true))
    }

    /// The object that it names, for a resource in `namespace`.
    pub fn name(&self, namespace: &str) -> Name {
        Name::new(namespace, &self.name)
    }
}

/// What a resource's references hold.
#[derive(Default)]
pub struct Referenced {
    /// In the order of the references.
    pub parts: Vec<Part>,
    pub secrets: Secrets,
}

/// What one reference holds.
pub enum Part {
    File(Map<String, Json>),
    Single(SingleValue),
}

/// The text of a reference that has a target path.
pub struct SingleValue {
    path: String,
    text: String,
    is_typed: bool,
}

/// Names the object whose values could not be used.
#[derive(Debug, thiserror::Error)]
pub enum ReferenceError {
    #[error("cannot read values from {0}: {1}")]
    Unreachable(String, opwright_cluster::Error),
    #[error("cannot read values from {0}: {1}")]
    Unusable(String, String),
}

impl Referenced {
    /// Whether they hold no value.
    pub fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::File(values) if values.is_empty()))
    }

    /// The values files, merged from first to last.
    pub fn files(&self) -> Map<String, Json> {
        let mut merged = Map::new();
        for part in &self.parts {
            if let Part::File(values) = part {
                overlay(&mut merged, values.clone());
            }
        }
        merged
    }

    /// Reads each referenced object once.
    pub async fn read(client: &Client, namespace: &str, references: &[Reference]) -> Result<Self, ReferenceError> {
        Self::read_preferring(&[], client, namespace, references).await
    }

    /// The same, where `written` objects, as a file has them, take the place of the cluster's.
    pub async fn read_preferring(
        written: &[Json],
        client: &Client,
        namespace: &str,
        references: &[Reference],
    ) -> Result<Self, ReferenceError> {
        let mut referenced = Self::default();
        for reference in references {
            let name = reference.name(namespace);
            let described = format!("{:?} {name}", reference.kind);
            let resource = reference.resource();
            let object = match written.iter().rfind(|object| ObjectId::of(object) == resource.id(&name)) {
                Some(object) => Ok(Some(with_string_data_encoded(object.clone()))),
                None => client.get(&resource, &name, Detail::Full).await,
            };
            let object = object.map_err(|cause| ReferenceError::Unreachable(described.clone(), cause))?;
            referenced.add(reference, object.as_ref()).map_err(|cause| ReferenceError::Unusable(described, cause))?;
        }
        Ok(referenced)
    }

    /// Takes in the object that a reference names, or its absence.
    pub fn add(&mut self, reference: &Reference, object: Option<&Json>) -> Result<(), String> {
        let is_secret = reference.kind == Kind::Secret;
        // To skip an optional Secret that lacks the label would take its values out of a running release.
        let is_withheld =
            object.map_or(!reference.optional, |secret| secret["metadata"]["labels"][VALUES_SOURCE] != "true");
        if is_secret && is_withheld && !reference.is_label_waived {
            return Err(format!("there is no Secret of that name with the label {VALUES_SOURCE}=true"));
        }
        let key = reference.values_key.as_deref().unwrap_or("values.yaml");
        let stored = match object.map(|object| object["data"][key].as_str()) {
            Some(Some(stored)) => stored,
            _ if reference.optional => return Ok(()),
            Some(None) => return Err(format!("it has no key {key}")),
            None => return Err("it does not exist".into()),
        };
        let bytes = if is_secret { BASE64_STANDARD.decode(stored).unwrap_or_default() } else { stored.into() };
        let values = match &reference.target_path {
            Some(path) => {
                let value = String::from_utf8(bytes).map_err(|_| format!("its key {key} is not UTF-8 text"))?;
                let single = SingleValue { path: path.clone(), text: value.clone(), is_typed: reference.is_typed };
                self.parts.push(Part::Single(single));
                Json::from(value)
            }
            None => {
                let file = opwright_yaml::decode(&bytes).and_then(|text| opwright_yaml::to_json(&text));
                let file = file.map_err(|error| format!("its key {key}, {error}"))?;
                match &file {
                    Json::Object(values) => self.parts.push(Part::File(values.clone())),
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

    /// Sets the values that have a target path.
    pub fn set_single_values(&self, values: &mut Map<String, Json>) -> Result<(), String> {
        self.parts.iter().try_for_each(|part| if let Part::Single(single) = part { single.set(values) } else { Ok(()) })
    }
}

impl SingleValue {
    /// Puts it at its path.
    pub fn set(&self, values: &mut Map<String, Json>) -> Result<(), String> {
        let Self { path, text: value, is_typed } = self;
        const QUOTES: [char; 2] = ['"', '\''];
        let is_quoted = QUOTES.iter().any(|quote| value.starts_with(*quote) && value.ends_with(*quote));
        let unquoted = is_quoted.then(|| value.trim_matches(QUOTES));
        let (text, kind) = match (is_typed, unquoted) {
            (true, Some(unquoted)) => (unquoted.to_owned(), SetKind::String),
            (true, None) => (value.clone(), SetKind::Typed),
            // Escaped, so that commas and braces in a password stay text.
            (false, _) => (value.chars().flat_map(|character| ['\\', character]).collect(), SetKind::String),
        };
        if path.is_empty()
            || path.contains(['=', ','])
            || opwright_chart::set(values, &format!("{path}={text}"), kind).is_err()
        {
            return Err(format!("cannot set a referenced value at the targetPath {path:?}"));
        }
        Ok(())
    }
}

/// One resource's references, read once and then watched.
#[derive(Default)]
pub struct Followed(Option<Box<(Vec<Reference>, Reading<Outcome>)>>);

type Outcome = Result<Referenced, ReferenceError>;

impl Followed {
    /// Reads them again if they may have changed: once a `period`, where they cannot be watched.
    pub async fn follow(
        &mut self,
        host: &Host,
        namespace: &str,
        references: Vec<Reference>,
        period: Duration,
        waker: &Waker,
    ) -> Result<&Referenced, String> {
        let was_unreachable = self.is_unreachable();
        let reading = match self.0.take() {
            Some(known) if known.0 == references && !was_unreachable && known.1.is_current(period) => known,
            _outdated => {
                let objects = references.iter().map(|it| (it.resource(), it.name(namespace))).collect();
                let read = Referenced::read(&host.client, namespace, &references);
                let reading = host.informers.changes.read(objects, waker, read).await;
                Box::new((references, reading))
            }
        };
        self.0.insert(reading).1.value.as_ref().map_err(ToString::to_string)
    }

    /// If so, no watch will say when to try again.
    pub fn is_unreachable(&self) -> bool {
        self.0.as_ref().is_some_and(|read| matches!(read.1.value, Err(ReferenceError::Unreachable(..))))
    }
}
