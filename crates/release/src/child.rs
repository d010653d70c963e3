//! What is remembered of a live child.

use std::sync::Arc;

use opwright_cluster::{Name, Summarizer};
use opwright_manifest::{Fingerprint, Health, ObjectId, health, items, managed, text};
use serde_json::Value as Json;

use crate::owner::{self, MANAGED_BY, OPERATOR_LABEL, OWNER_LABEL, Owner, RELEASE_NAME, RELEASE_NAMESPACE, SHARED};
use crate::plan::{deletes_claims, runs_to_completion};
use crate::releases::Wakers;

/// Says for which run of its event a hook was created.
pub(crate) const HOOK_RUN: &str = "opwright.dev/hook-run";
/// A hook's release, as `namespace/name`. Helm's own annotations would let a release adopt it as an ordinary object.
pub(crate) const HOOK_OF: &str = "opwright.dev/hook-of";
const RENEW_AFTER: &str = "opwright.dev/renew-after-seconds";

#[derive(Debug, PartialEq)]
pub(crate) struct Child {
    pub uid: Box<str>,
    /// The UID in our label.
    owner: Option<Box<str>>,
    // Marks that are only ever compared are held as fingerprints.
    operator: Option<Fingerprint>,
    release: Option<Fingerprint>,
    controller: Option<Fingerprint>,
    namespace: Fingerprint,
    /// Of the UID in each owner reference.
    owners: Box<[Fingerprint]>,
    pub managed_by: Option<Fingerprint>,
    pub fields: Fingerprint,
    /// The UID and the fields of each resource that shares or borrows it.
    pub sharers: Box<[(Box<str>, Fingerprint)]>,
    pub is_shared: bool,
    pub has_foreign_keys: bool,
    pub needs_folding: bool,
    pub rival: Option<Box<str>>,
    pub replicas: Option<i64>,
    pub scaled_by: Option<Box<str>>,
    pub health: Health,
    /// The Unix time at which it asks to be made anew.
    pub renew_at: Option<i64>,
    /// For a Job or Pod.
    pub outcome: Option<Outcome>,
    pub is_running_job: bool,
    /// Deleting it would delete claims.
    pub deletes_claims: bool,
    /// It is a claim that has never had a volume.
    pub is_unbound: bool,
    /// Its spec is no longer the one that it was created with.
    pub has_changed: bool,
    pub is_deleting: bool,
    pub is_kept: bool,
    pub hook: Option<Box<HookRun>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HookRun {
    pub tag: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    /// No container of it is at work.
    Pending,
    /// A Job has pods, none of them ready. Only they can tell whether they are at work.
    Active,
    Running,
    Succeeded,
    Failed(String),
}

impl Child {
    pub fn of(object: &Json) -> Self {
        let metadata = &object["metadata"];
        let annotations = &metadata["annotations"];
        let release = annotations[RELEASE_NAME].as_str().map(|name| (text(&annotations[RELEASE_NAMESPACE]), name));
        let release = release.or_else(|| text(&annotations[HOOK_OF]).split_once('/'));
        let hook = || Box::new(HookRun { tag: text(&annotations[HOOK_RUN]).to_owned(), outcome: outcome(object) });
        let ended = runs_to_completion(&ObjectId::of(object)).then(|| outcome(object));
        let owners = items(&metadata["ownerReferences"]).iter();
        Self {
            namespace: Fingerprint::of(text(&metadata["namespace"])),
            owners: owners.map(|owner| Fingerprint::of(text(&owner["uid"]))).collect(),
            deletes_claims: deletes_claims(object),
            is_unbound: object["kind"] == "PersistentVolumeClaim" && object["spec"]["volumeName"].is_null(),
            uid: text(&metadata["uid"]).into(),
            owner: metadata["labels"][OWNER_LABEL].as_str().map(Into::into),
            operator: metadata["labels"][OPERATOR_LABEL].as_str().map(Fingerprint::of),
            release: release.as_ref().map(Fingerprint::of),
            controller: owner::controller_of(object).map(|controller| Fingerprint::of(text(&controller["uid"]))),
            managed_by: metadata["labels"][MANAGED_BY].as_str().map(Fingerprint::of),
            fields: managed::owned_fields(object),
            sharers: managed::sharers(object).map(|(uid, fields)| (uid.into(), fields)).collect(),
            is_shared: annotations[SHARED].is_string(),
            has_foreign_keys: managed::foreign_keys(object).next().is_some(),
            needs_folding: managed::needs_folding(object),
            rival: managed::latest_rival(object).map(Into::into),
            replicas: object["spec"]["replicas"].as_i64(),
            scaled_by: managed::scaled_by(object).map(Into::into),
            health: health(object),
            has_changed: metadata["generation"].as_i64().is_some_and(|generation| generation > 1),
            renew_at: renewal_time(metadata),
            is_running_job: object["kind"] == "Job"
                && object["spec"]["suspend"] != true
                && ended.as_ref().is_some_and(|outcome| !outcome.is_final()),
            outcome: ended,
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_kept: owner::is_kept(object),
            hook: annotations["helm.sh/hook"].is_string().then(hook),
        }
    }

    /// The fields that the owner has as one of the object's sharers, if it is one.
    pub fn share_of(&self, owner: &Owner) -> Option<Fingerprint> {
        self.sharers.iter().find(|(uid, _)| **uid == owner.uid).map(|(_, fields)| *fields)
    }

    pub fn fields_of(&self, owner: &Owner) -> Fingerprint {
        self.share_of(owner).unwrap_or(self.fields)
    }

    pub fn is_labelled(&self) -> bool {
        self.owner.is_some()
    }

    pub fn is_labelled_for(&self, owner: &Owner) -> bool {
        self.owner.as_deref() == Some(&owner.uid)
    }

    pub fn is_of_other_operator(&self, owner: &Owner) -> bool {
        self.operator.is_some_and(|operator| operator != Fingerprint::of(&owner.operator))
    }

    pub fn refers_to(&self, owner: &Owner) -> bool {
        self.owners.contains(&Fingerprint::of(&owner.uid))
    }

    fn claim(&self, owner: &Owner, release: &Name) -> Claim {
        let is_owner = |uid: Fingerprint| uid == Fingerprint::of(&owner.uid);
        let names_release = self.release.map(|named| named == Fingerprint::of(&(&release.namespace, &release.name)));
        match names_release {
            // Helm's annotations are how people hand an object from one release to another.
            Some(false) => Claim::Theirs,
            _ if self.is_labelled_for(owner) || self.controller.is_some_and(is_owner) => Claim::Ours,
            Some(true) if !self.is_of_other_operator(owner) => Claim::Ours,
            None if self.owner.is_none() && self.controller.is_none() => Claim::Unmarked,
            _ => Claim::Theirs,
        }
    }
}

impl Outcome {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

/// A release, as far as the marks on objects can name it.
#[derive(Clone)]
pub(crate) struct Claimant {
    pub owner: Owner,
    pub release: Name,
    pub restored_from: Option<String>,
}

impl Claimant {
    /// Whose the object is by its marks.
    pub fn claim(&self, live: &Child) -> Claim {
        let is_restored_copy = |from: &String| {
            live.namespace == Fingerprint::of(&self.release.namespace)
                && live.claim(&self.owner, &Name::new(from, &self.release.name)) == Claim::Ours
        };
        match live.claim(&self.owner, &self.release) {
            Claim::Theirs if self.restored_from.as_ref().is_some_and(is_restored_copy) => Claim::Ours,
            claim => claim,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Ours,
    Theirs,
    Unmarked,
}

fn renewal_time(metadata: &Json) -> Option<i64> {
    let seconds: std::num::NonZeroU32 = metadata["annotations"][RENEW_AFTER].as_str()?.parse().ok()?;
    let created: jiff::Timestamp = text(&metadata["creationTimestamp"]).parse().ok()?;
    Some(created.as_second() + i64::from(seconds.get()))
}

pub(crate) fn outcome(hook: &Json) -> Outcome {
    let status = &hook["status"];
    let condition = |kind| items(&status["conditions"]).iter().find(|c| c["type"] == kind && c["status"] == "True");
    let cause = |of: &Json| [text(&of["reason"]), text(&of["message"])].join(": ").trim_matches([':', ' ']).to_owned();
    match (text(&hook["kind"]), text(&status["phase"])) {
        ("Job", _) if condition("Complete").is_some() => Outcome::Succeeded,
        ("Job", _) => match condition("Failed") {
            Some(failed) => Outcome::Failed(cause(failed)),
            None if status["ready"].as_i64().unwrap_or(0) > 0 => Outcome::Running,
            None if status["active"].as_i64().unwrap_or(0) > 0 => Outcome::Active,
            None => Outcome::Pending,
        },
        ("Pod", "Failed") => Outcome::Failed(cause(status)),
        ("Pod", "Succeeded") => Outcome::Succeeded,
        ("Pod", _) if is_at_work(status) => Outcome::Running,
        ("Pod", _) => Outcome::Pending,
        _ => Outcome::Succeeded,
    }
}

/// A pod is `Pending` while its init containers run, and `Running` while its containers only wait to crash again.
fn is_at_work(status: &Json) -> bool {
    let containers =
        || ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| items(&status[list]));
    let is_crashing = containers().any(|container| container["state"]["waiting"]["reason"] == "CrashLoopBackOff");
    containers().any(|container| container["state"]["running"].is_object())
        || (status["phase"] == "Running" && !is_crashing)
}

pub(crate) struct Children(pub Arc<Wakers>);

impl Summarizer for Children {
    type Summary = Child;

    fn summarize(&self, object: &Json) -> Child {
        Child::of(object)
    }

    fn changed(&self, name: &Name, child: &Child) {
        let owner = child.owner.as_deref().unwrap_or_default();
        if let Some(run) = &child.hook {
            self.0.saw_hook(owner, run);
        } else if let Some(outcome) = &child.outcome {
            self.0.saw_job(owner, name, outcome);
        }
        self.0.wake(owner);
        child.sharers.iter().for_each(|(sharer, _)| self.0.wake(sharer));
    }
}
