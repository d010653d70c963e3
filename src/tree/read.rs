//! Reads a resource's tree from the cluster.

use futures_util::future::join_all;
use opwright_apply::End;
use opwright_cluster::{Catalog, Client, Detail, Error, Name, Query};
use opwright_manifest::{Health, ObjectId, Selector, has_health, health, items, listed, text};
use opwright_release::preview::{self, Part};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{State, Tree, condition, dependencies, pods};

/// How many objects of a release are read at once.
const BATCH: usize = 8;

/// What cannot be read is part of the answer: it is in the tree as `Unknown`, with the reason.
pub async fn read(client: &Client, catalog: &Catalog, resource: &Json) -> Tree {
    let reader = Reader { client, catalog };
    if has_health_of_its_own(resource) {
        return reader.live(resource, Vec::new()).await;
    }
    let mut tree = root(resource);
    tree.children = dependencies::awaited_by(client, catalog, resource).await;
    let parts = match opwright_ansible::record::children_of(resource) {
        Some(children) => Ok(Some(children.iter().filter_map(|id| part_of_role(catalog, id)).collect())),
        None if condition(resource, "Successful").is_object() => Ok(None),
        None => preview::recorded(client, catalog, resource).await,
    };
    let parts = match parts {
        Ok(parts) => parts,
        Err(error) => {
            tree.notices.push(format!("hooks and unfinished changes are not shown: {error}"));
            None
        }
    };
    for batch in parts.unwrap_or_else(|| preview::published(catalog, resource)).chunks(BATCH) {
        tree.children.extend(join_all(batch.iter().map(|part| reader.part(part))).await.into_iter().flatten());
    }
    tree
}

/// The resource alone, by what its status says.
pub fn summary(resource: &Json) -> Tree {
    if has_health_of_its_own(resource) { Tree::judged(resource, health(resource)) } else { root(resource) }
}

fn part_of_role(catalog: &Catalog, ObjectId { group, kind, namespace, name }: &ObjectId) -> Option<Part> {
    let api_version = catalog.preferred(group, kind)?.api_version();
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}});
    Some(Part::new(object))
}

/// A built-in workload, as opposed to a resource whose operator reports on it.
fn has_health_of_its_own(object: &Json) -> bool {
    !ObjectId::of(object).group.contains('.')
}

fn root(resource: &Json) -> Tree {
    let holds = |name| Some(condition(resource, name)).filter(|condition| condition["status"] == "True");
    let message = |condition: &Json| text(&condition["message"]).to_owned();
    // A role's failure stands until the run for a newer spec has ended.
    let is_current = |failure: &&Json| {
        failure.get("observedGeneration").is_none_or(|seen| *seen == resource["metadata"]["generation"])
    };
    let is_flux = ObjectId::of(resource).group.ends_with(".toolkit.fluxcd.io");
    let is_suspended = is_flux && resource["spec"]["suspend"] == true;
    let mut tree = match holds("ReleaseFailed").or(holds("Irreconcilable")).or(holds("Failure").filter(is_current)) {
        Some(failure) => Tree::leaf(resource, State::Failed, message(failure)),
        None if condition(resource, "Ready")["reason"] == "ChildFailed"
            && is_current(&condition(resource, "Ready")) =>
        {
            Tree::leaf(resource, State::Failed, message(condition(resource, "Ready")))
        }
        None if is_flux && resource["kind"] == "HelmRepository" && resource["spec"]["type"] == "oci" => {
            Tree::leaf(resource, State::Ready, "")
        }
        None if items(&resource["status"]["conditions"]).is_empty() => {
            Tree::leaf(resource, State::Unknown, "no operator has reported on it")
        }
        // No pass is coming for its latest generation.
        None if is_suspended && holds("Ready").is_some() && resource["metadata"]["deletionTimestamp"].is_null() => {
            Tree::leaf(resource, State::Ready, "")
        }
        None => Tree::judged(resource, health(resource)),
    };
    let ready = condition(resource, "Ready");
    if !resource["metadata"]["deletionTimestamp"].is_null() && ready["status"] == "False" {
        tree.cause = message(ready);
    }
    // Flux's `status.observedGeneration` stays behind during a wait or a retry, whose cause only `Ready` gives.
    if is_flux
        && tree.health == State::Progressing
        && ready.is_object()
        && ready["status"] != "True"
        && is_current(&ready)
    {
        tree.cause = message(ready);
    }
    let notices = holds("Paused").into_iter().chain(holds("Notice"));
    tree.notices = notices.flat_map(|notice| text(&notice["message"]).lines().map(str::to_owned)).collect();
    tree.rollout = super::Rollout::of(resource);
    tree.notices.extend(is_suspended.then(|| "it is suspended".to_owned()));
    tree
}

struct Reader<'a> {
    client: &'a Client,
    catalog: &'a Catalog,
}

impl Reader<'_> {
    /// `None` for a hook that is not there: it has yet to run, or was cleared away.
    async fn part(&self, part: &Part) -> Option<Tree> {
        let found = self.find(part).await;
        if !part.waits_for.is_empty() {
            let cause = format!("after {}", listed(part.waits_for.iter().map(|id| format!("{}/{}", id.kind, id.name))));
            let children = found.map(|found| found.children).unwrap_or_default();
            return Some(Tree { children, ..Tree::leaf(&part.object, State::Waiting, cause) });
        }
        match &part.end {
            _ if found.as_ref().is_some_and(|found| found.health != State::Missing) || !part.must_succeed => found,
            Some(End::Failed(cause)) => Some(Tree::leaf(&part.object, State::Failed, cause)),
            Some(_) => Some(Tree::leaf(&part.object, State::Ready, "has run")),
            None => found,
        }
    }

    async fn find(&self, Part { object, events, must_succeed, .. }: &Part) -> Option<Tree> {
        let id = ObjectId::of(object);
        let detail =
            if has_health(&id.group, &id.kind) || id.is("batch", "CronJob") { Detail::Full } else { Detail::Metadata };
        let found = match self.catalog.preferred(&id.group, &id.kind) {
            Some(resource) => self.client.get(resource, &Name::from(&id), detail).await,
            None => Ok(None),
        };
        match found {
            Ok(Some(mut live)) => {
                // An answer of metadata alone comes under a kind of its own.
                (live["apiVersion"], live["kind"]) = (object["apiVersion"].clone(), object["kind"].clone());
                let mut tree = self.live(&live, events.clone()).await;
                if (*must_succeed || !events.is_empty()) && tree.health == State::Ready && is_running(&live) {
                    (tree.health, tree.cause) = (State::Progressing, "running".to_owned());
                }
                Some(tree)
            }
            Ok(None) if !events.is_empty() => None,
            Ok(None) if !object["spec"]["ttlSecondsAfterFinished"].is_null() => None,
            Ok(None) => Some(Tree::leaf(object, State::Missing, "")),
            Err(error) => Some(Tree { hook: events.clone(), ..Tree::leaf(object, State::Unknown, error.to_string()) }),
        }
    }

    async fn live(&self, object: &Json, hook: Vec<String>) -> Tree {
        let mut tree = self.judge(object).await;
        match self.dependents(object).await {
            Ok(dependents) => {
                for dependent in &dependents {
                    tree.children.push(Box::pin(self.live(dependent, Vec::new())).await);
                }
            }
            Err(error) => tree.children.push(unreadable_pods(object, &error)),
        }
        Tree { hook, ..tree }
    }

    async fn judge(&self, object: &Json) -> Tree {
        match health(object) {
            Health::Ready => Tree::judged(object, Health::Ready),
            health if object["kind"] == "Pod" && has_health_of_its_own(object) => {
                let mut tree = Tree::judged(object, health);
                tree.cause +=
                    &pods::detail(self.client, object).await.map(|more| format!(": {more}")).unwrap_or_default();
                tree
            }
            health => Tree::judged(object, health),
        }
    }

    /// The pods of a workload, or the Jobs of a CronJob. ReplicaSets are passed over.
    async fn dependents(&self, object: &Json) -> Result<Vec<Json>, Error> {
        let id = ObjectId::of(object);
        let owners = match (id.group.as_str(), id.kind.as_str()) {
            ("batch", "CronJob") => return self.owned(object, "batch", "Job", std::slice::from_ref(object)).await,
            ("apps", "Deployment") => self.owned(object, "apps", "ReplicaSet", std::slice::from_ref(object)).await?,
            ("apps", "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => vec![object.clone()],
            _ => return Ok(Vec::new()),
        };
        self.owned(object, "", "Pod", &owners).await
    }

    async fn owned(&self, workload: &Json, group: &str, kind: &str, owners: &[Json]) -> Result<Vec<Json>, Error> {
        let Some(resource) = self.catalog.preferred(group, kind).cloned() else { return Ok(Vec::new()) };
        let labels = Selector::deserialize(&workload["spec"]["selector"]).unwrap_or_default().to_string();
        let query =
            Query { resource, namespace: Name::of(workload).into_parts().namespace, labels, detail: Detail::Full };
        let is_owner = |reference: &Json| owners.iter().any(|owner| owner["metadata"]["uid"] == reference["uid"]);
        let mut found = self.client.list(&query).await?;
        found.retain(|object| items(&object["metadata"]["ownerReferences"]).iter().any(is_owner));
        Ok(found)
    }
}

fn is_running(object: &Json) -> bool {
    match text(&object["kind"]) {
        "Job" => condition(object, "Complete")["status"] != "True",
        "Pod" => object["status"]["phase"] != "Succeeded",
        _ => false,
    }
}

fn unreadable_pods(workload: &Json, error: &Error) -> Tree {
    let any = Tree::leaf(workload, State::Unknown, error.to_string());
    Tree { api_version: "v1".to_owned(), kind: "Pod".to_owned(), name: "*".to_owned(), ..any }
}
