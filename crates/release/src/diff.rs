//! A pass that decides and plans as any other, and whose writes are dry runs.

use std::sync::Arc;

use opwright_apply::{Diff, Mode, Wait};
use opwright_cluster::Waker;
use opwright_manifest::{Health, ObjectId, PodPaths};

use crate::crds::CrdPlan;
use crate::decide::Decider;
use crate::draft::Draft;
use crate::plan::Plan;
use crate::preflight::Preflight;
use crate::revise::{Reason, Reviser};
use crate::revision::Revision;
use crate::rollout::{apply_options, notices_of_pruning, prune_options};
use crate::state::{Stage, State};
use crate::{ActionOptions, ChartSource, Error, Front, Memo, Release, Releases, Target, Values, planner, takeover};

/// What the next pass of a [`crate::Reconciler`] would change. Its error is fit to be shown.
pub async fn diff(
    (releases, target, front): (&Releases, &Target, &dyn Front),
    source: &ChartSource,
    values: &Values,
    pod_paths: &PodPaths,
) -> Result<Diff, Error> {
    let mut memo = Memo::default();
    let mut release = Release::for_diff(releases, target, front, &mut memo);
    release.objects.reader.secrets.extend(&values.secrets);
    let options = crate::reconcile::action_options(&target.options);
    let mut differ = Differ { release: &mut release, source, options: &options, pod_paths, diff: Diff::default() };
    let outcome = differ.run(values).await;
    differ.finish(outcome).map_err(Error::Failed)
}

impl<'a> Release<'a> {
    /// A release whose objects are only compared.
    pub fn for_diff(releases: &'a Releases, target: &'a Target, front: &'a dyn Front, memo: &'a mut Memo) -> Self {
        let waker: Waker = Arc::new(|| {});
        Self::in_mode(Mode::Diff, (releases, target, front), memo, &waker)
    }
}

pub(crate) struct Differ<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub source: &'r ChartSource,
    pub options: &'r ActionOptions,
    pub pod_paths: &'r PodPaths,
    /// What it holds at the start would be done before the revision.
    pub diff: Diff,
}

impl Differ<'_, '_> {
    async fn run(&mut self, values: &Values) -> Result<(), Error> {
        self.release.history.read(self.release.front).await?;
        let mut latest = takeover::latest(self.release).await?;
        let mut decider = Decider { release: self.release, source: self.source, options: self.options };
        let reason = decider.reason_to_revise(latest.as_mut(), values).await?;
        let unmet = if reason.is_some() { decider.unmet_need(latest.as_ref()).await? } else { None };
        self.diff.notices.extend(unmet.map(|unmet| format!("nothing changes yet, as {unmet}")));
        self.compare(latest, values, reason).await
    }

    /// Masks the diff, or the error.
    pub fn finish(mut self, outcome: Result<(), Error>) -> Result<Diff, String> {
        outcome.map_err(|error| self.release.describe(&error))?;
        self.diff.mask(&self.release.objects);
        Ok(self.diff)
    }

    /// Compares the cluster with a new revision if there is a reason for one, and else with the latest.
    pub async fn compare(
        &mut self,
        latest: Option<Revision>,
        values: &Values,
        reason: Option<Reason>,
    ) -> Result<(), Error> {
        let mut earlier: Vec<_> = self.diff.differences.iter().map(|earlier| earlier.after.clone()).collect();
        let (mut state, plan, crds) = match (reason, latest) {
            (None, Some(latest)) => self.as_it_stands(latest).await?,
            (reason, mut latest) => self.as_revised(latest.as_mut(), values, reason).await?,
        };
        let (release, diff) = (&mut *self.release, &mut self.diff);
        let (options, mut objects) = (apply_options(release, self.options, &state, state.stage), state.objects.clone());
        for Wait { id, blocker, health } in release.objects.gates(&objects).await?.waits {
            let failure = if matches!(health, Health::Failed(_)) { ", which has failed" } else { "" };
            diff.notices.push(format!("{id} would wait for {blocker}{failure}"));
        }
        plan.let_through(&mut objects, |_| true);
        let changes = release.objects.apply(&mut objects, &plan.objects, &options).await?;

        earlier.extend(crds.objects());
        let preflight = Preflight::new(&state, &plan, &earlier, diff.revision.is_some());
        let verdicts = preflight.judge(release, &changes).await?;
        diff.hooks = preflight.hooks().cloned().collect();
        diff.refusals.extend(verdicts.refused.iter().map(|(id, failure)| Error::message_of(id, failure)));
        diff.add_changes(changes, self.pod_paths);
        for (id, failure) in verdicts.unchecked {
            let Some(wanted) = plan.objects.iter().find(|object| *object.id() == id) else { continue };
            diff.notices.push(format!("{id} is shown unchecked: {}", failure.answer));
            let live = release.objects.reader.read_whole(&id, wanted.api_version()).await?;
            diff.add(&id, live, wanted.json.clone(), self.pod_paths);
        }
        let options = prune_options(release, &state);
        let pruned = release.objects.gate().prune(&mut objects, options).await?;
        diff.notices.append(&mut state.notices);
        diff.notices.extend(objects.notices().chain(notices_of_pruning(&pruned)));
        diff.add_changes(pruned, self.pod_paths);
        Ok(())
    }

    /// The stored revision, with the overrides and policy of today.
    async fn as_it_stands(&mut self, mut latest: Revision) -> Result<(State, Plan, CrdPlan), Error> {
        let shape = self.release.front.shape(&latest.state.namespaces).await.map_err(Error::Input)?;
        let plan = planner::shaped(self.release, &mut latest, &shape).await?;
        let mut state = latest.state;
        planner::aim(self.release, &mut state, &plan, &shape);
        self.release.memo.shape = Some(shape);
        self.release.follow_jobs(&mut state).await?;
        Ok((state, plan, CrdPlan::default()))
    }

    async fn as_revised(
        &mut self,
        mut latest: Option<&mut Revision>,
        values: &Values,
        reason: Option<Reason>,
    ) -> Result<(State, Plan, CrdPlan), Error> {
        let mut reviser = Reviser { release: self.release, source: self.source, options: self.options };
        let reason = reason.unwrap_or(Reason::Changed { echoes: 0 });
        let Draft { mut state, mut body, crds, .. } = reviser.draft(latest.as_deref_mut(), values, reason).await?;
        reviser.release.learn_secrets(&body);
        let planned = reviser.crd_installer(state.is_install).plan(&crds).await;
        let crds = planned.inspect_err(|error| self.diff.refusals.push(error.to_string())).unwrap_or_default();
        self.diff.notices.extend(crds.notices.iter().cloned());
        for change in &crds.changes {
            self.diff.add(&change.id, change.before.clone(), change.after.clone(), self.pod_paths);
        }
        // Their CRDs may be among those, and then they are not outside the namespace.
        let (reader, home) = (&reviser.release.objects.reader, &reviser.release.target.release.namespace);
        let is_listed = |id: &ObjectId| reader.resource_of(id).is_some() || id.namespace != *home;
        state.steered.iter_mut().for_each(|steered| steered.retain(is_listed));
        let mut plan = reviser.release.read_plan(&body)?;
        reviser.aim(latest, &mut state, (&mut body, &mut plan)).await?;
        (state.stage, self.diff.revision) = (Stage::Apply, Some(body.record.version));
        Ok((state, plan, crds))
    }
}
