//! Runs Operator SDK Helm projects: reads each resource into a release, and reports in its status.

pub mod annotations;
mod cluster_operator;
mod expression;
mod finalizer;
mod front;
mod helm;
mod host;
mod inputs;
mod own_status;
mod policy;
pub mod preview;
mod run;
mod schema;
mod served;
mod settings;
mod status;
mod subject;
mod telling;
pub mod values_from;

pub use cluster_operator::{CLUSTER_OPERATOR_ANNOTATION, Publishers};
pub use expression::Expression;
pub use host::{FrontEnd, Host, Starting};
pub use inputs::values_of_spec;
pub use policy::{Governing, Policies, PolicyError, read_policies};
pub use run::{RunError, assign, run, runtime};
pub use served::Served;
pub use settings::{Serving, Settings};
pub use subject::{Digest, Share, Subject, operator_label};
