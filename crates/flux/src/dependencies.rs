//! `dependsOn`: who waits for whom.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use opwright_cluster::{Detail, Name, lock};
use opwright_engine::Expression;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::FeatureGates;
use crate::common::namespace_or;
use crate::subject::{Content, Kind};

const NOT_READY: &str = "is not ready";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    pub name: String,
    pub namespace: String,
    pub ready_expr: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    depends_on: Vec<Dependency>,
}

/// The waits among the objects of one kind.
pub struct Dependents {
    kind: Arc<Kind>,
    /// A dependency must be ready as well as meet its expression.
    is_additive: bool,
    /// For each object, those that have looked at it since it last changed.
    waiting: Mutex<HashMap<Name, HashSet<Name>>>,
}

fn name_of(dependency: &Dependency, own: &Name) -> Name {
    Name::new(namespace_or(&dependency.namespace, own), &dependency.name)
}

impl Dependents {
    pub fn new(kind: Arc<Kind>, gates: FeatureGates) -> Self {
        Self { kind, is_additive: gates.additive_cel_dependency_check, waiting: Mutex::default() }
    }

    pub fn wake(&self, of: &Name) {
        let dependents = lock(&self.waiting).remove(of);
        dependents.iter().flatten().for_each(|dependent| self.kind.enqueue(dependent));
    }

    /// For an object that is gone.
    pub fn forget(&self, name: &Name) {
        self.wake(name);
        lock(&self.waiting).retain(|_, dependents| {
            dependents.remove(name);
            !dependents.is_empty()
        });
    }

    /// Says which dependency is awaited, and why. `lack` says what one that is ready may still lack.
    pub async fn await_all(
        &self,
        own: &Name,
        dependencies: &[Dependency],
        lack: impl Fn(&Name, &Content) -> Option<&'static str>,
    ) -> Result<(), String> {
        for dependency in dependencies {
            let name = name_of(dependency, own);
            lock(&self.waiting).entry(name.clone()).or_default().insert(own.clone());
            let lack_of = |it: &Content| if it.is_ready() { lack(&name, it) } else { Some(NOT_READY) };
            let Err(lack) = self.check(own, &name, &dependency.ready_expr, lack_of).await else { continue };
            return Err(match self.cycle_through(own) {
                Some(cycle) => format!("dependency cycle: {cycle}"),
                None => format!("dependency '{name}' {lack}"),
            });
        }
        Ok(())
    }

    async fn check(
        &self,
        own: &Name,
        name: &Name,
        expression: &str,
        lack_of: impl Fn(&Content) -> Option<&'static str>,
    ) -> Result<(), String> {
        let lack = match self.kind.subject(name) {
            Some(known) if expression.is_empty() => lack_of(&known),
            // It may be another shard's.
            None if expression.is_empty() => lack_of(&Content::of(&self.read(name).await?)),
            _ => {
                let (dependency, dependent) = (self.read(name).await?, self.read(own).await?);
                let lack = lack_of(&Content::of(&dependency)).filter(|_| self.is_additive);
                let variables = Map::from_iter([("dep".to_owned(), dependency), ("self".to_owned(), dependent)]);
                let source = expression.to_owned();
                let holds = tokio::task::spawn_blocking(move || Expression::parse(&source)?.holds(&variables)).await;
                let holds = holds.map_err(|error| error.to_string()).flatten();
                if holds.map_err(|cause| format!("fails its readyExpr: {cause}"))? { lack } else { Some(NOT_READY) }
            }
        };
        lack.map_or(Ok(()), |lack| Err(lack.into()))
    }

    async fn read(&self, name: &Name) -> Result<Json, String> {
        let read = self.kind.host.client.get(&self.kind.resource, name, Detail::Full).await;
        read.map_err(|error| format!("cannot be read: {error}"))?.ok_or_else(|| "does not exist".into())
    }

    /// The shortest way from an object back to itself, if there is one.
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
