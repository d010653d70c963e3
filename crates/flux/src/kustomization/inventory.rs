//! Where a Kustomization's objects are recorded: `status.inventory`, in Flux's form, and an annotation for those that
//! are retained. Flux would prune these if it found them in the inventory.

use std::collections::HashSet;

use opwright_apply::{Entry, Retention};
use opwright_cluster::Catalog;
use opwright_manifest::{ObjectId, items, text};
use serde::Serialize;
use serde_json::json;

use super::order::place_of;
use crate::status::Status;
use crate::subject::Subject;

/// Lists the objects that have left the source, and stay because they hold data.
pub const RETAINED: &str = "opwright.dev/retained";
/// The rest of the object must fit beside it into the 1.5 MiB that etcd takes.
const MOST_BYTES: usize = 1 << 20;
const RBAC: &str = "rbac.authorization.k8s.io";

/// One entry of the inventory.
#[derive(Serialize)]
pub struct Listed {
    id: String,
    v: String,
}

impl Listed {
    pub fn new(id: &ObjectId, version: &str) -> Self {
        Self { id: spell(id), v: version.to_owned() }
    }

    pub fn object(&self) -> Option<ObjectId> {
        parse(&self.id)
    }
}

/// The objects of an inventory in Flux's form, which a HelmRelease has too.
pub fn objects(status: &Status) -> Vec<ObjectId> {
    items(&status.get("inventory")["entries"]).iter().filter_map(|entry| parse(text(&entry["id"]))).collect()
}

fn spell(ObjectId { group, kind, namespace, name }: &ObjectId) -> String {
    let name = if group == RBAC { name.replace(':', "__") } else { name.clone() };
    format!("{namespace}_{name}_{group}_{kind}")
}

fn parse(spelt: &str) -> Option<ObjectId> {
    let (namespace, rest) = spelt.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    let name = if group == RBAC { name.replace("__", ":") } else { name.to_owned() };
    Some(ObjectId { group: group.into(), kind: kind.into(), namespace: namespace.into(), name })
}

/// Every object that is recorded and not `wanted`, in the order in which they were applied.
pub fn recorded(subject: &Subject, status: &Status, wanted: &[Listed], catalog: &Catalog) -> Vec<Entry> {
    let listed = items(&status.get("inventory")["entries"]).iter().map(|entry| (text(&entry["id"]), None));
    let retained = subject.annotation(RETAINED).unwrap_or_default().split(',');
    let mut met: HashSet<String> = wanted.iter().map(|listed| listed.id.clone()).collect();
    let entry = |(spelt, retained): (&str, _)| {
        let mut id = parse(spelt)?;
        // Flux has listed cluster-scoped objects with a namespace. They must not pass for other objects than the wanted.
        if catalog.preferred(&id.group, &id.kind).is_some_and(|resource| !resource.namespaced) {
            id.namespace.clear();
        }
        met.insert(spell(&id)).then(|| Entry { retained, ..Entry::new(id) })
    };
    let mut entries: Vec<_> =
        retained.map(|spelt| (spelt, Some(Retention::UntilConsent))).chain(listed).filter_map(entry).collect();
    entries.sort_by_cached_key(|entry| place_of(&entry.id));
    entries
}

/// The same, to be pruned.
pub fn stale(subject: &Subject, status: &Status, wanted: &[Listed], catalog: &Catalog) -> Vec<Entry> {
    // What a Secret holds is in the source's history. The gate spares one that says otherwise.
    recorded(subject, status, wanted, catalog).into_iter().map(|entry| Entry { is_plain: true, ..entry }).collect()
}

/// Adds objects that are about to be made, and says whether any was missing.
pub fn extend<'a>(status: &mut Status, more: impl Iterator<Item = &'a Listed>) -> Result<bool, String> {
    let known = items(&status.get("inventory")["entries"]);
    let ids: HashSet<&str> = known.iter().map(|entry| text(&entry["id"])).collect();
    let missing: Vec<_> = more.filter(|listed| !ids.contains(&*listed.id)).map(|listed| json!(listed)).collect();
    let inventory = json!({"entries": ([known, &missing].concat())});
    if missing.is_empty() {
        return Ok(false);
    }
    if inventory.to_string().len() > MOST_BYTES {
        return Err("the list of its objects exceeds the limit of 1 MiB; divide them among Kustomizations".into());
    }
    status.set("inventory", inventory);
    Ok(true)
}

/// The value of [`RETAINED`].
pub fn retained(stale: &[Entry]) -> Option<String> {
    let retained = stale.iter().filter(|entry| entry.retained.is_some());
    retained.map(|entry| spell(&entry.id)).reduce(|list, next| format!("{list},{next}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_spelt_as_in_flux_and_read_back() {
        for (spelt, name) in [
            ("apps_web_apps_Deployment", "web"),
            ("_apps__Namespace", "apps"),
            ("_system__a_b_rbac.authorization.k8s.io_ClusterRole", "system:a_b"),
        ] {
            let id = parse(spelt).unwrap();
            assert_eq!((id.name.as_str(), spell(&id).as_str()), (name, spelt));
        }
        assert_eq!(parse("a_b"), None);
    }
}
