//! Applies and removes a platform's objects one at a time, as each has its own turn.

use std::time::Duration;

use opwright_apply::{
    Applier, ApplyOptions, Cause, ChangeSet, Data, End, Entry, Error, Failure, Identity, Informers, Memo, Mode,
    ObjectSet, Outcome, Removal, Settings, TakeOwnership, runs_to_completion,
};
use opwright_cluster::{Name, Waker};
use opwright_manifest::{Fingerprint, Health, ObjectId};

use crate::member::{Member, Wanted, owner};

const RETRY: Duration = Duration::from_secs(5);

pub struct Objects<'a> {
    pub applier: Applier<'a>,
    /// The ClusterVersion consents to the re-creation of what cannot be changed in place.
    may_recreate: bool,
    /// What has been done in this pass.
    pub changes: ChangeSet,
}

/// What gates need to know of a live object.
pub struct Observed {
    pub health: Health,
    pub is_running_job: bool,
    /// Its spec is no longer the one that it was created with.
    pub has_changed: bool,
}

/// Why an object is not applied. The text holds no secret.
pub enum NotApplied {
    Waiting(String),
    Failed(Failure),
}

impl<'a> Objects<'a> {
    /// What cannot be watched is looked at once a `period`, unless that is zero.
    pub fn new(
        informers: &'a Informers,
        (mode, period): (Mode, Duration),
        may_recreate: bool,
        memo: &'a mut Memo,
        waker: &Waker,
    ) -> Self {
        let settings =
            Settings { mode, period: if period.is_zero() { Duration::MAX } else { period }, repairs_at_once: true };
        let identity = Identity::new(owner(), Name::new("", ""));
        let applier = Applier::new((informers, &informers.client), identity, settings, memo, waker);
        Self { applier, may_recreate, changes: ChangeSet::default() }
    }

    /// Creates, changes or repairs the object if that is due. `wanted` is asked only then.
    pub async fn apply(
        &mut self,
        member: &mut Member,
        wanted: impl FnOnce() -> Result<Wanted, String>,
    ) -> Result<(), NotApplied> {
        let mut changes = self.apply_if_due(&mut member.0, wanted).await.map_err(|failure| {
            self.applier.again_in(RETRY);
            NotApplied::Failed(failure)
        })?;
        let failure = changes.failures().next().map(|(id, failure)| explained(id, failure));
        let not_applied = failure.map(NotApplied::Failed).or(changes.awaited().map(NotApplied::Waiting));
        self.changes.0.append(&mut changes.0);
        not_applied.map_or(Ok(()), Err)
    }

    async fn apply_if_due(
        &mut self,
        entry: &mut Entry,
        wanted: impl FnOnce() -> Result<Wanted, String>,
    ) -> Result<ChangeSet, Failure> {
        if !self.needs_us(entry).await.map_err(|error| self.applier.failure(&error))? {
            return Ok(ChangeSet::default());
        }
        let options = ApplyOptions {
            take_ownership: TakeOwnership::Unmarked,
            // A Job or Pod is run again whenever its spec changes.
            recreate: self.may_recreate || runs_to_completion(&entry.id),
            ..ApplyOptions::default()
        };
        let mut set = ObjectSet::of(vec![entry.clone()]);
        let due = self.applier.find_due(&set, &options).await.map_err(|error| self.applier.failure(&error))?;
        let mut desired = Vec::new();
        if !due.is_empty() {
            let made = wanted().and_then(|wanted| wanted.desired().map_err(|invalid| invalid.to_string()));
            let object = desired.push_mut(made.map_err(|cause| Failure::new(Cause::Invalid, cause))?);
            self.applier.reader.secrets.add_object(&object.json);
            self.applier.reader.secrets.forget_parts_of(&entry.id.to_string());
        }
        let changes = self.applier.apply_due(&mut set, due, &desired, &options).await;
        *entry = set.inventory.swap_remove(0);
        changes.map_err(|error| self.applier.failure(&error))
    }

    /// False for a create-only object that somebody else has made. It gets not even our label, so no watch shows it.
    async fn needs_us(&mut self, entry: &mut Entry) -> Result<bool, Error> {
        let live = self.applier.reader.observe(&entry.id).await?;
        self.applier.note_ends(std::slice::from_mut(entry), true).await?;
        // A platform cannot go on past a Job that has failed, and deleting it is the one way to ask for another run.
        if live.is_none() && !entry.expires && matches!(entry.end, Some(End::Failed(_))) {
            entry.end = None;
        }
        if live.is_some() || entry.write != opwright_manifest::Write::Once {
            return Ok(true);
        }
        let was_there = entry.is_unwritten();
        let is_there =
            (was_there && !self.applier.is_poll_due()) || self.applier.reader.read(&entry.id).await?.is_some();
        if is_there || was_there {
            entry.fields = is_there.then(Fingerprint::default);
        }
        Ok(!is_there)
    }

    /// The object as last seen. A Job that has ended and gone still counts.
    pub async fn observe(&mut self, Member(entry): &Member) -> Result<Option<Observed>, Error> {
        let ended = || Observed { health: entry.health_when_absent(), is_running_job: false, has_changed: false };
        Ok(match self.applier.reader.observe(&entry.id).await? {
            Some(live) => Some(Observed {
                health: live.health.clone(),
                is_running_job: live.is_running_job,
                has_changed: live.has_changed,
            }),
            None => entry.end.is_some().then(ended),
        })
    }

    /// Whether the object exists and bears the platform's marks.
    pub async fn is_ours(&mut self, Member(entry): &Member) -> Result<bool, Error> {
        Ok(self.applier.reader.find(&entry.id).await?.is_some_and(|live| self.applier.identity.owns(entry, &live)))
    }

    pub async fn is_deleting(&mut self, member: &Member) -> Result<bool, Error> {
        // Keeps the watch that tells of its end.
        self.applier.reader.observe(member.id()).await?;
        Ok(self.applier.reader.read(member.id()).await?.is_some_and(|live| live.is_deleting))
    }

    /// Deletes the object if it bears the platform's marks and holds no data. One that a tombstone names goes with its
    /// data, and also if it bears nobody's marks.
    pub async fn remove(&mut self, member: &Member, is_tombstoned: bool) -> Result<Removal, Error> {
        self.applier.forget(member.id());
        // Nothing is generated for a platform, so its Secrets can be made again.
        let entry = Entry { inherited: is_tombstoned, is_plain: true, ..member.0.clone() };
        let data = if is_tombstoned { Data::Delete } else { Data::Keep };
        self.applier.gate().remove_into(&entry, data, &mut self.changes).await
    }

    pub fn repaired(&self) -> impl Iterator<Item = &ObjectId> {
        self.changes.with(Outcome::Repaired)
    }
}

fn explained(id: &ObjectId, failure: &Failure) -> Failure {
    let message = match failure.cause {
        Cause::NotOurs => format!("{id} belongs to a Helm release or another controller, so it is not taken over"),
        _ => failure.message.clone(),
    };
    Failure { message, ..failure.clone() }
}
