//! What every step of one build shares.

use std::cell::{Cell, OnceCell, RefCell};

use serde_json::Value as Json;

use crate::error::{Error, Location};
use crate::limits::Budget;
use crate::schema::{self, Schema};

#[derive(Default)]
pub struct Context {
    pub budget: Budget,
    /// The first `openapi` setting that is met holds for the rest of the build. `None` stands for Kubernetes' schema.
    chosen_schema: OnceCell<Option<Schema>>,
    /// Kustomize loads its own schema when it first needs it. A custom one replaces it before that, and joins it after.
    needed_own_schema: Cell<bool>,
    pub warnings: RefCell<Vec<Error>>,
    pub tolerated: RefCell<Option<Error>>,
}

impl Context {
    /// Without a document, this chooses the schema of Kubernetes.
    pub fn choose_schema(&self, document: Option<&Json>) {
        let custom = |document| Schema::custom(document, self.needed_own_schema.get());
        self.chosen_schema.get_or_init(|| document.map(custom));
    }

    pub fn merge_schema(&self) -> &Schema {
        self.needed_own_schema.set(true);
        self.custom_schema().unwrap_or_else(|| Schema::kubernetes())
    }

    /// The scopes of Kubernetes' own kinds hold whatever a custom schema says.
    pub fn is_cluster_scoped(&self, api_version: &str, kind: &str) -> bool {
        let is_namespaced =
            schema::is_namespaced(api_version, kind).or_else(|| self.custom_schema()?.is_namespaced(api_version, kind));
        self.needed_own_schema.update(|needed| needed || is_namespaced.is_none());
        is_namespaced == Some(false)
    }

    fn custom_schema(&self) -> Option<&Schema> {
        self.chosen_schema.get()?.as_ref()
    }

    pub fn warn(&self, location: &Location, message: impl Into<String>) {
        self.warnings.borrow_mut().push(location.error(message));
    }
}
