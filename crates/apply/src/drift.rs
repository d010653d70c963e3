//! Tells by a dry run whether an object whose fields have changed hands really differs.

use opwright_cluster::{ApplyOptions, Detail};
use opwright_manifest::Fingerprint;

use crate::autoscalers::spare_replicas;
use crate::diff::drop_bookkeeping;
use crate::yielding::{copy_at, yielded};
use crate::{Desired, Error, ObjectSet, Reader, Summary};

/// What came of the last comparison of an object.
pub(crate) struct Examined {
    /// The digest of its summary at the time.
    pub seen: Fingerprint,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Exempt,
    /// Somebody has written one of our fields, but no value that counts differs.
    Alike,
    Drifted,
}

pub(crate) fn digest_of(live: Option<&Summary>) -> Fingerprint {
    Fingerprint::of(&live.map(|live| (&live.uid, live.fields, live.replicas)))
}

pub(crate) async fn examine(
    reader: &mut Reader<'_>,
    (set, others): (&ObjectSet, &[Desired]),
    wanted: &Desired,
    live: Option<&Summary>,
) -> Result<Verdict, Error> {
    if wanted.ignored_paths.iter().any(String::is_empty) {
        return Ok(Verdict::Exempt);
    }
    let Some(live) = live else { return Ok(Verdict::Drifted) };
    let (id, mut object) = (wanted.id(), wanted.json.clone());
    spare_replicas(reader, set, others, &mut object, live).await;
    let mut before = reader.read_whole(id, wanted.api_version()).await?;
    let yielded = yielded(wanted, &before, reader.marks, false);
    let pointers = wanted.ignored_paths.iter().chain(yielded.iter().map(|field| &field.pointer));
    pointers.for_each(|pointer| copy_at(&mut object, pointer, &before));
    let resource = reader.resource_to_write(id, &object).await?;
    let mut after = match reader.client.dry_run().apply(&resource, object, ApplyOptions::new(Detail::Full)).await {
        Err(error) if error.is_transient() => return Err(Error::of("compare", id)(error)),
        applied => applied.map(|applied| applied.object).unwrap_or_default(),
    };
    [&mut before, &mut after].into_iter().for_each(drop_bookkeeping);
    Ok(if before == after { Verdict::Alike } else { Verdict::Drifted })
}
