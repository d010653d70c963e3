//! What a release's record says about its latest move to another edition.

use std::collections::BTreeSet;

use opwright_manifest::{Fingerprint, ObjectId};
use serde::{Deserialize, Serialize};

use super::{Edition, Staging};
use crate::revision::Revision;
use crate::state::{State, is_default};

/// A release's move to an edition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trial {
    /// The edition's digest.
    pub(super) to: Fingerprint,
    /// Unix time.
    pub(super) since: i64,
    pub(super) was_ready: bool,
    /// The release is leaving a revision that did not pass.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) follows_failure: bool,
    pub(super) verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) fallback: Option<Fallback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Verdict {
    Open,
    /// It missed the deadline. It may still pass.
    Failed,
    /// As `Failed`, while a Job of it is at work. It gets its time anew after that.
    Overrun,
    Passed {
        revision: u32,
    },
    #[serde(rename_all = "camelCase")]
    RolledBack {
        /// [`Staging::is_urgent`] has held ever since.
        is_urgent: bool,
    },
}

/// The revision to go back to. A superseded record has no state, so this keeps what a rollback needs of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fallback {
    revision: u32,
    edition: Option<Edition>,
    inputs: Fingerprint,
    capabilities: Fingerprint,
    output: Fingerprint,
    looks_up: bool,
    guarded: BTreeSet<ObjectId>,
    steered: Option<BTreeSet<ObjectId>>,
}

impl Trial {
    /// Whether a ready release began it and has not passed.
    pub fn is_unsettled(&self) -> bool {
        self.was_ready && !matches!(self.verdict, Verdict::Passed { .. })
    }
}

impl Fallback {
    pub fn of(Revision { state, stored, .. }: &Revision) -> Self {
        let State { capabilities, output, looks_up, .. } = *state;
        // Unknown inputs would mark the rollback as a revision of Helm's, which is never finished.
        let inputs = if state.inputs.is_unknown() { Fingerprint::of(&stored.uid) } else { state.inputs };
        let (edition, guarded, steered) = (state.edition.clone(), state.objects.guarded.clone(), state.steered.clone());
        Self { revision: stored.number, edition, inputs, capabilities, output, looks_up, guarded, steered }
    }
}

impl State {
    /// The revision whose record must be kept for a rollback.
    pub fn fallback(&self) -> Option<u32> {
        Some(self.trial.as_ref()?.fallback.as_ref()?.revision)
    }

    /// For the state of a rollback to [`Self::fallback`]: makes it stand for that revision.
    pub fn fall_back(&mut self, staging: &Staging) {
        let Some(trial) = &mut self.trial else { return };
        let Some(earlier) = trial.fallback.take() else { return };
        (trial.verdict, trial.follows_failure) = (Verdict::RolledBack { is_urgent: staging.is_urgent }, true);
        (self.edition, self.inputs, self.output) = (earlier.edition, earlier.inputs, earlier.output);
        (self.capabilities, self.looks_up) = (earlier.capabilities, earlier.looks_up);
        (self.objects.guarded, self.steered) = (earlier.guarded, earlier.steered);
    }

    /// A rollback must not undo what a person has asked for since, nor bring back a password that was rotated.
    pub fn forgo_fallback(&mut self) {
        self.trial.iter_mut().for_each(|trial| trial.fallback = None);
    }

    pub fn has_edition(&self, edition: &Edition) -> bool {
        self.edition.as_ref().is_some_and(|own| own.digest == edition.digest)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stored_form_stays_readable() {
        let one = "0000000000000001";
        let edition = json!({"digest": one, "version": "1.0.0", "spec": one, "references": one});
        let fallback = json!({
            "revision": 3, "edition": edition, "inputs": one, "capabilities": one, "output": one, "looksUp": true,
            "guarded": [], "steered": null,
        });
        let rolled_back = json!({"rolledBack": {"isUrgent": false}});
        for verdict in
            [json!("open"), json!("failed"), json!("overrun"), json!({"passed": {"revision": 4}}), rolled_back]
        {
            let trial = json!({"to": one, "since": 7, "wasReady": true, "followsFailure": true, "verdict": verdict, "fallback": fallback});
            let state = State::parse(&json!({"edition": edition, "trial": trial}).to_string()).unwrap();
            assert_eq!((json!(state.edition), json!(state.trial)), (edition.clone(), trial));
        }
    }
}
