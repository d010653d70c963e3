//! The waits of a supervised revision, and how it fails.

use std::time::Duration;

use opwright_cluster::Detail;
use opwright_manifest::{Health, ObjectId};

use crate::hooks::{now, since};
use crate::remove::{Data, Removal};
use crate::revision::{Revision, Status};
use crate::state::{Entry, State};
use crate::{Error, Front, Pass};

/// For what no summary shows.
const POLL: Duration = Duration::from_secs(2);

impl<F: Front> Pass<'_, F> {
    /// Succeeds once every object is ready, if the action waits for that.
    pub(crate) async fn await_health(&mut self, state: &State) -> Result<(), Error> {
        let Some(manner) = self.manner.filter(|manner| manner.waits) else { return Ok(()) };
        let mut awaited = None;
        for entry in &state.inventory {
            match self.health_of(entry, manner.waits_for_jobs).await? {
                Health::Ready => {}
                Health::Progressing(cause) => drop(awaited.get_or_insert((&entry.id, cause))),
                Health::Failed(cause) => return Err(Error::Failed(self.quote(&entry.id, &cause).await?)),
            }
        }
        match awaited {
            Some((id, cause)) => Err(Error::Waiting(self.quote(id, &cause).await?)),
            None => Ok(()),
        }
    }

    async fn health_of(&mut self, entry: &Entry, waits_for_jobs: bool) -> Result<Health, Error> {
        let id = &entry.id;
        let Some(live) = self.observe(id).await? else { return Ok(entry.health_when_absent()) };
        let supervisor = self.target.supervision.as_ref().map(|terms| terms.supervisor.clone());
        let Some((supervisor, resource)) = supervisor.filter(|it| it.judges(id)).zip(self.resource_of(id)) else {
            let is_awaited = waits_for_jobs && live.is_running_job && live.health == Health::Ready;
            return Ok(if is_awaited { Health::Progressing("has not finished".into()) } else { live.health.clone() });
        };
        let object = self.client().get(&resource, &id.into(), Detail::Full).await.map_err(Error::of("read", id))?;
        let judging = tokio::task::spawn_blocking(move || supervisor.health(&object.unwrap_or_default()));
        let health = judging.await.unwrap_or_else(|_| Health::Failed("its health check stopped unexpectedly".into()));
        if health != Health::Ready {
            self.again_in(POLL);
        }
        Ok(health)
    }

    async fn quote(&mut self, id: &ObjectId, cause: &str) -> Result<String, Error> {
        let number = self.history.last().map_or(0, |latest| latest.number);
        Ok(format!("{id}: {}", self.mask_cause(number, id, cause).await?))
    }

    /// Turns a wait that has lasted too long into a failure. A running hook has a clock of its own.
    pub(crate) fn bound_wait(&mut self, state: &mut State, outcome: Result<(), Error>) -> Result<(), Error> {
        let (Some(manner), Err(Error::Waiting(what))) = (self.manner, &outcome) else { return outcome };
        if state.hooks.running.is_some() {
            state.since = None;
            return outcome;
        }
        // The start was rounded down to a second.
        let limit = manner.timeout.saturating_add(Duration::from_secs(1));
        let left = limit.saturating_sub(since(*state.since.get_or_insert_with(now)));
        if left.is_zero() {
            return Err(Error::Failed(format!("timed out after {} s: {what}", manner.timeout.as_secs())));
        }
        self.again_in(left);
        outcome
    }

    /// Ends an unfinished revision if its error is final. That is then no longer an error of the pass.
    pub(crate) async fn judge_progress(
        &mut self,
        revision: &mut Revision,
        outcome: Result<(), Error>,
    ) -> Result<(), Error> {
        let mut outcome = self.bound_wait(&mut revision.state, outcome);
        // A failure is acted on, so it must not rest on a watch that may have fallen silent.
        if outcome.as_ref().is_err_and(Error::is_final) && !self.distrusts_watches {
            self.distrusts_watches = true;
            let repeated = self.advance(revision).await;
            outcome = self.bound_wait(&mut revision.state, repeated);
        }
        let error = match outcome {
            Err(error) if error.is_final() => error,
            other => return other,
        };
        if self.manner.is_some_and(|manner| manner.cleans_up) {
            for entry in revision.state.inventory.iter_mut().rev().filter(|entry| entry.is_new) {
                entry.is_new = self.remove(entry, Data::KeepIfBound).await? != Removal::InUse;
            }
            revision.state.inventory.retain(|entry| !entry.is_new);
        }
        let cause = self.describe(&error);
        revision.set_status(Status::Failed, Some(cause.clone()));
        (revision.state.failure, revision.state.since) = (Some(cause), Some(now()));
        Ok(())
    }
}
