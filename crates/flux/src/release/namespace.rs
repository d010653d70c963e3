//! `install.createNamespace`.

use opwright_cluster::{Client, Detail, Error, Name, Resource};
use serde_json::{Value as Json, json};

fn resource() -> Resource {
    Resource::built_in("v1", "Namespace", false)
}

fn object(name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}})
}

async fn exists(client: &Client, name: &str) -> Result<bool, Error> {
    Ok(client.get(&resource(), &Name::new("", name), Detail::Metadata).await?.is_some())
}

/// The namespace, if it is known to be missing.
pub async fn to_create(client: &Client, name: &str) -> Option<Json> {
    matches!(exists(client, name).await, Ok(false)).then(|| object(name))
}

pub async fn create(client: &Client, name: &str) -> Result<(), String> {
    // Whoever may not create namespaces may still use one that exists.
    if matches!(exists(client, name).await, Ok(true)) {
        return Ok(());
    }
    match client.create(&resource(), &object(name), Detail::Metadata).await {
        Err(error) if !error.is_conflict() => Err(format!("cannot create the namespace {name}: {error}")),
        _ => Ok(()),
    }
}
