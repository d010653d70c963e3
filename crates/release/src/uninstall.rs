//! Removes a release, whatever state it was left in.

use std::collections::BTreeSet;
use std::time::Duration;

use opwright_apply::{Data, Entry, ObjectSet, Removal};
use opwright_manifest::{Access, Ownership};

use crate::hooks::Hooks;
use crate::lookups::Sight;
use crate::plan::{Plan, handle};
use crate::render::{Numbering, Templates};
use crate::renderer::{Basis, Drawing};
use crate::revise::{Reason, Reviser};
use crate::revision::{Revision, Status};
use crate::rollout::within;
use crate::state::{FORMAT, Stage};
use crate::{
    Change, ChartSource, Error, Release, Report, Step, Target, UninstallOptions, Values, cascade, planner, search,
    takeover,
};

impl Release<'_> {
    /// Needs no chart, as it goes by the record. With [`Data::Delete`] it is for an owner that is being deleted, which
    /// may go once the report is complete. Otherwise what holds data is left for a later install to take up.
    pub async fn uninstall(&mut self, options: UninstallOptions, data: Data) -> Report {
        Box::pin(Uninstall { release: self, options, data }.run(None)).await
    }
}

pub(crate) struct Uninstall<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub options: UninstallOptions,
    pub data: Data,
}

/// What the release would be rendered from, which serves only where there is no record.
type Inputs<'i> = (&'i ChartSource, &'i Values);

impl Uninstall<'_, '_> {
    pub async fn run(mut self, inputs: Option<Inputs<'_>>) -> Report {
        self.release.step = Step::Uninstall;
        let outcome = match self.remove_release(inputs).await {
            // Nothing under that name was ever this resource's.
            Err(Error::NameTaken { .. } | Error::NameTooLong(_)) => Ok(()),
            outcome => outcome,
        };
        self.release.conclude(outcome)
    }

    async fn remove_release(&mut self, inputs: Option<Inputs<'_>>) -> Result<(), Error> {
        let (release, is_deletion) = (&mut *self.release, self.data == Data::Delete);
        release.history.read(release.front).await?;
        let latest = match takeover::latest(release).await {
            Err(Error::Unreadable { name, cause }) => {
                tracing::warn!(record = name, cause, "uninstalling by label, without the record");
                None
            }
            latest => latest?,
        };
        match if is_deletion { cascade::is_orphaned(release, latest.as_ref()).await? } else { Some(false) } {
            Some(true) => {
                release.report.changes.push(Change::Orphaned);
                return cascade::orphan(release, latest).await;
            }
            Some(false) => {}
            None => self.data = Data::Keep,
        }
        // A restored status may name the release that the resource was copied from.
        let (owner, recorded) = (&release.target.owner, latest.as_ref().and_then(|it| it.stored.owner.as_deref()));
        if !is_deletion && recorded.is_some_and(|uid| uid != owner.uid) {
            return Ok(());
        }
        let latest = match (latest, inputs) {
            (None, Some(inputs)) => Box::pin(self.record_for_hooks(inputs)).await?,
            (latest, _) => latest,
        };
        let has_witness = latest.as_ref().is_none_or(|latest| !latest.state.is_record_referenced(owner));
        match latest {
            Some(mut latest) => self.remove_recorded(&mut latest).await?,
            None => self.remove_unrecorded(inputs).await?,
        }
        // The latest goes last: it says what is left to do.
        for stored in self.release.history.records.clone().into_iter().filter(|_| !self.options.keeps_history) {
            self.release.history.delete(&stored).await?;
        }
        if has_witness && is_deletion {
            cascade::delete_witness(self.release).await?;
        }
        self.release.report.changes.push(Change::Uninstalled);
        Ok(())
    }

    async fn remove_recorded(&mut self, latest: &mut Revision) -> Result<(), Error> {
        let mut outcome = self.advance(latest).await;
        if let Some(timeout) = self.options.timeout {
            outcome = within(timeout, self.release, &mut latest.state, outcome);
        }
        if outcome.is_ok() && self.options.keeps_history {
            latest.set_status(Status::Uninstalled, Some("Uninstallation complete".into()));
        }
        if outcome.is_err() || self.options.keeps_history {
            self.release.history.save(latest).await?;
        }
        outcome
    }

    async fn remove_unrecorded(&mut self, inputs: Option<Inputs<'_>>) -> Result<(), Error> {
        let release = &*self.release;
        let mut inventory = search::by_label(release).await?;
        // What helm-operator installed has no label of ours, but its status has the manifest.
        if release.front.announced_kinds().is_empty() {
            let manifest = release.front.published_manifest().await?;
            let objects = Plan::objects_in(&manifest, &release.target.release, 0, &release.catalog());
            inventory.extend(objects.into_iter().flatten().map(|object| object.entry));
        }
        if let Some(inputs) = inputs.filter(|_| release.target.rules.predecessor.is_some()) {
            inventory.extend(Box::pin(self.left_by_predecessor(inputs)).await?);
        }
        self.remove_objects(&ObjectSet::of(inventory)).await
    }

    /// A delete hook, a backup say, is due even if the record is lost. This makes a new one to run it from.
    async fn record_for_hooks(&mut self, (source, values): Inputs<'_>) -> Result<Option<Revision>, Error> {
        let release = &mut *self.release;
        let may_have_hooks = ["pre-delete", "post-delete"].iter().any(|event| source.chart.mentions(event));
        if !may_have_hooks || !release.history.records.is_empty() || !self.options.runs_hooks {
            return Ok(None);
        }
        // The record also goes at the end of an uninstall, and then nothing is left to delete.
        let mut is_installed = false;
        for entry in search::by_label(release).await? {
            let live = release.objects.reader.read(&entry.id).await?;
            let live = live.filter(|live| release.objects.identity.owns(&entry, live));
            is_installed |= live.is_some_and(|live| !live.is_deleting && !live.is_kept && !entry.id.is_crd());
        }
        if !is_installed || !release.front.was_deployed() {
            return Ok(None);
        }
        let options = crate::reconcile::action_options(&release.target.options);
        let revised = Reviser { release, source, options: &options }.revise(None, values, Reason::DeleteHooks).await;
        release.step = Step::Uninstall;
        match revised {
            Err(error) if error.cluster_cause().is_some_and(|cause| cause.is_transient()) => Err(error),
            // A spec that does not render, or a namespace that is going, must not hold the deletion up.
            revised => Ok(revised.ok()),
        }
    }

    async fn advance(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if latest.state.stage < Stage::BeforeDelete {
            // Helm's operator and the first format gave hooks an owner reference.
            let is_foreign = latest.state.format < FORMAT || latest.stored.state.is_none();
            if is_foreign && !latest.state.events.is_empty() {
                let plan = self.release.read_plan(self.release.history.body(latest).await?)?;
                self.release.objects.gate().disown_all(plan.hook_ids()).await?;
            }
            // Delete hooks expect the release's objects, and an install that got no further made none.
            let is_first = latest.state.is_install && !self.release.history.was_ever_deployed();
            if latest.state.stage == Stage::BeforeApply && is_first {
                latest.state.events.clear();
            }
            latest.state.enter(Stage::BeforeDelete);
            latest.set_status(Status::Uninstalling, Some("Deletion in progress".into()));
        }
        if latest.state.stage == Stage::BeforeDelete {
            self.run_hooks(latest).await?;
            latest.state.enter(Stage::Delete);
        }
        if latest.state.stage == Stage::Delete {
            let mut objects = latest.state.objects.clone();
            if !latest.state.events.is_empty() && objects.entries().any(|entry| entry.id.is("", "Namespace")) {
                // Hooks stay, so the namespace that they hold data in must too.
                let hooks = self.release.read_plan(self.release.history.body(latest).await?)?.hooks.into_iter();
                objects.stale.extend(hooks.map(|hook| Entry { keep: true, is_plain: true, ..hook.object.entry }));
            }
            self.remove_objects(&objects).await?;
            latest.state.enter(Stage::AfterDelete);
        }
        self.run_hooks(latest).await
    }

    async fn run_hooks(&mut self, latest: &mut Revision) -> Result<(), Error> {
        if !self.options.runs_hooks || !latest.state.has_delete_hooks() {
            return Ok(());
        }
        self.release.step = Step::UninstallHook;
        planner::reshape(self.release, latest).await?;
        if latest.state.events.contains(latest.state.event()) {
            match Box::pin(Hooks { release: self.release, timeout: self.options.hook_timeout }.run(latest)).await {
                // Nothing can be created in a namespace that is being deleted.
                Err(error) if error.cluster_cause().is_some_and(|cause| cause.is_namespace_terminating()) => {}
                outcome => outcome?,
            }
        }
        self.release.step = Step::Uninstall;
        Ok(())
    }

    async fn remove_objects(&mut self, objects: &ObjectSet) -> Result<(), Error> {
        let mut gate = self.release.objects.gate();
        gate.propagation = self.options.propagation;
        let removals = gate.remove_all(objects, self.data).await?;
        for (id, _) in removals.iter().filter(|(_, removal)| *removal == Removal::InUse) {
            self.release.notice(format!("{id} is not uninstalled, as it holds data"));
        }
        let is_between_steps = removals.len() < objects.entries().count();
        let deleting = removals.iter().rfind(|(_, removal)| *removal == Removal::Deleting);
        match deleting.filter(|_| self.options.waits || is_between_steps) {
            Some((id, _)) => {
                self.release.objects.again_in(Duration::from_secs(5));
                Err(Error::Waiting(format!("{id} is still being deleted")))
            }
            None => Ok(()),
        }
    }

    /// What would have been adopted, had the resource not been deleted first.
    async fn left_by_predecessor(&mut self, (source, values): Inputs<'_>) -> Result<Vec<Entry>, Error> {
        let (first, plain) = (Numbering { number: 1, is_install: true }, (Basis::default(), Drawing::Replay));
        let mut templates = Templates::new(self.release, source);
        let render = match templates.render(values, first, plain, Sight::Hiding(&BTreeSet::new())).await {
            // A spec that does not render must not hold the deletion up.
            Err(Error::Render(_) | Error::Steered(_) | Error::SecretOutOfReach(_)) => return Ok(Vec::new()),
            render => render?,
        };
        let Target { release: name, rules, .. } = self.release.target;
        let mut left = Vec::new();
        for mut object in
            Plan::objects_in(&render.rendered.manifest, name, 1, &self.release.catalog()).unwrap_or_default()
        {
            if handle(&mut object, rules).is_ok()
                && matches!(object.handling.ownership, Ownership::Owned | Ownership::OwnedOrBorrowed)
                && rules.reaches(object.id(), &name.namespace, Access::Write)
                && self
                    .release
                    .objects
                    .reader
                    .read(object.id())
                    .await?
                    .is_some_and(|live| object.is_predecessors(&live))
            {
                left.push(Entry { inherited: true, ..object.entry });
            }
        }
        Ok(left)
    }
}
