//! What a front end says about a release and about each action on it.

use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Drift, HealthOptions, Owner};
use opwright_cluster::{Client, Name, Propagation, Urgency};
use opwright_manifest::{Fingerprint, Rules};

use crate::Staging;

/// The annotation of a resource whose every new text draws its generated secrets anew.
pub const ROTATE: &str = "opwright.dev/rotate";

/// Which release it is, and whose.
pub struct Target {
    /// Its name, and the namespace of its objects.
    pub release: Name,
    /// Where its records are.
    pub storage_namespace: String,
    /// The resource that it belongs to.
    pub owner: Owner,
    /// Makes every request but the shared watches.
    pub client: Client,
    /// The chart that every revision is of, where the owner's kind fixes that. Its objects are labelled with it, and
    /// a release of another chart is not taken over.
    pub chart_name: Option<String>,
    /// How many revisions to keep; 0 keeps all.
    pub max_history: usize,
    /// What the operator's author says about its objects.
    pub rules: Arc<Rules>,
    /// What the resource says.
    pub options: Options,
}

impl Target {
    /// Whoever may edit a cluster-scoped resource is not bound to a namespace.
    pub(crate) fn has_confined_values(&self) -> bool {
        self.rules.confines_values && !self.owner.id.namespace.is_empty()
    }
}

/// The settings of one resource.
#[derive(Default)]
pub struct Options {
    /// A [`crate::Reconciler`] only reports.
    pub is_paused: bool,
    /// Whether somebody is waiting for an edit to be served.
    pub urgency: Urgency,
    /// What becomes of a deployed revision's objects when others change them.
    pub drift: Drift,
    /// Drift is repaired when it is seen, rather than once a period.
    pub repairs_at_once: bool,
    /// How often to look at what is not watched.
    pub period: Duration,
    /// After this time a [`crate::Reconciler`] reports a hook as failed, and leaves it running.
    pub hook_timeout: Duration,
    /// An object whose immutable field changed may be deleted and created.
    pub may_recreate: bool,
    /// An upgrade overwrites changed objects whole.
    pub replaces: bool,
    /// A [`crate::Reconciler`]'s uninstall ends only once the objects have gone.
    pub waits_for_deletion: bool,
    /// A [`crate::Reconciler`]'s uninstall runs no hooks.
    pub skips_delete_hooks: bool,
    /// Objects that hold data may be pruned.
    pub prunes_data: bool,
    /// The digest of the text of [`ROTATE`].
    pub rotation: Option<Fingerprint>,
    /// What the owner's deletion asks for its dependents, as far as its finalizers still show it.
    pub cascade: Propagation,
    /// Without it, a [`crate::Reconciler`] takes a new chart at once.
    pub staging: Option<Staging>,
}

/// How an install, an upgrade or a rollback is carried out.
#[derive(Clone)]
pub struct ActionOptions {
    /// For each hook, and for each other wait.
    pub timeout: Duration,
    /// False is Helm's `--no-hooks`.
    pub runs_hooks: bool,
    /// By which rules the objects must be ready before the revision is deployed, if they must.
    pub wait: Option<HealthOptions>,
    /// An object that exists is adopted, whoever's it is.
    pub takes_ownership: bool,
    /// What a failure does to the revision.
    pub on_failure: OnFailure,
    /// What becomes of the chart's `crds/` folder.
    pub crds: CrdPolicy,
}

/// What a failure does to a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// It is tried again from where it stopped, for as long as it is the latest.
    Retry,
    /// It has failed for good, also when a wait outlasts the timeout. A fault of the API server's is only a wait.
    Fail,
    /// As `Fail`, and the objects that it added are deleted.
    FailAndCleanUp,
}

/// What becomes of a chart's `crds/` folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdPolicy {
    /// It is ignored.
    Skip,
    /// What is missing is created.
    Create,
    /// Also, every CRD is made what the chart says.
    CreateReplace,
    /// What is missing is created, and the CRDs that we made for this chart are upgraded where that is harmless.
    Upgrade,
}

/// How a release is uninstalled.
#[derive(Clone, Copy, Debug)]
pub struct UninstallOptions {
    /// For each hook.
    pub hook_timeout: Duration,
    /// False is Helm's `--no-hooks`.
    pub runs_hooks: bool,
    /// It ends only once the objects have gone.
    pub waits: bool,
    /// After this time any other wait is reported as a failure.
    pub timeout: Option<Duration>,
    /// The records stay, marked as uninstalled.
    pub keeps_history: bool,
    /// What becomes of the dependents of the release's objects.
    pub propagation: Propagation,
}
