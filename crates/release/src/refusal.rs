//! Remembers why no revision could be made, so that the same inputs are not tried in every pass.

use std::time::{Duration, Instant};

use opwright_apply::{Applier, Backoff};
use opwright_manifest::{Fingerprint, ObjectId};

use crate::{Error, Release, Step};

/// How long an object that was deleted to let an upgrade through stays missing, while others still stand in its way.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Refusals {
    pub latest: Option<Box<Refusal>>,
    /// The objects that the refused revision cannot change in place.
    immutable: Vec<ObjectId>,
    /// Those that somebody has deleted since, each with the end of its grace.
    deleted: Vec<(ObjectId, Instant)>,
    /// The revision has not been tried since the last of those deletions.
    is_clearer: bool,
}

/// Why no revision could be made from certain inputs.
pub(crate) struct Refusal {
    pub attempt: Fingerprint,
    step: Step,
    message: String,
    /// None where only other inputs can help.
    backoff: Option<Backoff>,
}

impl Refusal {
    /// `earlier` is the refusal of the same attempt before this one.
    pub fn new(
        release: &Release,
        attempt: Fingerprint,
        error: &Error,
        earlier: Option<&Refusal>,
        retries: bool,
    ) -> Self {
        let backoff = retries.then(|| Backoff::after(earlier.and_then(|earlier| earlier.backoff)));
        Self { attempt, step: release.step, message: release.describe(error), backoff }
    }

    pub fn is_due(&self) -> bool {
        self.backoff.is_some_and(|backoff| backoff.is_due())
    }

    /// Makes it the outcome of this pass, and keeps it for the next.
    pub fn uphold(self, release: &mut Release) -> Error {
        release.step = self.step;
        self.backoff.inspect(|backoff| release.objects.again_at(backoff.due));
        Error::Failed(release.memo.refusals.latest.insert(Box::new(self)).message.clone())
    }
}

impl Refusals {
    /// Forgets what was refused for other inputs, and says whether there was any.
    pub fn forget_other_than(&mut self, attempt: Fingerprint) -> bool {
        let is_outdated = self.latest.as_ref().is_some_and(|refusal| refusal.attempt != attempt);
        if is_outdated {
            *self = Self::default();
        }
        is_outdated
    }

    pub fn note_immutable(&mut self, objects: Vec<ObjectId>) {
        self.immutable = objects;
    }

    /// Whether an object that stood in the way has been deleted since the last call.
    pub async fn is_way_clearer(&mut self, objects: &mut Applier<'_>) -> Result<bool, Error> {
        self.note_deletions(objects).await?;
        Ok(std::mem::take(&mut self.is_clearer))
    }

    /// The missing objects that are not to be repaired for now. People delete one so that its new form can be created,
    /// and a repair would put the old form back in the way.
    pub async fn withheld(&mut self, objects: &mut Applier<'_>) -> Result<Vec<ObjectId>, Error> {
        self.note_deletions(objects).await?;
        self.deleted.retain(|(_, until)| *until > Instant::now());
        let mut withheld = Vec::new();
        for (id, until) in &self.deleted {
            objects.again_at(*until);
            withheld.extend(objects.reader.observe(id).await?.is_none().then(|| id.clone()));
        }
        Ok(withheld)
    }

    async fn note_deletions(&mut self, objects: &mut Applier<'_>) -> Result<(), Error> {
        for id in self.immutable.clone() {
            if objects.reader.find(&id).await?.is_none_or(|live| live.is_deleting) {
                self.immutable.retain(|other| *other != id);
                self.deleted.push((id, Instant::now() + GRACE));
                self.is_clearer = true;
            }
        }
        Ok(())
    }
}
