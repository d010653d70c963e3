//! The one writer of a served resource's finalizers and annotations.

use opwright_cluster::{Detail, Error, Name};
use serde_json::{Map, Value as Json, json};

use super::{Content, Served, Subject};
use crate::annotations::SERVED_BY;

/// What a resource's metadata should say. All of it is one write, and none is made if it says so already.
#[derive(Default)]
pub struct MetadataEdit<'a> {
    /// One of [`super::ServeOptions::finalizers`]. The API server refuses a new one once the deletion has begun.
    pub add_finalizer: Option<&'a str>,
    pub remove_finalizers: Vec<&'a str>,
    /// None removes the annotation.
    pub annotations: Vec<(&'a str, Option<String>)>,
}

impl MetadataEdit<'_> {
    /// The merge patch of the metadata, if anything differs.
    fn patch<C: Content>(mut self, subject: &Subject<C>, shard: Option<&str>) -> Option<Map<String, Json>> {
        let mut finalizers: Vec<&str> = subject.finalizers.iter().map(String::as_str).collect();
        finalizers.retain(|finalizer| !self.remove_finalizers.contains(finalizer));
        if let Some(wanted) = self.add_finalizer {
            finalizers.extend((!finalizers.contains(&wanted)).then_some(wanted));
            // The shard must still find the resource, to remove the finalizer, should it lose its labels.
            self.annotations.push((SERVED_BY, shard.map(str::to_owned)));
        }
        self.annotations.retain(|(key, value)| subject.annotation(key) != value.as_deref());
        let mut patch = Map::new();
        if finalizers != *subject.finalizers {
            patch.insert("finalizers".into(), json!(finalizers));
        }
        if !self.annotations.is_empty() {
            patch.insert("annotations".into(), self.annotations.into_iter().collect());
        }
        (!patch.is_empty()).then_some(patch)
    }
}

impl<C: Content> Served<C> {
    /// Makes the edit that `edit` gives for the latest version. Fails as not found if the UID is gone.
    pub async fn edit_metadata<'a>(
        &self,
        name: &Name,
        uid: &str,
        edit: impl Fn(&Subject<C>) -> MetadataEdit<'a>,
    ) -> Result<(), Error> {
        let written = self.write(name, uid, |subject| {
            let mut metadata = edit(&subject).patch(&subject, self.shard.mark())?;
            metadata.insert("resourceVersion".into(), subject.resource_version.as_str().into());
            let (path, patch) = (self.resource.path(name), json!({"metadata": metadata}));
            Some(async move { self.host.client.merge(&path, &patch, Detail::Full).await })
        });
        written.await.map(drop)
    }

    /// Whether the resource has one of our finalizers.
    pub fn has_finalizer(&self, subject: &Subject<C>) -> bool {
        self.finalizers.iter().any(|finalizer| subject.has_finalizer(finalizer))
    }

    /// Whether the resource will outlast our finalizers.
    pub fn has_other_finalizers(&self, subject: &Subject<C>) -> bool {
        subject.finalizers.iter().any(|finalizer| !self.finalizers.contains(finalizer))
    }
}
