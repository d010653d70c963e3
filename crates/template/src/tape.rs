//! Records what a render drew from randomness and the clock, so that another render can give the same bytes.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The results of one render's random and clock functions. It holds passwords and keys, so keep it as a secret.
///
/// A draw is found again by top-level template, function, arguments and occurrence. A render replays the draws that
/// match and makes the rest afresh. If it succeeds, the tape then holds just its draws; if not, the tape is unchanged.
#[derive(Clone, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Tape {
    draws: BTreeMap<String, Vec<String>>,
}

impl Tape {
    pub fn is_empty(&self) -> bool {
        self.draws.is_empty()
    }

    pub fn len(&self) -> usize {
        self.draws.values().map(Vec::len).sum()
    }

    /// The draws of the top-level templates with these names.
    pub fn of_templates(&self, names: &[&str]) -> Self {
        let is_of = |key: &str, name: &str| key.strip_prefix(name).is_some_and(|rest| rest.starts_with(' '));
        let mut draws = self.draws.clone();
        draws.retain(|key, _| names.iter().any(|name| is_of(key, name)));
        Self { draws }
    }

    /// The draw on this tape that comes after those which `recording` has under `key`.
    pub(crate) fn next_after(&self, recording: &Tape, key: &str) -> Option<&String> {
        self.draws.get(key)?.get(recording.draws.get(key).map_or(0, Vec::len))
    }

    pub(crate) fn record(&mut self, key: String, draw: String) {
        self.draws.entry(key).or_default().push(draw);
    }
}

impl fmt::Debug for Tape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.draws.keys()).finish()
    }
}

/// Lets a render find out quickly whether it is within the limits, before it spends seconds on keys.
///
/// A renderer that [rehearses](crate::Renderer::rehearse) makes the first few keys and password hashes for real, and
/// weak but quick stand-ins after that. Those go on no tape.
#[derive(Debug, Default)]
pub struct Rehearsal {
    fresh_work: Cell<u32>,
    pub(crate) is_throwaway: bool,
}

impl Rehearsal {
    /// The work that is done for real. Most charts with keys need no more, and so are rendered only once.
    const REAL_WORK: u32 = 4;

    /// For output that is only looked at: stand-ins are used from the start, and go on the tape.
    pub fn throwaway() -> Self {
        Self { fresh_work: Cell::new(Self::REAL_WORK), is_throwaway: true }
    }

    /// If so, the output must be thrown away. Unless it met a limit, render again without a rehearsal.
    pub fn used_stand_ins(&self) -> bool {
        self.fresh_work.get() > Self::REAL_WORK
    }

    /// Counts work that the tape could not spare, and returns whether a stand-in must do.
    pub(crate) fn wants_stand_in(&self, work: u32) -> bool {
        self.fresh_work.set(self.fresh_work.get() + work);
        work > 0 && self.used_stand_ins()
    }
}
