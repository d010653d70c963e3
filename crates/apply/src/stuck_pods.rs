//! The pods that keep a StatefulSet from leaving a bad revision.
//!
//! Its controller replaces no pod while one is not ready, even if that one's revision has been given up. Kubernetes leaves
//! it to people to delete such a pod, so without this a rollback would leave the database down.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Detail, Name, Query, Resource};
use opwright_manifest::{Health, ObjectId, Selector, items, text};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Applier, Error, ObjectSet, controller_of};

const UNTIL_OBSERVED: Duration = Duration::from_secs(1);

impl Applier<'_> {
    /// Returns the pods that it has deleted.
    pub async fn delete_stuck_pods(&mut self, set: &ObjectSet) -> Result<Vec<ObjectId>, Error> {
        let (pods, mut deleted) = (Arc::new(Resource::built_in("v1", "Pod", true)), Vec::new());
        for entry in set.inventory.iter().filter(|entry| entry.id.is("apps", "StatefulSet") && entry.is_applied()) {
            let (id, live) = (&entry.id, self.reader.observe(&entry.id).await?);
            if !live.is_some_and(|live| live.health != Health::Ready && self.identity.owns(entry, &live)) {
                continue;
            }
            let workload = self.reader.read_whole(id, "apps/v1").await?;
            if workload["status"]["observedGeneration"] != workload["metadata"]["generation"] {
                self.again_in(UNTIL_OBSERVED);
                continue;
            }
            let Ok(selector) = Selector::deserialize(&workload["spec"]["selector"]) else { continue };
            let (namespace, labels) = (id.namespace.clone(), selector.to_string());
            let query = Query { resource: pods.clone(), namespace, labels, detail: Detail::Full };
            let listed = self.reader.client.list(&query).await.map_err(Error::of("list the pods of", id))?;
            for pod in listed.iter().filter(|pod| is_stuck(pod, &workload)) {
                let (name, uid) = (Name::of(pod), text(&pod["metadata"]["uid"]));
                self.reader.writer().delete(&pods, &name, uid).await.map_err(Error::of("delete", &pods.id(&name)))?;
                deleted.push(pods.id(&name));
            }
        }
        Ok(deleted)
    }
}

/// A pod of the revision that last ran everywhere, or of the one that is wanted, may only be slow to start.
fn is_stuck(pod: &Json, workload: &Json) -> bool {
    let (metadata, status) = (&pod["metadata"], &workload["status"]);
    let revision = &metadata["labels"]["controller-revision-hash"];
    let is_ready = items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
    controller_of(pod).is_some_and(|owner| owner["uid"] == workload["metadata"]["uid"])
        && workload["spec"]["updateStrategy"]["type"] == "RollingUpdate"
        && ![&status["currentRevision"], &status["updateRevision"]].contains(&revision)
        && metadata["deletionTimestamp"].is_null()
        && !is_ready
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_its_own_unready_pod_of_an_abandoned_revision_is_stuck() {
        let workload = |strategy: &str| {
            let status = json!({"currentRevision": "old", "updateRevision": "new"});
            json!({"metadata": {"uid": "a"}, "spec": {"updateStrategy": {"type": strategy}}, "status": status})
        };
        let pod = |owner: &str, revision: &str, ready: &str| {
            let (labels, owner) =
                (json!({"controller-revision-hash": revision}), json!({"uid": owner, "controller": true}));
            let conditions = json!([{"type": "Ready", "status": ready}]);
            json!({"metadata": {"labels": labels, "ownerReferences": [owner]}, "status": {"conditions": conditions}})
        };
        assert!(is_stuck(&pod("a", "bad", "False"), &workload("RollingUpdate")));
        assert!(!is_stuck(&pod("a", "bad", "False"), &workload("OnDelete")));
        for (owner, revision, ready) in
            [("b", "bad", "False"), ("a", "old", "False"), ("a", "new", "False"), ("a", "bad", "True")]
        {
            assert!(!is_stuck(&pod(owner, revision, ready), &workload("RollingUpdate")), "{owner} {revision} {ready}");
        }
    }
}
