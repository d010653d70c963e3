//! Decides whether a new revision is due. Inputs decide, not outputs, so random charts settle.

use std::collections::BTreeSet;

use opwright_manifest::{Fingerprint, ObjectId, objects_of};

use crate::backoff::Backoff;
use crate::lookups::Sight;
use crate::memo::Refusal;
use crate::render::{Render, differs_only_by_chance};
use crate::renderer::{Basis, Drawing};
use crate::revision::Revision;
use crate::state::{Stage, State};
use crate::{Error, Front, Pass, Values};

/// How many revisions in a row a chart may cause by looking up what it changed itself.
const MOST_ECHOES: u32 = 3;

impl<F: Front> Pass<'_, F> {
    /// Returns the new revision, recorded but not yet applied, if one was due.
    pub(crate) async fn decide(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
    ) -> Result<Option<Revision>, Error> {
        let inputs = self.inputs(values);
        let capabilities = self.current_catalog(false).await?.fingerprint;
        let shape = self.front.shape(&BTreeSet::from([self.target.release.namespace.clone()])).await;
        let (shape, record) = (shape.map(|shape| shape.digest()), latest.as_ref().map(|latest| &latest.stored.uid));
        let attempt = Fingerprint::of(&(inputs, shape, record, self.target.options.rotation));
        if self.memo.refusal.take_if(|refusal| refusal.inputs != attempt).is_some() {
            // What was watched and seen was for inputs that no longer count.
            (self.memo.lookups, self.memo.capabilities) = (None, None);
        }
        let refusal = self.memo.refusal.take();
        let has_news = self.has_news(latest.as_deref(), capabilities);
        let earlier = match refusal {
            Some(refusal) if !has_news && refusal.backoff.is_none_or(|backoff| !backoff.is_due()) => {
                return Err(self.refuse(*refusal));
            }
            refusal => refusal,
        };
        if let Some(latest) = &mut latest {
            let stands = self.stands(latest, inputs) && !has_news && earlier.is_none();
            if stands || self.is_hook_at_work(&latest.state).await? {
                return Ok(None);
            }
            // A chart that looks up its own Secret must find it, even if somebody has just deleted it.
            self.repair(latest).await;
        }
        match Box::pin(self.reconsider(latest, values, inputs)).await {
            Err(error) if !matches!(error, Error::Waiting(_)) => {
                let backoff = error.may_pass().then(|| Backoff::after(earlier.and_then(|refusal| refusal.backoff)));
                Err(self.refuse(Refusal { inputs: attempt, step: self.step, message: self.describe(&error), backoff }))
            }
            outcome => outcome,
        }
    }

    pub(crate) fn inputs(&self, values: &Values) -> Fingerprint {
        let chart = &self.target.chart;
        match &self.target.supervision {
            Some(terms) => Fingerprint::of(&(chart.name(), chart.version(), &*values.map, terms.further_inputs)),
            None => Fingerprint::of(&(chart.digest(), &*values.map)),
        }
    }

    /// Whether the revision is what these inputs ask for, leaving aside what its chart looks up.
    pub(crate) fn stands(&self, latest: &Revision, inputs: Fingerprint) -> bool {
        latest.state.inputs == inputs && latest.state.stage <= Stage::Done && !self.is_redraw_due(latest)
    }

    pub(crate) fn refuse(&mut self, refusal: Refusal) -> Error {
        self.step = refusal.step;
        refusal.backoff.inspect(|backoff| self.again_at(backoff.due));
        Error::Failed(self.memo.refusal.insert(Box::new(refusal)).message.clone())
    }

    /// Whether something outside the resource may have changed what the chart renders.
    fn has_news(&self, latest: Option<&Revision>, capabilities: Fingerprint) -> bool {
        // Let a revision finish before reacting to what it does.
        if latest.is_some_and(|latest| latest.status().is_pending()) {
            return false;
        }
        let state = latest.map(|latest| &latest.state);
        let seen = self.memo.capabilities.or(state.map(|state| state.capabilities));
        let lookups_changed = match &self.memo.lookups {
            Some(lookups) => {
                lookups.iter().any(|(_, watch)| watch.has_changed() || (self.is_poll_due && watch.is_blind()))
            }
            None => state.is_some_and(|state| state.looks_up || self.is_reach_unchecked(state)),
        };
        let is_unconfirmed = latest.is_some_and(|l| {
            l.state.echoes > 0 && l.state.stage == Stage::Done && self.memo.unsettled != Some(l.number())
        });
        lookups_changed || is_unconfirmed || (self.target.chart.reads_capabilities() && seen != Some(capabilities))
    }

    /// For a release that was made while its values could reach anywhere.
    fn is_reach_unchecked(&self, state: &State) -> bool {
        self.target.owner.has_confined_values(&self.target.rules)
            && !self.target.rules.is_confined
            && state.steered.is_none()
            && state.inventory.iter().any(|entry| entry.id.namespace != self.target.release.namespace)
    }

    async fn reconsider(
        &mut self,
        latest: Option<&mut Revision>,
        values: &Values,
        inputs: Fingerprint,
    ) -> Result<Option<Revision>, Error> {
        let Some(latest) = latest else { return self.revise(None, values, 0).await.map(Some) };
        let is_removed = latest.state.stage > Stage::Done;
        if latest.state.inputs.is_unknown() && !is_removed && self.matches_record(latest, values).await? {
            latest.state.inputs = inputs;
            return Ok(None);
        }
        let echoes = match self.stands(latest, inputs) {
            true => match self.echoes_if_output_changed(latest, values).await? {
                Some(echoes) => echoes,
                None => return Ok(None),
            },
            false => 0,
        };
        self.revise(Some(latest), values, echoes).await.map(Some)
    }

    /// Renders the revision again with the randomness it had. None means that it stands.
    async fn echoes_if_output_changed(&mut self, latest: &mut Revision, values: &Values) -> Result<Option<u32>, Error> {
        let is_foreign = |id: &ObjectId| !id.name.is_empty() && !latest.state.lists(id);
        let from_outside = self.memo.lookups.iter().flatten().any(|(id, watch)| watch.has_changed() && is_foreign(id));
        let replay = (self.basis_of(latest, values).await?, Drawing::Replay);
        let render = self.render(values, latest.numbering(), replay, Sight::Live).await?;
        if render.output() == latest.state.output {
            latest.state.guarded = render.guarded;
            if self.is_reach_unchecked(&latest.state) {
                latest.state.steered = render.steered;
            }
        } else if let Some(alike) = self.if_it_only_found_its_own(latest, values, &render).await? {
            self.count_as(latest, alike).await?;
        } else {
            let echoes = if from_outside || !render.looks_up { 0 } else { latest.state.echoes + 1 };
            self.memo.unsettled = (echoes > MOST_ECHOES).then_some(latest.number());
            return Ok(Some(echoes).filter(|echoes| *echoes <= MOST_ECHOES));
        }
        latest.state.echoes = 0;
        self.memo.unsettled = None;
        Ok(None)
    }

    /// A chart may make an object only where it does not find it, or draw a password only until it can look it up.
    /// That it now finds what it made is no reason for a revision. Returns the render that then counts for it.
    async fn if_it_only_found_its_own(
        &mut self,
        latest: &mut Revision,
        values: &Values,
        replayed: &Render,
    ) -> Result<Option<Render>, Error> {
        let private = &self.body(latest).await?.private;
        let was_absent = |id: &&ObjectId| {
            let is_listed = |list: &ObjectId| list.name.is_empty() && list.is(&id.group, &id.kind);
            private.absent.iter().any(|absent| absent == *id || is_listed(absent))
        };
        let made: BTreeSet<ObjectId> = replayed.found.iter().filter(was_absent).cloned().collect();
        if made.is_empty() {
            return Ok(None);
        }
        let basis = Basis { draws: private.draws(), ..Basis::default() };
        let (numbering, sight) = (latest.numbering(), Sight::Hiding(&made));
        let before = self.render(values, numbering, (basis, Drawing::Replay), sight).await?;
        if before.output() != latest.state.output {
            return Ok(None);
        }
        // With fewer draws, a replay has handed the remaining ones each other's values.
        let recovery = (self.basis_of(latest, values).await?, Drawing::Recover);
        let now = self.render(values, numbering, recovery, Sight::Live).await?;
        let variant = self.render(values, numbering, (Basis::default(), Drawing::Replay), sight).await?;
        let names =
            |document: &str| objects_of(document).unwrap_or_default().iter().map(ObjectId::of).collect::<Vec<_>>();
        let remaining: BTreeSet<_> = now.documents().map(names).collect();
        let remains: Vec<bool> = before.documents().map(|document| remaining.contains(&names(document))).collect();
        let [before, variant] = [before, variant].map(|render| {
            render
                .documents()
                .zip(&remains)
                .filter(|(_, remains)| **remains)
                .map(|(text, _)| text)
                .collect::<Vec<_>>()
                .join("\n")
        });
        let text = now.documents().collect::<Vec<_>>().join("\n");
        let mut lines_before = before.lines().map(str::trim_end);
        let has_only_lost_lines = text
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty())
            .all(|line| lines_before.any(|old| old == line));
        Ok((has_only_lost_lines || differs_only_by_chance(&text, &before, &variant)).then_some(now))
    }

    /// Makes `render` what later renders of the revision are compared with. Its stored manifest stays.
    pub(crate) async fn count_as(&mut self, revision: &mut Revision, render: Render) -> Result<(), Error> {
        render.describe_in(&mut revision.state);
        let body = self.body(revision).await?;
        let earlier = std::mem::replace(&mut body.private, render.private);
        body.private.secrets.extend(&earlier.secrets);
        body.private.drawn_keys.extend(earlier.drawn_keys);
        body.private.retained_keys = earlier.retained_keys;
        if let Some(body) = &revision.body {
            revision.state.renew_at = self.renewal_of(body, &revision.state)?;
        }
        revision.is_body_changed = true;
        self.publish(revision);
        Ok(())
    }

    pub(crate) fn notice_if_unsettled(&mut self, latest: &Revision) {
        if self.memo.unsettled == Some(latest.number()) {
            self.notice(format!(
                "the chart's output changes with each revision because of what it looks up; \
                 after {MOST_ECHOES} revisions in a row it is left as it is"
            ));
        }
    }
}
