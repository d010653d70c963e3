//! An owned set of objects: what to do with each, the writes that do it, the gate of deletion, and health.
//!
//! The caller makes the [`Desired`] objects and stores the [`ObjectSet`], before it is first applied and whenever an
//! [`Applier`] has changed it. [`decide()`] is pure, and a dry run takes the same path as a write.

#![warn(missing_docs)]

mod applier;
mod autoscalers;
mod backoff;
mod change;
mod decide;
mod desired;
mod diff;
mod drift;
mod error;
mod gate;
mod health;
mod informers;
mod jobs;
mod keys;
mod marks;
mod mask;
mod memo;
mod options;
mod owner;
mod preflight;
mod reader;
mod runner;
mod runs;
mod set;
mod steps;
mod stuck_pods;
mod summary;
#[cfg(test)]
mod testing;
mod witness;
mod writer;
mod yielding;

pub use applier::{Applier, Due, Ending, UNTIL_SCHEMA_IN_FORCE};
pub use backoff::Backoff;
pub use change::{Cause, Change, ChangeSet, Failure, Outcome};
pub use decide::{Action, Context, Fold, decide};
pub use desired::{Desired, InvalidObject};
pub use diff::{Diff, Difference};
pub use error::Error;
pub use gate::{Data, Gate, PRUNE_DATA, PruneOptions, Removal};
pub use health::{HealthCheck, HealthOptions, least_healthy};
pub use informers::{Informers, Registration, Wakers};
pub use jobs::{End, RECREATE, Rerun, RunState, runs_to_completion};
pub use keys::{Keys, drop_outdated_keys};
pub use marks::{Directives, KUSTOMIZATION_LABELS, Marks};
pub use memo::Memo;
pub use options::{Adoption, ApplyOptions, Drift, Mode, Settings, TakeOwnership};
pub use owner::{
    HOOK_OF, HOOK_RUN, Identity, MANAGED_BY, OPERATOR_LABEL, OWNER_LABEL, OwnedBy, Owner, PRIMARY_RESOURCE,
    PRIMARY_RESOURCE_TYPE, RECORD_LABEL, RELEASE_NAME, RELEASE_NAMESPACE, controller_of, is_kept, set_metadata,
};
pub use preflight::Prerequisites;
pub use reader::Reader;
pub use runner::Starts;
pub use runs::{MOST_RUNS, RUNS, RunRule, Runs};
pub use set::{Entry, ObjectSet, Retention, deletes_claims, holds_data};
pub use steps::{Barriers, Gates, Hold, Step, Wait, arrange};
pub use summary::{Facts, HookRun, Summary};
pub use witness::{CascadeSecret, WITNESS};

/// The Unix time, in seconds.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
