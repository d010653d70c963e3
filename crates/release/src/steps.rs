//! A revision's steps: their order, and the earlier forms in which held objects are kept meanwhile.
//!
//! An earlier form travels from record to record, since the revision that applied it may be long gone.

use std::collections::BTreeSet;

use opwright_apply::{Desired, Entry, Hold, MOST_RUNS, ObjectSet, RunRule, Step, Wait, arrange};
use opwright_manifest::{Health, ObjectId, Rules, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::plan::Plan;
use crate::record::Body;
use crate::revision::Revision;
use crate::state::Stage;
use crate::{Error, Release, planner};

/// A held object as an earlier revision's chart wrote it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EarlierForm {
    pub source: String,
    pub object: Json,
    pub is_plain: bool,
    /// What is to be masked of it.
    pub secrets: Secrets,
}

impl Plan {
    /// Puts the objects into the order of their steps, and gives each Job its rule. They must not be shaped yet.
    pub fn arrange(&mut self, rules: &Rules) -> Result<(), Error> {
        let step_of = |object: &Desired| Step {
            waits_at: rules.waits_by(object.id(), &object.source),
            holds: rules.awaited_by(object.id(), &object.source).collect(),
            depth: 0,
        };
        let mut steps: Vec<Step> = self.objects.iter().map(step_of).collect();
        match arrange(&mut steps) {
            Ok(()) => {}
            Err(_) if self.may_lack_order => steps.fill(Step::default()),
            Err(circle) => {
                let names =
                    circle.iter().chain(circle.first()).map(|position| self.objects[*position].id().to_string());
                let names = names.collect::<Vec<_>>().join(" after ");
                return Err(Error::BadObject(format!(
                    "objects that the watch's `after` makes wait for each other: {names}"
                )));
            }
        }
        for (object, step) in self.objects.iter_mut().zip(steps) {
            if let Some(earlier) = self.earlier_forms.iter_mut().find(|earlier| earlier.id() == object.id()) {
                earlier.entry.step = step.clone();
            }
            let rule = rules.run(object.id(), &object.source).map(|when| Box::new(RunRule::new(when, object)));
            if rule.is_some() && !rules.handling(object.id(), &object.source).is_owned() {
                return Err(Error::BadObject(format!("{}, which cannot have both `run` and `ownership`", object.id())));
            }
            (object.entry.step, object.entry.run) = (step, rule);
        }
        if self.objects.iter().filter(|object| object.entry.run.is_some()).count() > MOST_RUNS {
            return Err(Error::BadObject(format!("more than {MOST_RUNS} Jobs that have the watch's `run`")));
        }
        self.objects.sort_by_key(|object| object.entry.step.depth);
        let hooks = self.hooks.iter().map(|hook| &hook.object);
        let ruled = hooks.filter(|hook| rules.run(hook.id(), &hook.source).is_some());
        self.notices.extend(ruled.map(|hook| format!("{} is a hook, so the watch's `run` does not apply", hook.id())));
        Ok(())
    }

    /// The entries to aim at while these objects are held back.
    pub fn entries(&self, held: &BTreeSet<ObjectId>) -> impl Iterator<Item = Entry> {
        self.objects.iter().map(|Desired { entry, .. }| match self.earlier_form_of(&entry.id) {
            _ if entry.step.waits_at.is_none() || !held.contains(&entry.id) => entry.clone(),
            Some(earlier) => Entry { hold: Some(Hold::EarlierForm), ..earlier.entry.clone() },
            None => Entry { hold: Some(Hold::Untouched), ..entry.clone() },
        })
    }

    /// The objects in the forms that the set's entries stand for, unless those are simply [`Self::objects`].
    pub fn forms_for(&self, set: &ObjectSet) -> Option<Vec<Desired>> {
        let held: BTreeSet<&ObjectId> = set.held().collect();
        let earlier = self.earlier_forms.iter().filter(|earlier| held.contains(earlier.id()));
        let new = self.objects.iter().filter(|object| !held.contains(object.id()));
        (!held.is_empty()).then(|| new.chain(earlier).cloned().collect())
    }

    /// Aims the held entries whose turn has come at their new forms.
    pub fn let_through(&self, set: &mut ObjectSet, has_turn: impl Fn(&ObjectId) -> bool) {
        for entry in set.inventory.iter_mut().filter(|entry| entry.hold.is_some() && has_turn(&entry.id)) {
            if let Some(new) = self.objects.iter().find(|object| *object.id() == entry.id) {
                *entry = entry.aimed_at(new.entry.clone());
            }
            entry.hold = None;
        }
    }

    fn earlier_form_of(&self, id: &ObjectId) -> Option<&Desired> {
        self.earlier_forms.iter().find(|earlier| earlier.id() == id)
    }
}

/// Returns the objects of a new revision that have to wait for their step, and gives its body and its plan, which is not
/// shaped yet, their earlier forms.
pub(crate) async fn hold(
    release: &mut Release<'_>,
    latest: Option<&mut Revision>,
    (body, plan): (&mut Body, &mut Plan),
) -> Result<BTreeSet<ObjectId>, Error> {
    let (rules, mut held) = (&release.target.rules, BTreeSet::new());
    let waiting = || plan.objects.iter().filter(|object| rules.waits_by(object.id(), &object.source).is_some());
    let (mut standing, secrets) = match latest.filter(|latest| latest.state.stage <= Stage::Done) {
        Some(latest) if waiting().next().is_some() => standing_forms(release, latest).await?,
        _ => Default::default(),
    };
    standing.retain(|earlier| waiting().any(|new| new.id() == earlier.id()));
    for new in waiting() {
        // Whether a Job with a rule is due does not go by the revision before, but by its latest run.
        let has_rule = rules.run(new.id(), &new.source).is_some();
        if has_rule || standing.iter().all(|earlier| earlier.json != new.json) {
            held.insert(new.id().clone());
        }
    }
    // To repair a Job in its earlier form would be to run that again.
    standing.retain(|earlier| held.contains(earlier.id()) && !earlier.id().is("batch", "Job"));
    let store = |earlier: &Desired| EarlierForm {
        source: earlier.source.clone(),
        object: earlier.json.clone(),
        is_plain: earlier.entry.is_plain,
        secrets: secrets.found_in(&earlier.json.to_string()),
    };
    body.private.earlier_forms = standing.iter().map(store).collect();
    if !standing.is_empty() {
        release.learn_secrets(body);
    }
    plan.earlier_forms = standing;
    Ok(held)
}

/// The objects in the forms that have been let into the cluster, as far as the revision knows them, and their secrets.
async fn standing_forms(release: &mut Release<'_>, latest: &mut Revision) -> Result<(Vec<Desired>, Secrets), Error> {
    let body = release.history.body(latest).await?;
    let (plan, mut secrets) = (release.read_plan(body)?, body.secrets());
    body.private.earlier_forms.iter().for_each(|earlier| secrets.extend(&earlier.secrets));
    let (set, mut standing) = (&latest.state.objects, Vec::new());
    for object in plan.forms_for(set).unwrap_or(plan.objects) {
        let Some(entry) = set.inventory.iter().find(|entry| entry.id == *object.id()) else { continue };
        // One that had been let through may have been applied just before a crash.
        let stands = entry.is_applied()
            || (entry.inherited && latest.state.is_applied())
            || entry.hold == Some(Hold::EarlierForm)
            || (entry.step.waits_at.is_some() && release.objects.reader.find(&entry.id).await?.is_some());
        standing.extend(stands.then_some(object));
    }
    Ok((standing, secrets))
}

/// Lets held objects go ahead. That is stored first, so that no crash can bring an earlier form back over the new one.
pub(crate) async fn open(
    release: &mut Release<'_>,
    revision: &mut Revision,
    objects: &BTreeSet<ObjectId>,
) -> Result<(), Error> {
    let plan = planner::plan_of(release, revision).await?;
    if !plan.is_current {
        return Err(Error::Input("no step is begun while pod overrides or policy are unsettled".into()));
    }
    plan.let_through(&mut revision.state.objects, |id| objects.contains(id));
    release.history.save(revision).await
}

/// Says which step is awaited. It is a failure of the revision if that step has failed.
pub(crate) async fn check_waits(release: &mut Release<'_>, revision: u32, waits: &[Wait]) -> Result<(), Error> {
    let first = waits.iter().min_by_key(|wait| matches!(wait.health, Health::Progressing(_)));
    let Some(Wait { id, blocker, health: health @ (Health::Progressing(cause) | Health::Failed(cause)) }) = first
    else {
        return Ok(());
    };
    let cause = release.mask_cause(revision, blocker, cause).await?;
    Err(match health {
        Health::Failed(_) => Error::Failed(format!("{id} waits for {blocker}, which has failed: {cause}")),
        _ => Error::Waiting(format!("{id} waits for {blocker}: {cause}")),
    })
}
