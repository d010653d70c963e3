//! `operator_sdk.util.k8s_status`

use opwright_cluster::{Detail, Error, Name};
use opwright_engine::StatusPatch;
use opwright_manifest::{ObjectId, PatchType, difference, items, text};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::{locate, without_nulls};
use crate::session::{Session, refusal};

const ATTEMPTS: usize = 8;

#[derive(Deserialize)]
pub struct Request {
    api_version: String,
    kind: String,
    name: String,
    namespace: Option<String>,
    status: Option<Map<String, Json>>,
    conditions: Option<Vec<Json>>,
    replace: Option<bool>,
    replace_lists: Option<bool>,
}

pub async fn set(session: &Session, request: Request) -> Result<Json, Error> {
    let name = Name::new(request.namespace.as_deref().unwrap_or_default(), &request.name);
    let (resource, name) = locate(session, &request.api_version, &request.kind, name).await?;
    if !resource.has_status {
        return Err(refusal(400, format!("{} has no status subresource", resource.kind)));
    }
    let mut given = Json::from(request.status.unwrap_or_default());
    if let Some(conditions) = request.conditions.filter(|conditions| !conditions.is_empty()) {
        if !items(&given["conditions"]).is_empty() {
            return Err(refusal(400, "give conditions either in `conditions` or in `status`"));
        }
        given["conditions"] = conditions.into_iter().map(without_nulls).collect();
    }
    // The other fields are data, which a name that some Secret holds too must not garble.
    for condition in given.get_mut("conditions").and_then(Json::as_array_mut).into_iter().flatten() {
        if let Some(Json::String(message)) = condition.get_mut("message") {
            *message = session.findings().secrets.mask(message);
        }
    }
    let mut attempt = 1;
    loop {
        let live = session.client().get(&resource, &name, Detail::Full).await?;
        let live = live.ok_or_else(|| refusal(404, format!("there is no {} {name}", resource.kind)))?;
        let is_own = ObjectId::of(&live) == session.owner.id;
        session.findings().sets_ready |=
            is_own && items(&given["conditions"]).iter().any(|given| given["type"] == "Ready");
        let old = Json::from(live["status"].as_object().cloned().unwrap_or_default());
        let new = match request.replace {
            Some(true) => given.clone(),
            _ => merged(&old, given.clone(), request.replace_lists == Some(true))?,
        };
        if new == old {
            return Ok(json!({"changed": false, "result": live}));
        }
        let (patch, version) = (StatusPatch::Merge(difference(&old, &new)), text(&live["metadata"]["resourceVersion"]));
        match patch.send(session.client(), &resource, &name, version).await {
            Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
            written => {
                return written.map(|result| json!({"changed": result["status"] != live["status"], "result": result}));
            }
        }
    }
}

fn merged(old: &Json, mut given: Json, replaces_lists: bool) -> Result<Json, Error> {
    if !items(&given["conditions"]).is_empty() {
        given["conditions"] = merged_conditions(items(&old["conditions"]), items(&given["conditions"])).into();
    }
    let mut new = old.clone();
    if replaces_lists || !says(old, &given) {
        PatchType::Merge.apply(&mut new, &given).map_err(|cause| refusal(400, cause))?;
    }
    Ok(new)
}

/// A condition that says nothing new keeps its time.
fn merged_conditions(old: &[Json], given: &[Json]) -> Vec<Json> {
    let mut conditions = old.to_vec();
    for condition in given {
        let mut fields = condition.as_object().into_iter().flatten();
        match conditions.iter_mut().find(|known| known["type"] == condition["type"]) {
            Some(known) if fields.all(|(key, value)| key == "lastTransitionTime" || known[key] == *value) => {}
            Some(known) => known.clone_from(condition),
            None => conditions.push(condition.clone()),
        }
    }
    conditions
}

/// Whether `old` already holds all of `given`. For a list it is enough to have the same items among others.
fn says(old: &Json, given: &Json) -> bool {
    match (old, given) {
        (Json::Object(_), Json::Object(fields)) => fields.iter().all(|(key, value)| says(&old[key], value)),
        (Json::Array(known), Json::Array(members)) => members.iter().all(|member| known.contains(member)),
        _ => old == given,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_merged_by_type_and_keep_their_time() {
        let condition = |kind, status, time| json!({"type": kind, "status": status, "lastTransitionTime": time});
        let old = json!({"conditions": [condition("A", "True", 1), condition("B", "True", 1)], "other": 1});
        let given =
            json!({"conditions": [condition("C", "True", 2), condition("B", "False", 2), condition("A", "True", 2)]});
        let expected = [condition("A", "True", 1), condition("B", "False", 2), condition("C", "True", 2)];
        assert_eq!(merged(&old, given, false).unwrap(), json!({"conditions": expected, "other": 1}));
    }

    #[test]
    fn a_list_shrinks_only_if_lists_are_replaced() {
        let (old, given) = (json!({"nodes": ["a", "b"]}), json!({"nodes": ["a"]}));
        assert_eq!(merged(&old, given.clone(), false).unwrap(), old);
        assert_eq!(merged(&old, given.clone(), true).unwrap(), given);
    }
}
