//! From a resource to a run's extra variables. No I/O.

use opwright_manifest::POD_OVERRIDES_FIELD;
use opwright_watches::AnsibleWatch;
use serde_json::{Map, Value as Json, json};

use crate::snake;

/// The variables, and notices about what was left out of them.
pub fn of(resource: &Json, watch: &AnsibleWatch) -> (Map<String, Json>, Vec<String>) {
    let mut resource = resource.clone();
    resource["metadata"].as_object_mut().and_then(|metadata| metadata.remove("managedFields"));
    if !resource["spec"].is_object() {
        resource["spec"] = json!({});
    }
    let mut variables = resource["spec"].as_object().cloned().unwrap_or_default();
    if watch.spec_has_pod_overrides {
        variables.remove(POD_OVERRIDES_FIELD);
    }
    if watch.snake_case {
        variables = snake::rename_keys(variables);
    }
    let mut notices = Vec::new();
    if watch.marks_unsafe {
        // Such as `ansible_python_interpreter`, which names a program to run.
        variables.retain(|name, _| {
            let steers = name.starts_with("ansible_");
            notices.extend(steers.then(|| format!("the variable {name:.60} is left out: it could steer Ansible")));
            !steers
        });
    }
    let whole = format!("_{}_{}", watch.selection.group, watch.selection.kind.to_lowercase()).replace(['.', '-'], "_");
    let metadata = &resource["metadata"];
    let meta = json!({"name": metadata["name"], "namespace": metadata["namespace"].as_str().unwrap_or_default()});
    variables.insert(format!("{whole}_spec"), resource["spec"].clone());
    variables.insert(whole, resource);
    if watch.marks_unsafe {
        variables = as_data(variables, &mut notices);
    }
    // Kubernetes allows no braces in the names of custom resources, but does in those of some built-in kinds.
    let meta =
        if meta["name"].as_str().is_some_and(|name| name.contains('{')) { mark(meta, &mut notices) } else { meta };
    variables.insert("ansible_operator_meta".to_owned(), meta);
    variables.extend(watch.vars.clone());
    (variables, notices)
}

/// Marks every text as data. A key cannot be marked, so one that Ansible might act on is left out.
fn as_data(fields: Map<String, Json>, notices: &mut Vec<String>) -> Map<String, Json> {
    let mut marked = Map::new();
    for (key, value) in fields {
        if key.starts_with("__ansible_") || ["{{", "{%", "{#", "#jinja2"].iter().any(|sign| key.contains(sign)) {
            let shown: String = key.chars().take(60).collect();
            notices.push(format!("the key {shown:?} is left out: Ansible could evaluate it"));
        } else {
            marked.insert(key, mark(value, notices));
        }
    }
    marked
}

fn mark(value: Json, notices: &mut Vec<String>) -> Json {
    match value {
        Json::String(text) => json!({"__ansible_unsafe": text}),
        Json::Array(members) => members.into_iter().map(|member| mark(member, notices)).collect(),
        Json::Object(fields) => as_data(fields, notices).into(),
        scalar => scalar,
    }
}
