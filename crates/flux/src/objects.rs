//! Where the Secrets, ConfigMaps and other objects that a spec names are found.

use std::collections::BTreeMap;
use std::sync::Mutex;

use opwright_cluster::{Catalog, Client, Detail, Error, Name, Resource, lock};
use opwright_manifest::{ObjectId, normalize};
use opwright_release::preview::known_kinds;
use serde_json::Value as Json;

/// The operator has only a cluster, `render` has only written objects, and `diff` puts those before the cluster's.
pub struct Objects {
    client: Option<Client>,
    written: Mutex<BTreeMap<ObjectId, Json>>,
}

impl Objects {
    pub fn new(client: Option<Client>) -> Self {
        Self { client, written: Mutex::default() }
    }

    /// Takes an object as if it had been applied.
    pub fn add(&self, mut object: Json) {
        normalize(&mut object);
        lock(&self.written).insert(ObjectId::of(&object), object);
    }

    pub fn written(&self, id: &ObjectId) -> Option<Json> {
        lock(&self.written).get(id).cloned()
    }

    pub fn all_written(&self, is_wanted: impl Fn(&ObjectId) -> bool) -> Vec<Json> {
        lock(&self.written).iter().filter(|(id, _)| is_wanted(id)).map(|(_, object)| object.clone()).collect()
    }

    /// Kubernetes' own kinds, and those of the CRDs that are written or among `more`.
    pub fn kinds(&self, more: &[Json]) -> Catalog {
        known_kinds(lock(&self.written).iter().filter(|(id, _)| id.is_crd()).map(|(_, crd)| crd).chain(more))
    }

    /// An object of a kind in `v1`.
    pub async fn get(&self, kind: &str, name: &Name) -> Result<Option<Json>, Error> {
        let resource = Resource::built_in("v1", kind, !name.namespace.is_empty());
        match (self.written(&resource.id(name)), &self.client) {
            (None, Some(client)) => client.get(&resource, name, Detail::Full).await,
            (written, _) => Ok(written),
        }
    }
}
