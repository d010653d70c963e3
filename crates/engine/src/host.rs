//! What the front ends of one process share.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::Informers;
use opwright_cluster::{Client, Discovery, Resource};
use opwright_manifest::Policy;
use tokio::task::JoinSet;

use crate::cluster_operator::Publishers;
use crate::policy::Policies;
use crate::process::{Process, patiently};
use crate::{Metrics, RunError, Serving, Stop};

/// The connection, shared watches and settings that each front end is started with.
pub struct Host {
    pub client: Client,
    pub discovery: Arc<Discovery>,
    pub informers: Arc<Informers>,
    pub policies: Policies,
    pub(crate) cluster_operators: Publishers,
    pub metrics: Arc<Metrics>,
    pub serving: Serving,
    pub stop: Stop,
    /// The operator's own, where the releases of cluster-scoped resources live.
    pub namespace: String,
}

impl Host {
    /// Returns once the cluster's kinds and policies are known. `operators` are those of all front ends.
    pub(crate) async fn start(
        process: &Process,
        operators: BTreeSet<String>,
        serving: Serving,
        policies: Vec<Arc<Policy>>,
        rollout_rate: f64,
    ) -> Result<Arc<Self>, RunError> {
        let client = &process.client;
        let discovery = Arc::new(patiently(|| Discovery::start(client.clone())).await.map_err(RunError::Discovery)?);
        let operators = Vec::from_iter(operators);
        let informers = Arc::new(Informers::new(client.clone(), discovery.clone(), serving.scope(), &operators));
        let policies = Policies::start(client, &discovery, &informers, policies, rollout_rate).await?;
        Ok(Arc::new(Self {
            cluster_operators: Publishers::new(serving.cluster_operator.clone()),
            informers,
            discovery,
            stop: process.stop.clone(),
            client: client.clone(),
            metrics: process.metrics.clone(),
            namespace: process.namespace.clone(),
            serving,
            policies,
        }))
    }

    /// For a command that shows what a pass would do. Each of its writes is a dry run, and it watches only namespaces
    /// that are asked about.
    pub async fn for_preview(
        client: &Client,
        operator: &str,
        policies: Vec<Arc<Policy>>,
    ) -> Result<Arc<Self>, RunError> {
        let namespace = client.default_namespace().to_owned();
        let serving = Serving {
            namespaces: vec![namespace.clone()],
            selector: Default::default(),
            reconcile_period: Duration::ZERO,
            workers: 1,
            max_history: 0,
            cluster_operator: None,
        };
        let process = Process::for_preview(client.dry_run(), namespace);
        Self::start(&process, [operator.to_owned()].into(), serving, policies, f64::INFINITY).await
    }

    /// A kind that the named built-in needs, in the version that the cluster prefers.
    pub fn resource_of_builtin(&self, builtin: &str, group: &str, kind: &str) -> Result<Arc<Resource>, RunError> {
        let resource = self.discovery.catalog().preferred(group, kind).cloned().ok_or_else(|| {
            RunError::FrontEnd(format!(
                "the cluster serves no kind {kind} in {group}; \
                 `opwright manifests --builtin {builtin} --crds-only` prints the CustomResourceDefinitions (CRDs) to install"
            ))
        })?;
        tracing::info!(kind, apiVersion = resource.api_version(), "watching");
        Ok(resource)
    }
}

/// Ends once a front end knows all its resources.
pub type Starting<'a> = Pin<Box<dyn Future<Output = Result<(), RunError>> + 'a>>;

/// Serves some kinds. All front ends run in one process and under one lease.
pub trait FrontEnd {
    /// The values of [`opwright_apply::OPERATOR_LABEL`] that its objects will bear.
    fn operators(&self) -> Vec<String>;

    /// Adds its controllers, which must end once [`Host::stop`] is asked for.
    fn start(self: Box<Self>, host: Arc<Host>, controllers: &mut JoinSet<()>) -> Starting<'_>;
}
