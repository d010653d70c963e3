//! What the commands that talk to a cluster share.

use std::path::PathBuf;
use std::sync::Arc;

use opwright_cluster::{Client, Connection, Detail, Query, Resource};
use opwright_manifest::{items, text};
use serde_json::Value as Json;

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
    opwright_engine::runtime()?.block_on(work)
}

pub fn everywhere(resource: Resource, detail: Detail) -> Query {
    Query { resource: Arc::new(resource), namespace: String::new(), labels: String::new(), detail }
}

/// Asks for the metadata of all of a CRD's resources. One that serves no version may still store some.
pub fn instances_of(crd: &Json) -> Option<Query> {
    let spec = &crd["spec"];
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let version = served.max_by_key(|version| version["storage"] == true)?;
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
    let named = Resource::built_in(&api_version, text(&spec["names"]["kind"]), spec["scope"] != "Cluster");
    Some(everywhere(Resource { plural: text(&spec["names"]["plural"]).to_owned(), ..named }, Detail::Metadata))
}
