//! Lets a deleted resource go, after the children that the garbage collector will not find.

use opwright_cluster::{Detail, Error, Name};
use opwright_manifest::text;
use opwright_operator::Subject;
use opwright_release::{Owner, is_kept};
use serde_json::json;

use crate::kind::Kind;
use crate::session::refusal;
use crate::{marks, record};

impl Kind {
    pub(crate) async fn let_go(&self, owner: &Owner, subject: &Subject) -> Result<(), Error> {
        let host = &self.served.host;
        let catalog = host.discovery.catalog();
        let orphans = subject.finalizers.iter().any(|name| name == "orphan");
        let mut children = record::read(subject);
        children.retain(|id| record::is_ours_to_delete(id, owner) && !orphans);
        for id in &children {
            let Some(resource) = catalog.preferred(&id.group, &id.kind) else { continue };
            let deleting = async {
                let Some(live) = host.client.get(resource, &id.into(), Detail::Metadata).await? else { return Ok(()) };
                // Whoever may edit the resource may edit the list, so only the object's own marks count.
                if !marks::is_labelled_for(&live, owner) || !marks::is_annotated_for(&live, owner) || is_kept(&live) {
                    return Ok(());
                }
                host.client.delete(resource, &id.into(), text(&live["metadata"]["uid"])).await
            };
            match deleting.await {
                // Roles written for ansible-operator never needed this right.
                Err(error) if error.is_forbidden() => tracing::warn!(%error, "{id} is left behind"),
                deleted => deleted.map_err(|error| refusal(500, format!("cannot delete {id}: {error}")))?,
            }
        }
        let remove = |subject: &Subject| {
            let is_ours = |name: &String| name == record::FINALIZER || Some(name) == self.finalizer_on(subject);
            let others: Vec<_> = subject.finalizers.iter().filter(|name| !is_ours(name)).collect();
            (others.len() < subject.finalizers.len()).then(|| json!({"finalizers": others}))
        };
        match self.served.edit_metadata(&Name::from(&owner.id), &owner.uid, remove).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }
}
