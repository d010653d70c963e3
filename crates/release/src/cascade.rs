//! `--cascade=orphan`, which leaves a release without its resource.
//!
//! The garbage collector drops the resource's `orphan` finalizer within moments, perhaps while the operator is down.
//! What lasts is that a dependent has lost its owner reference. The release's record is such a dependent; where it must
//! not be one, an empty Secret, the witness, stands in for it.

use std::sync::Arc;

use opwright_apply::{CascadeSecret, Entry, OPERATOR_LABEL, Owner, RECORD_LABEL, Summary, WITNESS, holds_data};
use opwright_cluster::{Detail, Propagation};
use opwright_manifest::ObjectId;
use serde_json::json;

use crate::revision::{Revision, Stored};
use crate::state::State;
use crate::{Error, Release, Target, search};

impl State {
    /// Whether the record has an owner reference. In a foreground deletion it would go before its hooks or steps.
    pub(crate) fn is_record_referenced(&self, owner: &Owner) -> bool {
        let is_collectable = self.format < 2 || !(self.has_delete_hooks() || self.objects.has_steps());
        owner.is_referenced && is_collectable && self.orphaned_by.as_ref() != Some(&owner.uid)
    }
}

fn witness_of<'a>(release: &Release<'a>) -> CascadeSecret<'a> {
    let Target { owner, release: name, .. } = release.target;
    let namespace = if owner.id.namespace.is_empty() { &name.namespace } else { &owner.id.namespace };
    CascadeSecret { client: &release.releases.informers.client, namespace, purpose: WITNESS, uid: &owner.uid }
}

pub(crate) async fn keep_witness(release: &mut Release<'_>, state: &State) -> Result<(), Error> {
    let (releases, owner, witness) = (release.releases, &release.target.owner, witness_of(release));
    if state.is_record_referenced(owner) {
        return Ok(());
    }
    let (cache, filled) = releases.records.of(&releases.secrets, witness.namespace, Detail::Metadata).await;
    let cache = release.memo.witnesses.insert(cache).clone();
    let is_there = match filled {
        Ok(()) => cache.get(&witness.name()).is_some(),
        Err(_) => !release.objects.is_poll_due() || witness.read().await?.is_some(),
    };
    if is_there {
        return Ok(());
    }
    // One that is made after the deletion would say that it was not an orphaning one.
    let is_first = state.is_install && release.history.records.is_empty();
    if !is_first && !release.history.is_owner_staying().await? {
        return Ok(());
    }
    // With these labels the watch of records shows it.
    let labels = json!({OPERATOR_LABEL: owner.operator, RECORD_LABEL: WITNESS});
    match witness.create_for(owner, labels).await {
        Ok(created) => drop(cache.wrote(&created)),
        Err(error) if error.is_conflict() => {}
        // A full quota of Secrets must not stop the repair of a release that is running.
        Err(error) if error.is_forbidden() => release.notice(format!(
            "--cascade=orphan may be missed, as the Secret {} cannot be created: {error}",
            witness.name()
        )),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

pub(crate) async fn delete_witness(release: &Release<'_>) -> Result<(), Error> {
    Ok(witness_of(release).remove(Propagation::Background).await?)
}

/// For a resource that is being deleted. None if nothing shows how.
pub(crate) async fn is_orphaned(release: &mut Release<'_>, latest: Option<&Revision>) -> Result<Option<bool>, Error> {
    let Target { owner, options, .. } = release.target;
    let is_own = |stored: &Stored| stored.owner.as_deref() == Some(&owner.uid);
    let own = latest.filter(|latest| is_own(&latest.stored) && latest.stored.state.is_some());
    if options.cascade == Propagation::Orphan || own.is_some_and(|it| it.state.orphaned_by.as_ref() == Some(&owner.uid))
    {
        return Ok(Some(true));
    }
    let mut dependents = vec![witness_of(release).name()];
    if let Some(own) = own.filter(|own| own.state.is_record_referenced(owner)) {
        dependents = vec![release.history.name_of(own.number())];
        // The latest may have been made after the collector's work, before the deletion was heard of.
        let earlier = release.history.records.iter().rfind(|stored| stored.number < own.number() && is_own(stored));
        let is_referenced = |stored: &&Arc<Stored>| match release.history.open(stored) {
            Ok(Some(earlier)) => earlier.state.is_record_referenced(owner),
            opened => opened.is_ok(),
        };
        dependents.extend(earlier.filter(is_referenced).map(|earlier| release.history.name_of(earlier.number)));
    }
    let mut is_any_referenced = false;
    for name in dependents {
        match release.releases.informers.client.get(&release.releases.secrets, &name, Detail::Metadata).await? {
            Some(secret) if !Summary::of(&secret).refers_to(owner) => return Ok(Some(true)),
            found => is_any_referenced |= found.is_some(),
        }
    }
    Ok(match latest {
        _ if is_any_referenced || options.cascade == Propagation::Foreground => Some(false),
        // A resource that was restored from a backup has had no dependent until it has taken up its release.
        Some(latest) => Some(latest.stored.owner.is_some() && !is_own(&latest.stored)),
        None if owner.is_referenced => do_children_look_orphaned(release).await?,
        None => Some(false),
    })
}

/// With the record lost, the children that had an owner reference tell the same, if there were any.
async fn do_children_look_orphaned(release: &mut Release<'_>) -> Result<Option<bool>, Error> {
    let owner = &release.target.owner;
    // Which Secrets hold data, and so had no reference, was lost with the record.
    let had_reference = |id: &ObjectId| owner.can_own(id) && !holds_data(id) && !id.is("", "Secret");
    let (children, mut is_any_referenced) = (search::by_label(release).await?, false);
    for Entry { id, .. } in &children {
        let Some(live) = release.objects.reader.read(id).await?.filter(|live| !live.is_kept) else { continue };
        if live.refers_to(owner) {
            is_any_referenced = true;
        } else if had_reference(id) && !live.deletes_claims && live.is_labelled_for(owner) {
            return Ok(Some(true));
        }
    }
    // If there were such children and all have gone, a foreground deletion has taken them. A StatefulSet may have
    // been one that holds data.
    let catalog = release.catalog();
    let was_collected = release.front.announced_kinds().into_iter().any(|(group, kind)| {
        let is_namespaced = catalog.preferred(&group, &kind).is_some_and(|resource| resource.namespaced);
        let namespace = if is_namespaced { release.target.release.namespace.clone() } else { String::new() };
        kind != "StatefulSet" && had_reference(&ObjectId { group, kind, namespace, name: String::new() })
    });
    Ok((children.is_empty() || is_any_referenced || was_collected).then_some(false))
}

/// Leaves the objects and records as they are, for a later resource of the same name to take up.
pub(crate) async fn orphan(release: &mut Release<'_>, latest: Option<Revision>) -> Result<(), Error> {
    // Without a record to say so, the witness is all that would tell a later pass.
    let Some(mut latest) = latest.filter(|latest| !latest.is_restored && latest.stored.state.is_some()) else {
        return Ok(());
    };
    latest.state.orphaned_by = Some(release.target.owner.uid.clone());
    release.history.save(&mut latest).await?;
    // A repair may have put a reference back before the deletion was heard of.
    release.objects.gate().disown_all(latest.state.objects.entries().map(|entry| &entry.id)).await?;
    delete_witness(release).await
}
