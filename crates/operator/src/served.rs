//! The resources of one kind that a controller serves: their cache, their queue, and writes to them.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Cache, Detail, Error, Name, Query, Resource};
use opwright_engine::annotations::CLUSTER_OPERATOR;
use opwright_engine::{Host, Queue, RunError, Shard, operator_label, patiently};
use opwright_manifest::{ObjectId, PodPaths};
use opwright_watches::ClusterOperator;
use serde_json::{Value as Json, json};

use crate::schema::{FollowedSchema, Schema};
use crate::subject::{Digest, Subject, Subjects};

const ATTEMPTS: usize = 4;

pub struct Served {
    pub host: Arc<Host>,
    pub resource: Arc<Resource>,
    pub queue: Arc<Queue>,
    subjects: Arc<Subjects>,
    schema: FollowedSchema,
    /// Tells this controller from every other in the cluster, shards of the same kind included.
    title: Arc<str>,
    /// By namespace; one with none where all are watched.
    caches: Vec<(String, Cache<Subjects>)>,
}

impl Served {
    /// Returns once every resource is known. `digest` gives each its [`Subject::inputs`].
    pub async fn start(
        host: Arc<Host>,
        resource: Arc<Resource>,
        share: Shard,
        workers: usize,
        digest: Option<Digest>,
    ) -> Result<Self, RunError> {
        let queue = Queue::new(host.metrics.controller(&resource.kind, workers));
        let with = share.mark.as_ref().map(|selector| format!(" with {selector}"));
        let subjects = Arc::new(Subjects { share, queue: queue.clone(), digest });
        let watches_all = host.serving.namespaces.is_empty() || !resource.namespaced;
        let namespaces = if watches_all { vec![String::new()] } else { host.serving.namespaces.clone() };
        let start = |namespace: String| {
            let query = Query {
                resource: resource.clone(),
                namespace: namespace.clone(),
                labels: String::new(),
                detail: Detail::Full,
            };
            (namespace, Cache::start(host.client.clone(), query, subjects.clone()))
        };
        let caches: Vec<_> = namespaces.into_iter().map(start).collect();
        let within = Some(host.serving.namespaces.join(",")).filter(|_| !watches_all).map(|all| format!(" in {all}"));
        let title =
            [operator_label(&resource.group, &resource.kind), within.unwrap_or_default(), with.unwrap_or_default()]
                .concat()
                .into();
        host.policies.serve(&title);
        for (_, cache) in &caches {
            patiently(|| cache.filled())
                .await
                .map_err(|cause| RunError::Watch { kind: resource.kind.clone(), cause })?;
        }
        Ok(Self { host, resource, queue, subjects, schema: FollowedSchema::default(), title, caches })
    }

    /// Has the resources count in the process's ClusterOperator and in `own`. `holder` is what keeps them served.
    pub fn publish<H: Send + Sync + 'static>(holder: Arc<H>, served: fn(&H) -> &Self, own: Option<&ClusterOperator>) {
        let kept = holder.clone();
        let counts =
            |subject: &Arc<Subject>| !subject.is_deleting && subject.annotation(CLUSTER_OPERATOR) != Some("ignore");
        let conditions_of = move |name: &Name| Some(served(&kept).subject(name).filter(counts)?.conditions.clone());
        let Self { host, resource, queue, .. } = served(&holder);
        host.cluster_operators.follow(own, &resource.kind, queue, conditions_of);
    }

    /// The kind's schema, no older than `period` where it cannot be watched.
    pub(crate) async fn schema(&self, period: Duration) -> Result<Arc<Schema>, String> {
        self.schema.get(&self.host, &self.resource, period).await
    }

    /// What the annotation that names a resource's shard must say.
    pub fn mark(&self) -> Option<&str> {
        self.subjects.share.mark.as_deref()
    }

    fn cache(&self, namespace: &str) -> Option<&Cache<Subjects>> {
        self.caches.iter().find(|(covered, _)| covered.is_empty() || covered == namespace).map(|(_, cache)| cache)
    }

    pub fn subject(&self, name: &Name) -> Option<Arc<Subject>> {
        self.cache(&name.namespace)?.get(name).filter(|subject| subject.is_served)
    }

    pub fn wrote(&self, object: &Json) -> Option<Arc<Subject>> {
        self.cache(&Name::of(object).namespace).map(|cache| cache.wrote(object))
    }

    /// Gives a resource its place in the metrics.
    pub fn count(&self, name: &Name, subject: &Subject) {
        let Resource { group, version, kind, .. } = &*self.resource;
        self.host.metrics.resource_seen(group, version, kind, &name.namespace, &name.name, subject.created);
    }

    /// Takes a resource out of the metrics and of the policies' status.
    pub async fn forget(&self, name: &Name) {
        let Resource { group, version, kind, .. } = &*self.resource;
        self.host.metrics.resource_gone(group, version, kind, &name.namespace, &name.name);
        self.count_workloads(name, &[], &PodPaths::default()).await;
    }

    /// Tells the policies which workloads a resource has.
    pub async fn count_workloads(&self, name: &Name, objects: &[ObjectId], pod_paths: &PodPaths) {
        let workloads = objects.iter().filter(|id| pod_paths.kind_has_pods(&id.group, &id.kind));
        self.host.policies.count(&self.title, name, workloads.map(|id| id.namespace.as_str()).collect()).await;
    }

    /// Patches the metadata as `edit` says, on the condition that nobody has changed the resource in between.
    pub async fn edit_metadata(
        &self,
        name: &Name,
        uid: &str,
        edit: impl Fn(&Subject) -> Option<Json>,
    ) -> Result<(), Error> {
        self.edit(name, uid, "", |subject| Some(json!({"metadata": edit(subject)?}))).await
    }

    /// Likewise for the status.
    pub async fn edit_status(
        &self,
        name: &Name,
        uid: &str,
        edit: impl Fn(&Subject) -> Option<Json>,
    ) -> Result<(), Error> {
        let subresource = if self.resource.has_status { "/status" } else { "" };
        self.edit(name, uid, subresource, |subject| Some(json!({"status": edit(subject)?}))).await
    }

    async fn edit(
        &self,
        name: &Name,
        uid: &str,
        subresource: &str,
        edit: impl Fn(&Subject) -> Option<Json>,
    ) -> Result<(), Error> {
        let (client, path) = (&self.host.client, self.resource.path(name) + subresource);
        let mut known = self.subject(name);
        let mut attempt = 1;
        loop {
            let gone = || Error::Refused { code: 404, message: "it no longer exists, or is no longer ours".into() };
            let subject = known.filter(|subject| subject.uid == uid).ok_or_else(gone)?;
            let Some(mut patch) = edit(&subject) else { return Ok(()) };
            patch["metadata"]["resourceVersion"] = subject.resource_version.as_str().into();
            match client.merge(&path, &patch, Detail::Full).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                written => return written.map(|object| drop(self.wrote(&object))),
            }
            known = client
                .get(&self.resource, name, Detail::Full)
                .await?
                .map(|object| Arc::new(self.subjects.read(&object)));
        }
    }
}
