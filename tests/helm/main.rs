//! `opwright template` beside the real Helm.

mod compare;
mod functions;
mod generated;
mod secrets;
