//! What the operator does while the cluster, or the way to it, misbehaves.

mod connections;
mod credentials;
mod fairness;
mod kinds;
mod kubeconfigs;
mod restores;

/// No periodic pass may stand in for a watch.
const NO_PERIOD: &[&str] = &["--reconcile-period=1h"];
