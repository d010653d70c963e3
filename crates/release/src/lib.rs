//! Helm releases: install, upgrade, repair and uninstall, recorded as Helm records them.
//!
//! Each call of [`Pass::reconcile`] or [`Pass::uninstall`] goes as far as it can without waiting. Where it got to
//! is in the release's Secret, so the next pass, in this process or another, carries on from there.

mod adopt;
mod autoscalers;
mod backoff;
mod capabilities;
mod cascade;
mod child;
mod converge;
mod crds;
mod decide;
mod draft;
mod draws;
mod error;
mod history;
mod hooks;
mod jobs;
mod keys;
mod lookups;
mod memo;
mod migrate;
mod observe;
mod owner;
mod pass;
mod plan;
pub mod preview;
mod reach;
mod reconcile;
mod record;
mod releases;
mod remove;
mod render;
mod renderer;
mod report;
mod restore;
mod retained_keys;
mod revise;
mod revision;
mod rotation;
mod rules;
mod set;
mod state;
mod status_template;
mod supervised;
mod tenure;
mod uninstall;
mod view;
mod witness;

pub use backoff::Backoff;
pub use error::Error;
pub use memo::Memo;
pub use owner::{
    OPERATOR_LABEL, OWNER_LABEL, Owner, PRIMARY_RESOURCE, PRIMARY_RESOURCE_TYPE, VALUES_SOURCE, is_kept, set_metadata,
};
pub use pass::{Front, Options, PRUNE_DATA, Pass, ROTATE, Target, Values};
pub use record::Published;
pub use releases::{Registration, Releases, Settings};
pub use remove::{Removal, holds_data};
pub use report::{Change, Deployed, Failure, Report, Step};
pub use rules::{Access, Handling, ObjectRule, Ownership, Predecessor, ReachException, Rules, Write};
pub use set::{Member, ObjectSet, SetPass, Sighting, Wanted};
pub use state::Tests;
pub use supervised::{Action, CrdPolicy, Drift, Manner, Order, Phase, Snapshot, Standing, Supervision, Supervisor};
pub use witness::{CascadeSecret, WITNESS};
