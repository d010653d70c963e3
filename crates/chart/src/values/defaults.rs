//! A chart's `values.yaml`, parsed once. Templates change their values, so each render thaws a copy.

use opwright_template::{List, Map, Str, Value};
use opwright_yaml::{FromYaml, Key, Scalar, Span};
use serde::{Serialize, Serializer};

use super::file::{documents_differ_in_helm_4, for_each_document};
use crate::fields::decode;
use crate::{Error, HelmVersion, Json};

#[derive(Default, Serialize)]
pub(crate) struct Defaults {
    first_document: Frozen,
    /// All documents merged, for the few files that Helm 4 reads differently. Only Helm 4 sees their mistakes.
    #[serde(serialize_with = "serialize_if_valid")]
    for_helm_4: Option<Result<Frozen, Error>>,
    count: usize,
}

#[derive(Default, Serialize)]
#[serde(untagged)]
enum Frozen {
    #[default]
    Nil,
    Bool(bool),
    /// Helm reads every number as a float.
    Float(f64),
    Str(#[serde(serialize_with = "serialize_text")] Str),
    List(Box<[Frozen]>),
    /// Sorted by key.
    Map(#[serde(serialize_with = "serialize_entries")] Box<[(Str, Frozen)]>),
}

impl Defaults {
    pub fn read(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let text = decode(file, bytes)?;
        let read_as = |helm| {
            let mut merged = Frozen::Nil;
            for_each_document(file, &text, helm, |map| merged = std::mem::take(&mut merged).overlaid(map.build()))?;
            Ok(merged)
        };
        let first_document: Result<_, Error> = read_as(HelmVersion::V3);
        let first_document = first_document?;
        let for_helm_4 = documents_differ_in_helm_4(&text).then(|| read_as(HelmVersion::V4));
        let count = first_document.count().max(for_helm_4.iter().flatten().map(Frozen::count).sum());
        Ok(Self { first_document, for_helm_4, count })
    }

    /// How many scalars, lists and maps there are.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn thaw(&self, helm: HelmVersion) -> Result<Map, Error> {
        let frozen = match (&self.for_helm_4, helm) {
            (Some(all_documents), HelmVersion::V4) => all_documents.as_ref().map_err(Error::clone)?,
            _ => &self.first_document,
        };
        Ok(frozen.thaw().as_map().cloned().unwrap_or_default())
    }

    pub fn to_json(&self) -> Json {
        serde_json::json!(self.first_document)
    }

    /// Whether a key or a string passes the test.
    pub fn any_text(&self, test: &dyn Fn(&[u8]) -> bool) -> bool {
        self.for_helm_4.iter().flatten().chain([&self.first_document]).any(|frozen| frozen.any_text(test))
    }
}

impl Frozen {
    fn thaw(&self) -> Value {
        match self {
            Self::Nil => Value::Nil,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Float(number) => Value::Float(*number),
            Self::Str(text) => Value::Str(text.clone()),
            Self::List(items) => List::new(items.iter().map(Self::thaw).collect()).into(),
            Self::Map(entries) => {
                Map::from_entries(entries.iter().map(|(key, value)| (key.clone(), value.thaw())).collect()).into()
            }
        }
    }

    /// Maps merge key by key, and anything else in `later` replaces what was there.
    fn overlaid(self, later: Self) -> Self {
        match (self, later) {
            (Self::Map(earlier), Self::Map(later)) => {
                Self::sorted_map(earlier.into_iter().chain(later).collect(), Self::overlaid)
            }
            (_, later) => later,
        }
    }

    /// `combine` gets the earlier and the later value of a repeated key.
    fn sorted_map(mut entries: Vec<(Str, Self)>, combine: fn(Self, Self) -> Self) -> Self {
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        entries.dedup_by(|later, earlier| {
            let is_repeat = later.0 == earlier.0;
            if is_repeat {
                earlier.1 = combine(std::mem::take(&mut earlier.1), std::mem::take(&mut later.1));
            }
            is_repeat
        });
        Self::Map(entries.into())
    }

    fn count(&self) -> usize {
        1 + match self {
            Self::List(items) => items.iter().map(Self::count).sum(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.count()).sum(),
            _ => 0,
        }
    }

    fn any_text(&self, test: &dyn Fn(&[u8]) -> bool) -> bool {
        match self {
            Self::Str(text) => test(text),
            Self::List(items) => items.iter().any(|item| item.any_text(test)),
            Self::Map(entries) => entries.iter().any(|(key, value)| test(key) || value.any_text(test)),
            _ => false,
        }
    }
}

impl FromYaml for Frozen {
    fn scalar(scalar: Scalar<'_>, _: Span) -> Self {
        match scalar {
            Scalar::Null => Self::Nil,
            Scalar::Bool(flag) => Self::Bool(flag),
            Scalar::Int(number) => Self::Float(number as f64),
            Scalar::Uint(number) => Self::Float(number as f64),
            Scalar::Float(number) => Self::Float(number),
            Scalar::Str(text) => Self::Str(text.as_ref().into()),
        }
    }

    fn list(items: Vec<Self>, _: Span) -> Self {
        Self::List(items.into())
    }

    fn map(entries: Vec<(Key<'_>, Self)>, _: Span) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.text.as_ref().into(), value));
        Self::sorted_map(entries.collect(), |_, later| later)
    }
}

fn serialize_text<S: Serializer>(text: &Str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&text.to_string_lossy())
}

fn serialize_entries<S: Serializer>(entries: &[(Str, Frozen)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, value)| (key.to_string_lossy(), value)))
}

fn serialize_if_valid<S: Serializer>(read: &Option<Result<Frozen, Error>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(read.iter().flatten())
}
