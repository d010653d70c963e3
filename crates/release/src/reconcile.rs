//! The order of a pass: decide, shape, then take the latest revision through its stages.

use std::sync::Arc;
use std::time::Instant;

use opwright_manifest::{Fingerprint, Health, ObjectId, is_built_in};

use crate::plan::Plan;
use crate::revision::{Revision, Status};
use crate::state::{Entry, Stage, State};
use crate::{Change, Deployed, Error, Front, Pass, Report, Step, Values};

impl<F: Front> Pass<'_, F> {
    /// Where the values could not be read, the release is kept as it stands and the report says why.
    pub async fn reconcile(&mut self, values: Result<&Values, String>) -> Report {
        if let Ok(values) = values {
            self.secrets.extend(&values.secrets);
        }
        let mut latest = None;
        let outcome = self.bring_up_to_date(&mut latest, values).await;
        let surveyed = self.survey(latest.as_ref()).await;
        self.conclude(outcome.and(surveyed))
    }

    async fn bring_up_to_date(
        &mut self,
        latest: &mut Option<Revision>,
        values: Result<&Values, String>,
    ) -> Result<(), Error> {
        self.step = Step::Install;
        if let Err(error) = self.read_history().await {
            self.report.is_unknown = error.cluster_cause().is_some();
            return Err(error);
        }
        if self.deployed().is_some() {
            self.step = Step::Reconcile;
        }
        self.wait_for_helm()?;
        *latest = self.latest().await?;
        if let Some(latest) = latest {
            Box::pin(self.migrate(latest)).await?;
        }
        if self.target.options.is_paused {
            return match latest {
                Some(latest) => self.note_ends(&mut latest.state).await,
                None => Ok(()),
            };
        }
        let decision = match values {
            Ok(values) => self.decide(latest.as_mut(), values).await,
            Err(message) => Err(Error::Input(message)),
        };
        let decision_step = self.step;
        let mut predecessor = None;
        let decided = decision.map(|new| predecessor = new.and_then(|new| latest.replace(new)));
        let Some(revision) = latest else { return decided };
        // What Helm left unfinished or uninstalled is not ours to finish unless it is what the resource asks for.
        if revision.state.stage > Stage::Done
            || (revision.state.inputs.is_unknown() && revision.state.stage != Stage::Done)
        {
            return decided;
        }
        // Whatever is wrong with the new inputs, the revision that stands is still looked after.
        let carried_on = self.carry_on(revision, predecessor).await;
        if decided.is_err() {
            self.step = decision_step;
        }
        decided.and(carried_on)
    }

    pub(crate) async fn carry_on(
        &mut self,
        revision: &mut Revision,
        predecessor: Option<Revision>,
    ) -> Result<(), Error> {
        self.announce(&revision.state).await?;
        let is_takeover = revision.stored.state.is_none();
        let reshaped = self.reshape(revision).await;
        if let Some(plan) = revision.plan.clone().filter(|_| is_takeover) {
            self.disown_all(plan.hooks.iter().map(|hook| &hook.object.entry.id)).await?;
        }
        let mut advanced = self.advance(revision).await;
        if revision.state.stage < Stage::Done && self.manner.is_some() {
            advanced = Box::pin(self.judge_progress(revision, advanced)).await;
        } else if revision.state.stage < Stage::Done {
            self.step = if revision.state.is_install { Step::Install } else { Step::Upgrade };
            if let Some(error) = advanced.as_ref().err().filter(|error| !matches!(error, Error::Waiting(_))) {
                revision.set_status(Status::Failed, Some(self.describe(error)));
            }
        }
        let was_deployed = revision.stored.status == Status::Deployed;
        self.save(revision).await?;
        self.await_renewal(&revision.state);
        if is_takeover && self.is_redraw_due(revision) {
            self.again_at(Instant::now());
        }
        let number = revision.number();
        self.report.changes.extend(match revision.status() {
            Status::Deployed if !was_deployed && revision.state.is_install => {
                Some(Change::Installed { revision: number })
            }
            Status::Deployed if !was_deployed => Some(Change::Upgraded { revision: number }),
            _ => is_takeover.then_some(Change::Adopted { revision: number }),
        });
        if revision.state.stage == Stage::BeforeApply && self.manner.is_none() {
            self.repair_deployed(revision).await?;
        }
        let tidied = self.tidy_history(revision, predecessor).await;
        reshaped.and(advanced).and(tidied)
    }

    pub(crate) async fn advance(&mut self, revision: &mut Revision) -> Result<(), Error> {
        if revision.state.stage == Stage::BeforeApply {
            self.replace_keys_of_hooks(revision).await?;
            self.run_hooks(revision).await?;
            revision.state.enter(Stage::Apply);
            // Once an object has changed, the revision before must no longer be repaired, and delete hooks are due.
            if !revision.state.events.is_empty() {
                self.save(revision).await?;
            }
        }
        self.converge(revision).await?;
        self.prune(&mut revision.state).await?;
        if revision.state.stage == Stage::Apply {
            Box::pin(self.await_health(&revision.state)).await?;
            revision.state.enter(Stage::AfterApply);
        }
        if revision.state.stage == Stage::AfterApply {
            self.run_hooks(revision).await?;
            revision.state.enter(Stage::Done);
            let description = match (revision.state.rollback_to, revision.state.is_install) {
                (Some(number), _) => format!("Rollback to {number}"),
                (None, true) => "Install complete".to_owned(),
                (None, false) => "Upgrade complete".to_owned(),
            };
            revision.set_status(Status::Deployed, Some(description));
            if revision.state.echoes > 0 {
                // See at once whether it has settled.
                self.again_at(Instant::now());
            }
        }
        Ok(())
    }

    /// Undoes drift in a revision that is fully applied. Failures come up again when it is its turn.
    pub(crate) async fn repair(&mut self, revision: &mut Revision) {
        let is_applied = matches!(revision.state.stage, Stage::AfterApply | Stage::Done);
        if is_applied && revision.stored.state.is_some() {
            self.converge(revision).await.ok();
        }
    }

    /// While a revision waits for its first hooks, the objects are still those of the one before.
    async fn repair_deployed(&mut self, waiting: &Revision) -> Result<(), Error> {
        let Some(mut deployed) = self.deployed().map(|stored| self.open(stored)).transpose()?.flatten() else {
            return Ok(());
        };
        // An unfinished revision in between has changed some of them.
        // One with another resource's label may have been restored from another namespace.
        if deployed.number() + 1 == waiting.number() && deployed.stored.owner == waiting.stored.owner {
            self.repair(&mut deployed).await;
            self.save(&mut deployed).await?;
        }
        Ok(())
    }

    pub(crate) async fn announce(&mut self, state: &State) -> Result<(), Error> {
        let kinds = state.entries().map(|entry| (entry.id.group.clone(), entry.id.kind.clone())).collect();
        self.front.announce(kinds).await.map_err(Error::of("add the finalizer to", &self.target.owner.id))?;
        self.keep_witness(state).await
    }

    /// Follows a change of pod overrides or policy, which makes no revision.
    pub(crate) async fn reshape(&mut self, revision: &mut Revision) -> Result<(), Error> {
        let shape = self.front.shape(&revision.state.namespaces).await.map_err(Error::Input)?;
        if self.shape_fingerprint(&shape) == revision.state.shape {
            self.memo.shape = Some(shape);
            self.memo.rollout_slot = None;
            return Ok(());
        }
        let is_from_policy = revision.state.overrides == self.front.overrides() && revision.state.stage == Stage::Done;
        if is_from_policy && shape.lacks_policies() && !shape.may_give_privilege() && !revision.state.shape.is_unknown()
        {
            return Err(Error::Input(
                "its pods keep what policies have set, as WorkloadPolicy objects cannot be read".into(),
            ));
        }
        if is_from_policy {
            let slot = *self.memo.rollout_slot.get_or_insert_with(|| self.front.rollout_slot());
            if slot > Instant::now() {
                self.again_at(slot);
                return Ok(());
            }
        }
        let body = self.body(revision).await?;
        self.secrets.extend(&body.secrets());
        let mut plan = self.read_plan(body)?;
        self.finish_plan(&mut plan, &shape)?;
        self.reshape_hook(&mut revision.state, &plan).await?;
        let is_takeover = revision.state.shape.is_unknown();
        self.aim(&mut revision.state, &plan, shape);
        self.memo.rollout_slot = None;
        revision.plan = Some(Arc::new(plan));
        if !is_takeover && revision.state.inventory.iter().any(|entry| entry.fields.is_none()) {
            self.report.changes.push(Change::Reshaped);
            // Intent first: were the override withdrawn after a crash, nothing else would show what had changed.
            self.save(revision).await?;
        }
        Ok(())
    }

    /// The revision's objects, with the shape that its inventory was made with if that is still known.
    pub(crate) async fn plan(&mut self, revision: &mut Revision) -> Result<Arc<Plan>, Error> {
        if let Some(plan) = &revision.plan {
            return Ok(plan.clone());
        }
        let offered = self.front.shape(&revision.state.namespaces).await.ok();
        let mut candidates = self.memo.shape.clone().into_iter().chain(offered);
        let shape = candidates.find(|shape| self.shape_fingerprint(shape) == revision.state.shape);
        let body = self.body(revision).await?;
        self.secrets.extend(&body.secrets());
        let mut plan = self.read_plan(body)?;
        plan.is_current = shape.is_some();
        self.finish_plan(&mut plan, &shape.unwrap_or_default())?;
        Ok(revision.plan.insert(Arc::new(plan)).clone())
    }

    pub(crate) async fn current_plan(&mut self, revision: &mut Revision) -> Result<Arc<Plan>, Error> {
        let plan = Some(self.plan(revision).await?).filter(|plan| plan.is_current);
        plan.ok_or_else(|| Error::Input("no hook is run while pod overrides or policy are unsettled".into()))
    }

    /// Fills the report with how things stand.
    async fn survey(&mut self, latest: Option<&Revision>) -> Result<(), Error> {
        if let Some(stored) = self.deployed().cloned() {
            let earlier;
            let deployed = match latest.filter(|latest| latest.number() == stored.number) {
                Some(latest) => Some(latest),
                None => {
                    earlier = self.open(&stored)?;
                    earlier.as_ref()
                }
            };
            self.report.deployed = Some(Deployed {
                revision: stored.number,
                is_install: deployed.map_or(stored.number == 1, |deployed| deployed.state.is_install),
                published: deployed.map(|deployed| deployed.state.published).unwrap_or_default(),
            });
        }
        let Some(latest) = latest else { return Ok(()) };
        let state = &latest.state;
        self.note_objects(state);
        self.notice_fights();
        if !self.target.options.is_paused {
            self.notice_if_unsettled(latest);
        }
        if let Some((id, mut health)) = self.least_healthy(state).await? {
            if let Health::Failed(cause) | Health::Progressing(cause) = &mut health {
                *cause = self.mask_cause(latest.number(), &id, cause).await?;
            }
            self.report.unhealthy = Some((id, health));
        }
        Ok(())
    }

    pub(crate) fn note_objects(&mut self, state: &State) {
        let of_objects = state.inventory.iter().flat_map(|entry| &entry.notice);
        self.report.notices.extend(state.notices.iter().chain(of_objects).cloned());
        self.report.notices.extend(state.stale.iter().filter_map(Entry::retention_notice));
        self.report.notices.extend(state.inventory.iter().filter_map(Entry::job_notice));
        self.report.notices.extend(self.steered_notice(state));
        self.report.objects = state.inventory.iter().map(|entry| entry.id.clone()).collect();
    }

    /// The cause of a custom kind's health is its controller's own text, which may quote anything it was given.
    pub(crate) async fn mask_cause(&mut self, revision: u32, id: &ObjectId, cause: &str) -> Result<String, Error> {
        if is_built_in(&id.group) {
            return Ok(cause.to_owned());
        }
        let raw = Fingerprint::of(cause);
        let masked = match self.memo.health_cause.take().filter(|(known, _)| *known == raw) {
            Some((_, masked)) => masked,
            None => {
                let secrets = self.read_body(revision).await?.secrets();
                self.secrets.extend(&secrets);
                self.describe(&cause)
            }
        };
        self.memo.health_cause = Some((raw, masked.clone()));
        Ok(masked)
    }
}
