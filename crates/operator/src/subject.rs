//! What is remembered of a watched resource.

use std::time::Duration;

use opwright_cluster::{Client, Name, Resource};
use opwright_engine::Conditions;
use opwright_engine::annotations::SDK_PREFIXES;
use opwright_manifest::{Fingerprint, text};
use opwright_release::{Published, Target};
use opwright_watches::Watch;
use serde_json::Value as Json;

use crate::{annotations, own_status};

pub(crate) type Subject = opwright_engine::Subject<Content>;

#[derive(PartialEq)]
pub(crate) struct Content {
    /// As JSON text, which takes a fraction of the memory of a tree.
    pub spec: Box<str>,
    /// For the `first` of a roll-out.
    labels: Box<[(Box<str>, Box<str>)]>,
    pub conditions: Conditions,
    pub observed_generation: Option<i64>,
    /// Of the notes and manifest in its status.
    pub published: Option<Fingerprint>,
    /// The fields of its status that a status template answers for, as JSON text.
    pub own_status: Box<str>,
}

impl Content {
    pub fn of(object: &Json) -> Self {
        let (status, conditions) = (&object["status"], Conditions::of(object));
        let notes = conditions.get("Deployed").map_or("", |deployed| &deployed.message);
        let manifest = status["deployedRelease"]["manifest"].as_str();
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        Self {
            labels: labels.map(|(key, value)| (key.as_str().into(), text(value).into())).collect(),
            spec: object["spec"].to_string().into(),
            observed_generation: status["observedGeneration"].as_i64(),
            published: manifest.map(|manifest| Published::fingerprint(notes, manifest)),
            own_status: own_status::fields_of(status),
            conditions,
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(known, _)| **known == *key).map(|(_, value)| &**value)
    }

    pub fn read_spec(&self) -> Json {
        serde_json::from_str(&self.spec).unwrap_or(Json::Bool(false))
    }
}

impl opwright_engine::Content for Content {
    const ANNOTATION_PREFIXES: &[&str] = SDK_PREFIXES;

    fn conditions(&self) -> Conditions {
        self.conditions.clone()
    }
}

/// None where the status does not tell. A resource that was restored counts its generations from 1 again.
pub(crate) fn is_generation_deployed(subject: &Subject) -> Option<bool> {
    let deployed = subject.conditions.get("Deployed")?.observed_generation?;
    (deployed <= subject.generation).then_some(deployed == subject.generation)
}

pub(crate) fn subject_of(object: &Json) -> Subject {
    Subject::new(object, Content::of(object))
}

/// The operator's own settings, as far as they bear on a release.
pub(crate) struct Defaults<'a> {
    pub client: &'a Client,
    /// Where the release of a cluster-scoped resource lives.
    pub namespace: &'a str,
    pub period: Duration,
    pub max_history: usize,
}

/// The resource's release, with notices about its annotations.
pub(crate) fn target_of(
    subject: &Subject,
    name: &Name,
    watch: &Watch,
    resource: &Resource,
    defaults: Defaults,
) -> (Target, Vec<String>) {
    let (options, notices) = annotations::read(subject, watch, defaults.period);
    let namespace = if name.namespace.is_empty() { defaults.namespace } else { &name.namespace };
    let target = Target {
        release: Name::new(namespace, &name.name),
        storage_namespace: namespace.to_owned(),
        owner: subject.owner(name, resource),
        client: defaults.client.clone(),
        chart_name: Some(watch.chart.name().to_owned()),
        max_history: defaults.max_history,
        rules: watch.rules.clone(),
        options,
    };
    (target, notices)
}
