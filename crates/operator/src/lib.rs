//! Runs Operator SDK Helm projects: reads each resource into a release, and reports in its status.

mod annotations;
mod events;
mod front;
mod helm;
mod inputs;
mod own_status;
pub mod preview;
mod rollout;
mod schema;
mod start;
mod status;
mod subject;
mod unread;

pub use annotations::SKIP_DELETE_HOOKS;
pub use inputs::values_of_spec;
pub use rollout::{Phase, ROLLOUT, UP_TO_DATE};
pub use schema::Schema;
pub use start::Helm;
