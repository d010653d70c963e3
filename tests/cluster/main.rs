//! The `opwright` program, tested from outside on a real API server.

mod harness;
mod templates;

mod apply;
mod argocd;
mod builtins;
mod check;
mod crashes;
mod dev;
mod drift;
mod failures;
mod flux_source_git;
mod flux_source_helm;
mod flux_source_oci;
mod helm;
mod hooks;
mod leader;
mod lifecycle;
mod metrics;
mod object_rules;
mod overrides;
mod own_status;
mod ownership;
mod policy;
mod previews;
mod process;
mod rights;
mod runner;
mod scope;
mod settling;
mod shipping;
mod status;
mod stored_format;
mod values;
