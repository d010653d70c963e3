//! The health of a set, which is that of its least healthy object.

use std::sync::Arc;

use opwright_manifest::{Health, ObjectId};
use serde_json::Value as Json;

use crate::{Entry, Error, Reader, RunState, Summary};

const UNFINISHED: &str = "has not finished";

/// A user's own rules of health, for kinds that the usual ones do not know.
pub trait HealthCheck: Send + Sync {
    /// Whether [`Self::health`] stands in for the usual rules.
    fn judges(&self, id: &ObjectId) -> bool;

    /// It runs off the event loop, and gets null for an object that has gone.
    fn health(&self, object: &Json) -> Health;
}

/// The default goes by the usual rules alone.
#[derive(Clone, Default)]
pub struct HealthOptions {
    /// A Job is ready only once it has finished.
    pub waits_for_jobs: bool,
    /// Rules that come before the usual ones.
    pub check: Option<Arc<dyn HealthCheck>>,
}

/// The first object that has failed, or else the first that is not ready.
pub fn least_healthy<'a>(objects: impl IntoIterator<Item = (&'a ObjectId, Health)>) -> Option<(ObjectId, Health)> {
    let unready = objects.into_iter().filter(|(_, health)| *health != Health::Ready);
    let least = unready.min_by_key(|(_, health)| matches!(health, Health::Progressing(_)));
    least.map(|(id, health)| (id.clone(), health))
}

impl HealthOptions {
    /// Whether the object is judged by a user's rules, for which no summary is enough.
    pub fn has_check_for(&self, id: &ObjectId) -> bool {
        self.check.as_ref().is_some_and(|check| check.judges(id))
    }

    /// The health of one object of a set, by the watches where they suffice.
    pub async fn judge(&self, reader: &mut Reader<'_>, entry: &Entry) -> Result<Health, Error> {
        let live = reader.observe(&entry.id).await?.filter(|_| entry.run.is_none() || entry.end.is_none());
        let Some(live) = live else { return Ok(entry.health_when_absent()) };
        if self.has_check_for(&entry.id) {
            return Box::pin(self.judge_afresh(reader, &entry.id)).await;
        }
        // Only its recorded end counts for a Job with a rule: the live one may be an earlier run.
        let is_unfinished = entry.run.is_some()
            || (entry.step.is_ordered() && entry.id.is("batch", "Job") && live.run != Some(RunState::Succeeded));
        let is_unreported = live.is_unreported
            && !entry.step.holds.is_empty()
            && reader.resource_of(&entry.id).is_some_and(|resource| resource.has_status);
        Ok(match self.of_summary(&live) {
            Health::Failed(cause) if entry.run.is_none() => Health::Failed(cause),
            _ if is_unfinished => Health::Progressing(UNFINISHED.into()),
            Health::Ready if is_unreported => Health::Progressing("its controller has not reported on it".into()),
            health => health,
        })
    }

    /// The health of any object, which is read for that.
    pub async fn judge_afresh(&self, reader: &mut Reader<'_>, id: &ObjectId) -> Result<Health, Error> {
        let Some(check) = self.check.clone().filter(|check| check.judges(id)) else {
            let absent = || Entry::default().health_when_absent();
            return Ok(reader.read(id).await?.map_or_else(absent, |live| self.of_summary(&live)));
        };
        let object = reader.read_whole(id, "").await?;
        let judged = tokio::task::spawn_blocking(move || check.health(&object)).await;
        Ok(judged.unwrap_or_else(|_| Health::Failed("its health check stopped unexpectedly".into())))
    }

    fn of_summary(&self, live: &Summary) -> Health {
        let is_awaited = self.waits_for_jobs && live.is_running_job && live.health == Health::Ready;
        if is_awaited { Health::Progressing(UNFINISHED.into()) } else { live.health.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_comes_before_the_first_wait() {
        let id = ObjectId::default();
        let least = |all: &[Health]| least_healthy(all.iter().map(|health| (&id, health.clone()))).map(|it| it.1);
        let ([wait, later_wait], [failure, later_failure]) =
            (["a", "b"].map(|it| Health::Progressing(it.into())), ["c", "d"].map(|it| Health::Failed(it.into())));
        assert_eq!(least(&[Health::Ready]), None);
        assert_eq!(least(&[Health::Ready, wait.clone(), later_wait]), Some(wait.clone()));
        assert_eq!(least(&[wait, failure.clone(), later_failure]), Some(failure));
    }
}
