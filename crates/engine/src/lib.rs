//! The loop that front ends share.

mod conditions;
mod controller;
mod events;
pub mod logging;
mod metrics;
mod process;
mod queue;
mod server;

pub use conditions::{Condition, Conditions};
pub use controller::{Controller, Outcome, Reconciler};
pub use events::{Event, Severity};
pub use metrics::{ControllerMetrics, Metrics, Running};
pub use process::{Process, ProcessError, ProcessSettings, Stop, patiently};
pub use queue::Queue;
pub use server::{LIVENESS_PATH, METRICS_PATH, PROBE_PORT, READINESS_PATH};
pub use server::{Review, Reviewer, ServeError, ServerSettings, serve, serve_downloads};
