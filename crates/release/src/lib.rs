//! Helm's records, revisions and hooks. A revision's objects are applied by [`opwright_apply`].
//!
//! A [`Release`] is open for one pass, which goes as far as it can without waiting. Where it got to is in the release's
//! Secret, so the next pass, in this process or another, carries on from there. A [`Reconciler`] decides by itself
//! when a revision is due, and [`Actions`] lets its caller decide.

#![warn(missing_docs)]

mod actions;
mod capabilities;
mod cascade;
mod crds;
mod decide;
mod deflated;
mod diff;
mod draft;
mod draws;
mod equivalence;
mod error;
mod front;
mod history;
mod hooks;
mod lookups;
mod memo;
mod migrate;
mod needs;
mod options;
mod plan;
mod planner;
mod preflight;
pub mod preview;
mod reach;
mod reconcile;
mod record;
mod refusal;
mod release;
mod releases;
mod relevance;
mod render;
mod renderer;
mod report;
mod retained_keys;
mod revise;
mod revision;
mod rollout;
mod rotation;
mod runs;
mod search;
mod source;
mod staging;
mod state;
mod status_template;
mod steps;
mod takeover;
mod uninstall;
mod view;

pub use actions::{Action, Actions, ActionsOptions, Command, Latest, Phase, Snapshot};
pub use error::Error;
pub use front::Front;
pub use memo::Memo;
pub use options::{ActionOptions, CrdPolicy, OnFailure, Options, ROTATE, Target, UninstallOptions};
pub use reconcile::Reconciler;
pub use record::Published;
pub use release::Release;
pub use releases::Releases;
pub use report::{Change, Deployed, Failure, Report, Step};
pub use source::{ChartIdentity, ChartSource, PostRenderer, Values};
pub use staging::{Edition, Permit, Position, Progress, Staging};
pub use state::Tests;
