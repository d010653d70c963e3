//! Server-side apply, made to take whatever Helm would install.

use http::Method;
use opwright_manifest::{drop_field, drop_nulls, items, managed};
use serde_json::{Value as Json, json};

use crate::client::{APPLY_PATCH, JSON, MERGE_PATCH, WriteOptions};
use crate::{Client, Detail, Error, Name, Resource};

/// The server names one unknown field of each map at a time.
const MOST_CORRECTIONS: usize = 64;
const JSON_PATCH: &str = "application/json-patch+json";
const UNDECLARED: &str = ": field not declared in schema";
const DROPPED_VERSION: &str = "invalid group/version: ";

#[derive(Clone, Copy, Debug)]
pub struct ApplyOptions {
    /// How much of the result to return.
    pub detail: Detail,
    /// Fail with a conflict if the object exists.
    pub only_create: bool,
    pub dry_run: bool,
}

#[derive(Debug)]
pub struct Applied {
    pub object: Json,
    /// Paths of fields that the kind does not have, and that were left out.
    pub unknown_fields: Vec<String>,
}

impl Client {
    pub async fn apply(&self, resource: &Resource, mut object: Json, options: ApplyOptions) -> Result<Applied, Error> {
        let name = Name::of(&object);
        let write = WriteOptions { detail: options.detail, dry_run: options.dry_run };
        if options.only_create {
            // An apply ignores the version when it creates, and no existing object has this one.
            object["metadata"]["resourceVersion"] = "1".into();
        }
        let mut unknown_fields = Vec::new();
        let result = loop {
            let error = match self.write(Method::PATCH, &resource.path(&name), APPLY_PATCH, &object, write).await {
                Ok(applied) => break applied,
                Err(error) => error,
            };
            let Error::Refused { code: 400 | 422 | 500, message } = &error else { return Err(error) };
            let dropped: Vec<&str> = undeclared(message).filter(|path| drop_field(&mut object, path)).collect();
            if !dropped.is_empty() && unknown_fields.len() < MOST_CORRECTIONS {
                unknown_fields.extend(dropped.iter().map(|path| path.trim_start_matches('.').to_owned()));
            } else if message.contains("null") && drop_nulls(&mut object) {
                continue;
            } else if let Some((_, dropped)) = message.split_once(DROPPED_VERSION)
                && self.move_managers(resource, &name, dropped, write).await?
            {
                continue;
            } else if is_refused_only_by_apply(message) {
                break self.create_or_patch(resource, &name, object, options).await?;
            } else {
                return Err(error);
            }
        };
        Ok(Applied { object: result, unknown_fields })
    }

    async fn create_or_patch(
        &self,
        resource: &Resource,
        name: &Name,
        mut object: Json,
        options: ApplyOptions,
    ) -> Result<Json, Error> {
        let write = WriteOptions { detail: options.detail, dry_run: options.dry_run };
        if !options.only_create
            && let Some(live) = self.get(resource, name, Detail::Metadata).await?
        {
            let patch = managed::merge_patch(&live, &object);
            return self.write(Method::PATCH, &resource.path(name), MERGE_PATCH, &patch, write).await;
        }
        object["metadata"]["resourceVersion"] = Json::Null;
        self.write(Method::POST, &resource.collection_path(&name.namespace), JSON, &object, write).await
    }

    /// The server refuses every apply to a custom resource whose `managedFields` name a version that its CRD has
    /// dropped. This moves them to the version in use, and says whether there were any.
    async fn move_managers(
        &self,
        resource: &Resource,
        name: &Name,
        dropped: &str,
        write: WriteOptions,
    ) -> Result<bool, Error> {
        let Some(mut live) = self.get(resource, name, Detail::Metadata).await? else { return Ok(false) };
        let metadata = &mut live["metadata"];
        let mut has_moved = false;
        for entry in metadata["managedFields"].as_array_mut().into_iter().flatten() {
            if entry["apiVersion"] == dropped {
                entry["apiVersion"] = resource.api_version().into();
                has_moved = true;
            }
        }
        if !has_moved || write.dry_run || dropped == resource.api_version() {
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
            let patch =
                json!({"metadata": {"resourceVersion": version, "managedFields": managed::folded(&live, others)}});
            match self.merge(&resource.path(name), &patch, detail).await {
                // The object's controller may be busy writing its status.
                Err(error) if error.is_conflict() && attempts < 3 => attempts += 1,
                result => return result.map(Some),
            }
        }
    }

    /// What creating the object would store, without storing it.
    pub async fn rehearse_create(&self, resource: &Resource, object: &Json) -> Result<Json, Error> {
        let path = resource.collection_path(&Name::of(object).namespace);
        self.write(Method::POST, &path, JSON, object, WriteOptions { detail: Detail::Full, dry_run: true }).await
    }

    /// Sends a JSON patch, which unlike a merge patch can write a null.
    pub async fn patch(&self, path: &str, patch: &Json) -> Result<Json, Error> {
        self.write(Method::PATCH, path, JSON_PATCH, patch, WriteOptions { detail: Detail::Full, dry_run: false }).await
    }

    /// What a JSON patch would make of the object, without changing it.
    pub async fn rehearse_patch(&self, resource: &Resource, name: &Name, patch: &Json) -> Result<Json, Error> {
        let options = WriteOptions { detail: Detail::Full, dry_run: true };
        self.write(Method::PATCH, &resource.path(name), JSON_PATCH, patch, options).await
    }

    /// Overwrites the object as it is now, the fields of other managers included.
    pub async fn replace_live(&self, resource: &Resource, mut object: Json) -> Result<(), Error> {
        if let Some(mut live) = self.get(resource, &Name::of(&object), Detail::Metadata).await? {
            object["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].take();
            self.replace(resource, &object, Detail::Metadata).await?;
        }
        Ok(())
    }

    /// Overwrites the object if it still has the resource version that `object` names.
    pub(crate) async fn replace(&self, resource: &Resource, object: &Json, detail: Detail) -> Result<Json, Error> {
        let path = resource.path(&Name::of(object));
        self.write(Method::PUT, &path, JSON, object, WriteOptions { detail, dry_run: false }).await
    }
}

/// The paths in `…Kind=Deployment): .spec.bogus: field not declared in schema`, of which there may be several lines.
fn undeclared(message: &str) -> impl Iterator<Item = &str> {
    message.lines().filter_map(|line| {
        let line = line.strip_suffix(UNDECLARED)?.trim_start();
        if line.starts_with('.') { Some(line) } else { line.find(": .").map(|start| &line[start + 2..]) }
    })
}

/// Duplicate list keys and the like, or a default that only a patch can remove.
fn is_refused_only_by_apply(message: &str) -> bool {
    const SIGNS: [&str; 4] =
        ["failed to create typed", "trategy.rollingUpdate", "failed to merge config", "failed to prune fields"];
    SIGNS.iter().any(|sign| message.contains(sign))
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
