//! Starts the front ends of one process.

use std::sync::Arc;

use opwright_manifest::Policy;
use tokio::task::JoinSet;

use crate::policy::{PolicyError, read_policies};
use crate::process::Process;
use crate::{FrontEnd, Host, ProcessError, Serving, Settings};

/// Why the operator cannot start or go on.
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
    // The allocator keeps megabytes for each thread that has worked on a large chart, until that thread ends.
    builder.thread_keep_alive(std::time::Duration::from_millis(100));
    builder.enable_all().thread_stack_size(opwright_chart::RENDER_STACK_BYTES).build()
}

/// Runs the operator until SIGTERM or SIGINT.
pub fn run(front_ends: Vec<Box<dyn FrontEnd>>, settings: Settings) -> Result<(), RunError> {
    let runtime = runtime().map_err(RunError::Runtime)?;
    let outcome = runtime.block_on(async {
        let policies = read_policies(&settings.policy_files)?;
        let process = Process::start(settings.process).await?;
        process.lead(serve(&process, front_ends, settings.serving, policies, settings.policy_rollout_rate)).await
    });
    // A runaway render is not worth waiting for.
    runtime.shutdown_background();
    outcome
}

async fn serve(
    process: &Process,
    front_ends: Vec<Box<dyn FrontEnd>>,
    serving: Serving,
    policies: Vec<Arc<Policy>>,
    rollout_rate: f64,
) -> Result<(), RunError> {
    let operators = front_ends.iter().flat_map(|front_end| front_end.operators()).collect();
    let host = Host::start(process, operators, serving, policies, rollout_rate).await?;
    let mut controllers = JoinSet::new();
    for front_end in front_ends {
        front_end.start(host.clone(), &mut controllers).await?;
    }
    host.cluster_operators.start(&host.client, &process.stop, &mut controllers);
    process.stop.asked().await;
    controllers.join_all().await;
    Ok(())
}
