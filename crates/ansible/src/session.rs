//! One run as the proxy sees it: whom it acts for, and what it has done so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use opwright_apply::Owner;
use opwright_cluster::{Client, Detail, Error, Name, Resource, lock};
use opwright_manifest::{ObjectId, PodOverrides, Secrets, Shape, items};
use opwright_watches::Reach;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cascade::unless_forbidden;
use crate::children::{Children, State, Usage};
use crate::finished::is_job;
use crate::reconcile::Kind;
use crate::removal::set_references;
use crate::shaping::{self, Memory};
use crate::{marks, record};

pub(crate) struct Session {
    pub kind: Arc<Kind>,
    pub owner: Owner,
    pub overrides: PodOverrides,
    pub is_finalizing: bool,
    /// The owner reference to the resource's anchor, if it has one.
    pub anchor: Option<Json>,
    pub findings: Mutex<Findings>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub children: Children,
    /// The digest of the policies that each namespace had when pods were first written there.
    pub policies: BTreeMap<String, String>,
    /// Values to keep out of logs and the status.
    pub secrets: Secrets,
    pub notices: BTreeSet<String>,
    /// The last task that failed and was not to be ignored. A `rescue` may yet have handled it.
    pub failed_task: Option<String>,
    pub totals: Option<Totals>,
    pub requeue: Option<Duration>,
    /// The role writes a `Ready` condition of its own.
    pub sets_ready: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub ok: u64,
    pub changed: u64,
    pub skipped: u64,
    pub failures: u64,
}

pub(crate) fn refusal(code: u16, message: impl ToString) -> Error {
    Error::refused(code, message.to_string())
}

impl Session {
    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        lock(&self.findings)
    }

    pub fn client(&self) -> &Client {
        &self.kind.served.host.client
    }

    /// `namespace` is empty for what is in none, or in all.
    pub fn check_reach(&self, namespace: &str) -> Result<(), Error> {
        let own = &self.owner.id.namespace;
        let home = if own.is_empty() { &self.kind.served.host.namespace } else { own };
        if self.kind.watch.reach == Reach::Namespace && namespace != home {
            return Err(refusal(403, format!("the watch says `reach: namespace`, which confines a run to {home}")));
        }
        Ok(())
    }

    /// Records a child that the garbage collector will not find, before it exists.
    pub async fn announce(&self, id: &ObjectId) -> Result<(), Error> {
        if self.is_finalizing || id.name.is_empty() || !record::is_ours_to_delete(id, &self.owner) {
            return Ok(());
        }
        self.findings().children.own.entry(id.clone()).or_default();
        self.ensure_witness().await?;
        // A role's own rights may not include this one. The end of the run reports it.
        unless_forbidden(self.kind.record(&self.owner, |record| _ = record.children.insert(id.clone())).await)
    }

    /// Without the witness, the resource's deletion goes by its children.
    async fn ensure_witness(&self) -> Result<(), Error> {
        let made = self.kind.helpers(Name::from(&self.owner.id), &self.owner.uid).ensure_witness().await;
        made.or_else(|error| if error.is_transient() && !error.is_conflict() { Err(error) } else { Ok(()) })
    }

    /// The object anew, if its owner references had to change.
    async fn correct_references(&self, resource: &Resource, object: &Json, usage: Usage) -> Option<Json> {
        let (owner, anchor) = (&self.owner, self.anchor.as_ref());
        let shared = marks::shared_references(object, owner, anchor).filter(|_| usage == Usage::Written);
        let references = shared.or_else(|| marks::corrected_references(object, owner, anchor))?;
        let corrected = set_references(self.client(), resource, object, references).await;
        let told = |error| format!("cannot change the owner references of {}: {error}", ObjectId::of(object));
        corrected.map_err(|error| self.findings().notices.insert(told(error))).ok()
    }

    /// Takes note of an object as the API server has it, and returns it anew if its marks had to change.
    pub async fn saw(&self, resource: &Arc<Resource>, object: &Json, usage: Usage) -> Option<Json> {
        let id = ObjectId::of(object);
        let marked = if self.is_finalizing { None } else { self.correct_references(resource, object, usage).await };
        let object = marked.as_ref().unwrap_or(object);
        if !marks::is_owned(object, &self.owner) || !marks::can_be_owned(&id.kind) {
            self.findings().children.own.remove(&id);
            self.borrow(resource, object, id).await;
            return marked;
        }
        let ending = is_job(&id).then(|| self.kind.shared.endings.follow(object));
        // ansible-operator made it, or the role has given it an owner reference itself.
        let mut labelled = None;
        // Two owners would take the label from each other without end.
        if !marks::is_labelled_for(object, &self.owner) && !marks::is_labelled_for_an_owner(object) {
            let mut patch = json!({"metadata": {"uid": object["metadata"]["uid"]}});
            self.owner.label(&mut patch, &id);
            labelled = self.client().merge(&resource.path(&(&id).into()), &patch, Detail::Full).await.ok();
        }
        let object = labelled.as_ref().unwrap_or(object);
        let watch = &self.kind.watch;
        let mut cache = None;
        if marks::is_labelled_for(object, &self.owner)
            && !watch.blacklist.contains(&(id.group.clone(), id.kind.clone()))
        {
            let (watched, filled) = self.kind.children.of(resource, &id.namespace, Detail::Full).await;
            if let Some(error) = filled.err().filter(|_| watch.watch_dependent_resources) {
                self.findings().notices.insert(format!("changes to {} objects go unseen: {error}", id.kind));
            }
            watched.wrote(object);
            cache = Some(watched);
        }
        let mut findings = self.findings();
        let child = findings.children.own.entry(id).or_default();
        child.cache = cache;
        child.triggers = watch.watch_dependent_resources
            && (resource.namespaced || watch.watch_cluster_scoped || self.owner.id.namespace.is_empty());
        // A later read must not hide what somebody else has done since the role's write.
        if usage == Usage::Written || child.left.is_none() && child.usage != Usage::Deleted {
            child.left = Some(State::of(object));
        }
        child.usage = if usage == Usage::Written { usage } else { child.usage.max(usage) };
        child.ending = ending.filter(|_| child.usage != Usage::Deleted);
        labelled.or(marked)
    }

    async fn borrow(&self, resource: &Arc<Resource>, object: &Json, id: ObjectId) {
        let served = &self.kind.served;
        if marks::is_annotated(object)
            && self.kind.watch.watch_dependent_resources
            && !self.findings().children.borrowed.contains_key(&id)
        {
            let waker = served.waker(&(&self.owner.id).into());
            let watch = served.host.informers.changes.subscribe(resource, (&id).into(), waker).await;
            self.findings().children.borrowed.insert(id, (resource.clone(), watch));
        }
    }

    /// The role has changed children in a way whose result it was not shown. An empty name stands for any.
    pub fn lost_sight(&self, resource: &Resource, name: &Name, usage: Usage) {
        for (id, child) in &mut self.findings().children.own {
            let is_named = name.name.is_empty() || name.name == id.name;
            if id.is(&resource.group, &resource.kind) && id.namespace == name.namespace && is_named {
                (child.left, child.usage) = (None, child.usage.max(usage));
                child.ending.take_if(|_| usage == Usage::Deleted);
            }
        }
    }

    /// Gives `wanted`, which is what a write would make of `live`, the pod overrides and the policies.
    pub async fn shape(&self, wanted: &mut Json, live: Option<&Json>, mut memory: Memory) -> Result<(), Error> {
        let id = ObjectId::of(wanted);
        let governing = self.kind.governing(&id.namespace).await.map_err(|cause| refusal(503, cause))?;
        let digest = self.kind.digest_of(governing);
        self.findings().policies.entry(id.namespace.clone()).or_insert(digest);
        let is_foreign = live.is_some_and(|live| {
            let is_stray = marks::has_no_owner(live) && id.namespace == self.owner.id.namespace;
            !marks::is_owned(live, &self.owner) && !is_stray
        });
        let mut overrides = self.overrides.clone();
        if is_foreign {
            (overrides, memory) = (PodOverrides::default(), Memory::Needless);
        }
        let make = |governing| Shape::new(overrides.clone(), self.kind.watch.pod_paths.clone(), governing);
        let shape = self.kind.served.host.policies.shape(&[id.namespace.clone()].into(), make).await;
        let shape = shape.map_err(|cause| refusal(503, cause))?;
        let notices = shaping::reshape(wanted, live, &shape, memory).map_err(|error| refusal(403, error))?;
        // Whether an override selects anything cannot be told from one object.
        let notices = notices.into_iter().filter(|notice| notice.contains(&id.name) && notice.contains(&id.kind));
        self.findings().notices.extend(notices);
        Ok(())
    }

    /// Looks at the children that the run did not leave in a known state, and shapes those that it did not write.
    pub async fn tidy(&self, has_succeeded: bool) -> Result<(), Error> {
        let pod_paths = &self.kind.watch.pod_paths;
        let has_pods = |id: &ObjectId| pod_paths.kind_has_pods(&id.group, &id.kind) && !shaping::is_fixed(id);
        let due: Vec<_> = (self.findings().children.own.iter())
            .filter(|(id, child)| child.left.is_none() || (has_pods(id) && child.usage != Usage::Written))
            .map(|(id, child)| (id.clone(), child.usage))
            .collect();
        let catalog = self.kind.served.host.discovery.catalog();
        for (id, usage) in due {
            let Some(resource) = catalog.preferred(&id.group, &id.kind) else { continue };
            let live = match self.client().get(resource, &(&id).into(), Detail::Full).await {
                Err(error) if error.is_forbidden() => continue,
                live => live?,
            };
            let is_leaving = |live: &Json| usage == Usage::Deleted && live["metadata"]["deletionTimestamp"].is_string();
            let Some(live) = live.filter(|live| !is_leaving(live)) else {
                let children = &mut self.findings().children.own;
                // A finished Job is remembered until a whole run has had no use for it.
                let is_finished = children.get(&id).is_some_and(|child| child.ending().is_some());
                if !is_finished || (has_succeeded && usage == Usage::Unused) {
                    children.remove(&id);
                }
                continue;
            };
            if let Some(child) = self.findings().children.own.get_mut(&id).filter(|_| usage == Usage::Deleted) {
                child.usage = Usage::Unused;
            }
            let live = self.saw(resource, &live, Usage::Unused).await.unwrap_or(live);
            // Fields that we took from an applier would make its next apply conflict.
            let is_applied =
                items(&live["metadata"]["managedFields"]).iter().any(|entry| entry["operation"] == "Apply");
            if has_pods(&id) && !is_applied && marks::is_owned(&live, &self.owner) {
                self.shape_in_place(resource, &live).await?;
            }
        }
        // An earlier operator may have made them, and then none was announced.
        let has_far_children = self.findings().children.own.keys().any(|id| record::is_ours_to_delete(id, &self.owner));
        if has_far_children { self.ensure_witness().await } else { Ok(()) }
    }

    async fn shape_in_place(&self, resource: &Arc<Resource>, live: &Json) -> Result<(), Error> {
        let mut wanted = live.clone();
        self.shape(&mut wanted, Some(live), Memory::Noted).await?;
        if wanted != *live {
            let mut patch = opwright_manifest::difference(live, &wanted);
            patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let written = self.client().merge(&resource.path(&Name::of(live)), &patch, Detail::Full).await?;
            self.saw(resource, &written, Usage::Written).await;
        }
        Ok(())
    }
}
