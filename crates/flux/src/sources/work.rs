//! What a fetch has at hand on its thread.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use opwright_cluster::{Name, lock};
use opwright_source::digest_of;
use serde::Serialize;
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;

use super::spec::{FETCH_FAILED, Failure, Fetched};
use super::{Artifact, SourceKind, SourceRef, SourceState, Sources};

/// A step's result, locked while it is being made.
pub(super) type Step = Mutex<Option<Box<dyn Any + Send>>>;

/// By the digest of their inputs. A step is remembered for as long as the last fetch of some source has used it.
#[derive(Default)]
pub(super) struct Steps(Mutex<HashMap<String, Weak<Step>>>);

impl Steps {
    /// For when a result may name a file that is gone.
    pub fn forget_all(&self) {
        lock(&self.0).clear();
    }
}

pub(super) struct Work {
    pub sources: Arc<Sources>,
    pub runtime: Handle,
    pub namespace: String,
    pub generation: i64,
    /// The last result for this generation.
    pub current: Option<Fetched>,
    /// The revision to fetch, whatever the spec selects by now.
    pub pinned: Option<String>,
    pub used: RefCell<Vec<Arc<Step>>>,
}

pub(super) fn digest_of_inputs(inputs: impl Serialize) -> String {
    digest_of(json!(inputs).to_string().as_bytes())
}

impl Work {
    /// The last result for this generation, if it has this origin. Unlike a step, it outlasts a restart.
    pub fn stored(&self, origin: &str) -> Option<Fetched> {
        self.current.clone().filter(|current| current.details.origin == origin)
    }

    /// Makes something, unless any source has made it from the same inputs.
    ///
    /// Inputs include the credentials, so that nobody gets from here what a server would have refused them.
    pub fn once<T: Clone + Send + 'static, E>(
        &self,
        inputs: impl Serialize,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let key = digest_of_inputs(inputs);
        let mut steps = lock(&self.sources.steps.0);
        let step = steps.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let step = Arc::default();
            steps.retain(|_, step| step.strong_count() > 0);
            steps.insert(key, Arc::downgrade(&step));
            step
        });
        drop(steps);
        self.used.borrow_mut().push(step.clone());
        let mut result = lock(&step);
        if let Some(made) = result.as_ref().and_then(|made| made.downcast_ref::<T>()) {
            return Ok(made.clone());
        }
        let made = make()?;
        *result = Some(Box::new(made.clone()));
        Ok(made)
    }

    /// A Secret or a ServiceAccount of the source's own namespace, if it exists.
    pub fn read(&self, kind: &str, name: &str) -> Result<Option<Json>, Failure> {
        let name = Name::new(&self.namespace, name);
        let object = self.runtime.block_on(self.sources.objects.get(kind, &name));
        object.map_err(|error| {
            Failure::new(FETCH_FAILED, "AuthenticationFailed", format_args!("cannot read the {kind} '{name}': {error}"))
        })
    }

    pub fn source(&self, kind: SourceKind, name: &str) -> SourceRef {
        SourceRef { kind, name: Name::new(&self.namespace, name) }
    }

    /// Another source's last good artifact, or why there is none.
    pub fn artifact_of(&self, source: &SourceRef) -> Result<Arc<Artifact>, String> {
        match (self.sources.state(source), self.sources.board.artifact(source)) {
            (SourceState::Absent, _) => Err(format!("{source} does not exist")),
            (_, Some(artifact)) => Ok(artifact),
            (SourceState::NotReady { message, .. }, None) => Err(format!("{source} has no artifact: {message}")),
            (_, None) => Err(format!("{source} has no artifact yet")),
        }
    }
}
