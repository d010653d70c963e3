//! What the source kinds have in common, and what each must supply.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::Name;
use opwright_source::{Error, Fault, Tree};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::work::Work;
use super::{Artifact, SourceKind, SourceRef, Sources};
use crate::interval;
use crate::subject::Subject;

pub(super) const FETCH_FAILED: &str = "FetchFailed";
pub(super) const BUILD_FAILED: &str = "BuildFailed";
pub(super) const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";
/// Unlike the others, it tells of a failure by being false.
pub(super) const SOURCE_VERIFIED: &str = "SourceVerified";
pub(super) const STORAGE_FAILED: &str = "StorageOperationFailed";

const MOST_NAMED: usize = 5;
const MINUTE: Duration = Duration::from_secs(60);
/// `suspend` is read with the metadata, and `accessFrom` for each user. The last has no effect in Flux either.
const PASSED_OVER: [&str; 3] = ["suspend", "accessFrom", "gitImplementation"];

pub(super) trait Spec: DeserializeOwned + Send + Sync + 'static {
    const KIND: SourceKind;

    fn common(&self) -> &Common;

    /// Whether the object only holds settings for others.
    fn is_static(&self) -> bool {
        false
    }

    /// The sources whose changes call for another fetch.
    fn inputs(&self, _namespace: &str) -> Vec<SourceRef> {
        Vec::new()
    }

    /// Why there is no use in fetching, or in waiting for the inputs.
    fn check(&self, _sources: &Sources, _name: &Name) -> Result<(), Failure> {
        Ok(())
    }

    /// The URL of a source that follows a Git branch.
    fn followed_url(&self) -> Option<&str> {
        None
    }

    /// Makes the files of its artifact from all those of a working tree.
    fn shape(&self, tree: Tree, _work: &Work) -> Result<Tree, Failure> {
        Ok(tree)
    }

    /// Runs on a thread of its own. [`Work::fetch`] alone calls it.
    fn fetch(&self, work: &Work) -> Result<Fetched, Failure>;
}

#[derive(Default, Deserialize)]
pub(super) struct Common {
    interval: Option<String>,
    timeout: Option<String>,
    provider: Option<String>,
    /// Whatever no field of ours takes, be it from a newer CRD than we know.
    #[serde(flatten)]
    other: Map<String, Json>,
}

impl Common {
    pub fn interval(&self) -> Result<Duration, Failure> {
        interval::duration("spec.interval", self.interval.as_deref(), MINUTE).map_err(Failure::invalid)
    }

    pub fn timeout(&self) -> Result<Duration, Failure> {
        let timeout = interval::duration("spec.timeout", self.timeout.as_deref(), MINUTE).map_err(Failure::invalid)?;
        Ok(if timeout.is_zero() { MINUTE } else { timeout })
    }

    /// Refuses fields that we would otherwise ignore.
    pub fn check(&self) -> Result<(), Failure> {
        let provider = self.provider.iter().filter(|name| !matches!(name.as_str(), "" | "generic"));
        let others = self.other.iter().filter(|(key, value)| !PASSED_OVER.contains(&key.as_str()) && **value != "");
        let fields =
            others.map(|(key, _)| format!("spec.{key}")).chain(provider.map(|name| format!("spec.provider: {name}")));
        match fields.collect::<Vec<_>>().join(", ").as_str() {
            "" => self.interval().map(drop),
            fields => Err(Failure::unsupported(fields)),
        }
    }
}

/// A reference to an object in the same namespace.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Clone, PartialEq)]
pub(super) struct Fetched {
    pub artifact: Arc<Artifact>,
    pub details: Details,
}

/// Part of a stored format.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Details {
    /// The digest of what the artifact was made from, beyond the spec. It holds no credential.
    pub origin: String,
    pub reason: String,
    pub message: String,
    pub metadata: BTreeMap<String, String>,
    /// Whether a signature of the artifact was verified.
    pub is_verified: bool,
    /// Fields of the status; null removes one.
    pub observed: Vec<(String, Json)>,
}

impl Fetched {
    pub fn new(artifact: Arc<Artifact>, origin: String, observed: Vec<(&str, Json)>) -> Self {
        let links = naming_links("symbolic links", artifact.links.paths());
        let message = format!("stored artifact for revision '{}'{links}", artifact.revision);
        let observed = observed.into_iter().map(|(field, value)| (field.to_owned(), value)).collect();
        let details = Details {
            origin,
            reason: "Succeeded".into(),
            message,
            metadata: BTreeMap::new(),
            is_verified: false,
            observed,
        };
        Self { artifact, details }
    }

    /// Whether the source asks for a signature that this artifact has not been checked for.
    pub fn lacks_verification(&self, subject: &Subject) -> bool {
        !self.details.is_verified && subject.spec::<Json>().is_ok_and(|spec| !spec["verify"].is_null())
    }

    pub fn observed(&self, field: &str) -> &Json {
        self.details.observed.iter().find(|(known, _)| known == field).map_or(&Json::Null, |(_, value)| value)
    }

    /// Changes a field that it has.
    pub fn observing(mut self, field: &str, value: Json) -> Self {
        if let Some((_, known)) = self.details.observed.iter_mut().find(|(known, _)| known == field) {
            *known = value;
        }
        self
    }
}

/// The end of a message that says which links are left out. It is empty if there are none.
pub(super) fn naming_links<'a>(what: &str, mut paths: impl Iterator<Item = &'a str>) -> String {
    let named = Vec::from_iter(paths.by_ref().take(MOST_NAMED)).join(", ");
    match paths.count() {
        _ if named.is_empty() => named,
        0 => format!(", without the {what} {named}"),
        more => format!(", without the {what} {named} and {more} more"),
    }
}

pub(super) struct Failure {
    /// The condition that tells of it.
    pub condition: &'static str,
    pub reason: &'static str,
    pub message: String,
    /// Whether trying again is no use until something changes.
    pub stalls: bool,
    /// How long the server asks to be left alone.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(condition: &'static str, reason: &'static str, message: impl Display) -> Self {
        Self { condition, reason, message: message.to_string(), stalls: false, retry_after: None }
    }

    pub fn of(condition: &'static str, reason: &'static str, error: Error) -> Self {
        Self { retry_after: error.retry_after, ..Self::new(condition, reason, error) }
    }

    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(FETCH_FAILED, "InvalidSpec", message).stalling()
    }

    pub fn unsupported(what: &str) -> Self {
        Self::new(FETCH_FAILED, "Unsupported", format_args!("Opwright does not implement {what}")).stalling()
    }

    /// `reason` is for faults that have none of their own.
    pub fn of_fetch(reason: &'static str) -> impl Fn(Error) -> Self {
        move |error| match error.fault {
            Fault::Address => Self::new(FETCH_FAILED, "URLInvalid", error).stalling(),
            Fault::Login => Self::of(FETCH_FAILED, "AuthenticationFailed", error),
            _ => Self::of(FETCH_FAILED, reason, error),
        }
    }

    pub fn of_archiving(error: Error) -> Self {
        Self::new(STORAGE_FAILED, "ArchiveOperationFailed", error)
    }
}
