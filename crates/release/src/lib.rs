//! Helm releases: install, upgrade, repair and uninstall, recorded as Helm records them.
//!
//! Each call of [`Pass::reconcile`] or [`Pass::uninstall`] goes as far as it can without waiting. Where it got to
//! is in the release's Secret, so the next pass, in this process or another, carries on from there.

mod adopt;
mod autoscalers;
mod backoff;
mod capabilities;
mod child;
mod converge;
mod crds;
mod decide;
mod error;
mod history;
mod hooks;
mod keys;
mod lookups;
mod memo;
mod observe;
mod owner;
mod pass;
mod plan;
pub mod preview;
mod reconcile;
mod record;
mod releases;
mod remove;
mod render;
mod report;
mod revise;
mod revision;
mod rules;
mod set;
mod state;
mod status_template;
mod supervised;
mod tenure;
mod uninstall;

pub use backoff::Backoff;
pub use converge::holds_data;
pub use error::Error;
pub use memo::Memo;
pub use owner::{OPERATOR_LABEL, OWNER_LABEL, Owner, PRIMARY_RESOURCE, PRIMARY_RESOURCE_TYPE, is_kept, set_metadata};
pub use pass::{Front, Options, Pass, Target, Values};
pub use record::Published;
pub use releases::{Registration, Releases, Settings};
pub use remove::Removal;
pub use report::{Change, Deployed, Failure, Report, Step};
pub use rules::{Access, Handling, ObjectRule, Ownership, Predecessor, ReachException, Rules, Write};
pub use set::{Member, ObjectSet, SetPass, Sighting, Wanted};
pub use state::Tests;
pub use supervised::{Action, CrdPolicy, Drift, Manner, Order, Phase, Snapshot, Standing, Supervision, Supervisor};
