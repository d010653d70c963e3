//! Server-side apply, made to take whatever Helm would install.

use http::Method;
use opwright_manifest::{drop_field, drop_null_at, drop_nulls, items, managed};
use serde_json::{Value as Json, json};

use crate::client::{APPLY_PATCH, JSON};
use crate::client_side::ClientSideApply;
use crate::{Client, Detail, Error, Name, Resource};

/// The server names one unknown field of each map at a time.
const MOST_CORRECTIONS: usize = 64;
const JSON_PATCH: &str = "application/json-patch+json";
const UNDECLARED: &str = ": field not declared in schema";
const DROPPED_VERSION: &str = "invalid group/version: ";

/// How [`Client::apply`] treats an object that exists.
#[derive(Clone, Copy, Debug)]
pub struct ApplyOptions<'a> {
    /// How much of the result to return.
    pub detail: Detail,
    /// Fail with a conflict if the object exists.
    pub only_create: bool,
    /// First take over the fields of Helm and of these managers, so that those which are not declared go.
    pub succeeds: Option<&'a [String]>,
}

impl ApplyOptions<'_> {
    /// Creates or updates, and takes over no fields.
    pub const fn new(detail: Detail) -> Self {
        Self { detail, only_create: false, succeeds: None }
    }
}

/// The answer to an apply.
#[derive(Debug)]
pub struct Applied {
    /// As the server has stored it.
    pub object: Json,
    /// Paths of fields that the kind does not have, and that were left out.
    pub unknown_fields: Vec<String>,
}

impl Client {
    /// Puts the object's fields in force, and removes those that our last apply had and this one has not.
    pub async fn apply(
        &self,
        resource: &Resource,
        mut object: Json,
        options: ApplyOptions<'_>,
    ) -> Result<Applied, Error> {
        let (name, detail) = (Name::of(&object), options.detail);
        if options.only_create {
            // An apply ignores the version when it creates, and no existing object has this one.
            object["metadata"]["resourceVersion"] = "1".into();
        }
        if let Some(earlier) = options.succeeds.filter(|_| !self.is_dry_run) {
            self.fold_managers(resource, &name, earlier, Detail::Metadata).await?;
        }
        let mut unknown_fields = Vec::new();
        let refusal = loop {
            let error = match self.write(Method::PATCH, &resource.path(&name), APPLY_PATCH, &object, detail).await {
                // A dry run cannot take fields over first, so only a merge of our own shows those that would go.
                Ok(_) if self.is_dry_run && options.succeeds.is_some() => break None,
                Ok(object) => return Ok(Applied { object, unknown_fields }),
                Err(error) => error,
            };
            let Error::Refused { code: 400 | 422 | 500, message, fields } = &error else { return Err(error) };
            let dropped: Vec<&str> = undeclared(message).filter(|path| drop_field(&mut object, path)).collect();
            if !dropped.is_empty() && unknown_fields.len() < MOST_CORRECTIONS {
                unknown_fields.extend(dropped.iter().map(|path| path.trim_start_matches('.').to_owned()));
            } else if message.contains("null") && drop_forbidden_nulls(&mut object, fields) {
                continue;
            } else if let Some((_, dropped)) = message.split_once(DROPPED_VERSION) {
                match self.is_dry_run {
                    true => break None,
                    false if self.move_managers(resource, &name, dropped).await? => continue,
                    false => return Err(error),
                }
            } else if cannot_be_merged(message) {
                break None;
            } else if fields.is_empty() || options.only_create || error.is_immutable() {
                return Err(error);
            } else {
                break Some(error);
            }
        };
        let client_side = ClientSideApply { client: self, resource, wanted: &object, options };
        let object = match refusal {
            None => Box::pin(client_side.create_or_patch()).await?,
            Some(refusal) => Box::pin(client_side.overrule(refusal)).await?,
        };
        Ok(Applied { object, unknown_fields })
    }

    /// The server refuses every apply to a custom resource whose `managedFields` name a version that its CRD has
    /// dropped. This moves them to the version in use, and says whether there were any.
    async fn move_managers(&self, resource: &Resource, name: &Name, dropped: &str) -> Result<bool, Error> {
        let Some(mut live) = self.get(resource, name, Detail::Metadata).await? else { return Ok(false) };
        let metadata = &mut live["metadata"];
        let mut has_moved = false;
        for entry in metadata["managedFields"].as_array_mut().into_iter().flatten() {
            if entry["apiVersion"] == dropped {
                entry["apiVersion"] = resource.api_version().into();
                has_moved = true;
            }
        }
        if !has_moved || dropped == resource.api_version() {
            return Ok(false);
        }
        let patch = json!({"resourceVersion": metadata["resourceVersion"], "managedFields": metadata["managedFields"]});
        let moved = self.merge(&resource.path(name), &json!({"metadata": patch}), Detail::Metadata).await?;
        Ok(items(&moved["metadata"]["managedFields"]).iter().all(|entry| entry["apiVersion"] != dropped))
    }

    /// Makes the fields that Helm or `others` wrote ours, so that the next apply removes those it no longer names.
    pub async fn fold_managers(
        &self,
        resource: &Resource,
        name: &Name,
        others: &[String],
        detail: Detail,
    ) -> Result<Option<Json>, Error> {
        let mut attempts = 0;
        loop {
            let Some(live) = self.get(resource, name, Detail::Metadata).await? else { return Ok(None) };
            let version = &live["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": managed::folded(&live, &self.manager, others)}});
            match self.merge(&resource.path(name), &patch, detail).await {
                // The object's controller may be busy writing its status.
                Err(error) if error.is_conflict() && attempts < 3 => attempts += 1,
                result => return result.map(Some),
            }
        }
    }

    /// Sends a JSON patch, which unlike a merge patch can write a null.
    pub async fn patch(&self, path: &str, patch: &Json) -> Result<Json, Error> {
        self.write(Method::PATCH, path, JSON_PATCH, patch, Detail::Full).await
    }

    /// Overwrites the object as it is now, the fields of other managers included. None if it does not exist.
    pub async fn replace_live(
        &self,
        resource: &Resource,
        mut object: Json,
        detail: Detail,
    ) -> Result<Option<Json>, Error> {
        let Some(mut live) = self.get(resource, &Name::of(&object), Detail::Metadata).await? else { return Ok(None) };
        object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].take();
        self.replace(resource, &object, detail).await.map(Some)
    }

    /// Overwrites the object if it still has the resource version that `object` names.
    pub(crate) async fn replace(&self, resource: &Resource, object: &Json, detail: Detail) -> Result<Json, Error> {
        self.write(Method::PUT, &resource.path(&Name::of(object)), JSON, object, detail).await
    }

    /// Asks whether the object could be created once the one of its name had gone, and changes nothing.
    pub async fn check_creation(&self, resource: &Resource, mut object: Json) -> Result<(), Error> {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|field, _| field != "resourceVersion" && field != "uid");
        }
        if (&*resource.group, &*resource.kind) == ("", "Service")
            && let Some(live) = self.get(resource, &Name::of(&object), Detail::Full).await?
        {
            drop_allocations_of(&live["spec"], &mut object["spec"]);
        }
        match self.dry_run().create(resource, &object, Detail::Metadata).await {
            // Validation and admission come before the name is found to be taken. Its share of a quota would be free.
            Err(error) if !error.is_conflict() && !error.is_over_quota() => Err(error),
            _ => Ok(()),
        }
    }
}

/// Takes the addresses and node ports that the live Service holds out of a spec, as they cannot be allocated twice.
fn drop_allocations_of(live: &Json, spec: &mut Json) {
    let node_ports = items(&live["ports"]).iter().map(|port| &port["nodePort"]);
    let held: Vec<&Json> =
        node_ports.chain([&live["healthCheckNodePort"], &live["clusterIP"], &live["clusterIPs"]]).collect();
    let drop_held = |fields: &mut Json| {
        let is_allocated = |name: &str| name.ends_with("odePort") || name.starts_with("clusterIP");
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|name, value| !is_allocated(name) || *value == "None" || !held.contains(&&*value));
        }
    };
    spec.get_mut("ports").and_then(Json::as_array_mut).into_iter().flatten().for_each(drop_held);
    drop_held(spec);
}

/// Drops the nulls that the server has refused, and says whether there were any. It names no field in metadata.
fn drop_forbidden_nulls(object: &mut Json, fields: &[String]) -> bool {
    let dropped = fields.iter().filter(|field| drop_null_at(object, field)).count();
    dropped > 0 || drop_nulls(&mut object["metadata"])
}

/// The paths in `…Kind=Deployment): .spec.bogus: field not declared in schema`, of which there may be several lines.
fn undeclared(message: &str) -> impl Iterator<Item = &str> {
    message.lines().filter_map(|line| {
        let line = line.strip_suffix(UNDECLARED)?.trim_start();
        if line.starts_with('.') { Some(line) } else { line.find(": .").map(|start| &line[start + 2..]) }
    })
}

/// Whether server-side apply cannot take the object at all, as with two items of a list that have one key.
fn cannot_be_merged(message: &str) -> bool {
    ["failed to create typed", "failed to merge config", "failed to prune fields"].iter().any(|it| message.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_are_read_from_one_line_or_several() {
        let one = format!("failed to create typed patch object (a/b; apps/v1, Kind=Deployment): .spec.x{UNDECLARED}");
        assert_eq!(undeclared(&one).collect::<Vec<_>>(), [".spec.x"]);
        let several = format!("failed (…): errors:\n  .a{UNDECLARED}\n  .b: expected string\n  .c[k=1].d{UNDECLARED}");
        assert_eq!(undeclared(&several).collect::<Vec<_>>(), [".a", ".c[k=1].d"]);
    }
}
