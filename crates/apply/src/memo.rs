//! What is remembered of a set between passes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::Cache;
use opwright_manifest::{Fingerprint, ObjectId};

use crate::autoscalers::Autoscalers;
use crate::drift::Examined;
use crate::summary::Summaries;
use crate::{Backoff, Failure, Registration, Summary};

/// Repairs of one object that are made at once, before another manager is taken to be fighting us.
const FREE_REPAIRS: u32 = 5;
/// Repairs are counted anew once there was nothing to repair for this long.
const QUIET: Duration = Duration::from_secs(60);

/// Keeps a set's watches running, and paces its retries and repairs. Losing it costs reads, never a write.
#[derive(Default)]
pub struct Memo {
    pub(crate) registration: Option<Registration>,
    pub(crate) children: Vec<Arc<Cache<Summaries>>>,
    pub(crate) autoscalers: Option<Arc<Cache<Autoscalers>>>,
    pub(crate) failed: BTreeMap<ObjectId, Failed>,
    pub(crate) repairs: Repairs,
    pub(crate) examined: BTreeMap<ObjectId, Examined>,
    /// The group of each CRD that was changed just now, with the time at which its new schema is in force.
    pub(crate) new_schemas: Vec<(String, Instant)>,
    /// When whatever is not watched was last looked at.
    pub(crate) last_poll: Option<Instant>,
}

impl Memo {
    /// Whether it is about the owner with this UID.
    pub fn is_for(&self, uid: &str) -> bool {
        self.registration.as_ref().is_some_and(|registration| registration.uid == uid)
    }
}

/// An object's latest failure, which stands for it until the next attempt is due.
pub(crate) struct Failed {
    /// The digest of the object and of the options that it was applied with.
    pub attempt: Fingerprint,
    pub failure: Failure,
    pub backoff: Backoff,
}

/// The objects that were repaired lately.
#[derive(Default)]
pub(crate) struct Repairs(BTreeMap<ObjectId, Streak>);

/// Repairs of one object in quick succession.
struct Streak {
    count: u32,
    last: Instant,
    /// The manager that had written last before the latest of them.
    rival: Option<Box<str>>,
}

impl Streak {
    fn next_repair(&self) -> Instant {
        match self.count.checked_sub(FREE_REPAIRS) {
            Some(excess) => self.last + Backoff::delay(Duration::from_secs(2), excess + 1),
            None => self.last,
        }
    }
}

impl Repairs {
    /// Until when the object's next repair is held back, if it is.
    pub fn held_until(&self, id: &ObjectId, now: Instant) -> Option<Instant> {
        self.0.get(id).map(Streak::next_repair).filter(|next| *next > now)
    }

    pub fn count(&mut self, id: &ObjectId, drifted: Option<&Summary>, now: Instant) {
        let count = self.0.get(id).map_or(0, |streak| streak.count) + 1;
        self.0.insert(id.clone(), Streak { count, last: now, rival: drifted.and_then(|live| live.rival.clone()) });
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, streak| streak.next_repair() + QUIET > now);
    }

    pub fn notices(&self) -> Vec<String> {
        let slowed = self.0.iter().filter(|(_, streak)| streak.count >= FREE_REPAIRS);
        let mut notices: Vec<String> = slowed
            .map(|(id, streak)| match &streak.rival {
                Some(rival) => format!("the field manager {rival} keeps changing {id}, so repairs are slowed"),
                None => format!("something keeps changing or deleting {id}, so repairs are slowed"),
            })
            .collect();
        notices.sort();
        notices
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_slow_down_in_a_fight_and_are_prompt_again_after_it() {
        let (mut repairs, id, start) = (Repairs::default(), ObjectId::default(), Instant::now());
        for _ in 0..FREE_REPAIRS {
            assert_eq!(repairs.held_until(&id, start), None);
            repairs.count(&id, None, start);
        }
        let due = start + Duration::from_secs(2);
        assert_eq!((repairs.held_until(&id, start), repairs.notices().len()), (Some(due), 1));
        repairs.forget_old(due + QUIET);
        assert_eq!((repairs.held_until(&id, start), repairs.notices().len()), (None, 0));
    }
}
