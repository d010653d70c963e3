//! A pass that decides and plans as any other, and whose writes are dry runs.

use std::sync::Arc;

use opwright_apply::{Diff, Mode};
use opwright_cluster::Waker;
use opwright_manifest::{ObjectId, PodPaths};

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
    let (mut memo, waker): (Memo, Waker) = (Memo::default(), Arc::new(|| {}));
    let mut release = Release::in_mode(Mode::Diff, (releases, target, front), &mut memo, &waker);
    release.objects.reader.secrets.extend(&values.secrets);
    let options = crate::reconcile::action_options(&target.options);
    let mut differ = Differ { release: &mut release, source, options: &options, pod_paths, diff: Diff::default() };
    let (outcome, mut diff) = (differ.run(values).await, differ.diff);
    outcome.map_err(|error| Error::Failed(release.describe(&error)))?;
    diff.mask(&release.objects);
    Ok(diff)
}

struct Differ<'r, 'a> {
    release: &'r mut Release<'a>,
    source: &'r ChartSource,
    options: &'r ActionOptions,
    pod_paths: &'r PodPaths,
    diff: Diff,
}

impl Differ<'_, '_> {
    async fn run(&mut self, values: &Values) -> Result<(), Error> {
        self.release.history.read(self.release.front).await?;
        let mut latest = takeover::latest(self.release).await?;
        let mut decider = Decider { release: self.release, source: self.source, options: self.options };
        let reason = decider.reason_to_revise(latest.as_mut(), values).await?;
        let (mut state, plan, crds) = match (reason, latest) {
            (None, Some(latest)) => self.as_it_stands(latest).await?,
            (reason, mut latest) => self.as_revised(latest.as_mut(), values, reason).await?,
        };
        let (release, diff) = (&mut *self.release, &mut self.diff);
        let (options, mut objects) = (apply_options(release, self.options, state.stage), state.objects.clone());
        let changes = release.objects.apply(&mut objects, &plan.objects, &options).await?;

        let crds = crds.objects();
        let preflight = Preflight::new(&state, &plan, &crds, diff.revision.is_some());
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
        let is_applied = state.is_applied();
        self.release.objects.note_ends(&mut state.objects.inventory, is_applied).await?;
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
        let Draft { mut state, body, crds, .. } = reviser.draft(latest.as_deref_mut(), values, reason).await?;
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
        reviser.aim(latest, &mut state, (&body, &mut plan)).await?;
        (state.stage, self.diff.revision) = (Stage::Apply, Some(body.record.version));
        Ok((state, plan, crds))
    }
}
