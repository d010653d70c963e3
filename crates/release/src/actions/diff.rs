//! What a command would change. The release must be one [for a diff](crate::Release::for_diff).

use opwright_apply::Diff;
use opwright_manifest::{ObjectId, PodPaths};
use serde_json::Value as Json;

use super::{Action, Actions, latest};
use crate::diff::Differ;
use crate::draft::numbering;
use crate::revise::Reason;

impl Actions<'_> {
    /// What [`super::Command::Proceed`] would change. The error is fit to be shown.
    pub async fn diff_as_it_stands(&mut self) -> Result<Diff, String> {
        self.diff(None, None).await
    }

    /// What [`super::Command::Revise`] would change, after the front end has created `namespace`.
    pub async fn diff_of_revision(&mut self, namespace: Option<Json>) -> Result<Diff, String> {
        self.diff(Some(Reason::Asked), namespace).await
    }

    async fn diff(&mut self, reason: Option<Reason>, namespace: Option<Json>) -> Result<Diff, String> {
        let read = latest::read(&mut self.release, self.source, self.values, self.options.trusts_record).await;
        let latest = read.map_err(|error| self.release.describe(&error))?.map(|(latest, _)| latest);
        let action = match &latest {
            Some(latest) if reason.is_none() => latest.state.action(),
            _ if numbering(&self.release.history, latest.as_ref(), Reason::Asked).is_install => Action::Install,
            _ => Action::Upgrade,
        };
        let (mut diff, pod_paths) = (Diff::default(), &PodPaths::default());
        if let Some(namespace) = namespace {
            diff.add(&ObjectId::of(&namespace), Json::Null, namespace, pod_paths);
        }
        let (release, options) = (&mut self.release, self.options.of(action));
        let mut differ = Differ { release, source: self.source, options, pod_paths, diff };
        let outcome = Box::pin(differ.compare(latest, self.values, reason)).await;
        differ.finish(outcome)
    }
}
