//! One release Secret: as the watch summarises it, and as a pass works on it.

use std::ops::Deref;
use std::sync::Arc;

use opwright_apply::{OPERATOR_LABEL, OWNER_LABEL, Wakers, controller_of};
use opwright_cluster::{Interner, Name, Summarizer, Uid};
use opwright_manifest::{Fingerprint, split_api_version, text};
use serde_json::Value as Json;

use crate::deflated::Deflated;
use crate::plan::Plan;
use crate::record::Body;
use crate::state::State;

pub(crate) const STATE_ANNOTATION: &str = "opwright.dev/release";
const LONGEST_DESCRIPTION: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    Unknown,
}

impl Status {
    const NAMES: [(Self, &str); 8] = [
        (Self::Deployed, "deployed"),
        (Self::Superseded, "superseded"),
        (Self::Failed, "failed"),
        (Self::PendingInstall, "pending-install"),
        (Self::PendingUpgrade, "pending-upgrade"),
        (Self::PendingRollback, "pending-rollback"),
        (Self::Uninstalling, "uninstalling"),
        (Self::Uninstalled, "uninstalled"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(status, _)| *status == self).map_or("unknown", |(_, name)| name)
    }

    fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Unknown, |(status, _)| *status)
    }

    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

/// The metadata of a release Secret.
#[derive(Debug, PartialEq)]
pub(crate) struct Stored {
    pub number: u32,
    pub status: Status,
    pub uid: Uid,
    pub resource_version: Box<str>,
    /// Absent where Helm wrote the Secret last.
    pub state: Option<Deflated>,
    claims: Arc<Claims>,
}

/// Whose a record is, on which those of one release agree.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claims {
    pub release: Box<str>,
    /// The UID in our label.
    pub owner: Option<Box<str>>,
    pub operator: Option<Box<str>>,
    /// The group and kind of its controlling owner.
    pub controller: Option<(Box<str>, Box<str>)>,
}

static CLAIMS: Interner<Claims> = Interner::new();

impl Stored {
    pub fn was_deployed(&self) -> bool {
        matches!(self.status, Status::Deployed | Status::Superseded)
    }

    pub fn of(secret: &Json) -> Self {
        let metadata = &secret["metadata"];
        let labels = &metadata["labels"];
        let kind_of =
            |owner: &Json| (split_api_version(text(&owner["apiVersion"])).0.into(), text(&owner["kind"]).into());
        Self {
            number: text(&labels["version"]).parse().unwrap_or(0),
            status: Status::named(text(&labels["status"])),
            uid: text(&metadata["uid"]).into(),
            resource_version: text(&metadata["resourceVersion"]).into(),
            state: metadata["annotations"][STATE_ANNOTATION].as_str().map(Deflated::new),
            claims: CLAIMS.intern(Claims {
                release: text(&labels["name"]).into(),
                owner: labels[OWNER_LABEL].as_str().map(Into::into),
                operator: labels[OPERATOR_LABEL].as_str().map(Into::into),
                controller: controller_of(secret).map(kind_of),
            }),
        }
    }
}

impl Deref for Stored {
    type Target = Claims;

    fn deref(&self) -> &Claims {
        &self.claims
    }
}

pub(crate) struct Records(pub Arc<Wakers>);

impl Summarizer for Records {
    type Summary = Stored;

    fn summarize(&self, secret: &Json) -> Stored {
        Stored::of(secret)
    }

    fn changed(&self, _: &Name, stored: &Stored) {
        self.0.wake(stored.owner.as_deref().unwrap_or_default());
    }
}

/// Keeps of a record only whose revision it is, and which.
pub(crate) struct RecordNumbers;

impl Summarizer for RecordNumbers {
    type Summary = (Fingerprint, u32);

    fn summarize(&self, secret: &Json) -> Self::Summary {
        let labels = &secret["metadata"]["labels"];
        (Fingerprint::of(text(&labels["name"])), text(&labels["version"]).parse().unwrap_or(0))
    }

    fn changed(&self, _: &Name, _: &Self::Summary) {}
}

/// A revision being worked on. Changes reach the cluster with [`crate::history::History::save`].
pub(crate) struct Revision {
    pub stored: Arc<Stored>,
    pub state: State,
    /// Read only when needed.
    pub body: Option<Body>,
    pub is_body_changed: bool,
    pub plan: Option<Arc<Plan>>,
    /// It was made for another namespace, so nothing of it may be applied.
    pub is_restored: bool,
    status: Status,
    /// For the record, along with a new status.
    pub description: Option<String>,
}

impl Revision {
    pub fn new(stored: Arc<Stored>, state: State, body: Option<Body>) -> Self {
        let (is_body_changed, plan, is_restored, description) = Default::default();
        Self { status: stored.status, stored, state, body, is_body_changed, plan, is_restored, description }
    }

    pub fn number(&self) -> u32 {
        self.stored.number
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// Takes effect only where the status changes, so that retries do not rewrite the record.
    pub fn set_status(&mut self, status: Status, description: Option<String>) {
        if self.status != status {
            self.status = status;
            self.description = description.map(|text| text.chars().take(LONGEST_DESCRIPTION).collect());
        }
    }
}
