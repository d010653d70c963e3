//! What a resource says about its runs, and which of its changes call for one. No I/O.

use std::time::Duration;

use opwright_engine::Conditions;
use opwright_engine::annotations::{PAUSED, Reader, SDK_PREFIXES, SERVED_BY};
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION, POD_OVERRIDES_FIELD, PodOverrides};
use opwright_watches::AnsibleWatch;
use serde_json::Value as Json;

use crate::reconcile::Kind;
use crate::record;
use crate::settings::HIGHEST_VERBOSITY;

const PERIOD: &str = "ansible.sdk.operatorframework.io/reconcile-period";
const VERBOSITY: &str = "ansible.sdk.operatorframework.io/verbosity";
const ARTIFACTS: &str = "ansible.sdk.operatorframework.io/max-runner-artifacts";
/// What "keep all" comes to.
const MOST_ARTIFACTS: usize = 200;

pub(crate) type Subject = opwright_engine::Subject<Content>;

/// What is remembered of a resource. A run reads the whole of it afresh.
#[derive(PartialEq)]
pub(crate) struct Content {
    /// Changes whenever a change to the resource calls for a run.
    pub inputs: Fingerprint,
    pub conditions: Conditions,
    pub observed_generation: Option<i64>,
}

impl Content {
    pub fn reader_for(watch: &AnsibleWatch) -> fn(&Json) -> Self {
        if watch.watch_annotations { |resource| Self::of(resource, true) } else { |resource| Self::of(resource, false) }
    }

    fn of(resource: &Json, with_annotations: bool) -> Self {
        Self {
            inputs: digest(resource, with_annotations),
            conditions: Conditions::of(resource),
            observed_generation: resource["status"]["observedGeneration"].as_i64(),
        }
    }
}

impl opwright_engine::Content for Content {
    const ANNOTATION_PREFIXES: &[&str] = SDK_PREFIXES;

    fn conditions(&self) -> Conditions {
        self.conditions.clone()
    }
}

/// The resource's annotations, with the defaults of its watch and of the flags.
pub(crate) struct RunOptions {
    pub is_paused: bool,
    /// Zero for no periodic runs.
    pub period: Duration,
    pub verbosity: usize,
    pub artifacts: usize,
    pub notices: Vec<String>,
}

impl RunOptions {
    pub fn of(subject: &Subject, kind: &Kind) -> Self {
        let known = [PAUSED, PERIOD, VERBOSITY, ARTIFACTS, POD_OVERRIDES_ANNOTATION, SERVED_BY, record::ANNOTATION];
        let mut reader = Reader::new(subject, &known);
        let level = |text: &str| text.parse().ok().filter(|level| *level <= HIGHEST_VERBOSITY);
        let artifacts =
            reader.value(ARTIFACTS, "a count", |text| text.parse().ok()).unwrap_or(kind.watch.max_artifacts);
        let period = reader.duration(PERIOD).or(kind.watch.reconcile_period);
        Self {
            is_paused: reader.flag(PAUSED) && !subject.is_deleting,
            period: period.unwrap_or(kind.shared.settings.reconcile_period),
            verbosity: reader.value(VERBOSITY, "a number from 0 to 7", level).unwrap_or(kind.verbosity),
            artifacts: if artifacts == 0 { MOST_ARTIFACTS } else { artifacts.min(MOST_ARTIFACTS) },
            notices: reader.notices,
        }
    }
}

pub(crate) fn overrides(resource: &Json, watch: &AnsibleWatch) -> Result<PodOverrides, String> {
    let field = resource["spec"].get(POD_OVERRIDES_FIELD).filter(|_| watch.spec_has_pod_overrides);
    let annotation = resource["metadata"]["annotations"][POD_OVERRIDES_ANNOTATION].as_str();
    PodOverrides::of_resource(field, annotation).map_err(|error| error.to_string())
}

/// The generation will not do: some kinds have none, and without a status subresource our own writes raise it.
fn digest(resource: &Json, with_annotations: bool) -> Fingerprint {
    let metadata = &resource["metadata"];
    let is_plain = metadata["generation"].is_null();
    let counts = |key: &str| match key {
        record::ANNOTATION | SERVED_BY => false,
        POD_OVERRIDES_ANNOTATION => true,
        _ => with_annotations || is_plain,
    };
    let annotations = fields_where(&metadata["annotations"], counts);
    let labels = is_plain.then_some(&metadata["labels"]);
    Fingerprint::of(&(content(resource), annotations, labels, metadata["deletionTimestamp"].is_string()))
}

/// An object's fields, apart from its type, metadata and status.
pub(crate) fn content(object: &Json) -> Vec<(&String, &Json)> {
    fields_where(object, |key| !["apiVersion", "kind", "metadata", "status"].contains(&key))
}

pub(crate) fn fields_where(map: &Json, keep: impl Fn(&str) -> bool) -> Vec<(&String, &Json)> {
    map.as_object().into_iter().flatten().filter(|(key, _)| keep(key)).collect()
}
