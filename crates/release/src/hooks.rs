//! Runs a stage's hooks one after another. A wait is a recorded state, not a blocked task.

use std::time::Duration;

use opwright_apply::{
    Backoff, Cause, HOOK_OF, HOOK_RUN, OwnedBy, RunState, Summary, holds_data, now, runs_to_completion, set_metadata,
};
use opwright_cluster::Detail;
use opwright_manifest::{Fingerprint, ObjectId};
use serde_json::{Map, Value as Json, json};

use crate::plan::{DeletePolicy, Plan, PlannedHook};
use crate::revision::Revision;
use crate::state::{FailedHook, HookProgress, RunningHook, State};
use crate::{Error, Release, planner};

const FIRST_RETRY: Duration = Duration::from_secs(10);

pub(crate) fn since(unix_time: i64) -> Duration {
    Duration::from_secs(now().saturating_sub(unix_time).try_into().unwrap_or(0))
}

pub(crate) struct Hooks<'r, 'a> {
    pub release: &'r mut Release<'a>,
    /// For each Job or Pod.
    pub timeout: Duration,
}

/// What to do about an object of a hook's name that is left from before.
#[derive(Debug, PartialEq)]
enum Leftover {
    Replace,
    Update,
    /// Helm would replace it, so the chart may well change a field that cannot be changed.
    UpdateIfPossible,
    Leave,
}

/// As Helm 4 does, but a Job that its policy keeps runs again, and no data is lost unasked.
fn leftover(hook: &PlannedHook, live: &Summary, is_automatic: bool) -> Leftover {
    let id = hook.object.id();
    let is_disposable = hook.is_deleted(DeletePolicy::BeforeCreation) || hook.is_deleted(DeletePolicy::Succeeded);
    let has_data = !id.is_crd() && (holds_data(id) || live.deletes_claims);
    // Only the policy of a hook that made it, in a revision that a person asked for, deletes data.
    match is_disposable || runs_to_completion(id) {
        _ if has_data && live.hook.is_none() => Leftover::Leave,
        _ if has_data && (is_automatic || !is_disposable) => Leftover::UpdateIfPossible,
        true if !id.is_crd() => Leftover::Replace,
        _ => Leftover::Update,
    }
}

impl Hooks<'_, '_> {
    /// Succeeds once every hook of the revision's stage has.
    pub async fn run(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let event = revision.state.event();
        loop {
            self.await_running(revision).await?;
            self.await_retry(&mut revision.state.hooks)?;
            let plan = planner::current_plan_of(self.release, revision).await?;
            let (hooks, HookProgress { done, attempts, .. }) = (plan.hooks_of(event), revision.state.hooks.clone());
            // Record each step before the next: a hook that has run and gone must not run again.
            self.release.history.save(revision).await?;
            let Some(hook) = hooks.get(done) else {
                return self.delete_all(hooks.into_iter().rev(), DeletePolicy::Succeeded).await;
            };
            let tag_of = |position, attempts| {
                Fingerprint::of(&(revision.number(), &revision.stored.uid, event, position, attempts)).to_string()
            };
            // A failure has deleted the account and the settings that this hook may need. No Job is run twice.
            let was_deleted = |earlier: &PlannedHook| {
                attempts > 0 && earlier.is_deleted(DeletePolicy::Succeeded) && !runs_to_completion(earlier.object.id())
            };
            for (position, earlier) in hooks[..done].iter().enumerate().filter(|(_, earlier)| was_deleted(earlier)) {
                self.start(earlier, &tag_of(position, 0), revision.state.is_automatic).await?;
            }
            let (tag, entry) = (tag_of(done, attempts), &hook.object.entry);
            self.start(hook, &tag, revision.state.is_automatic).await?;
            if runs_to_completion(&entry.id) {
                let expires_after = hook.object.json["spec"]["ttlSecondsAfterFinished"].as_i64();
                let running = RunningHook { id: entry.id.clone(), body: entry.body, since: now(), tag, expires_after };
                revision.state.hooks.running = Some(running);
            } else {
                self.note_run(revision, &entry.id, now(), "Succeeded").await?;
                // One write of the record will do for a row of hooks that take no time.
                revision.is_body_changed |= hooks.get(done + 1).is_none_or(|it| runs_to_completion(it.object.id()));
                revision.state.hooks.succeed();
            }
        }
    }

    /// Writes the hook, unless the same run already has.
    async fn start(&mut self, hook: &PlannedHook, tag: &str, is_automatic: bool) -> Result<(), Error> {
        let (release, id, mut object) = (&mut *self.release, hook.object.id(), hook.object.clone());
        set_metadata(&mut object.json, "annotations", HOOK_RUN, tag);
        set_metadata(&mut object.json, "annotations", HOOK_OF, &release.target.release.to_string());
        release.objects.reader.resource_to_write(id, &object.json).await?;
        if runs_to_completion(id) {
            // Be watching before it starts, in case it ends and goes at once.
            release.releases.informers.wakers.follow_hook(&release.target.owner.uid, tag);
            release.objects.reader.observe(id).await?;
        }
        let mut live = release.objects.reader.read(id).await?;
        if let Some(earlier) = live.clone().filter(|live| !live.is_deleting) {
            if earlier.hook.as_ref().is_some_and(|run| run.tag == tag) {
                return Ok(());
            }
            if !is_ours(release, &earlier) {
                return Err(Error::NotOurs(Box::new(id.clone())));
            }
            match leftover(hook, &earlier, is_automatic) {
                Leftover::Leave => return Ok(()),
                Leftover::Update => return Ok(release.objects.write_once(&object, Some(&earlier)).await?),
                Leftover::UpdateIfPossible => {
                    return match release.objects.write_once(&object, Some(&earlier)).await {
                        Err(error) if Cause::of(&error) == Cause::Transient => Err(error.into()),
                        Err(error) => {
                            tracing::warn!("{id} holds data, and stays as it is: {}", release.describe(&error));
                            Ok(())
                        }
                        Ok(()) => Ok(()),
                    };
                }
                Leftover::Replace => release.objects.gate().delete_if(id, |live| live.uid == earlier.uid).await?,
            }
            live = release.objects.reader.read(id).await?;
        }
        if live.is_some() {
            release.objects.again_in(Duration::from_secs(1));
            return Err(Error::Waiting(format!("the earlier hook {id} is being deleted")));
        }
        let created = release.objects.write_once(&object, None).await;
        if created.as_ref().is_err_and(|error| error.cause().is_over_quota()) {
            release.make_way_for(id).await?;
        }
        created.map_err(|error| Error::of("create the hook", id)(error.cause().clone()))
    }

    /// Succeeds unless a hook is still running. One that has ended is taken into the progress.
    async fn await_running(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let Some(running) = revision.state.hooks.running.clone() else { return Ok(()) };
        let (id, event, left) = (&running.id, revision.state.event(), time_left(&running, self.timeout));
        // Before a hook is called overdue, the watch is doubted.
        match state_of(self.release, &running, left.is_none()).await? {
            Some(RunState::Succeeded) => {
                self.note_end(revision, &running, "Succeeded").await?;
                revision.state.hooks.succeed();
            }
            Some(RunState::Failed(cause)) => {
                self.note_end(revision, &running, "Failed").await?;
                let message = self.release.describe(&format!("the {event} hook {id} failed: {cause}"));
                let message = message.trim_end_matches([':', ' ']).to_owned();
                revision.state.hooks.abandon();
                revision.state.hooks.failed = Some(FailedHook { message, at: now() });
                self.release.history.save(revision).await?;
                self.delete_after_failure(revision).await?;
            }
            // Deleting a stuck hook is how people ask for another try.
            None => revision.state.hooks.abandon(),
            Some(RunState::Pending | RunState::Active | RunState::Running) => {
                let Some(left) = left else {
                    let seconds = self.timeout.as_secs();
                    let message = format!("the {event} hook {id} has not finished in {seconds} s; it is left running");
                    return Err(Error::Failed(message));
                };
                self.release.objects.again_in(left);
                return Err(Error::Waiting(format!("the {event} hook {id} is running")));
            }
        }
        Ok(())
    }

    /// Fills in Helm's `last_run`, which is stored with the record's next change.
    async fn note_run(&self, revision: &mut Revision, id: &ObjectId, since: i64, phase: &str) -> Result<(), Error> {
        let time = |seconds| jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string();
        let run = json!({"started_at": time(since), "completed_at": time(now()), "phase": phase});
        for hook in self.release.history.body(revision).await?.record.hooks.iter_mut().filter(|hook| hook.is(id)) {
            hook.other.insert("last_run".into(), run.clone());
        }
        Ok(())
    }

    async fn note_end(&self, revision: &mut Revision, running: &RunningHook, phase: &str) -> Result<(), Error> {
        self.note_run(revision, &running.id, running.since, phase).await?;
        revision.is_body_changed = true;
        Ok(())
    }

    fn await_retry(&mut self, progress: &mut HookProgress) -> Result<(), Error> {
        let Some(failed) = &progress.failed else { return Ok(()) };
        let left = Backoff::delay(FIRST_RETRY, progress.attempts).saturating_sub(since(failed.at));
        if !left.is_zero() {
            self.release.objects.again_in(left);
            return Err(Error::Failed(failed.message.clone()));
        }
        progress.failed = None;
        Ok(())
    }

    /// For a revision that has failed for good: a hook that is overdue now counts as failed.
    pub async fn give_up(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let Some(running) = revision.state.hooks.running.clone() else { return Ok(()) };
        self.note_end(revision, &running, "Failed").await?;
        self.delete_after_failure(revision).await
    }

    async fn delete_after_failure(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let plan = planner::plan_of(self.release, revision).await?;
        let (hooks, done) = (plan.hooks_of(revision.state.event()), revision.state.hooks.done);
        self.delete_all(hooks.get(done).copied().into_iter(), DeletePolicy::Failed).await?;
        // A retry would not bring back what the earlier hooks have put into a claim.
        let earlier = hooks.into_iter().take(done).filter(|hook| !holds_data(hook.object.id()));
        self.delete_all(earlier.collect::<Vec<_>>().into_iter(), DeletePolicy::Succeeded).await
    }

    async fn delete_all(
        &mut self,
        hooks: impl Iterator<Item = &PlannedHook>,
        policy: DeletePolicy,
    ) -> Result<(), Error> {
        for hook in hooks {
            if hook.is_deleted(policy) {
                self.release.objects.gate().delete_if(hook.object.id(), |live| live.hook.is_some()).await?;
            }
        }
        Ok(())
    }

    /// Brings newly drawn values to the Secrets that hooks have left, which this revision may not otherwise write.
    pub async fn replace_keys(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if revision.state.objects.replaced.is_empty() {
            return Ok(());
        }
        let (plan, release) = (planner::plan_of(self.release, revision).await?, &mut *self.release);
        for hook in plan.hooks.iter().map(|hook| &hook.object) {
            let id = hook.id();
            let keys = revision.state.objects.replaced.iter().filter(|(object, _)| object == id).map(|(_, key)| key);
            let mut data: Map<String, Json> =
                keys.filter_map(|key| Some((key.clone(), hook.json["data"].get(key)?.clone()))).collect();
            if data.is_empty() {
                continue;
            }
            let live = release.objects.reader.read_whole(id, "").await?;
            data.retain(|key, value| live["data"][key] != *value);
            if !live.is_null() && !data.is_empty() && is_ours(release, &Summary::of(&live)) {
                let path = release.objects.reader.resource_to_write(id, &hook.json).await?.path(&id.into());
                let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "data": data});
                release.target.client.merge(&path, &patch, Detail::Metadata).await.map_err(Error::of("update", id))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn time_left(running: &RunningHook, timeout: Duration) -> Option<Duration> {
    timeout.checked_sub(since(running.since)).filter(|left| !left.is_zero())
}

/// None if the hook was deleted before it ended.
async fn state_of(release: &mut Release<'_>, running: &RunningHook, reads: bool) -> Result<Option<RunState>, Error> {
    let (wakers, owner) = (&release.releases.informers.wakers, &release.target.owner.uid);
    wakers.follow_hook(owner, &running.tag);
    let reader = &mut release.objects.reader;
    let seen = reader.find(&running.id).await?;
    let live = if reads && seen.is_some() { reader.read_once(&running.id).await? } else { seen };
    if let Some(run) = live.and_then(|live| live.hook.clone()) {
        return Ok(Some(run.state));
    }
    let may_have_expired = |seconds: &i64| since(running.since).as_secs() as i64 >= *seconds;
    Ok(match wakers.follow_hook(owner, &running.tag) {
        Some(last) => Some(last).filter(RunState::is_final),
        // It went while we were not watching. Like Helm, take a Job that may have expired as a success.
        None => running.expires_after.filter(may_have_expired).map(|_| RunState::Succeeded),
    })
}

/// Whether a newer revision would cut off a hook, a migration say, in the middle of its work.
pub(crate) async fn is_at_work(release: &mut Release<'_>, running: Option<&RunningHook>) -> Result<bool, Error> {
    let Some(RunningHook { id, .. }) = running else { return Ok(false) };
    Ok(release.objects.reader.is_at_work(id).await?)
}

/// After a change of shape: a hook that could not start, for want of a toleration say, is started anew.
pub(crate) async fn follow_shape(release: &mut Release<'_>, state: &mut State, plan: &Plan) -> Result<(), Error> {
    state.hooks.failed = None;
    let Some(running) = &state.hooks.running else { return Ok(()) };
    let mut entries = plan.hooks.iter().map(|hook| &hook.object.entry);
    let is_changed = entries.any(|new| new.id == running.id && new.body != running.body);
    let is_unfinished = is_changed && state_of(release, running, false).await?.is_some_and(|state| !state.is_final());
    if is_unfinished && !is_at_work(release, Some(running)).await? {
        state.hooks.abandon();
    }
    Ok(())
}

/// Helm leaves no mark of the release on a hook.
pub(crate) fn is_ours(release: &Release, live: &Summary) -> bool {
    match release.objects.identity.owner_of(live) {
        OwnedBy::Us => true,
        OwnedBy::Nobody => live.hook.is_some(),
        OwnedBy::Others => false,
    }
}

#[cfg(test)]
mod tests {
    use opwright_apply::Desired;

    use super::*;

    fn fate(kind: &str, policies: &[&str], is_automatic: bool) -> Leftover {
        let api_version = match kind {
            "Job" => "batch/v1",
            "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
            _ => "v1",
        };
        let metadata = json!({"name": "a", "annotations": {"helm.sh/hook": "pre-upgrade"}});
        let json = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let (live, object) = (Summary::of(&json), Desired::new(json, "a", &Default::default()).unwrap());
        let delete_policies = policies.iter().map(ToString::to_string).collect();
        leftover(&PlannedHook { object, events: Vec::new(), delete_policies }, &live, is_automatic)
    }

    #[test]
    fn a_hook_that_its_policy_keeps_is_updated_unless_it_runs() {
        assert_eq!(fate("ConfigMap", &[], false), Leftover::Replace);
        assert_eq!(fate("ConfigMap", &["hook-failed"], false), Leftover::Update);
        assert_eq!(fate("Job", &["hook-failed"], false), Leftover::Replace);
        assert_eq!(fate("CustomResourceDefinition", &["before-hook-creation"], false), Leftover::Update);
    }

    #[test]
    fn a_claim_is_replaced_only_by_its_own_policy_in_a_persons_revision() {
        assert_eq!(fate("PersistentVolumeClaim", &[], false), Leftover::UpdateIfPossible);
        assert_eq!(fate("PersistentVolumeClaim", &["before-hook-creation"], true), Leftover::UpdateIfPossible);
        assert_eq!(fate("PersistentVolumeClaim", &["before-hook-creation"], false), Leftover::Replace);
    }
}
