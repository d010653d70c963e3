//! The loop that front ends share.

pub mod logging;
mod metrics;
mod server;

pub use metrics::{ControllerMetrics, Metrics, Running};
pub use server::{Review, Reviewer, ServeError, ServerSettings, serve};
