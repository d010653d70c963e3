//! `dependsOn`: who waits for whom.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use opwright_cluster::{Detail, Name, lock};
use opwright_engine::Expression;
use serde_json::{Map, Value as Json};

use super::spec::{Dependency, Spec, namespace_or};
use super::{Controller, Halt};
use crate::subject::Content;

/// For each HelmRelease, those that have looked at it since it last changed.
#[derive(Default)]
pub struct Dependents(Mutex<HashMap<Name, HashSet<Name>>>);

fn name_of(dependency: &Dependency, own: &Name) -> Name {
    Name::new(namespace_or(&dependency.namespace, own), &dependency.name)
}

impl Controller {
    pub(super) fn wake_dependents(&self, of: &Name) {
        let dependents = lock(&self.dependents.0).remove(of);
        dependents.iter().flatten().for_each(|dependent| self.kind.enqueue(dependent));
    }

    pub(super) fn forget_dependent(&self, dependent: &Name) {
        lock(&self.dependents.0).retain(|_, dependents| {
            dependents.remove(dependent);
            !dependents.is_empty()
        });
    }

    pub(super) async fn await_dependencies(&self, own: &Name, spec: &Spec) -> Result<(), Halt> {
        for dependency in &spec.depends_on {
            let name = name_of(dependency, own);
            lock(&self.dependents.0).entry(name.clone()).or_default().insert(own.clone());
            let Err(lack) = self.check_dependency(own, &name, &dependency.ready_expr).await else { continue };
            let message = match self.cycle_through(own) {
                Some(cycle) => format!("dependency cycle: {cycle}"),
                None => format!("dependency '{name}' {lack}"),
            };
            return Err(Halt::Wait("DependencyNotReady", message));
        }
        Ok(())
    }

    async fn check_dependency(&self, own: &Name, name: &Name, expression: &str) -> Result<(), String> {
        let is_met = match self.kind.subject(name) {
            Some(known) if expression.is_empty() => known.is_ready(),
            // It may be another shard's.
            None if expression.is_empty() => Content::of(&self.read(name).await?).is_ready(),
            _ => {
                let (dependency, dependent) = (self.read(name).await?, self.read(own).await?);
                let is_current = match self.settings.feature_gates.additive_cel_dependency_check {
                    true => Content::of(&dependency).is_ready(),
                    false => dependency["status"]["observedGeneration"] == dependency["metadata"]["generation"],
                };
                let variables = Map::from_iter([("dep".to_owned(), dependency), ("self".to_owned(), dependent)]);
                let source = expression.to_owned();
                let holds = tokio::task::spawn_blocking(move || Expression::parse(&source)?.holds(&variables)).await;
                holds
                    .map_err(|error| error.to_string())
                    .flatten()
                    .map_err(|cause| format!("fails its readyExpr: {cause}"))?
                    && is_current
            }
        };
        if is_met { Ok(()) } else { Err("is not ready".into()) }
    }

    async fn read(&self, name: &Name) -> Result<Json, String> {
        let read = self.kind.host.client.get(&self.kind.resource, name, Detail::Full).await;
        read.map_err(|error| format!("cannot be read: {error}"))?.ok_or_else(|| "does not exist".into())
    }

    /// The shortest way from a release back to itself, if there is one.
    fn cycle_through(&self, own: &Name) -> Option<String> {
        let (mut seen, mut paths) =
            (HashSet::new(), std::collections::VecDeque::from([(own.clone(), own.to_string())]));
        while let Some((name, path)) = paths.pop_front() {
            let spec: Spec = self.kind.subject(&name).and_then(|subject| subject.spec().ok()).unwrap_or_default();
            for next in spec.depends_on.iter().map(|dependency| name_of(dependency, &name)) {
                let path = format!("{path} -> {next}");
                if next == *own {
                    return Some(path);
                }
                if seen.insert(next.clone()) {
                    paths.push_back((next, path));
                }
            }
        }
        None
    }
}
