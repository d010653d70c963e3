//! A pass that decides and plans as any other, then asks the API server what each write would do.

use std::sync::Arc;

use opwright_cluster::{ApplyOptions, Detail};
use opwright_manifest::{ObjectId, PodPaths, managed, text};
use serde_json::Value as Json;

use super::mask::mask;
use crate::child::Child;
use crate::draft::Draft;
use crate::keys::KeptKeys;
use crate::plan::{Plan, Planned};
use crate::revision::Revision;
use crate::state::{Entry, Stage, State};
use crate::{Error, Front, Pass, Values, Write};

/// No text in it holds a secret.
#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// The number of the revision that would be made. A change of overrides or policy alone makes none.
    pub revision: Option<u32>,
    pub hooks: Vec<ObjectId>,
    /// Writes that the API server would refuse.
    pub refusals: Vec<String>,
    pub notices: Vec<String>,
}

pub struct Difference {
    pub id: ObjectId,
    /// Null for an object that would be created.
    pub before: Json,
    /// Null for an object that would be deleted.
    pub after: Json,
    pub restarts: bool,
}

impl<F: Front> Pass<'_, F> {
    pub async fn compare(&mut self, values: &Values, pod_paths: &PodPaths) -> Result<Comparison, Error> {
        self.secrets.extend(&values.secrets);
        let compared = self.compare_unmasked(values, pod_paths).await;
        let mut comparison = compared.map_err(|error| Error::Failed(self.describe(&error)))?;
        self.mask(&mut comparison);
        Ok(comparison)
    }

    pub(crate) fn mask(&self, comparison: &mut Comparison) {
        let mut secrets = self.secrets.clone();
        secrets.forget_parts_of(&self.target.release.to_string());
        comparison.differences.iter().for_each(|difference| secrets.forget_parts_of(&difference.id.name));
        for Difference { before, after, .. } in &mut comparison.differences {
            mask(before, after, &secrets);
        }
        for message in comparison.refusals.iter_mut().chain(&mut comparison.notices) {
            *message = self.describe(message);
        }
    }

    async fn compare_unmasked(&mut self, values: &Values, pod_paths: &PodPaths) -> Result<Comparison, Error> {
        self.read_history().await?;
        let mut latest = self.latest().await?;
        let mut comparison = Comparison::default();
        let plan = Arc::new(self.plan_to_compare(latest.as_mut(), values, &mut comparison).await?);
        comparison.notices.extend(plan.notices.iter().cloned());
        latest.iter_mut().for_each(|latest| latest.plan = Some(plan.clone()));

        for planned in &plan.objects {
            match self.rehearse(latest.as_ref(), planned, &mut comparison.notices).await {
                Ok((before, after)) => comparison.add(&planned.entry.id, before, after, pod_paths),
                Err(error) => comparison.refusals.push(error.to_string()),
            }
        }
        let Some(Revision { state, .. }) = &latest else { return Ok(comparison) };
        let is_dropped = |entry: &&Entry| plan.all().all(|kept| kept.entry.id != entry.id);
        for entry in state.entries().filter(is_dropped).filter(|it| !it.keep && !state.guarded.contains(&it.id)) {
            let live = self.read_whole(&entry.id, "").await?;
            let child = Child::of(&live);
            if live.is_null() || !self.is_ours(entry, &child) || child.is_kept {
                continue;
            }
            match self.consent_for(entry, state.is_automatic).spares(entry, &child) {
                true => comparison.notices.extend(self.retained(entry).retention_notice()),
                false => comparison.add(&entry.id, live, Json::Null, pod_paths),
            }
        }
        Ok(comparison)
    }

    /// The stored revision's objects where the chart and the values are as they were, else those of a new one.
    async fn plan_to_compare(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        comparison: &mut Comparison,
    ) -> Result<Plan, Error> {
        let mut standing = None;
        if let Some(latest) = latest.as_deref_mut().filter(|latest| latest.state.stage <= Stage::Done) {
            let stands = self.stands(latest, self.inputs(values))
                || (latest.state.inputs.is_unknown() && self.matches_record(latest, values).await?);
            let body = self.body(latest).await?;
            self.secrets.extend(&body.secrets());
            standing = stands.then(|| self.read_plan(body)).transpose()?;
        }
        let mut plan = match standing {
            Some(plan) => plan,
            None => self.plan_of_new_revision(latest, values, comparison).await?,
        };
        let shape = self.front.shape(&plan.namespaces()).await.map_err(Error::Input)?;
        self.finish_plan(&mut plan, &shape)?;
        Ok(plan)
    }

    /// Gives `latest` the state that the new revision would start from.
    async fn plan_of_new_revision(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        comparison: &mut Comparison,
    ) -> Result<Plan, Error> {
        let Draft { mut state, body, crds, .. } = self.draft(latest.as_deref_mut(), values).await?;
        self.secrets.extend(&body.secrets());
        match self.crd_installer(state.is_install).plan(&crds).await {
            Ok(crds) => {
                comparison.notices.extend(crds.notices);
                for change in crds.changes {
                    comparison.add(&change.id, change.before, change.after, &PodPaths::default());
                }
            }
            Err(error) => comparison.refusals.push(error.to_string()),
        }
        let plan = self.read_plan(&body)?;
        // Their CRDs may be among those, and then they are not outside the namespace.
        let is_listed = |id: &ObjectId| self.resource_of(id).is_some() || id.namespace != self.target.release.namespace;
        state.steered.iter_mut().for_each(|steered| steered.retain(is_listed));
        self.compare_with_latest(latest.as_deref_mut(), &mut state, &plan).await?;
        let action = if state.is_install { "-install" } else { "-upgrade" };
        let due = plan.hooks.iter().filter(|hook| hook.events.iter().any(|event| event.ends_with(action)));
        comparison.hooks = due.map(|hook| hook.object.entry.id.clone()).collect();
        comparison.revision = Some(body.record.version);
        if let Some(latest) = latest {
            latest.state = state;
        }
        Ok(plan)
    }

    /// The object as it is and as it would be.
    pub(crate) async fn rehearse(
        &mut self,
        latest: Option<&Revision>,
        planned: &Planned,
        notices: &mut Vec<String>,
    ) -> Result<(Json, Json), Error> {
        let id = &planned.entry.id;
        let live = self.read_whole(id, text(&planned.json["apiVersion"])).await?;
        let recorded = latest.and_then(|latest| latest.state.inventory.iter().find(|entry| entry.id == *id));
        let has_run = recorded.is_some_and(|entry| entry.has_run_as(planned));
        if live.is_null() && recorded.is_some_and(|entry| self.stays_ended(entry, planned)) {
            return Ok((Json::Null, Json::Null));
        }
        let child = (!live.is_null()).then(|| Child::of(&live));
        let Some(tenure) = self.tenure(planned, recorded.unwrap_or(&planned.entry), child.as_ref())? else {
            return Ok((Json::Null, Json::Null));
        };
        let first = State::default();
        let kept = KeptKeys::of(planned, latest.map_or(&first, |latest| &latest.state), tenure);
        if kept.is_untouched && !live.is_null() {
            return Ok((Json::Null, Json::Null));
        }
        let mut object = self.marked(planned, tenure, child.as_ref());
        kept.copy(&mut object, &live);
        if let Some(child) = child {
            if let Some(latest) = latest {
                self.spare_replicas(latest, &mut object, &child).await;
            }
            // The real write first makes such fields ours, which a dry run cannot.
            if child.needs_folding && recorded.is_none_or(|entry| entry.body != planned.entry.body) {
                notices.push(format!("{id} was not written by server-side apply, so its diff may miss removed fields"));
            }
        }
        let options = ApplyOptions { detail: Detail::Full, only_create: false, dry_run: true };
        let applied = match self.releases.discovery.resolve(text(&object["apiVersion"]), &id.kind).await {
            Ok(resource) => self.writer(tenure).apply(&resource, object.clone(), options).await,
            Err(error) => Err(error),
        };
        match applied {
            Ok(mut applied) => {
                if planned.entry.write == Write::Whole {
                    for (section, key) in managed::foreign_keys(&applied.object.clone()) {
                        applied.object[section].as_object_mut().and_then(|keys| keys.remove(key));
                    }
                }
                notices.extend(
                    applied.unknown_fields.iter().map(|field| format!("{id} has no field {field}, so it is left out")),
                );
                Ok((live, applied.object))
            }
            Err(error) if error.is_immutable() && has_run => {
                notices.push(format!("{id} would be left as it is: its pods cannot change once it exists"));
                Ok((Json::Null, Json::Null))
            }
            Err(error) if error.is_immutable() && self.may_recreate(id) => {
                notices.push(format!("{id} would be deleted and created anew: {error}"));
                Ok((live, object))
            }
            // What it needs, such as its namespace, its CRD or its service account, may be part of the same release.
            Err(error) if live.is_null() && lacks_a_prerequisite(&error) => {
                notices.push(format!("{id} is shown unchecked: {error}"));
                Ok((live, object))
            }
            Err(error) => Err(Error::of("apply", id)(error)),
        }
    }
}

fn lacks_a_prerequisite(error: &opwright_cluster::Error) -> bool {
    matches!(error, opwright_cluster::Error::UnknownKind { .. })
        || error.is_not_found()
        || error.to_string().ends_with("not found")
}

impl Comparison {
    pub(crate) fn add(&mut self, id: &ObjectId, mut before: Json, mut after: Json, pod_paths: &PodPaths) {
        let is_new = before.is_null();
        [&mut before, &mut after].into_iter().for_each(drop_bookkeeping);
        if before != after {
            let has_new_pods = pod_paths.templates(&before) != pod_paths.templates(&after);
            let restarts = !is_new && !after.is_null() && has_new_pods && replaces_its_pods(id, &after);
            self.differences.push(Difference { id: id.clone(), before, after, restarts });
        }
    }
}

/// A custom kind with pod paths is taken to.
fn replaces_its_pods(id: &ObjectId, object: &Json) -> bool {
    let is_held = object["spec"]["paused"] == true || object["spec"]["updateStrategy"]["type"] == "OnDelete";
    let rolls = id.group.contains('.') || ["Deployment", "StatefulSet", "DaemonSet"].contains(&id.kind.as_str());
    rolls && !is_held && object["spec"]["replicas"] != 0
}

pub(crate) fn drop_bookkeeping(object: &mut Json) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    let Some(metadata) = fields.get_mut("metadata").and_then(Json::as_object_mut) else { return };
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"] {
        metadata.remove(field);
    }
    if let Some(annotations) = metadata.get_mut("annotations").and_then(Json::as_object_mut) {
        // The first repeats the whole object, a Secret's data included. The second counts changes of the template.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        annotations.remove("deprecated.daemonset.template.generation");
    }
}
