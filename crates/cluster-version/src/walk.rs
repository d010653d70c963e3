//! Takes the manifests in order, and brings each whose turn has come to what the payload says.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use opwright_apply::Failure;
use opwright_cluster::Name;
use opwright_engine::StatusPatch;
use opwright_manifest::ObjectId;
use serde_json::json;

use crate::error::Error;
use crate::gates::{self, Trouble, Urgency};
use crate::objects::NotApplied;
use crate::order::{Mode, Turn, Turns, level_and_component};
use crate::pass::Pass;
use crate::payload::{Content, Expectation, Manifest};
use crate::plan::{Action, Plan, has_pods};
use crate::record::{Awaited, Chain};

/// Then the pass ends, so that progress shows and a new target is heard.
const WRITES_IN_A_PASS: usize = 100;
/// Time for three tries, before a refused write counts as a failure.
const GRACE: Duration = Duration::from_secs(4);
const NOT_APPLIED: &str = "UpdatePayloadFailed";

enum Standing {
    Done,
    /// Its turn has not come, or it is left to the next pass.
    Untouched,
    Troubled(Trouble),
}

struct Walk<'a> {
    plan: &'a Plan,
    mode: Mode,
    writes: usize,
    /// Policies were chosen before these had their labels.
    written_namespaces: HashSet<&'a str>,
    /// Nothing is left to apply, so nothing waits for a rollout.
    is_steady: bool,
    /// While a dry run refuses any object of an upgrade, nothing of it is written.
    refusals: HashMap<ObjectId, Failure>,
}

impl Pass<'_> {
    /// Says whether every manifest is done.
    pub async fn walk(&mut self, plan: &Plan) -> Result<bool, Error> {
        let mode = self.record.history.mode();
        let is_steady = mode == Mode::Reconcile
            && self.record.shipped.iter().all(|member| member.is_applied() || self.spec.is_unmanaged(member.id()));
        let is_checked = mode == Mode::Upgrade && !self.spec.desired_update.force;
        let refusals = if is_checked { self.preflight(plan).await } else { HashMap::new() };
        let mut walk = Walk { plan, mode, writes: 0, written_namespaces: HashSet::new(), is_steady, refusals };
        let (mut turns, mut chains) = (Turns::new(mode), Vec::<Chain>::new());
        for step in &plan.steps {
            let (manifest, id) = (plan.manifest(step), plan.id(step));
            let is_unmanaged = self.spec.is_unmanaged(id);
            let turn = turns.next(&manifest.file, id.is("batch", "Job") && !is_unmanaged);
            let standing = match &step.action {
                _ if is_unmanaged => Standing::Done,
                Action::Apply(position) => self.take(&mut walk, manifest, *position, turn).await?,
                Action::Delete(_) if mode != Mode::Upgrade => Standing::Done,
                Action::Delete(_) if turn != Turn::Come || !walk.refusals.is_empty() => Standing::Untouched,
                Action::Delete(member) => match self.delete_tombstoned(member).await {
                    Ok(()) => Standing::Done,
                    Err(error) => Standing::Troubled(self.refused(id, error.to_string())),
                },
            };
            let is_done = match &standing {
                Standing::Done => true,
                Standing::Untouched => false,
                Standing::Troubled(trouble) => !trouble.holds,
            };
            if !is_done {
                turns.hold();
            }
            let (level, component) = level_and_component(&manifest.file).unwrap_or_default();
            if chains.last().is_none_or(|chain| (&*chain.level, &*chain.component) != (level, component)) {
                chains.push(Chain { level: level.to_owned(), component: component.to_owned(), ..Chain::default() });
            }
            let Some(chain) = chains.last_mut() else { continue };
            let counts = turn == Turn::Come || mode == Mode::Reconcile;
            (chain.total, chain.done) = (chain.total + 1, chain.done + usize::from(is_done && counts));
            chain.has_begun |= counts;
            if let Standing::Troubled(Trouble { urgency, reason, cause, .. }) = standing {
                let (id, api_version) = (id.clone(), manifest.api_version.clone());
                chain.awaited.push(Awaited { id, api_version, urgency, reason: reason.to_owned(), cause });
            }
        }
        self.record.progress = chains;
        Ok(!turns.is_any_held())
    }

    async fn take(
        &mut self,
        walk: &mut Walk<'_>,
        manifest: &Manifest,
        position: usize,
        turn: Turn,
    ) -> Result<Standing, Error> {
        let (object, mode) = (&walk.plan.objects[position], walk.mode);
        let (id, is_applied) = (object.member.id(), self.record.shipped[position].is_applied());
        let expectation = if let Content::Expectation(expected) = &manifest.content { Some(expected) } else { None };
        match walk.refusals.get(id) {
            Some(refusal) => return Ok(Standing::Troubled(Trouble::failing(NOT_APPLIED, &refusal.message))),
            None if !is_applied && !walk.refusals.is_empty() => return Ok(Standing::Untouched),
            None => {}
        }
        // Repairs need no turn, and neither does a change of policy.
        let may_write = turn == Turn::Come
            || is_applied
            || (expectation.is_some() && turn == Turn::Behind)
            || (mode == Mode::Reconcile && self.objects.observe(&object.member).await.is_ok_and(|live| live.is_some()));
        if !may_write {
            return Ok(Standing::Untouched);
        }
        if let Some(refusal) = &object.refusal {
            return Ok(Standing::Troubled(Trouble::failing("PolicyRefused", refusal)));
        }
        let must_pause =
            walk.writes >= WRITES_IN_A_PASS || (has_pods(id) && walk.written_namespaces.contains(&*id.namespace));
        if !is_applied && must_pause {
            self.again_at(Instant::now());
            return Ok(Standing::Untouched);
        }
        if let Some(trouble) = self.converge(walk, manifest, position).await {
            return Ok(Standing::Troubled(trouble));
        }
        if let Some(expected) = expectation {
            self.introduce(id, expected).await?;
        }
        if turn != Turn::Come && mode != Mode::Reconcile {
            return Ok(Standing::Untouched);
        }
        let trouble = match expectation {
            Some(expected) => self.await_component(&id.name, expected, mode),
            None => {
                let live = self.objects.observe(&object.member).await?;
                let trouble = live.and_then(|live| gates::of_object(id, &live, mode));
                trouble.filter(|trouble| !walk.is_steady || trouble.urgency == Urgency::Failing)
            }
        };
        Ok(trouble.map_or(Standing::Done, Standing::Troubled))
    }

    async fn converge(&mut self, walk: &mut Walk<'_>, manifest: &Manifest, position: usize) -> Option<Trouble> {
        let (plan, object) = (walk.plan, &walk.plan.objects[position]);
        let (id, was_applied) = (object.member.id(), self.record.shipped[position].is_applied());
        // The API server takes a moment to follow a CRD that was written just before.
        let may_lag =
            !was_applied && plan.payload().kinds.get(&(id.group.clone(), id.kind.clone())).is_some_and(Option::is_some);
        if may_lag && let Err(error) = self.platform.host.discovery.resolve(&manifest.api_version, &id.kind).await {
            let pause = self.refused_for(id) / 4;
            self.again_in(pause.clamp(Duration::from_millis(300), Duration::from_secs(30)));
            return Some(self.refused(id, error.to_string()));
        }
        match self.objects.apply(&mut self.record.shipped[position], || plan.wanted(object)).await {
            Ok(()) => {}
            Err(NotApplied::Waiting(cause)) => return Some(Trouble::waiting("ObjectNotReady", cause)),
            Err(NotApplied::Failed(failure)) => return Some(self.refused(id, failure.message)),
        }
        if !was_applied {
            walk.writes += 1;
            walk.written_namespaces.extend(id.is("", "Namespace").then_some(&*id.name));
        }
        // Under the old schema, a new field is dropped as unknown.
        if may_lag && self.record.shipped[position].notice().is_some() && self.refused_for(id) < GRACE {
            self.record.shipped[position].apply_again();
            self.again_in(Duration::from_secs(1));
            return Some(Trouble::waiting("ObjectNotReady", "its CRD does not have all its fields yet"));
        }
        self.memo.refused_since.remove(id);
        None
    }

    fn refused_for(&mut self, id: &ObjectId) -> Duration {
        self.memo.refused_since.entry(id.clone()).or_insert_with(Instant::now).elapsed()
    }

    fn refused(&mut self, id: &ObjectId, cause: String) -> Trouble {
        let was_failing = |awaited: &Awaited| {
            awaited.id == *id && awaited.reason == NOT_APPLIED && awaited.urgency == Urgency::Failing
        };
        let was_failing = self.record.progress.iter().flat_map(|chain| &chain.awaited).any(was_failing);
        match GRACE.checked_sub(self.refused_for(id)).filter(|_| !was_failing) {
            Some(left) => {
                self.again_in(left);
                Trouble::waiting(NOT_APPLIED, cause)
            }
            None => Trouble::failing(NOT_APPLIED, cause),
        }
    }

    /// Names the related objects of a component that has yet to say anything, for whoever must find out why.
    async fn introduce(&mut self, id: &ObjectId, expected: &Expectation) -> Result<(), Error> {
        let (name, platform) = (Name::from(id), self.platform);
        let silent =
            platform.components.get(&name).filter(|live| !live.has_status && expected.related_objects.is_array());
        let Some(live) = silent else { return Ok(()) };
        let patch = StatusPatch::Merge(json!({"relatedObjects": expected.related_objects}));
        match patch.send(&platform.host.client, &platform.component_resource, &name, &live.resource_version).await {
            Ok(written) => drop(platform.components.wrote(&written)),
            Err(error) if error.is_conflict() || error.is_not_found() => self.again_in(Duration::from_secs(1)),
            Err(error) if error.is_transient() => return Err(Error::of("write a ClusterOperator's status")(error)),
            Err(error) => self.notices.push(format!("the related objects of {id} are left out: {error}")),
        }
        Ok(())
    }

    fn await_component(&mut self, name: &str, expected: &Expectation, mode: Mode) -> Option<Trouble> {
        let now = jiff::Timestamp::now().as_second();
        let since = self.record.awaited.remove(name).unwrap_or(now);
        let waited = Duration::from_secs(now.saturating_sub(since).try_into().unwrap_or(0));
        let trouble = gates::of_component(
            name,
            expected,
            self.platform.components.get(&Name::new("", name)).as_deref(),
            mode,
            waited,
        )?;
        if mode == Mode::Upgrade {
            self.record.awaited.insert(name.to_owned(), since);
        }
        trouble.worsens_after.inspect(|limit| self.again_in(limit.saturating_sub(waited)));
        Some(trouble)
    }
}
