//! `opwright template` beside the real Helm.

mod charts;
mod compare;
mod dialect;
mod functions;
mod generated;
mod secrets;
