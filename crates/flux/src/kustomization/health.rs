//! The health of the objects that a Kustomization waits for.

use std::collections::HashMap;
use std::sync::Arc;

use opwright_apply::{Applier, Entry, Error, HealthOptions, ObjectSet, least_healthy};
use opwright_cluster::{Reading, Waker};
use opwright_manifest::{Health, ObjectId, Write, split_api_version};

use super::POLL;
use super::spec::Spec;

/// What was last found of the objects whose health no summary shows.
#[derive(Default)]
pub struct Findings(HashMap<ObjectId, Reading<Health>>);

/// Those of `spec.healthChecks`, or with `spec.wait` all that the Kustomization enforces.
pub fn awaited(spec: &Spec, set: &ObjectSet, own: &ObjectId) -> Vec<ObjectId> {
    let is_enforced = |entry: &&Entry| entry.write != Write::Once && (!entry.is_unwritten() || entry.end.is_some());
    let named = spec.health_checks.iter().map(|it| ObjectId {
        // Flux takes a reference without a version for one to a workload.
        group: if it.api_version.is_empty() { "apps" } else { split_api_version(&it.api_version).0 }.to_owned(),
        kind: it.kind.clone(),
        namespace: it.namespace.clone(),
        name: it.name.clone(),
    });
    let mut awaited: Vec<_> = match spec.wait {
        true => set.inventory.iter().filter(is_enforced).map(|entry| entry.id.clone()).collect(),
        false => named.collect(),
    };
    awaited.retain(|id| id != own);
    awaited
}

impl Findings {
    /// The least healthy of the objects, unless all are ready. Its cause may quote a secret.
    pub async fn judge(
        &mut self,
        applier: &mut Applier<'_>,
        (spec, set): (&Spec, &ObjectSet),
        awaited: &[ObjectId],
        waker: &Waker,
    ) -> Result<Option<(ObjectId, Health)>, Error> {
        let options = HealthOptions { waits_for_jobs: true, check: Some(Arc::new(spec.health_check_exprs.clone())) };
        let entries: HashMap<_, _> = set.inventory.iter().map(|entry| (&entry.id, entry)).collect();
        let is_summed_up =
            |entry: &&&Entry| entry.end.is_some() || !(entry.is_unwritten() || options.has_check_for(&entry.id));
        let mut all = Vec::new();
        for id in awaited {
            let health = match entries.get(id).filter(is_summed_up) {
                Some(entry) => options.judge(&mut applier.reader, entry).await?,
                None => Box::pin(self.follow(applier, &options, id, waker)).await?,
            };
            all.push((id, health));
        }
        Ok(least_healthy(all))
    }

    /// Reads the object again only if it has changed.
    async fn follow(
        &mut self,
        applier: &mut Applier<'_>,
        options: &HealthOptions,
        id: &ObjectId,
        waker: &Waker,
    ) -> Result<Health, Error> {
        if let Some(finding) = self.0.get(id).filter(|finding| finding.is_current(POLL)) {
            return Ok(finding.value.clone());
        }
        let reader = &mut applier.reader;
        let Some(resource) = reader.resource_of(id) else {
            // This has discovery look for the kind, so that a later pass may find it.
            reader.read(id).await?;
            applier.again_in(POLL / 6);
            return Ok(Health::Progressing("the cluster serves no such kind".into()));
        };
        let namespace = match (resource.namespaced, id.namespace.as_str()) {
            (false, _) => "",
            (true, "") => &applier.identity.name.namespace,
            (true, namespace) => namespace,
        };
        let (placed, mut failure) = (ObjectId { namespace: namespace.to_owned(), ..id.clone() }, None);
        let (changes, objects) = (&reader.informers.changes, vec![(resource, (&placed).into())]);
        let judge = async {
            options.judge_afresh(reader, &placed).await.unwrap_or_else(|error| {
                failure = Some(error);
                Health::Ready
            })
        };
        let finding = changes.read(objects, waker, judge).await;
        let health = failure.map_or(Ok(finding.value.clone()), Err)?;
        self.0.insert(id.clone(), finding);
        Ok(health)
    }
}
