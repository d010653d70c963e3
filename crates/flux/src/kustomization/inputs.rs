//! What a build needs from the cluster: variables, and the keys that decrypt.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_cluster::{Detail, Name, Reading, Resource, Waker};
use opwright_engine::Host;
use opwright_engine::values_from::Kind;
use opwright_manifest::{Fingerprint, Secrets, text};
use serde_json::Value as Json;

use super::spec::Spec;
use super::{Halt, POLL};
use crate::Settings;
use crate::variables::is_variable_name;

#[derive(Default)]
pub struct Inputs {
    pub variables: BTreeMap<String, String>,
    /// The entries of the Secret for decryption.
    pub keys: BTreeMap<String, Vec<u8>>,
    /// The variables that came from Secrets.
    pub secrets: Secrets,
    /// An object with variables is not known, as happens without a cluster. What it may have held is left unfilled.
    pub is_partial: bool,
}

/// A Secret or ConfigMap that a spec names.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub kind: Kind,
    pub name: Name,
    pub is_optional: bool,
    pub holds_keys: bool,
}

impl Wanted {
    /// `default_keys` is the Secret for a spec that asks for decryption and names none.
    pub fn all(spec: &Spec, own: &Name, default_keys: Option<Name>) -> Vec<Self> {
        let beside = |name: &str| Name::new(&own.namespace, name);
        let references = spec.post_build.iter().flat_map(|post_build| &post_build.substitute_from);
        let variables = references.map(|it| Self {
            kind: it.kind,
            name: beside(&it.name),
            is_optional: it.optional,
            holds_keys: false,
        });
        let keys =
            spec.decryption.as_ref().and_then(|it| it.secret_ref.as_ref().map(|it| beside(&it.name)).or(default_keys));
        variables
            .chain(keys.map(|name| Self { kind: Kind::Secret, name, is_optional: false, holds_keys: true }))
            .collect()
    }

    pub fn resource(&self) -> Arc<Resource> {
        Arc::new(Resource::built_in("v1", &format!("{:?}", self.kind), true))
    }

    pub fn unread(&self, error: opwright_cluster::Error) -> String {
        format!("{}: cannot read {:?} {}: {error}", self.field(), self.kind, self.name)
    }

    fn field(&self) -> &'static str {
        if self.holds_keys { "spec.decryption" } else { "spec.postBuild.substituteFrom" }
    }
}

impl Inputs {
    /// `found` has each wanted object, or its absence. Later variables win, and those of the spec come last.
    pub fn of(spec: &Spec, found: &[(&Wanted, Option<Json>)], settings: &Settings) -> Result<Self, String> {
        let mut inputs = Self::default();
        for (wanted, object) in found {
            match object {
                Some(object) => inputs.add(wanted, object)?,
                None if wanted.is_optional || (wanted.holds_keys && settings.working_tree.is_some()) => {}
                None => return Err(format!("{}: {:?} {} does not exist", wanted.field(), wanted.kind, wanted.name)),
            }
        }
        for (name, value) in spec.post_build.iter().flat_map(|post_build| &post_build.substitute) {
            inputs.set(name, value).map_err(|cause| format!("spec.postBuild.substitute: {cause}"))?;
        }
        match &settings.working_tree {
            Some(tree) if tree.decrypts => {
                drop(inputs.keys.insert("SOPS_AGE_KEY_FILE.agekey".into(), tree.age_keys.clone()))
            }
            Some(_) => inputs.keys.clear(),
            None => {}
        }
        Ok(inputs)
    }

    fn add(&mut self, wanted: &Wanted, object: &Json) -> Result<(), String> {
        let fault = |cause| format!("{}: {:?} {}: {cause}", wanted.field(), wanted.kind, wanted.name);
        let is_secret = wanted.kind == Kind::Secret;
        for (key, stored) in object["data"].as_object().into_iter().flatten() {
            let stored = text(stored);
            let bytes = if is_secret { BASE64_STANDARD.decode(stored).unwrap_or_default() } else { stored.into() };
            if wanted.holds_keys {
                self.keys.insert(key.clone(), bytes);
                continue;
            }
            let value = String::from_utf8(bytes).map_err(|_| fault(format!("its key {key} is not UTF-8 text")))?;
            self.set(key, &value).map_err(fault)?;
            if is_secret {
                self.secrets.add(&self.variables[key]);
            }
        }
        Ok(())
    }

    /// A value loses its line breaks, so that it cannot add fields or documents to the YAML that it is put into.
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if !is_variable_name(name) {
            return Err(format!(
                "{name:?} cannot be a variable, whose name has letters, digits and _, and no digit first"
            ));
        }
        self.variables.insert(name.to_owned(), value.replace(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'], ""));
        Ok(())
    }

    pub fn digest(&self) -> Fingerprint {
        Fingerprint::of(&(&self.variables, &self.keys))
    }
}

/// One Kustomization's inputs, read once for each generation and then watched.
#[derive(Default)]
pub struct Followed(Option<(i64, Reading<Outcome>)>);

type Outcome = Result<Arc<Inputs>, Halt>;

impl Followed {
    pub async fn follow(
        &mut self,
        (host, settings): (&Host, &Settings),
        (spec, generation): (&Spec, i64),
        wanted: &[Wanted],
        waker: &Waker,
    ) -> Outcome {
        let is_current = |(read_for, reading): &&(i64, Reading<Outcome>)| {
            *read_for == generation && reading.is_current(POLL) && !matches!(reading.value, Err(Halt::Retry(..)))
        };
        if let Some((_, reading)) = self.0.as_ref().filter(is_current) {
            return reading.value.clone();
        }
        let objects = wanted.iter().map(|wanted| (wanted.resource(), wanted.name.clone())).collect();
        let reading = host.informers.changes.read(objects, waker, read(host, settings, spec, wanted)).await;
        self.0.insert((generation, reading)).1.value.clone()
    }
}

async fn read(host: &Host, settings: &Settings, spec: &Spec, all: &[Wanted]) -> Outcome {
    let mut found = Vec::new();
    for wanted in all {
        let object = host.client.get(&wanted.resource(), &wanted.name, Detail::Full).await;
        found.push((wanted, object.map_err(|error| Halt::Retry(super::BUILD_FAILED, wanted.unread(error)))?));
    }
    Inputs::of(spec, &found, settings).map(Arc::new).map_err(|cause| Halt::Fail(super::BUILD_FAILED, cause))
}
