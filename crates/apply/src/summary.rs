//! What is remembered of a live object.

use std::ops::Deref;
use std::sync::Arc;

use opwright_cluster::{Interner, Name, Summarizer, Uid};
use opwright_manifest::{Fingerprint, Health, ObjectId, health, is_unreported, items, managed, text};
use serde_json::Value as Json;

use crate::owner::{self, SHARED};
use crate::runs::Launch;
use crate::{
    Directives, HOOK_OF, HOOK_RUN, MANAGED_BY, Marks, OPERATOR_LABEL, Owner, RELEASE_NAME, RELEASE_NAMESPACE, RunState,
    Wakers, deletes_claims, runs_to_completion,
};

const RENEW_AFTER: &str = "opwright.dev/renew-after-seconds";
/// Where workloads have the spec of their pods, and where a field set has the name of its service account.
pub(crate) const POD_SPECS: [(&str, &str); 2] = [
    ("/spec/template/spec", "/f:spec/f:template/f:spec/f:serviceAccountName"),
    ("/spec/jobTemplate/spec/template/spec", "/f:spec/f:jobTemplate/f:spec/f:template/f:spec/f:serviceAccountName"),
];

/// All that decisions need of a live object. A watch wakes the owner only when this changes.
///
/// There is one for every child, so all but two facts are shared with the objects that agree on them.
#[derive(Debug, PartialEq)]
pub struct Summary {
    /// Tells it from an earlier object of the same name.
    pub uid: Uid,
    /// The fields that we own.
    pub(crate) fields: Fingerprint,
    pub(crate) claims: Arc<Claims>,
    facts: Arc<Facts>,
}

static CLAIMS: Interner<Claims> = Interner::new();
static FACTS: Interner<Facts> = Interner::new();

/// Whose an object is, on which the children of one owner agree. What is only ever compared is held as a fingerprint.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claims {
    /// The owner that its labels name.
    owner: Option<Box<str>>,
    operator: Option<Fingerprint>,
    pub set: Option<Fingerprint>,
    pub controller: Option<Fingerprint>,
    pub namespace: Fingerprint,
    /// The UID in each owner reference.
    owners: Box<[Fingerprint]>,
}

/// How an object stands, on which the like children of different owners mostly agree.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    /// Its health by the usual rules.
    pub health: Health,
    /// How far it has got, if it is a Job or Pod.
    pub run: Option<RunState>,
    /// Its run, if it is a hook.
    pub hook: Option<Box<HookRun>>,
    /// Which run it is, if it is a Job with a rule for that.
    pub(crate) launch: Option<Box<Launch>>,
    /// It is of a custom kind, and its status says nothing of its present spec.
    pub(crate) is_unreported: bool,
    /// It is a Job that has not ended and is not suspended.
    pub is_running_job: bool,
    /// Deleting it would delete claims.
    pub deletes_claims: bool,
    /// Its spec is no longer the one that it was created with.
    pub has_changed: bool,
    /// It has a deletion timestamp.
    pub is_deleting: bool,
    /// It asks never to be deleted.
    pub is_kept: bool,
    pub(crate) directives: Directives,
    pub(crate) managed_by: Option<Fingerprint>,
    /// The UID and the fields of each resource that shares or borrows it.
    pub(crate) sharers: Box<[(Box<str>, Fingerprint)]>,
    pub(crate) is_shared: bool,
    pub(crate) has_foreign_keys: bool,
    pub(crate) needs_folding: bool,
    /// We have named the service account of its pods.
    pub(crate) sets_service_account: bool,
    /// The manager other than us that wrote last.
    pub(crate) rival: Option<Box<str>>,
    pub(crate) replicas: Option<i64>,
    pub(crate) scaled_by: Option<Box<str>>,
    /// The Unix time at which it asks to be made anew.
    pub(crate) renew_at: Option<i64>,
    /// It is a claim that has never had a volume.
    pub(crate) is_unbound: bool,
}

impl Deref for Summary {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.facts
    }
}

/// One run of a hook.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HookRun {
    /// The value of [`HOOK_RUN`].
    pub tag: String,
    /// Any kind but a Job or Pod has succeeded by existing.
    pub state: RunState,
}

impl Claims {
    fn under(marks: Marks, object: &Json) -> Self {
        let metadata = &object["metadata"];
        let annotations = &metadata["annotations"];
        let set = annotations[RELEASE_NAME].as_str().map(|name| (text(&annotations[RELEASE_NAMESPACE]), name));
        let set = set.or_else(|| text(&annotations[HOOK_OF]).split_once('/'));
        let claims = Self {
            owner: marks.owner_of(object),
            operator: metadata["labels"][OPERATOR_LABEL].as_str().map(Fingerprint::of),
            set: set.as_ref().map(Fingerprint::of),
            controller: owner::controller_of(object).map(|controller| Fingerprint::of(text(&controller["uid"]))),
            namespace: Fingerprint::of(text(&metadata["namespace"])),
            owners: items(&metadata["ownerReferences"]).iter().map(|by| Fingerprint::of(text(&by["uid"]))).collect(),
        };
        // For a Kustomization only its own labels count.
        if marks == Marks::Own { claims } else { Self { operator: None, set: None, controller: None, ..claims } }
    }
}

impl Facts {
    fn under(marks: Marks, object: &Json) -> Self {
        let (manager, metadata, is_own) = (marks.manager(), &object["metadata"], marks == Marks::Own);
        let annotations = &metadata["annotations"];
        let directives = if is_own { Directives::default() } else { Directives::of(object) };
        let hook = || Box::new(HookRun { tag: text(&annotations[HOOK_RUN]).to_owned(), state: RunState::of(object) });
        let ended = runs_to_completion(&ObjectId::of(object)).then(|| RunState::of(object));
        Self {
            deletes_claims: deletes_claims(object),
            is_unbound: object["kind"] == "PersistentVolumeClaim" && object["spec"]["volumeName"].is_null(),
            directives,
            managed_by: metadata["labels"][MANAGED_BY].as_str().map(Fingerprint::of),
            sharers: managed::sharers(object).map(|(uid, fields)| (uid.into(), fields)).collect(),
            is_shared: annotations[SHARED].is_string(),
            has_foreign_keys: managed::foreign_keys(object).next().is_some(),
            needs_folding: managed::needs_folding(object, manager) && !directives.is_merged,
            sets_service_account: POD_SPECS.iter().any(|(_, account)| managed::is_set_by_us(object, manager, account)),
            rival: managed::latest_rival(object, manager).map(Into::into),
            replicas: object["spec"]["replicas"].as_i64(),
            scaled_by: managed::scaled_by(object, manager).map(Into::into),
            health: health(object),
            has_changed: metadata["generation"].as_i64().is_some_and(|generation| generation > 1),
            renew_at: renewal_time(object).filter(|_| is_own),
            is_running_job: object["kind"] == "Job"
                && object["spec"]["suspend"] != true
                && ended.as_ref().is_some_and(|run| !run.is_final()),
            launch: ended.as_ref().and_then(|_| Launch::of(object)),
            is_unreported: is_unreported(object),
            run: ended,
            is_deleting: metadata["deletionTimestamp"].is_string(),
            is_kept: owner::is_kept(object) || directives.is_kept,
            hook: (is_own && annotations["helm.sh/hook"].is_string()).then(hook),
        }
    }
}

impl Summary {
    /// Of a kind without health, the metadata is enough.
    pub fn of(object: &Json) -> Self {
        Self::under(Marks::Own, object)
    }

    pub(crate) fn under(marks: Marks, object: &Json) -> Self {
        Self {
            uid: text(&object["metadata"]["uid"]).into(),
            fields: managed::owned_fields(object, marks.manager()),
            claims: CLAIMS.intern(Claims::under(marks, object)),
            facts: FACTS.intern(Facts::under(marks, object)),
        }
    }

    /// The fields that the owner has as one of the object's sharers, if it is one.
    pub(crate) fn share_of(&self, owner: &Owner) -> Option<Fingerprint> {
        self.sharers.iter().find(|(uid, _)| **uid == owner.uid).map(|(_, fields)| *fields)
    }

    pub(crate) fn fields_of(&self, owner: &Owner) -> Fingerprint {
        self.share_of(owner).unwrap_or(self.fields)
    }

    /// Whether deleting it would lose data that its kind does not suggest: a StatefulSet's claims, or what others have put
    /// into a Kustomization's Secret.
    pub(crate) fn hides_data(&self, id: &ObjectId) -> bool {
        self.deletes_claims || (id.is("", "Secret") && (self.directives.is_created_only || self.directives.is_merged))
    }

    /// The owner that its labels name, and those that share it.
    pub(crate) fn owners(&self) -> impl Iterator<Item = &str> {
        self.claims.owner.as_deref().into_iter().chain(self.sharers.iter().map(|(sharer, _)| &**sharer))
    }

    /// Whether it has our label for any owner.
    pub fn is_labelled(&self) -> bool {
        self.claims.owner.is_some()
    }

    /// Whether it has our label for this owner.
    pub fn is_labelled_for(&self, owner: &Owner) -> bool {
        self.claims.owner.as_deref() == Some(&owner.uid)
    }

    pub(crate) fn is_of_other_operator(&self, owner: &Owner) -> bool {
        self.claims.operator.is_some_and(|operator| operator != Fingerprint::of(&owner.operator))
    }

    /// Whether it has an owner reference to the owner.
    pub fn refers_to(&self, owner: &Owner) -> bool {
        self.claims.owners.contains(&Fingerprint::of(&owner.uid))
    }

    /// Whether we have written it for this owner. Controllers copy labels to objects of their own, but not our manager.
    pub fn was_written_for(&self, owner: &Owner) -> bool {
        (self.is_labelled_for(owner) && !self.fields.is_unknown()) || self.share_of(owner).is_some()
    }
}

/// The Unix time at which a Secret asks to be made anew.
pub(crate) fn renewal_time(object: &Json) -> Option<i64> {
    let metadata = &object["metadata"];
    let seconds: std::num::NonZeroU32 = metadata["annotations"][RENEW_AFTER].as_str()?.parse().ok()?;
    let created: jiff::Timestamp = text(&metadata["creationTimestamp"]).parse().ok()?;
    Some(created.as_second() + i64::from(seconds.get()))
}

pub(crate) struct Summaries(pub Arc<Wakers>, pub Marks);

impl Summarizer for Summaries {
    type Summary = Summary;

    fn summarize(&self, object: &Json) -> Summary {
        Summary::under(self.1, object)
    }

    fn changed(&self, name: &Name, live: &Summary) {
        let owner = live.claims.owner.as_deref().unwrap_or_default();
        if let Some(run) = &live.hook {
            self.0.saw_hook(owner, run);
        } else if let Some(run) = &live.run {
            self.0.saw_job(owner, name, run);
        }
        live.owners().for_each(|owner| self.0.wake(owner));
    }
}
