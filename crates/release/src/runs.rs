//! Keeps a release's runs in two places, its record and its owner, each of which restores the other.

use opwright_apply::Runs;

use crate::revision::Revision;
use crate::state::State;
use crate::{Error, Release};

impl Release<'_> {
    /// Takes into the state which of its Jobs have run, and how they have ended.
    pub(crate) async fn follow_jobs(&mut self, state: &mut State) -> Result<(), Error> {
        let is_applied = state.is_applied();
        self.objects.note_ends(&mut state.objects.inventory, is_applied).await?;
        self.follow_runs(state).await
    }

    /// As [`Self::follow_jobs`], for those alone that have a rule for when they run.
    pub(crate) async fn follow_runs(&mut self, state: &mut State) -> Result<(), Error> {
        if !state.objects.has_runs() {
            return Ok(());
        }
        if let Some(annotation) = self.front.runs() {
            state.objects.runs.merge(Runs::parse(annotation, &self.target.release).map_err(Error::Input)?);
        }
        Ok(Box::pin(self.objects.follow_runs(&mut state.objects)).await?)
    }

    /// The owner gets a list even while it is empty, so that a lost record leaves no doubt about a Job that is absent.
    pub(crate) async fn announce_runs(&mut self, state: &State) -> Result<(), Error> {
        if !state.objects.has_runs() {
            return Ok(());
        }
        let announced = self.front.announce_runs(state.objects.runs.annotation(&self.target.release)).await;
        announced.map_err(Error::of("record the runs of Jobs in", &self.target.owner.id))
    }

    /// Starts the Jobs that have been created, and lets those expire that have ended, once both places say so.
    pub(crate) async fn start_runs(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let starts = self.objects.record_runs(&mut revision.state.objects).await?;
        self.announce_runs(&revision.state).await?;
        if !starts.is_empty() {
            self.history.save(revision).await?;
        }
        Ok(self.objects.start(starts).await?)
    }
}
