//! Makes a new revision: renders it, checks everything that can be checked, and records the intent.

use std::collections::BTreeSet;
use std::sync::Arc;

use opwright_manifest::{Fingerprint, ObjectId, Shape, text};
use serde_json::{Map, Value as Json};

use crate::draft::Draft;
use crate::jobs::End;
use crate::plan::Plan;
use crate::record::{Body, Published};
use crate::revision::{Revision, Status};
use crate::state::{Entry, State};
use crate::{Error, Front, Pass, Values};

/// Kubernetes allows an object 256 KiB of annotations.
const LARGEST_STATE: usize = 192 << 10;

impl State {
    pub fn note_hooks(&mut self, plan: &Plan) {
        self.events = plan.events();
        self.namespaces = plan.namespaces();
    }
}

impl<F: Front> Pass<'_, F> {
    /// `echoes` counts the revisions in a row that the chart has caused by looking up what it changed.
    pub(crate) async fn revise(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        echoes: u32,
    ) -> Result<Revision, Error> {
        let Draft { mut state, mut body, crds, is_recovery } = self.draft(latest.as_deref_mut(), values).await?;
        let installer = self.crd_installer(state.is_install);
        let crds = installer.plan(&crds).await?;
        if let Some(id) = installer.apply(&crds).await? {
            self.again_in(crate::crds::UNTIL_SERVED);
            return Err(Error::Waiting(format!("{id} is not served yet")));
        }
        self.step = if state.is_install { crate::Step::Install } else { crate::Step::Upgrade };

        let first_deployed = match &mut latest {
            Some(latest) => self.body(latest).await?.record.info.get("first_deployed").cloned(),
            None => None,
        };
        body.record.info.extend(info(state.is_install, first_deployed));
        body.record.chart = self.releases.chart_record(&self.target.chart);
        body.record.apply_method = self.target.supervision.as_ref().map(|_| "ssa".to_owned());
        let (number, published) = (body.record.version, self.published(&body));
        state.published = Published::fingerprint(&published.notes, &published.manifest);
        state.echoes = echoes;

        let plan = self.plan_revision(latest, &mut state, &body).await?;
        state.notices.extend(crds.notices);
        // Its CRD may by now have the fields that were left out of an object.
        let is_cut = |entry: &&mut Entry| entry.notice.is_some() && !opwright_manifest::is_built_in(&entry.id.group);
        state.inventory.iter_mut().filter(is_cut).for_each(|entry| entry.fields = None);
        if is_recovery {
            self.spare_what_has_run(&mut state, &plan, &published).await?;
        }
        let status = if state.is_install { Status::PendingInstall } else { Status::PendingUpgrade };
        let revision = self.record(state, body, plan, status).await?;
        self.fresh = Some((number, published));
        Ok(revision)
    }

    /// Without its record, only the resource's status says what the release consisted of.
    async fn spare_what_has_run(&mut self, state: &mut State, plan: &Plan, published: &Published) -> Result<(), Error> {
        let shown = self.front.published_manifest().await?;
        if shown == published.manifest {
            state.events.retain(|event| !event.ends_with("-upgrade"));
        }
        let shown = Plan::leniently(&shown, "", &self.target.release, 0, &self.releases.discovery.catalog());
        for (entry, planned) in state.inventory.iter_mut().zip(&plan.objects) {
            let was_made = shown.is_empty() || shown.iter().any(|object| object.entry.id == entry.id);
            if entry.id.is("batch", "Job") && was_made && self.read_once(&entry.id).await?.is_none() {
                (entry.fixed_spec, entry.end) = (planned.fixed_spec, Some(End::Unseen));
            }
        }
        Ok(())
    }

    /// Makes the state aim at the body's objects, unless something is wrong with them.
    pub(crate) async fn plan_revision(
        &mut self,
        latest: Option<&mut Revision>,
        state: &mut State,
        body: &Body,
    ) -> Result<Plan, Error> {
        let mut plan = self.read_served_plan(body).await?;
        self.compare_with_latest(latest, state, &plan).await?;
        state.note_hooks(&plan);
        state.renew_at = self.renewal_of(body, state)?;
        let shape = self.front.shape(&state.namespaces).await.map_err(Error::Input)?;
        self.finish_plan(&mut plan, &shape)?;
        let known: BTreeSet<_> = state.entries().map(|entry| entry.id.clone()).collect();
        self.check_vacant(&plan, &known).await?;
        self.aim(state, &plan, shape);
        // An object that has become a hook goes only by that hook's policy.
        let is_hook = |entry: &mut Entry| plan.hooks.iter().any(|hook| hook.object.entry.id == entry.id);
        let hooks: Vec<_> = state.stale.extract_if(.., is_hook).collect();
        self.disown_all(hooks.iter().map(|entry| &entry.id)).await?;
        let cleans_up = self.manner.is_some_and(|manner| manner.cleans_up);
        for entry in &mut state.inventory {
            // What was there before, and has only been adopted, is not for a failure to remove.
            entry.is_new = cleans_up && !known.contains(&entry.id) && self.polled.get(&entry.id) == Some(&None);
        }
        Ok(plan)
    }

    /// Stores a revision that has been planned.
    pub(crate) async fn record(
        &mut self,
        state: State,
        mut body: Body,
        plan: Plan,
        status: Status,
    ) -> Result<Revision, Error> {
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

    pub(crate) fn read_plan(&self, body: &Body) -> Result<Plan, Error> {
        let runs_test =
            |name: &str| self.target.supervision.as_ref().is_some_and(|terms| terms.supervisor.runs_test(name));
        let mut plan = Plan::with_tests(&body.record, &self.releases.discovery.catalog(), runs_test)?;
        plan.add_retained(&body.private.retained_keys);
        body.private.drawn.iter().for_each(|drawn| plan.note_plain(drawn));
        Ok(plan)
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
            let live = self.read_once(&object.entry.id).await?;
            self.tenure(object, &object.entry, live.as_deref())?;
        }
        Ok(())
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
