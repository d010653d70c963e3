//! Remembers the Jobs that have finished, so that none runs again only because it was deleted or has expired.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use opwright_cluster::lock;
use opwright_manifest::{Health, ObjectId, health, items, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ending {
    Complete,
    Failed(String),
}

impl Ending {
    pub fn of(object: &Json) -> Option<Self> {
        let is_final = |condition: &Json| {
            condition["status"] == "True" && ["Complete", "Failed"].contains(&text(&condition["type"]))
        };
        if !is_job(&ObjectId::of(object)) || !items(&object["status"]["conditions"]).iter().any(is_final) {
            return None;
        }
        Some(if let Health::Failed(cause) = health(object) { Self::Failed(cause) } else { Self::Complete })
    }

    /// What a role is shown in place of a Job that is gone.
    pub fn stand_in(&self, id: &ObjectId) -> Json {
        let status = match self {
            Self::Complete => json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}),
            Self::Failed(cause) => {
                json!({"failed": 1, "conditions": [{"type": "Failed", "status": "True", "message": cause}]})
            }
        };
        let metadata = json!({"namespace": id.namespace, "name": id.name});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {}, "status": status})
    }
}

pub(crate) fn is_job(id: &ObjectId) -> bool {
    id.is("batch", "Job")
}

/// Takes each Job's ending straight from the watch, since the Job may expire before any pass looks at it.
#[derive(Default)]
pub(crate) struct Endings(Mutex<HashMap<String, Weak<OnceLock<Ending>>>>);

impl Endings {
    /// The place where this Job's ending is, or will be.
    pub fn follow(&self, job: &Json) -> Arc<OnceLock<Ending>> {
        let uid = text(&job["metadata"]["uid"]);
        let mut followed = lock(&self.0);
        let place = followed.get(uid).and_then(Weak::upgrade).unwrap_or_default();
        followed.retain(|_, place| place.strong_count() > 0);
        followed.insert(uid.to_owned(), Arc::downgrade(&place));
        drop(followed);
        self.note(job);
        place
    }

    /// Says whether the object is a Job that has finished.
    pub fn note(&self, object: &Json) -> bool {
        let Some(ending) = Ending::of(object) else { return false };
        if let Some(place) = lock(&self.0).get(text(&object["metadata"]["uid"])).and_then(Weak::upgrade) {
            place.get_or_init(|| ending);
        }
        true
    }
}
