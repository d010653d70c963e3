//! The administrator's workload policies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_cluster::lock;
use opwright_manifest::Policy;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct PolicyError {
    file: PathBuf,
    cause: String,
}

pub(crate) struct Policies {
    from_files: Vec<Arc<Policy>>,
    spacing: Duration,
    next_slot: Mutex<Instant>,
}

impl Policies {
    pub fn from_files(files: &[PathBuf], rollouts_per_second: f64) -> Result<Self, PolicyError> {
        let mut from_files = Vec::new();
        for file in files {
            let failed = |cause: &dyn std::fmt::Display| PolicyError { file: file.clone(), cause: cause.to_string() };
            let bytes = std::fs::read(file).map_err(|error| failed(&error))?;
            let documents = opwright_yaml::decode(&bytes).and_then(|text| opwright_yaml::documents_to_json(&text));
            for document in documents.map_err(|error| failed(&error))? {
                from_files.push(Arc::new(Policy::from_json(&document).map_err(|error| failed(&error))?));
            }
        }
        let spacing = Duration::try_from_secs_f64(1.0 / rollouts_per_second).unwrap_or_default();
        Ok(Self { from_files, spacing, next_slot: Mutex::new(Instant::now()) })
    }

    pub async fn governing(&self, namespaces: &BTreeSet<String>) -> Result<BTreeMap<String, Vec<Arc<Policy>>>, String> {
        let of = |namespace: &String| {
            self.from_files.iter().filter(|p| p.governs(namespace, &BTreeMap::new())).cloned().collect()
        };
        Ok(namespaces.iter().map(|namespace| (namespace.clone(), of(namespace))).collect())
    }

    pub fn rollout_slot(&self) -> Instant {
        let mut next = lock(&self.next_slot);
        let slot = Instant::now().max(*next);
        *next = slot + self.spacing;
        slot
    }
}
