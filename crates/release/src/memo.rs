//! What a release remembers between passes.

use std::sync::Arc;
use std::time::Instant;

use opwright_cluster::{Cache, Subscription, Uid};
use opwright_manifest::{Fingerprint, ObjectId, Shape};

use crate::history::HistoryMemo;
use crate::needs::Unmet;
use crate::refusal::Refusals;
use crate::revision::Records;
use crate::status_template::StatusRun;

/// Keeps a release's watches running, and paces its retries. Losing it costs reads, never a write.
#[derive(Default)]
pub struct Memo {
    pub(crate) objects: opwright_apply::Memo,
    pub(crate) history: HistoryMemo,
    pub(crate) revisions: RevisionMemo,
}

impl Memo {
    /// Lets the next pass try at once what was refused.
    pub fn forget_refusal(&mut self) {
        self.revisions.refusals.latest = None;
    }
}

#[derive(Default)]
pub(crate) struct RevisionMemo {
    /// What the latest render looked up; none until this process has rendered.
    pub lookups: Option<Vec<(ObjectId, Subscription)>>,
    /// The next Unix time of which the latest render asked whether it has passed.
    pub awaited_time: Option<i64>,
    /// The capabilities that the latest render saw.
    pub capabilities: Option<Fingerprint>,
    /// The latest render waited for an API that is down.
    pub awaits_api: bool,
    /// The revision whose lookups would make yet another, were that not bounded.
    pub unsettled: Option<u32>,
    /// The shape of the objects as they stand, for repairs while a newer one is refused or waits its turn.
    pub shape: Option<Shape>,
    pub rollout_slot: Option<Instant>,
    pub refusals: Refusals,
    pub unmet: Option<Box<Unmet>>,
    /// The inputs and the record that were last found to be of different editions.
    pub compared: Fingerprint,
    /// This process has been working on the release since its trial began.
    pub follows_trial: bool,
    pub status_run: Option<Box<StatusRun>>,
    /// The cause of ill health reported last: its fingerprint, and its masked text.
    pub health_cause: Option<Box<(Fingerprint, String)>>,
    /// The UID of the record in an earlier format that has been brought up to date, or needed no change.
    pub migrated: Option<Uid>,
    /// Holds the witness of an orphaning deletion, where the records are in another namespace.
    pub witnesses: Option<Arc<Cache<Records>>>,
    /// When the release was last seen with a revision of ours as its latest.
    pub last_ours: Option<Instant>,
}
