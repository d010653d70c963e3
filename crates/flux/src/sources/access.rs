//! `spec.accessFrom`: which other namespaces may use a source.

use std::collections::BTreeMap;

use opwright_cluster::Name;
use serde::Deserialize;

use super::{SourceKind, SourceRef, Sources};
use crate::objects::Objects;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sharing {
    access_from: Option<AccessFrom>,
    /// A HelmChart's, which hands on what it has from there.
    source_ref: Option<Origin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessFrom {
    #[serde(default)]
    namespace_selectors: Vec<NamespaceSelector>,
}

/// Any other key is refused, since a misspelt one would select every namespace.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NamespaceSelector {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Origin {
    kind: String,
    name: String,
}

impl Sources {
    /// Says why objects of this namespace may not use the source. One without `accessFrom` is open to all.
    pub async fn check_access(&self, source: &SourceRef, namespace: &str) -> Result<(), String> {
        if source.name.namespace == namespace || source.kind == SourceKind::ExternalArtifact {
            return Ok(());
        }
        let sharing = self.sharing_of(source)?;
        sharing.admit(&self.objects, source, namespace).await?;
        let Some(Origin { kind, name }) = sharing.source_ref else { return Ok(()) };
        let Some(kind) = SourceKind::named(&kind) else { return Ok(()) };
        let origin = SourceRef { kind, name: Name::new(&source.name.namespace, &name) };
        self.sharing_of(&origin)?.admit(&self.objects, &origin, namespace).await
    }

    fn sharing_of(&self, source: &SourceRef) -> Result<Sharing, String> {
        let subject = self.subject(source).ok_or_else(|| format!("{source} does not exist"))?;
        subject.spec().map_err(|cause| format!("cannot tell who may use {source}: {cause}"))
    }
}

impl Sharing {
    async fn admit(&self, objects: &Objects, source: &SourceRef, namespace: &str) -> Result<(), String> {
        let Some(access_from) = &self.access_from else { return Ok(()) };
        let read = objects.get("Namespace", &Name::new("", namespace)).await;
        let object = read.map_err(|error| format!("cannot tell whether {source} may be used: {error}"))?;
        let labels = &object.unwrap_or_default()["metadata"]["labels"];
        let selects =
            |selector: &NamespaceSelector| selector.match_labels.iter().all(|(key, value)| labels[key] == *value);
        if access_from.namespace_selectors.iter().any(selects) {
            return Ok(());
        }
        Err(format!("cannot use {source}: its spec.accessFrom does not select the namespace {namespace}"))
    }
}
