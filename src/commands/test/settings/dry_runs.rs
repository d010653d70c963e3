//! Asks the API server which edits it would refuse, so that those spoil no round for others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use opwright_explore::{MADE_UP, Object, RELEASE_NAME, RELEASE_NAMESPACE, Trial};
use opwright_manifest::{ObjectId, normalize, text};
use serde_json::Value as Json;

use super::Run;
use super::edits::{Edit, value_at};

const AT_ONCE: usize = 4;

pub enum Refusal {
    /// The resource that the edit is made to: one of its objects, or any upgrade of it.
    Start(String),
    /// The edited resource itself.
    Resource(String),
    Object(String),
}

impl Run<'_> {
    /// Where the API server answers a made-up value with those that it supports, they take its place.
    pub(super) async fn with_refusals(&self, mut edits: Vec<Edit>) -> Result<Vec<Edit>> {
        self.note_refusals(&mut edits).await?;
        let mut tried: HashSet<_> = edits.iter().map(Edit::to_string).collect();
        let mut supported = Vec::new();
        edits.retain(|edit| {
            let Some(Refusal::Object(cause)) = &edit.refusal else { return true };
            let listed =
                cause.split_once("supported values: ").filter(|_| *value_at(&edit.patch, &edit.path) == MADE_UP);
            let Some(listed) = listed.and_then(|(_, rest)| rest.split(';').next()) else { return true };
            let others =
                listed.split('"').skip(1).step_by(2).filter_map(|value| edit.with_value(&self.chart, value.into()));
            let others: Vec<_> = others.collect();
            let stays = others.is_empty();
            supported.extend(others.into_iter().filter(|other| tried.insert(other.to_string())));
            stays
        });
        self.note_refusals(&mut supported).await?;
        edits.append(&mut supported);
        Ok(edits)
    }

    /// No object is asked about twice.
    async fn note_refusals(&self, edits: &mut [Edit]) -> Result<()> {
        let (mut asked, mut positions) = (Vec::new(), HashMap::new());
        let mut questions = Vec::new();
        for edit in &*edits {
            self.bench.stand_in_for(&edit.to).await?;
            let mut ask = |trial: &Trial, parent| -> Vec<usize> {
                let position = |object: &Arc<Object>| {
                    *positions.entry(Arc::as_ptr(object)).or_insert_with(|| {
                        asked.push(object.json.clone());
                        asked.len() - 1
                    })
                };
                trial.new_objects(parent).filter(|object| !object.is_crd_file).map(position).collect()
            };
            let (start, objects) = (ask(&edit.from, None), ask(&edit.to, Some(&edit.from)));
            asked.push(self.subject.shown(RELEASE_NAME, &edit.to.case.spec));
            questions.push([start, vec![asked.len() - 1], objects]);
        }
        let answers: Vec<_> =
            stream::iter(asked).map(|object| self.refusal_of(object)).buffered(AT_ONCE).try_collect().await?;
        let first = |positions: &[usize]| positions.iter().find_map(|&position| answers[position].clone());
        let refusal = |[start, resource, objects]: [Vec<usize>; 3]| {
            first(&start)
                .map(Refusal::Start)
                .or(first(&resource).map(Refusal::Resource))
                .or(first(&objects).map(Refusal::Object))
        };
        edits.iter_mut().zip(questions).for_each(|(edit, question)| edit.refusal = refusal(question));
        // What a setting takes effect under may name a Secret that the chart needs for any upgrade.
        let mut places = HashMap::new();
        for edit in edits.iter_mut().filter(|edit| edit.refusal.is_none() && !self.refuses_upgrades) {
            let place = places.entry(Arc::as_ptr(&edit.from)).or_insert_with(|| self.upgrade_refusal(&edit.from));
            edit.refusal =
                place.as_ref().map(|place| Refusal::Start(format!("the chart fails any upgrade at {place}")));
        }
        Ok(())
    }

    async fn refusal_of(&self, mut object: Json) -> Result<Option<String>> {
        let (catalog, id) = (self.bench.discovery.catalog(), ObjectId::of(&object));
        let Some(resource) = catalog.find(text(&object["apiVersion"]), &id.kind) else {
            return Ok(Some(format!("the cluster does not serve {} in {}", id.kind, object["apiVersion"])));
        };
        if !object["metadata"].is_object() {
            return Ok(Some(format!("a {} has no metadata", id.kind)));
        }
        normalize(&mut object);
        let namespace = if id.namespace.is_empty() { RELEASE_NAMESPACE } else { &id.namespace };
        object["metadata"]["namespace"] = resource.namespaced.then_some(namespace).into();
        Ok(match self.bench.client.check_creation(resource, object).await {
            Err(error) if matches!(error.code(), Some(400 | 404 | 422)) => Some(error.to_string()),
            Err(error) if error.code().is_none() => return Err(error.into()),
            // Admission may miss something that the release itself brings.
            _ => None,
        })
    }
}
