//! What a release asks of the HelmRelease that owns it.

use std::collections::BTreeSet;
use std::time::Instant;

use futures_util::future::BoxFuture;
use opwright_manifest::{Fingerprint, POD_OVERRIDES_ANNOTATION, PodOverrides, PodPaths, Shape, items, text};
use opwright_release::Front;
use serde_json::Value as Json;

use super::spec::Spec;
use crate::subject::{Kind, Subject};

const KINDS_WITH_DATA: [&str; 4] = ["Namespace", "PersistentVolume", "PersistentVolumeClaim", "Secret"];
const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

pub struct ReleaseFront<'a> {
    kind: &'a Kind,
    subject: &'a Subject,
    spec: &'a Spec,
    storage_namespace: &'a str,
    overrides: Result<PodOverrides, String>,
}

impl<'a> ReleaseFront<'a> {
    pub fn new(kind: &'a Kind, subject: &'a Subject, spec: &'a Spec, storage_namespace: &'a str) -> Self {
        let overrides = PodOverrides::of_resource(None, subject.annotation(POD_OVERRIDES_ANNOTATION));
        // Faulty overrides must not block a deletion.
        let overrides = overrides
            .or_else(|fault| if subject.is_deleting { Ok(Default::default()) } else { Err(fault.to_string()) });
        Self { kind, subject, spec, storage_namespace, overrides }
    }
}

/// Nothing is announced: the finalizer is there already, and the status lists the kinds.
impl Front for ReleaseFront<'_> {
    fn shape<'a>(&'a self, namespaces: &'a BTreeSet<String>) -> BoxFuture<'a, Result<Shape, String>> {
        Box::pin(async move {
            let overrides = self.overrides.clone()?;
            let shape = |policies| Shape::new(overrides.clone(), PodPaths::default(), policies);
            self.kind.host.policies.shape(namespaces, shape).await
        })
    }

    fn overrides(&self) -> Fingerprint {
        Fingerprint::of(&self.overrides.as_ref().map(PodOverrides::digest).ok())
    }

    fn rollout_slot(&self) -> Instant {
        self.kind.host.policies.rollout_slot()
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

    fn ignored_paths(&self, object: &Json) -> Vec<String> {
        if ["labels", "annotations"].iter().any(|section| object["metadata"][section][DRIFT_DETECTION] == "disabled") {
            return vec![String::new()];
        }
        self.spec.drift_detection.ignore.paths_of(object)
    }

    fn runs_test(&self, name: &str) -> bool {
        let named = |exclude| self.spec.test.filters.iter().filter(move |filter| filter.exclude == exclude);
        self.spec.test.enable
            && named(true).all(|filter| filter.name != name)
            && (named(false).next().is_none() || named(false).any(|filter| filter.name == name))
    }

    fn owner_with(&self, uid: &str) -> Option<String> {
        let name = self.kind.name_of(uid)?;
        // Where its own records are elsewhere, these are restored copies.
        let status = self.kind.subject(&name)?.status();
        let is_elsewhere = status.get("storageNamespace").as_str().is_some_and(|its| its != self.storage_namespace);
        (!is_elsewhere).then(|| format!("the HelmRelease {name}"))
    }
}
