//! Finds the pod templates in an object.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::merge::map_at;
use crate::json::{group, items, text};

pub const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// Where custom kinds keep their pods. The built-in kinds are always known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PodPaths(Vec<PodPath>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodPath {
    pub group: String,
    pub kind: String,
    /// Keys joined by dots. A `*` stands for every item of a list or map.
    pub path: String,
    /// Whether the path ends at a pod template, with `metadata` and `spec`, or at a bare pod spec.
    pub is_template: bool,
}

impl FromIterator<PodPath> for PodPaths {
    fn from_iter<I: IntoIterator<Item = PodPath>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}

impl PodPaths {
    /// Goes by `apiVersion` and `kind` alone.
    pub fn has_pods(&self, object: &Json) -> bool {
        self.kind_has_pods(group(object), text(&object["kind"]))
    }

    pub fn kind_has_pods(&self, group: &str, kind: &str) -> bool {
        !self.paths_of(group, kind).is_empty()
    }

    /// The object's pod templates and pod specs, whole.
    pub fn templates<'a>(&self, object: &'a Json) -> Vec<&'a Json> {
        let paths = self.paths_of(group(object), text(&object["kind"]));
        paths.iter().flat_map(|(path, _)| locate(object, path)).filter_map(|at| object.pointer(&at)).collect()
    }

    /// Hands each pod of the object to `visit`.
    pub(super) fn each_pod<E>(&self, object: &mut Json, mut visit: impl FnMut(Pod) -> Result<(), E>) -> Result<(), E> {
        for (path, is_template) in self.paths_of(group(object), text(&object["kind"])) {
            for pointer in locate(object, path) {
                if let Some(Json::Object(root)) = object.pointer_mut(&pointer) {
                    visit(Pod { root, is_template })?;
                }
            }
        }
        Ok(())
    }

    /// Why pods that the object seems to have cannot be shaped.
    pub(super) fn out_of_reach(&self, object: &Json) -> Option<String> {
        let paths = self.paths_of(group(object), text(&object["kind"]));
        if paths.is_empty() && lists_containers(&object["spec"]) {
            return Some("keeps its pods as they are, because no `podPaths` entry names its kind".to_owned());
        }
        let (path, _) = paths.first().filter(|_| self.templates(object).is_empty())?;
        Some(format!("has no pods at {path}"))
    }

    fn paths_of(&self, group: &str, kind: &str) -> Vec<(&str, bool)> {
        let built_in = match (group, kind) {
            ("", "Pod") => "",
            ("", "PodTemplate") => "template",
            ("batch", "CronJob") => "spec.jobTemplate.spec.template",
            ("apps" | "extensions", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", "Job")
            | ("", "ReplicationController") => "spec.template",
            _ => {
                let declared = self.0.iter().filter(|entry| entry.group == group && entry.kind == kind);
                return declared.map(|entry| (entry.path.as_str(), entry.is_template)).collect();
            }
        };
        vec![(built_in, true)]
    }
}

fn lists_containers(value: &Json) -> bool {
    let inner = value.as_object().into_iter().flat_map(Map::values);
    value["containers"][0]["name"].is_string() || inner.chain(items(value)).any(lists_containers)
}

/// JSON pointers to the maps that a path leads to.
fn locate(object: &Json, path: &str) -> Vec<String> {
    let mut found = vec![(String::new(), object)];
    for step in path.split_terminator('.') {
        let mut deeper = Vec::new();
        for (pointer, value) in found {
            let keyed = value.as_object().into_iter().flatten().map(|(key, child)| (key.clone(), child));
            let indexed = items(value).iter().enumerate().map(|(index, child)| (index.to_string(), child));
            for (key, child) in keyed.chain(indexed).filter(|(key, _)| step == "*" || step == key) {
                deeper.push((format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), child));
            }
        }
        found = deeper;
    }
    found.into_iter().filter(|(_, value)| value.is_object()).map(|(pointer, _)| pointer).collect()
}

/// A pod template, or a bare pod spec, inside some object.
pub(super) struct Pod<'a> {
    root: &'a mut Map<String, Json>,
    is_template: bool,
}

impl<'a> Pod<'a> {
    pub fn of_template(root: &'a mut Map<String, Json>) -> Self {
        Self { root, is_template: true }
    }

    /// The amounts of the pod as a whole.
    pub fn resources(&self) -> &Json {
        self.existing_spec().and_then(|spec| spec.get("resources")).unwrap_or(&Json::Null)
    }

    pub fn metadata(&mut self) -> Option<&mut Map<String, Json>> {
        self.is_template.then(|| map_at(self.root, "metadata"))
    }

    pub fn spec(&mut self) -> &mut Map<String, Json> {
        if self.is_template { map_at(self.root, "spec") } else { self.root }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.root.get("metadata")?["labels"][key].as_str()
    }

    /// The values that an override of this field would change, such as `resources.limits`.
    pub fn overridable(&self, field: &str) -> Vec<Json> {
        let holders: Vec<&Map<String, Json>> = match field {
            "labels" | "annotations" => self.root.get("metadata").and_then(Json::as_object).into_iter().collect(),
            _ if field.starts_with("resources") => {
                self.containers().filter_map(Json::as_object).chain(self.existing_spec()).collect()
            }
            _ => self.existing_spec().into_iter().collect(),
        };
        let (first, rest) = field.split_once('.').unwrap_or((field, ""));
        let value = |holder: &Map<String, Json>| {
            let found = rest.split_terminator('.').try_fold(holder.get(first)?, |value, key| value.get(key))?;
            Some(serde_json::json!([holder.get("name"), found]))
        };
        let mut values: Vec<Json> = holders.into_iter().filter_map(value).collect();
        // A patch may reorder the containers.
        values.sort_by_cached_key(Json::to_string);
        values
    }

    fn existing_spec(&self) -> Option<&Map<String, Json>> {
        if self.is_template { self.root.get("spec").and_then(Json::as_object) } else { Some(&*self.root) }
    }

    /// Init containers too.
    pub fn containers(&self) -> impl Iterator<Item = &Json> {
        CONTAINER_LISTS.into_iter().flat_map(|list| self.container_list(list))
    }

    pub fn container_list(&self, list: &str) -> &[Json] {
        self.existing_spec().and_then(|spec| spec.get(list)).map_or(&[], items)
    }

    pub fn containers_mut(&mut self) -> impl Iterator<Item = &mut Map<String, Json>> {
        let lists = self.spec().iter_mut().filter(|(key, _)| CONTAINER_LISTS.contains(&key.as_str()));
        lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Json::as_object_mut)
    }
}
