//! What a pass found and did. Status, events, logs and metrics all read this.

use std::time::Instant;

use opwright_manifest::{Fingerprint, Health, ObjectId};

/// No text in it holds a secret.
#[derive(Debug, Default)]
pub struct Report {
    /// The release's records could not be read, so the absence of `deployed` says nothing.
    pub is_unknown: bool,
    /// The latest revision that was applied in full.
    pub deployed: Option<Deployed>,
    pub failure: Option<Failure>,
    /// What the release is waiting for before it can go on.
    pub waiting: Option<String>,
    /// The child that is furthest from ready.
    pub unhealthy: Option<(ObjectId, Health)>,
    pub notices: Vec<String>,
    /// Objects that have drifted, where that is only to be reported.
    pub drifted: Vec<ObjectId>,
    pub changes: Vec<Change>,
    /// The objects of the latest revision, without its hooks.
    pub objects: Vec<ObjectId>,
    /// When to look again even if nothing wakes the release.
    pub again: Option<Instant>,
}

impl Report {
    /// Whether the pass did all there was to do.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none() && self.waiting.is_none()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Deployed {
    pub revision: u32,
    pub is_install: bool,
    /// Of its [`crate::Published`] form, to tell whether a status is current without reading the record.
    pub published: Fingerprint,
}

#[derive(Debug)]
pub struct Failure {
    pub step: Step,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Install,
    Upgrade,
    Uninstall,
    /// Deciding on an upgrade of an installed release, or repairing it.
    Reconcile,
}

#[derive(Clone, Debug)]
pub enum Change {
    Installed {
        revision: u32,
    },
    Upgraded {
        revision: u32,
    },
    Adopted {
        revision: u32,
    },
    /// Pod overrides or policy changed the objects of the current revision.
    Reshaped,
    Repaired(ObjectId),
    Pruned(ObjectId),
    Uninstalled,
    /// The resource was deleted without its release.
    Orphaned,
}
