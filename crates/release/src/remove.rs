//! The one gate of deletion: it reads the object afresh, checks whose it is, and knows what holds data.

use std::collections::BTreeSet;

use opwright_cluster::{Detail, Propagation, Query, Scope};
use opwright_manifest::{ObjectId, items};
use serde_json::json;

use crate::child::Child;
use crate::observe::detail_for;
use crate::state::{Entry, Retention, State};
use crate::{Access, Change, Error, Front, OPERATOR_LABEL, OWNER_LABEL, PRUNE_DATA, Pass};

/// Enough instances of a CRD to tell whether any is staying.
const INSTANCES_TO_SEE: usize = 250;

/// What a removal may do to an object that holds data.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Data {
    Keep,
    /// As `Keep`, but a claim that never got a volume may go, so that a corrected one can take its place.
    KeepIfBound,
    Delete,
}

/// Kinds whose deletion loses data, which no consent to re-create covers.
pub fn holds_data(id: &ObjectId) -> bool {
    id.is_crd() || ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| id.is("", kind))
}

impl Data {
    /// A CRD is judged by its instances instead.
    pub fn spares(self, entry: &Entry, live: &Child) -> bool {
        let holds_data = (entry.holds_data() && !entry.id.is_crd()) || live.deletes_claims;
        holds_data && (self == Self::Keep || (self == Self::KeepIfBound && !live.is_unbound))
    }
}

impl Entry {
    pub fn retention_notice(&self) -> Option<String> {
        let how = match self.retained? {
            Retention::UntilConsent => format!("annotate the resource with {PRUNE_DATA}=true"),
            Retention::UntilNewConsent => format!("remove the annotation {PRUNE_DATA} and set it again"),
        };
        Some(format!("{} has left the chart, but stays, as it holds data; to delete it, {how}", self.id))
    }
}

impl<F: Front> Pass<'_, F> {
    /// Deletes the objects that earlier revisions had and this one has not.
    pub(crate) async fn prune(&mut self, state: &mut State) -> Result<(), Error> {
        for index in (0..state.stale.len()).rev() {
            let entry = &state.stale[index];
            let (data, is_guarded) = (self.consent_for(entry, state.is_automatic), state.guarded.contains(&entry.id));
            let is_settled = is_guarded || (entry.retained.is_some() && data == Data::Keep);
            let removal = match is_settled && self.find(&entry.id).await?.is_some_and(|live| self.is_ours(entry, &live))
            {
                true => Removal::InUse,
                false => Box::pin(self.remove(entry, if is_guarded { Data::Keep } else { data })).await?,
            };
            match removal {
                Removal::InUse if !entry.id.is_crd() || is_guarded => {
                    state.stale[index].retained = self.retained(entry).retained.filter(|_| !is_guarded);
                    continue;
                }
                Removal::InUse => {
                    state.notices.push(format!("{} has left the chart, but stays: it has instances", entry.id))
                }
                Removal::Deleting => self.report.changes.push(Change::Pruned(entry.id.clone())),
                Removal::Done => {}
            }
            state.stale.remove(index);
        }
        Ok(())
    }

    /// The entry of an object that the gate has spared.
    pub(crate) fn retained(&self, entry: &Entry) -> Entry {
        let retention =
            if self.target.options.prunes_data { Retention::UntilNewConsent } else { Retention::UntilConsent };
        Entry { retained: Some(retention), ..entry.clone() }
    }

    /// Only a person's change deletes data: an edit made with consent, or consent given to what has been retained.
    pub(crate) fn consent_for(&self, entry: &Entry, is_automatic: bool) -> Data {
        let is_meant = entry.retained.map_or(!is_automatic, |retention| retention == Retention::UntilConsent);
        if self.target.options.prunes_data && is_meant { Data::Delete } else { Data::Keep }
    }

    pub(crate) async fn remove(&mut self, entry: &Entry, data: Data) -> Result<Removal, Error> {
        let id = &entry.id;
        self.releases.wakers.forget_job(&self.target.owner.uid, &id.into());
        if entry.keep {
            return Ok(Removal::Done);
        }
        let Some(live) = self.read(id).await? else { return Ok(Removal::Done) };
        let is_ours_to_delete = match live.share_of(&self.target.owner) {
            Some(_) => !self.withdraw(id).await?,
            None => self.is_ours(entry, &live),
        };
        if !is_ours_to_delete || live.is_kept {
            return self.disown(id, &live).await.map(|_| Removal::Done);
        }
        if !live.is_deleting && (data.spares(entry, &live) || (id.is_crd() && self.has_instances(id, &[]).await?)) {
            return self.disown(id, &live).await.map(|_| Removal::InUse);
        }
        if !live.is_deleting {
            self.delete(id, &live).await?;
        }
        Ok(Removal::Deleting)
    }

    /// `live` must have been read just now.
    pub(crate) async fn delete(&mut self, id: &ObjectId, live: &Child) -> Result<(), Error> {
        let Some(resource) = self.resource_of(id) else { return Ok(()) };
        self.polled.remove(id);
        let terms = self.target.supervision.as_ref().filter(|_| self.step == crate::Step::Uninstall);
        let propagation = terms.map_or(Propagation::Background, |terms| terms.propagation);
        self.client().delete_with(&resource, &id.into(), &live.uid, propagation).await.map_err(Error::of("delete", id))
    }

    /// Deletes an object so that its repair makes it anew, if it is still the one that was seen and still ours.
    pub(crate) async fn delete_to_recreate(&mut self, entry: &Entry, seen: &Child) -> Result<(), Error> {
        match self.read(&entry.id).await? {
            Some(live) if live.uid == seen.uid && self.is_ours(entry, &live) => self.delete(&entry.id, &live).await,
            _ => Ok(()),
        }
    }

    /// Takes our owner reference off an object that is to stay, as the garbage collector would not know. Returns the
    /// object if that changed it.
    pub(crate) async fn disown(&mut self, id: &ObjectId, seen: &Child) -> Result<Option<Child>, Error> {
        let owner = &self.target.owner;
        let Some(resource) = self.resource_of(id).filter(|_| seen.refers_to(owner)) else { return Ok(None) };
        let live = self.client().get(&resource, &id.into(), Detail::Metadata).await.map_err(Error::of("read", id))?;
        let Some(metadata) = live.as_ref().map(|live| &live["metadata"]) else { return Ok(None) };
        let others: Vec<_> = items(&metadata["ownerReferences"]).iter().filter(|it| it["uid"] != owner.uid).collect();
        let others = Some(others).filter(|others| !others.is_empty());
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": others}});
        let patched = self.client().merge(&resource.path(&id.into()), &patch, detail_for(id)).await;
        self.polled.remove(id);
        Ok(Some(Child::of(&patched.map_err(Error::of("keep", id))?)))
    }

    /// As [`Self::disown`], for whichever of these objects exist.
    pub(crate) async fn disown_all<'i>(&mut self, ids: impl Iterator<Item = &'i ObjectId>) -> Result<(), Error> {
        for id in ids.collect::<BTreeSet<_>>() {
            match self.read(id).await {
                Ok(Some(live)) => drop(self.disown(id, &live).await?),
                // What we may not read, we have not made.
                Err(error) if !error.cluster_cause().is_some_and(|cause| cause.is_forbidden()) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Apart from those that are `leaving`.
    pub(crate) async fn has_instances(&mut self, crd: &ObjectId, leaving: &[ObjectId]) -> Result<bool, Error> {
        let catalog = self.releases.discovery.no_older_than(std::time::Duration::ZERO).await?;
        let defined =
            catalog.resources().find(|resource| format!("{}.{}", resource.plural, resource.group) == crd.name);
        // What cannot be listed cannot be shown to be empty.
        let Some(resource) = defined.cloned() else { return Ok(true) };
        let query = Query { resource, namespace: String::new(), labels: String::new(), detail: Detail::Metadata };
        let (mut seen, mut staying) = (0, false);
        let visit = |instance: serde_json::Value| {
            seen += 1;
            staying |=
                instance["metadata"]["deletionTimestamp"].is_null() && !leaving.contains(&ObjectId::of(&instance));
        };
        match self.client().list_each(&query, INSTANCES_TO_SEE, visit).await {
            Ok(_) => Ok(staying || seen >= INSTANCES_TO_SEE),
            Err(error) if error.is_forbidden() => Ok(true),
            Err(error) => Err(Error::of("list the instances of", crd)(error)),
        }
    }

    /// Finds the release's objects without its record, among the kinds announced on the resource.
    pub(crate) async fn search_by_label(&mut self) -> Result<Vec<Entry>, Error> {
        let mut objects = Vec::new();
        let (owner, rules) = (&self.target.owner, &self.target.rules);
        // What is shared or borrowed bears only the operator's label.
        let may_share = rules.objects.iter().any(|rule| rule.ownership.is_some());
        let (label, value) = if may_share { (OPERATOR_LABEL, &owner.operator) } else { (OWNER_LABEL, &owner.uid) };
        for (group, kind) in self.front.announced_kinds() {
            let Some(resource) = self.releases.discovery.catalog().known(&group, &kind)?.cloned() else { continue };
            let is_local =
                self.releases.scope == Scope::Namespace || !rules.reaches_beyond(&group, &kind, Access::Write);
            let namespace = if is_local { self.target.release.namespace.clone() } else { String::new() };
            let labels = format!("{label}={value},!{}", crate::revision::RECORD_LABEL);
            let found = match self.client().list(&Query { resource, namespace, labels, detail: Detail::Metadata }).await
            {
                Err(error) if error.is_forbidden() || error.is_not_found() => continue,
                found => found?,
            };
            // Controllers copy labels to objects of their own, but not our field manager.
            let is_written = |child: Child| {
                (child.is_labelled_for(owner) && !child.fields.is_unknown()) || child.share_of(owner).is_some()
            };
            let is_hook = |object: &&serde_json::Value| object["metadata"]["annotations"]["helm.sh/hook"].is_string();
            let found = found.iter().filter(|object| is_written(Child::of(object)) && !is_hook(object));
            objects.extend(found.map(|object| Entry::new(ObjectId::of(object))));
        }
        Ok(objects)
    }
}

#[derive(PartialEq)]
pub enum Removal {
    /// It is gone, is to be kept, or is no longer ours.
    Done,
    Deleting,
    /// It stays, as it holds data or is a CRD with instances.
    InUse,
}
