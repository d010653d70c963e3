//! One pass over one owner's objects: finds what is due, has it written, and paces retries and repairs.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Client, Waker};
use opwright_manifest::{Fingerprint, Health, ObjectId, text};
use serde_json::Value as Json;

use crate::autoscalers::is_autoscaled;
use crate::decide::{Observation, observation_of};
use crate::drift::{Examined, Verdict, digest_of, examine};
use crate::memo::Failed;
use crate::summary::renewal_time;
use crate::writer::{Refusal, Writer};
use crate::{
    Adoption, ApplyOptions, Backoff, Cause, Change, ChangeSet, Context, Desired, Drift, Entry, Error, Failure, Gate,
    Gates, HealthOptions, Hold, Identity, Informers, Memo, Mode, ObjectSet, Outcome, Reader, Rerun, RunState, Settings,
    Summary, jobs, least_healthy, now,
};

/// How often a set that is not ready is looked at when its objects cannot be watched.
const POLL: Duration = Duration::from_secs(5);
/// How often a user's own health check is asked again, as no summary shows what it reads.
const HEALTH_POLL: Duration = Duration::from_secs(2);
/// The API server takes up a CRD's new schema a moment after it has stored it, and gives no sign of that. Until then
/// it would drop the new fields of an object.
pub const UNTIL_SCHEMA_IN_FORCE: Duration = Duration::from_secs(1);
const LONGEST_MESSAGE: usize = 4000;

/// The one path by which an owner's objects are written. It lasts for one pass, and never waits for the cluster to act.
pub struct Applier<'a> {
    /// How this pass sees objects.
    pub reader: Reader<'a>,
    /// Whose objects they are.
    pub identity: Identity,
    memo: &'a mut Memo,
    settings: Settings,
    is_poll_due: bool,
    again: Option<Instant>,
}

/// The objects of a set that need a write or a closer look, as [`Applier::find_due`] found them.
pub struct Due {
    positions: Vec<usize>,
    /// What is known without that.
    changes: ChangeSet,
}

impl Due {
    /// Whether [`Applier::apply_due`] needs no object, which saves making them.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Leaves the other objects to a later call.
    pub fn retain(&mut self, set: &ObjectSet, is_wanted: impl Fn(&ObjectId) -> bool) {
        self.positions.retain(|position| is_wanted(&set.inventory[*position].id));
    }
}

/// What is left to say at the end of a pass.
pub struct Ending {
    /// When to look again even if no watch wakes the owner.
    pub again: Option<Instant>,
    /// About kinds that are polled and repairs that are slowed.
    pub notices: Vec<String>,
}

impl<'a> Applier<'a> {
    /// `client` makes every request but the shared watches. `waker` is called whenever one of the owner's objects
    /// changes, for as long as `memo` lives.
    pub fn new(
        (informers, client): (&'a Informers, &'a Client),
        identity: Identity,
        settings: Settings,
        memo: &'a mut Memo,
        waker: &Waker,
    ) -> Self {
        if !memo.is_for(&identity.owner.uid) {
            let registration = informers.wakers.register(&identity.owner.uid, waker.clone());
            *memo = Memo { registration: Some(registration), ..Memo::default() };
        }
        let is_poll_due = memo.last_poll.is_none_or(|last| last.elapsed() >= settings.period);
        if is_poll_due {
            memo.last_poll = Some(Instant::now());
        }
        memo.repairs.forget_old(Instant::now());
        let mut reader = Reader::new(informers, client, settings.mode);
        reader.marks = identity.marks;
        Self { reader, identity, memo, settings, is_poll_due, again: None }
    }

    /// Brings each object of the set to what `wanted` says. One object's failure does not hold the others up.
    pub async fn apply(
        &mut self,
        set: &mut ObjectSet,
        wanted: &[Desired],
        options: &ApplyOptions,
    ) -> Result<ChangeSet, Error> {
        let due = self.find_due(set, options).await?;
        self.apply_due(set, due, wanted, options).await
    }

    /// What [`Self::apply`] would do. The API server checks each write, and nothing changes.
    pub async fn dry_run(
        &mut self,
        set: &mut ObjectSet,
        wanted: &[Desired],
        options: &ApplyOptions,
    ) -> Result<ChangeSet, Error> {
        let pending = set.inventory.iter().enumerate().filter(|(_, entry)| !entry.is_applied());
        let due = Due { positions: pending.map(|(position, _)| position).collect(), changes: ChangeSet::default() };
        let mode = self.switch_mode(Mode::DryRun);
        let changes = self.apply_due(set, due, wanted, options).await;
        self.switch_mode(mode);
        changes
    }

    /// Changes the mode from here on, and returns the one before.
    pub fn switch_mode(&mut self, mode: Mode) -> Mode {
        std::mem::replace(&mut self.reader.mode, mode)
    }

    /// The first half of [`Self::apply`], which goes by the watches alone.
    pub async fn find_due(&mut self, set: &ObjectSet, options: &ApplyOptions) -> Result<Due, Error> {
        set.stale.iter().for_each(|entry| self.forget(&entry.id));
        let mut due = Due { positions: Vec::new(), changes: ChangeSet::default() };
        for (position, entry) in set.inventory.iter().enumerate().filter(|(_, it)| it.hold != Some(Hold::Untouched)) {
            if entry.is_applied() && !self.needs_repair(set, entry, options, &mut due.changes).await? {
                continue;
            }
            match self.memo.failed.get(&entry.id).filter(|failed| failed.attempt == attempt_at(entry, options)) {
                Some(Failed { failure, backoff, .. }) if !backoff.is_due() => {
                    due.changes.0.push(Change::new(&entry.id, Outcome::Failed(failure.clone())));
                    self.again_at(backoff.due);
                }
                _ => due.positions.push(position),
            }
        }
        Ok(due)
    }

    async fn needs_repair(
        &mut self,
        set: &ObjectSet,
        entry: &Entry,
        options: &ApplyOptions,
        changes: &mut ChangeSet,
    ) -> Result<bool, Error> {
        if options.drift == Drift::Ignore {
            return Ok(false);
        }
        let (id, live) = (&entry.id, self.reader.observe(&entry.id).await?);
        let has_drifted = match (observation_of(entry, live.as_deref(), self.context(set, options)), &live) {
            (Observation::Rescaled, Some(live)) => !is_autoscaled(&mut self.reader, set, &[], id, live).await,
            (Observation::Awaited, _) => self.is_poll_due,
            (sync, _) => sync != Observation::InSync,
        };
        if !has_drifted {
            self.forget(id);
            return self.renew_if_due(entry, live.as_deref()).await.map(|()| false);
        }
        match self.known_verdict(id, live.as_deref()).filter(|_| options.drift.compares()) {
            Some(verdict) if verdict == Verdict::Exempt || options.drift == Drift::Report => {
                changes.0.extend((verdict == Verdict::Drifted).then(|| Change::new(id, Outcome::Drifted)));
                Ok(false)
            }
            _ if !self.settings.repairs_at_once && !self.is_poll_due => Ok(false),
            _ => Ok(self.memo.repairs.held_until(id, Instant::now()).inspect(|until| self.again_at(*until)).is_none()),
        }
    }

    /// Deletes a Secret that has reached its age. Its repair makes the new one.
    async fn renew_if_due(&mut self, entry: &Entry, live: Option<&Summary>) -> Result<(), Error> {
        let Some((live, due)) = live.and_then(|live| Some((live, live.renew_at?))) else { return Ok(()) };
        if !entry.id.is("", "Secret") || live.is_deleting || !live.is_labelled_for(&self.identity.owner) {
            return Ok(());
        }
        match u64::try_from(due - now()) {
            Ok(left @ 1..) => self.again_in(Duration::from_secs(left)),
            _ => Box::pin(self.gate().delete_to_recreate(&entry.id, live)).await?,
        }
        Ok(())
    }

    /// The second half of [`Self::apply`]. A due object that `wanted` lacks fails, and is tried again later.
    pub async fn apply_due(
        &mut self,
        set: &mut ObjectSet,
        Due { positions, mut changes }: Due,
        wanted: &[Desired],
        options: &ApplyOptions,
    ) -> Result<ChangeSet, Error> {
        let by_id: HashMap<&ObjectId, &Desired> = wanted.iter().map(|object| (object.id(), object)).collect();
        for position in positions {
            let (id, attempt) = (set.inventory[position].id.clone(), attempt_at(&set.inventory[position], options));
            let change = match by_id.get(&id) {
                Some(object) => Box::pin(self.apply_one(set, position, (object, wanted), options)).await?,
                None => {
                    let message = format!("{id} is not applied while its pod overrides or policy are unsettled");
                    Change::new(&id, Outcome::Failed(Failure::new(Cause::Transient, message)))
                }
            };
            if self.reader.mode == Mode::Apply {
                self.pace(&change, attempt);
            }
            changes.0.push(change);
        }
        Ok(changes)
    }

    async fn apply_one(
        &mut self,
        set: &mut ObjectSet,
        position: usize,
        (wanted, others): (&Desired, &[Desired]),
        options: &ApplyOptions,
    ) -> Result<Change, Error> {
        let (id, earlier) = (wanted.id(), set.inventory[position].clone());
        if self.awaits_schema(id) {
            return Ok(Change::new(id, Outcome::Deferred));
        }
        for job in set.unfinished_before(&earlier) {
            if self.reader.mode == Mode::Apply && self.reader.is_at_work(&job).await? {
                return Ok(Change::new(id, Outcome::Queued(Box::new(job))));
            }
        }
        let is_diff = self.reader.mode == Mode::Diff;
        let before = if is_diff { self.reader.read_whole(id, wanted.api_version()).await? } else { Json::Null };
        let live = self.reader.observe(id).await?;
        let mut verdict = Verdict::Drifted;
        if earlier.is_applied() && options.drift.compares() {
            verdict = match self.known_verdict(id, live.as_deref()) {
                Some(verdict) => verdict,
                None => examine(&mut self.reader, (set, others), wanted, live.as_deref()).await?,
            };
            self.memo.examined.insert(id.clone(), Examined { seen: digest_of(live.as_deref()), verdict });
            if verdict == Verdict::Exempt || options.drift == Drift::Report {
                return Ok(Change::new(
                    id,
                    if verdict == Verdict::Drifted { Outcome::Drifted } else { Outcome::Unchanged },
                ));
            }
        }
        let context = Context { identity: &self.identity, set, options };
        let mut writer =
            Writer { reader: &mut self.reader, context, wanted, others, entry: earlier.clone(), after: None };
        let written = writer.write(live.clone()).await;
        let Writer { mut entry, after, .. } = writer;
        let outcome = match written {
            Ok(Outcome::Recreating(cause)) => Outcome::Recreating(self.describe(&cause)),
            Ok(Outcome::Created | Outcome::Configured) if earlier.is_applied() => {
                if self.reader.mode == Mode::Apply {
                    self.memo.repairs.count(id, live.as_deref(), Instant::now());
                }
                // A field that has just been left to another manager was no drift.
                let has_yielded = entry.notice.is_some() && earlier.notice.is_none();
                if verdict == Verdict::Drifted && !has_yielded { Outcome::Repaired } else { Outcome::Configured }
            }
            Ok(outcome) => outcome,
            Err(refusal) => Outcome::Failed(match refusal {
                Refusal::NotOurs => Failure::not_ours(id),
                Refusal::Request(cause, error) => Failure { cause, ..self.failure(&error) },
            }),
        };
        if let Outcome::Failed(Failure { cause: Cause::Immutable, .. }) = outcome
            && entry.rerun == Rerun::OnConsent
            && !entry.expires
        {
            // The status now names the Job, so whoever deletes it asks for the new one.
            entry.rerun = Rerun::Due;
        }
        entry.notice = entry.notice.map(|notice| self.describe(&notice));
        set.inventory[position] = Entry { step: earlier.step, hold: earlier.hold, run: earlier.run, ..entry };
        if outcome == Outcome::Configured && options.adoption == Adoption::Upgrade {
            self.note_if_crd(wanted);
        }
        // No other pass need follow this one before a Secret that it has written reaches its age.
        if let Some(due) =
            after.as_ref().filter(|_| id.is("", "Secret") && self.reader.mode == Mode::Apply).and_then(renewal_time)
        {
            self.again_in(Duration::from_secs((due - now()).try_into().unwrap_or(0)));
        }
        let sides = after.filter(|_| is_diff).map(|after| Box::new((before, after)));
        Ok(Change { id: id.clone(), outcome, sides })
    }

    /// Writes an object that is in no inventory, such as a hook: creates it, or updates it if `live` is given.
    pub async fn write_once(&mut self, wanted: &Desired, live: Option<&Summary>) -> Result<(), Error> {
        let (id, client) = (wanted.id(), self.reader.writer());
        if live.is_some() {
            self.note_if_crd(wanted);
        }
        let (resource, detail) =
            (self.reader.resource_to_write(id, &wanted.json).await?, self.reader.detail_of_answer(id));
        let written = match live {
            // Unlike an apply, this needs no right to patch the kind.
            None => client.create(&resource, &wanted.json, detail).await.map_err(Error::of("create", id))?,
            Some(live) => {
                let (set, options) = (ObjectSet::default(), ApplyOptions::default());
                let context = Context { identity: &self.identity, set: &set, options: &options };
                let entry = wanted.entry.clone();
                let mut writer = Writer { reader: &mut self.reader, context, wanted, others: &[], entry, after: None };
                return writer.update(live).await;
            }
        };
        if jobs::runs_to_completion(id) {
            self.reader.wrote(id, &written).await;
        }
        Ok(())
    }

    /// A failed request as data, with its secrets masked.
    pub fn failure(&self, error: &Error) -> Failure {
        Failure { cause: Cause::of(error), message: self.describe(error), answer: self.describe(error.cause()) }
    }

    /// For an object that is being changed.
    fn note_if_crd(&mut self, wanted: &Desired) {
        if wanted.id().is_crd() && self.reader.mode == Mode::Apply {
            let group = text(&wanted.json["spec"]["group"]).to_owned();
            self.memo.new_schemas.push((group, Instant::now() + UNTIL_SCHEMA_IN_FORCE));
        }
    }

    /// Whether a CRD of the object's group has only just been changed. If so, a later pass is asked for.
    fn awaits_schema(&mut self, id: &ObjectId) -> bool {
        self.memo.new_schemas.retain(|(_, until)| *until > Instant::now());
        let latest = self.memo.new_schemas.iter().rfind(|(group, _)| *group == id.group).map(|(_, until)| *until);
        latest.filter(|_| self.reader.mode == Mode::Apply).inspect(|until| self.again_at(*until)).is_some()
    }

    /// Settles when the object is looked at next.
    fn pace(&mut self, change: &Change, attempt: Fingerprint) {
        let earlier = self.memo.failed.remove(&change.id).filter(|failed| failed.attempt == attempt);
        match &change.outcome {
            Outcome::Failed(failure) => {
                let backoff = Backoff::after(earlier.map(|failed| failed.backoff));
                self.memo.failed.insert(change.id.clone(), Failed { attempt, failure: failure.clone(), backoff });
                self.again_at(backoff.due);
            }
            Outcome::Recreating(_) => self.again_in(Duration::from_secs(1)),
            Outcome::Terminating | Outcome::Queued(_) => self.again_in(POLL),
            _ => {}
        }
    }

    fn known_verdict(&self, id: &ObjectId, live: Option<&Summary>) -> Option<Verdict> {
        let examined = self.memo.examined.get(id).filter(|_| !self.is_poll_due)?;
        (examined.seen == digest_of(live)).then_some(examined.verdict)
    }

    fn context<'c>(&'c self, set: &'c ObjectSet, options: &'c ApplyOptions) -> Context<'c> {
        Context { identity: &self.identity, set, options }
    }

    /// Forgets the object's failures, so that it is tried at once if it is due.
    pub fn forget(&mut self, id: &ObjectId) {
        self.memo.failed.remove(id);
        self.memo.examined.remove(id);
    }

    /// The gate through which the owner's objects are pruned and deleted.
    pub fn gate(&mut self) -> Gate<'_, 'a> {
        Gate::new(&mut self.reader, &self.identity)
    }

    /// Takes into the entries which Jobs and Pods have ended. `is_applied` says that the inherited ones were made.
    pub async fn note_ends(&mut self, entries: &mut [Entry], is_applied: bool) -> Result<(), Error> {
        for entry in entries.iter_mut().filter(|entry| entry.may_have_ended(is_applied)) {
            let (wakers, owner, name) = (&self.reader.informers.wakers, &self.identity.owner.uid, (&entry.id).into());
            let state = match self.reader.find(&entry.id).await? {
                Some(live) if !self.identity.owns(entry, &live) => continue,
                Some(live) => live.run.clone().inspect(|state| wakers.saw_job(owner, &name, state)),
                None => wakers.last_seen_of_job(owner, &name),
            };
            // Between two looks at a Job that is not watched, it may have ended and expired.
            let may_have_expired = entry.expires && self.reader.is_polling() && !state.iter().any(RunState::is_final);
            let has_expired = may_have_expired && self.reader.find(&entry.id).await?.is_none();
            entry.end = jobs::end_of(&entry.id, state.filter(|_| !has_expired), |cause| self.describe(&cause));
        }
        Ok(())
    }

    /// The set's least healthy object, unless all are ready. Its cause may quote a secret.
    pub async fn health(
        &mut self,
        set: &ObjectSet,
        options: &HealthOptions,
    ) -> Result<Option<(ObjectId, Health)>, Error> {
        let mut all = Vec::new();
        for entry in set.inventory.iter().filter(|entry| !entry.only_borrowed) {
            let health = options.judge(&mut self.reader, entry).await?;
            if health != Health::Ready && options.has_check_for(&entry.id) {
                self.again_in(HEALTH_POLL);
            }
            all.push((&entry.id, health));
        }
        Ok(least_healthy(all))
    }

    /// Which held objects may go ahead, and what the others wait for.
    pub async fn gates(&mut self, set: &ObjectSet) -> Result<Gates, Error> {
        let mut entries = Vec::new();
        for entry in set.inventory.iter().filter(|entry| entry.step.is_ordered() || entry.hold.is_some()) {
            let health = match entry.is_applied() && entry.hold.is_none() {
                true if entry.only_borrowed && entry.step.holds.is_empty() => Health::Ready,
                true => HealthOptions::default().judge(&mut self.reader, entry).await?,
                false => Health::Progressing("it is not applied yet".into()),
            };
            entries.push((entry, health));
        }
        Ok(Gates::of(&entries))
    }

    /// Whether what is not watched should be looked at in this pass.
    pub fn is_poll_due(&self) -> bool {
        self.is_poll_due
    }

    /// Makes this pass one that polls, and that tries each failed object again.
    pub fn poll(&mut self) {
        self.is_poll_due = true;
        self.memo.failed.values_mut().for_each(|failed| failed.backoff.due = Instant::now());
    }

    /// For an owner that stores no entries, but only their [seal](ObjectSet::seal). Takes the set as applied if the
    /// watches show its objects as they were then.
    pub async fn recall(&mut self, set: &mut ObjectSet, seal: &str) -> Result<(), Error> {
        let mut recalled = set.clone();
        for entry in &mut recalled.inventory {
            let live = self.reader.observe(&entry.id).await?;
            entry.fields = Some(live.map(|live| live.fields).unwrap_or_default());
        }
        if recalled.seal() == seal {
            *set = recalled;
        }
        Ok(())
    }

    /// Asks for another pass no later than this.
    pub fn again_at(&mut self, at: Instant) {
        self.again = Some(self.again.map_or(at, |earlier| earlier.min(at)));
    }

    /// Asks for another pass within this time.
    pub fn again_in(&mut self, wait: Duration) {
        Instant::now().checked_add(wait).inspect(|at| self.again_at(*at));
    }

    /// When another pass has been asked for since the last [`Self::finish`].
    pub fn again(&self) -> Option<Instant> {
        self.again
    }

    /// The text with every secret that this pass has met masked, fit for a status, an Event or a log.
    pub fn describe(&self, what: &impl Display) -> String {
        let mut secrets = self.reader.secrets.clone();
        secrets.forget_parts_of(&self.identity.name.to_string());
        let mut message = secrets.mask(&what.to_string());
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        message
    }

    /// Ends the pass. One that `is_whole` has seen every object that matters, so the watches that it did not use may
    /// end. While the set `is_awaited`, what cannot be watched is polled often. A pass that has deferred its watches
    /// asks for another, which starts them.
    pub fn finish(&mut self, is_whole: bool, is_awaited: bool) -> Ending {
        let (held, watched) = (&mut self.memo.children, &mut self.reader.watched);
        held.retain(|cache| !is_whole && !watched.iter().any(|used| Arc::ptr_eq(used, cache)));
        held.append(watched);
        self.memo.autoscalers = self.reader.autoscalers.take().or(self.memo.autoscalers.take());
        if self.reader.urgency.defers_watches || (is_awaited && self.reader.is_polling()) {
            self.again_in(POLL);
        }
        if let Some(last) = self.memo.last_poll.filter(|_| !self.settings.period.is_zero()) {
            last.checked_add(self.settings.period).inspect(|next| self.again_at(*next));
        }
        let forbidden = self.reader.unwatched.iter().filter(|(_, error)| error.is_forbidden());
        let polled = forbidden.map(|(kind, error)| format!("{kind} objects are polled, not watched: {error}"));
        Ending { notices: polled.chain(self.memo.repairs.notices()).collect(), again: self.again.take() }
    }
}

/// The digest of all that decides how an attempt at the object ends.
fn attempt_at(entry: &Entry, options: &ApplyOptions) -> Fingerprint {
    Fingerprint::of(&(entry.body, options.recreate, options.replace, options.attempt))
}
