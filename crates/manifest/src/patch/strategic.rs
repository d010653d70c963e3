//! Strategic merge, with the merge keys of pods and Services. Lists that it does not know are replaced whole.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value as Json};

use crate::{items, text};

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const REMOVE_ITEMS: &str = "$deleteFromPrimitiveList/";
const ORDER: &str = "$setElementOrder/";

/// The field that tells the items of a list apart. `parent` is the name of the map or list that holds the list.
fn merge_key(parent: &str, list: &str) -> Option<&'static str> {
    let is_in_container = parent.ends_with("ontainers");
    Some(match list {
        "containers" | "initContainers" | "ephemeralContainers" | "volumes" | "imagePullSecrets" => "name",
        "resourceClaims" | "schedulingGates" | "webhooks" => "name",
        "secrets" if parent.is_empty() => "name",
        "env" if is_in_container => "name",
        "ports" if is_in_container => "containerPort",
        "ports" if matches!(parent, "" | "spec") => "port",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ownerReferences" => "uid",
        _ => return None,
    })
}

pub fn merge(target: &mut Json, patch: &Json) -> Result<(), String> {
    *target = merged(target.take(), patch, "", "")?.unwrap_or_else(|| Map::new().into());
    Ok(())
}

/// The field `name` of `parent` once patched; none if the patch removes it.
fn merged(old: Json, patch: &Json, parent: &str, name: &str) -> Result<Option<Json>, String> {
    Ok(match patch {
        Json::Null => None,
        Json::Object(fields) => match text(&patch[DIRECTIVE]) {
            "delete" => Some(Map::new().into()).filter(|_| !old.is_null()),
            "replace" => Some(merged_map(Json::Null, fields, name)?),
            "" | "merge" => Some(merged_map(old, fields, name)?),
            other => return Err(format!("{DIRECTIVE} is `replace` or `delete`, not `{other}`")),
        },
        Json::Array(members) => Some(match merge_key(parent, name) {
            Some(key) => merged_list(old, members, name, key)?.into(),
            None if name == "finalizers" => {
                let kept = items(&old).iter().filter(|item| !members.contains(item));
                members.iter().chain(kept).cloned().collect()
            }
            None => members.iter().filter(|member| member.get(DIRECTIVE).is_none()).cloned().collect(),
        }),
        scalar => Some(scalar.clone()),
    })
}

fn merged_map(old: Json, patch: &Map<String, Json>, name: &str) -> Result<Json, String> {
    let mut map = if let Json::Object(map) = old { map } else { Map::new() };
    if let Some(retained) = patch.get(RETAIN) {
        map.retain(|key, _| items(retained).iter().any(|kept| kept == key));
    }
    for (key, value) in patch {
        if let Some(list) = key.strip_prefix(REMOVE_ITEMS) {
            let members = map.get_mut(list).and_then(Json::as_array_mut);
            members.into_iter().for_each(|members| members.retain(|member| !items(value).contains(member)));
        } else if key != DIRECTIVE && key != RETAIN && !key.starts_with(ORDER) {
            let old = map.remove(key).unwrap_or_default();
            map.extend(merged(old, value, name, key)?.map(|new| (key.clone(), new)));
        }
    }
    for (list, order) in patch.iter().filter_map(|(key, order)| Some((key.strip_prefix(ORDER)?, order))) {
        if let (Some(key), Some(Json::Array(members))) = (merge_key(name, list), map.get_mut(list)) {
            *members = ordered(std::mem::take(members), &positions(items(order), key), None, key);
        }
    }
    Ok(map.into())
}

fn merged_list(old: Json, patch: &[Json], name: &str, key: &str) -> Result<Vec<Json>, String> {
    let (directives, changes): (Vec<_>, Vec<_>) = patch.iter().partition(|item| item.get(DIRECTIVE).is_some());
    if let Some(nameless) = patch.iter().position(|item| item[key].is_null() && item[DIRECTIVE] != "replace") {
        return Err(format!("item {} of `{name}` needs its `{key}`", nameless + 1));
    }
    if let Some(other) = directives.iter().find(|item| item[DIRECTIVE] != "replace" && item[DIRECTIVE] != "delete") {
        return Err(format!("{DIRECTIVE} is `replace` or `delete`, not {}", other[DIRECTIVE]));
    }
    let replaces = directives.iter().any(|item| item[DIRECTIVE] == "replace");
    let mut list = if let (Json::Array(list), false) = (old, replaces) { list } else { Vec::new() };
    let deleted: HashSet<String> = directives.iter().map(|item| item[key].to_string()).collect();
    list.retain(|item| !deleted.contains(&item[key].to_string()));

    let before = positions(&list, key);
    let mut places = before.clone();
    for change in &changes {
        let place = *places.entry(change[key].to_string()).or_insert(list.len());
        if place == list.len() {
            list.push(Json::Null);
        }
        list[place] = merged(list[place].take(), change, "", name)?.unwrap_or_default();
    }
    Ok(ordered(list, &positions(changes, key), Some(&before), key))
}

/// Where each item first stands, by the text of its key.
fn positions<'a>(list: impl IntoIterator<Item = &'a Json>, key: &str) -> HashMap<String, usize> {
    let mut positions = HashMap::new();
    for (position, item) in list.into_iter().enumerate() {
        positions.entry(item[key].to_string()).or_insert(position);
    }
    positions
}

/// As Kubernetes orders them, which matters to `env`: the items that the patch names follow its order, and any other
/// goes before the next of those only if it stood there before.
fn ordered(
    list: Vec<Json>,
    wanted: &HashMap<String, usize>,
    before: Option<&HashMap<String, usize>>,
    key: &str,
) -> Vec<Json> {
    let present = positions(&list, key);
    let rank = |ranks: &HashMap<String, usize>, item: &Json| ranks.get(&item[key].to_string()).copied();
    let (mut named, others): (Vec<_>, Vec<_>) = list.into_iter().partition(|item| rank(wanted, item).is_some());
    named.sort_by_cached_key(|item| rank(wanted, item));
    let (before, mut others, mut result) = (before.unwrap_or(&present), others.into_iter().peekable(), Vec::new());
    for item in named {
        let place = rank(before, &item);
        result.extend(std::iter::from_fn(|| others.next_if(|other| rank(before, other) < place)));
        result.push(item);
    }
    result.extend(others);
    result
}
