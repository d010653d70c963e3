//! Which edits of a looked-up object could change a render.

use std::sync::Arc;

use opwright_apply::{Identity, OwnedBy, Summary};
use opwright_chart::Fields;
use opwright_cluster::{Digest, Name, Subscription};
use opwright_manifest::{Fingerprint, ObjectId, VALUES_SOURCE, items};
use serde_json::Value as Json;

use crate::view::is_list;

/// What a render has seen of the answer to one lookup.
pub(crate) struct Relevance {
    digest: Digest,
    read: Vec<(Name, Fingerprint)>,
}

impl Relevance {
    pub fn new(asked: &ObjectId, answer: &Json, fields: Fields, identity: Arc<Identity>) -> Self {
        let (objects, fields) = match is_list(asked) {
            true => (items(&answer["items"]), fields.into_member("items")),
            false => (std::slice::from_ref(answer), fields),
        };
        let digest = move |object: &Json| {
            // The renderer itself asks these two things of whatever was found.
            let is_own = identity.owner_of(&Summary::of(object)) == OwnedBy::Us;
            Fingerprint::of(&(fields.view(object), is_own, &object["metadata"]["labels"][VALUES_SOURCE]))
        };
        Self {
            read: objects.iter().map(|object| (Name::of(object), digest(object))).collect(),
            digest: Box::new(digest),
        }
    }

    /// Has the lookup's subscription report no other edits.
    pub fn narrow(self, subscription: &Subscription) {
        subscription.narrow_to_fields(self.digest, self.read);
    }
}
