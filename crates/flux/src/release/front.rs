//! What a release asks of the HelmRelease that owns it.

use std::collections::BTreeSet;
use std::time::Instant;

use opwright_cluster::Error;
use opwright_engine::policy::Policies;
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION, PodOverrides, PodPaths, Shape, items, text};
use opwright_release::Front;

use crate::subject::Subject;

const KINDS_WITH_DATA: [&str; 4] = ["Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret"];

pub struct ReleaseFront<'a> {
    policies: &'a Policies,
    subject: &'a Subject,
    overrides: Result<PodOverrides, String>,
}

impl<'a> ReleaseFront<'a> {
    pub fn new(policies: &'a Policies, subject: &'a Subject) -> Self {
        let overrides = PodOverrides::of_resource(None, subject.annotation(POD_OVERRIDES_ANNOTATION));
        // Faulty overrides must not block a deletion.
        let overrides = overrides
            .or_else(|fault| if subject.is_deleting { Ok(Default::default()) } else { Err(fault.to_string()) });
        Self { policies, subject, overrides }
    }
}

impl Front for ReleaseFront<'_> {
    async fn shape(&self, namespaces: &BTreeSet<String>) -> Result<Shape, String> {
        let overrides = self.overrides.clone()?;
        self.policies.shape(namespaces, |policies| Shape::new(overrides.clone(), PodPaths::default(), policies)).await
    }

    fn overrides(&self) -> Fingerprint {
        Fingerprint::of(&self.overrides.as_ref().map(PodOverrides::digest).ok())
    }

    fn rollout_slot(&self) -> Instant {
        self.policies.rollout_slot()
    }

    /// The finalizer is there already, and the status lists the kinds.
    async fn announce(&self, _: BTreeSet<(String, String)>) -> Result<(), Error> {
        Ok(())
    }

    fn announced_kinds(&self) -> BTreeSet<(String, String)> {
        let status = self.subject.status();
        let kind_of = |entry| {
            let (rest, kind) = text(entry).rsplit_once('_')?;
            Some((rest.rsplit_once('_')?.1.to_owned(), kind.to_owned()))
        };
        let listed = items(&status.get("inventory")["entries"]).iter().filter_map(|entry| kind_of(&entry["id"]));
        // An uninstall that was not a deletion has left these behind, and cleared the inventory.
        let left = KINDS_WITH_DATA.iter().filter(|_| status.get("lastAttemptedReleaseAction").is_string());
        listed.chain(left.map(|kind| (String::new(), (*kind).to_owned()))).collect()
    }

    fn was_deployed(&self) -> bool {
        items(self.subject.status().get("history")).iter().any(|revision| revision["status"] == "deployed")
    }

    async fn published_manifest(&self) -> Result<String, Error> {
        Ok(String::new())
    }
}
