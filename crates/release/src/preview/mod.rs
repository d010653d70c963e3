//! Shows a release without changing it: as it is recorded, as it would be rendered, and as it would differ.

mod offline;

use opwright_cluster::{Catalog, Client, Detail, Name, Query, Resource};
use opwright_manifest::{items, text};
use serde_json::Value as Json;

pub use crate::diff::diff;
pub use offline::{Draft, Sketch, known_kinds};

use crate::Error;
use crate::plan::Plan;
use crate::record::Body;
use crate::revision::Stored;
use crate::state::State;
use opwright_apply::OWNER_LABEL;

/// An object of a release, without the marks of ownership.
pub struct Part {
    /// As the chart wrote it, in its namespace.
    pub object: Json,
    /// The events that it is a hook for.
    pub events: Vec<String>,
}

fn parts_of(plan: Plan) -> Vec<Part> {
    let objects = plan.objects.into_iter().map(|planned| Part { object: planned.json, events: Vec::new() });
    objects.chain(plan.hooks.into_iter().map(|hook| Part { object: hook.object.json, events: hook.events })).collect()
}

/// The objects and hooks of the latest revision that `owner` has, if it has one.
pub async fn recorded(client: &Client, catalog: &Catalog, owner: &Json) -> Result<Option<Vec<Part>>, Error> {
    // A cluster-scoped owner has no namespace, so its records are looked for in all.
    let Name { namespace, name } = Name::of(owner);
    let secrets = std::sync::Arc::new(Resource::built_in("v1", "Secret", true));
    let uid = &owner["metadata"]["uid"];
    // A HelmRelease says where its records are. They may have any name, and only a label tells whose they are.
    let (namespace, mark) = match owner["status"]["storageNamespace"].as_str() {
        Some(storage) => (storage.to_owned(), format!("{OWNER_LABEL}={}", text(uid))),
        None if opwright_manifest::names::is_label_value(&name) => (namespace, format!("name={name}")),
        None => return Ok(None),
    };
    let query =
        Query { resource: secrets.clone(), namespace, labels: format!("owner=helm,{mark}"), detail: Detail::Metadata };
    let records = client.list(&query).await?;
    let is_owned = |record: &&Json| {
        record["metadata"]["labels"][OWNER_LABEL] == *uid
            || items(&record["metadata"]["ownerReferences"]).iter().any(|by| by["uid"] == *uid)
    };
    let Some(latest) = records.iter().filter(is_owned).max_by_key(|record| Stored::of(record).number) else {
        return Ok(None);
    };
    let Some(secret) = client.get(&secrets, &Name::of(latest), Detail::Full).await? else { return Ok(None) };
    let mut plan = Plan::read(&Body::decode(&secret)?.record, catalog)?;
    let state = Stored::of(&secret).state.and_then(|state| State::parse(&state).ok()).unwrap_or_default();
    plan.objects.retain(|object| {
        !state.objects.inventory.iter().any(|entry| entry.only_borrowed && entry.id == object.entry.id)
    });
    Ok(Some(parts_of(plan)))
}

/// The objects that the owner's status lists, for those who may not read its records.
pub fn published(catalog: &Catalog, owner: &Json) -> Vec<Part> {
    let manifest = text(&owner["status"]["deployedRelease"]["manifest"]);
    let objects = Plan::objects_in(manifest, &Name::of(owner), 0, catalog).unwrap_or_default();
    objects.into_iter().map(|planned| Part { object: planned.json, events: Vec::new() }).collect()
}
