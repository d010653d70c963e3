//! Empty Secrets that take part in a resource's deletion in the place of its children.

use opwright_cluster::{Client, Detail, Error, Name, NameParts, Propagation, Resource};
use opwright_manifest::text;
use serde_json::{Value as Json, json};

use crate::{OWNER_LABEL, Owner};

/// Its value is the Secret's purpose.
const LABEL: &str = "opwright.dev/cascade";
/// The purpose of a dependent of the resource. What the garbage collector does to it shows how the resource was deleted.
pub const WITNESS: &str = "witness";

/// One such Secret, whether or not it exists.
pub struct CascadeSecret<'a> {
    /// Reads and writes it.
    pub client: &'a Client,
    /// Where it is.
    pub namespace: &'a str,
    /// What it is for, such as [`WITNESS`].
    pub purpose: &'a str,
    /// The resource's UID.
    pub uid: &'a str,
}

impl CascadeSecret<'_> {
    /// The Secret's name, which holds the UID.
    pub fn name(&self) -> Name {
        Name::new(self.namespace, &format!("opwright.{}.{}", self.purpose, self.uid))
    }

    /// Its metadata, if it exists and is the resource's.
    pub async fn read(&self) -> Result<Option<Json>, Error> {
        let secret = self.client.get(&secrets(), &self.name(), Detail::Metadata).await?;
        Ok(secret.filter(|secret| secret["metadata"]["labels"][OWNER_LABEL] == self.uid))
    }

    /// `labels` is a map of further labels, or null.
    pub async fn create(&self, owners: Json, mut labels: Json) -> Result<Json, Error> {
        let NameParts { namespace, name } = self.name().into_parts();
        (labels[LABEL], labels[OWNER_LABEL]) = (self.purpose.into(), self.uid.into());
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels, "ownerReferences": owners});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "type": LABEL, "immutable": true, "metadata": metadata});
        self.client.create(&secrets(), &secret, Detail::Metadata).await
    }

    /// Creates it as a dependent of the resource that holds up no deletion.
    pub async fn create_for(&self, owner: &Owner, labels: Json) -> Result<Json, Error> {
        let mut reference = owner.reference();
        reference["blockOwnerDeletion"] = false.into();
        self.create(json!([reference]), labels).await
    }

    /// One that may not be read was never made.
    pub async fn remove(&self, how: Propagation) -> Result<(), Error> {
        match self.read().await {
            Ok(Some(secret)) => {
                self.client.delete_with(&secrets(), &self.name(), text(&secret["metadata"]["uid"]), how).await
            }
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(()),
        }
    }
}

fn secrets() -> Resource {
    Resource::built_in("v1", "Secret", true)
}
