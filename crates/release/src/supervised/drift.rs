//! Drift in a supervised release, which may be ignored in part, or only reported.

use opwright_cluster::{ApplyOptions, Detail};
use opwright_manifest::Fingerprint;
use serde_json::Value as Json;

use super::Drift;
use crate::child::Child;
use crate::plan::Planned;
use crate::preview::drop_bookkeeping;
use crate::revision::Revision;
use crate::state::Stage;
use crate::{Error, Front, Pass};

/// What came of the last close look at an object.
pub(crate) struct Examined {
    /// Of its summary at the time.
    seen: Fingerprint,
    verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Exempt,
    /// Somebody has written one of our fields, but no value that counts differs.
    Alike,
    Drifted,
}

impl<F: Front> Pass<'_, F> {
    /// Until a revision is done, everything is applied.
    pub(crate) fn drift_mode(&self, revision: &Revision) -> Option<Drift> {
        self.target.supervision.as_ref().filter(|_| revision.state.stage == Stage::Done).map(|terms| terms.drift)
    }

    /// For an object whose fields have changed hands, or that is missing.
    pub(crate) async fn examine(
        &mut self,
        revision: &mut Revision,
        index: usize,
        live: Option<&Child>,
    ) -> Result<Verdict, Error> {
        let id = revision.state.inventory[index].id.clone();
        let seen = Fingerprint::of(&live.map(|live| (&live.uid, live.fields, live.replicas)));
        if let Some(examined) =
            self.memo.examined.get(&id).filter(|examined| examined.seen == seen && !self.is_poll_due)
        {
            return Ok(examined.verdict);
        }
        let plan = self.plan(revision).await?;
        let Some(planned) = plan.objects.iter().find(|object| object.entry.id == id) else {
            return Ok(Verdict::Exempt);
        };
        let mut object = planned.json.clone();
        let verdict = match (live, self.ignored_paths(planned).iter().any(String::is_empty)) {
            (_, true) => Verdict::Exempt,
            (None, _) => Verdict::Drifted,
            (Some(live), _) => {
                self.spare_replicas(revision, &mut object, live).await;
                let mut before = self.spare_ignored(planned, &mut object).await?;
                let resource = self.resource_to_write(&id, &object).await?;
                let options = ApplyOptions { detail: Detail::Full, only_create: false, dry_run: true };
                let mut after = match self.client().apply(&resource, object, options).await {
                    Err(error) if error.is_passing() => return Err(Error::of("compare", &id)(error)),
                    applied => applied.map(|applied| applied.object).unwrap_or_default(),
                };
                [&mut before, &mut after].into_iter().for_each(drop_bookkeeping);
                if before == after { Verdict::Alike } else { Verdict::Drifted }
            }
        };
        self.memo.examined.insert(id, Examined { seen, verdict });
        Ok(verdict)
    }

    pub(crate) fn ignored_paths(&self, planned: &Planned) -> Vec<String> {
        self.target.supervision.as_ref().map(|terms| terms.supervisor.ignored_paths(&planned.json)).unwrap_or_default()
    }

    /// Gives the ignored fields their live values, and returns the live object. To leave them out would remove those
    /// that are still ours alone.
    pub(crate) async fn spare_ignored(&mut self, planned: &Planned, object: &mut Json) -> Result<Json, Error> {
        let id = &planned.entry.id;
        let resource = self.resource_to_write(id, object).await?;
        let live = self.client().get(&resource, &id.into(), Detail::Full).await.map_err(Error::of("read", id))?;
        let Some(live) = live else { return Ok(Json::Null) };
        self.secrets.add_object(&live);
        for path in self.ignored_paths(planned) {
            let Some((parent, key)) = path.rsplit_once('/') else { continue };
            match (live.pointer(&path), object.pointer_mut(&path)) {
                (Some(kept), Some(ours)) => ours.clone_from(kept),
                (None, Some(_)) => {
                    let fields = object.pointer_mut(parent).and_then(Json::as_object_mut);
                    fields.and_then(|fields| fields.remove(&key.replace("~1", "/").replace("~0", "~")));
                }
                (_, None) => {}
            }
        }
        Ok(live)
    }
}
