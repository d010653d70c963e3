//! What the source kinds have in common, and what each must supply.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::Name;
use opwright_source::{Error, Fault};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::work::Work;
use super::{Artifact, SourceKind, SourceRef, Sources};
use crate::interval;

pub(super) const FETCH_FAILED: &str = "FetchFailed";
pub(super) const BUILD_FAILED: &str = "BuildFailed";
pub(super) const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";
pub(super) const STORAGE_FAILED: &str = "StorageOperationFailed";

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

    /// Why there is no use in waiting for the inputs.
    fn check_inputs(&self, _sources: &Sources, _name: &Name) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs on a thread of its own.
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

#[derive(Clone)]
pub(super) struct Fetched {
    pub artifact: Arc<Artifact>,
    pub reason: &'static str,
    pub message: String,
    pub metadata: BTreeMap<String, String>,
    /// Fields of the status; null removes one.
    pub observed: Vec<(&'static str, Json)>,
}

impl Fetched {
    pub fn new(artifact: Arc<Artifact>, observed: Vec<(&'static str, Json)>) -> Self {
        let message = format!("stored artifact for revision '{}'", artifact.revision);
        Self { artifact, reason: "Succeeded", message, metadata: BTreeMap::new(), observed }
    }
}

pub(super) struct Failure {
    /// The condition that tells of it.
    pub condition: &'static str,
    pub reason: &'static str,
    pub message: String,
    /// Whether trying again is no use until something changes.
    pub stalls: bool,
}

impl Failure {
    pub fn new(condition: &'static str, reason: &'static str, message: impl Display) -> Self {
        Self { condition, reason, message: message.to_string(), stalls: false }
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
            Fault::Login => Self::new(FETCH_FAILED, "AuthenticationFailed", error),
            _ => Self::new(FETCH_FAILED, reason, error),
        }
    }

    pub fn of_archiving(error: Error) -> Self {
        Self::new(STORAGE_FAILED, "ArchiveOperationFailed", error)
    }
}
