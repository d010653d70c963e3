//! Starts a controller for each entry of a watches file, and the other front ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_cluster::{Catalog, Discovery, Resource, Scope};
use opwright_engine::{Controller, Process, ProcessError, patiently};
use opwright_manifest::Policy;
use opwright_release::Releases;
use opwright_watches::{Selection, Watch};
use tokio::task::JoinSet;

use crate::helm::HelmKind;
use crate::policy::{Policies, PolicyError, read_policies};
use crate::subject::{Share, operator_label};
use crate::{FrontEnd, Host, Publishers, Served, Serving, Settings};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("cannot start the runtime: {0}")]
    Runtime(std::io::Error),
    #[error("cannot learn which kinds the cluster serves: {0}")]
    Discovery(opwright_cluster::Error),
    #[error("the watches file names the kind {kind} in {api_version}, {lack}")]
    NotServed { api_version: String, kind: String, lack: String },
    #[error("cannot watch {kind} resources: {cause}")]
    Watch { kind: String, cause: opwright_cluster::Error },
    #[error("{0}")]
    FrontEnd(String),
}

/// A runtime with one thread for all requests, and threads that can render.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().thread_stack_size(opwright_chart::RENDER_STACK_BYTES).build()
}

/// Runs the operator until SIGTERM or SIGINT.
pub fn run(watches: Vec<Watch>, others: Vec<Box<dyn FrontEnd>>, settings: Settings) -> Result<(), RunError> {
    let runtime = runtime().map_err(RunError::Runtime)?;
    let outcome = runtime.block_on(async {
        let policies = read_policies(&settings.policy_files)?;
        let process = Process::start(settings.process).await?;
        process.lead(serve(&process, watches, others, settings.serving, policies, settings.policy_rollout_rate)).await
    });
    // A runaway render is not worth waiting for.
    runtime.shutdown_background();
    outcome
}

async fn serve(
    process: &Process,
    watches: Vec<Watch>,
    others: Vec<Box<dyn FrontEnd>>,
    serving: Serving,
    policies: Vec<Arc<Policy>>,
    rollout_rate: f64,
) -> Result<(), RunError> {
    let client = &process.client;
    let discovery = Arc::new(patiently(|| Discovery::start(client.clone())).await.map_err(RunError::Discovery)?);
    let entries = assign(watches, Watch::selection, &discovery.catalog(), &serving)?;
    let mut operators: BTreeSet<String> = entries.iter().map(|(_, resource, _)| operator_label(resource)).collect();
    operators.extend(others.iter().flat_map(|other| other.operators()));
    let settings = opwright_release::Settings {
        scope: if serving.namespaces.is_empty() { Scope::Cluster } else { Scope::Namespace },
        operators: operators.into_iter().collect(),
        max_history: serving.max_history,
    };
    let releases = Arc::new(Releases::new(client.clone(), discovery.clone(), settings));
    let policies = Policies::start(client, &discovery, &releases, policies, rollout_rate).await?;
    let host = Arc::new(Host {
        cluster_operators: Publishers::new(serving.cluster_operator.clone()),
        releases,
        discovery,
        stop: process.stop.clone(),
        client: client.clone(),
        metrics: process.metrics.clone(),
        namespace: process.namespace.clone(),
        serving,
        policies,
    });
    let mut controllers = JoinSet::new();
    for (watch, resource, share) in entries {
        let workers = host.serving.workers;
        let served = Served::start(host.clone(), resource, share, workers, None).await?;
        let (kind, api_version) = (&served.resource.kind, served.resource.api_version());
        tracing::info!(kind, apiVersion = api_version, chart = watch.chart.name(), "watching");
        let kind = Arc::new(HelmKind { served, watch });
        Served::publish(kind.clone(), |kind| &kind.served, kind.watch.cluster_operator.as_ref());
        let controller = Controller { queue: kind.served.queue.clone(), workers, reconciler: kind };
        controllers.spawn(controller.run(process.stop.clone()));
    }
    for other in others {
        other.start(host.clone(), &mut controllers).await?;
    }
    host.cluster_operators.start(client, &process.stop, &mut controllers);
    process.stop.asked().await;
    controllers.join_all().await;
    Ok(())
}

/// Gives each resource to one entry, although the API server shows it in every version of its kind.
pub fn assign<W>(
    watches: Vec<W>,
    selection_of: impl Fn(&W) -> Selection,
    catalog: &Catalog,
    serving: &Serving,
) -> Result<Vec<(W, Arc<Resource>, Share)>, RunError> {
    let mut found = Vec::new();
    for entry in watches {
        found.push((find(&selection_of(&entry), catalog)?, entry));
    }
    found.sort_by_key(|(resource, _)| catalog.preferred(&resource.group, &resource.kind) != Some(resource));
    let mut entries: Vec<(W, Arc<Resource>, Share)> = Vec::new();
    for (resource, entry) in found {
        let watch = selection_of(&entry);
        let rivals = entries
            .iter()
            .map(|(rival, ..)| selection_of(rival))
            .filter(|rival| (&rival.group, &rival.kind) == (&watch.group, &watch.kind));
        let mut taken = Vec::new();
        for rival in rivals {
            tracing::warn!(
                "the watches file names {} in both {} and {}, but these are the same resources; \
                 one that both entries select is served by the entry for {} alone",
                watch.kind,
                rival.version,
                watch.version,
                rival.version,
            );
            taken.push(rival.selector);
        }
        if !taken.iter().any(|selector| selector.is_empty()) {
            let share = Share::new(watch.selector.and(&serving.selector), taken);
            entries.push((entry, resource, share));
        }
    }
    Ok(entries)
}

fn find(watch: &Selection, catalog: &Catalog) -> Result<Arc<Resource>, RunError> {
    let api_version = format!("{}/{}", watch.group, watch.version).trim_start_matches('/').to_owned();
    if let Some(resource) = catalog.find(&api_version, &watch.kind) {
        return Ok(resource.clone());
    }
    let alike = catalog.resources().filter(|resource| resource.kind.eq_ignore_ascii_case(&watch.kind));
    let alike: BTreeSet<String> =
        alike.map(|resource| format!("{} in {}", resource.kind, resource.api_version())).collect();
    let lack = match Vec::from_iter(alike).join(" and ").as_str() {
        "" => "which the cluster does not serve: install its CustomResourceDefinition (CRD)".to_owned(),
        served => {
            format!("but the cluster serves {served}: make the watch and the CustomResourceDefinition (CRD) agree")
        }
    };
    Err(RunError::NotServed { api_version, kind: watch.kind.clone(), lack })
}
