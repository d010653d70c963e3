//! What a release remembers between passes. Losing it costs reads, never a write.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use opwright_cluster::{Cache, Subscription};
use opwright_manifest::{Fingerprint, ObjectId, Shape};

use crate::Step;
use crate::autoscalers::Autoscalers;
use crate::backoff::Backoff;
use crate::child::Children;
use crate::releases::Registration;
use crate::revision::Records;
use crate::status_template::StatusRun;
use crate::supervised::Examined;

#[derive(Default)]
pub struct Memo {
    pub(crate) registration: Option<Registration>,
    // Holding a cache keeps its watch running.
    pub(crate) records: Option<Arc<Cache<Records>>>,
    pub(crate) children: Vec<Arc<Cache<Children>>>,
    pub(crate) autoscalers: Option<Arc<Cache<Autoscalers>>>,
    /// What the latest render looked up; none until this process has rendered.
    pub(crate) lookups: Option<Vec<(ObjectId, Subscription)>>,
    /// The capabilities that the latest render saw.
    pub(crate) capabilities: Option<Fingerprint>,
    /// The revision whose lookups would make yet another, were that not bounded.
    pub(crate) unsettled: Option<u32>,
    /// The shape of the objects as they stand, for repairs while a newer one is refused or waits its turn.
    pub(crate) shape: Option<Shape>,
    pub(crate) rollout_slot: Option<Instant>,
    pub(crate) refusal: Option<Box<Refusal>>,
    pub(crate) troubles: HashMap<ObjectId, Trouble>,
    pub(crate) fights: HashMap<ObjectId, Fight>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) status_run: Option<Box<StatusRun>>,
    /// The cause of ill health reported last: its fingerprint, and its masked text.
    pub(crate) health_cause: Option<(Fingerprint, String)>,
    pub(crate) distrusts_history: bool,
    /// The latest render waited for an API that is down.
    pub(crate) awaits_api: bool,
    /// The UID of the record in an earlier format that has been brought up to date, or needed no change.
    pub(crate) migrated: Option<Box<str>>,
    /// Holds the witness of an orphaning deletion, where the records are in another namespace.
    pub(crate) witnesses: Option<Arc<Cache<Records>>>,
    /// The UIDs of records that we have deleted and that the watch may still show.
    pub(crate) deleted_records: Vec<Box<str>>,
    pub(crate) examined: HashMap<ObjectId, Examined>,
    /// When the release was last seen with a revision of ours as its latest.
    pub(crate) last_ours: Option<Instant>,
    /// When whatever is not watched was last looked at.
    pub(crate) last_poll: Option<Instant>,
}

impl Memo {
    /// Lets the next pass try at once what was refused.
    pub fn forget_refusal(&mut self) {
        self.refusal = None;
    }
}

/// Why no revision could be made from certain inputs.
pub(crate) struct Refusal {
    pub inputs: Fingerprint,
    pub step: Step,
    pub message: String,
    /// None where only other inputs can help.
    pub backoff: Option<Backoff>,
}

/// Why an object could not be applied.
pub(crate) struct Trouble {
    /// Of the object and of the options that bear on applying it.
    pub attempt: Fingerprint,
    pub message: String,
    pub backoff: Backoff,
    pub is_final: bool,
}

/// Repairs of one object in quick succession.
pub(crate) struct Fight {
    pub repairs: u32,
    pub last: Instant,
    pub rival: Option<Box<str>>,
}
