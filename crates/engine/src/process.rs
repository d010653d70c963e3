//! The life of an operator's process: connect, serve, lead, work and stop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Client, Connection, Lease, LeaseSettings, Name};
use serde_json::Value as Json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::{Metrics, Review, Reviewer, ServeError, ServerSettings, serve};

/// How long passes may take to end. Well within a pod's 10 s, and cutting one off is safe.
const GRACE: Duration = Duration::from_secs(3);
const PATIENCE_AT_START: Duration = Duration::from_secs(15);

/// Where the process connects and listens.
pub struct ProcessSettings {
    pub connection: Connection,
    pub servers: ServerSettings,
    /// Leader election. An empty namespace in the lease's name stands for the operator's own.
    pub lease: Option<LeaseSettings>,
}

/// Why the process cannot start, or no longer leads.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error(transparent)]
    Cluster(#[from] opwright_cluster::Error),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error("cannot handle signals: {0}")]
    Signals(std::io::Error),
    #[error("cannot acquire the lease {name}: {cause}")]
    Acquire { name: String, cause: opwright_cluster::Error },
    #[error("lost the lease {0}")]
    LeaseLost(String),
}

/// Tells when SIGTERM or SIGINT has come.
#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    fn on_signal() -> std::io::Result<Self> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let (ask, stop) = Self::channel();
        tokio::spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("stopping");
            ask.send_replace(true);
        });
        Ok(stop)
    }

    /// Sending true asks for the stop.
    pub(crate) fn channel() -> (watch::Sender<bool>, Self) {
        let (ask, asked) = watch::channel(false);
        (ask, Self(asked))
    }

    /// Returns once the process is to stop.
    pub async fn asked(&self) {
        self.0.clone().wait_for(|asked| *asked).await.ok();
    }
}

pub struct Process {
    pub client: Client,
    pub metrics: Arc<Metrics>,
    /// The operator's own.
    pub namespace: String,
    pub stop: Stop,
    pub lease: Option<LeaseSettings>,
}

impl Process {
    /// With no server, no lease and no handler for signals.
    pub(crate) fn for_preview(client: Client, namespace: String) -> Self {
        Self { client, namespace, metrics: Arc::default(), stop: Stop::channel().1, lease: None }
    }

    /// Probes are answered from here on, by a replica that stands by too.
    pub async fn start(settings: ProcessSettings) -> Result<Self, ProcessError> {
        let stop = Stop::on_signal().map_err(ProcessError::Signals)?;
        let metrics = Arc::new(Metrics::new());
        let counter = metrics.clone();
        let observer = Arc::new(move |method: &str, code| counter.request(method, code));
        let client = Client::connect(&settings.connection, Some(observer)).await?;
        let watcher = client.clone();
        metrics.add_page(Box::new(move |page| {
            page.push_str("# HELP opwright_broken_watches Watches that have broken and are not running again.\n");
            page.push_str("# TYPE opwright_broken_watches gauge\n");
            page.push_str(&format!("opwright_broken_watches {}\n", watcher.broken_watches()));
        }));
        serve(&settings.servers, metrics.clone(), Arc::new(client.unfenced())).await?;
        let given = std::env::var("POD_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
        let namespace = given.unwrap_or_else(|| client.default_namespace().to_owned());
        Ok(Self { client, metrics, namespace, stop, lease: settings.lease })
    }

    /// Does `work` while this replica leads. `work` should return soon after [`Self::stop`] is asked for.
    pub async fn lead<E: From<ProcessError>>(&self, work: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        let work = async {
            let overdue = async {
                self.stop.asked().await;
                tokio::time::sleep(GRACE).await;
            };
            tokio::select! { outcome = work => outcome, () = overdue => Ok(()) }
        };
        let Some(mut settings) = self.lease.clone() else { return work.await };
        if settings.name.namespace.is_empty() {
            settings.name = Name::new(&self.namespace, &settings.name.name);
        }
        let (id, name) = (settings.name.name.clone(), settings.name.to_string());
        let mut lease = Lease::new(&self.client, settings);
        self.metrics.leader(&id, false);
        tracing::info!(lease = name, "waiting for the lease");
        tokio::select! {
            acquired = lease.acquire() => acquired.map_err(|cause| ProcessError::Acquire { name: name.clone(), cause })?,
            () = self.stop.asked() => return Ok(()),
        }
        self.metrics.leader(&id, true);
        tracing::info!(lease = name, "leading");
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = lease.hold() => return Err(ProcessError::LeaseLost(name).into()),
        };
        lease.release().await;
        outcome
    }
}

/// Repeats a step of start-up for a while, unless its failure is one that waiting does not mend.
pub async fn patiently<T, F: Future<Output = Result<T, opwright_cluster::Error>>>(
    mut step: impl FnMut() -> F,
) -> Result<T, opwright_cluster::Error> {
    let deadline = Instant::now() + PATIENCE_AT_START;
    loop {
        match step().await {
            Err(error) if error.is_transient() && Instant::now() < deadline => {
                tracing::debug!(%error, "trying again");
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            outcome => return outcome,
        }
    }
}

impl Reviewer for Client {
    fn post<'a>(&'a self, path: &'a str, body: Json) -> Review<'a> {
        Box::pin(async move { Client::post(self, path, &body).await.map_err(|error| error.to_string()) })
    }
}
