//! An object as it should be.

use opwright_cluster::Catalog;
use opwright_manifest::{Fingerprint, Handling, ObjectId, Predecessor, normalize, text};
use serde_json::Value as Json;

use crate::{Directives, Entry, is_kept, runs_to_completion};

/// An object with all that decides how it is written.
#[derive(Clone, Debug, Default)]
pub struct Desired {
    /// Its entry as it is before any apply. The caller sets `body` once `json` is final.
    pub entry: Entry,
    /// What is sent while the object is ours alone.
    pub json: Json,
    /// What is sent if it is shared or borrowed: the same, without the marks of ownership.
    pub unmarked: Option<Json>,
    /// For a Job or Pod, the digest of its spec before overrides and policy, which alone do not run it again.
    pub fixed_spec: Option<Fingerprint>,
    /// The file that made it, if that is known.
    pub source: String,
    /// It is written at some point of its set's life, and is in no inventory.
    pub is_hook: bool,
    /// What its author's rules say about it.
    pub handling: Handling,
    /// Whether it may have an owner reference, and so be left to the garbage collector.
    pub is_collectable: bool,
    /// The program that may have made it before, and from which it is taken over.
    pub predecessor: Option<Predecessor>,
    /// JSON pointers to the fields whose drift does not count. An empty one exempts the whole object.
    pub ignored_paths: Vec<String>,
    /// What it asks of its owner, if that is a Kustomization.
    pub directives: Directives,
}

/// An object that cannot be told from others.
#[derive(Debug, thiserror::Error)]
#[error("{object} whose {field} is missing or is not text")]
pub struct InvalidObject {
    object: String,
    field: &'static str,
}

impl Desired {
    /// Gives the object `namespace` if it names none, and takes its namespace away if `catalog` says that it has none.
    pub fn new(mut json: Json, namespace: &str, catalog: &Catalog) -> Result<Self, InvalidObject> {
        let mut id = ObjectId::of(&json);
        let required = [("apiVersion", text(&json["apiVersion"])), ("kind", &id.kind), ("metadata.name", &id.name)];
        if let Some((field, _)) = required.into_iter().find(|(_, value)| value.is_empty()) {
            let object = format!("{} {}", id.kind, id.name);
            let object = Some(object.trim()).filter(|object| !object.is_empty()).unwrap_or("an object");
            return Err(InvalidObject { object: object.to_owned(), field });
        }
        normalize(&mut json);
        if catalog.preferred(&id.group, &id.kind).is_some_and(|resource| !resource.namespaced) {
            id.namespace.clear();
        } else if id.namespace.is_empty() {
            namespace.clone_into(&mut id.namespace);
        }
        if let Some(metadata) = json.get_mut("metadata").and_then(Json::as_object_mut) {
            match id.namespace.as_str() {
                "" => metadata.remove("namespace"),
                namespace => metadata.insert("namespace".into(), namespace.into()),
            };
        }
        let fixed_spec = runs_to_completion(&id).then(|| Fingerprint::of(&json["spec"]));
        let expires = id.is("batch", "Job") && json["spec"]["ttlSecondsAfterFinished"].is_number();
        let replicas = json["spec"]["replicas"].as_i64();
        let entry = Entry { replicas, keep: is_kept(&json), expires, ..Entry::new(id) };
        Ok(Self { entry, json, fixed_spec, ..Self::default() })
    }

    /// Which object it is.
    pub fn id(&self) -> &ObjectId {
        &self.entry.id
    }

    /// The version of its kind that it is written in, with the group.
    pub fn api_version(&self) -> &str {
        text(&self.json["apiVersion"])
    }
}
