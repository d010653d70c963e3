//! Runs builds beside the event loop, and remembers each Kustomization's last.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use opwright_kustomize::{Files, Remote, Repository};
use opwright_manifest::Fingerprint;
use opwright_source::RemoteBases;

use super::build::{Build, Builder};
use super::inputs::{Inputs, Wanted};
use super::{ARTIFACT_FAILED, BUILD_FAILED, Controller, Halt, Memo, Visit};
use crate::sources::Artifact;

/// Bounds the memory of builds, as for charts.
pub const AT_ONCE: usize = 2;

pub struct LastBuild {
    /// The digest of what it was made from.
    inputs: Fingerprint,
    /// It has a remote base, which may change by itself.
    is_remote: bool,
    outcome: Result<Arc<Build>, Halt>,
}

/// Notes that a build needs a server. It is then run again, without keeping others from their turn.
#[derive(Default)]
pub struct Postponed(pub Cell<bool>);

impl Remote for Postponed {
    fn download(&self, _: &str, _: usize) -> Result<Vec<u8>, String> {
        self.0.set(true);
        Err(String::new())
    }

    fn check_out(&self, _: &Repository) -> Result<Rc<dyn Files>, String> {
        self.0.set(true);
        Err(String::new())
    }
}

impl Controller {
    pub(super) async fn build(
        &self,
        visit: &Visit<'_>,
        memo: &mut Memo,
        artifact: &Arc<Artifact>,
    ) -> Result<Arc<Build>, Halt> {
        let (host, generation) = (&self.kind.host, visit.subject.generation);
        let default_keys = self.settings.sops_age_secret.as_ref();
        let default_keys = default_keys.map(|name| opwright_cluster::Name::new(&host.namespace, name));
        let (wanted, waker) = (Wanted::all(&visit.spec, visit.name, default_keys), self.kind.waker(visit.name));
        let inputs = memo.inputs.follow((host, &self.settings), (&visit.spec, generation), &wanted, &waker).await?;
        let digest = Fingerprint::of(&(generation, &artifact.digest, inputs.digest()));
        let stands = |last: &&LastBuild| {
            last.inputs == digest && !(last.is_remote && visit.is_poll) && !matches!(last.outcome, Err(Halt::Retry(..)))
        };
        if let Some(last) = memo.build.as_ref().filter(stands) {
            return last.outcome.clone();
        }
        let (outcome, is_remote) = Box::pin(self.build_anew(visit, artifact, inputs)).await?;
        let outcome = match outcome {
            Err(Halt::Fail(reason, message)) if is_remote => Err(Halt::Retry(reason, message)),
            outcome => outcome.map(Arc::new),
        };
        memo.build.insert(LastBuild { inputs: digest, is_remote, outcome }).outcome.clone()
    }

    /// Also says whether a server was asked.
    async fn build_anew(
        &self,
        visit: &Visit<'_>,
        artifact: &Arc<Artifact>,
        inputs: Arc<Inputs>,
    ) -> Result<(Result<Build, Halt>, bool), Halt> {
        let turn = self.builds.clone().acquire_owned().await;
        let unreadable = |cause| Halt::Retry(ARTIFACT_FAILED, format!("cannot unpack the artifact: {cause}"));
        let tree = self.sources.tree(artifact).await.map_err(unreadable)?;
        let (spec, settings, scratch) = (visit.spec.clone(), self.settings.clone(), self.sources.scratch());
        let deadline = Instant::now().checked_add(visit.times.timeout);
        let build = move || {
            let postponed = Postponed::default();
            let builder = Builder::new(&tree, &spec, &inputs, &settings, &postponed);
            let local = builder.build();
            drop(turn);
            match postponed.0.get() {
                false => (local, false),
                true if settings.working_tree.as_ref().is_some_and(|tree| tree.is_offline) => {
                    (Err(Halt::Stall("Offline", "it has a remote base, and --offline is given".into())), false)
                }
                true => (Builder { remote: Some(&RemoteBases::new(scratch, deadline)), ..builder }.build(), true),
            }
        };
        let stopped = |_| Halt::Retry(BUILD_FAILED, "the build stopped unexpectedly".into());
        tokio::task::spawn_blocking(build).await.map_err(stopped)
    }
}
