//! `kubectl delete --cascade=orphan`, which leaves a Kustomization's objects whatever its deletion policy is.
//!
//! The garbage collector drops the `orphan` finalizer within moments, perhaps while the operator is down. What lasts is
//! that an empty Secret, the witness, has lost its owner reference.

use opwright_apply::{CascadeSecret, Summary, WITNESS};
use opwright_cluster::{Detail, Error, Propagation};
use serde_json::Value as Json;

use super::{Controller, Visit};

impl Controller {
    pub(super) fn witness<'a>(&'a self, visit: &Visit<'a>) -> CascadeSecret<'a> {
        let (namespace, uid) = (&visit.name.namespace, &visit.subject.uid);
        CascadeSecret { client: &self.kind.host.client, namespace, purpose: WITNESS, uid }
    }

    pub(super) async fn keep_witness(&self, visit: &Visit<'_>) -> Result<(), Error> {
        let (witness, resource) = (self.witness(visit), &self.kind.resource);
        if !visit.report.status.get("inventory").is_null() {
            if witness.read().await?.is_some() {
                return Ok(());
            }
            // One that is made after the deletion would say that it was not an orphaning one.
            let owner = witness.client.get(resource, visit.name, Detail::Metadata).await?;
            if owner.is_none_or(|owner| owner["metadata"]["deletionTimestamp"].is_string()) {
                return Ok(());
            }
        }
        match witness.create_for(&visit.subject.owner(visit.name, resource), Json::Null).await {
            // A full quota of Secrets must not hold up the objects.
            Err(error) if error.is_forbidden() => tracing::warn!(%error, "--cascade=orphan may be missed"),
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn is_orphaning(&self, visit: &Visit<'_>) -> Result<bool, Error> {
        let owner = visit.subject.owner(visit.name, &self.kind.resource);
        Ok(Propagation::of(&visit.subject.finalizers) == Propagation::Orphan
            || self.witness(visit).read().await?.is_some_and(|witness| !Summary::of(&witness).refers_to(&owner)))
    }
}
