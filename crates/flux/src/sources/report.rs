//! Tells what a source's pass found, in Flux's conditions and Events.

use opwright_cluster::Error;
use opwright_engine::{Event, Severity};
use serde_json::{Value as Json, json};

use super::server::{alias_of, folder_of};
use super::spec::{
    BUILD_FAILED, Details, FETCH_FAILED, Failure, Fetched, INCLUDE_UNAVAILABLE, SOURCE_VERIFIED, STORAGE_FAILED,
};
use super::{Artifact, SourceKind, SourceRef, Sources};
use crate::status::{READY, RECONCILING, STALLED, Status};
use crate::subject::{Context, Subject};

const IN_STORAGE: &str = "ArtifactInStorage";
/// Present only while true. The last is Flux's alone, and would be stale once we have taken over.
const PASSING: [&str; 7] =
    [FETCH_FAILED, BUILD_FAILED, INCLUDE_UNAVAILABLE, STORAGE_FAILED, STALLED, RECONCILING, "ArtifactOutdated"];

pub(super) struct Report<'a> {
    pub sources: &'a Sources,
    pub source: &'a SourceRef,
    pub subject: &'a Subject,
}

impl Sources {
    /// An artifact as a status shows it. Its time stays that of `before`, if that is the same artifact.
    pub(super) fn describe(&self, source: &SourceRef, artifact: &Artifact, before: &Json) -> Json {
        let path = format!("{}/{}", folder_of(source), artifact.file_name);
        let is_same = before["revision"] == artifact.revision && before["digest"] == artifact.digest;
        let since = before["lastUpdateTime"].as_str().filter(|_| is_same).map(str::to_owned);
        json!({
            "url": format!("{}/{path}", self.base_url), "path": path,
            "revision": artifact.revision, "digest": artifact.digest, "size": artifact.blob.size,
            "lastUpdateTime": since.unwrap_or_else(|| format!("{:.0}", jiff::Timestamp::now())),
        })
    }
}

impl Report<'_> {
    /// For an object that only holds settings.
    pub async fn nothing(&self, context: &mut Context) -> Result<(), Error> {
        let mut status = self.subject.status();
        status.conditions = Default::default();
        ["artifact", "url"].into_iter().for_each(|field| status.set(field, Json::Null));
        status.write(context).await
    }

    /// Only a generation that the status says nothing of yet is reported as under way.
    pub async fn progress(&self, context: &mut Context) -> Result<(), Error> {
        let mut status = self.subject.status();
        let described = status.conditions.get(READY).and_then(|ready| ready.observed_generation);
        if self.subject.is_suspended || described == Some(self.subject.generation) {
            return Ok(());
        }
        status.conditions.remove(STALLED);
        status.mark(RECONCILING, true, "Progressing", "building artifact");
        status.mark(READY, None, "Progressing", "building artifact");
        status.write(context).await
    }

    pub async fn outcome(
        &self,
        context: &mut Context,
        fetched: Option<&Fetched>,
        failure: Option<&Failure>,
    ) -> Result<(), Error> {
        let before = self.subject.status();
        let mut status = before.clone();
        self.show_artifact(fetched, &mut status);
        // While it is true, it describes the artifact that is stored.
        if !status.holds(SOURCE_VERIFIED) || fetched.is_none_or(|fetched| !fetched.details.is_verified) {
            let is_refused = failure.is_some_and(|failure| failure.condition == SOURCE_VERIFIED);
            status.conditions.retain(|condition| condition.kind != SOURCE_VERIFIED || is_refused);
        }
        match (failure, fetched) {
            (Some(failure), _) => show_failure(failure, &mut status),
            // The other conditions go on describing the generation that was last worked on.
            (None, _) if self.subject.is_suspended && before.holds(READY) => {
                before.conditions.get(READY).inspect(|ready| status.mark(READY, true, &ready.reason, &ready.message));
            }
            (None, Some(fetched)) => {
                PASSING.into_iter().for_each(|kind| status.conditions.remove(kind));
                let Details { reason, message, .. } = &fetched.details;
                status.mark(READY, true, reason, message);
                status.mark(IN_STORAGE, true, reason, message);
                if fetched.details.is_verified {
                    let noun = if self.source.kind == SourceKind::HelmChart { "version" } else { "revision" };
                    let message = format!("verified signature of {noun} {}", fetched.artifact.revision);
                    status.mark(SOURCE_VERIFIED, true, "Succeeded", &message);
                }
                status.set("observedGeneration", self.subject.generation);
            }
            (None, None) => {}
        }
        // Or else whoever waits for the source would take it for one that is still being worked on.
        if self.subject.is_suspended && status.conditions.get(READY).is_some() {
            status.set("observedGeneration", self.subject.generation);
        }
        if let Some(token) = self.subject.requested_at().filter(|_| !self.subject.is_suspended) {
            status.set("lastHandledReconcileAt", token);
        }
        status.write(context).await?;
        self.record_events(context, &before, &status).await;
        Ok(())
    }

    fn show_artifact(&self, fetched: Option<&Fetched>, status: &mut Status) {
        let Some(fetched) = fetched else {
            ["artifact", "url"].into_iter().for_each(|field| status.set(field, Json::Null));
            return status.conditions.remove(IN_STORAGE);
        };
        let mut artifact = self.sources.describe(self.source, &fetched.artifact, status.get("artifact"));
        if !fetched.details.metadata.is_empty() {
            artifact["metadata"] = json!(fetched.details.metadata);
        }
        status.set("artifact", artifact);
        let alias = alias_of(self.source.kind);
        status.set("url", alias.map(|alias| format!("{}/{}/{alias}", self.sources.base_url, folder_of(self.source))));
        for (field, value) in &fetched.details.observed {
            let mut value = value.clone();
            keep_times(&mut value, status.get(field));
            status.set(field, value);
        }
    }

    /// Of a failure or an artifact when it first appears, rather than at every pass.
    async fn record_events(&self, context: &mut Context, before: &Status, after: &Status) {
        let Some(ready) = after.conditions.get(READY) else { return };
        context.warn_if_new(READY, (ready.status == "False").then_some(ready)).await;
        let is_new =
            ["revision", "digest"].iter().any(|field| before.get("artifact")[field] != after.get("artifact")[field]);
        if after.holds(READY) && (is_new || !before.holds(READY)) {
            let reason =
                if is_new && self.source.kind != SourceKind::HelmChart { "NewArtifact" } else { &ready.reason };
            context.record(Event { severity: Severity::Normal, reason, message: ready.message.clone() }).await;
        }
    }
}

fn show_failure(failure: &Failure, status: &mut Status) {
    let Failure { condition, reason, message, stalls, .. } = failure;
    let kept = [*condition, if *stalls { STALLED } else { RECONCILING }];
    PASSING.into_iter().filter(|kind| !kept.contains(kind)).for_each(|kind| status.conditions.remove(kind));
    status.mark(READY, false, reason, message);
    status.mark(condition, *condition != SOURCE_VERIFIED, reason, message);
    match stalls {
        true => status.stall(reason, message),
        false => status.mark(RECONCILING, true, "ProgressingWithRetry", "building artifact"),
    }
}

/// In a list of artifacts, those that were there before keep their time.
fn keep_times(list: &mut Json, before: &Json) {
    for (index, artifact) in list.as_array_mut().into_iter().flatten().enumerate() {
        if artifact["digest"].is_string() && artifact["digest"] == before[index]["digest"] {
            artifact["lastUpdateTime"] = before[index]["lastUpdateTime"].clone();
        }
    }
}
