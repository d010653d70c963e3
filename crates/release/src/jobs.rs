//! Remembers that a Job has ended, so that its absence is not taken for drift.

use opwright_manifest::Health;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::child::Outcome;
use crate::plan::{Plan, Planned, runs_to_completion};
use crate::state::{Entry, Stage, State};
use crate::{Error, Front, Pass};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum End {
    Succeeded,
    Failed(String),
    /// It went while the operator was not running.
    Unseen,
}

/// Whether a Job that has ended and gone is made again, now that its pods would differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Rerun {
    #[default]
    No,
    OnConsent,
    Due,
}

impl Entry {
    /// For an object that does not exist.
    pub fn health_when_absent(&self) -> Health {
        match &self.end {
            Some(End::Failed(cause)) => Health::Failed(cause.clone()),
            Some(_) => Health::Ready,
            None => Health::Progressing("does not exist".into()),
        }
    }

    pub fn has_run_as(&self, planned: &Planned) -> bool {
        self.fixed_spec.is_some() && self.fixed_spec == planned.fixed_spec
    }

    pub fn job_notice(&self) -> Option<String> {
        let id = &self.id;
        match (self.end.as_ref()?, self.rerun) {
            (_, Rerun::OnConsent) if self.fields.is_some() => Some(format!(
                "{id} has run before, so its changed form is not run; annotate the resource with \
                 opwright.dev/recreate=true to run it"
            )),
            (End::Unseen, _) if !self.expires => Some(format!(
                "{id} went while the operator was not running; it may have finished, so it is not run again"
            )),
            _ => None,
        }
    }
}

impl State {
    /// Notes the Jobs whose pods `after` changes. One that has ended runs again if an edit of the resource did that, or
    /// if it had failed. A new chart alone must not repeat a restore.
    pub fn note_changed_jobs(&mut self, before: &Plan, after: &Plan, is_edit: bool) {
        fn pod_spec<'a>(plan: &'a Plan, entry: &Entry) -> Option<&'a Json> {
            let spec = &plan.objects.iter().find(|object| object.entry.id == entry.id)?.json["spec"];
            Some(if entry.id.kind == "Job" { &spec["template"]["spec"] } else { spec })
        }
        for entry in self.inventory.iter_mut().filter(|entry| runs_to_completion(&entry.id)) {
            if pod_spec(before, entry).zip(pod_spec(after, entry)).is_some_and(|(before, after)| before != after) {
                let is_due = is_edit || matches!(entry.end, Some(End::Failed(_)));
                entry.rerun = entry.rerun.max(if is_due { Rerun::Due } else { Rerun::OnConsent });
            }
        }
    }
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn note_ends(&mut self, state: &mut State) -> Result<(), Error> {
        let is_applied = matches!(state.stage, Stage::AfterApply | Stage::Done);
        for entry in &mut state.inventory {
            self.note_end(entry, is_applied).await?;
        }
        Ok(())
    }

    /// `is_applied` says that its revision got as far as making it.
    pub(crate) async fn note_end(&mut self, entry: &mut Entry, is_applied: bool) -> Result<(), Error> {
        let was_made = entry.fixed_spec.is_some() && (!entry.inherited || is_applied);
        if !runs_to_completion(&entry.id) || !was_made || entry.end.is_some() {
            return Ok(());
        }
        let (wakers, owner, name) = (&self.releases.wakers, &self.target.owner.uid, (&entry.id).into());
        let outcome = match self.find(&entry.id).await? {
            Some(live) if self.is_ours(entry, &live) => {
                live.outcome.clone().inspect(|it| wakers.saw_job(owner, &name, it))
            }
            Some(_) => return Ok(()),
            None => wakers.last_seen_of_job(owner, &name),
        };
        // A Pod that fails, by eviction say, is one that should have gone on running.
        let is_job = entry.id.kind == "Job";
        entry.end = match outcome {
            Some(Outcome::Succeeded) => Some(End::Succeeded),
            Some(Outcome::Failed(cause)) if is_job => Some(End::Failed(self.describe(&cause))),
            None if is_job => Some(End::Unseen),
            // Between two looks at a Job that is not watched, it may have ended and expired.
            Some(_) if entry.expires && self.is_polling && self.find(&entry.id).await?.is_none() => Some(End::Unseen),
            _ => None,
        };
        Ok(())
    }

    /// Whether a missing object is one that has done its work.
    pub(crate) fn stays_ended(&self, entry: &Entry, planned: &Planned) -> bool {
        let is_asked_for = entry.rerun == Rerun::Due || self.target.options.may_recreate;
        entry.end.is_some() && (entry.has_run_as(planned) || !is_asked_for)
    }
}
