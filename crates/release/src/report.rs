//! What a pass found and did. Status, events, logs and metrics all read this.

use std::time::Instant;

use opwright_manifest::{Fingerprint, Health, ObjectId};

use crate::Position;

/// No text in it holds a secret.
#[derive(Debug, Default)]
pub struct Report {
    /// The release's records could not be used, so the absence of `deployed` or `position` says nothing.
    pub is_unknown: bool,
    /// The latest revision that was applied in full.
    pub deployed: Option<Deployed>,
    /// What ended the pass, if it was not a wait.
    pub failure: Option<Failure>,
    /// What the release is waiting for before it can go on.
    pub waiting: Option<String>,
    /// The child that is furthest from ready.
    pub unhealthy: Option<(ObjectId, Health)>,
    /// What the owner should know, although nothing has failed.
    pub notices: Vec<String>,
    /// Objects that have drifted, where that is only to be reported.
    pub drifted: Vec<ObjectId>,
    /// What the pass has done, in order.
    pub changes: Vec<Change>,
    /// The objects of the latest revision, without its hooks.
    pub objects: Vec<ObjectId>,
    /// Where it stands in a roll-out, if it has a part in one and that is known.
    pub position: Option<Position>,
    /// When to look again even if nothing wakes the release.
    pub again: Option<Instant>,
}

impl Report {
    /// Whether the pass did all there was to do.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none() && self.waiting.is_none()
    }
}

/// A revision that was applied in full.
#[derive(Clone, Copy, Debug)]
pub struct Deployed {
    /// Its number.
    pub revision: u32,
    /// No revision was deployed before it.
    pub is_install: bool,
    /// The digest of its [`crate::Published`] form, to tell whether a status is current without reading the record.
    pub published: Fingerprint,
}

/// What ended a pass.
#[derive(Debug)]
pub struct Failure {
    /// What the pass was doing.
    pub step: Step,
    /// What went wrong.
    pub message: String,
    /// It may pass, and [`Report::again`] has no time for that, so the caller should try again with its own backoff.
    pub needs_retry: bool,
}

/// What a pass does, in the words of Operator SDK's conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Making or deploying the first revision.
    Install,
    /// Making or deploying a later one.
    Upgrade,
    /// Removing the release.
    Uninstall,
    /// Running a hook of that removal.
    UninstallHook,
    /// Deciding on an upgrade of an installed release, or repairing it.
    Reconcile,
}

/// Something that a pass has done.
#[derive(Clone, Debug)]
pub enum Change {
    /// The first revision was deployed.
    Installed {
        /// Its number.
        revision: u32,
    },
    /// A later revision was deployed.
    Upgraded {
        /// Its number.
        revision: u32,
    },
    /// A revision that Helm made was taken over.
    Adopted {
        /// Its number.
        revision: u32,
    },
    /// Pod overrides or policy changed the objects of the current revision.
    Reshaped,
    /// This object had drifted, and was restored.
    Repaired(ObjectId),
    /// This object has left the chart, and was deleted.
    Pruned(ObjectId),
    /// This pod kept its StatefulSet on a revision that has been given up, and was deleted.
    Unstuck(ObjectId),
    /// The release was removed.
    Uninstalled,
    /// The resource was deleted without its release.
    Orphaned,
}
