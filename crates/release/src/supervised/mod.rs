//! Releases whose front end decides each step, as Flux's does: a revision waits for its objects to be ready, fails for
//! good, and may be tested or rolled back. Chart versions and values decide; lookups are not watched.

mod drift;
mod rollout;
mod standing;
mod terms;

use opwright_manifest::Fingerprint;

pub(crate) use drift::{Examined, Verdict};
pub use standing::{Action, Phase, Snapshot, Standing};
pub use terms::{CrdPolicy, Drift, Manner, Supervision, Supervisor};

use crate::backoff::Backoff;
use crate::hooks::now;
use crate::memo::Refusal;
use crate::revision::{Revision, Status};
use crate::state::{Stage, State};
use crate::{Error, Front, Pass, Report, Step, Tests, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Takes the latest revision further, or looks after it if it is deployed.
    Proceed,
    /// Makes a new revision, even of the same inputs.
    Revise,
    RollBack(u32),
    Test,
}

impl<F: Front> Pass<'_, F> {
    /// A revision that fails says so in its [`Standing`]. The report's failure is of something that will be retried.
    pub async fn obey(&mut self, order: Order, values: &Values) -> Report {
        self.secrets.extend(&values.secrets);
        let outcome = Box::pin(self.carry_out(order, values)).await;
        self.conclude(outcome)
    }

    async fn carry_out(&mut self, order: Order, values: &Values) -> Result<(), Error> {
        let mut latest = self.latest_in_sync(values).await?.map(|(latest, _)| latest);
        if let Some(latest) = &mut latest {
            Box::pin(self.migrate(latest)).await?;
        }
        let is_busy = match &latest {
            Some(latest) if latest.status().is_pending() && order == Order::Revise => {
                self.is_hook_at_work(&latest.state).await?
            }
            _ => false,
        };
        let new = match (order, &mut latest) {
            (Order::Revise, _) if !is_busy => Some(self.revise_unless_refused(latest.as_mut(), values).await?),
            (Order::RollBack(number), Some(latest)) => Some(self.roll_back(latest, number).await?),
            _ => None,
        };
        let predecessor = new.and_then(|new| latest.replace(new));
        let Some(revision) = latest.as_mut().filter(|latest| !latest.is_restored) else { return Ok(()) };
        self.adopt_manner(Some(revision.state.action()));
        self.may_take &= revision.state.stage < Stage::Done;
        let mut outcome = Ok(());
        if revision.status() == Status::Deployed || revision.status().is_pending() {
            outcome = self.carry_on(revision, predecessor).await;
        }
        if order == Order::Test && outcome.is_ok() {
            outcome = self.test(revision).await;
        }
        self.note_objects(&revision.state);
        self.notice_fights();
        outcome
    }

    /// None stands for an uninstall.
    pub(crate) fn adopt_manner(&mut self, action: Option<Action>) {
        self.manner = self.target.supervision.as_ref().map(|terms| match action {
            Some(Action::Install) => terms.install,
            Some(Action::Upgrade) => terms.upgrade,
            Some(Action::Rollback) => terms.rollback,
            None => terms.uninstall,
        });
        self.may_take = self.manner.is_some_and(|manner| manner.takes_ownership);
    }

    async fn revise_unless_refused(
        &mut self,
        latest: Option<&mut Revision>,
        values: &Values,
    ) -> Result<Revision, Error> {
        let (inputs, is_install) = (self.inputs(values), self.next_revision(latest.as_deref()).is_install);
        self.adopt_manner(Some(if is_install { Action::Install } else { Action::Upgrade }));
        self.step = if is_install { Step::Install } else { Step::Upgrade };
        let record = latest.as_ref().map(|latest| &latest.stored.uid);
        let attempt = Fingerprint::of(&(inputs, self.front.overrides(), record, self.target.options.rotation));
        let earlier = match self.memo.refusal.take().filter(|refusal| refusal.inputs == attempt) {
            Some(refusal) if refusal.backoff.is_some_and(|backoff| !backoff.is_due()) => {
                return Err(self.refuse(*refusal));
            }
            refusal => refusal.and_then(|refusal| refusal.backoff),
        };
        match self.revise(latest, values, 0).await {
            Err(error) if !matches!(error, Error::Waiting(_)) => {
                let (message, backoff) = (self.describe(&error), Some(Backoff::after(earlier)));
                Err(self.refuse(Refusal { inputs: attempt, step: self.step, message, backoff }))
            }
            outcome => outcome,
        }
    }

    /// Records a new revision with the content of an earlier one.
    async fn roll_back(&mut self, latest: &mut Revision, number: u32) -> Result<Revision, Error> {
        self.adopt_manner(Some(Action::Rollback));
        let earlier = self.history.iter().find(|stored| stored.number == number);
        let earlier = earlier.map(|stored| self.open(stored)).transpose()?.flatten().map(|earlier| earlier.state);
        let mut body = self.read_body(number).await?;
        if body.record.namespace != self.target.release.namespace {
            return Err(Error::Input(format!(
                "revision {number} was made for the namespace {}",
                body.record.namespace
            )));
        }
        self.secrets.extend(&body.secrets());
        body.record.version = latest.number().saturating_add(1);
        body.record.info.insert("last_deployed".into(), jiff::Timestamp::now().to_string().into());
        body.record.info.insert("description".into(), format!("Rollback to {number}").into());
        let carried = self.carry_over(Some(latest)).await?;
        let rotation = earlier.as_ref().map_or(carried.rotation, |earlier| earlier.rotation);
        let State { inputs, guarded, .. } = earlier.unwrap_or_default();
        let mut state = State { inputs, guarded, rotation, rollback_to: Some(number), is_automatic: true, ..carried };
        let newer = self.body(latest).await?;
        self.retain_keys(newer, &mut body, true)?;
        let plan = self.plan_revision(Some(latest), &mut state, &body).await?;
        self.record(state, body, plan, Status::PendingRollback).await
    }

    async fn test(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let timeout = self.target.supervision.as_ref().map(|terms| terms.test_timeout);
        self.manner = self.manner.zip(timeout).map(|(manner, timeout)| Manner { timeout, ..manner });
        if revision.state.tests.replace(Tests::Running).is_none() {
            let plan = self.current_plan(revision).await?;
            revision.state.note_hooks(&plan);
            revision.state.enter(Stage::Done);
        }
        let outcome = match Box::pin(self.run_event(revision)).await {
            Ok(()) => Ok(Tests::Passed),
            Err(error) if error.is_final() => Ok(Tests::Failed(self.describe(&error))),
            Err(error) => Err(error),
        };
        if let Ok(verdict) = &outcome {
            revision.state.enter(Stage::Done);
            revision.state.since = (*verdict != Tests::Passed).then(now);
            revision.state.tests = Some(verdict.clone());
        }
        self.save(revision).await?;
        outcome.map(drop)
    }
}
