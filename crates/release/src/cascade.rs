//! `--cascade=orphan`, which leaves a release without its resource.
//!
//! The garbage collector drops the resource's `orphan` finalizer within moments, perhaps while the operator is down.
//! What lasts is that a dependent has lost its owner reference. The release's record is such a dependent; where it must
//! not be one, an empty Secret, the witness, stands in for it.

use opwright_apply::{CascadeSecret, OPERATOR_LABEL, Owner, RECORD_LABEL, Summary, WITNESS};
use opwright_cluster::{Detail, Propagation};
use serde_json::json;

use crate::revision::Revision;
use crate::state::State;
use crate::{Error, Release, Target};

impl State {
    /// Whether the record has an owner reference. In a foreground deletion it would go before its hooks have run.
    pub(crate) fn is_record_referenced(&self, owner: &Owner) -> bool {
        let is_collectable = self.format < 2 || !self.has_delete_hooks();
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
    let mut reference = owner.reference();
    reference["blockOwnerDeletion"] = false.into();
    // With these labels the watch of records shows it.
    let labels = json!({OPERATOR_LABEL: owner.operator, RECORD_LABEL: WITNESS});
    match witness.create(json!([reference]), labels).await {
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

/// For a resource that is being deleted.
pub(crate) async fn is_orphaned(release: &Release<'_>, latest: Option<&Revision>) -> Result<bool, Error> {
    let (releases, owner) = (release.releases, &release.target.owner);
    let latest = latest.filter(|it| it.stored.owner.as_deref() == Some(&owner.uid) && it.stored.state.is_some());
    if release.target.options.cascade == Propagation::Orphan
        || latest.is_some_and(|latest| latest.state.orphaned_by.as_ref() == Some(&owner.uid))
    {
        return Ok(true);
    }
    let dependent = match latest.filter(|latest| latest.state.is_record_referenced(owner)) {
        Some(latest) => release.history.name_of(latest.number()),
        None => witness_of(release).name(),
    };
    let found = releases.informers.client.get(&releases.secrets, &dependent, Detail::Metadata).await?;
    Ok(found.is_some_and(|secret| !Summary::of(&secret).refers_to(owner)))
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
