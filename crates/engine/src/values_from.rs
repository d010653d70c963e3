//! Values from Secrets and ConfigMaps in the resource's namespace.

use std::sync::Arc;
use std::sync::LazyLock;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_chart::{Assignment, PathStep, SetKind};
use opwright_cluster::{Client, Detail, Name, Reading, Resource, Waker};
use opwright_manifest::VALUES_SOURCE;
use opwright_manifest::{Fingerprint, ObjectId, Secrets, overlay};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::Host;
use crate::annotations::VALUES_FROM;

const MOST_REFERENCES: usize = 32;
/// Of all the texts that one resource refers to. Many references can name one large object.
const MOST_BYTES: usize = 16 << 20;
/// At target paths. A text can hold further assignments, and each index can make a list of that length.
const MOST_ASSIGNMENTS: usize = 1000;
const LARGEST_SUM_OF_INDEXES: usize = 65_536;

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
    bytes: usize,
    assignments: usize,
    sum_of_indexes: usize,
}

/// What one reference holds.
pub enum Part {
    File(Map<String, Json>),
    Single(SingleValue),
}

/// The text of a reference that has a target path.
pub struct SingleValue {
    path: String,
    /// The first is to the target path. As with `helm --set`, the text may go on with others after a comma.
    pub assignments: Vec<Assignment>,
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

    /// Changes whenever what they give does.
    pub fn digest(&self) -> Fingerprint {
        let mut values = self.files();
        let outcome = self.set_single_values(&mut values);
        Fingerprint::of(&(values, outcome))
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

    /// The same, where `written` objects, in the form that the API server stores, take the place of the cluster's.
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
                Some(object) => Ok(Some(object.clone())),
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
        self.bytes += bytes.len();
        if self.bytes > MOST_BYTES {
            return Err(format!("with it, the references hold more than {} MiB", MOST_BYTES >> 20));
        }
        let values = match &reference.target_path {
            Some(path) => {
                let value = String::from_utf8(bytes).map_err(|_| format!("its key {key} is not UTF-8 text"))?;
                let single = SingleValue::read(path, &value, reference.is_typed)?;
                self.count(&single.assignments)?;
                // The chart gets the text without its quotes and escapes.
                let assigned = single.assignments.iter().map(|assignment| assignment.value.clone());
                let forms = assigned.chain([value.into()]).collect();
                self.parts.push(Part::Single(single));
                forms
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

    fn count(&mut self, assignments: &[Assignment]) -> Result<(), String> {
        let steps = assignments.iter().flat_map(|assignment| &assignment.path);
        self.sum_of_indexes +=
            steps.map(|step| if let PathStep::Index(index) = step { *index } else { 0 }).sum::<usize>();
        self.assignments += assignments.len();
        if self.assignments > MOST_ASSIGNMENTS {
            return Err(format!("with it, the references make more than {MOST_ASSIGNMENTS} assignments"));
        }
        if self.sum_of_indexes > LARGEST_SUM_OF_INDEXES {
            return Err(format!("with it, the references' indexes add up to more than {LARGEST_SUM_OF_INDEXES}"));
        }
        Ok(())
    }

    /// Sets the values that have a target path.
    pub fn set_single_values(&self, values: &mut Map<String, Json>) -> Result<(), String> {
        for part in &self.parts {
            if let Part::Single(single) = part {
                single.assignments.iter().try_for_each(|it| it.apply(values)).map_err(|_| single.refusal())?;
            }
        }
        Ok(())
    }
}

impl SingleValue {
    fn read(path: &str, value: &str, is_typed: bool) -> Result<Self, String> {
        const QUOTES: [char; 2] = ['"', '\''];
        let is_quoted = QUOTES.iter().any(|quote| value.starts_with(*quote) && value.ends_with(*quote));
        let unquoted = is_quoted.then(|| value.trim_matches(QUOTES));
        let (text, kind) = match (is_typed, unquoted) {
            (true, Some(unquoted)) => (unquoted.to_owned(), SetKind::String),
            (true, None) => (value.to_owned(), SetKind::Typed),
            // Escaped, so that commas and braces in a password stay text.
            (false, _) => (value.chars().flat_map(|character| ['\\', character]).collect(), SetKind::String),
        };
        let text = format!("{path}={text}");
        match opwright_chart::assignments(&text, kind).take(MOST_ASSIGNMENTS + 1).collect() {
            Ok(assignments) if !path.is_empty() && !path.contains(['=', ',']) => {
                Ok(Self { path: path.to_owned(), assignments })
            }
            _ => Err(refusal(path)),
        }
    }

    /// The message for an assignment that fails. It holds nothing of the text.
    pub fn refusal(&self) -> String {
        refusal(&self.path)
    }
}

fn refusal(path: &str) -> String {
    format!("cannot set a referenced value at the targetPath {path:?}")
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
        // Most resources have none, and each would hold an empty reading.
        static NOTHING: LazyLock<Referenced> = LazyLock::new(Referenced::default);
        if references.is_empty() {
            self.0 = None;
            return Ok(&NOTHING);
        }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Refers to one Secret with this text, again and again.
    fn referenced(path: Option<&str>, text: &str, times: usize) -> Result<Referenced, String> {
        let reference = Reference::deserialize(json!({"kind": "Secret", "name": "a", "targetPath": path})).unwrap();
        let reference = Reference { is_typed: true, is_label_waived: true, ..reference };
        let (secret, mut referenced) =
            (json!({"data": {"values.yaml": BASE64_STANDARD.encode(text)}}), Referenced::default());
        (0..times).try_for_each(|_| referenced.add(&reference, Some(&secret))).map(|()| referenced)
    }

    #[test]
    fn a_secret_is_masked_as_the_chart_gets_it() {
        for text in ["'hunter22'", "{hunter22,b}", "a,b=hunter22", r"hunter\22"] {
            assert_eq!(referenced(Some("a"), text, 1).unwrap().secrets.mask("is hunter22"), "is REDACTED", "{text}");
        }
    }

    #[test]
    fn references_cannot_fill_the_memory() {
        let cause = |path, text: &str, times| referenced(path, text, times).err().unwrap();
        assert!(cause(Some("a"), "x,b[65536]=1,c[65536]=1", 1).contains("add up to more than 65536"));
        assert!(cause(Some("a[40000]"), "x", 2).contains("add up to more than 65536"));
        assert!(cause(Some("a"), "x,b=1", 501).contains("more than 1000 assignments"));
        assert!(cause(None, &"#".repeat(1 << 20), 17).contains("more than 16 MiB"));
    }
}
