//! The one gate of deletion: it goes by the object as it is now, checks whose it is, and knows what holds data.

use std::collections::BTreeSet;
use std::time::Duration;

use opwright_cluster::{ApplyOptions, Detail, Propagation, Query};
use opwright_manifest::{ObjectId, Ownership, items};
use serde_json::{Value as Json, json};

use crate::reader::detail_for;
use crate::writer::bare;
use crate::{
    Change, ChangeSet, Entry, Error, Identity, Mode, ObjectSet, Outcome, OwnedBy, Reader, Retention, Summary,
    holds_data,
};

/// The annotation of a resource that lets objects which hold data be pruned.
pub const PRUNE_DATA: &str = "opwright.dev/prune-data";
/// Enough instances of a CRD to tell whether any is staying.
const INSTANCES_TO_SEE: usize = 250;
const ATTEMPTS_TO_WITHDRAW: usize = 4;

/// What a removal may do to an object that holds data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// The object stays.
    Keep,
    /// As `Keep`, but a claim that never got a volume may go, so that a corrected one can take its place.
    KeepIfBound,
    /// The object goes, unless it is a CRD with instances.
    Delete,
}

/// What came of a removal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    /// It is gone, is to be kept, or is no longer ours.
    Done,
    /// It has been deleted, and finalizers may hold it a while.
    Deleting,
    /// It stays, as it holds data or is a CRD with instances.
    InUse,
}

/// What decides whether pruning may lose data.
#[derive(Clone, Copy, Debug)]
pub struct PruneOptions {
    /// The owner has the annotation [`PRUNE_DATA`].
    pub has_consent: bool,
    /// No person asked for the change that dropped the objects.
    pub is_automatic: bool,
}

impl PruneOptions {
    /// Only a person's change deletes data: an edit made with consent, or consent given to what has been retained.
    fn data_of(self, entry: &Entry) -> Data {
        let is_meant = entry.retained.map_or(!self.is_automatic, |retention| retention == Retention::UntilConsent);
        if self.has_consent && is_meant { Data::Delete } else { Data::Keep }
    }

    fn retention(self) -> Retention {
        if self.has_consent { Retention::UntilNewConsent } else { Retention::UntilConsent }
    }
}

impl Data {
    /// A CRD is judged by its instances instead.
    fn spares(self, entry: &Entry, live: &Summary) -> bool {
        let holds_data = (entry.holds_data() && !entry.id.is_crd()) || live.hides_data(&entry.id);
        holds_data && (self == Self::Keep || (self == Self::KeepIfBound && !live.is_unbound))
    }
}

impl Entry {
    pub(crate) fn retention_notice(&self) -> Option<String> {
        let how = match self.retained? {
            Retention::UntilConsent => format!("annotate the resource with {PRUNE_DATA}=true"),
            Retention::UntilNewConsent => format!("remove the annotation {PRUNE_DATA} and set it again"),
        };
        Some(format!("{} has left the chart, but stays, as it holds data; to delete it, {how}", self.id))
    }
}

/// Every deletion of an owner's objects goes through here, and so does every decision to keep one from the garbage
/// collector. The precondition of each deletion is the UID that was just read, or the very version that was judged.
pub struct Gate<'g, 'a> {
    reader: &'g mut Reader<'a>,
    identity: &'g Identity,
    /// What becomes of the dependents of a deleted object.
    pub propagation: Propagation,
}

impl<'g, 'a> Gate<'g, 'a> {
    /// For a front end whose objects are written by others than an [`crate::Applier`].
    pub fn new(reader: &'g mut Reader<'a>, identity: &'g Identity) -> Self {
        Self { reader, identity, propagation: Propagation::Background }
    }

    /// Deletes the set's stale objects, the latest first, and keeps the entries of those that hold data.
    pub async fn prune(&mut self, set: &mut ObjectSet, options: PruneOptions) -> Result<ChangeSet, Error> {
        let mut changes = ChangeSet::default();
        set.stale.sort_by_key(|entry| entry.step.depth);
        for position in (0..set.stale.len()).rev() {
            let entry = &set.stale[position];
            // A Job that has been let run may finish, unless a later form has taken its place.
            let is_running = set.runs.get(&entry.id).is_some_and(|run| run.end.is_none() && !set.runs.supersede(run));
            if is_running && self.reader.mode == Mode::Apply {
                continue;
            }
            let is_guarded = set.guarded.contains(&entry.id);
            let data = if is_guarded { Data::Keep } else { options.data_of(entry) };
            // What is known to stay costs no read.
            let is_known = is_guarded || (entry.retained.is_some() && data == Data::Keep);
            let seen = if is_known { self.reader.find(&entry.id).await? } else { None };
            let removal = match seen.is_some_and(|live| self.identity.owns(entry, &live)) {
                true => Removal::InUse,
                false => Box::pin(self.remove_into(entry, data, &mut changes)).await?,
            };
            if removal == Removal::InUse && (is_guarded || !entry.id.is_crd()) {
                set.stale[position].retained = Some(options.retention()).filter(|_| !is_guarded);
            } else {
                set.stale.remove(position);
            }
        }
        Ok(changes)
    }

    /// Removes every object of the set, the latest first, and says what came of each. Those of an earlier step are left
    /// out, for a later call, until those of the steps after it have gone.
    pub async fn remove_all<'s>(
        &mut self,
        set: &'s ObjectSet,
        data: Data,
    ) -> Result<Vec<(&'s ObjectId, Removal)>, Error> {
        let (mut removals, mut entries, mut awaited_depth) = (Vec::new(), Vec::from_iter(set.entries()), 0);
        entries.sort_by_key(|entry| entry.step.depth);
        for entry in entries.into_iter().rev() {
            if entry.step.depth < awaited_depth {
                break;
            }
            let data = if self.shelters_data(entry, set).await? { Data::Keep } else { data };
            // A claim goes only after the pods that use it, which may be of any step.
            let is_awaited = entry.step.depth > 0 && !holds_data(&entry.id);
            let removal = match is_awaited {
                true => self.remove_with_pods(entry, data).await?,
                false => self.remove(entry, data).await?,
            };
            if is_awaited && removal == Removal::Deleting {
                awaited_depth = entry.step.depth;
            }
            removals.push((&entry.id, removal));
        }
        Ok(removals)
    }

    /// A workload then goes only after its pods, and the watch tells when.
    async fn remove_with_pods(&mut self, entry: &Entry, data: Data) -> Result<Removal, Error> {
        self.reader.observe(&entry.id).await?;
        let mut gate = Gate { reader: self.reader, identity: self.identity, propagation: self.propagation };
        if ["apps", "batch"].contains(&entry.id.group.as_str()) && gate.propagation == Propagation::Background {
            gate.propagation = Propagation::Foreground;
        }
        gate.remove(entry, data).await
    }

    /// Whether the entry is a Namespace with an object of the set that holds data and is kept, or was handed over.
    async fn shelters_data(&mut self, entry: &Entry, set: &ObjectSet) -> Result<bool, Error> {
        let is_within = |inner: &&Entry| entry.id.is("", "Namespace") && inner.id.namespace == entry.id.name;
        for inner in set.entries().filter(is_within).filter(|inner| inner.holds_data()) {
            let live = self.reader.read(&inner.id).await?.filter(|live| !live.is_deleting);
            if live.is_some_and(|live| inner.keep || live.is_kept || !self.identity.owns(inner, &live)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As [`Self::remove`], and adds what became of the object to `changes`.
    pub async fn remove_into(&mut self, entry: &Entry, data: Data, changes: &mut ChangeSet) -> Result<Removal, Error> {
        let id = &entry.id;
        let removal = self.remove(entry, data).await?;
        let outcome = match removal {
            Removal::Done => return Ok(removal),
            Removal::Deleting => Outcome::Pruned,
            Removal::InUse => Outcome::Retained,
        };
        let mut change = Change::new(id, outcome);
        if removal == Removal::Deleting && self.reader.mode == Mode::Diff {
            change.sides = Some(Box::new((self.reader.read_whole(id, "").await?, Json::Null)));
        }
        changes.0.push(change);
        Ok(removal)
    }

    /// Deletes the object if it is ours alone and nothing speaks for keeping it. From a shared one, only our part goes.
    pub async fn remove(&mut self, entry: &Entry, data: Data) -> Result<Removal, Error> {
        let (id, owner) = (&entry.id, &self.identity.owner);
        if self.reader.mode == Mode::Apply {
            self.reader.informers.wakers.forget_job(&owner.uid, &id.into());
        }
        if entry.keep {
            return Ok(Removal::Done);
        }
        if self.delete_as_watched(entry).await? {
            return Ok(Removal::Deleting);
        }
        let Some(live) = self.reader.read(id).await? else { return Ok(Removal::Done) };
        let is_ours_alone = match live.share_of(owner) {
            Some(_) => !self.withdraw(id).await?,
            None => self.identity.owns(entry, &live),
        };
        if !is_ours_alone || live.is_kept {
            return self.disown(id, &live).await.map(|_| Removal::Done);
        }
        if live.is_deleting {
            return Ok(Removal::Deleting);
        }
        if data.spares(entry, &live) || (id.is_crd() && self.has_instances(id).await?) {
            return self.disown(id, &live).await.map(|_| Removal::InUse);
        }
        self.delete(id, &live).await.map(|()| Removal::Deleting)
    }

    /// Saves the read where the watch shows an object that plainly may go. The API server deletes it only if it is still
    /// that version, so a late watch does no harm. Returns false if the object has to be read after all.
    async fn delete_as_watched(&mut self, entry: &Entry) -> Result<bool, Error> {
        let id = &entry.id;
        let Some((resource, seen, version)) = self.reader.as_watched(id) else { return Ok(false) };
        let is_ours_alone = self.identity.owns(entry, &seen) && seen.sharers.is_empty();
        if !is_ours_alone
            || seen.is_kept
            || seen.is_deleting
            || entry.holds_data()
            || seen.hides_data(id)
            || id.is_crd()
        {
            return Ok(false);
        }
        self.reader.forget(id);
        let preconditions = json!({"uid": seen.uid, "resourceVersion": version.to_string()});
        match self.reader.client.delete_if(&resource, &id.into(), preconditions, self.propagation).await {
            Err(error) if error.is_conflict() || error.is_not_found() => Ok(false),
            deleted => deleted.map(|()| true).map_err(Error::of("delete", id)),
        }
    }

    /// Deletes an object that is in no inventory, such as a hook, if it is not another's, is no CRD, and `is_due` holds
    /// of it as it is now. The caller answers for its data.
    pub async fn delete_if(&mut self, id: &ObjectId, is_due: impl FnOnce(&Summary) -> bool) -> Result<(), Error> {
        match self.reader.read(id).await? {
            Some(live) if !id.is_crd() && self.identity.owner_of(&live) != OwnedBy::Others && is_due(&live) => {
                self.delete(id, &live).await
            }
            _ => Ok(()),
        }
    }

    /// Deletes an object so that its repair makes it anew, if it is still the one that was seen and its marks are too.
    pub(crate) async fn delete_to_recreate(&mut self, id: &ObjectId, seen: &Summary) -> Result<(), Error> {
        let identity = self.identity;
        self.delete_if(id, |live| live.uid == seen.uid && identity.owner_of(live) == identity.owner_of(seen)).await
    }

    async fn delete(&mut self, id: &ObjectId, live: &Summary) -> Result<(), Error> {
        let Some(resource) = self.reader.resource_of(id) else { return Ok(()) };
        if self.reader.mode != Mode::Apply {
            self.reader.leaving.push(id.clone());
            return Ok(());
        }
        self.reader.forget(id);
        let deleted =
            self.reader.client.delete_with(&resource, &id.into(), &live.uid.to_string(), self.propagation).await;
        deleted.map_err(Error::of("delete", id))
    }

    /// Takes our owner reference off an object that is to stay, as the garbage collector would not know. Returns the
    /// object if that changed it.
    pub(crate) async fn disown(&mut self, id: &ObjectId, seen: &Summary) -> Result<Option<Summary>, Error> {
        let (owner, client) = (&self.identity.owner, self.reader.client);
        let is_due = seen.refers_to(owner) && self.reader.mode == Mode::Apply;
        let Some(resource) = is_due.then(|| self.reader.resource_of(id)).flatten() else { return Ok(None) };
        let live = client.get(&resource, &id.into(), Detail::Metadata).await.map_err(Error::of("read", id))?;
        let Some(metadata) = live.as_ref().map(|live| &live["metadata"]) else { return Ok(None) };
        let others: Vec<_> = items(&metadata["ownerReferences"]).iter().filter(|it| it["uid"] != owner.uid).collect();
        let others = Some(others).filter(|others| !others.is_empty());
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": others}});
        let patched = client.merge(&resource.path(&id.into()), &patch, detail_for(id)).await;
        self.reader.forget(id);
        Ok(Some(Summary::under(self.identity.marks, &patched.map_err(Error::of("keep", id))?)))
    }

    /// Keeps whichever of these objects exist from the garbage collector.
    pub async fn disown_all<'i>(&mut self, ids: impl Iterator<Item = &'i ObjectId>) -> Result<(), Error> {
        for id in ids.collect::<BTreeSet<_>>() {
            match self.reader.read(id).await {
                Ok(Some(live)) => drop(self.disown(id, &live).await?),
                // What we may not read, we have not made.
                Err(error) if !error.cause().is_forbidden() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes our fields out of an object that we share or borrow. Returns false, having done nothing, if it is shared
    /// with nobody else and so is ours to delete.
    async fn withdraw(&mut self, id: &ObjectId) -> Result<bool, Error> {
        let Some(resource) = self.reader.resource_of(id) else { return Ok(true) };
        let (writer, mut attempt) = (self.identity.writer(&self.reader.writer(), Ownership::Shared), 1);
        loop {
            let read = writer.get(&resource, &id.into(), Detail::Metadata).await.map_err(Error::of("read", id))?;
            let Some(live) = read else { return Ok(true) };
            let summary = Summary::of(&live);
            if summary.is_shared && summary.sharers.iter().all(|(uid, _)| **uid == self.identity.owner.uid) {
                return Ok(false);
            }
            let mut nothing = bare(id, &resource.api_version());
            // Were another sharer to leave at the same time, each would count on the other to stay.
            for field in ["uid", "resourceVersion"] {
                nothing["metadata"][field] = live["metadata"][field].clone();
            }
            match writer.apply(&resource, nothing, ApplyOptions::new(Detail::Metadata)).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS_TO_WITHDRAW => attempt += 1,
                outcome => return outcome.map(|_| true).map_err(Error::of("withdraw from", id)),
            }
        }
    }

    async fn has_instances(&mut self, crd: &ObjectId) -> Result<bool, Error> {
        let catalog = self.reader.informers.discovery.no_older_than(Duration::ZERO).await?;
        let defined = catalog.resources().find(|it| format!("{}.{}", it.plural, it.group) == crd.name);
        // What cannot be listed cannot be shown to be empty.
        let Some(resource) = defined.cloned() else { return Ok(true) };
        let query = Query { resource, namespace: String::new(), labels: String::new(), detail: Detail::Metadata };
        let (mut seen, mut is_any_staying) = (0, false);
        let visit = |instance: Json| {
            let is_deleting = instance["metadata"]["deletionTimestamp"].is_string();
            is_any_staying |= !is_deleting && !self.reader.leaving.contains(&ObjectId::of(&instance));
            seen += 1;
        };
        match self.reader.client.list_each(&query, INSTANCES_TO_SEE, visit).await {
            Ok(_) => Ok(is_any_staying || seen >= INSTANCES_TO_SEE),
            Err(error) if error.is_forbidden() => Ok(true),
            Err(error) => Err(Error::of("list the instances of", crd)(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{desired, live};

    #[test]
    fn only_consent_that_was_meant_for_an_object_deletes_its_data() {
        for (has_consent, is_automatic, retained, expected) in [
            (false, false, None, Data::Keep),
            (true, false, None, Data::Delete),
            (true, true, None, Data::Keep),
            (true, true, Some(Retention::UntilConsent), Data::Delete),
            (true, false, Some(Retention::UntilNewConsent), Data::Keep),
        ] {
            let entry = Entry { retained, ..Entry::default() };
            assert_eq!(PruneOptions { has_consent, is_automatic }.data_of(&entry), expected);
        }
    }

    #[test]
    fn a_claim_without_a_volume_is_spared_only_where_all_data_is() {
        let spares = |data: Data, kind, more| data.spares(&desired(kind, json!({})).entry, &live(kind, None, more));
        let bound = json!({"spec": {"volumeName": "a"}});
        assert!(spares(Data::Keep, "PersistentVolumeClaim", json!({})));
        assert!(!spares(Data::KeepIfBound, "PersistentVolumeClaim", json!({})));
        assert!(spares(Data::KeepIfBound, "PersistentVolumeClaim", bound.clone()));
        assert!(!spares(Data::Delete, "PersistentVolumeClaim", bound));
        assert!(!spares(Data::Keep, "ConfigMap", json!({})));
    }
}
