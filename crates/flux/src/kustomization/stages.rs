//! Applies a plan stage by stage. What was applied before is repaired even while a stage is held up.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Backoff, ChangeSet, Entry, HealthOptions, ObjectSet, Prerequisites};
use opwright_manifest::{Health, ObjectId};

use super::order::Stage;
use super::plan::UnknownKind;
use super::report::{path_of, spell};
use super::sync::Sync;
use super::{APPLY_FAILED, Halt, inventory};

/// Discovery shows a CRD's kind a moment after it is established.
const DISCOVERY_LAG: Duration = Duration::from_millis(250);

fn unreachable(error: impl std::fmt::Display) -> Halt {
    Halt::Retry(APPLY_FAILED, error.to_string())
}

impl Sync<'_, '_> {
    /// Says whether any object was written.
    pub async fn apply(&mut self) -> Result<bool, Halt> {
        let (mut changes, mut held) = (ChangeSet::default(), Ok(()));
        // A CRD that has just been changed may mend what a dry run finds in its instances.
        let changing: HashSet<ObjectId> = self.pending().map(|entry| entry.id.clone()).collect();
        for stage in Stage::ALL {
            if held.is_ok() {
                held = self.admit(stage, &changing).await;
            }
            let applied = self.apply_stage(stage, held.is_ok(), &mut changes).await;
            held = held.and(applied);
        }
        let is_known = self.visit.report.success_of(&self.build.digest).is_some();
        self.visit.report.changes(&changes, is_known);
        held.map(|()| !changes.0.is_empty())
    }

    fn pending(&self) -> impl Iterator<Item = &Entry> {
        self.target.set.inventory.iter().filter(|entry| !entry.is_applied())
    }

    /// Whether the stage's new and changed objects may be written. If so, the inventory lists them.
    async fn admit(&mut self, stage: Stage, changing: &HashSet<ObjectId>) -> Result<(), Halt> {
        let pending: Vec<Entry> = self.pending().filter(|entry| Stage::of(&entry.id) == stage).cloned().collect();
        let unknown_kinds = self.target.outline.unknown_kinds.iter().filter(|_| stage != Stage::Definitions);
        let unknown_kind = unknown_kinds.min_by_key(|kind| kind.is_defined).cloned();
        if pending.is_empty() && unknown_kind.is_none() {
            return Ok(());
        }
        self.await_stages_before(stage).await?;
        if let Some((backoff, refusal)) = self.target.refusal.as_ref().filter(|(backoff, _)| !backoff.is_due()) {
            self.applier.again_at(backoff.due);
            return Err(Halt::Fail(APPLY_FAILED, refusal.clone()));
        }
        let refusal = match unknown_kind {
            Some(kind) => Some(self.look_for(kind).await?),
            None => self.dry_run(pending, changing).await?,
        };
        if let Some(refusal) = refusal {
            let backoff = Backoff::after(self.target.refusal.take().map(|(backoff, _)| backoff));
            self.applier.again_at(backoff.due);
            return Err(Halt::Fail(APPLY_FAILED, self.target.refusal.insert((backoff, refusal)).1.clone()));
        }
        self.controller.rivals.check()?;
        let listed =
            self.target.outline.listed.iter().filter(|it| it.object().is_some_and(|id| Stage::of(&id) == stage));
        let is_extended = inventory::extend(&mut self.visit.report.status, listed);
        if is_extended.map_err(|cause| Halt::Fail(APPLY_FAILED, cause))? {
            self.visit.report.progress(&format!("Applying revision {}", self.visit.attempt.revision));
            self.visit.save().await.map_err(|error| unreachable(format!("cannot write the inventory: {error}")))?;
        }
        Ok(())
    }

    async fn await_stages_before(&mut self, stage: Stage) -> Result<(), Halt> {
        let earlier = self.target.set.inventory.iter().filter(|it| Stage::of(&it.id) < stage && !it.is_unwritten());
        let earlier = ObjectSet::of(earlier.cloned().collect());
        match self.applier.health(&earlier, &HealthOptions::default()).await.map_err(unreachable)? {
            Some((id, Health::Progressing(cause))) => Err(self.wait(format!("{}: {cause}", path_of(&id)))),
            Some((id, Health::Failed(cause))) => Err(Halt::Fail(APPLY_FAILED, format!("{}: {cause}", path_of(&id)))),
            _ => Ok(()),
        }
    }

    /// Says why the kind cannot be used. Once it has come, the next pass makes a new plan.
    async fn look_for(&mut self, kind: UnknownKind) -> Result<String, Halt> {
        let discovery = &self.controller.kind.host.discovery;
        let UnknownKind { object, api_version, is_defined } = kind;
        if is_defined {
            discovery.no_older_than(DISCOVERY_LAG).await.map_err(unreachable)?;
        }
        match discovery.resolve(&api_version, &object.kind).await {
            Ok(_) => self.applier.again_in(Duration::ZERO),
            Err(_) if is_defined && self.has_time_left() => self.applier.again_in(DISCOVERY_LAG),
            Err(error) => return Ok(format!("cannot apply {object}: {error}")),
        }
        Err(Halt::Progress(format!("Waiting for the kind {} to be served", object.kind)))
    }

    /// The first refusal that the stage's other objects could not mend.
    async fn dry_run(&mut self, pending: Vec<Entry>, changing: &HashSet<ObjectId>) -> Result<Option<String>, Halt> {
        // The write of a single object is its own test.
        if pending.len() == 1 {
            return Ok(None);
        }
        let (objects, options) = (self.objects().await?, self.visit.spec.apply_options());
        let tried = self.applier.dry_run(&mut ObjectSet::of(pending), &objects, &options).await.map_err(unreachable)?;
        let json_of =
            |is_changing| objects.iter().filter(move |it| changing.contains(it.id()) == is_changing).map(|it| &it.json);
        let others = Prerequisites {
            changing: json_of(true).collect(),
            unchanged: json_of(false).collect(),
            runs_pods_first: false,
        };
        // Namespaces have had their stage, so an object that merely has the name of a missing one mends nothing.
        let mut refusals =
            tried.failures().filter(|(id, it)| it.answer.starts_with("namespaces ") || !others.may_mend(id, it));
        Ok(refusals.next().map(|(_, failure)| format!("dry-run failed: {}", failure.message)))
    }

    async fn apply_stage(&mut self, stage: Stage, is_admitted: bool, all: &mut ChangeSet) -> Result<(), Halt> {
        let (set, options) = (&self.target.set, self.visit.spec.apply_options());
        let held: HashSet<&ObjectId> =
            set.inventory.iter().filter(|it| !is_admitted && !it.is_applied()).map(|it| &it.id).collect();
        let mut due = self.applier.find_due(set, &options).await.map_err(unreachable)?;
        due.retain(set, |id| Stage::of(id) == stage && !held.contains(id));
        let objects = if due.is_empty() { Arc::default() } else { self.objects().await? };
        let applied = self.applier.apply_due(&mut self.target.set, due, &objects, &options).await;
        let mut changes = applied.map_err(unreachable)?;
        changes.0.retain(|change| Stage::of(&change.id) == stage);
        let failure = changes.failures().next().map(|(_, failure)| Halt::Fail(APPLY_FAILED, failure.message.clone()));
        let halt = failure.or_else(|| changes.awaited().map(|awaited| self.wait(awaited)));
        all.0.append(&mut changes.0);
        halt.map_or(Ok(()), Err)
    }

    fn wait(&mut self, awaited: String) -> Halt {
        match self.has_time_left() {
            true => Halt::Progress(format!("Waiting: {awaited}")),
            false => Halt::Fail(APPLY_FAILED, format!("timeout after {}: {awaited}", spell(self.visit.times.timeout))),
        }
    }
}
