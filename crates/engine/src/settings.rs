//! How the process runs, as its flags say.

use std::path::PathBuf;
use std::time::Duration;

use opwright_cluster::Scope;
use opwright_manifest::Selector;

use crate::ProcessSettings;

/// What `opwright run` was told by its flags and environment.
pub struct Settings {
    pub process: ProcessSettings,
    pub serving: Serving,
    pub policy_files: Vec<PathBuf>,
    /// How many resources a change of policy reaches each second.
    pub policy_rollout_rate: f64,
}

/// How each watched kind is served.
pub struct Serving {
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// The shard: only resources with these labels are served.
    pub selector: Selector,
    pub reconcile_period: Duration,
    /// Passes at a time, for each kind.
    pub workers: usize,
    /// 0 keeps every revision.
    pub max_history: usize,
    /// Published for the whole process.
    pub cluster_operator: Option<opwright_watches::ClusterOperator>,
}

impl Serving {
    /// How widely the objects of served resources are watched.
    pub fn scope(&self) -> Scope {
        if self.namespaces.is_empty() { Scope::Cluster } else { Scope::Namespace }
    }
}
