//! Removes a release, whatever state it was left in.

use std::collections::BTreeSet;
use std::time::Duration;

use opwright_chart::Tape;

use crate::adopt::was_deployed;
use crate::lookups::Sight;
use crate::plan::Plan;
use crate::remove::Removal;
use crate::revision::{Revision, Status};
use crate::state::{Entry, Stage, State};
use crate::{Access, Change, Error, Front, Ownership, Pass, Report, Step, Target, Values};

impl<F: Front> Pass<'_, F> {
    /// The release is gone when the report is complete. `values` serve only to find what a predecessor has left.
    pub async fn uninstall(&mut self, values: Option<&Values>) -> Report {
        self.step = Step::Uninstall;
        self.adopt_manner(None);
        let outcome = match self.remove_release(values).await {
            // Nothing under that name was ever this resource's.
            Err(Error::NameTaken { .. } | Error::NameTooLong(_)) => Ok(()),
            outcome => outcome.map(|()| self.report.changes.push(Change::Uninstalled)),
        };
        self.conclude(outcome)
    }

    async fn remove_release(&mut self, values: Option<&Values>) -> Result<(), Error> {
        self.read_history().await?;
        let latest = match self.latest().await {
            Err(Error::Unreadable { name, cause }) => {
                tracing::warn!(record = name, cause, "uninstalling by label, without the record");
                None
            }
            latest => latest?,
        };
        let keeps_history = self.target.supervision.as_ref().is_some_and(|terms| terms.keeps_history);
        let state = match latest {
            Some(mut latest) => {
                let outcome = self.take_down(&mut latest).await;
                let outcome = self.bound_wait(&mut latest.state, outcome);
                if outcome.is_ok() && keeps_history {
                    latest.set_status(Status::Uninstalled, Some("Uninstallation complete".into()));
                }
                if outcome.is_err() || keeps_history {
                    self.save(&mut latest).await?;
                }
                outcome.map(|()| latest.state)?
            }
            None => {
                let mut state = self.state_without_record().await?;
                if let Some(values) = values.filter(|_| self.target.rules.predecessor.is_some()) {
                    state.inventory.extend(Box::pin(self.left_by_predecessor(values)).await?);
                }
                self.remove_objects(&state).await.map(|()| state)?
            }
        };
        for id in &state.stray_hooks {
            self.delete_hook(id).await?;
        }
        // The latest goes last: it says what is left to do.
        for stored in self.history.clone().into_iter().filter(|_| !keeps_history) {
            self.delete_record(&stored).await?;
        }
        Ok(())
    }

    async fn take_down(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if latest.state.stage < Stage::BeforeDelete {
            // Delete hooks expect the release's objects, and an install that got no further made none.
            if latest.state.stage == Stage::BeforeApply && !self.history.iter().any(|stored| was_deployed(stored)) {
                latest.state.events.clear();
            }
            latest.state.enter(Stage::BeforeDelete);
            latest.set_status(Status::Uninstalling, Some("Deletion in progress".into()));
        }
        if latest.state.stage == Stage::BeforeDelete {
            self.run_delete_hooks(latest).await?;
            latest.state.enter(Stage::Delete);
        }
        if latest.state.stage == Stage::Delete {
            self.remove_objects(&latest.state).await?;
            latest.state.enter(Stage::AfterDelete);
        }
        self.run_delete_hooks(latest).await
    }

    async fn run_delete_hooks(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if self.target.options.skips_delete_hooks || !latest.state.events.iter().any(|event| event.ends_with("-delete"))
        {
            return Ok(());
        }
        self.reshape(latest).await?;
        match self.run_hooks(latest).await {
            // Nothing can be created in a namespace that is being deleted.
            Err(error) if error.cluster_cause().is_some_and(|cause| cause.to_string().contains("being terminated")) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn remove_objects(&mut self, state: &State) -> Result<(), Error> {
        let mut lingering = None;
        for entry in state.stale.iter().chain(&state.inventory).rev() {
            if self.remove(entry).await? == Removal::Deleting {
                lingering = Some(&entry.id);
            }
        }
        match lingering.filter(|_| self.manner.map_or(self.target.options.waits_for_deletion, |manner| manner.waits)) {
            Some(id) => {
                self.again_in(Duration::from_secs(5));
                Err(Error::Waiting(format!("{id} is still being deleted")))
            }
            None => Ok(()),
        }
    }

    /// What would have been adopted, had the resource not been deleted first.
    async fn left_by_predecessor(&mut self, values: &Values) -> Result<Vec<Entry>, Error> {
        let render = match self.render(values, 1, true, Tape::default(), Sight::Hiding(&BTreeSet::new())).await {
            // A spec that does not render must not hold the deletion up.
            Err(Error::Render(_)) => return Ok(Vec::new()),
            render => render?,
        };
        let Target { release, rules, .. } = self.target;
        let objects = Plan::objects_in(&render.rendered.manifest, release, 1, &self.releases.discovery.catalog());
        let mut left = Vec::new();
        for object in objects.into_iter().flatten() {
            let (id, ownership) = (&object.entry.id, rules.handling(&object.entry.id, &object.source).ownership);
            if matches!(ownership, Ownership::Owned | Ownership::OwnedOrBorrowed)
                && rules.reaches(id, &release.namespace, Access::Write)
                && self.read(id).await?.is_some_and(|live| self.is_predecessors(&object, &live))
            {
                left.push(Entry { inherited: true, ..object.entry });
            }
        }
        Ok(left)
    }

    async fn state_without_record(&mut self) -> Result<State, Error> {
        let (mut inventory, stray_hooks) = self.search_by_label().await?;
        // What helm-operator installed has no label of ours, but its status has the manifest.
        if self.front.announced_kinds().is_empty() {
            let manifest = self.front.published_manifest().await?;
            let objects = Plan::objects_in(&manifest, &self.target.release, 0, &self.releases.discovery.catalog());
            inventory.extend(objects.into_iter().flatten().map(|object| object.entry));
        }
        Ok(State { inventory, stray_hooks, ..State::default() })
    }
}
