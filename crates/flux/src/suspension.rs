//! A suspended object changes nothing, but its workloads still count in the status of the policies that govern them.

use opwright_apply::Registration;
use opwright_cluster::Name;
use opwright_manifest::PodPaths;

use crate::kustomization::inventory;
use crate::subject::{Kind, Subject};

/// Counts by the inventory. A change of policy wakes the object for as long as the result is held.
pub async fn count_workloads(kind: &Kind, name: &Name, subject: &Subject) -> Registration {
    // The bare UID is the applier's key, and it may still hold that from before the suspension.
    let key = format!("{}/suspended", subject.uid);
    let registration = kind.host.informers.wakers.register(&key, kind.waker(name));
    kind.count_workloads(name, &inventory::objects(&subject.status()), &PodPaths::default()).await;
    registration
}
