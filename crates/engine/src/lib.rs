//! What every front end shares: the process, the driver that reconciles a served kind, and the policies.

pub mod annotations;
mod cluster_operator;
mod conditions;
mod driver;
mod events;
mod expression;
mod host;
pub mod logging;
mod metrics;
pub mod policy;
pub mod preview;
mod process;
mod queue;
mod run;
mod server;
mod settings;
mod shard;
mod status;
mod storage;
pub mod values_from;

pub use conditions::{Condition, Conditions};
pub use driver::{
    Content, Context, Failure, MetadataEdit, Naming, Progress, Reconcile, ServeOptions, Served, Subject, Workers, drive,
};
pub use events::{Event, Forwarder, Severity};
pub use expression::Expression;
pub use host::{FrontEnd, Host, Starting};
pub use metrics::{Metrics, RolloutMetrics};
pub use opwright_apply::Backoff;
pub use process::{ProcessError, ProcessSettings, Stop, patiently};
pub use run::{RunError, run, runtime};
pub use server::{LIVENESS_PATH, METRICS_PATH, PROBE_PORT, READINESS_PATH};
pub use server::{Review, Reviewer, ServeError, ServerSettings, serve, serve_downloads};
pub use settings::{Serving, Settings};
pub use shard::{Shard, assign, operator_label};
pub use status::{Refusal, StatusPatch};
pub use storage::migrate_storage;
