//! Looks after a release whose source has no artifact. Its record holds all that a repair needs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_chart::Chart;
use opwright_manifest::text;

use super::act::{Missing, Supply};
use super::{ARTIFACT_FAILED, Controller, Halt, Memo, Visit, digest};
use crate::sources::{SourceRef, SourceState, outline};
use crate::status::READY;

const SOURCE_NOT_READY: &str = "SourceNotReady";
/// A source that answers within this time is waited for, which saves its releases a pass each.
const PATIENCE: Duration = Duration::from_secs(2);

impl Controller {
    /// Makes no revision. A release stays ready only if it was, and nothing has changed but that the artifact is lost.
    pub(super) async fn serve_without_chart(
        &self,
        visit: &mut Visit<'_>,
        memo: &mut Memo,
        source: &SourceRef,
        state: SourceState,
    ) -> Result<Option<Instant>, Halt> {
        let (halt, is_lost) = match state {
            SourceState::NotReady { message, is_lost, .. } => {
                (Halt::Wait(SOURCE_NOT_READY, format!("{source} is not ready: {message}")), is_lost)
            }
            SourceState::Absent => (Halt::Wait(ARTIFACT_FAILED, format!("{source} does not exist")), false),
            _ => (Halt::Pending, false),
        };
        let is_installed = visit.ledger.place(visit.name) == Some(visit.spec.place(visit.name));
        let Some(outline) = is_installed.then(|| last_outline(visit)).flatten() else { return Err(halt) };
        if matches!(halt, Halt::Pending) {
            let due = *memo.pending_since.get_or_insert_with(Instant::now) + PATIENCE;
            if due > Instant::now() {
                visit.context.requeue_at(Some(due));
                return Err(halt);
            }
        }
        // What may not use its source stays as it is.
        if self.sources.check_access(source, &visit.name.namespace).await.is_err() {
            return Err(halt);
        }
        let status = &visit.ledger.status;
        let is_unchanged = is_lost
            && *status.get("lastAttemptedGeneration") == visit.subject.generation
            && status
                .conditions
                .get(READY)
                .is_some_and(|ready| ![SOURCE_NOT_READY, ARTIFACT_FAILED].contains(&&*ready.reason));
        let values = match self.values(visit, memo).await {
            Ok(values) => values,
            Err(cause) => return Err(if is_unchanged { Halt::Fail("ValuesError", cause) } else { halt }),
        };
        let has_same_values = *visit.ledger.status.get("lastAttemptedConfigDigest") == digest::of_values(&values.map);
        let notice = format!("{source} has no artifact, so the release is kept as its record says");
        let missing = Missing { halt, notice, is_needed: !(is_unchanged && has_same_values) };
        let values = match Box::pin(self.preserved(visit, memo, (&outline, &values))).await? {
            Some(preserved) => preserved.under(values),
            None => values,
        };
        Box::pin(self.act(visit, memo, outline, &values, Supply::Missing(missing))).await
    }
}

/// The name and version of the chart that was last asked for tell whether a revision is in sync.
fn last_outline(visit: &Visit<'_>) -> Option<Arc<Chart>> {
    let head = visit.ledger.head();
    let version = visit.ledger.status.get("lastAttemptedRevision").as_str().unwrap_or(text(&head["chartVersion"]));
    outline(text(&head["chartName"]), version, false, "").ok()
}
