//! The one apply path: brings each object of a revision to what the revision says, and leaves the rest alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{ApplyOptions, Name, Resource};
use opwright_manifest::{Fingerprint, ObjectId, Shape, text};
use serde_json::Value as Json;

use crate::backoff::{self, Backoff};
use crate::child::Child;
use crate::jobs::Rerun;
use crate::keys::KeptKeys;
use crate::memo::{Fight, Trouble};
use crate::observe::{MISSING_KIND_FRESHNESS, detail_for};
use crate::plan::Planned;
use crate::revision::Revision;
use crate::state::{Entry, Stage};
use crate::supervised::Verdict;
use crate::tenure::Tenure;
use crate::{Change, Drift, Error, Front, Pass, Write, holds_data};

/// Repairs of one object that are made at once, before another manager is taken to be fighting us.
const FREE_REPAIRS: u32 = 5;
/// A fight is over when there was nothing to repair for this long.
const TRUCE: Duration = Duration::from_secs(60);

impl Fight {
    fn next_repair(&self) -> Instant {
        match self.repairs.checked_sub(FREE_REPAIRS) {
            Some(excess) => self.last + backoff::delay(Duration::from_secs(2), excess + 1),
            None => self.last,
        }
    }
}

impl<F: Front> Pass<'_, F> {
    /// One object's failure does not keep the others from being applied; the first is returned.
    pub(crate) async fn converge(&mut self, revision: &mut Revision) -> Result<(), Error> {
        self.forget_old_fights();
        self.memo.troubles.retain(|id, _| revision.state.lists(id));
        self.note_ends(&mut revision.state).await?;
        let (mut failures, mut waiting) = (Vec::new(), None);
        for index in 0..revision.state.inventory.len() {
            match self.converge_entry(revision, index).await {
                Ok(()) => {}
                Err(Error::Failed(message)) => failures.push(message),
                Err(wait @ Error::Waiting(_)) => waiting = Some(wait),
                Err(error) => return Err(error),
            }
        }
        match failures.as_slice() {
            [] => waiting.map_or(Ok(()), Err),
            [only] => Err(Error::Failed(only.clone())),
            [first, rest @ ..] => Err(Error::Failed(format!("{first} (and {} more)", rest.len()))),
        }
    }

    pub(crate) async fn converge_entry(&mut self, revision: &mut Revision, index: usize) -> Result<(), Error> {
        let (entry, drift) = (&revision.state.inventory[index], self.drift_mode(revision));
        let (id, is_repair) = (entry.id.clone(), entry.fields.is_some());
        if is_repair && drift == Some(Drift::Ignored) {
            return Ok(());
        }
        let live = self.observe(&id).await?;
        if is_repair && !self.has_drifted(revision, entry, live.as_deref()).await {
            self.memo.troubles.remove(&id);
            self.memo.examined.remove(&id);
            return self.renew_if_due(entry, live.as_deref()).await;
        }
        let verdict = match drift.filter(|_| is_repair) {
            Some(_) => Box::pin(self.examine(revision, index, live.as_deref())).await?,
            None => Verdict::Drifted,
        };
        if is_repair && (verdict == Verdict::Exempt || drift == Some(Drift::Reported)) {
            self.report.drifted.extend((verdict == Verdict::Drifted).then_some(id));
            return Ok(());
        }
        if is_repair && !self.may_repair(&id) {
            return Ok(());
        }
        let (entry, options) = (&revision.state.inventory[index], &self.target.options);
        let attempt = Fingerprint::of(&(
            entry.body,
            options.may_recreate,
            options.replaces,
            self.manner.map(|_| &revision.stored.uid),
        ));
        let earlier = self.memo.troubles.remove(&id).filter(|trouble| trouble.attempt == attempt);
        let trouble = match earlier {
            Some(trouble) if !trouble.backoff.is_due() => trouble,
            earlier => match Box::pin(self.apply_entry(revision, index, live.clone())).await {
                Ok(()) => {
                    let is_absent = revision.state.inventory[index].fields.is_some_and(|fields| fields.is_unknown());
                    if is_repair && !is_absent {
                        self.count_repair(id.clone(), live.as_deref());
                        self.report.changes.extend((verdict == Verdict::Drifted).then_some(Change::Repaired(id)));
                    }
                    return Ok(());
                }
                Err(wait @ Error::Waiting(_)) => return Err(wait),
                Err(error) => {
                    let backoff = Backoff::after(earlier.map(|trouble| trouble.backoff));
                    Trouble { attempt, message: self.describe(&error), backoff, is_final: error.is_final() }
                }
            },
        };
        self.again_at(trouble.backoff.due);
        let is_excused = self.manner.is_some() && revision.state.stage < Stage::Done && !trouble.is_final;
        let message = trouble.message.clone();
        self.memo.troubles.insert(id, trouble);
        Err(if is_excused { Error::Waiting(message) } else { Error::Failed(message) })
    }

    pub(crate) async fn has_drifted(&mut self, revision: &Revision, entry: &Entry, live: Option<&Child>) -> bool {
        let Some(live) = live else {
            // No watch tells when somebody makes the object that we would borrow.
            let is_awaited = entry.only_borrowed && entry.fields.is_some_and(|fields| fields.is_unknown());
            let has_consent = entry.rerun == Rerun::OnConsent && self.target.options.may_recreate;
            return if is_awaited { self.is_poll_due } else { entry.end.is_none() || has_consent };
        };
        if live.is_kept && !live.is_deleting && live.refers_to(&self.target.owner) {
            return true;
        }
        if entry.write == Write::Once || revision.state.guarded.contains(&entry.id) {
            return false;
        }
        let is_rescaled = entry.replicas.is_some() && live.replicas != entry.replicas;
        !live.is_deleting
            && (Some(live.fields_of(&self.target.owner)) != entry.fields
                || (entry.write == Write::Whole && live.has_foreign_keys)
                || (is_rescaled && !self.is_autoscaled(revision, &entry.id, live).await))
    }

    fn may_repair(&mut self, id: &ObjectId) -> bool {
        if !self.target.options.repairs_at_once && !self.is_poll_due {
            return false;
        }
        let held_until = self.memo.fights.get(id).map(Fight::next_repair).filter(|next| *next > Instant::now());
        held_until.inspect(|until| self.again_at(*until)).is_none()
    }

    fn count_repair(&mut self, id: ObjectId, drifted: Option<&Child>) {
        let repairs = self.memo.fights.get(&id).map_or(0, |fight| fight.repairs) + 1;
        let rival = drifted.and_then(|child| child.rival.clone());
        self.memo.fights.insert(id, Fight { repairs, last: Instant::now(), rival });
    }

    pub(crate) fn forget_old_fights(&mut self) {
        self.memo.fights.retain(|_, fight| fight.next_repair() + TRUCE > Instant::now());
    }

    pub(crate) fn notice_fights(&mut self) {
        let fights = self.memo.fights.iter().filter(|(_, fight)| fight.repairs >= FREE_REPAIRS);
        let mut notices: Vec<String> = fights
            .map(|(id, fight)| match &fight.rival {
                Some(rival) => format!("the field manager {rival} keeps changing {id}, so repairs are slowed"),
                None => format!("something keeps changing or deleting {id}, so repairs are slowed"),
            })
            .collect();
        notices.sort();
        self.report.notices.append(&mut notices);
    }

    async fn apply_entry(
        &mut self,
        revision: &mut Revision,
        index: usize,
        mut live: Option<Arc<Child>>,
    ) -> Result<(), Error> {
        let plan = self.plan(revision).await?;
        let mut entry = revision.state.inventory[index].clone();
        let id = entry.id.clone();
        let planned = plan.objects.iter().find(|object| object.entry.id == id);
        let Some(planned) = planned.filter(|object| plan.is_current || object.entry.body == entry.body) else {
            return Err(Error::Input(format!("{id} is not applied while its pod overrides or policy are unsettled")));
        };
        if live.is_none() && (entry.inherited || entry.only_borrowed) {
            live = self.read(&id).await?;
        }
        // Hand edits that Flux has left alone must outlast the take-over too.
        let leaves_drift = self.drift_mode(revision).is_some_and(|drift| drift != Drift::Repaired);
        if entry.inherited && leaves_drift && self.memo.shape.as_ref().is_some_and(Shape::is_empty) {
            let fields = match live.filter(|live| self.is_ours(&entry, live)) {
                Some(_) => self.claim_as_it_is(planned).await?,
                None => Fingerprint::default(),
            };
            revision.state.inventory[index] = Entry { fields: Some(fields), inherited: false, ..entry };
            return Ok(());
        }
        let has_run = entry.has_run_as(planned);
        if live.is_none() && (entry.only_borrowed || self.stays_ended(&entry, planned)) {
            let rerun = if has_run { Rerun::No } else { entry.rerun };
            let absent = Entry { fields: Some(Fingerprint::default()), inherited: false, rerun, notice: None, ..entry };
            revision.state.inventory[index] = absent;
            return Ok(());
        }
        let mut outcome = self.apply_over(revision, planned, &mut entry, live.as_deref()).await;
        let cause = |outcome: &Result<(), Error>| outcome.as_ref().err().and_then(Error::cluster_cause).cloned();
        // It exists after all: it has lost our label, or is another's. Or it changed since its keys were read.
        if cause(&outcome).is_some_and(|cause| cause.is_conflict()) {
            live = self.read(&id).await?;
            outcome = self.apply_over(revision, planned, &mut entry, live.as_deref()).await;
        }
        // The cluster may have dropped this version of the kind; the next attempt will say so.
        if cause(&outcome).is_some_and(|cause| cause.is_not_found()) {
            self.releases.discovery.no_older_than(MISSING_KIND_FRESHNESS).await?;
        }
        if let Some(live) = live.filter(|_| cause(&outcome).is_some_and(|cause| cause.is_immutable())) {
            if has_run {
                outcome = self.leave_as_it_is(planned, &mut entry).await;
            } else if self.may_recreate(&id) && !live.deletes_claims && self.is_ours(&entry, &live) {
                self.delete_to_recreate(&entry, &live).await?;
                self.again_in(Duration::from_secs(1));
                return Err(Error::Waiting(format!("{id} is being deleted, to be created anew")));
            } else if entry.rerun == Rerun::OnConsent && !entry.expires {
                // The status now names the Job, so whoever deletes it asks for the new one.
                revision.state.inventory[index].rerun = Rerun::Due;
            }
        }
        outcome?;
        revision.state.inventory[index] = entry;
        Ok(())
    }

    /// Applies the object over `live`, or creates it, and brings the entry up to date.
    async fn apply_over(
        &mut self,
        revision: &Revision,
        planned: &Planned,
        entry: &mut Entry,
        live: Option<&Child>,
    ) -> Result<(), Error> {
        let id = &planned.entry.id;
        let tenure = self.tenure(planned, entry, live);
        let is_kept = live.is_some_and(|live| live.is_kept);
        let disowned = match live.filter(|_| tenure.is_err() || is_kept || !planned.is_collectable) {
            Some(live) => self.disown(id, live).await?,
            None => None,
        };
        let live = disowned.as_ref().or(live);
        let Some(tenure) = tenure? else { return Ok(()) };
        let mut object = self.marked(planned, tenure, live);
        if let Some(owners) = object.pointer_mut("/metadata/ownerReferences").and_then(Json::as_array_mut) {
            owners.retain(|owner| !is_kept || owner["uid"] != self.target.owner.uid);
        }
        let kept = KeptKeys::of(planned, &revision.state, tenure);
        let resource = self.resource_to_write(id, &object).await?;
        let (name, detail) = (Name::from(id), detail_for(id));
        // Taking over must change nothing, and an apply after the fold would drop the defaults that Helm came to own.
        let is_takeover = entry.inherited && revision.state.stage == Stage::Done;
        let mut is_autoscaled = false;
        if let Some(live) = live {
            if live.is_deleting && entry.only_borrowed {
                entry.fields = Some(Fingerprint::default());
                return Ok(());
            }
            if live.is_deleting {
                self.again_in(Duration::from_secs(5));
                return Err(Error::Waiting(format!("{id} is being deleted, and is created anew once it has gone")));
            }
            if kept.is_untouched && tenure == Tenure::Owner {
                let is_marked = live.is_labelled_for(&self.target.owner);
                let fields = if is_marked { live.fields } else { self.mark_only(planned).await? };
                let (fixed_spec, end) = (entry.fixed_spec, entry.end.take());
                *entry = Entry { fields: Some(fields), fixed_spec, end, ..planned.entry.clone() };
                return Ok(());
            }
            if self.drift_mode(revision).is_some() && !self.ignored_paths(planned).is_empty() {
                self.spare_ignored(planned, &mut object).await?;
            }
            is_autoscaled = self.spare_replicas(revision, &mut object, live).await;
            let replaces =
                self.target.options.replaces && revision.state.stage == Stage::Apply && tenure == Tenure::Owner;
            if replaces && kept.is_empty() {
                self.client().replace_live(&resource, object.clone()).await.map_err(Error::of("replace", id))?;
            }
            let earlier = self.earlier_managers(live);
            if tenure == Tenure::Owner && ((live.needs_folding && !is_takeover) || replaces || !earlier.is_empty()) {
                self.client().fold_managers(&resource, &name, earlier, detail).await.map_err(Error::of("apply", id))?;
            }
            self.keep_generated(&resource, &kept, &mut object).await?;
        }
        let options = ApplyOptions { detail, only_create: live.is_none(), dry_run: false };
        let mut applied =
            self.writer(tenure).apply(&resource, object, options).await.map_err(Error::of("apply", id))?;
        if entry.write == Write::Whole {
            applied.object = self.remove_foreign_keys(&resource, id, applied.object).await?;
        }
        let mut child = self.wrote(id, &applied.object).await;
        if is_takeover && child.needs_folding {
            let folded =
                self.client().fold_managers(&resource, &name, &[], detail).await.map_err(Error::of("apply", id))?;
            child = self.wrote(id, &folded.unwrap_or(applied.object)).await;
        }
        if let Some(outcome) = &child.outcome {
            self.releases.wakers.saw_job(&self.target.owner.uid, &name, outcome);
        }
        let unknown = applied.unknown_fields.join(", ");
        *entry = Entry {
            fields: Some(child.fields_of(&self.target.owner)),
            // A webhook may have changed the count.
            replicas: planned
                .entry
                .replicas
                .and_then(|wanted| if is_autoscaled { Some(wanted) } else { child.replicas }),
            fixed_spec: planned.fixed_spec,
            is_new: entry.is_new,
            end: entry.end.take().filter(|_| live.is_some()),
            notice: (!unknown.is_empty())
                .then(|| self.describe(&format!("{id} has no field {unknown}, so it is left out"))),
            ..planned.entry.clone()
        };
        Ok(())
    }

    /// For a Job or Pod that only overrides or policy would change. Its metadata is still brought up to date.
    async fn leave_as_it_is(&mut self, planned: &Planned, entry: &mut Entry) -> Result<(), Error> {
        let id = &planned.entry.id;
        let advice = if entry.end.is_none() { "; delete it before it ends to have it made anew" } else { "" };
        let notice = format!("{id} is left as it is: its pods cannot change once it exists{advice}");
        let fields = Some(self.mark_only(planned).await?);
        let (fixed_spec, end) = (planned.fixed_spec, entry.end.take());
        *entry = Entry { fields, notice: Some(notice), fixed_spec, end, ..planned.entry.clone() };
        Ok(())
    }

    async fn claim_as_it_is(&mut self, planned: &Planned) -> Result<Fingerprint, Error> {
        let (id, marked) = (&planned.entry.id, self.mark_only(planned).await?);
        let resource = self.resource_to_write(id, &planned.json).await?;
        match self
            .client()
            .fold_managers(&resource, &id.into(), &[], detail_for(id))
            .await
            .map_err(Error::of("apply", id))?
        {
            Some(folded) => Ok(self.wrote(id, &folded).await.fields),
            None => Ok(marked),
        }
    }

    /// Writes the object's metadata alone, and returns the fields that we then own.
    async fn mark_only(&mut self, planned: &Planned) -> Result<Fingerprint, Error> {
        let id = &planned.entry.id;
        let path = self.resource_to_write(id, &planned.json).await?.path(&id.into());
        let patch = serde_json::json!({"metadata": planned.json["metadata"]});
        let patched = self.client().merge(&path, &patch, detail_for(id)).await.map_err(Error::of("apply", id))?;
        Ok(self.wrote(id, &patched).await.fields)
    }

    pub(crate) async fn resource_to_write(&self, id: &ObjectId, object: &Json) -> Result<Arc<Resource>, Error> {
        self.releases.discovery.resolve(text(&object["apiVersion"]), &id.kind).await.map_err(Error::of("apply", id))
    }

    pub(crate) fn may_recreate(&self, id: &ObjectId) -> bool {
        self.target.options.may_recreate && !holds_data(id)
    }
}
