//! What is written down of each source's artifact, so that a restart needs no server.

use std::collections::HashMap;
use std::sync::Arc;

use opwright_cluster::Name;
use opwright_source::Links;
use serde::{Deserialize, Serialize};

use super::spec::{Details, Failure, Fetched};
use super::{Artifact, SourceKind, SourceRef, SourceState, Sources};
use crate::status::STALLED;
use crate::subject::Subject;

/// A record of another format is dropped, and its artifact is fetched again.
const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    format: u32,
    kind: String,
    namespace: String,
    name: String,
    uid: String,
    generation: i64,
    revision: String,
    digest: String,
    file_name: String,
    links: Arc<Links>,
    #[serde(flatten)]
    details: Details,
}

impl Sources {
    /// Blocks.
    pub(super) fn record(&self, source: &SourceRef, subject: &Subject, fetched: &Fetched) -> Result<(), Failure> {
        let artifact = &fetched.artifact;
        let record = Record {
            format: FORMAT,
            kind: source.kind.name().to_owned(),
            namespace: source.name.namespace.clone(),
            name: source.name.name.clone(),
            uid: subject.uid.clone(),
            generation: subject.generation,
            revision: artifact.revision.clone(),
            digest: artifact.digest.clone(),
            file_name: artifact.file_name.clone(),
            links: artifact.links.clone(),
            details: fetched.details.clone(),
        };
        let written = serde_json::to_vec(&record).map_err(std::io::Error::from);
        let written = written.and_then(|record| self.storage.write_record(source, &record, &artifact.blob));
        written.map_err(|error| {
            Failure::of_archiving(opwright_source::Error::from(error).about("cannot record the artifact"))
        })
    }

    /// Takes up the artifacts of an earlier process and posts them, so that no dependent waits for a server. Blocks.
    pub(super) fn restore(&self) -> HashMap<SourceRef, Restored> {
        let records = self.storage.read_records().filter_map(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        let restored = records.filter(|record| record.format == FORMAT).filter_map(|record| self.take_up(record));
        let restored = restored.collect();
        self.storage.remove_leftovers();
        restored
    }

    fn take_up(&self, record: Record) -> Option<(SourceRef, Restored)> {
        let Record { kind, namespace, name, uid, generation, revision, digest, file_name, links, details, .. } = record;
        let source = SourceRef { kind: SourceKind::named(&kind)?, name: Name::new(&namespace, &name) };
        let subject = self.kind(source.kind).subject(&source.name).filter(|it| it.uid == uid && !it.is_deleting)?;
        let status = subject.status();
        // Another process may have gone further meanwhile, and an older chart would be taken for an upgrade.
        if status.get("artifact")["revision"] != revision || status.get("artifact")["digest"] != digest {
            return None;
        }
        let reopened = self.storage.reopen(&source, &digest);
        let blob = reopened.inspect_err(|error| tracing::warn!("the stored artifact of {source} is dropped: {error}"));
        let artifact = Artifact::with_links(revision, &file_name, (blob.ok()?, links));
        let fetched = Fetched { artifact, details };
        let is_present = generation == subject.generation || subject.is_suspended;
        let is_usable = is_present && !status.holds(STALLED) && !fetched.lacks_verification(&subject);
        let state = if is_usable { SourceState::Ready(fetched.artifact.clone()) } else { SourceState::Pending };
        self.board.post(&source, &subject, state, Some(&fetched));
        Some((source, Restored { uid, generation, fetched }))
    }
}

/// The last good result of a source, until its first pass takes it.
pub(super) struct Restored {
    pub uid: String,
    pub generation: i64,
    pub fetched: Fetched,
}
