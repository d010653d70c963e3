//! Gives a revision's objects the pod overrides and policy that are due, and follows changes of those.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use opwright_manifest::{Fingerprint, ObjectId, Shape};

use crate::plan::Plan;
use crate::revision::Revision;
use crate::state::{Stage, State};
use crate::{Change, Error, Release, Target, hooks};

/// The revision's objects, with the shape that its inventory was made with if that is still known.
pub(crate) async fn plan_of(release: &mut Release<'_>, revision: &mut Revision) -> Result<Arc<Plan>, Error> {
    if let Some(plan) = &revision.plan {
        return Ok(plan.clone());
    }
    let offered = release.front.shape(&revision.state.namespaces).await.ok();
    let mut candidates = release.memo.shape.clone().into_iter().chain(offered);
    let shape = candidates.find(|shape| digest_of(shape, release.target) == revision.state.shape);
    let mut plan = shaped(release, revision, shape.as_ref().unwrap_or(&Shape::default())).await?;
    if shape.is_none() {
        plan.keep_only_as_in(&revision.state.objects);
    }
    Ok(revision.plan.insert(Arc::new(plan)).clone())
}

/// As [`plan_of`], for hooks, which no inventory vouches for.
pub(crate) async fn current_plan_of(release: &mut Release<'_>, revision: &mut Revision) -> Result<Arc<Plan>, Error> {
    let plan = Some(plan_of(release, revision).await?).filter(|plan| plan.is_current);
    plan.ok_or_else(|| Error::Input("no hook is run while pod overrides or policy are unsettled".into()))
}

pub(crate) async fn shaped(release: &mut Release<'_>, revision: &mut Revision, shape: &Shape) -> Result<Plan, Error> {
    let body = release.history.body(revision).await?;
    release.learn_secrets(body);
    let mut plan = release.read_plan(body)?;
    let staging = release.target.options.staging.as_ref().filter(|_| revision.state.edition.is_some());
    let is_behind = staging.is_some_and(|staging| !revision.state.has_edition(&staging.edition));
    // The watch's order was written for another chart, and a finished revision can be repaired without any.
    plan.may_lack_order = is_behind && revision.state.stage == Stage::Done;
    finish(release, &mut plan, shape)?;
    Ok(plan)
}

/// Makes the objects as the chart wrote them into those that are sent.
pub(crate) fn finish(release: &Release, plan: &mut Plan, shape: &Shape) -> Result<(), Error> {
    plan.check_reach(&release.target.rules, &release.target.release.namespace)?;
    plan.arrange(&release.target.rules)?;
    plan.shape(shape)?;
    plan.mark(release.target)?;
    plan.objects.iter_mut().for_each(|object| object.ignored_paths = release.front.ignored_paths(&object.json));
    Ok(())
}

/// Makes the plan's objects what the state aims at. Those that are held back stay so.
pub(crate) fn aim(release: &Release, state: &mut State, plan: &Plan, shape: &Shape) {
    let held = state.objects.held().cloned().collect();
    aim_holding(release, state, (plan, &held), shape);
}

/// As [`aim`], and says anew which objects are held back.
pub(crate) fn aim_holding(
    release: &Release,
    state: &mut State,
    (plan, held): (&Plan, &BTreeSet<ObjectId>),
    shape: &Shape,
) {
    state.objects.aim_at(plan.entries(held));
    state.notices = plan.notices.iter().map(|notice| release.describe(notice)).collect();
    state.shape = digest_of(shape, release.target);
    state.overrides = release.front.overrides();
}

/// Follows a change of pod overrides or policy, which makes no revision.
pub(crate) async fn reshape(release: &mut Release<'_>, revision: &mut Revision) -> Result<(), Error> {
    let state = &revision.state;
    let shape = release.front.shape(&state.namespaces).await.map_err(Error::Input)?;
    if digest_of(&shape, release.target) == state.shape {
        (release.memo.shape, release.memo.rollout_slot) = (Some(shape), None);
        return Ok(());
    }
    let is_takeover = state.shape.is_unknown();
    if state.overrides == release.front.overrides() && state.stage == Stage::Done {
        if shape.lacks_policies() && !shape.may_give_privilege() && !is_takeover {
            let cause = "its pods keep what policies have set, as WorkloadPolicy objects cannot be read";
            return Err(Error::Input(cause.into()));
        }
        let slot = *release.memo.rollout_slot.get_or_insert_with(|| release.front.rollout_slot());
        if slot > Instant::now() {
            release.objects.again_at(slot);
            return Ok(());
        }
    }
    let plan = shaped(release, revision, &shape).await?;
    hooks::follow_shape(release, &mut revision.state, &plan).await?;
    aim(release, &mut revision.state, &plan, &shape);
    (release.memo.shape, release.memo.rollout_slot) = (Some(shape), None);
    revision.plan = Some(Arc::new(plan));
    if revision.state.objects.has_steps() {
        // New rules may have brought them, and the record is then about to lose its owner reference.
        release.announce(&revision.state).await?;
    }
    if !is_takeover && revision.state.objects.inventory.iter().any(|entry| !entry.is_applied()) {
        release.report.changes.push(Change::Reshaped);
        // Intent first: were the override withdrawn after a crash, nothing else would show what had changed.
        release.history.save(revision).await?;
    }
    Ok(())
}

pub(crate) fn digest_of(shape: &Shape, Target { owner, rules, .. }: &Target) -> Fingerprint {
    let plain = Fingerprint::of(&(shape.digest(), owner));
    match rules.objects.is_empty() && !rules.keeps_managed_by {
        true => plain,
        false => Fingerprint::of(&(plain, &rules.objects, rules.keeps_managed_by)),
    }
}
