//! What a release needs from the front end that serves its owner.

use std::collections::BTreeSet;
use std::future::ready;
use std::time::Instant;

use futures_util::future::BoxFuture;
use opwright_cluster::Error;
use opwright_manifest::{Fingerprint, ObjectId, Shape};
use serde_json::Value as Json;

/// The defaults are those of an owner that stores nothing and has no further settings.
pub trait Front: Send + Sync {
    /// Pod overrides and policy, for objects in these namespaces.
    fn shape<'a>(&'a self, namespaces: &'a BTreeSet<String>) -> BoxFuture<'a, Result<Shape, String>>;

    /// The digest of the owner's own pod overrides. A change of shape without them comes from policy.
    fn overrides(&self) -> Fingerprint;

    /// Reserves the time at which a change of policy may reach this release.
    fn rollout_slot(&self) -> Instant {
        Instant::now()
    }

    /// Makes sure that the owner outlives the release, and itself names these groups and kinds.
    fn announce(&self, _kinds: BTreeSet<(String, String)>) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    /// The groups and kinds among which the release's objects are looked for if its record is lost.
    fn announced_kinds(&self) -> BTreeSet<(String, String)> {
        BTreeSet::new()
    }

    /// The text of the owner's annotation [`opwright_apply::RUNS`], as it was when the pass began.
    fn runs(&self) -> Option<&str> {
        None
    }

    /// Makes sure that this is the text of that annotation. It fails rather than overwrite one that the pass has not seen.
    fn announce_runs(&self, _text: String) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }

    /// The resources that must be ready before a revision is made.
    fn needs(&self) -> Result<Vec<ObjectId>, String> {
        Ok(Vec::new())
    }

    /// Whether the owner's status says that its release was deployed.
    fn was_deployed(&self) -> bool {
        false
    }

    /// Whether the owner's status says that its present spec was deployed, hooks and all.
    fn is_spec_deployed(&self) -> bool {
        false
    }

    /// The manifest in the owner's status.
    fn published_manifest(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(ready(Ok(String::new())))
    }

    /// JSON pointers to the fields of an object whose drift does not count. An empty one exempts the object.
    fn ignored_paths(&self, _object: &Json) -> Vec<String> {
        Vec::new()
    }

    /// Whether the test hook of this name is run.
    fn runs_test(&self, _name: &str) -> bool {
        false
    }

    /// The name of another owner with this UID, if it exists. Its release is not ours to take.
    fn owner_with(&self, _uid: &str) -> Option<String> {
        None
    }
}
