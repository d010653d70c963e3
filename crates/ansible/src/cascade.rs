//! Two empty Secrets with which a resource's deletion goes the way that was asked for.
//!
//! The garbage collector acts on `--cascade=orphan` and `foreground` at once, and then leaves no trace of either on the
//! resource. What it does to the *witness*, a dependent of the resource, shows which it was. The *anchor* has no owner
//! and is a second owner of each child, so a foreground deletion spares the children until the finalizer has run.

use opwright_apply::{CascadeSecret, WITNESS};
use opwright_cluster::{Detail, Error, Name, NameParts, Propagation};
use opwright_manifest::{items, text};
use serde_json::{Value as Json, json};

use crate::marks;
use crate::reconcile::Kind;
use crate::session::refusal;

const ANCHOR: &str = "anchor";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cascade {
    Background,
    Foreground,
    Orphan,
    /// The witness was collected, or never made.
    NoWitness,
    /// The operator may not read Secrets.
    Unknown,
}

/// Whether an owner reference is to some resource's anchor.
pub(crate) fn is_anchor(reference: &Json) -> bool {
    reference["kind"] == "Secret" && text(&reference["name"]).starts_with(&format!("opwright.{ANCHOR}."))
}

/// The witness and the anchor of one resource.
pub(crate) struct Helpers<'a> {
    kind: &'a Kind,
    resource: Name,
    uid: &'a str,
}

impl Kind {
    pub(crate) fn helpers<'a>(&'a self, resource: Name, uid: &'a str) -> Helpers<'a> {
        Helpers { kind: self, resource, uid }
    }
}

impl Helpers<'_> {
    pub async fn ensure_witness(&self) -> Result<(), Error> {
        let served = &self.kind.served.resource;
        // It blocks, so that a foreground deletion shows on the resource for as long as the witness exists.
        let reference = json!({
            "apiVersion": served.api_version(), "kind": served.kind, "name": self.resource.name, "uid": self.uid,
            "blockOwnerDeletion": true,
        });
        self.ensure(WITNESS, json!([reference])).await.map(drop)
    }

    /// The owner reference for children to bear. A Secret cannot own those of a cluster-scoped resource.
    pub async fn ensure_anchor(&self) -> Result<Option<Json>, Error> {
        self.ensure_witness().await?;
        if self.resource.namespace.is_empty() {
            return Ok(None);
        }
        if let Some(anchor) = self.secret(ANCHOR).read().await? {
            return Ok(Some(reference_to(&anchor)));
        }
        // An anchor that may not be deleted would hold the children for good.
        let NameParts { namespace, name } = self.secret(ANCHOR).name().into_parts();
        let right = json!({"verb": "delete", "resource": "secrets", "namespace": namespace, "name": name});
        let question = json!({"spec": {"resourceAttributes": right}});
        if self.kind.served.host.client.post(ACCESS_REVIEWS, &question).await?["status"]["allowed"] != true {
            return Err(refusal(403, format!("the operator may not delete Secrets in {namespace}")));
        }
        Ok(Some(reference_to(&self.ensure(ANCHOR, json!([])).await?)))
    }

    /// The owner reference to the anchor, if there is one that the operator may read.
    pub async fn anchor(&self) -> Result<Option<Json>, Error> {
        Ok(unless_forbidden(self.secret(ANCHOR).read().await)?.as_ref().map(reference_to))
    }

    /// How the resource is being deleted, as it reads now.
    pub async fn cascade(&self) -> Result<Cascade, Error> {
        // The collector changes the witness before it removes its finalizer, so the resource is read first.
        let resource = self.read_resource().await?.unwrap_or_default();
        let has = |finalizer: &str| items(&resource["metadata"]["finalizers"]).iter().any(|name| name == finalizer);
        if has("orphan") {
            return Ok(Cascade::Orphan);
        }
        if has("foregroundDeletion") {
            return Ok(Cascade::Foreground);
        }
        match self.secret(WITNESS).read().await {
            Ok(Some(witness)) if marks::refers_to(&witness, self.uid) => Ok(Cascade::Background),
            Ok(Some(_)) => Ok(Cascade::Orphan),
            Ok(None) => Ok(Cascade::NoWitness),
            Err(error) if error.is_forbidden() => Ok(Cascade::Unknown),
            Err(error) => Err(error),
        }
    }

    /// Children that have no other owner go with it, unless they are to be orphans.
    pub async fn remove_anchor(&self, cascade: Cascade) -> Result<(), Error> {
        self.secret(ANCHOR)
            .remove(if cascade == Cascade::Orphan { Propagation::Orphan } else { Propagation::Background })
            .await
    }

    pub async fn remove_witness(&self) -> Result<(), Error> {
        self.secret(WITNESS).remove(Propagation::Background).await
    }

    /// For a resource whose finalizer somebody else has removed: the anchor must not keep its children for good.
    pub async fn remove_if_abandoned(&self) -> Result<(), Error> {
        if self.read_resource().await?.is_some() {
            return Ok(());
        }
        self.remove_anchor(self.cascade().await?).await?;
        self.remove_witness().await
    }

    async fn read_resource(&self) -> Result<Option<Json>, Error> {
        let served = &self.kind.served;
        let resource = served.host.client.get(&served.resource, &self.resource, Detail::Metadata).await?;
        Ok(resource.filter(|resource| resource["metadata"]["uid"] == self.uid))
    }

    fn secret(&self, purpose: &'static str) -> CascadeSecret<'_> {
        let (own, host) = (&self.resource.namespace, &self.kind.served.host);
        let namespace = if own.is_empty() { &host.namespace } else { own };
        CascadeSecret { client: &host.client, namespace, purpose, uid: self.uid }
    }

    async fn ensure(&self, purpose: &'static str, owners: Json) -> Result<Json, Error> {
        match self.secret(purpose).read().await? {
            Some(secret) => Ok(secret),
            None => self.secret(purpose).create(owners, Json::Null).await,
        }
    }
}

pub(crate) fn unless_forbidden<T: Default>(outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}

fn reference_to(anchor: &Json) -> Json {
    json!({"apiVersion": "v1", "kind": "Secret", "name": anchor["metadata"]["name"], "uid": anchor["metadata"]["uid"]})
}
