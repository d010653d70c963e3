//! Brings the cluster to a build: plans it, applies it stage by stage, prunes, and awaits health.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::{Applier, Backoff, Desired, Entry, ObjectSet, PRUNE_DATA, PruneOptions};
use opwright_cluster::Catalog;
use opwright_engine::MetadataEdit;
use opwright_manifest::{Fingerprint, Health, POD_OVERRIDES_ANNOTATION, PodOverrides, PodPaths, Shape};
use serde_json::json;

use super::build::Build;
use super::health::{self, Findings};
use super::inventory::{self, RETAINED};
use super::plan::{Outline, Plan, plan};
use super::report::{HEALTHY, path_of, spell};
use super::{APPLY_FAILED, Controller, HEALTH_FAILED, Halt, POLL, PRUNE_FAILED, Visit};
use crate::subject::Subject;

/// The plan that a Kustomization's objects are held to, and how far they have got.
#[derive(Default)]
pub struct Target {
    /// The digest of the build, the spec and the pod overrides.
    asked: Fingerprint,
    shape: Shape,
    /// When a changed policy may reach it.
    rollout_slot: Option<Instant>,
    pub set: ObjectSet,
    pub outline: Outline,
    /// Why a stage cannot be applied, until it is tried again.
    pub refusal: Option<(Backoff, String)>,
    findings: Findings,
    /// Since when it has not been ready.
    pub unready_since: Option<Instant>,
}

/// One pass over a target.
pub struct Sync<'s, 'v> {
    pub controller: &'s Controller,
    pub visit: &'s mut Visit<'v>,
    pub applier: Applier<'s>,
    pub target: &'s mut Target,
    pub build: &'s Arc<Build>,
    /// They are made only for a pass that needs them.
    pub objects: Option<Arc<Vec<Desired>>>,
}

impl Sync<'_, '_> {
    pub async fn run(mut self) -> Result<(), Halt> {
        self.applier.reader.secrets.extend(&self.build.secrets);
        if self.visit.is_poll {
            self.applier.poll();
            self.target.refusal.iter_mut().for_each(|(backoff, _)| backoff.due = Instant::now());
        }
        let outcome = self.converge().await;
        let is_awaited = matches!(outcome, Err(Halt::Progress(_)));
        let ending = self.applier.finish(outcome.is_ok(), is_awaited);
        self.visit.context.requeue_at(ending.again);
        let Target { set, outline, .. } = &*self.target;
        let retained = set.stale.iter().filter(|entry| entry.retained.is_some()).map(notice_of_retained);
        let of_objects = set.inventory.iter().filter_map(|entry| entry.notice.clone()).chain(retained);
        let of_plan = self.build.notice.iter().chain(&outline.notices).cloned();
        let notices = Vec::from_iter(of_plan.chain(of_objects).chain(ending.notices)).join("\n");
        self.visit.report.notices(&self.applier.describe(&notices));
        let ids = set.inventory.iter().map(|entry| &entry.id);
        self.controller.kind.count_workloads(self.visit.name, ids, &PodPaths::default()).await;
        outcome.map_err(|halt| halt.map(|message| self.applier.describe(&message)))
    }

    async fn converge(&mut self) -> Result<(), Halt> {
        Box::pin(self.aim()).await?;
        let ended = self.applier.note_ends(&mut self.target.set.inventory, true).await;
        ended.map_err(|error| Halt::Retry(APPLY_FAILED, error.to_string()))?;
        if self.visit.is_poll || self.objects.is_some() {
            // As in Flux, a Job that has ended and gone is run again at each interval.
            self.target.set.inventory.iter_mut().for_each(|entry| entry.end = None);
        }
        let has_applied = Box::pin(self.apply()).await?;
        Box::pin(self.prune()).await?;
        let (generation, revision) = (self.visit.subject.generation, &self.visit.attempt.revision);
        // A workload that scales or restarts between two intervals does not hold up what depends on this.
        if has_applied || self.visit.is_poll || !self.visit.report.is_settled_at(generation, revision) {
            self.await_health().await?;
        }
        let took = self.target.unready_since.take().unwrap_or(self.visit.began).elapsed();
        self.visit.report.succeed(&self.visit.attempt, generation, self.target.set.seal(), took);
        Ok(())
    }

    /// Makes a new plan if anything has changed that it is made from.
    async fn aim(&mut self) -> Result<(), Halt> {
        let (host, subject) = (&self.controller.kind.host, self.visit.subject);
        let overrides = PodOverrides::of_resource(None, subject.annotation(POD_OVERRIDES_ANNOTATION));
        let overrides = overrides.map_err(|fault| Halt::Fail(APPLY_FAILED, fault.to_string()))?;
        let asked = Fingerprint::of(&(&self.build.digest, subject.generation, overrides.digest()));
        let shape = |policies| Shape::new(overrides.clone(), PodPaths::default(), policies);
        let shape = host.policies.shape(&self.build.namespaces, shape).await;
        let shape = shape.map_err(|cause| Halt::Retry(APPLY_FAILED, cause))?;
        let (target, catalog) = (&mut *self.target, host.discovery.catalog());
        let mut unknown = target.outline.unknown_kinds.iter().map(|kind| &kind.object);
        if asked == target.asked && unknown.all(|id| catalog.preferred(&id.group, &id.kind).is_none()) {
            if shape.digest() == target.shape.digest() || shape.lacks_policies() {
                target.rollout_slot = None;
                return Ok(());
            }
            let slot = *target.rollout_slot.get_or_insert_with(|| host.policies.rollout_slot());
            if slot > Instant::now() {
                self.applier.again_at(slot);
                return Ok(());
            }
        }
        let Plan { objects, outline } = self.plan(shape.clone(), catalog.clone()).await?;
        let (mut set, report) = (std::mem::take(&mut self.target.set), &self.visit.report);
        let is_first = set.inventory.is_empty();
        set.aim_at(objects.iter().map(|object| object.entry.clone()));
        // By another catalog than the plan's, an object that is wanted could get a second identity, and be pruned.
        set.stale = inventory::stale(subject, &report.status, &outline.listed, &catalog);
        if let Some(seal) = report.seal_of(&self.build.digest).filter(|_| is_first) {
            self.applier.recall(&mut set, seal).await.map_err(|error| Halt::Retry(APPLY_FAILED, error.to_string()))?;
        }
        if is_first && report.success_of(&self.build.digest).is_some() {
            // The Jobs were made from this build, so only a policy can differ, and that does not run them again.
            set.inventory.iter_mut().zip(&objects).for_each(|(entry, object)| entry.fixed_spec = object.fixed_spec);
        }
        *self.target = Target { asked, shape, set, outline, ..Target::default() };
        self.objects = Some(Arc::new(objects));
        Ok(())
    }

    async fn plan(&self, shape: Shape, catalog: Arc<Catalog>) -> Result<Plan, Halt> {
        let (build, spec, own) = (self.build.clone(), self.visit.spec.clone(), self.visit.name.clone());
        let planned =
            tokio::task::spawn_blocking(move || plan(build.objects()?, (&spec, &own), &catalog, &shape)).await;
        planned.map_err(|error| error.to_string()).flatten().map_err(|cause| Halt::Fail(APPLY_FAILED, cause))
    }

    /// The objects of the present plan.
    pub async fn objects(&mut self) -> Result<Arc<Vec<Desired>>, Halt> {
        if let Some(objects) = &self.objects {
            return Ok(objects.clone());
        }
        let catalog = self.controller.kind.host.discovery.catalog();
        let Plan { objects, outline } = self.plan(self.target.shape.clone(), catalog).await?;
        if outline.unknown_kinds.len() != self.target.outline.unknown_kinds.len() {
            self.target.asked = Fingerprint::default();
            self.applier.again_in(Duration::ZERO);
            return Err(Halt::Progress("The kinds of the cluster have changed".into()));
        }
        Ok(self.objects.insert(Arc::new(objects)).clone())
    }

    /// Deletes what has left the build, and only then takes it off the inventory.
    async fn prune(&mut self) -> Result<(), Halt> {
        let (visit, Target { set, outline, .. }) = (&mut *self.visit, &mut *self.target);
        let failed = |error: &dyn std::fmt::Display| Halt::Retry(PRUNE_FAILED, error.to_string());
        if !visit.spec.prune {
            set.stale.retain(|entry| entry.retained.is_some());
        } else if !set.stale.is_empty() {
            self.controller.rivals.check()?;
            let has_consent = has_consent(visit.subject);
            let pruned = self.applier.gate().prune(set, PruneOptions { has_consent, is_automatic: false }).await;
            visit.report.changes(&pruned.map_err(|error| failed(&error))?, false);
        }
        let retained = inventory::retained(&set.stale);
        let edit = |_: &_| MetadataEdit { annotations: vec![(RETAINED, retained.clone())], ..MetadataEdit::default() };
        let noted = self.controller.kind.edit_metadata(visit.name, &visit.subject.uid, edit).await;
        noted.map_err(|error| failed(&format!("cannot note which objects are retained: {error}")))?;
        visit.report.status.set("inventory", json!({"entries": outline.listed}));
        Ok(())
    }

    async fn await_health(&mut self) -> Result<(), Halt> {
        let (visit, Target { set, findings, .. }) = (&mut *self.visit, &mut *self.target);
        let awaited = health::awaited(&visit.spec, set, &self.applier.identity.owner.id);
        if awaited.is_empty() {
            visit.report.status.conditions.remove(HEALTHY);
            return Ok(());
        }
        let waker = self.controller.kind.waker(visit.name);
        let least = findings.judge(&mut self.applier, (&visit.spec, set), &awaited, &waker).await;
        let least = least.map_err(|error| Halt::Retry(HEALTH_FAILED, error.to_string()))?;
        let fails_fast = !self.controller.settings.feature_gates.disable_fail_fast_behavior;
        let failure = match least {
            Some((id, Health::Failed(cause))) if fails_fast => {
                format!("health check failed: {}: {cause}", path_of(&id))
            }
            Some((id, Health::Failed(cause) | Health::Progressing(cause))) => {
                let awaited = format!("{}: {cause}", path_of(&id));
                self.applier.again_in(POLL);
                if self.has_time_left() {
                    let (revision, timeout) = (&self.visit.attempt.revision, spell(self.visit.times.timeout));
                    let message =
                        format!("Running health checks for revision {revision} with a timeout of {timeout}: {awaited}");
                    self.visit.report.await_health(&self.applier.describe(&message));
                    return Err(Halt::Progress(message));
                }
                format!("health check failed after {}: timeout waiting for {awaited}", spell(self.visit.times.timeout))
            }
            _ => {
                visit.report.pass_health(self.target.unready_since.unwrap_or(visit.began).elapsed());
                return Ok(());
            }
        };
        self.visit.report.status.mark(HEALTHY, false, HEALTH_FAILED, &self.applier.describe(&failure));
        Err(Halt::Fail(HEALTH_FAILED, failure))
    }

    /// Whether a wait may go on. If so, a pass is asked for at its end.
    pub fn has_time_left(&mut self) -> bool {
        let since = *self.target.unready_since.get_or_insert(self.visit.began);
        let left = self.visit.times.timeout.checked_sub(since.elapsed());
        left.inspect(|left| self.applier.again_in(*left)).is_some()
    }
}

/// Whether pruning may delete what holds data.
pub fn has_consent(subject: &Subject) -> bool {
    subject.annotation(PRUNE_DATA).is_some_and(|it| it.trim().eq_ignore_ascii_case("true"))
}

pub fn notice_of_retained(Entry { id, .. }: &Entry) -> String {
    format!(
        "{id} has left the source, but stays, as it holds data; to delete it, annotate the Kustomization with {PRUNE_DATA}=true"
    )
}
