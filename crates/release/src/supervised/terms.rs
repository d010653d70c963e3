//! What a front end that supervises a release says about each action.

use std::sync::Arc;
use std::time::Duration;

use opwright_chart::Rendered;
use opwright_cluster::{Client, Propagation};
use opwright_manifest::{Fingerprint, Health, ObjectId};
use serde_json::Value as Json;

pub struct Supervision {
    /// Where the records are, which need not be where the objects are.
    pub storage_namespace: String,
    /// Makes every request but the shared watches.
    pub client: Client,
    /// 0 keeps every revision.
    pub max_history: usize,
    /// Of whatever changes the output besides the chart's version and the values.
    pub further_inputs: Fingerprint,
    /// Whether a record that Helm wrote is known to have been made with the same further inputs.
    pub trusts_record: bool,
    pub drift: Drift,
    pub install: Manner,
    pub upgrade: Manner,
    pub rollback: Manner,
    pub uninstall: Manner,
    pub test_timeout: Duration,
    pub keeps_history: bool,
    pub propagation: Propagation,
    pub supervisor: Arc<dyn Supervisor>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    Ignored,
    Reported,
    Repaired,
}

/// How one kind of action is carried out.
#[derive(Clone, Copy, Debug)]
pub struct Manner {
    /// For each hook, and for each other wait.
    pub timeout: Duration,
    pub runs_hooks: bool,
    pub waits: bool,
    pub waits_for_jobs: bool,
    /// An object that exists is adopted, whoever's it is.
    pub takes_ownership: bool,
    /// A failure deletes what the revision added.
    pub cleans_up: bool,
    pub crds: CrdPolicy,
}

/// For the chart's `crds/` folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

pub trait Supervisor: Send + Sync {
    /// Changes a render before it is stored. It runs off the event loop.
    fn post_render(&self, rendered: &mut Rendered) -> Result<(), String>;

    /// JSON pointers to the fields whose drift does not count; an empty one exempts the object.
    fn ignored_paths(&self, object: &Json) -> Vec<String>;

    fn runs_test(&self, name: &str) -> bool;

    /// Whether [`Self::health`] stands in for the usual rules.
    fn judges(&self, id: &ObjectId) -> bool;

    /// It runs off the event loop.
    fn health(&self, object: &Json) -> Health;

    /// The name of the owner with this UID, if it exists. Its release is not ours to take.
    fn owner_with(&self, uid: &str) -> Option<String>;
}
