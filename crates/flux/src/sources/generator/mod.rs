//! Stands in for Flux's source-watcher while a working tree is tried. The ExternalArtifacts of an ArtifactGenerator are
//! only posted on the board, and never written to a cluster.

mod controller;
mod spec;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use opwright_cluster::{Name, Resource, lock};
use opwright_manifest::ObjectId;
use serde_json::{Value as Json, json};

pub use self::controller::start;
use self::spec::{Generator, Output};
use super::spec::Fetched;
use super::{Artifact, SourceKind, SourceRef, SourceState, Sources};
use crate::subject::{Content, Subject};

pub const GROUP: &str = "source.extensions.fluxcd.io";
pub const KIND: &str = "ArtifactGenerator";
const API_VERSION: &str = "source.extensions.fluxcd.io/v1beta1";
const FAILED: &str = "BuildFailed";

#[derive(Default)]
pub(super) struct Generators {
    /// Those that a preview has met.
    assumed: Mutex<BTreeMap<Name, Result<Arc<Generator>, String>>>,
    runs: Mutex<BTreeMap<Name, Run>>,
}

/// What a generator has last posted.
#[derive(Default)]
struct Run {
    outputs: Vec<String>,
    fault: Option<String>,
}

/// As in Flux, the artifacts before the first fault are made, and the others are not.
#[derive(Default)]
struct Made {
    artifacts: BTreeMap<String, Arc<Artifact>>,
    fault: Option<String>,
}

impl Made {
    fn nothing(fault: String) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }
}

pub fn is_generator(object: &Json) -> bool {
    ObjectId::of(object).is(GROUP, KIND)
}

fn output_of(generator: &Name, name: &str) -> SourceRef {
    SourceRef { kind: SourceKind::ExternalArtifact, name: Name::new(&generator.namespace, name) }
}

impl Sources {
    /// Takes this for a generator's present state.
    pub fn assume_generator(&self, object: &Json) {
        let name = Name::of(object);
        self.withdraw_outputs(&name);
        lock(&self.generators.assumed).insert(name, Content::of(object).spec().map(Arc::new));
    }

    /// The assumed generators that may make the artifact, the repository's before the cluster's. One whose spec cannot
    /// be read is among them.
    fn makers_of(&self, artifact: &Name) -> Vec<(Name, Result<Arc<Generator>, String>)> {
        let assumed = lock(&self.generators.assumed);
        let near = assumed.iter().filter(|(name, _)| name.namespace == artifact.namespace);
        let makers = near.filter(|(_, spec)| spec.as_ref().ok().is_none_or(|spec| spec.may_make(&artifact.name)));
        let mut makers = Vec::from_iter(makers.map(|(name, spec)| (name.clone(), spec.clone())));
        let resource = Resource::built_in(API_VERSION, KIND, true);
        makers.sort_by_cached_key(|(name, _)| self.objects.written(&resource.id(name)).is_none());
        makers
    }

    /// The sources that an ExternalArtifact is made from; none if no generator may make it.
    pub(super) fn inputs_of_generated(&self, artifact: &Name) -> Option<Vec<SourceRef>> {
        let makers = self.makers_of(artifact).into_iter();
        makers
            .map(|(name, spec)| spec.and_then(|it| it.inputs(&name)).unwrap_or_default())
            .reduce(|a, b| [a, b].concat())
    }

    /// Runs each generator that may make the ExternalArtifact, unless it has run.
    pub(super) async fn fetch_generated(self: &Arc<Self>, source: &SourceRef) -> Result<Arc<Artifact>, String> {
        let mut fault = None;
        for (name, spec) in self.makers_of(&source.name) {
            if !lock(&self.generators.runs).contains_key(&name) {
                let made = async {
                    let (spec, mut inputs) = (spec.clone()?, Vec::new());
                    for input in spec.inputs(&name)? {
                        let artifact = Box::pin(self.fetch_now(&input)).await?;
                        inputs.push(artifact.ok_or_else(|| format!("{input} has no artifact"))?);
                    }
                    Ok(self.generate(spec, inputs).await)
                };
                self.post_outputs(&name, spec.as_deref().ok(), made.await.unwrap_or_else(Made::nothing));
            }
            if let SourceState::Ready(artifact) = self.state(source) {
                return Ok(artifact);
            }
            fault = fault.or(lock(&self.generators.runs).get(&name).and_then(|run| run.fault.clone()));
        }
        Err(format!("{source}: {}", fault.unwrap_or_else(|| format!("no {KIND} makes it"))))
    }

    async fn generate(self: &Arc<Self>, spec: Arc<Generator>, inputs: Vec<Arc<Artifact>>) -> Made {
        let sources = self.clone();
        let generate = move || {
            let mut artifacts = BTreeMap::new();
            let fault = sources.generate_into(&mut artifacts, &spec, &inputs).err();
            Made { artifacts, fault }
        };
        tokio::task::spawn_blocking(generate).await.unwrap_or_else(|error| Made::nothing(error.to_string()))
    }

    /// Blocks.
    fn generate_into(
        &self,
        artifacts: &mut BTreeMap<String, Arc<Artifact>>,
        spec: &Generator,
        inputs: &[Arc<Artifact>],
    ) -> Result<(), String> {
        let scratch = self.scratch();
        let trees: Result<Vec<_>, _> = inputs.iter().map(|input| input.unpack(&scratch)).collect();
        let trees = trees.map_err(|error| error.to_string())?;
        let make = |output: &Output| -> Result<_, String> {
            let tree = spec.assemble(output, &trees, &scratch)?;
            let (blob, _) = self.storage.keep_tree(tree).map_err(|error| error.to_string())?;
            let revision = match &output.revision {
                Some(alias) => inputs[spec.locate(alias)?.0].revision.clone(),
                None => format!("latest@{}", blob.digest),
            };
            Ok(Artifact::new(revision, "latest.tar.gz", blob))
        };
        for output in spec.outputs(&trees)? {
            let artifact = make(&output).map_err(|cause| format!("the artifact {}: {cause}", output.name))?;
            artifacts.insert(output.name, artifact);
        }
        Ok(())
    }

    /// After a fault, each artifact that is known of and was not made tells why.
    fn post_outputs(&self, generator: &Name, spec: Option<&Generator>, Made { artifacts, fault }: Made) {
        let fault = fault.map(|fault| format!("{KIND} '{generator}': {fault}"));
        let earlier = lock(&self.generators.runs).remove(generator).unwrap_or_default().outputs;
        let mut states = BTreeMap::new();
        if let Some(message) = fault.clone() {
            let state = SourceState::NotReady { reason: FAILED, message, is_lost: false };
            let known = earlier.iter().chain(spec.into_iter().flat_map(Generator::fixed_names));
            states.extend(known.map(|name| (name.clone(), (state.clone(), None))));
        }
        for (name, artifact) in artifacts {
            let fetched = Fetched::new(artifact.clone(), String::new(), Vec::new());
            states.insert(name, (SourceState::Ready(artifact), Some(fetched)));
        }
        earlier
            .iter()
            .filter(|name| !states.contains_key(*name))
            .for_each(|name| self.withdraw_output(generator, name));
        let outputs = states.keys().cloned().collect();
        for (name, (state, fetched)) in states {
            let (source, object) = (output_of(generator, &name), json!({"spec": {}}));
            let subject = Arc::new(Subject::new(&object, Content::of(&object)));
            lock(&self.assumed).insert(source.clone(), subject.clone());
            self.board.post(&source, &subject, state, fetched.as_ref());
        }
        lock(&self.generators.runs).insert(generator.clone(), Run { outputs, fault });
    }

    fn withdraw_outputs(&self, generator: &Name) {
        let run = lock(&self.generators.runs).remove(generator).unwrap_or_default();
        run.outputs.iter().for_each(|name| self.withdraw_output(generator, name));
    }

    /// It stays if it has moved to another generator.
    fn withdraw_output(&self, generator: &Name, name: &String) {
        let has_it = |(other, run): (&Name, &Run)| other.namespace == generator.namespace && run.outputs.contains(name);
        if !lock(&self.generators.runs).iter().any(has_it) {
            let source = output_of(generator, name);
            lock(&self.assumed).remove(&source);
            self.board.withdraw(&source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn an_artifact_goes_with_the_last_generator_that_makes_it() {
        let sources = Sources::for_preview(None, &Settings::default()).unwrap();
        let artifact = Artifact::new("1".into(), "a", sources.storage.keep(|_| Ok(())).unwrap());
        let [old, new] = ["old", "new"].map(|name| Name::new("fleet", name));
        for generator in [&old, &new] {
            let artifacts = [("apps".to_owned(), artifact.clone())].into();
            sources.post_outputs(generator, None, Made { artifacts, fault: None });
        }
        sources.post_outputs(&old, None, Made::default());
        assert_eq!(sources.state(&output_of(&new, "apps")), SourceState::Ready(artifact));
        sources.withdraw_outputs(&new);
        assert_eq!(sources.state(&output_of(&new, "apps")), SourceState::Absent);
    }
}
