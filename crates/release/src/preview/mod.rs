//! Shows a release without changing it: as it is recorded, as it would be rendered, and as it would differ.

mod offline;

use opwright_cluster::{Catalog, Client, Detail, Name, NameParts, Query, Resource};
use opwright_manifest::{ObjectId, items, text};
use serde_json::Value as Json;

pub use crate::diff::diff;
pub use offline::{Draft, Sketch, known_kinds};

use crate::Error;
use crate::plan::Plan;
use crate::record::Body;
use crate::revision::Stored;
use crate::state::State;
use opwright_apply::{End, Entry, OWNER_LABEL};

/// An object of a release, without the marks of ownership.
#[derive(Default)]
pub struct Part {
    /// As the chart wrote it, in its namespace.
    pub object: Json,
    /// The events that it is a hook for.
    pub events: Vec<String>,
    /// The objects that its change is held back for.
    pub waits_for: Vec<ObjectId>,
    /// It is a Job that is ready only once it has succeeded.
    pub must_succeed: bool,
    /// How the Job or Pod has ended, as far as that is recorded.
    pub end: Option<End>,
}

impl Part {
    /// An object that is no hook, and of which nothing else is known.
    pub fn new(object: Json) -> Self {
        Self { object, ..Self::default() }
    }

    fn describe(&mut self, entry: &Entry, all: &[Entry]) {
        let awaited = all.iter().filter(|other| entry.hold.is_some() && entry.step.follows(&other.step));
        self.waits_for = awaited.map(|other| other.id.clone()).collect();
        self.must_succeed = entry.run.is_some() || (entry.step.is_ordered() && entry.id.is("batch", "Job"));
        self.end.clone_from(&entry.end);
    }
}

fn parts_of(plan: Plan) -> Vec<Part> {
    let objects = plan.objects.into_iter().map(|planned| Part::new(planned.json));
    let hooks = plan.hooks.into_iter().map(|hook| Part { events: hook.events, ..Part::new(hook.object.json) });
    objects.chain(hooks).collect()
}

/// The objects and hooks of the latest revision that `owner` has, if it has one.
pub async fn recorded(client: &Client, catalog: &Catalog, owner: &Json) -> Result<Option<Vec<Part>>, Error> {
    read_parts(client, catalog, owner, false).await
}

/// Its hooks that `helm test` runs, in their order.
pub async fn recorded_tests(client: &Client, catalog: &Catalog, owner: &Json) -> Result<Vec<Part>, Error> {
    let parts = read_parts(client, catalog, owner, true).await?.into_iter().flatten();
    Ok(parts.filter(|part| part.events.iter().any(|event| event == "test")).collect())
}

async fn read_parts(
    client: &Client,
    catalog: &Catalog,
    owner: &Json,
    with_tests: bool,
) -> Result<Option<Vec<Part>>, Error> {
    // A cluster-scoped owner has no namespace, so its records are looked for in all.
    let NameParts { namespace, name } = Name::of(owner).into_parts();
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
    let mut plan = Plan::with_tests(&Body::decode(&secret)?.record, catalog, |_| with_tests)?;
    let state = Stored::of(&secret).state.and_then(|state| State::parse(&state.text()).ok()).unwrap_or_default();
    let entries = &state.objects.inventory;
    let entry_of = |id: &ObjectId| entries.iter().find(|entry| entry.id == *id);
    plan.objects.retain(|object| entry_of(object.id()).is_none_or(|entry| !entry.only_borrowed));
    plan.objects.sort_by_cached_key(|object| entry_of(object.id()).map_or(0, |entry| entry.step.depth));
    let mut parts = parts_of(plan);
    for part in &mut parts {
        entry_of(&ObjectId::of(&part.object)).inspect(|entry| part.describe(entry, entries));
    }
    Ok(Some(parts))
}

/// The objects that the owner's status lists, for those who may not read its records.
pub fn published(catalog: &Catalog, owner: &Json) -> Vec<Part> {
    let manifest = text(&owner["status"]["deployedRelease"]["manifest"]);
    let objects = Plan::objects_in(manifest, &Name::of(owner), 0, catalog).unwrap_or_default();
    objects.into_iter().map(|planned| Part::new(planned.json)).collect()
}
