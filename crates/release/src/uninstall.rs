//! Removes a release, whatever state it was left in.

use std::collections::BTreeSet;
use std::time::Duration;

use opwright_cluster::Propagation;

use crate::adopt::was_deployed;
use crate::lookups::Sight;
use crate::plan::Plan;
use crate::remove::{Data, Removal};
use crate::render::Numbering;
use crate::renderer::{Basis, Drawing};
use crate::revision::{Revision, Status};
use crate::state::{Entry, FORMAT, Stage, State};
use crate::{Access, Change, Error, Front, Ownership, Pass, Report, Step, Target, Values};

impl<F: Front> Pass<'_, F> {
    /// For a resource that is being deleted, which may go once the report is complete. `values` serve only where there
    /// is no record: to render delete hooks, and to find what a predecessor has left.
    pub async fn uninstall(&mut self, values: Option<&Values>) -> Report {
        self.end_release(values, Data::Delete).await
    }

    /// For a resource that stays, and will install again. What holds data is left for that install to take up.
    pub async fn uninstall_but_data(&mut self) -> Report {
        self.end_release(None, Data::KeepIfBound).await
    }

    async fn end_release(&mut self, values: Option<&Values>, data: Data) -> Report {
        self.step = Step::Uninstall;
        self.adopt_manner(None);
        let outcome = match self.remove_release(values, data).await {
            // Nothing under that name was ever this resource's.
            Err(Error::NameTaken { .. } | Error::NameTooLong(_)) => Ok(()),
            outcome => outcome,
        };
        self.conclude(outcome)
    }

    async fn remove_release(&mut self, values: Option<&Values>, data: Data) -> Result<(), Error> {
        self.read_history().await?;
        let latest = match self.latest().await {
            Err(Error::Unreadable { name, cause }) => {
                tracing::warn!(record = name, cause, "uninstalling by label, without the record");
                None
            }
            latest => latest?,
        };
        if data == Data::Delete && self.is_orphaned(latest.as_ref()).await? {
            self.report.changes.push(Change::Orphaned);
            return self.orphan(latest).await;
        }
        // A restored status may name the release that the resource was copied from.
        let owner = latest.as_ref().and_then(|latest| latest.stored.owner.as_deref());
        if data != Data::Delete && owner.is_some_and(|uid| uid != self.target.owner.uid) {
            return Ok(());
        }
        let latest = match (latest, values) {
            (None, Some(values)) => Box::pin(self.record_for_hooks(values)).await?,
            (latest, _) => latest,
        };
        let keeps_history = self.target.supervision.as_ref().is_some_and(|terms| terms.keeps_history);
        let has_witness = latest.as_ref().is_none_or(|latest| !self.is_record_referenced(&latest.state));
        match latest {
            Some(mut latest) => {
                let outcome = self.take_down(&mut latest, data).await;
                let outcome = self.bound_wait(&mut latest.state, outcome);
                if outcome.is_ok() && keeps_history {
                    latest.set_status(Status::Uninstalled, Some("Uninstallation complete".into()));
                }
                if outcome.is_err() || keeps_history {
                    self.save(&mut latest).await?;
                }
                outcome?;
            }
            None => {
                let mut state = self.state_without_record().await?;
                if let Some(values) = values.filter(|_| self.target.rules.predecessor.is_some()) {
                    state.inventory.extend(Box::pin(self.left_by_predecessor(values)).await?);
                }
                self.remove_objects(&state, data).await?;
            }
        }
        // The latest goes last: it says what is left to do.
        for stored in self.history.clone().into_iter().filter(|_| !keeps_history) {
            self.delete_record(&stored).await?;
        }
        if has_witness && data == Data::Delete {
            self.delete_witness().await?;
        }
        self.report.changes.push(Change::Uninstalled);
        Ok(())
    }

    /// A delete hook, a backup say, is due even if the record is lost. This makes a new one to run it from.
    async fn record_for_hooks(&mut self, values: &Values) -> Result<Option<Revision>, Error> {
        let may_have_hooks = ["pre-delete", "post-delete"].iter().any(|event| self.target.chart.mentions(event));
        if !may_have_hooks || !self.history.is_empty() || self.target.options.skips_delete_hooks {
            return Ok(None);
        }
        // The record also goes at the end of an uninstall, and then nothing is left to delete.
        let mut is_installed = false;
        for entry in self.search_by_label().await? {
            let live = self.read(&entry.id).await?.filter(|live| self.is_ours(&entry, live));
            is_installed |= live.is_some_and(|live| !live.is_deleting && !live.is_kept && !entry.id.is_crd());
        }
        if !is_installed || !self.front.was_deployed() {
            return Ok(None);
        }
        let revised = self.revise(None, values, 0).await;
        self.step = Step::Uninstall;
        match revised {
            Err(error) if error.cluster_cause().is_some_and(|cause| cause.is_passing()) => Err(error),
            // A spec that does not render, or a namespace that is going, must not hold the deletion up.
            revised => Ok(revised.ok()),
        }
    }

    async fn take_down(&mut self, latest: &mut Revision, data: Data) -> Result<(), Error> {
        if latest.state.stage < Stage::BeforeDelete {
            // Earlier programs gave hooks an owner reference.
            let is_foreign = latest.state.format < FORMAT || latest.stored.state.is_none();
            if is_foreign && !latest.state.events.is_empty() {
                let body = self.body(latest).await?;
                let plan = self.read_plan(body)?;
                self.disown_all(plan.hooks.iter().map(|hook| &hook.object.entry.id)).await?;
            }
            // Delete hooks expect the release's objects, and an install that got no further made none.
            let is_first = latest.state.is_install && !self.history.iter().any(|stored| was_deployed(stored));
            if latest.state.stage == Stage::BeforeApply && is_first {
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
            let mut state = latest.state.clone();
            if !state.events.is_empty() && state.entries().any(|entry| entry.id.is("", "Namespace")) {
                // They stay, so the namespace that they hold data in must too.
                let body = self.body(latest).await?;
                let hooks = self.read_plan(body)?.hooks.into_iter();
                state.stale.extend(hooks.map(|hook| Entry { keep: true, is_plain: true, ..hook.object.entry }));
            }
            self.remove_objects(&state, data).await?;
            latest.state.enter(Stage::AfterDelete);
        }
        self.run_delete_hooks(latest).await
    }

    async fn run_delete_hooks(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if self.target.options.skips_delete_hooks || !latest.state.has_delete_hooks() {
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

    async fn remove_objects(&mut self, state: &State, data: Data) -> Result<(), Error> {
        let mut lingering = None;
        for entry in state.entries().rev() {
            let data = if self.shelters_data(entry, state).await? { Data::Keep } else { data };
            match self.remove(entry, data).await? {
                Removal::Deleting => lingering = Some(&entry.id),
                Removal::InUse => self.notice(format!("{} is not uninstalled, as it holds data", entry.id)),
                Removal::Done => {}
            }
        }
        let options = &self.target.options;
        let waits = options.waits_for_deletion || options.cascade == Propagation::Foreground;
        match lingering.filter(|_| self.manner.map_or(waits, |manner| manner.waits)) {
            Some(id) => {
                self.again_in(Duration::from_secs(5));
                Err(Error::Waiting(format!("{id} is still being deleted")))
            }
            None => Ok(()),
        }
    }

    /// Whether the entry is a Namespace with an object of the release that holds data and is kept, or was handed over.
    async fn shelters_data(&mut self, entry: &Entry, state: &State) -> Result<bool, Error> {
        let is_within = |inner: &&Entry| entry.id.is("", "Namespace") && inner.id.namespace == entry.id.name;
        for inner in state.entries().filter(is_within).filter(|inner| inner.holds_data()) {
            let live = self.read(&inner.id).await?.filter(|live| !live.is_deleting);
            if live.is_some_and(|live| inner.keep || live.is_kept || !self.is_ours(inner, &live)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What would have been adopted, had the resource not been deleted first.
    async fn left_by_predecessor(&mut self, values: &Values) -> Result<Vec<Entry>, Error> {
        let (first, plain) = (Numbering { number: 1, is_install: true }, (Basis::default(), Drawing::Replay));
        let render = match self.render(values, first, plain, Sight::Hiding(&BTreeSet::new())).await {
            // A spec that does not render must not hold the deletion up.
            Err(Error::Render(_) | Error::Steered(_) | Error::SecretOutOfReach(_)) => return Ok(Vec::new()),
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
        let mut inventory = self.search_by_label().await?;
        // What helm-operator installed has no label of ours, but its status has the manifest.
        if self.front.announced_kinds().is_empty() {
            let manifest = self.front.published_manifest().await?;
            let objects = Plan::objects_in(&manifest, &self.target.release, 0, &self.releases.discovery.catalog());
            inventory.extend(objects.into_iter().flatten().map(|object| object.entry));
        }
        Ok(State { inventory, ..State::default() })
    }
}
