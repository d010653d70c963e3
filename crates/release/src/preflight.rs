//! Asks the API server about every write of a revision before the first is made, or the first hook is run.

use std::collections::HashSet;

use opwright_apply::{Cause, ChangeSet, Desired, Failure, Outcome, Prerequisites, runs_to_completion};
use opwright_manifest::ObjectId;
use serde_json::Value as Json;

use crate::plan::Plan;
use crate::state::{Stage, State};
use crate::{Error, Release, hooks};

/// The failures of a revision's dry run.
#[derive(Default)]
pub(crate) struct Verdicts {
    /// Those that would happen again.
    pub refused: Vec<(ObjectId, Failure)>,
    /// Those of objects that need something which the revision has yet to bring.
    pub unchecked: Vec<(ObjectId, Failure)>,
}

/// A revision that is planned, and of which nothing is written.
pub(crate) struct Preflight<'p> {
    state: &'p State,
    plan: &'p Plan,
    /// The hooks that will run, in their order.
    hooks: Vec<&'p Desired>,
    /// What `crds/` will write.
    crds: &'p [Json],
    runs_pods_first: bool,
}

impl<'p> Preflight<'p> {
    pub fn new(state: &'p State, plan: &'p Plan, crds: &'p [Json], runs_hooks: bool) -> Self {
        let of =
            |stage| plan.hooks_of(state.event_at(stage)).into_iter().map(|hook| &hook.object).filter(|_| runs_hooks);
        let runs_pods_first = of(Stage::BeforeApply).any(|hook| runs_to_completion(hook.id()));
        let mut seen = HashSet::new();
        let hooks = of(Stage::BeforeApply).chain(of(Stage::AfterApply)).filter(|hook| seen.insert(hook.id())).collect();
        Self { state, plan, hooks, crds, runs_pods_first }
    }

    pub fn hooks(&self) -> impl Iterator<Item = &ObjectId> {
        self.hooks.iter().map(|hook| hook.id())
    }

    /// Sorts the failures among `changes`, which are the dry run of the objects, and adds those of the hooks.
    pub async fn judge(&self, release: &mut Release<'_>, changes: &ChangeSet) -> Result<Verdicts, Error> {
        let (mut verdicts, mut prerequisites) = (Verdicts::default(), self.prerequisites());
        for (id, failure) in changes.failures() {
            verdicts.add(id, failure.clone(), &prerequisites);
        }
        prerequisites.runs_pods_first = false;
        for hook in &self.hooks {
            if let Some(failure) = check_hook(release, hook).await? {
                verdicts.add(hook.id(), failure, &prerequisites);
            }
            prerequisites.runs_pods_first |= runs_to_completion(hook.id());
        }
        Ok(verdicts)
    }

    fn prerequisites(&self) -> Prerequisites<'p> {
        let inventory = self.state.objects.inventory.iter();
        let applied = inventory.filter(|entry| entry.is_applied() && entry.hold.is_none());
        let applied: HashSet<&ObjectId> = applied.map(|entry| &entry.id).collect();
        let objects = |are_applied| {
            let objects = self.plan.objects.iter().filter(|object| applied.contains(object.id()) == are_applied);
            objects.map(|object| &object.json).collect::<Vec<_>>()
        };
        let mut changing = objects(false);
        changing.extend(self.hooks.iter().map(|hook| &hook.json).chain(self.crds));
        Prerequisites { changing, unchanged: objects(true), runs_pods_first: self.runs_pods_first }
    }
}

impl Verdicts {
    fn add(&mut self, id: &ObjectId, failure: Failure, prerequisites: &Prerequisites) {
        let list = if prerequisites.may_mend(id, &failure) { &mut self.unchecked } else { &mut self.refused };
        list.push((id.clone(), failure));
    }

    pub fn refused_for(&self, cause: Cause) -> impl Iterator<Item = &ObjectId> {
        self.refused.iter().filter(move |(_, failure)| failure.cause == cause).map(|(id, _)| id)
    }

    /// The objects that did not exist, as far as the dry run could tell.
    pub async fn absent(&self, release: &mut Release<'_>, changes: &ChangeSet) -> HashSet<ObjectId> {
        let mut absent: HashSet<ObjectId> = changes.with(Outcome::Created).cloned().collect();
        for (id, _) in self.unchecked.iter().chain(&self.refused) {
            absent.extend(matches!(release.objects.reader.read_once(id).await, Ok(None)).then(|| id.clone()));
        }
        absent
    }
}

async fn check_hook(release: &mut Release<'_>, hook: &Desired) -> Result<Option<Failure>, Error> {
    let id = hook.id();
    let checked = async {
        let reader = &mut release.objects.reader;
        let resource = reader.resource_to_write(id, &hook.json).await?;
        let live = reader.read_once(id).await?;
        // One that exists may well be left as it is, which needs no right to create it.
        match reader.client.check_creation(&resource, hook.json.clone()).await {
            Err(error) if live.is_none() || !error.invalid_fields().is_empty() => {
                Err(opwright_apply::Error::of("create the hook", id)(error))
            }
            _ => Ok(live),
        }
    };
    Ok(match checked.await {
        Err(error) => Some(release.objects.failure(&error)),
        Ok(Some(live)) if !live.is_deleting && !hooks::is_ours(release, &live) => Some(Failure::not_ours(id)),
        Ok(_) => None,
    })
}
