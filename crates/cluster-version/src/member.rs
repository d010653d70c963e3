//! One object of a platform: as it is wanted, and as the inventory has it. No I/O.

use opwright_apply::{Desired, Entry, InvalidObject, Owner, RELEASE_NAME, RELEASE_NAMESPACE};
use opwright_cluster::Catalog;
use opwright_manifest::{Fingerprint, ObjectId, Predecessor, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::NAME;

/// The field managers with which people start a workload that the platform then takes over.
const BY_KUBECTL: [&str; 3] = ["kubectl", "kubectl-client-side-apply", "kubectl-create"];

/// Nothing refers to the platform, so its objects outlive any ClusterVersion.
pub fn owner() -> Owner {
    let (id, api_version) = Default::default();
    Owner { id, api_version, uid: NAME.to_owned(), operator: NAME.to_owned(), is_referenced: false }
}

/// An object as the payload and policy make it. It names a namespace if and only if it has one.
pub struct Wanted {
    pub object: Json,
    pub is_create_only: bool,
    /// The digest of its spec before it was shaped: a change of policy alone runs no Job again.
    pub own_spec: Fingerprint,
}

impl Wanted {
    /// The object with the platform's marks.
    pub fn desired(self) -> Result<Desired, InvalidObject> {
        let mut desired = Desired::new(self.object, "", &Catalog::default())?;
        // They would make the object a Helm release's, and so no longer the platform's.
        if let Some(Json::Object(annotations)) = desired.json.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| key != RELEASE_NAME && key != RELEASE_NAMESPACE);
        }
        owner().label(&mut desired.json, &desired.entry.id);
        desired.fixed_spec = desired.fixed_spec.and(Some(self.own_spec));
        desired.entry.write = if self.is_create_only { Write::Once } else { Write::Fields };
        desired.entry.body = Fingerprint::of(&(&desired.json, self.is_create_only));
        // Otherwise no later version could take a probe or a variable out of a workload that was first applied by hand.
        let by_kubectl = || Predecessor { field_managers: BY_KUBECTL.map(String::from).into(), ..Default::default() };
        desired.predecessor = (desired.id().group == "apps").then(by_kubectl);
        Ok(desired)
    }
}

/// What is stored of one object, before it is first applied and whenever a pass has changed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member(pub Entry);

impl Member {
    pub fn of(wanted: Wanted) -> Result<Self, InvalidObject> {
        wanted.desired().map(|desired| Self(desired.entry))
    }

    /// For an object that was applied before its entry was lost. If it is a Job and has gone, it is not run again.
    pub fn applied_before(wanted: Wanted) -> Result<Self, InvalidObject> {
        wanted.desired().map(|desired| Self(Entry { fixed_spec: desired.fixed_spec, ..desired.entry }))
    }

    pub fn id(&self) -> &ObjectId {
        &self.0.id
    }

    pub fn rename(&mut self, id: ObjectId) {
        self.0.id = id;
    }

    pub fn is_applied(&self) -> bool {
        self.0.is_applied()
    }

    pub fn apply_again(&mut self) {
        self.0.fields = None;
    }

    pub fn is_create_only(&self) -> bool {
        self.0.write == Write::Once
    }

    pub fn notice(&self) -> Option<&str> {
        self.0.notice.as_deref()
    }

    /// Whether both stand for the same object with the same content.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.0.id, self.0.body) == (&other.0.id, other.0.body)
    }

    /// `wanted`, with what is known of the object so far.
    pub fn aimed_at(&self, wanted: &Self) -> Self {
        Self(Entry { id: wanted.0.id.clone(), ..self.0.aimed_at(wanted.0.clone()) })
    }
}
