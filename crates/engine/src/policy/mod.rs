//! The administrator's workload policies: those in files, and those that are objects in the cluster.

mod admission;
mod census;
mod files;
mod finding;
mod namespaces;
mod objects;
mod reporter;
mod snapshot;
mod standing;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::patiently;
use opwright_apply::Informers;
use opwright_cluster::{Client, Discovery, Name, lock};
use opwright_manifest::{Fingerprint, Policy, Shape};

pub use files::read_policies;
use namespaces::NamespaceLabels;
pub use namespaces::labels_of;
use objects::Objects;
pub use snapshot::{PolicySnapshot, list_policies};
use status::Usage;

/// Why the policies are not known at the start.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("cannot read {}: {source}", file.display())]
    Read { file: PathBuf, source: std::io::Error },
    #[error("{}", .0.summary())]
    Invalid(#[from] opwright_yaml::Diagnostic),
    #[error("cannot learn which WorkloadPolicy objects there are: {0}")]
    Cluster(opwright_cluster::Error),
}

/// The policies in force, by namespace.
pub type Governing = BTreeMap<String, Vec<Arc<Policy>>>;

const MOST_CONFIRMED: usize = 4096;

/// The policies of the files and of the cluster, kept current.
pub struct Policies {
    from_files: Vec<Arc<Policy>>,
    objects: Arc<Objects>,
    labels: NamespaceLabels,
    spacing: Duration,
    next_slot: Mutex<Instant>,
    /// The shapes for which the cluster was seen to lack the kind.
    confirmed: Mutex<BTreeSet<String>>,
}

impl Policies {
    /// Returns once the cluster's policies are known, so that no pass runs without them.
    pub(crate) async fn start(
        client: &Client,
        discovery: &Arc<Discovery>,
        informers: &Arc<Informers>,
        from_files: Vec<Arc<Policy>>,
        rollouts_per_second: f64,
    ) -> Result<Self, PolicyError> {
        for policy in from_files.iter().filter(|policy| policy.covers_all_pods()) {
            tracing::warn!(
                policy = policy.name(),
                "`scope: AllPods` holds at admission only for a policy that is an object"
            );
        }
        let objects = Arc::new(Objects::new(client.clone(), discovery.clone(), informers.clone()));
        let cache = patiently(|| objects.open()).await.map_err(PolicyError::Cluster)?;
        tokio::spawn(objects.clone().follow(cache));
        Ok(Self {
            from_files,
            objects,
            labels: NamespaceLabels::new(client.clone(), informers.clone()),
            spacing: Duration::try_from_secs_f64(1.0 / rollouts_per_second).unwrap_or_default(),
            next_slot: Mutex::new(Instant::now()),
            confirmed: Mutex::default(),
        })
    }

    /// The policies in force in these namespaces. One that cannot be read refuses privilege.
    pub async fn governing(&self, namespaces: &BTreeSet<String>) -> Result<Governing, String> {
        let mut all = [&self.from_files[..], &self.objects.in_force()].concat();
        all.extend(self.objects.why_unread().await.map(|cause| Arc::new(Policy::unread(cause))));
        governing(&all, namespaces, |namespace| self.labels.of(namespace)).await
    }

    /// Why the cluster may have policies that are not known.
    pub async fn why_unread(&self) -> Option<String> {
        self.objects.why_unread().await
    }

    /// The shape that `make` gives a resource's overrides under the policies of these namespaces.
    pub async fn shape(
        &self,
        namespaces: &BTreeSet<String>,
        make: impl Fn(Governing) -> Shape,
    ) -> Result<Shape, String> {
        let shape = make(self.governing(namespaces).await?);
        if !shape.may_give_privilege() || !self.objects.is_absent() {
            return Ok(shape);
        }
        // The kind may have been installed unseen, so each new request for privilege has discovery read again.
        let request = Fingerprint::of(&(namespaces, shape.digest())).to_string();
        if !lock(&self.confirmed).contains(&request) && self.objects.confirm_absence().await {
            let mut confirmed = lock(&self.confirmed);
            if confirmed.len() == MOST_CONFIRMED {
                confirmed.pop_first();
            }
            confirmed.insert(request);
        }
        Ok(make(self.governing(namespaces).await?))
    }

    /// Reserves the time at which a change of policy may reach one more resource.
    pub fn rollout_slot(&self) -> Instant {
        let mut next = lock(&self.next_slot);
        let slot = Instant::now().max(*next);
        *next = slot + self.spacing;
        slot
    }

    /// Notes the namespace of each workload that a resource has, for the status of the policies that govern them.
    pub(crate) async fn count(&self, operator: &Arc<str>, resource: &Name, workloads: Vec<&str>) {
        let mut usage = Usage::new();
        for policy in self.objects.in_force() {
            for namespace in &workloads {
                let labels = match policy.needs_namespace_labels() {
                    true => self.labels.of(namespace.to_string()).await.unwrap_or_default(),
                    false => Labels::new(),
                };
                if policy.governs(namespace, &labels) {
                    *usage.entry(policy.name().to_owned()).or_default() += 1;
                }
            }
        }
        self.objects.record(operator, resource, usage);
    }

    /// Claims an entry in each policy's status, so that one left from an earlier run is corrected.
    pub(crate) fn serve(&self, operator: &Arc<str>) {
        self.objects.claim(operator);
    }
}

/// The labels of a namespace.
pub type Labels = BTreeMap<String, String>;

/// The policies for each namespace. Labels are asked for only if some policy selects by them.
pub async fn governing<F: Future<Output = Result<Labels, String>>>(
    policies: &[Arc<Policy>],
    namespaces: &BTreeSet<String>,
    labels_of: impl Fn(String) -> F,
) -> Result<Governing, String> {
    let needs_labels = policies.iter().any(|policy| policy.needs_namespace_labels());
    let mut governing = Governing::new();
    for namespace in namespaces {
        let labels = if needs_labels { labels_of(namespace.clone()).await? } else { Labels::new() };
        governing
            .insert(namespace.clone(), policies.iter().filter(|p| p.governs(namespace, &labels)).cloned().collect());
    }
    Ok(governing)
}
