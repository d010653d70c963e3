//! Decides whether a new revision is due. Inputs decide, not outputs, so random charts settle.

use std::collections::BTreeSet;

use opwright_manifest::{Fingerprint, ObjectId, objects_of};

use crate::capabilities::current_catalog;
use crate::equivalence::Equivalence;
use crate::lookups::Sight;
use crate::refusal::Refusal;
use crate::render::{Render, Templates, differs_only_by_chance};
use crate::renderer::{Basis, Drawing};
use crate::revise::{Reason, Reviser};
use crate::revision::Revision;
use crate::rollout::Rollout;
use crate::state::{Stage, State};
use crate::{ActionOptions, ChartSource, Error, Release, Values, hooks, needs, rotation};

/// How many revisions in a row a chart may cause by looking up what it changed itself.
const MOST_ECHOES: u32 = 3;

pub(crate) fn unsettled_notice() -> String {
    format!(
        "the chart's output changes with each revision because of what it looks up; \
         after {MOST_ECHOES} revisions in a row it is left as it is"
    )
}

pub(crate) struct Decider<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub source: &'r ChartSource,
    pub options: &'r ActionOptions,
}

impl<'a> Decider<'_, 'a> {
    /// Returns the new revision, recorded but not yet applied, if one was due.
    pub async fn decide(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
    ) -> Result<Option<Revision>, Error> {
        let (release, inputs) = (&mut *self.release, self.source.inputs(values));
        let capabilities = current_catalog(release, &self.source.chart, false).await?.fingerprint;
        let home = BTreeSet::from([release.target.release.namespace.clone()]);
        let shape = release.front.shape(&home).await.map(|shape| shape.digest());
        let (record, options) = (latest.as_ref().map(|latest| &latest.stored.uid), &release.target.options);
        let attempt =
            Fingerprint::of(&(inputs, shape, record, options.rotation, options.may_recreate, options.replaces));
        if release.memo.refusals.forget_other_than(attempt) {
            // What was watched and seen was for inputs that no longer count.
            (release.memo.lookups, release.memo.capabilities) = (None, None);
        }
        let is_way_clearer = release.memo.refusals.is_way_clearer(&mut release.objects).await?;
        let has_news = is_way_clearer || self.has_news(latest.as_deref(), capabilities);
        let earlier = match self.release.memo.refusals.latest.take() {
            Some(refusal) if !has_news && !refusal.is_due() => return Err(refusal.uphold(self.release)),
            earlier => earlier,
        };
        if let Some(latest) = &mut latest {
            let stands = self.stands(latest, inputs) && !has_news && earlier.is_none();
            if stands || hooks::is_at_work(self.release, latest.state.hooks.running.as_ref()).await? {
                return Ok(None);
            }
            // A chart that looks up its own objects must find them, even if somebody has just deleted one.
            let looks_up = latest.state.looks_up;
            let may_be_read = |id: &ObjectId| looks_up || id.is("", "Secret") || id.is("", "ConfigMap");
            Rollout { release: self.release, options: self.options }.repair(latest, may_be_read).await;
        }
        match Box::pin(self.revise_if_due(latest, values)).await {
            Err(error) if !matches!(error, Error::Waiting(_)) => {
                let refusal = Refusal::new(self.release, attempt, &error, earlier.as_deref(), error.is_retryable());
                Err(refusal.uphold(self.release))
            }
            outcome => outcome,
        }
    }

    async fn revise_if_due(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
    ) -> Result<Option<Revision>, Error> {
        let unmet = self.unmet_need(latest.as_deref()).await?;
        // What the chart looks up of the other resource is not to be trusted yet.
        if unmet.is_some() && latest.as_deref().is_some_and(|it| self.stands(it, self.source.inputs(values))) {
            return Ok(None);
        }
        let Some(reason) = self.reason_to_revise(latest.as_deref_mut(), values).await? else { return Ok(None) };
        if let Some(unmet) = unmet {
            return Err(Error::Waiting(unmet));
        }
        let mut reviser = Reviser { release: self.release, source: self.source, options: self.options };
        reviser.revise(latest, values, reason).await.map(Some)
    }

    /// A release whose record is lost is taken up at once: nothing of it could be repaired meanwhile.
    pub async fn unmet_need(&mut self, latest: Option<&Revision>) -> Result<Option<String>, Error> {
        let front = self.release.front;
        if latest.is_none() && front.was_deployed() && front.is_spec_deployed() {
            return Ok(None);
        }
        needs::unmet(self.release).await
    }

    /// None if the latest revision stands. This writes nothing, but may bring that revision's state up to date.
    pub async fn reason_to_revise(
        &mut self,
        latest: Option<&mut Revision>,
        values: &Values,
    ) -> Result<Option<Reason>, Error> {
        let (inputs, new_inputs) = (self.source.inputs(values), Some(Reason::Changed { echoes: 0 }));
        let Some(latest) = latest else { return Ok(new_inputs) };
        let is_inherited = latest.state.inputs.is_unknown() && latest.state.stage <= Stage::Done;
        if is_inherited && Equivalence(self.templates()).matches(latest, values).await? {
            latest.state.inputs = inputs;
            return Ok(None);
        }
        if !self.stands(latest, inputs) {
            return Ok(new_inputs);
        }
        Ok(self.echoes_if_output_changed(latest, values).await?.map(|echoes| Reason::Changed { echoes }))
    }

    /// Whether the revision is what these inputs ask for, leaving aside what its chart looks up.
    fn stands(&self, latest: &Revision, inputs: Fingerprint) -> bool {
        let state = &latest.state;
        state.inputs == inputs && state.stage <= Stage::Done && !rotation::is_redraw_due(self.release.target, latest)
    }

    /// Whether something outside the resource may have changed what the chart renders.
    fn has_news(&self, latest: Option<&Revision>, capabilities: Fingerprint) -> bool {
        // Let a revision finish before reacting to what it does, unless that may take for ever.
        if latest.is_some_and(|latest| latest.status().is_pending() && !latest.state.is_between_steps()) {
            return false;
        }
        let (memo, state) = (&self.release.memo, latest.map(|latest| &latest.state));
        let is_poll_due = self.release.objects.is_poll_due();
        let lookups_changed = match &memo.lookups {
            Some(lookups) => lookups.iter().any(|(_, watch)| watch.has_changed() || (is_poll_due && watch.is_blind())),
            None => state.is_some_and(|state| state.looks_up || self.is_reach_unchecked(state)),
        };
        let is_unconfirmed = latest.is_some_and(|latest| {
            latest.state.echoes > 0 && latest.state.stage == Stage::Done && memo.unsettled != Some(latest.number())
        });
        let seen = memo.capabilities.or(state.map(|state| state.capabilities));
        let has_other_capabilities = self.source.chart.reads_capabilities() && seen != Some(capabilities);
        lookups_changed || is_unconfirmed || has_other_capabilities || rotation::has_time_come(self.release)
    }

    /// For a release that was made while its values could reach anywhere.
    fn is_reach_unchecked(&self, state: &State) -> bool {
        let target = self.release.target;
        target.has_confined_values()
            && !target.rules.is_confined
            && state.steered.is_none()
            && state.objects.inventory.iter().any(|entry| entry.id.namespace != target.release.namespace)
    }

    /// Renders the revision again with the randomness it had. None means that it stands.
    async fn echoes_if_output_changed(&mut self, latest: &mut Revision, values: &Values) -> Result<Option<u32>, Error> {
        let is_foreign = |id: &ObjectId| !id.name.is_empty() && !latest.state.objects.lists(id);
        let mut lookups = self.release.memo.lookups.iter().flatten();
        let from_outside =
            lookups.any(|(id, watch)| watch.has_changed() && is_foreign(id)) || rotation::has_time_come(self.release);
        let replay = (self.templates().basis_of(latest, values).await?, Drawing::Replay);
        let render = self.templates().render(values, latest.numbering(), replay, Sight::Live).await?;
        if render.output() == latest.state.output {
            latest.state.objects.guarded = render.guarded;
            if self.is_reach_unchecked(&latest.state) {
                latest.state.steered = render.steered;
            }
        } else if let Some(alike) = self.if_it_only_found_its_own(latest, values, &render).await? {
            self.templates().count_as(latest, alike).await?;
        } else {
            let echoes = if from_outside || !render.looks_up { 0 } else { latest.state.echoes + 1 };
            self.release.memo.unsettled = (echoes > MOST_ECHOES).then_some(latest.number());
            return Ok(Some(echoes).filter(|echoes| *echoes <= MOST_ECHOES));
        }
        latest.state.echoes = 0;
        self.release.memo.unsettled = None;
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
        let private = &self.release.history.body(latest).await?.private;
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
        let before = self.templates().render(values, numbering, (basis, Drawing::Replay), sight).await?;
        if before.output() != latest.state.output {
            return Ok(None);
        }
        // With fewer draws, a replay has handed the remaining ones each other's values.
        let recovery = (self.templates().basis_of(latest, values).await?, Drawing::Recover);
        let now = self.templates().render(values, numbering, recovery, Sight::Live).await?;
        let variant = self.templates().render(values, numbering, (Basis::default(), Drawing::Replay), sight).await?;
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

    fn templates(&mut self) -> Templates<'_, 'a> {
        Templates::new(self.release, self.source)
    }
}
