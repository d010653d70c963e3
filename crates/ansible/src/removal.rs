//! Removes a deleted resource's finalizers, after the children that the garbage collector will not find or must not take.

use std::collections::BTreeSet;

use opwright_apply::{Data, Entry, Gate, Identity, Mode, Owner, Reader};
use opwright_cluster::{Client, Detail, Error, Name, Resource};
use opwright_manifest::{ObjectId, items};
use serde_json::{Value as Json, json};

use crate::cascade::{Cascade, unless_forbidden};
use crate::reconcile::{Context, Kind};
use crate::session::refusal;
use crate::{marks, record};

impl Kind {
    pub(crate) async fn finalize(&self, context: &mut Context, owner: &Owner) -> Result<(), Error> {
        let helpers = self.helpers(Name::from(&owner.id), &owner.uid);
        let children = record::read(&context.subject);
        let cascade = match helpers.cascade().await? {
            Cascade::NoWitness if helpers.anchor().await?.is_some() => Cascade::Foreground,
            unsure @ (Cascade::NoWitness | Cascade::Unknown) => {
                self.cascade_seen_in(&children, owner).await?.unwrap_or(unsure)
            }
            cascade => cascade,
        };
        let catalog = self.served.host.discovery.catalog();
        for id in children.iter().filter(|_| cascade != Cascade::Orphan) {
            let Some(resource) = catalog.preferred(&id.group, &id.kind) else { continue };
            let outcome = match owner.can_own(id) {
                true => self.release(resource, id, owner, cascade).await,
                false => self.delete_far_child(resource, id, owner, cascade).await,
            };
            match outcome {
                // Roles written for ansible-operator never needed this right.
                Err(error) if error.is_forbidden() => tracing::warn!(%error, "{id} is left as it is"),
                outcome => outcome.map_err(|error| refusal(500, format!("cannot delete or release {id}: {error}")))?,
            }
        }
        helpers.remove_anchor(cascade).await?;
        context.remove_finalizers().await?;
        // It goes last, since a pass that is repeated needs it.
        if cascade == Cascade::Orphan { unless_forbidden(helpers.remove_witness().await) } else { Ok(()) }
    }

    /// Keeps the garbage collector from a child that is not to go with the resource.
    async fn release(&self, resource: &Resource, id: &ObjectId, owner: &Owner, cascade: Cascade) -> Result<(), Error> {
        let client = &self.served.host.client;
        let Some(live) = client.get(resource, &id.into(), Detail::Full).await? else { return Ok(()) };
        // In a foreground deletion it is the collector that has removed the resource's reference.
        let is_disowned = cascade != Cascade::Foreground && !marks::refers_to(&live, &owner.uid);
        match marks::corrected_references(&live, owner, None) {
            Some(references) if is_disowned || marks::is_released(&live, owner) => {
                set_references(client, resource, &live, references).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Whoever may edit the resource may edit its list of children, so only an object's own marks count.
    async fn delete_far_child(
        &self,
        resource: &Resource,
        id: &ObjectId,
        owner: &Owner,
        cascade: Cascade,
    ) -> Result<(), Error> {
        if !record::is_ours_to_delete(id, owner) {
            return Ok(());
        }
        let client = &self.served.host.client;
        let Some(live) = client.get(resource, &id.into(), Detail::Full).await? else { return Ok(()) };
        let is_ours = marks::is_labelled_for(&live, owner)
            && marks::is_annotated_for(&live, owner)
            && !marks::is_released(&live, owner)
            && items(&live["metadata"]["ownerReferences"]).is_empty();
        if !is_ours {
            return Ok(());
        }
        if cascade == Cascade::Unknown {
            tracing::warn!("{id} is left behind: without rights to Secrets, a deletion that orphans looks the same");
            return Ok(());
        }
        let mut reader = Reader::new(&self.served.host.informers, client, Mode::Apply);
        let identity = Identity::new(owner.clone(), Name::from(&owner.id));
        let removal = Gate::new(&mut reader, &identity).remove(&Entry::new(id.clone()), Data::Keep).await;
        removal.map(drop).map_err(|error| error.cause().clone())
    }

    /// Where there is no witness, the children that had an owner reference are the next best thing.
    async fn cascade_seen_in(&self, children: &BTreeSet<ObjectId>, owner: &Owner) -> Result<Option<Cascade>, Error> {
        let host = &self.served.host;
        let catalog = host.discovery.catalog();
        let mut seen = None;
        for id in children.iter().filter(|id| owner.can_own(id)) {
            let Some(resource) = catalog.preferred(&id.group, &id.kind) else { continue };
            match host.client.get(resource, &id.into(), Detail::Metadata).await {
                Ok(Some(live)) if marks::refers_to(&live, &owner.uid) => return Ok(Some(Cascade::Background)),
                Ok(Some(live)) if marks::is_annotated(&live) || marks::is_released(&live, owner) => {}
                Ok(Some(_)) => seen = Some(Cascade::Orphan),
                Ok(None) => seen = seen.or(Some(Cascade::Foreground)),
                Err(error) => unless_forbidden(Err(error))?,
            }
        }
        Ok(seen)
    }
}

/// Fails if the object or its references are no longer those of `live`. Its controller may write its status meanwhile.
pub(crate) async fn set_references(
    client: &Client,
    resource: &Resource,
    live: &Json,
    references: Vec<Json>,
) -> Result<Json, Error> {
    let metadata = &live["metadata"];
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
        {"op": "test", "path": "/metadata/ownerReferences", "value": metadata["ownerReferences"]},
        {"op": "replace", "path": "/metadata/ownerReferences", "value": references},
    ]);
    client.patch(&resource.path(&Name::of(live)), &patch).await
}
