//! What the API server would make of a resource in a file.

use opwright_cluster::{Client, Detail, Error, Name, Resource};
use opwright_manifest::items;
use serde_json::{Value as Json, json};

/// The resource as the operator would see it after `kubectl apply`: checked, pruned and with its defaults.
pub async fn as_stored(client: &Client, resource: &Resource, mut written: Json) -> Result<Json, Error> {
    if !resource.namespaced {
        written["metadata"]["namespace"].take();
    }
    let Some(live) = client.get(resource, &Name::of(&written), Detail::Full).await? else {
        return match client.dry_run().create(resource, &written, Detail::Full).await {
            // Its namespace has yet to be made.
            Err(error) if error.is_not_found() => Ok(written),
            outcome => outcome,
        };
    };
    let mut annotations = live["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !was_applied(&live, key));
    annotations.extend(written["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
    let set = |path: &str, value: Json| json!({"op": "add", "path": path, "value": value});
    let patch = json!([set("/metadata/annotations", annotations.into()), set("/spec", written["spec"].take())]);
    client.dry_run().patch(&resource.path(&Name::of(&live)), &patch).await
}

/// An apply removes the annotations that an earlier one set, and leaves those of `kubectl annotate`.
fn was_applied(live: &Json, annotation: &str) -> bool {
    let is_apply = |entry: &&Json| entry["operation"] == "Apply" || entry["manager"] == "kubectl-client-side-apply";
    let owns = |entry: &Json| entry["fieldsV1"]["f:metadata"]["f:annotations"].get(format!("f:{annotation}")).is_some();
    items(&live["metadata"]["managedFields"]).iter().filter(is_apply).any(owns)
}

/// The path of each field that pruning has dropped.
pub fn dropped_fields(written: &Json, stored: &Json, path: &str) -> Vec<String> {
    let of_field = |(key, value): (&String, &Json)| match stored.get(key) {
        Some(kept) => dropped_fields(value, kept, &format!("{path}.{key}")),
        None if value.is_null() => Vec::new(),
        None => vec![format!("{path}.{key}")],
    };
    let of_item = |(index, item)| dropped_fields(item, &stored[index], &format!("{path}[{index}]"));
    let fields = written.as_object().into_iter().flatten().flat_map(of_field);
    fields.chain(items(written).iter().enumerate().flat_map(of_item)).collect()
}

/// A notice for each field of the spec as written that the API server would drop.
pub fn notices_of_dropped_fields(written: &Json, stored: &Json) -> impl Iterator<Item = String> + use<> {
    let paths = dropped_fields(written, stored, "spec").into_iter();
    paths.map(|path| format!("{path} has no effect: the CRD has no such field"))
}
