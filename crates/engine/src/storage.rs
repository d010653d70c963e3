//! Rewrites a watched kind's resources in the version that its CRD now stores, so that older versions can be dropped.
//!
//! Two things hold an old version in place. The API server refuses to drop one that `status.storedVersions` lists. And
//! once it is dropped, the server refuses every apply to a resource whose `managedFields` still name it.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Detail, Error, Name, Query, Resource};
use opwright_manifest::{crd, is_built_in, items, listed, overlay, text};
use serde_json::{Value as Json, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use crate::{Backoff, Host};

/// An API server goes on storing the old version for a moment after the CRD has changed.
const SETTLING: Duration = Duration::from_secs(5);
/// How often a write is tried while others keep changing the resource.
const ATTEMPTS: usize = 5;

/// Looks after the kind's stored versions beside its controller, until the process stops.
pub fn migrate_storage(host: &Arc<Host>, resource: &Arc<Resource>, controllers: &mut JoinSet<()>) {
    if is_built_in(&resource.group) {
        return;
    }
    let crd = Name::new("", &format!("{}.{}", resource.plural, resource.group));
    let migration = Migration { host: host.clone(), resource: resource.clone(), crd };
    controllers.spawn(async move {
        tokio::select! { () = migration.follow() => {}, () = migration.host.stop.asked() => {} }
    });
}

/// What a CRD calls for.
#[derive(Debug, PartialEq)]
enum Step {
    Nothing,
    /// The stored version would prune fields, of which this tells.
    Refuse(String),
    /// Rewrite every resource, and then strike these versions from `storedVersions`.
    Migrate {
        from: Vec<String>,
    },
    /// Rewrite the resources whose `managedFields` name any version but these.
    Tidy {
        served: Vec<String>,
    },
}

impl Step {
    fn of(crd: &Json, watched: &str) -> Self {
        let versions = crd::versions(crd);
        let is_stored = versions.iter().any(|version| version.name == watched && version.is_stored);
        // Through a webhook, versions may name different fields, and only its author knows what is safe.
        if !is_stored || crd["spec"]["conversion"]["strategy"] == "Webhook" || crd["metadata"]["generation"] == 1 {
            return Self::Nothing;
        }
        let stored = items(&crd["status"]["storedVersions"]).iter().map(text);
        let from: Vec<_> = stored.filter(|version| *version != watched).map(str::to_owned).collect();
        match from.iter().flat_map(|version| crd::losses(crd, version, watched)).next() {
            Some(loss) => Self::Refuse(loss),
            None if !from.is_empty() => Self::Migrate { from },
            None => {
                let served = versions.iter().filter(|version| version.is_served);
                Self::Tidy { served: served.map(|version| version.name.to_owned()).collect() }
            }
        }
    }
}

struct Migration {
    host: Arc<Host>,
    /// In the watched version.
    resource: Arc<Resource>,
    crd: Name,
}

impl Migration {
    /// Acts on the CRD as it is, and again at each change for as long as it has several versions.
    async fn follow(&self) {
        let (changed, crds) = (Arc::new(Notify::new()), Arc::new(Resource::crds()));
        let (mut subscription, mut handled, mut backoff) = (None, None, None);
        loop {
            match self.act(&mut handled).await {
                Ok(0 | 1) => return,
                Ok(_) if subscription.is_some() => {
                    backoff = None;
                    changed.notified().await;
                }
                Ok(_) => {
                    let signal = changed.clone();
                    let waker = Arc::new(move || signal.notify_one());
                    subscription = Some(self.host.informers.changes.subscribe(&crds, self.crd.clone(), waker).await);
                }
                Err(cause) => {
                    tracing::warn!(crd = self.crd.name, "cannot migrate the stored resources yet: {cause}");
                    let pause = *backoff.insert(Backoff::after(backoff));
                    sleep_until(pause.due.into()).await;
                }
            }
        }
    }

    /// Returns how many versions the CRD has; none if it cannot be seen. `handled` is the generation last acted on.
    async fn act(&self, handled: &mut Option<i64>) -> Result<usize, String> {
        let crd = match self.host.client.get(&Resource::crds(), &self.crd, Detail::Full).await {
            Ok(crd) => crd.unwrap_or_default(),
            // The right is optional.
            Err(error) if error.is_forbidden() => Json::Null,
            Err(error) => return Err(error.to_string()),
        };
        let (generation, versions) = (crd["metadata"]["generation"].as_i64(), crd::versions(&crd).len());
        let step = if *handled == generation { Step::Nothing } else { Step::of(&crd, &self.resource.version) };
        let seen = crd["metadata"]["resourceVersion"].clone();
        drop(crd);
        match step {
            Step::Nothing => {}
            Step::Refuse(loss) => tracing::warn!(crd = self.crd.name, "the stored resources are not migrated: {loss}"),
            Step::Tidy { served } => drop(self.sweep(|object| names_other_than(object, &served)).await?),
            Step::Migrate { from } => {
                sleep(SETTLING).await;
                let resources = self.sweep(|_| true).await?;
                self.conclude(&from, resources, &seen).await?;
            }
        }
        *handled = generation;
        Ok(versions)
    }

    /// Rewrites those of our resources that are due, and returns how many. One that is refused holds up no other.
    async fn sweep(&self, is_due: impl Fn(&Json) -> bool) -> Result<usize, String> {
        let (everywhere, mut due) = ([String::new()], Vec::new());
        for namespace in self.namespaces().unwrap_or(&everywhere) {
            let (resource, labels) = (self.resource.clone(), self.host.serving.selector.to_string());
            let query = Query { resource, namespace: namespace.clone(), labels, detail: Detail::Metadata };
            let note = |object: Json| due.extend(is_due(&object).then(|| Name::of(&object)));
            self.host.client.list_each(&query, usize::MAX, note).await.map_err(|error| error.to_string())?;
        }
        let mut failure = None;
        for name in &due {
            if let Err(error) = self.rewrite(name).await {
                failure.get_or_insert(format!("{} {name}: {error}", self.resource.kind));
            }
        }
        failure.map_or(Ok(due.len()), Err)
    }

    /// The API server encodes a resource anew at any write, also at one that changes nothing.
    async fn rewrite(&self, name: &Name) -> Result<(), Error> {
        let (client, mut attempt) = (&self.host.client, 1);
        loop {
            let Some(object) = client.get(&self.resource, name, Detail::Metadata).await? else { return Ok(()) };
            let mut patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}});
            if names_other_than(&object, std::slice::from_ref(&self.resource.version)) {
                let managers = items(&object["metadata"]["managedFields"]);
                patch["metadata"]["managedFields"] = in_version(managers, &self.resource.api_version()).into();
            }
            match client.merge(&self.resource.path(name), &patch, Detail::Metadata).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                Err(error) if !error.is_not_found() => return Err(error),
                _ => return Ok(()),
            }
        }
    }

    /// Strikes the old versions from the CRD, unless it has changed since it was `seen` before the sweep.
    async fn conclude(&self, from: &[String], resources: usize, seen: &Json) -> Result<(), String> {
        let (crd, version, from) = (&self.crd.name, &self.resource.version, listed(from));
        let mut patch = json!({"status": {"storedVersions": [version]}});
        let command = format!("kubectl patch crd {crd} --subresource status --type merge --patch '{patch}'");
        if self.namespaces().is_some() || !self.host.serving.selector.is_empty() {
            tracing::info!(
                crd,
                resources,
                "this operator's resources are stored as {version}; once all are, run: {command}"
            );
            return Ok(());
        }
        patch["metadata"] = json!({"resourceVersion": seen});
        let path = format!("{}/status", Resource::crds().path(&self.crd));
        match self.host.client.merge(&path, &patch, Detail::Metadata).await {
            Ok(_) => tracing::info!(crd, resources, "every resource is stored as {version}, so {from} can be dropped"),
            Err(error) if error.is_forbidden() => {
                tracing::warn!(
                    crd,
                    resources,
                    "every resource is stored as {version}, but the operator may not patch the CRD's status; run: {command}"
                );
            }
            Err(error) => return Err(error.to_string()),
        }
        Ok(())
    }

    /// Those that the operator is confined to, if it is.
    fn namespaces(&self) -> Option<&[String]> {
        Some(self.host.serving.namespaces.as_slice()).filter(|some| self.resource.namespaced && !some.is_empty())
    }
}

/// Whether the object's `managedFields` name any version but these.
fn names_other_than(object: &Json, versions: &[String]) -> bool {
    let mut named = items(&object["metadata"]["managedFields"]).iter().map(|entry| text(&entry["apiVersion"]));
    named.any(|named| versions.iter().all(|version| opwright_manifest::split_api_version(named).1 != version))
}

/// The same owners of the same fields, in one version. A manager that has written in several gets one entry.
fn in_version(managers: &[Json], api_version: &str) -> Vec<Json> {
    let mut entries: Vec<Json> = Vec::new();
    for manager in managers {
        let mut entry = manager.clone();
        entry["apiVersion"] = api_version.into();
        let is_same =
            |other: &&mut Json| ["manager", "operation", "subresource"].iter().all(|key| other[key] == entry[key]);
        match (entries.iter_mut().find(is_same), entry) {
            (Some(Json::Object(earlier)), Json::Object(later)) => overlay(earlier, later),
            (_, entry) => entries.push(entry),
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(stored_versions: &[&str]) -> Json {
        let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
        let version = |name: &str| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
            json!({"name": name, "served": name != "v0", "storage": name == "v2", "schema": schema})
        };
        json!({
            "metadata": {"name": "apps.example.com", "generation": 2},
            "spec": {"versions": [version("v0"), version("v1"), version("v2")]},
            "status": {"storedVersions": stored_versions},
        })
    }

    #[test]
    fn resources_move_only_to_the_watched_version_and_never_through_a_webhook() {
        let mut crd = crd(&["v1", "v2"]);
        assert_eq!(Step::of(&crd, "v2"), Step::Migrate { from: vec!["v1".into()] });
        assert_eq!(Step::of(&crd, "v1"), Step::Nothing);
        crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
        assert_eq!(Step::of(&crd, "v2"), Step::Nothing);
    }

    #[test]
    fn a_stricter_version_is_migrated_to_but_not_one_that_prunes() {
        let step_with = |fields: Json| {
            let mut crd = crd(&["v1", "v2"]);
            crd["spec"]["versions"][2]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] = fields;
            Step::of(&crd, "v2")
        };
        assert!(matches!(step_with(json!({"size": {"type": "integer", "maximum": 5}})), Step::Migrate { .. }));
        assert!(matches!(step_with(json!({})), Step::Refuse(loss) if loss.contains("spec.size is removed")));
    }

    #[test]
    fn only_a_crd_that_has_changed_can_have_left_versions_behind() {
        let mut crd = crd(&["v2"]);
        assert_eq!(Step::of(&crd, "v2"), Step::Tidy { served: vec!["v1".into(), "v2".into()] });
        crd["metadata"]["generation"] = 1.into();
        assert_eq!(Step::of(&crd, "v2"), Step::Nothing);
    }

    #[test]
    fn a_manager_keeps_the_fields_that_it_wrote_in_each_version() {
        let entry = |version: &str, operation: &str, fields: Json| json!({"manager": "a", "operation": operation, "apiVersion": version, "fieldsV1": {"f:spec": fields}});
        let (one, other) = (json!({"f:one": {}}), json!({"f:other": {}}));
        let managers =
            [entry("a/v1", "Apply", one.clone()), entry("a/v1", "Update", one.clone()), entry("a/v2", "Update", other)];
        let expected = [entry("a/v2", "Apply", one), entry("a/v2", "Update", json!({"f:one": {}, "f:other": {}}))];
        assert_eq!(in_version(&managers, "a/v2"), expected);
    }
}
