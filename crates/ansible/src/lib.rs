//! Runs Operator SDK Ansible projects. A role makes its own writes, through a proxy that marks and shapes them.

mod cascade;
mod children;
mod finished;
mod front;
mod inputs;
mod installation;
mod marks;
mod metrics;
mod playbook;
mod prepared;
mod proxy;
pub mod reaper;
mod reconcile;
pub mod record;
mod removal;
mod run;
mod session;
mod settings;
mod shaping;
mod snake;
mod status;
pub mod supervisor;
mod util;
mod variables;
mod workspace;

pub use front::Ansible;
pub use installation::StartError;
pub use settings::{LogEvents, Settings};
