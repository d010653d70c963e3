//! Makes a new revision: renders it, checks everything that can be checked, and records the intent.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Cause, End, Entry, Failure, Rerun};
use opwright_chart::HelmVersion;
use opwright_manifest::{ObjectId, is_built_in};
use serde_json::{Map, Value as Json};

use crate::crds::{CrdInstaller, CrdPlan, UNTIL_SERVED};
use crate::draft::{Draft, Drafter, carry_over};
use crate::plan::Plan;
use crate::preflight::{Preflight, Verdicts};
use crate::record::{Body, Published};
use crate::render::Templates;
use crate::revision::{Revision, Status};
use crate::rollout::apply_options;
use crate::state::{Stage, State};
use crate::{
    ActionOptions, ChartSource, Error, OnFailure, Release, Step, Values, planner, retained_keys, rotation, steps,
};

const UNTIL_READ_AGAIN: Duration = Duration::from_millis(100);

pub(crate) struct Reviser<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub source: &'r ChartSource,
    pub options: &'r ActionOptions,
}

/// Why a revision is made, which decides how it is rendered and what refuses it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    /// Its inputs have changed, or what its chart looks up. This many revisions in a row, the chart has caused that
    /// by looking up what it changed itself.
    Changed { echoes: u32 },
    /// The front end asks for it, whatever the inputs are. Its lookups are not watched.
    Asked,
    /// It will only be uninstalled, and stands in for a lost record to run delete hooks from.
    DeleteHooks,
}

impl<'r, 'a: 'r> Reviser<'r, 'a> {
    /// Returns the revision once it is recorded. Until then nothing has changed, but for CRDs of `crds/` that it needs.
    pub async fn revise(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        reason: Reason,
    ) -> Result<Revision, Error> {
        let Draft { mut state, mut body, crds, is_recovery } =
            self.draft(latest.as_deref_mut(), values, reason).await?;
        let installer = self.crd_installer(state.is_install);
        let crds = installer.plan(&crds).await?;
        // Objects of a kind that is not served can be neither placed nor checked.
        if crds.awaits_kind()
            && let Some(id) = installer.apply(&crds).await?
        {
            self.release.objects.again_in(UNTIL_SERVED);
            return Err(Error::Waiting(format!("{id} is not served yet")));
        }
        self.release.step = if state.is_install { Step::Install } else { Step::Upgrade };

        let first_deployed = match &mut latest {
            Some(latest) => self.release.history.body(latest).await?.record.info.get("first_deployed").cloned(),
            None => None,
        };
        body.record.info.extend(info(state.is_install, first_deployed));
        body.record.chart = self.release.releases.chart_record(&self.source.chart);
        body.record.apply_method = (self.source.helm_version == HelmVersion::V4).then(|| "ssa".to_owned());
        let (number, published) = (body.record.version, self.release.published_form_of(&body));
        state.published = Published::fingerprint(&published.notes, &published.manifest);

        let mut plan = self.read_served_plan(&body).await?;
        let now_hooks = self.aim(latest.as_deref_mut(), &mut state, (&mut body, &mut plan)).await?;
        if is_recovery {
            self.spare_what_has_run(&mut state, &plan, &published).await?;
        }
        if reason != Reason::DeleteHooks {
            let verdicts = self.dry_run(latest, &mut state, &plan, &crds).await?;
            state.failure = self.judge(&verdicts).await?;
        }
        if state.failure.is_none() {
            installer.apply(&crds).await?;
        }
        state.notices.extend(crds.notices);
        let status = if state.is_install { Status::PendingInstall } else { Status::PendingUpgrade };
        let revision = self.record((state, body, plan), &now_hooks, status).await?;
        self.release.published = Some((number, published));
        Ok(revision)
    }

    /// Records a new revision with the content of an earlier one. It undoes what it can, so only an object that has
    /// become somebody else's refuses it.
    pub async fn roll_back(&mut self, latest: &mut Revision, number: u32) -> Result<Revision, Error> {
        let release = &mut *self.release;
        let earlier = release.history.records.iter().find(|stored| stored.number == number);
        let earlier = earlier.map(|stored| release.history.open(stored)).transpose()?.flatten().map(|it| it.state);
        let mut body = release.history.read_body(number).await?;
        if body.record.namespace != release.target.release.namespace {
            let namespace = body.record.namespace;
            return Err(Error::Input(format!("revision {number} was made for the namespace {namespace}")));
        }
        release.learn_secrets(&body);
        body.record.version = latest.number().saturating_add(1);
        body.record.info.insert("last_deployed".into(), jiff::Timestamp::now().to_string().into());
        body.record.info.insert("description".into(), format!("Rollback to {number}").into());
        let mut state =
            State { rollback_to: Some(number), is_automatic: true, ..carry_over(release, Some(latest)).await? };
        if let Some(earlier) = earlier {
            (state.inputs, state.rotation) = (earlier.inputs, earlier.rotation);
            state.objects.guarded = earlier.objects.guarded;
        }
        if let Some(staging) = &release.target.options.staging {
            state.fall_back(staging);
        }
        let published = release.published_form_of(&body);
        state.published = Published::fingerprint(&published.notes, &published.manifest);
        let newer = release.history.body(latest).await?;
        retained_keys::carry_over(release, newer, &mut body, true)?;
        let mut plan = self.read_served_plan(&body).await?;
        let now_hooks = self.aim(Some(latest), &mut state, (&mut body, &mut plan)).await?;
        let verdicts = self.dry_run(None, &mut state, &plan, &CrdPlan::default()).await?;
        if let Some(id) = verdicts.refused_for(Cause::NotOurs).next() {
            return Err(Error::NotOurs(Box::new(id.clone())));
        }
        self.record((state, body, plan), &now_hooks, Status::PendingRollback).await
    }

    pub async fn draft(
        &mut self,
        latest: Option<&mut Revision>,
        values: &Values,
        reason: Reason,
    ) -> Result<Draft, Error> {
        let templates =
            Templates { release: self.release, source: self.source, may_take: self.options.takes_ownership };
        Drafter { templates, reason }.draft(latest, values).await
    }

    /// Finishes the body's plan and makes the state aim at it, unless something is wrong with its objects. Returns those
    /// that have become hooks, which leave the inventory and then go only by their policy.
    pub async fn aim(
        &mut self,
        mut latest: Option<&mut Revision>,
        state: &mut State,
        (body, plan): (&mut Body, &mut Plan),
    ) -> Result<Vec<ObjectId>, Error> {
        crate::draft::compare_with_latest(self.release, self.source, latest.as_deref_mut(), state, plan).await?;
        let held = Box::pin(steps::hold(self.release, latest, (body, plan))).await?;
        state.note_hooks(plan);
        state.renew_at = rotation::renewal_of(self.release, body, state)?;
        let shape = self.release.front.shape(&state.namespaces).await.map_err(Error::Input)?;
        planner::finish(self.release, plan, &shape)?;
        let known: BTreeSet<ObjectId> = state.objects.entries().map(|entry| entry.id.clone()).collect();
        let has_grown = plan.objects.len() > state.objects.inventory.len();
        planner::aim_holding(self.release, state, (plan, &held), &shape);
        state.objects.unsettle_runs();
        self.release.follow_runs(state).await?;
        if !state.leaves_room(has_grown) {
            return Err(Error::BadObject(format!(
                "{} objects, too many for one release to record",
                plan.objects.len()
            )));
        }
        for entry in &mut state.objects.inventory {
            entry.is_new = self.options.on_failure == OnFailure::FailAndCleanUp && !known.contains(&entry.id);
            // Its CRD may by now have the fields that were left out of it.
            entry.fields.take_if(|_| entry.notice.is_some() && !is_built_in(&entry.id.group));
        }
        let is_hook = |entry: &mut Entry| plan.hook_ids().any(|id| *id == entry.id);
        Ok(state.objects.stale.extract_if(.., is_hook).map(|entry| entry.id).collect())
    }

    /// Refuses a revision with a kind that the cluster lacks. A hook's kind may yet be brought by an earlier hook.
    async fn read_served_plan(&mut self, body: &Body) -> Result<Plan, Error> {
        let (known, plan) = (self.release.catalog().fingerprint, self.release.read_plan(body)?);
        for object in &plan.objects {
            self.release.objects.reader.resource_to_write(object.id(), &object.json).await?;
        }
        // A kind that has just become known may have no namespace.
        if self.release.catalog().fingerprint == known { Ok(plan) } else { self.release.read_plan(body) }
    }

    async fn dry_run(
        &mut self,
        latest: Option<&mut Revision>,
        state: &mut State,
        plan: &Plan,
        crds: &CrdPlan,
    ) -> Result<Verdicts, Error> {
        let (release, mut trial) = (&mut *self.release, state.objects.clone());
        plan.let_through(&mut trial, |_| true);
        let options = apply_options(release, self.options, state, Stage::Apply);
        let changes = release.objects.dry_run(&mut trial, &plan.objects, &options).await?;
        let crds = crds.objects();
        let verdicts = Preflight::new(state, plan, &crds, self.options.runs_hooks).judge(release, &changes).await?;
        if state.objects.inventory.iter().any(|entry| entry.is_new) {
            // What was there before, and is only adopted, is not for a failure to remove.
            let absent = verdicts.absent(release, &changes).await;
            state.objects.inventory.iter_mut().for_each(|entry| entry.is_new &= absent.contains(&entry.id));
        }
        let is_immutable = |(_, failure): &&(ObjectId, Failure)| failure.cause == Cause::Immutable;
        state.left_to_hooks = verdicts.unchecked.iter().filter(is_immutable).map(|(id, _)| id.clone()).collect();
        // The status is about to name these Jobs, so whoever then deletes one asks for its new form.
        let is_due = |id: &&ObjectId| trial.inventory.iter().any(|it| it.id == **id && it.rerun == Rerun::Due);
        let named: Vec<&ObjectId> = verdicts.refused_for(Cause::Immutable).filter(is_due).collect();
        let standing = latest.into_iter().flat_map(|latest| &mut latest.state.objects.inventory);
        standing.filter(|entry| named.contains(&&entry.id)).for_each(|entry| entry.rerun = Rerun::Due);
        Ok(verdicts)
    }

    /// Refuses the revision for what its dry run has found, or returns the failure with which it is to be recorded.
    async fn judge(&mut self, verdicts: &Verdicts) -> Result<Option<String>, Error> {
        self.release.memo.refusals.note_immutable(verdicts.refused_for(Cause::Immutable).cloned().collect());
        let Some((message, cause)) = Error::summary_of(verdicts.refused.iter().map(|(id, failure)| (id, failure)))
        else {
            return Ok(None);
        };
        // No record is given up for a revision that would be refused all the same.
        if verdicts.refused_for(Cause::OverQuota).count() == verdicts.refused.len() {
            self.release.make_way_for(&verdicts.refused[0].0).await?;
        }
        // Where failures are counted, so is a fault of the revision's own. What only stands in its way is waited out.
        match cause {
            Cause::Invalid | Cause::Denied | Cause::Missing if self.options.on_failure != OnFailure::Retry => {
                Ok(Some(message))
            }
            _ => Err(Error::Refused(message)),
        }
    }

    /// Without its record, only the resource's status says what the release consisted of.
    async fn spare_what_has_run(&mut self, state: &mut State, plan: &Plan, published: &Published) -> Result<(), Error> {
        let release = &mut *self.release;
        let shown = release.front.published_manifest().await?;
        if shown == published.manifest && release.front.is_spec_deployed() {
            state.events.retain(|event| !event.ends_with("-upgrade"));
        }
        let shown = Plan::leniently(&shown, "", &release.target.release, 0, &release.catalog());
        for (entry, wanted) in state.objects.inventory.iter_mut().zip(&plan.objects) {
            let was_made = shown.is_empty() || shown.iter().any(|object| object.entry.id == entry.id);
            // The owner lists each run of a Job that has a rule, from before its start.
            let is_accounted_for = entry.run.is_some() && release.front.runs().is_some();
            let may_have_run = entry.id.is("batch", "Job") && was_made && !is_accounted_for;
            if may_have_run && release.objects.reader.read_once(&entry.id).await?.is_none() {
                (entry.fixed_spec, entry.end) = (wanted.fixed_spec, Some(End::Unseen));
            }
        }
        Ok(())
    }

    /// Stores a revision that has been planned.
    async fn record(
        &mut self,
        (state, mut body, plan): (State, Body, Plan),
        now_hooks: &[ObjectId],
        status: Status,
    ) -> Result<Revision, Error> {
        let (release, number) = (&mut *self.release, body.record.version);
        body.record.info.insert("status".into(), status.name().into());
        let data = body.encode()?;
        release.objects.gate().disown_all(now_hooks.iter()).await?;
        release.announce(&state).await?;
        let is_first = release.history.records.is_empty() && !release.history.was_listed;
        let stored = release.history.create(number, status, &state, data).await;
        if stored.as_ref().is_err_and(|error| error.cluster_cause().is_some_and(|cause| cause.is_over_quota())) {
            release.make_way_for(&release.history.id_of(number)).await?;
        }
        // Another client has made the revision since the watches last spoke. The next pass starts from that one.
        if is_first
            && stored.as_ref().is_err_and(|error| error.cluster_cause().is_some_and(|cause| cause.is_conflict()))
        {
            release.objects.again_in(UNTIL_READ_AGAIN);
            return Err(Error::Waiting(format!("{} exists already", release.history.id_of(number))));
        }
        let mut revision = Revision::new(stored?, state, Some(body));
        revision.plan = Some(Arc::new(plan));
        release.memo.refusals = Default::default();
        Ok(revision)
    }

    pub fn crd_installer(&self, is_install: bool) -> CrdInstaller<'r> {
        let target = self.release.target;
        CrdInstaller {
            client: &target.client,
            discovery: self.release.discovery(),
            chart: &self.source.chart,
            release: &target.release,
            rules: &target.rules,
            policy: self.options.crds,
            is_install,
        }
    }
}

fn info(is_install: bool, first_deployed: Option<Json>) -> Map<String, Json> {
    let now = Json::from(jiff::Timestamp::now().to_string());
    let description = if is_install { "Initial install underway" } else { "Preparing upgrade" };
    let fields = [
        ("first_deployed", first_deployed.unwrap_or_else(|| now.clone())),
        ("last_deployed", now),
        ("deleted", "".into()),
        ("description", description.into()),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
