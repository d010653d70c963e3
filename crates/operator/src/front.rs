//! What a release asks of the resource that owns it.

use std::collections::BTreeSet;
use std::time::Instant;

use opwright_cluster::{Detail, Error, Name};
use opwright_manifest::{Fingerprint, Shape, text};
use opwright_release::Front;

use crate::finalizer::announced_kinds;
use crate::helm::HelmKind;
use crate::inputs::Overrides;
use crate::subject::Subject;

pub(crate) struct ResourceFront<'a> {
    pub kind: &'a HelmKind,
    pub name: &'a Name,
    pub subject: &'a Subject,
    pub overrides: Result<Overrides, String>,
}

impl Front for ResourceFront<'_> {
    async fn shape(&self, namespaces: &BTreeSet<String>) -> Result<Shape, String> {
        let overrides = self.overrides.clone()?;
        self.kind.served.host.policies.shape(namespaces, |policies| overrides.shape(&self.kind.watch, policies)).await
    }

    fn overrides(&self) -> Fingerprint {
        self.overrides.as_ref().map(Overrides::fingerprint).unwrap_or_default()
    }

    fn rollout_slot(&self) -> Instant {
        self.kind.served.host.policies.rollout_slot()
    }

    async fn announce(&self, kinds: BTreeSet<(String, String)>) -> Result<(), Error> {
        self.kind.hold(self.name, &self.subject.uid, kinds).await
    }

    fn announced_kinds(&self) -> BTreeSet<(String, String)> {
        announced_kinds(self.subject)
    }

    fn was_deployed(&self) -> bool {
        self.subject.conditions.get("Deployed").is_some_and(|deployed| deployed.status == "True")
    }

    async fn published_manifest(&self) -> Result<String, Error> {
        let resource = self.kind.served.host.client.get(&self.kind.served.resource, self.name, Detail::Full).await?;
        Ok(text(&resource.unwrap_or_default()["status"]["deployedRelease"]["manifest"]).to_owned())
    }
}
