//! Deletes what a release made, and nothing else.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_cluster::{Detail, Propagation, Query, Scope};
use opwright_manifest::{ObjectId, items, text};
use serde_json::json;

use crate::child::Child;
use crate::state::{Entry, State};
use crate::{Access, Change, Error, Front, OPERATOR_LABEL, OWNER_LABEL, Pass};

/// Enough instances of a CRD to tell whether any is staying.
const INSTANCES_TO_SEE: usize = 250;

impl<F: Front> Pass<'_, F> {
    /// Deletes the objects that earlier revisions had and this one has not.
    pub(crate) async fn prune(&mut self, state: &mut State) -> Result<(), Error> {
        while let Some(entry) = state.stale.last() {
            match Box::pin(self.remove(entry)).await? {
                Removal::Deleting => self.report.changes.push(Change::Pruned(entry.id.clone())),
                Removal::InUse => {
                    state.notices.push(format!("{} has left the chart, but stays: it has instances", entry.id))
                }
                Removal::Done => {}
            }
            state.stale.pop();
        }
        Ok(())
    }

    pub(crate) async fn remove(&mut self, entry: &Entry) -> Result<Removal, Error> {
        let id = &entry.id;
        if entry.keep {
            return Ok(Removal::Done);
        }
        let Some(live) = self.find(id).await? else { return Ok(Removal::Done) };
        let is_ours_to_delete = match live.share_of(&self.target.owner) {
            Some(_) => !self.withdraw(id).await?,
            None => self.is_ours(entry, &live),
        };
        if !is_ours_to_delete {
            return Ok(Removal::Done);
        }
        if live.is_kept {
            return self.disown(id).await.map(|()| Removal::Done);
        }
        if id.is_crd() && self.has_instances(id, &[]).await? {
            return Ok(Removal::InUse);
        }
        if !live.is_deleting {
            self.delete(id, &live).await?;
        }
        Ok(Removal::Deleting)
    }

    pub(crate) async fn delete(&mut self, id: &ObjectId, live: &Child) -> Result<(), Error> {
        let Some(resource) = self.resource_of(id) else { return Ok(()) };
        self.polled.remove(id);
        let terms = self.target.supervision.as_ref().filter(|_| self.step == crate::Step::Uninstall);
        let propagation = terms.map_or(Propagation::Background, |terms| terms.propagation);
        self.client().delete_with(&resource, &id.into(), &live.uid, propagation).await.map_err(Error::of("delete", id))
    }

    /// For an object that somebody marked to be kept: the garbage collector would not know.
    async fn disown(&mut self, id: &ObjectId) -> Result<(), Error> {
        let Some(resource) = self.resource_of(id) else { return Ok(()) };
        let live = self.client().get(&resource, &id.into(), Detail::Metadata).await.map_err(Error::of("read", id))?;
        let Some(metadata) = live.as_ref().map(|live| &live["metadata"]) else { return Ok(()) };
        let owners = items(&metadata["ownerReferences"]);
        let others: Vec<_> = owners.iter().filter(|owner| owner["uid"] != self.target.owner.uid).collect();
        if others.len() < owners.len() {
            let patch =
                json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": others}});
            self.client()
                .merge(&resource.path(&id.into()), &patch, Detail::Metadata)
                .await
                .map_err(Error::of("keep", id))?;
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

    /// Finds the release's objects and hooks without its record, among the kinds announced on the resource.
    pub(crate) async fn search_by_label(&mut self) -> Result<(Vec<Entry>, BTreeSet<ObjectId>), Error> {
        let (mut objects, mut hooks) = (Vec::new(), BTreeSet::new());
        let (owner, rules) = (&self.target.owner, &self.target.rules);
        // What is shared or borrowed bears only the operator's label.
        let may_share = rules.objects.iter().any(|rule| rule.ownership.is_some());
        let (label, value) = if may_share { (OPERATOR_LABEL, &owner.operator) } else { (OWNER_LABEL, &owner.uid) };
        for (group, kind) in self.front.announced_kinds() {
            let Some(resource) = self.releases.discovery.catalog().preferred(&group, &kind).map(Arc::clone) else {
                continue;
            };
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
            for object in found.iter().filter(|object| is_written(Child::of(object))) {
                match text(&object["metadata"]["annotations"]["helm.sh/hook"]) {
                    "" => objects.push(Entry::new(ObjectId::of(object))),
                    _ if crate::owner::is_kept(object) => {}
                    _ => drop(hooks.insert(ObjectId::of(object))),
                }
            }
        }
        Ok((objects, hooks))
    }
}

#[derive(PartialEq)]
pub enum Removal {
    /// It is gone, is to be kept, or is no longer ours.
    Done,
    Deleting,
    /// A CRD with instances.
    InUse,
}
