//! `--cascade=orphan`, which leaves a release without its resource.
//!
//! The garbage collector drops the resource's `orphan` finalizer within moments, perhaps while the operator is down.
//! What lasts is that a dependent has lost its owner reference. The release's record is such a dependent; where it must
//! not be one, an empty Secret, the witness, stands in for it.

use opwright_cluster::{Detail, Name, Propagation};
use serde_json::json;

use crate::child::Child;
use crate::revision::{RECORD_LABEL, Revision};
use crate::state::State;
use crate::{CascadeSecret, Error, Front, OPERATOR_LABEL, Pass, Target, WITNESS};

impl<'a, F: Front> Pass<'a, F> {
    /// Whether the record has an owner reference. In a foreground deletion it would go before its hooks have run.
    pub(crate) fn is_record_referenced(&self, state: &State) -> bool {
        let owner = &self.target.owner;
        let is_collectable = state.format < 2 || !state.has_delete_hooks();
        owner.is_referenced && is_collectable && state.orphaned_by.as_ref() != Some(&owner.uid)
    }

    fn witness(&self) -> CascadeSecret<'a> {
        let Target { owner, release, .. } = self.target;
        let namespace = if owner.id.namespace.is_empty() { &release.namespace } else { &owner.id.namespace };
        CascadeSecret { client: &self.releases.client, namespace, purpose: WITNESS, uid: &owner.uid }
    }

    pub(crate) async fn keep_witness(&mut self, state: &State) -> Result<(), Error> {
        if self.is_record_referenced(state) {
            return Ok(());
        }
        let (releases, owner, witness) = (self.releases, &self.target.owner, self.witness());
        let (cache, filled) = releases.records.of(&releases.secrets, witness.namespace, Detail::Metadata).await;
        let cache = self.memo.witnesses.insert(cache).clone();
        let is_there = match filled {
            Ok(()) => cache.get(&witness.name()).is_some(),
            Err(_) => !self.is_poll_due || witness.read().await?.is_some(),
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
            Err(error) if error.is_forbidden() => self.notice(format!(
                "--cascade=orphan may be missed, as the Secret {} cannot be created: {error}",
                witness.name()
            )),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(crate) async fn delete_witness(&mut self) -> Result<(), Error> {
        Ok(self.witness().remove(Propagation::Background).await?)
    }

    /// For a resource that is being deleted.
    pub(crate) async fn is_orphaned(&mut self, latest: Option<&Revision>) -> Result<bool, Error> {
        let uid = &self.target.owner.uid;
        let latest =
            latest.filter(|latest| latest.stored.owner.as_deref() == Some(uid) && latest.stored.state.is_some());
        if self.target.options.cascade == Propagation::Orphan
            || latest.is_some_and(|latest| latest.state.orphaned_by.as_ref() == Some(uid))
        {
            return Ok(true);
        }
        let dependent = match latest.filter(|latest| self.is_record_referenced(&latest.state)) {
            Some(latest) => self.record_name(latest.number()),
            None => self.witness().name(),
        };
        let found = self.releases.client.get(&self.releases.secrets, &dependent, Detail::Metadata).await?;
        Ok(found.is_some_and(|secret| !Child::of(&secret).refers_to(&self.target.owner)))
    }

    /// Leaves the objects and records as they are, for a later resource of the same name to take up.
    pub(crate) async fn orphan(&mut self, latest: Option<Revision>) -> Result<(), Error> {
        // Without a record to say so, the witness is all that would tell a later pass.
        let Some(mut latest) = latest.filter(|latest| !latest.is_restored && latest.stored.state.is_some()) else {
            return Ok(());
        };
        latest.state.orphaned_by = Some(self.target.owner.uid.clone());
        self.save(&mut latest).await?;
        // A repair may have put a reference back before the deletion was heard of.
        self.disown_all(latest.state.entries().map(|entry| &entry.id)).await?;
        self.delete_witness().await
    }

    /// A record that has lost its owner reference gets it back only if that is not the work of a deletion.
    pub(crate) async fn check_not_deleting(&self) -> Result<(), Error> {
        let owner = &self.target.owner;
        let resource = self.releases.discovery.resolve(&owner.api_version, &owner.id.kind).await?;
        let live = self.releases.client.get(&resource, &Name::from(&owner.id), Detail::Metadata).await?;
        match live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) {
            Some(_) => Ok(()),
            None => Err(Error::Waiting("the resource is being deleted".into())),
        }
    }
}
