//! Takes a recorded revision through its stages: hooks, objects, the wait for their health, and hooks again.

use std::time::{Duration, Instant};

use opwright_apply::{
    Adoption, ApplyOptions, Cause, ChangeSet, Data, Drift, Outcome, PruneOptions, Removal, TakeOwnership, now,
};
use opwright_manifest::{Fingerprint, Health, ObjectId, Shape};

use crate::hooks::{Hooks, since};
use crate::revision::{Revision, Status};
use crate::state::{Stage, State};
use crate::{ActionOptions, Change, Error, OnFailure, Release, Step, planner, rotation, steps};

pub(crate) struct Rollout<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub options: &'r ActionOptions,
}

impl<'a> Rollout<'_, 'a> {
    /// Goes as far as it can without waiting, and saves. A deployed revision stays at the apply step for good, which is
    /// how drift is repaired. `predecessor` is the revision that this pass has just replaced.
    pub async fn run(&mut self, revision: &mut Revision, predecessor: Option<Revision>) -> Result<(), Error> {
        self.release.announce(&revision.state).await?;
        let is_takeover = revision.stored.state.is_none();
        let reshaped = planner::reshape(self.release, revision).await;
        if let Some(plan) = revision.plan.clone().filter(|_| is_takeover) {
            self.release.objects.gate().disown_all(plan.hook_ids()).await?;
        }
        let mut advanced = self.advance(revision).await;
        if revision.state.stage < Stage::Done {
            advanced = match self.options.on_failure {
                OnFailure::Retry => self.mark_if_failed(revision, advanced),
                OnFailure::Fail | OnFailure::FailAndCleanUp => Box::pin(self.end_if_failed(revision, advanced)).await,
            };
        }
        let (release, was_deployed) = (&mut *self.release, revision.stored.status == Status::Deployed);
        release.history.save(revision).await?;
        rotation::await_renewal(release, &revision.state);
        if is_takeover && rotation::is_redraw_due(release.target, revision) {
            release.objects.again_at(Instant::now());
        }
        let number = revision.number();
        release.report.changes.extend(match revision.status() == Status::Deployed && !was_deployed {
            true if revision.state.is_install => Some(Change::Installed { revision: number }),
            true => Some(Change::Upgraded { revision: number }),
            false => is_takeover.then_some(Change::Adopted { revision: number }),
        });
        let tidied = release.history.tidy(revision, predecessor).await;
        reshaped.and(advanced).and(tidied)
    }

    async fn advance(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if let Some(refusal) = &revision.state.failure {
            return Err(Error::Failed(refusal.clone()));
        }
        if revision.state.stage == Stage::BeforeApply {
            self.hooks().replace_keys(revision).await?;
            self.run_hooks(revision).await?;
            revision.state.enter(Stage::Apply);
            // Once an object has changed, the revision before must no longer be repaired, and delete hooks are due.
            if !revision.state.events.is_empty() {
                self.release.history.save(revision).await?;
            }
        }
        if self.apply_in_steps(revision).await? {
            self.prune(&mut revision.state).await?;
        }
        if revision.state.stage == Stage::Apply {
            Box::pin(self.await_health(revision)).await?;
            revision.state.enter(Stage::AfterApply);
        }
        if revision.state.stage == Stage::AfterApply {
            self.run_hooks(revision).await?;
            if revision.state.objects.has_steps() {
                // They may hold a password that has just been rotated.
                self.release.history.body(revision).await?.private.earlier_forms.clear();
            }
            revision.state.enter(Stage::Done);
            let description = match (revision.state.rollback_to, revision.state.is_install) {
                (Some(number), _) => format!("Rollback to {number}"),
                (None, true) => "Install complete".to_owned(),
                (None, false) => "Upgrade complete".to_owned(),
            };
            revision.set_status(Status::Deployed, Some(description));
            if revision.state.echoes > 0 {
                // See at once whether it has settled.
                self.release.objects.again_at(Instant::now());
            }
        }
        Ok(())
    }

    /// Applies each step whose turn has come. Succeeds once none is held back, and says whether all are ready too.
    async fn apply_in_steps(&mut self, revision: &mut Revision) -> Result<bool, Error> {
        loop {
            let applied = match self.apply(revision, |_| true).await {
                // Trouble with one object holds up only the steps that follow it.
                Err(error) if !matches!(error, Error::Failed(_) | Error::Retrying(_) | Error::Waiting(_)) => {
                    return Err(error);
                }
                applied => applied,
            };
            let gates = self.release.objects.gates(&revision.state.objects).await?;
            if gates.open.is_empty() {
                applied?;
                Box::pin(steps::check_waits(self.release, revision.number(), &gates.waits)).await?;
                return Ok(!gates.is_under_way);
            }
            Box::pin(steps::open(self.release, revision, &gates.open)).await?;
        }
    }

    /// Undoes drift in these objects of a revision that is applied as far as its steps allow. Failures come up again when
    /// it is its turn.
    pub async fn repair(&mut self, revision: &mut Revision, is_wanted: impl Fn(&ObjectId) -> bool) {
        if (revision.state.is_applied() || revision.state.is_between_steps()) && revision.stored.state.is_some() {
            self.apply(revision, is_wanted).await.ok();
        }
    }

    async fn apply(&mut self, revision: &mut Revision, is_wanted: impl Fn(&ObjectId) -> bool) -> Result<(), Error> {
        let release = &mut *self.release;
        release.follow_jobs(&mut revision.state).await?;
        let announced = release.announce_runs(&revision.state).await;
        let mut options = apply_options(release, self.options, &revision.state, revision.state.stage);
        options.attempt = Fingerprint::of(&revision.stored.uid);
        let mut due = release.objects.find_due(&revision.state.objects, &options).await?;
        let withheld = release.memo.refusals.withheld(&mut release.objects).await?;
        due.retain(&revision.state.objects, |id| is_wanted(id) && !withheld.contains(id));
        // An idle pass does not read the record.
        let plan = if due.is_empty() { None } else { Some(planner::plan_of(release, revision).await?) };
        let mixed = plan.as_ref().and_then(|plan| plan.forms_for(&revision.state.objects));
        let wanted = mixed.as_ref().or(plan.as_ref().map(|plan| &plan.objects)).map_or(&[][..], Vec::as_slice);
        let changes = release.objects.apply_due(&mut revision.state.objects, due, wanted, &options).await?;

        release.report.changes.extend(changes.with(Outcome::Repaired).cloned().map(Change::Repaired));
        release.report.drifted.extend(changes.with(Outcome::Drifted).cloned());
        announced?;
        if revision.state.objects.has_runs() {
            Box::pin(release.start_runs(revision)).await?;
        }
        for (id, _) in changes.failures().filter(|(_, failure)| failure.cause == Cause::OverQuota) {
            Box::pin(release.make_way_for(id)).await?;
        }
        outcome_of(&changes)
    }

    async fn prune(&mut self, state: &mut State) -> Result<(), Error> {
        let options = prune_options(self.release, state);
        let changes = self.release.objects.gate().prune(&mut state.objects, options).await?;
        self.release.report.changes.extend(changes.with(Outcome::Pruned).cloned().map(Change::Pruned));
        state.notices.extend(notices_of_pruning(&changes));
        Ok(())
    }

    async fn run_hooks(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if !self.options.runs_hooks || !revision.state.events.contains(revision.state.event()) {
            return Ok(());
        }
        Box::pin(self.hooks().run(revision)).await
    }

    /// Succeeds once every object is ready, if the action waits for that.
    async fn await_health(&mut self, revision: &Revision) -> Result<(), Error> {
        let Some(options) = &self.options.wait else { return Ok(()) };
        let (id, cause, has_failed) = match self.release.objects.health(&revision.state.objects, options).await? {
            Some((id, Health::Failed(cause))) => (id, cause, true),
            Some((id, Health::Progressing(cause))) => (id, cause, false),
            _ => return Ok(()),
        };
        let message = format!("{id}: {}", self.release.mask_cause(revision.number(), &id, &cause).await?);
        Err(if has_failed { Error::Failed(message) } else { Error::Waiting(message) })
    }

    fn mark_if_failed(&mut self, revision: &mut Revision, outcome: Result<(), Error>) -> Result<(), Error> {
        self.release.step = if revision.state.is_install { Step::Install } else { Step::Upgrade };
        if let Some(error) = outcome.as_ref().err().filter(|error| !matches!(error, Error::Waiting(_))) {
            revision.set_status(Status::Failed, Some(self.release.describe(error)));
        }
        outcome
    }

    /// Ends an unfinished revision if its error is final. That is then no longer an error of the pass.
    async fn end_if_failed(&mut self, revision: &mut Revision, outcome: Result<(), Error>) -> Result<(), Error> {
        let timeout = self.options.timeout;
        let mut outcome = within(timeout, self.release, &mut revision.state, outcome);
        // A failure is acted on, so it must not rest on a watch that may have fallen silent.
        if outcome.as_ref().is_err_and(Error::is_final) && !self.release.objects.reader.distrusts_watches {
            self.release.objects.reader.distrusts_watches = true;
            let repeated = self.advance(revision).await;
            outcome = within(timeout, self.release, &mut revision.state, repeated);
        }
        let error = match outcome {
            Err(error) if error.is_final() => error,
            other => return other,
        };
        self.hooks().give_up(revision).await?;
        if self.options.on_failure == OnFailure::FailAndCleanUp {
            let inventory = &mut revision.state.objects.inventory;
            for entry in inventory.iter_mut().rev().filter(|entry| entry.is_new) {
                entry.is_new = self.release.objects.gate().remove(entry, Data::KeepIfBound).await? != Removal::InUse;
            }
            inventory.retain(|entry| !entry.is_new);
        }
        let cause = self.release.describe(&error);
        revision.set_status(Status::Failed, Some(cause.clone()));
        (revision.state.failure, revision.state.since) = (Some(cause), Some(now()));
        Ok(())
    }

    fn hooks(&mut self) -> Hooks<'_, 'a> {
        Hooks { release: self.release, timeout: self.options.timeout }
    }
}

/// How the objects of a revision at this stage are applied.
pub(crate) fn apply_options(release: &Release, action: &ActionOptions, state: &State, stage: Stage) -> ApplyOptions {
    let (options, is_deployed) = (&release.target.options, stage == Stage::Done);
    let leaves_drift = matches!(options.drift, Drift::Ignore | Drift::Report);
    ApplyOptions {
        take_ownership: if action.takes_ownership && !is_deployed {
            TakeOwnership::Always
        } else {
            TakeOwnership::Never
        },
        recreate: options.may_recreate,
        replace: options.replaces && stage <= Stage::Apply,
        // No claim can shrink, and that must not bar the way back from a chart that has grown one.
        keeps_claim_sizes: state.trial.is_some(),
        drift: if is_deployed { options.drift } else { Drift::Reapply },
        adoption: match is_deployed {
            false => Adoption::Upgrade,
            // Hand edits that were left alone until now must outlast the take-over too.
            true if leaves_drift && release.memo.shape.as_ref().is_some_and(Shape::is_empty) => Adoption::MarksOnly,
            true => Adoption::Unchanged,
        },
        attempt: Fingerprint::default(),
    }
}

pub(crate) fn prune_options(release: &Release, state: &State) -> PruneOptions {
    PruneOptions { has_consent: release.target.options.prunes_data, is_automatic: state.is_automatic }
}

/// A CRD that stays leaves the inventory, so nothing else would tell of it.
pub(crate) fn notices_of_pruning(changes: &ChangeSet) -> impl Iterator<Item = String> {
    let crds = changes.with(Outcome::Retained).filter(|id| id.is_crd());
    crds.map(|id| format!("{id} has left the chart, but stays: it has instances"))
}

fn outcome_of(changes: &ChangeSet) -> Result<(), Error> {
    match Error::summary_of(changes.failures()) {
        Some((message, Cause::Transient)) => Err(Error::Retrying(message)),
        Some((message, _)) => Err(Error::Failed(message)),
        None => changes.awaited().map_or(Ok(()), |message| Err(Error::Waiting(message))),
    }
}

/// Turns a wait that has lasted too long into a failure. A running hook has a clock of its own.
pub(crate) fn within(
    timeout: Duration,
    release: &mut Release,
    state: &mut State,
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    let Err(Error::Waiting(what) | Error::Retrying(what)) = outcome else { return outcome };
    if state.hooks.running.is_some() {
        state.since = None;
        return Err(Error::Waiting(what));
    }
    // The start was rounded down to a second.
    let left =
        timeout.saturating_add(Duration::from_secs(1)).saturating_sub(since(*state.since.get_or_insert_with(now)));
    if left.is_zero() {
        return Err(Error::Failed(format!("timed out after {} s: {what}", timeout.as_secs())));
    }
    release.objects.again_in(left);
    Err(Error::Waiting(what))
}
