//! `run`, stopped early: what a resource would get, and what that would change.

mod live;
mod offline;

use std::collections::BTreeMap;

use opwright_manifest::{ObjectId, text};
use serde::Deserialize;
use serde_json::Value as Json;

pub use live::Comparer;
pub use offline::Renderer;

use opwright_watches::Watch;

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error(transparent)]
    Release(#[from] opwright_release::Error),
    #[error(transparent)]
    Cluster(#[from] opwright_cluster::Error),
    #[error("{0}")]
    Input(String),
}

/// The entry that would serve the resource.
pub fn watch_for<'a>(watches: &'a [Watch], resource: &Json) -> Result<&'a Watch, PreviewError> {
    let id = ObjectId::of(resource);
    let labels = BTreeMap::deserialize(&resource["metadata"]["labels"]).unwrap_or_default();
    let of_kind: Vec<&Watch> = watches.iter().filter(|watch| id.is(&watch.group, &watch.kind)).collect();
    // The API server shows a resource in every version, so an entry for another one serves it too.
    let has_other_version = |watch: &&Watch| !text(&resource["apiVersion"]).ends_with(&format!("/{}", watch.version));
    let selecting = of_kind.iter().copied().filter(|watch| watch.selector.matches(&labels));
    selecting.min_by_key(has_other_version).ok_or_else(|| {
        PreviewError::Input(match of_kind.first() {
            Some(watch) => format!("its labels do not match the watch's selector {}", watch.selector),
            None => "no watch names its kind".to_owned(),
        })
    })
}
