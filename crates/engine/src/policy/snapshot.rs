//! The policies as they stand at one moment, for a command that ends soon.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_cluster::{Client, Error};
use opwright_manifest::Policy;
use serde_json::Value as Json;

use super::namespaces::read_labels;
use super::{Governing, governing, objects};

/// The policies that an operator which started now would enforce.
pub struct PolicySnapshot {
    client: Client,
    policies: Vec<Arc<Policy>>,
    /// Why the cluster's policies are left out, if they may exist.
    pub blind_spot: Option<String>,
}

impl PolicySnapshot {
    /// Adds the cluster's policies to those of the files.
    pub async fn read(client: &Client, mut policies: Vec<Arc<Policy>>) -> Result<Self, Error> {
        let mut blind_spot = None;
        match objects::list(client).await? {
            Ok(objects) => policies.extend(objects),
            Err(error) if error.is_forbidden() => {
                blind_spot = Some(format!("WorkloadPolicy objects are left out: {error}"))
            }
            Err(_) => {}
        }
        Ok(Self { client: client.clone(), policies, blind_spot })
    }

    /// The policies for each of these namespaces.
    pub async fn governing(&self, namespaces: &BTreeSet<String>) -> Result<Governing, String> {
        governing(&self.policies, namespaces, |namespace| read_labels(&self.client, namespace)).await
    }
}

/// The policies of a cluster that has these CRDs. Without theirs, a refusal would say nothing, so none is asked for.
pub async fn list_policies(client: &Client, crds: &[Json]) -> Result<Vec<Arc<Policy>>, Error> {
    if crds.iter().all(|crd| crd["metadata"]["name"] != objects::CRD_NAME) {
        return Ok(Vec::new());
    }
    objects::list(client).await?
}
