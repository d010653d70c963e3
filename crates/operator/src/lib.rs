//! Runs Operator SDK Helm projects: reads each resource into a release, and reports in its status.

pub mod annotations;
mod finalizer;
mod front;
mod helm;
mod inputs;
mod own_status;
pub mod preview;
mod schema;
mod served;
mod start;
mod status;
mod subject;
mod telling;

pub use inputs::values_of_spec;
pub use served::Served;
pub use start::Helm;
pub use subject::{Digest, Subject};
