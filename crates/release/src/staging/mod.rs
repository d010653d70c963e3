//! One release's part in a staged roll-out: it keeps its revision until its turn, and is then on trial until it is ready.
//!
//! All of that is in the release's record, so the state of a roll-out is the sum of its releases' records.

mod stager;
mod trial;

use std::time::Duration;

use opwright_manifest::Fingerprint;
use serde::{Deserialize, Serialize};

pub(crate) use self::stager::{Course, Stager, is_same_edition};
pub(crate) use self::trial::Trial;

/// What the front end says about a roll-out.
pub struct Staging {
    /// What the operator brings.
    pub edition: Edition,
    /// Whether the release may take that.
    pub permit: Permit,
    /// How long it may then take to be ready.
    pub deadline: Duration,
    /// It is taken back if it misses the deadline.
    pub rolls_back: bool,
    /// Whether the owner's present generation has been deployed, where its status tells. If so, another spec comes only
    /// from new defaults of the CRD.
    pub is_generation_deployed: Option<bool>,
    /// Other releases may still be waiting for their turn.
    pub has_followers: bool,
    /// The owner's status shows another edition. That counts only where the record is lost.
    pub was_behind: bool,
    /// A person asks it to go ahead. Only asking that anew lets a release that was taken back try again.
    pub is_urgent: bool,
}

/// A chart with the operator's settings for it, and the resource's own inputs, by which an edit that waits is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    /// Of the chart and the settings. It is unknown for a revision that Helm made from others.
    pub digest: Fingerprint,
    /// The chart's.
    pub version: String,
    /// Of the resource's spec as it was written, less what makes no revision.
    pub spec: Fingerprint,
    /// Of the values that it refers to.
    pub references: Fingerprint,
}

/// Whether a release may take a new edition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    /// Its turn has not come.
    Wait,
    /// A person holds it where it is.
    Hold,
    /// Its turn has come.
    Go {
        /// So a failure to be ready again is the edition's.
        was_ready: bool,
    },
}

/// Where a release stands in a roll-out.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// The chart's version in its latest revision. It is empty if the record is lost.
    pub version: String,
    /// How far it has got.
    pub progress: Progress,
}

/// How far a release has got in a roll-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It waits for its turn.
    Behind {
        /// Its revision is finished, and no object is known not to be ready. A pass that fails does not count against
        /// it: an outage or a missing right would otherwise make a whole fleet unhealthy, and so move it all at once.
        is_healthy: bool,
        /// An edit waits with it, or a changed reference, a rotation or a renewal.
        has_changes: bool,
        /// An edition in between has failed on it, or has yet to pass.
        was_tried: bool,
    },
    /// It cannot take its turn: it is paused, or lacks its values or what it needs.
    Excused,
    /// It has taken its turn, and has yet to pass.
    OnTrial {
        /// As in [`Permit::Go`].
        was_ready: bool,
        /// The deadline has passed.
        is_late: bool,
    },
    /// It missed the deadline, and was taken back.
    RolledBack {
        /// As for [`Self::Behind`].
        has_changes: bool,
    },
    /// It has the edition.
    Current {
        /// It was ready before and after it moved there.
        has_passed: bool,
    },
}

impl Progress {
    /// Whether the release waits on an edition that the operator no longer has.
    pub fn keeps_earlier_chart(self) -> bool {
        matches!(self, Self::Behind { .. } | Self::RolledBack { .. })
    }
}
