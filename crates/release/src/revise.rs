//! Makes a new revision: renders it, checks everything that can be checked, and records the intent.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_chart::Tape;
use opwright_manifest::{Fingerprint, ObjectId, Shape, text};
use serde_json::{Map, Value as Json};

use crate::adopt::was_deployed;
use crate::lookups::Sight;
use crate::plan::Plan;
use crate::record::{Body, Published, Record};
use crate::revision::{Revision, Status};
use crate::state::{FORMAT, Stage, State};
use crate::{Error, Front, Pass, Values};

/// Kubernetes allows an object 256 KiB of annotations.
const LARGEST_STATE: usize = 192 << 10;

pub(crate) struct Cause {
    pub inputs: Fingerprint,
    pub replay: Tape,
    pub echoes: u32,
}

impl<F: Front> Pass<'_, F> {
    pub(crate) async fn revise(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        cause: Cause,
    ) -> Result<Revision, Error> {
        let (number, is_install) = self.next_revision(latest.as_deref());
        let (is_supervised, nothing) = (self.target.supervision.is_some(), BTreeSet::new());
        let sight = if is_supervised { Sight::Hiding(&nothing) } else { Sight::Live };
        let mut render = self.render(values, number, is_install, cause.replay, sight).await?;
        self.install_crds(&render.rendered.crds).await?;
        self.step = if is_install { crate::Step::Install } else { crate::Step::Upgrade };

        let mut state = State {
            format: FORMAT,
            inputs: cause.inputs,
            capabilities: render.capabilities,
            output: render.output(),
            looks_up: render.looks_up,
            echoes: cause.echoes,
            is_install,
            ..State::default()
        };
        let first_deployed = match &mut latest {
            Some(latest) => self.body(latest).await?.record.info.get("first_deployed").cloned(),
            None => None,
        };
        let record = Record {
            info: info(is_install, first_deployed, std::mem::take(&mut render.rendered.notes)),
            chart: self.releases.chart_record(&self.target.chart),
            config: Some(values.map.clone()),
            apply_method: is_supervised.then(|| "ssa".to_owned()),
            ..Record::unsaved(&self.target.release, number, render.rendered)
        };
        let body = Body { record, private: render.private };
        let published = self.published(&body);
        state.published = Published::fingerprint(&published.notes, &published.manifest);

        let status = if is_install { Status::PendingInstall } else { Status::PendingUpgrade };
        let revision = self.record(latest.as_deref(), state, body, status).await?;
        self.fresh = Some((number, published));
        Ok(revision)
    }

    /// Plans a revision, and stores it unless something is wrong with it.
    pub(crate) async fn record(
        &mut self,
        latest: Option<&Revision>,
        mut state: State,
        mut body: Body,
        status: Status,
    ) -> Result<Revision, Error> {
        let mut plan = self.read_served_plan(&body).await?;
        self.carry_over(&mut state, latest).await?;
        self.note_hooks(&mut state, &plan);
        let shape = self.front.shape(&state.namespaces).await.map_err(Error::Input)?;
        self.finish_plan(&mut plan, &shape)?;
        let known: BTreeSet<_> = state.inventory.iter().chain(&state.stale).map(|entry| entry.id.clone()).collect();
        self.check_vacant(&plan, &known).await?;
        self.aim(&mut state, &plan, shape);
        let cleans_up = self.manner.is_some_and(|manner| manner.cleans_up);
        for entry in &mut state.inventory {
            // What was there before, and has only been adopted, is not for a failure to remove.
            entry.is_new = cleans_up && !known.contains(&entry.id) && self.polled.get(&entry.id) == Some(&None);
        }

        let bytes = serde_json::to_string(&state).map_or(0, |annotation| annotation.len());
        if bytes > LARGEST_STATE {
            return Err(Error::BadObject(format!(
                "{} objects, too many for one release to record",
                plan.objects.len()
            )));
        }
        body.record.info.insert("status".into(), status.name().into());
        let data = body.encode()?;
        self.announce(&state).await?;
        let stored = self.create_record(body.record.version, status, &state, data).await?;
        let mut revision = Revision::new(stored, state, Some(body));
        revision.plan = Some(Arc::new(plan));
        Ok(revision)
    }

    /// Its number, and whether it is an install.
    pub(crate) fn next_revision(&self, latest: Option<&Revision>) -> (u32, bool) {
        let was_removed = latest.is_some_and(|latest| latest.state.stage > Stage::Done);
        let is_install = match &self.target.supervision {
            // As in Flux, what follows a failed install is an upgrade.
            Some(_) => was_removed || latest.is_none_or(|latest| latest.status() == Status::PendingInstall),
            None => was_removed || !self.history.iter().any(|stored| was_deployed(stored)),
        };
        (latest.map_or(0, Revision::number).saturating_add(1), is_install)
    }

    pub(crate) fn read_plan(&self, body: &Body) -> Result<Plan, Error> {
        let runs_test =
            |name: &str| self.target.supervision.as_ref().is_some_and(|terms| terms.supervisor.runs_test(name));
        Plan::with_tests(&body.record, &self.releases.discovery.catalog(), runs_test)
    }

    /// Reads the plan, and refuses it if the cluster lacks one of its kinds.
    async fn read_served_plan(&mut self, body: &Body) -> Result<Plan, Error> {
        let known = self.releases.discovery.catalog().fingerprint;
        let plan = self.read_plan(body)?;
        // A hook may install the CRD of a later hook, so theirs are looked for when they run.
        for object in &plan.objects {
            let (id, api_version) = (&object.entry.id, text(&object.json["apiVersion"]));
            self.releases.discovery.resolve(api_version, &id.kind).await.map_err(Error::of("apply", id))?;
        }
        if self.releases.discovery.catalog().fingerprint == known { Ok(plan) } else { self.read_plan(body) }
    }

    /// Starts from what earlier revisions left in the cluster.
    async fn carry_over(&mut self, state: &mut State, latest: Option<&Revision>) -> Result<(), Error> {
        let Some(latest) = latest else {
            // The record may be lost rather than never written.
            (state.stale, state.stray_hooks) = self.search_by_label().await?;
            return Ok(());
        };
        state.inventory.clone_from(&latest.state.inventory);
        state.stale.clone_from(&latest.state.stale);
        for id in &latest.state.stray_hooks {
            if self.read(id).await?.is_some() {
                state.stray_hooks.insert(id.clone());
            }
        }
        Ok(())
    }

    pub(crate) fn note_hooks(&self, state: &mut State, plan: &Plan) {
        state.events = plan.events();
        state.namespaces = plan.namespaces();
        let hooks = plan.hooks.iter().map(|hook| &hook.object.entry);
        let strays = hooks.filter(|entry| !entry.keep && !self.target.owner.can_own(&entry.id));
        state.stray_hooks.extend(strays.map(|entry| entry.id.clone()));
    }

    pub(crate) fn finish_plan(&self, plan: &mut Plan, shape: &Shape) -> Result<(), Error> {
        plan.check_reach(&self.target.rules, &self.target.release.namespace)?;
        plan.shape(shape)?;
        plan.mark(self.target)
    }

    pub(crate) fn shape_fingerprint(&self, shape: &Shape) -> Fingerprint {
        let (plain, rules) = (Fingerprint::of(&(shape.digest(), &self.target.owner)), &self.target.rules);
        match rules.objects.is_empty() && !rules.keeps_managed_by {
            true => plain,
            false => Fingerprint::of(&(plain, &rules.objects, rules.keeps_managed_by)),
        }
    }

    /// Makes the plan's objects what the state aims at.
    pub(crate) fn aim(&mut self, state: &mut State, plan: &Plan, shape: Shape) {
        state.aim_at(plan.entries());
        state.notices = plan.notices.iter().map(|notice| self.describe(notice)).collect();
        state.shape = self.shape_fingerprint(&shape);
        state.overrides = self.front.overrides();
        self.memo.shape = Some(shape);
    }

    /// Refuses, before anything is written, a plan with an object that is somebody else's.
    async fn check_vacant(&mut self, plan: &Plan, known: &BTreeSet<ObjectId>) -> Result<(), Error> {
        for object in plan.objects.iter().filter(|object| !known.contains(&object.entry.id)) {
            let live = self.read(&object.entry.id).await?;
            self.tenure(object, &object.entry, live.as_deref())?;
        }
        Ok(())
    }
}

fn info(is_install: bool, first_deployed: Option<Json>, notes: String) -> Map<String, Json> {
    let now = Json::from(jiff::Timestamp::now().to_string());
    let description = if is_install { "Initial install underway" } else { "Preparing upgrade" };
    let fields = [
        ("first_deployed", first_deployed.unwrap_or_else(|| now.clone())),
        ("last_deployed", now),
        ("deleted", "".into()),
        ("description", description.into()),
        ("notes", notes.into()),
    ];
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
