//! What stands around a repository while it is tried: a cluster, or only the objects that are built so far.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::sync::Arc;

use opwright_cluster::{Catalog, Detail, Name, Query, Resource};
use opwright_engine::Host;
use opwright_engine::policy::{governing, labels_of};
use opwright_manifest::{ObjectId, PodOverrides, PodPaths, Policy, Shape};
use serde_json::Value as Json;

use super::Trouble;
use crate::Settings;
use crate::objects::Objects;
use crate::sources::generator::is_generator;
use crate::sources::{Artifact, SourceKind, SourceRef, Sources};

pub struct Site {
    pub settings: Arc<Settings>,
    pub sources: Arc<Sources>,
    pub host: Option<Arc<Host>>,
    /// Those that are in force without a host.
    pub policies: Vec<Arc<Policy>>,
}

impl Site {
    pub fn objects(&self) -> &Objects {
        &self.sources.objects
    }

    /// Takes an object as if it had been applied.
    pub fn add(&self, object: &Json) {
        if let Some(kind) = SourceKind::of(object) {
            self.sources.assume(kind, object);
        } else if is_generator(object) {
            self.sources.assume_generator(object);
        }
        self.objects().add(object.clone());
    }

    /// The cluster's objects of a kind, if there is a cluster that has it.
    pub async fn live(&self, group: &str, kind: &str) -> Result<Vec<Json>, String> {
        let Some(host) = &self.host else { return Ok(Vec::new()) };
        let Some(resource) = host.discovery.catalog().preferred(group, kind).cloned() else { return Ok(Vec::new()) };
        let query = Query { resource, namespace: String::new(), labels: String::new(), detail: Detail::Full };
        host.client.list(&query).await.map_err(|error| format!("cannot list the cluster's {kind}s: {error}"))
    }

    /// Whether an object of a build should count. A cluster knows a Secret better than a placeholder does.
    pub fn takes(&self, object: &Json, has_placeholders: bool) -> bool {
        !(has_placeholders && self.host.is_some() && object["kind"] == "Secret")
    }

    /// The artifact of a source, for the object `user`.
    pub async fn fetch(&self, source: &SourceRef, user: &Name) -> Result<Arc<Artifact>, Trouble> {
        self.check_online(source)?;
        self.sources.check_access(source, &user.namespace).await?;
        Ok(self.sources.fetch_now(source).await?.ok_or_else(|| format!("{source} has no artifact"))?)
    }

    pub fn check_online(&self, source: &SourceRef) -> Result<(), Trouble> {
        match self.sources.remote_behind(source).filter(|_| self.sources.is_offline()) {
            Some(remote) => Err(Trouble::Offline(format!("it needs {remote}"))),
            None => Ok(()),
        }
    }

    pub async fn shape(&self, overrides: PodOverrides, namespaces: &BTreeSet<String>) -> Result<Shape, String> {
        let shape = |policies| Shape::new(overrides.clone(), PodPaths::default(), policies);
        if let Some(host) = &self.host {
            return host.policies.shape(namespaces, shape).await;
        }
        let labels = |name: String| {
            let id = Resource::built_in("v1", "Namespace", false).id(&Name::new("", &name));
            ready(Ok(labels_of(&name, self.objects().written(&id).as_ref())))
        };
        governing(&self.policies, namespaces, labels).await.map(shape)
    }

    /// The kinds that are known, and those of these objects. One without a CRD is namespaced if its objects say so.
    pub fn catalog_with(&self, objects: &[Json]) -> Catalog {
        let served = self.host.as_ref().map(|host| host.discovery.catalog());
        let defined = self.objects().kinds(objects);
        let mut guessed = BTreeMap::<_, bool>::new();
        for ObjectId { group, kind, namespace, .. } in objects.iter().map(ObjectId::of) {
            let is_namespaced = !namespace.is_empty() || group.ends_with(".toolkit.fluxcd.io");
            *guessed.entry((group, kind)).or_default() |= is_namespaced;
        }
        let guessed = guessed
            .into_iter()
            .map(|((group, kind), is_namespaced)| Resource { group, ..Resource::built_in("v1", &kind, is_namespaced) });
        let known = served.iter().flat_map(|served| served.resources()).chain(defined.resources());
        known.map(|resource| Resource::clone(resource)).chain(guessed).collect()
    }
}
