//! Merges an object into its live form as server-side apply would, for the objects that the server refuses to merge.
//!
//! No schema is needed: `managedFields` says which fields are ours, and by which keys the items of a list differ.

use serde_json::{Map, Value as Json};

use crate::managed::{FieldSets, member_for};

/// These hold what no declaration of ours can be at odds with, and what could not be brought back.
const NEVER_DROPPED: [&str; 4] = ["metadata", "status", "data", "binaryData"];

/// The names of fields and the positions in lists that lead to a value.
type Path = Vec<String>;

/// A live object with our declaration in force.
pub struct Merged {
    /// It has the live object's metadata, and so its resource version.
    pub object: Json,
    /// The fields and list items that only the live object had: those of other managers, and the server's defaults.
    undeclared: Vec<Path>,
}

/// The parts of the two field sets that describe one value.
#[derive(Clone, Copy)]
struct Owners<'a> {
    ours: &'a Json,
    theirs: &'a Json,
}

impl Merged {
    /// What `wanted` declares is set, what was ours alone and is no longer declared goes, and the rest stays.
    pub fn new(live: &Json, wanted: &Json, sets: &FieldSets) -> Self {
        let mut merger = Merger::default();
        let object = match (live, wanted) {
            (Json::Object(live), Json::Object(wanted)) => {
                merger.map(live, wanted, Owners { ours: &sets.ours, theirs: &sets.theirs })
            }
            _ => wanted.clone(),
        };
        Self { object, undeclared: merger.undeclared }
    }

    /// The object without one undeclared field or item, for each that may be why the server refused these fields.
    /// The nearest to a refused field come first.
    pub fn without_each_suspect<'a>(&'a self, refused: &[String]) -> impl Iterator<Item = Json> + use<'a> {
        let refused: Vec<Vec<&str>> = refused
            .iter()
            .map(|field| field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect())
            .collect();
        let droppable = self.undeclared.iter().filter(|path| path.len() > 1 && !NEVER_DROPPED.contains(&&*path[0]));
        let mut suspects: Vec<_> = droppable
            .filter_map(|path| Some((refused.iter().filter_map(|field| distance(path, field)).min()?, path)))
            .collect();
        suspects.sort();
        suspects.into_iter().map(|(_, path)| without(&self.object, path))
    }
}

/// How many levels above the refused field the two paths part. None if they are too far apart to conflict.
fn distance(undeclared: &[String], refused: &[&str]) -> Option<usize> {
    let shared = undeclared.iter().zip(refused).take_while(|(left, right)| left == right).count();
    let levels = refused.len() - shared;
    // A fault deep inside another's item, a sidecar say, is no reason to take the whole item.
    let most = if shared == undeclared.len() { 1 } else { 2 };
    (shared > 0 && levels <= most).then_some(levels)
}

fn without(object: &Json, path: &[String]) -> Json {
    fn child<'a>(value: &'a mut Json, step: &String) -> Option<&'a mut Json> {
        match value {
            Json::Array(members) => members.get_mut(step.parse::<usize>().ok()?),
            other => other.get_mut(step),
        }
    }
    let mut object = object.clone();
    let Some((last, parents)) = path.split_last() else { return object };
    match (parents.iter().try_fold(&mut object, child), last.parse::<usize>()) {
        (Some(Json::Object(fields)), _) => drop(fields.remove(last)),
        (Some(Json::Array(members)), Ok(position)) => drop(members.remove(position)),
        _ => {}
    }
    object
}

impl<'a> Owners<'a> {
    fn of_field(self, name: &str) -> Self {
        let key = format!("f:{name}");
        Self { ours: &self.ours[&key], theirs: &self.theirs[&key] }
    }

    fn of_item(self, item: &Json) -> Self {
        Self { ours: member_for(self.ours, item), theirs: member_for(self.theirs, item) }
    }

    fn members(self) -> impl Iterator<Item = &'a String> {
        [self.ours, self.theirs].into_iter().filter_map(Json::as_object).flat_map(Map::keys)
    }

    /// Whether the value is owned as a whole, as a selector is.
    fn is_atomic(self) -> bool {
        (self.ours.is_object() || self.theirs.is_object()) && self.members().next().is_none()
    }

    /// Whether an item is there only because we declared it. Others may have changed fields of it since.
    fn is_our_item(self) -> bool {
        let is_theirs = self.theirs.as_object().is_some_and(|set| set.is_empty() || set.contains_key("."));
        self.ours.is_object() && !is_theirs
    }

    /// The fields that tell the items of a list apart; empty for a set of plain values, none for an atomic list.
    fn list_keys(self) -> Option<Vec<String>> {
        self.members().find_map(|member| match member.split_once(':')? {
            ("k", key) => {
                Some(serde_json::from_str::<Map<String, Json>>(key).ok()?.into_iter().map(|it| it.0).collect())
            }
            ("v", _) => Some(Vec::new()),
            _ => None,
        })
    }
}

#[derive(Default)]
struct Merger {
    path: Path,
    undeclared: Vec<Path>,
}

impl Merger {
    fn value(&mut self, live: &Json, wanted: &Json, owners: Owners) -> Json {
        match (live, wanted, owners.list_keys()) {
            (Json::Object(live), Json::Object(wanted), _) if !owners.is_atomic() => self.map(live, wanted, owners),
            (Json::Array(live), Json::Array(wanted), Some(keys)) => self.list(live, wanted, owners, &keys),
            _ => wanted.clone(),
        }
    }

    fn map(&mut self, live: &Map<String, Json>, wanted: &Map<String, Json>, owners: Owners) -> Json {
        let mut merged = wanted.clone();
        for (name, live) in live {
            self.path.push(name.clone());
            let value = match wanted.get(name) {
                Some(wanted) => Some(self.value(live, wanted, owners.of_field(name))),
                None => self.undeclared_field(live, owners.of_field(name)),
            };
            merged.extend(value.map(|value| (name.clone(), value)));
            self.path.pop();
        }
        merged.into()
    }

    /// What stays of a field that we do not declare.
    fn undeclared_field(&mut self, live: &Json, owners: Owners) -> Option<Json> {
        if owners.ours.is_object() && owners.theirs.is_null() {
            return None;
        }
        self.undeclared.push(self.path.clone());
        Some(match live {
            _ if owners.ours.is_null() || owners.is_atomic() => live.clone(),
            Json::Object(_) => self.value(live, &Map::new().into(), owners),
            Json::Array(_) => self.value(live, &Json::Array(Vec::new()), owners),
            _ => live.clone(),
        })
    }

    fn list(&mut self, live: &[Json], wanted: &[Json], owners: Owners, keys: &[String]) -> Json {
        // Our items come in our order, and each of the others stays behind the item that it followed.
        let mut order: Vec<(Option<&Json>, Option<&Json>)> = wanted.iter().map(|item| (Some(item), None)).collect();
        let mut next = 0;
        for item in live {
            let is_declared = |wanted: &Json| is_same_item(wanted, item, keys);
            let has_twin = |list: &[Json]| list.iter().filter(|other| is_declared(other)).nth(1).is_some();
            match order.iter().position(|(wanted, _)| wanted.is_some_and(is_declared)) {
                Some(position) => {
                    order[position].1 = Some(item).filter(|_| !has_twin(wanted) && !has_twin(live));
                    next = position + 1;
                }
                None if owners.of_item(item).is_our_item() => {}
                None => {
                    order.insert(next, (None, Some(item)));
                    next += 1;
                }
            }
        }
        let mut merged = Vec::new();
        for pair in order {
            self.path.push(merged.len().to_string());
            merged.extend(match pair {
                (Some(wanted), Some(live)) => Some(self.value(live, wanted, owners.of_item(live))),
                (Some(wanted), None) => Some(wanted.clone()),
                (None, live) => {
                    self.undeclared.push(self.path.clone());
                    live.cloned()
                }
            });
            self.path.pop();
        }
        merged.into()
    }
}

/// A key that is left out has its default, which for a port's protocol is TCP.
fn is_same_item(wanted: &Json, live: &Json, keys: &[String]) -> bool {
    let agrees = |key: &String| match &wanted[key] {
        Json::Null => key != "protocol" || live[key].is_null() || live[key] == "TCP",
        declared => *declared == live[key],
    };
    if keys.is_empty() { wanted == live } else { keys.iter().all(agrees) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(live: Json, wanted: Json, ours: Json, theirs: Json) -> Merged {
        let sets = FieldSets { ours: json!({"f:spec": ours}), theirs: json!({"f:spec": theirs}) };
        Merged::new(&json!({"spec": live}), &json!({"spec": wanted}), &sets)
    }

    fn suspects(merged: &Merged, field: &str) -> Vec<Json> {
        merged.without_each_suspect(&[field.to_owned()]).map(|mut object| object["spec"].take()).collect()
    }

    #[test]
    fn only_our_own_keys_are_removed() {
        let ours = json!({"f:map": {".": {}, "f:old": {}}});
        let merged =
            merged(json!({"map": {"old": 1, "theirs": 1}}), json!({}), ours, json!({"f:map": {"f:theirs": {}}}));
        assert_eq!(merged.object["spec"], json!({"map": {"theirs": 1}}));
    }

    #[test]
    fn the_items_of_others_stay_in_place_beside_duplicates_of_ours() {
        let (web, old, sidecar) = (r#"k:{"name":"web"}"#, r#"k:{"name":"old"}"#, r#"k:{"name":"sidecar"}"#);
        let env = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
        let live = json!({"containers": [
            {"name": "sidecar"}, {"name": "web", "pull": "Always", "env": [{"name": "A"}, {"name": "A"}]}, {"name": "old"},
        ]});
        let ours = json!({"f:containers": {web: {"f:env": {r#"k:{"name":"A"}"#: {}}}, old: {".": {}}}});
        let theirs = json!({"f:containers": {sidecar: {".": {}}, old: {"f:image": {}}}});
        let merged = merged(live, json!({"containers": [{"name": "web", "env": env}]}), ours, theirs);
        let expected = json!([{"name": "sidecar"}, {"name": "web", "pull": "Always", "env": env}]);
        assert_eq!(merged.object["spec"]["containers"], expected);
    }

    #[test]
    fn an_atomic_map_is_replaced() {
        let [live, wanted] = ["a", "b"].map(|key| json!({"selector": {key: "1"}}));
        assert_eq!(merged(live, wanted.clone(), Json::Null, json!({"f:selector": {}})).object["spec"], wanted);
    }

    #[test]
    fn an_edited_port_is_the_first_suspect() {
        let live = json!({"type": "ClusterIP", "ports": [{"name": "http", "port": 81, "protocol": "TCP"}]});
        let wanted = json!({"ports": [{"name": "http", "port": 80}]});
        let theirs = json!({"f:ports": {r#"k:{"port":81,"protocol":"TCP"}"#: {".": {}}}});
        let merged = merged(live, wanted.clone(), Json::Null, theirs);
        assert_eq!(suspects(&merged, "spec.ports[1].name"), [json!({"type": "ClusterIP", "ports": wanted["ports"]})]);
    }

    #[test]
    fn a_fault_inside_a_sidecar_does_not_cost_the_sidecar() {
        let live = json!({"containers": [{"name": "sidecar", "volumeMounts": [{"name": "gone"}]}]});
        let theirs = json!({"f:containers": {r#"k:{"name":"sidecar"}"#: {".": {}}}});
        let merged = merged(live, json!({"containers": [{"name": "web"}]}), Json::Null, theirs);
        assert_eq!(suspects(&merged, "spec.containers[0].volumeMounts[0].name"), Vec::<Json>::new());
    }

    #[test]
    fn the_data_of_others_is_no_suspect() {
        let sets = FieldSets { ours: json!({}), theirs: json!({"f:data": {"f:theirs": {}}}) };
        let merged = Merged::new(&json!({"data": {"theirs": "x"}}), &json!({"data": {"ours": "y"}}), &sets);
        assert_eq!(merged.without_each_suspect(&["data".into()]).count(), 0);
    }
}
