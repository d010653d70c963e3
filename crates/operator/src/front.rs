//! What a release asks of the resource that owns it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::BoxFuture;
use opwright_apply::RUNS;
use opwright_cluster::{Detail, Error, Name, lock};
use opwright_engine::MetadataEdit;
use opwright_engine::annotations::KINDS;
use opwright_manifest::{Fingerprint, ObjectId, Shape, text};
use opwright_release::Front;
use opwright_watches::Watch;

use crate::helm::HelmKind;
use crate::inputs::Overrides;
use crate::subject::Subject;

/// helm-operator's, so that either program can finish what the other began. The second is from before its 1.4.
const FINALIZERS: [&str; 2] = ["helm.sdk.operatorframework.io/uninstall-release", "uninstall-helm-release"];

/// Each finalizer that an uninstall answers for.
pub(crate) fn finalizers_of(watch: &Watch) -> Vec<String> {
    FINALIZERS.into_iter().chain(predecessors_finalizers(watch)).map(str::to_owned).collect()
}

fn predecessors_finalizers(watch: &Watch) -> impl Iterator<Item = &str> {
    watch.rules.predecessor.iter().flat_map(|predecessor| &predecessor.finalizers).map(String::as_str)
}

/// Each group and kind in the annotation [`KINDS`].
fn announced_kinds(subject: &Subject) -> BTreeSet<(String, String)> {
    let listed = subject.annotation(KINDS).unwrap_or_default().split(',').filter(|kind| !kind.is_empty());
    let split = listed.map(|kind| kind.split_once('.').unwrap_or((kind, "")));
    split.map(|(kind, group)| (group.to_owned(), kind.to_owned())).collect()
}

pub(crate) struct ResourceFront<'a> {
    pub kind: &'a HelmKind,
    pub name: &'a Name,
    pub subject: &'a Subject,
    pub overrides: Result<Overrides, String>,
    pub needs: Result<Vec<ObjectId>, String>,
    /// What this pass has last written to [`RUNS`].
    pub announced_runs: Mutex<Option<String>>,
}

impl Front for ResourceFront<'_> {
    fn shape<'a>(&'a self, namespaces: &'a BTreeSet<String>) -> BoxFuture<'a, Result<Shape, String>> {
        Box::pin(async move {
            let overrides = self.overrides.clone()?;
            let shape = |policies| overrides.shape(&self.kind.watch, policies);
            self.kind.served.host.policies.shape(namespaces, shape).await
        })
    }

    fn overrides(&self) -> Fingerprint {
        self.overrides.as_ref().map(Overrides::fingerprint).unwrap_or_default()
    }

    fn rollout_slot(&self) -> Instant {
        self.kind.served.host.policies.rollout_slot()
    }

    fn announce(&self, kinds: BTreeSet<(String, String)>) -> BoxFuture<'_, Result<(), Error>> {
        let edit = move |subject: &Subject| {
            let announced = announced_kinds(subject);
            let spell = |(group, kind): &(String, String)| format!("{kind}.{group}").trim_end_matches('.').to_owned();
            let all = || announced.union(&kinds).map(spell).collect::<Vec<_>>().join(",");
            let present = FINALIZERS.into_iter().find(|finalizer| subject.has_finalizer(finalizer));
            MetadataEdit {
                add_finalizer: present.or(Some(FINALIZERS[0])),
                remove_finalizers: predecessors_finalizers(&self.kind.watch).collect(),
                annotations: Vec::from_iter((!announced.is_superset(&kinds)).then(|| (KINDS, Some(all())))),
            }
        };
        Box::pin(self.kind.served.edit_metadata(self.name, &self.subject.uid, edit))
    }

    fn announced_kinds(&self) -> BTreeSet<(String, String)> {
        announced_kinds(self.subject)
    }

    fn runs(&self) -> Option<&str> {
        self.subject.annotation(RUNS)
    }

    fn announce_runs(&self, text: String) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            let known = lock(&self.announced_runs).clone();
            let is_news = |listed: &str| Some(listed) != known.as_deref().or(self.runs()) && listed != text;
            let has_news = AtomicBool::new(false);
            let edit = |subject: &Subject| {
                has_news.store(subject.annotation(RUNS).is_some_and(is_news), Relaxed);
                let annotations = Vec::from_iter((!has_news.load(Relaxed)).then(|| (RUNS, Some(text.clone()))));
                MetadataEdit { annotations, ..MetadataEdit::default() }
            };
            self.kind.served.edit_metadata(self.name, &self.subject.uid, edit).await?;
            if has_news.into_inner() {
                return Err(Error::refused(409, "it has come to list other runs meanwhile"));
            }
            *lock(&self.announced_runs) = Some(text);
            Ok(())
        })
    }

    fn needs(&self) -> Result<Vec<ObjectId>, String> {
        self.needs.clone()
    }

    fn was_deployed(&self) -> bool {
        self.subject.conditions.get("Deployed").is_some_and(|deployed| deployed.status == "True")
    }

    fn is_spec_deployed(&self) -> bool {
        let (subject, conditions) = (self.subject, &self.subject.conditions);
        let deployed = conditions.get("Deployed").and_then(|deployed| deployed.observed_generation);
        // A resource that was restored from a backup counts its generations from 1 again.
        let is_current = deployed.is_none_or(|it| it >= subject.generation && Some(it) == subject.observed_generation);
        is_current && conditions.get("ReleaseFailed").is_none()
    }

    fn published_manifest(&self) -> BoxFuture<'_, Result<String, Error>> {
        Box::pin(async move {
            let resource =
                self.kind.served.host.client.get(&self.kind.served.resource, self.name, Detail::Full).await?;
            Ok(text(&resource.unwrap_or_default()["status"]["deployedRelease"]["manifest"]).to_owned())
        })
    }
}
