//! A resource's children at one moment, and how two such moments differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures_util::future::try_join_all;
use opwright_apply::runs_to_completion;
use opwright_cluster::Detail;
use opwright_explore::{RELEASE_NAMESPACE, Trial};
use opwright_manifest::managed::written_by;
use opwright_manifest::{ObjectId, items, normalize, text};
use opwright_release::preview::recorded;
use serde_json::Value as Json;

use super::bench::{Bench, MANAGER};

/// What they write is no part of what the operator made.
const OTHER_MANAGERS: [&str; 5] =
    ["kube-controller-manager", "kube-scheduler", "kube-apiserver", "opwright-sandbox", MANAGER];
/// Annotations in which Kubernetes counts an object's changes.
const COUNTERS: [&str; 2] = ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

#[derive(Clone, Debug, Default)]
pub struct Child {
    /// The fields that the operator wrote, without its marks.
    pub json: Json,
    /// With the defaults, and what others wrote.
    pub live: Json,
    pub uid: String,
    pub is_hook: bool,
    /// The latest revision lists it. One that it does not list has been spared.
    pub is_listed: bool,
    /// A Job whose rule says when it runs.
    pub has_run_rule: bool,
}

pub type Children = BTreeMap<ObjectId, Child>;

/// A field of an object, by its keys. An item of a list goes by its name. No keys stand for the object's existence.
pub type Field = (ObjectId, Vec<String>);

impl Bench<'_> {
    /// The children that exist, of those that the resource has now and of the `earlier` ones.
    pub async fn children(&self, resource: &Json, earlier: impl Iterator<Item = &ObjectId>) -> Result<Children> {
        let mut known: Children = earlier.map(|id| (id.clone(), Child::default())).collect();
        let listed = Child { is_listed: true, ..Child::default() };
        if let Some(of_role) = opwright_ansible::record::children_of(resource) {
            known.extend(of_role.into_iter().map(|id| (id, listed.clone())));
        } else {
            let catalog = self.discovery.catalog();
            for part in recorded(&self.client, &catalog, resource).await?.unwrap_or_default() {
                let child =
                    Child { is_hook: !part.events.is_empty(), has_run_rule: part.must_succeed, ..listed.clone() };
                known.insert(ObjectId::of(&part.object), child);
            }
        }
        let read = async |(id, child): (ObjectId, Child)| -> Result<_> {
            let live =
                self.find(&id, Detail::Full).await?.filter(|live| live["metadata"]["deletionTimestamp"].is_null());
            Ok(live.map(|live| {
                (id, Child { json: written(&live), uid: text(&live["metadata"]["uid"]).into(), live, ..child })
            }))
        };
        Ok(try_join_all(known.into_iter().map(read)).await?.into_iter().flatten().collect())
    }

    pub async fn find(&self, id: &ObjectId, detail: Detail) -> Result<Option<Json>> {
        let mut catalog = self.discovery.catalog();
        if catalog.preferred(&id.group, &id.kind).is_none() {
            catalog = self.discovery.no_older_than(std::time::Duration::from_secs(1)).await?;
        }
        let Some(resource) = catalog.preferred(&id.group, &id.kind) else { return Ok(None) };
        Ok(self.client.get(resource, &id.into(), detail).await?)
    }

    /// Returns whether the object was there.
    pub async fn delete(&self, id: &ObjectId) -> Result<bool> {
        let Some(live) = self.find(id, Detail::Metadata).await? else { return Ok(false) };
        if let Some(resource) = self.discovery.catalog().preferred(&id.group, &id.kind) {
            self.client.delete(resource, &id.into(), text(&live["metadata"]["uid"])).await?;
        }
        Ok(true)
    }
}

fn written(live: &Json) -> Json {
    let mut json = written_by(live, |manager| !OTHER_MANAGERS.contains(&manager));
    // A role may have written `stringData`, which the server stores as `data`.
    if live["kind"] == "Secret" {
        json["data"] = live["data"].clone();
    }
    (json["apiVersion"], json["kind"]) = (live["apiVersion"].clone(), live["kind"].clone());
    json["metadata"]["name"] = live["metadata"]["name"].clone();
    json["metadata"]["ownerReferences"].take();
    for section in ["labels", "annotations"] {
        let Some(marks) = json["metadata"][section].as_object_mut() else { continue };
        marks.retain(|key, _| {
            key == "opwright.dev/generate-once"
                || !key.starts_with("opwright.dev/") && !COUNTERS.contains(&key.as_str())
        });
    }
    json
}

/// The objects of a render. Those in the release's own namespace name none.
pub fn rendered(trial: &Trial) -> Children {
    rendered_beside(trial, None)
}

/// The same, less those that `other` has unchanged.
pub fn rendered_beside(trial: &Trial, other: Option<&Trial>) -> Children {
    let objects = trial.new_objects(other).filter(|object| !object.is_crd_file).map(|object| {
        let (mut id, mut json) = (ObjectId::of(&object.json), object.json.clone());
        if id.namespace == RELEASE_NAMESPACE {
            id.namespace.clear();
        }
        normalize(&mut json);
        (id, Child { json, is_hook: !object.hook_events.is_empty(), is_listed: true, ..Child::default() })
    });
    objects.collect()
}

/// The fields that differ, and the objects that only one side has.
pub fn differences(before: &Children, after: &Children) -> BTreeSet<Field> {
    let mut found = BTreeSet::new();
    for id in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        match (before.get(id), after.get(id)) {
            (Some(old), Some(new)) => {
                compare(&old.json, &new.json, &mut Vec::new(), &mut |keys| found.extend([(id.clone(), keys)]))
            }
            _ => found.extend([(id.clone(), Vec::new())]),
        }
    }
    found
}

/// The same for live objects. A default that the operator has come to own in one of them is no difference.
pub fn live_differences(before: &Children, after: &Children) -> BTreeSet<Field> {
    let mut found = differences(before, after);
    found.retain(|field @ (id, keys)| {
        let Some((old, new)) = before.get(id).zip(after.get(id)) else { return true };
        let mut differs = keys.is_empty();
        compare(&old.live, &new.live, &mut Vec::new(), &mut |keys| differs |= overlaps(field, &(id.clone(), keys)));
        differs
    });
    found
}

/// Hooks that run to their end, and Jobs with a rule, run when the author says and not when a value changes.
pub fn runs_when_told(id: &ObjectId, child: &Child) -> bool {
    runs_to_completion(id) && (child.is_hook || child.has_run_rule)
}

fn compare(old: &Json, new: &Json, keys: &mut Vec<String>, found: &mut dyn FnMut(Vec<String>)) {
    if old == new {
        return;
    }
    let (Some(old), Some(new)) = (members(old), members(new)) else { return found(keys.clone()) };
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        keys.push((*key).to_owned());
        compare(old.get(key).unwrap_or(&&Json::Null), new.get(key).unwrap_or(&&Json::Null), keys, found);
        keys.pop();
    }
}

/// `None` for a value that is compared whole. Nothing counts as an empty map or list.
fn members(value: &Json) -> Option<BTreeMap<&str, &Json>> {
    match value {
        Json::Null => Some(BTreeMap::new()),
        Json::Object(fields) => Some(fields.iter().map(|(key, inner)| (key.as_str(), inner)).collect()),
        Json::Array(_) => {
            let named =
                items(value).iter().map(|it| Some((it["name"].as_str().or(it["metadata"]["name"].as_str())?, it)));
            named.collect::<Option<BTreeMap<_, _>>>().filter(|named| named.len() == items(value).len())
        }
        _ => None,
    }
}

/// Whether one of the two fields lies within the other.
pub fn overlaps((id, keys): &Field, (other, other_keys): &Field) -> bool {
    id == other && (keys.starts_with(other_keys) || other_keys.starts_with(keys))
}

#[cfg(test)]
pub fn children_of(yaml: &str) -> Children {
    let objects = opwright_manifest::objects_of(yaml).unwrap().into_iter();
    objects.map(|json| (ObjectId::of(&json), Child { json, is_listed: true, ..Child::default() })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_go_by_their_names_and_an_empty_map_is_none() {
        let pod =
            |spec: &str| children_of(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {spec}}}"));
        let before = pod("{containers: [{name: web, args: [a]}, {name: log, image: x}], securityContext: {}}");
        let after = pod("{containers: [{name: log, image: x}, {name: web, args: [b]}], hostPID: false}");
        let found: Vec<_> = differences(&before, &after).into_iter().map(|(_, keys)| keys.join(".")).collect();
        assert_eq!(found, ["spec.containers.web.args", "spec.hostPID"]);
    }
}
