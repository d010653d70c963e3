//! Leaves `spec.replicas` to an autoscaler.

use std::sync::Arc;

use opwright_cluster::{Detail, Name, Resource, Summarizer};
use opwright_manifest::{Fingerprint, ObjectId, text};
use serde_json::Value as Json;

use crate::{Desired, ObjectSet, Reader, Summary, Wakers};

const KIND: &str = "HorizontalPodAutoscaler";

#[derive(PartialEq)]
pub(crate) struct Autoscaler {
    target_kind: String,
    target_name: String,
}

impl Autoscaler {
    fn of(object: &Json) -> Self {
        let target = &object["spec"]["scaleTargetRef"];
        Self {
            // KEDA's ScaledObject has the same field, with a default.
            target_kind: target["kind"].as_str().unwrap_or("Deployment").to_owned(),
            target_name: text(&target["name"]).to_owned(),
        }
    }

    fn targets(&self, id: &ObjectId) -> bool {
        self.target_kind == id.kind && self.target_name == id.name
    }
}

pub(crate) struct Autoscalers(pub Arc<Wakers>);

impl Summarizer for Autoscalers {
    type Summary = Autoscaler;

    fn summarize(&self, object: &Json) -> Autoscaler {
        Autoscaler::of(object)
    }

    fn changed(&self, name: &Name, autoscaler: &Autoscaler) {
        self.0.wake_scaled(key_of(&name.namespace, &autoscaler.target_kind, &autoscaler.target_name));
    }
}

fn key_of(namespace: &str, kind: &str, name: &str) -> Fingerprint {
    Fingerprint::of(&(namespace, kind, name))
}

/// Asked only when a count differs from ours, so most operators never watch autoscalers.
pub(crate) async fn is_autoscaled(
    reader: &mut Reader<'_>,
    set: &ObjectSet,
    wanted: &[Desired],
    id: &ObjectId,
    live: &Summary,
) -> bool {
    let scaled_by = live.scaled_by.as_deref().unwrap_or_default();
    let scales_it = |other: &Desired| other.id().namespace == id.namespace && Autoscaler::of(&other.json).targets(id);
    if scaled_by.contains("autoscaler") || scaled_by.starts_with("keda") || wanted.iter().any(scales_it) {
        return true;
    }
    let resource = Arc::new(Resource::built_in("autoscaling/v2", KIND, true));
    let (cache, filled) = reader.informers.autoscalers.of(&resource, &id.namespace, Detail::Full).await;
    reader.informers.wakers.follow_scaling(live.owners(), key_of(&id.namespace, &id.kind, &id.name));
    let autoscalers = cache.select(|autoscaler| autoscaler.targets(id));
    reader.autoscalers = Some(cache);
    let is_leaving = |name: &str| set.stale.iter().any(|old| old.id.kind == KIND && old.id.name == name);
    match filled {
        Ok(()) => autoscalers.iter().any(|it| it.namespace == id.namespace && !is_leaving(&it.name)),
        // Without the right to see autoscalers, their controller's name is the only sign of one.
        Err(_) => scaled_by == "kube-controller-manager" && set.stale.iter().all(|old| old.id.kind != KIND),
    }
}

/// Changes `object` so that applying it does not undo an autoscaler's work, and says whether there is one.
pub(crate) async fn spare_replicas(
    reader: &mut Reader<'_>,
    set: &ObjectSet,
    wanted: &[Desired],
    object: &mut Json,
    live: &Summary,
) -> bool {
    let count = object["spec"]["replicas"].as_i64();
    let is_harmless =
        live.replicas.is_none() || count == live.replicas || (count.is_none() && live.scaled_by.is_some());
    if is_harmless || !is_autoscaled(reader, set, wanted, &ObjectId::of(object), live).await {
        return false;
    }
    if let Some(spec) = object.get_mut("spec").and_then(Json::as_object_mut) {
        // Dropping the field while we are its only owner would scale to 1.
        match live.scaled_by {
            Some(_) => spec.remove("replicas"),
            None => spec.insert("replicas".into(), live.replicas.into()),
        };
    }
    true
}
