//! What the commands that talk to a cluster share.

use std::path::PathBuf;

use opwright_cluster::{Client, Connection};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ConnectionArgs {
    pub fn settings(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        Ok(Client::connect(&self.settings(), None).await?)
    }
}

/// Runs a command's work on a runtime whose blocking threads can render.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    opwright_operator::runtime()?.block_on(work)
}
