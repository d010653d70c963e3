//! Removes what the platform no longer ships: by tombstone during an upgrade, and from the inventory after it.

use std::time::Duration;

use opwright_apply::{Error as ObjectError, Removal, holds_data};
use opwright_manifest::ObjectId;

use crate::member::Member;
use crate::order::Mode;
use crate::pass::Pass;
use crate::plan::Plan;
use crate::preconditions::Cause;
use crate::record::{Fate, Retired};
use crate::subject::Spec;

/// For a removal that failed, and for a deletion that no watch of ours may see end.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
const HOLDS_DATA: &str = "it may hold data, so only a tombstone removes it";

/// Why a dropped object is not pruned, if it is not.
pub fn reason_to_stay(member: &Member, spec: &Spec) -> Option<&'static str> {
    if spec.is_unmanaged(member.id()) {
        Some("it is unmanaged")
    } else if member.is_create_only() {
        Some("it is create-only")
    } else if holds_data(member.id()) && !member.id().is_crd() {
        Some(HOLDS_DATA)
    } else {
        None
    }
}

pub fn stays(id: &ObjectId, reason: &str) -> String {
    format!("{id} is no longer shipped, but stays: {reason}")
}

/// Why the gate of deletion has spared an object.
pub fn why_in_use(id: &ObjectId) -> &'static str {
    if id.is_crd() { "it has instances" } else { HOLDS_DATA }
}

impl Pass<'_> {
    /// Acts on a tombstone, without waiting for the object to go.
    pub async fn delete_tombstoned(&mut self, member: &Member) -> Result<(), ObjectError> {
        if self.memo.tombstoned.contains(member.id()) {
            return Ok(());
        }
        let fate = self.remove(member, Fate::Tombstoned).await.inspect_err(|_| self.again_in(LOOK_AGAIN))?;
        self.record.retired.retain(|retired| retired.member.id() != member.id());
        self.record.retired.extend(fate.map(|fate| Retired { member: member.clone(), fate }));
        self.memo.tombstoned.insert(member.id().clone());
        Ok(())
    }

    pub async fn retire(&mut self, plan: &Plan) {
        let is_settled = self.record.history.mode() == Mode::Reconcile;
        let mut retired = std::mem::take(&mut self.record.retired);
        // Latest first, and a CRD after the instances that leave with it.
        retired.sort_by_key(|retired| !retired.member.id().is_crd());
        for Retired { member, fate } in retired.into_iter().rev() {
            let next = match fate {
                Fate::Deleting => self.follow_deletion(&member).await,
                _ if is_settled => self.prune(plan, &member, fate).await,
                _ => Ok(Some(fate)),
            };
            let next = next.unwrap_or_else(|error| {
                self.failures.push(Cause::new("PruneFailed", error.to_string()));
                self.again_in(LOOK_AGAIN);
                Some(fate)
            });
            self.record.retired.extend(next.map(|fate| Retired { member, fate }));
        }
        self.record.retired.reverse();
    }

    /// Returns what becomes of the object; none once it is no longer our concern.
    async fn prune(&mut self, plan: &Plan, member: &Member, fate: Fate) -> Result<Option<Fate>, ObjectError> {
        let id = member.id();
        if fate != Fate::Tombstoned && (member.is_create_only() || !self.objects.is_ours(member).await?) {
            return Ok(None);
        }
        let (reason, next) = match reason_to_stay(member, self.spec) {
            // Lifting the override must not be what deletes it.
            Some(reason) if self.spec.is_unmanaged(id) => (reason, Fate::Dropped),
            Some(reason) if fate != Fate::Tombstoned => (reason, fate),
            _ if !plan.payload().skipped.is_empty() => {
                ("nothing is pruned while a file of the payload is skipped", fate)
            }
            _ if fate == Fate::Dropped => ("it is pruned when the next upgrade completes", fate),
            _ if self.memo.in_use.contains(id) && !self.objects.applier.is_poll_due() => (why_in_use(id), fate),
            _ => match self.remove(member, fate).await? {
                Some(next) if next == fate => (why_in_use(id), fate),
                next => return Ok(next),
            },
        };
        self.notices.push(stays(id, reason));
        Ok(Some(next))
    }

    async fn remove(&mut self, member: &Member, fate: Fate) -> Result<Option<Fate>, ObjectError> {
        let id = member.id();
        self.memo.in_use.remove(id);
        // A tombstone also stands for objects from before there was an inventory.
        match self.objects.remove(member, fate == Fate::Tombstoned).await? {
            Removal::Done => Ok(None),
            Removal::InUse => {
                self.memo.in_use.insert(id.clone());
                Ok(Some(fate))
            }
            Removal::Deleting => {
                tracing::info!(object = %id, "deleted, as the release no longer ships it");
                self.follow_deletion(member).await
            }
        }
    }

    async fn follow_deletion(&mut self, member: &Member) -> Result<Option<Fate>, ObjectError> {
        if !self.objects.is_deleting(member).await? {
            return Ok(None);
        }
        self.again_in(LOOK_AGAIN);
        Ok(Some(Fate::Deleting))
    }
}
