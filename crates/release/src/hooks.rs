//! Runs a stage's hooks one after another. A wait is a recorded state, not a blocked task.

use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{Detail, Query, Resource};
use opwright_manifest::{Fingerprint, ObjectId};

use crate::backoff;
use crate::child::{Child, Claim, HOOK_OF, HOOK_RUN, Outcome, outcome};
use crate::observe::detail_for;
use crate::owner::set_metadata;
use crate::plan::{Plan, PlannedHook, runs_to_completion};
use crate::revision::Revision;
use crate::state::{FailedHook, HookProgress, RunningHook, Stage, State};
use crate::{Error, Front, Pass, holds_data};

const FIRST_RETRY: Duration = Duration::from_secs(10);

impl State {
    fn event(&self) -> &'static str {
        match (self.stage, self.is_install) {
            (Stage::BeforeApply, _) if self.rollback_to.is_some() => "pre-rollback",
            (Stage::AfterApply, _) if self.rollback_to.is_some() => "post-rollback",
            (Stage::BeforeApply, true) => "pre-install",
            (Stage::BeforeApply, false) => "pre-upgrade",
            (Stage::AfterApply, true) => "post-install",
            (Stage::AfterApply, false) => "post-upgrade",
            (Stage::Done, _) => "test",
            (Stage::BeforeDelete, _) => "pre-delete",
            (Stage::AfterDelete, _) => "post-delete",
            _ => "",
        }
    }
}

impl Plan {
    pub fn hooks_of(&self, event: &str) -> Vec<&PlannedHook> {
        self.hooks.iter().filter(|hook| hook.events.iter().any(|other| other == event)).collect()
    }
}

impl PlannedHook {
    fn is_deleted_when(&self, policy: &str) -> bool {
        self.delete_policies.iter().any(|other| other == policy)
            || (self.delete_policies.is_empty()
                && policy == "before-hook-creation"
                && !holds_data(&self.object.entry.id))
    }
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub(crate) fn since(unix_time: i64) -> Duration {
    Duration::from_secs(now().saturating_sub(unix_time).try_into().unwrap_or(0))
}

impl<F: Front> Pass<'_, F> {
    /// Succeeds once every hook of the revision's stage has.
    pub(crate) async fn run_hooks(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if !revision.state.events.contains(revision.state.event()) || self.manner.is_some_and(|it| !it.runs_hooks) {
            return Ok(());
        }
        Box::pin(self.run_event(revision)).await
    }

    pub(crate) async fn run_event(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let event = revision.state.event();
        loop {
            self.await_running(revision).await?;
            self.await_retry(&mut revision.state.hooks)?;
            let plan = self.current_plan(revision).await?;
            let hooks = plan.hooks_of(event);
            // Record each step before the next: a hook that has run and gone must not run again.
            self.save(revision).await?;
            let Some(hook) = hooks.get(revision.state.hooks.done) else {
                for hook in hooks.iter().rev().filter(|hook| hook.is_deleted_when("hook-succeeded")) {
                    self.delete_hook(&hook.object.entry.id).await?;
                }
                return Ok(());
            };
            let progress = &revision.state.hooks;
            let run = (revision.number(), &revision.stored.uid, event, progress.done, progress.attempts);
            let tag = Fingerprint::of(&run).to_string();
            self.start_hook(hook, &tag, revision.state.is_automatic).await?;
            let entry = &hook.object.entry;
            if runs_to_completion(&entry.id) {
                let expires_after = hook.object.json["spec"]["ttlSecondsAfterFinished"].as_i64();
                let running = RunningHook { id: entry.id.clone(), body: entry.body, since: now(), tag, expires_after };
                revision.state.hooks.running = Some(running);
            } else {
                revision.state.hooks = HookProgress { done: progress.done + 1, ..HookProgress::default() };
            }
        }
    }

    /// Creates the hook, unless the same run already has.
    async fn start_hook(&mut self, hook: &PlannedHook, tag: &str, is_automatic: bool) -> Result<(), Error> {
        let id = &hook.object.entry.id;
        let mut object = hook.object.json.clone();
        set_metadata(&mut object, "annotations", HOOK_RUN, tag);
        set_metadata(&mut object, "annotations", HOOK_OF, &self.target.release.to_string());
        let resource = self.resource_to_write(id, &object).await?;
        if runs_to_completion(id) {
            // Be watching before it starts, in case it ends and goes at once.
            self.releases.wakers.follow_hook(&self.target.owner.uid, tag);
            self.observe(id).await?;
        }
        let mut live = self.read(id).await?;
        if let Some(earlier) = live.as_deref().filter(|live| !live.is_deleting) {
            if earlier.hook.as_ref().is_some_and(|run| run.tag == tag) {
                return Ok(());
            }
            if !self.is_our_hook(earlier) {
                return Err(Error::NotOurs(Box::new(id.clone())));
            }
            // Helm fails for good on one that is left over. What was meant to last has done its part by existing.
            let is_disposable =
                ["before-hook-creation", "hook-succeeded"].iter().any(|when| hook.is_deleted_when(when));
            // Only the policy of a hook that made it, in a revision that a person asked for, deletes data.
            let is_spared = (holds_data(id) || earlier.deletes_claims) && (is_automatic || earlier.hook.is_none());
            if id.is_crd() || is_spared || !(is_disposable || runs_to_completion(id)) {
                return Ok(());
            }
            self.delete(id, earlier).await?;
            live = self.read(id).await?;
        }
        if live.is_some() {
            self.again_in(Duration::from_secs(1));
            return Err(Error::Waiting(format!("the earlier hook {id} is being deleted")));
        }
        let created = self.client().create(&resource, &object, detail_for(id)).await;
        let created = created.map_err(Error::of("create the hook", id))?;
        if runs_to_completion(id) {
            self.wrote(id, &created).await;
        }
        Ok(())
    }

    /// Succeeds unless a hook is still running. One that has ended is taken into the progress.
    async fn await_running(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let event = revision.state.event();
        let Some(running) = revision.state.hooks.running.clone() else { return Ok(()) };
        let (id, progress) = (&running.id, &mut revision.state.hooks);
        // Before a hook is called overdue, the watch is doubted.
        self.distrusts_watches |= self.time_left(&running).is_none() && (self.manner.is_some() || self.is_poll_due);
        match self.outcome_of(&running).await? {
            Some(Outcome::Succeeded) => *progress = HookProgress { done: progress.done + 1, ..HookProgress::default() },
            Some(Outcome::Failed(cause)) => {
                let message = self.describe(&format!("the {event} hook {id} failed: {cause}"));
                progress.abandon();
                progress.failed =
                    Some(FailedHook { message: message.trim_end_matches([':', ' ']).to_owned(), at: now() });
                self.save(revision).await?;
                let plan = self.plan(revision).await?;
                if plan
                    .hooks_of(event)
                    .get(revision.state.hooks.done)
                    .is_some_and(|hook| hook.is_deleted_when("hook-failed"))
                {
                    self.delete_hook(id).await?;
                }
            }
            // Deleting a stuck hook is how people ask for another try.
            None => progress.abandon(),
            Some(Outcome::Pending | Outcome::Active | Outcome::Running) => {
                let Some(left) = self.time_left(&running) else {
                    let seconds = self.hook_timeout().as_secs();
                    return Err(Error::Failed(format!(
                        "the {event} hook {id} has not finished in {seconds} s; it is left running"
                    )));
                };
                self.again_in(left);
                return Err(Error::Waiting(format!("the {event} hook {id} is running")));
            }
        }
        Ok(())
    }

    /// None if the hook was deleted before it ended.
    async fn outcome_of(&mut self, running: &RunningHook) -> Result<Option<Outcome>, Error> {
        let (wakers, owner) = (&self.releases.wakers, &self.target.owner.uid);
        wakers.follow_hook(owner, &running.tag);
        if let Some(run) = self.find(&running.id).await?.and_then(|live| live.hook.clone()) {
            return Ok(Some(run.outcome));
        }
        Ok(match wakers.follow_hook(owner, &running.tag) {
            Some(last) => Some(last).filter(Outcome::is_final),
            // It went while we were not watching. Like Helm, take a Job that may have expired as a success.
            None => running
                .expires_after
                .filter(|seconds| since(running.since).as_secs() as i64 >= *seconds)
                .map(|_| Outcome::Succeeded),
        })
    }

    fn hook_timeout(&self) -> Duration {
        self.manner.map_or(self.target.options.hook_timeout, |manner| manner.timeout)
    }

    fn time_left(&self, running: &RunningHook) -> Option<Duration> {
        self.hook_timeout().checked_sub(since(running.since)).filter(|left| !left.is_zero())
    }

    /// Whether a newer revision would cut off a hook, a migration say, in the middle of its work. Only a supervised
    /// release gives a hook up at its timeout.
    pub(crate) async fn is_hook_at_work(&mut self, state: &State) -> Result<bool, Error> {
        let is_awaited =
            |running: &&RunningHook| self.target.supervision.is_none() || self.time_left(running).is_some();
        let Some(running) = state.hooks.running.as_ref().filter(is_awaited) else { return Ok(false) };
        let Some(live) = self.read(&running.id).await? else { return Ok(false) };
        if live.outcome != Some(Outcome::Active) {
            return Ok(live.outcome == Some(Outcome::Running));
        }
        let query = Query {
            resource: Arc::new(Resource::built_in("v1", "Pod", true)),
            namespace: running.id.namespace.clone(),
            labels: format!("batch.kubernetes.io/controller-uid={}", live.uid),
            detail: Detail::Full,
        };
        match self.client().list(&query).await {
            // A pod that has just succeeded is not in its Job's status yet.
            Ok(pods) => Ok(pods.iter().any(|pod| matches!(outcome(pod), Outcome::Running | Outcome::Succeeded))),
            Err(error) if error.is_forbidden() => Ok(true),
            Err(error) => Err(Error::of("list the pods of", &running.id)(error)),
        }
    }

    fn await_retry(&mut self, progress: &mut HookProgress) -> Result<(), Error> {
        let Some(failed) = &progress.failed else { return Ok(()) };
        let left = backoff::delay(FIRST_RETRY, progress.attempts).saturating_sub(since(failed.at));
        if !left.is_zero() {
            self.again_in(left);
            return Err(Error::Failed(failed.message.clone()));
        }
        progress.failed = None;
        Ok(())
    }

    /// After a change of shape: a hook that could not start, for want of a toleration say, is started anew.
    pub(crate) async fn reshape_hook(&mut self, state: &mut State, plan: &Plan) -> Result<(), Error> {
        state.hooks.failed = None;
        let Some(running) = &state.hooks.running else { return Ok(()) };
        let is_changed = plan
            .hooks
            .iter()
            .map(|hook| &hook.object.entry)
            .any(|new| new.id == running.id && new.body != running.body);
        let is_unfinished = is_changed && self.outcome_of(running).await?.is_some_and(|outcome| !outcome.is_final());
        if is_unfinished && !self.is_hook_at_work(state).await? {
            state.hooks.abandon();
        }
        Ok(())
    }

    /// Helm leaves no mark of the release on a hook.
    pub(crate) fn is_our_hook(&self, live: &Child) -> bool {
        match self.claim(live) {
            Claim::Ours => true,
            Claim::Unmarked => live.hook.is_some(),
            Claim::Theirs => false,
        }
    }

    async fn delete_hook(&mut self, id: &ObjectId) -> Result<(), Error> {
        match self.read(id).await? {
            Some(live) if !id.is_crd() && live.hook.is_some() && self.is_our_hook(&live) => {
                self.delete(id, &live).await
            }
            _ => Ok(()),
        }
    }
}

impl HookProgress {
    fn abandon(&mut self) {
        self.running = None;
        self.attempts = self.attempts.saturating_add(1);
    }
}
