//! One round: install, edit, edit back, and install afresh what the edit asked for.

use std::collections::BTreeSet;

use anyhow::Result;
use opwright_apply::{holds_data, runs_to_completion};
use opwright_explore::Trial;
use opwright_manifest::{ObjectId, Write, text};

use super::Run;
use super::edits::{Spec, changes_between};
use super::lane::{Lane, Step};
use super::plan::Batch;
use crate::commands::test::faults::{Denial, is_immutable};
use crate::commands::test::objects::{Children, Field, differences, live_differences, overlaps, runs_when_told};
use crate::commands::test::pods::{self, Loss};
use crate::commands::test::subject::{field_named_in, named_in};

pub enum Outcome {
    /// None, if all is well.
    Faults(Vec<Fault>),
    /// The CRD does not let the setting change, which is as good.
    Guarded,
    /// The resource that the edit is made to does not install.
    NoStart(String),
    /// The edited resource waits for something that the cluster lacks.
    Stuck(String),
    TimedOut(String),
}

pub enum Fault {
    /// The edited resource fails, and so does a fresh one.
    Fails(String),
    /// The edited resource fails, and a fresh one does not.
    Refused(String),
    /// The resource fails once the edit is taken back.
    NoWayBack(String),
    /// The edited resource differs from a fresh one here.
    Lost(Field),
    /// The resource differs from what it was here, once the edit is taken back.
    Remains(Field),
    /// The pods of this workload keep an old value of that object.
    Stale(ObjectId, ObjectId),
    Data(Loss),
}

impl Outcome {
    /// The object and the field that it names.
    pub fn culprit(&self, batch: &Batch) -> Option<Field> {
        let message = match self {
            Self::Faults(faults) => match faults.first()? {
                Fault::Fails(message) | Fault::Refused(message) | Fault::NoWayBack(message) => message,
                Fault::Lost(field) | Fault::Remains(field) => return Some(field.clone()),
                Fault::Stale(_, id) | Fault::Data(Loss { maker: id, .. }) => return Some((id.clone(), Vec::new())),
            },
            Self::NoStart(message) | Self::Stuck(message) | Self::TimedOut(message) => message,
            Self::Guarded => return None,
        };
        Some((named_in(Some(&batch.to), message)?, field_named_in(message)))
    }
}

/// Ends a round early unless the step has come to children or to a failure.
fn reached(step: Step) -> Result<Result<Children, String>, Outcome> {
    match step {
        Step::Done(children) => Ok(Ok(children)),
        Step::Failed(message) => Ok(Err(message)),
        Step::Forbidden(_) => Err(Outcome::Guarded),
        Step::Stuck(message) => Err(Outcome::Stuck(message)),
        Step::TimedOut(message) => Err(Outcome::TimedOut(message)),
    }
}

macro_rules! or_end {
    ($step:expr) => {
        match reached($step) {
            Ok(reached) => reached,
            Err(outcome) => return Ok(outcome),
        }
    };
}

impl Run<'_> {
    pub(super) async fn round(&self, lane: &Lane<'_>, batch: &Batch<'_>) -> Result<Outcome> {
        let outcome = self.there_and_back(lane, batch).await?;
        lane.clear().await?;
        Ok(outcome)
    }

    async fn there_and_back(&self, lane: &Lane<'_>, batch: &Batch<'_>) -> Result<Outcome> {
        let (from, to, is_alone) = (&batch.from.case.spec, &batch.to.case.spec, batch.edits.len() == 1);
        let start = match lane.install(from).await? {
            Step::Done(children) => children,
            Step::TimedOut(message) => return Ok(Outcome::TimedOut(message)),
            Step::Forbidden(cause) | Step::Failed(cause) | Step::Stuck(cause) => return Ok(Outcome::NoStart(cause)),
        };
        let there = match or_end!(lane.edit(to).await?) {
            Ok(children) => children,
            Err(message) if !is_alone || Denial::in_message(&message).is_some() => {
                return Ok(Outcome::Faults(vec![Fault::Fails(message)]));
            }
            // A hook of upgrades is no part of a fresh install.
            Err(message) if message.contains("cannot create the hook ") && !is_immutable(&message) => {
                return Ok(Outcome::Faults(vec![Fault::Fails(message)]));
            }
            Err(message) if is_immutable(&message) => return Ok(Outcome::Faults(vec![Fault::Refused(message)])),
            Err(message) => {
                let fault =
                    or_end!(self.afresh(lane, to).await?).map_or_else(Fault::Fails, |_| Fault::Refused(message));
                return Ok(Outcome::Faults(vec![fault]));
            }
        };
        let mut faults = Vec::from_iter(pods::lost_claim(&start, &there).map(Fault::Data));
        if is_alone {
            faults.extend(
                pods::stale(&start, &there).into_iter().map(|(workload, source)| Fault::Stale(workload, source)),
            );
        }
        let back = match lane.edit(from).await? {
            // The CRD may allow a change in one direction only.
            Step::Forbidden(_) if is_alone => None,
            Step::Failed(message) => {
                faults.push(Fault::NoWayBack(message));
                None
            }
            step => or_end!(step).ok(),
        };
        if !is_alone && !faults.is_empty() {
            return Ok(Outcome::Faults(faults));
        }
        let fresh = match or_end!(self.afresh(lane, to).await?) {
            Ok(children) => children,
            Err(message) => return Ok(Outcome::Faults(vec![Fault::Fails(message)])),
        };
        faults.extend(self.deviation(lane, batch, &batch.to, (&there, &fresh)).await?.map(Fault::Lost));
        if let Some(back) = back.filter(|_| faults.iter().all(|fault| !matches!(fault, Fault::Lost(_)))) {
            faults.extend(self.deviation(lane, batch, &batch.from, (&back, &start)).await?.map(Fault::Remains));
        }
        Ok(Outcome::Faults(faults))
    }

    async fn afresh(&self, lane: &Lane<'_>, spec: &Spec) -> Result<Step> {
        lane.clear().await?;
        lane.install(spec).await
    }

    /// A field in which an edited resource differs from a fresh one with the trial's spec, and two fresh ones do not.
    async fn deviation(
        &self,
        lane: &Lane<'_>,
        batch: &Batch<'_>,
        trial: &Trial,
        (edited, fresh): (&Children, &Children),
    ) -> Result<Option<Field>> {
        let is_edited = |field: &Field| batch.changes.iter().any(|changed| overlaps(changed, field));
        let mut fields = live_differences(edited, fresh);
        fields.retain(|field| {
            !self.is_meant(field, trial, edited, fresh) && (is_edited(field) || !self.noise.borrow().contains(field))
        });
        if !fields.is_empty() {
            // The chart may print its revision, or tell an upgrade from an install.
            let upgrade = self.chart.upgrade(trial);
            let by_history = if upgrade.errors.is_empty() { changes_between(trial, &upgrade) } else { BTreeSet::new() };
            let is_gone = |(id, keys): &Field| keys.is_empty() && !edited.contains_key(id) && !runs_to_completion(id);
            fields
                .retain(|field| is_edited(field) || is_gone(field) || !by_history.iter().any(|it| overlaps(it, field)));
        }
        if fields.is_empty() {
            return Ok(None);
        }
        let Step::Done(again) = self.afresh(lane, &trial.case.spec).await? else { return Ok(None) };
        let random = differences(fresh, &again);
        // An object with a random name is in neither.
        let has_random_name = |(id, keys): &Field| {
            keys.is_empty() && random.iter().any(|(it, keys)| keys.is_empty() && it.kind == id.kind)
        };
        fields.retain(|field| !has_random_name(field) && !random.iter().any(|it| overlaps(it, field)));
        self.noise.borrow_mut().extend(random);
        Ok(fields.iter().find(|field| is_edited(field)).or(fields.first()).cloned())
    }

    /// Whether the watch, the chart or the rules for data ask for this difference.
    fn is_meant(&self, (id, keys): &Field, trial: &Trial, edited: &Children, fresh: &Children) -> bool {
        let Some(child) = edited.get(id).or(fresh.get(id)) else { return true };
        let is_spared =
            !fresh.contains_key(id) && (!child.is_listed || child.is_hook || holds_data(id) || id.is("", "Secret"));
        // A generated key stays in its Secret when the chart stops rendering it.
        let is_spared_key = id.is("", "Secret")
            && matches!(&keys[..], [_, key] if fresh.get(id).is_some_and(|it| it.json["data"][key].is_null()));
        // Under an autoscaler the operator keeps the count that it finds.
        let is_scaled =
            keys == &["spec", "replicas"] && fresh.get(id).is_some_and(|it| it.json["spec"]["replicas"].is_null());
        let made =
            trial.objects.iter().find(|it| it.json["kind"] == *id.kind && it.json["metadata"]["name"] == *id.name);
        let handling = made
            .zip(self.subject.watch)
            .map(|(made, watch)| watch.rules.handling(id, &made.template))
            .unwrap_or_default();
        let listed =
            text(&child.json["metadata"]["annotations"]["opwright.dev/generate-once"]).split(',').map(str::trim);
        let mut once = handling.generate_once.iter().map(String::as_str).chain(listed);
        let is_generated = matches!(&keys[..], [data, key] if data == "data" && once.any(|it| it == "*" || it == key));
        is_spared
            || is_spared_key
            || is_generated
            || is_scaled
            || runs_when_told(id, child)
            || handling.write == Write::Once && !keys.is_empty()
    }
}
