//! What the cache holds of a served resource.

use std::ops::Deref;
use std::sync::Arc;

use opwright_apply::Owner;
use opwright_cluster::{Interner, Name, Resource};
use opwright_manifest::{items, text};
use serde_json::Value as Json;

use crate::annotations::OF_A_CHILD;
use crate::{Conditions, operator_label};

/// The part of a resource that one front end reads. It is held for every resource, so it should be small.
pub trait Content: PartialEq + Send + Sync + 'static {
    /// The prefixes of the annotations that are kept, besides `opwright.dev/`.
    const ANNOTATION_PREFIXES: &[&str] = &[];

    /// Whose names the kind has in metrics and logs.
    const NAMING: Naming = Naming::OperatorSdk;

    /// Those of the stored status.
    fn conditions(&self) -> Conditions;

    /// A suspended resource does not count in a ClusterOperator.
    fn is_suspended(&self) -> bool {
        false
    }

    /// Whether the status says that no retry can help. A pass that leaves a resource so counts as an error.
    fn is_stalled(&self) -> bool {
        false
    }
}

/// The program whose dashboards and tools are to find a kind's metrics and log lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    OperatorSdk,
    Flux,
}

impl Naming {
    /// The label `controller` of a kind's metrics.
    pub(super) fn controller(self, kind: &str) -> String {
        match self {
            Self::OperatorSdk => format!("{}-controller", kind.to_lowercase()),
            Self::Flux => kind.to_lowercase(),
        }
    }
}

/// One version of a served resource: its metadata, and the front end's [`Content`], to which it dereferences.
#[derive(Debug, PartialEq)]
pub struct Subject<C> {
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// In seconds since 1970.
    pub created: i64,
    pub is_deleting: bool,
    pub finalizers: Arc<Vec<String>>,
    pub annotations: Arc<Vec<(String, String)>>,
    content: C,
}

// Most resources of a kind have the same.
static FINALIZERS: Interner<Vec<String>> = Interner::new();
static ANNOTATIONS: Interner<Vec<(String, String)>> = Interner::new();

impl<C: Content> Subject<C> {
    /// Reads the metadata of `object`, from which `content` was made.
    pub fn new(object: &Json, content: C) -> Self {
        let metadata = &object["metadata"];
        let is_kept = |key: &str| {
            let mut prefixes = C::ANNOTATION_PREFIXES.iter().chain(&["opwright.dev/"]);
            prefixes.any(|prefix| key.starts_with(prefix)) && !OF_A_CHILD.contains(&key)
        };
        let annotations = metadata["annotations"].as_object().into_iter().flatten().filter(|(key, _)| is_kept(key));
        Self {
            uid: text(&metadata["uid"]).to_owned(),
            resource_version: text(&metadata["resourceVersion"]).to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            created: text(&metadata["creationTimestamp"]).parse().map_or(0, jiff::Timestamp::as_second),
            is_deleting: metadata["deletionTimestamp"].is_string(),
            finalizers: FINALIZERS
                .intern(items(&metadata["finalizers"]).iter().map(|it| text(it).to_owned()).collect()),
            annotations: ANNOTATIONS.intern(annotations.map(|(key, it)| (key.clone(), text(it).to_owned())).collect()),
            content,
        }
    }

    /// Finds only keys with one of the [`Content::ANNOTATION_PREFIXES`], and ours.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// Whether it has been made, edited or deleted since its status was last written.
    pub fn is_awaited(&self) -> bool {
        self.is_deleting || !self.conditions().have_observed(self.generation)
    }

    /// Whether this finalizer is among the resource's.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|known| known == finalizer)
    }

    /// The resource as the owner of objects that refer to it.
    pub fn owner(&self, name: &Name, resource: &Resource) -> Owner {
        Owner {
            id: resource.id(name),
            api_version: resource.api_version(),
            uid: self.uid.clone(),
            operator: operator_label(&resource.group, &resource.kind),
            is_referenced: true,
        }
    }
}

impl<C> Deref for Subject<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.content
    }
}
