//! Decides whether a release keeps its revision, takes the operator's edition or goes back, and judges its trial.

use std::time::{Duration, Instant};

use opwright_apply::{HealthOptions, now};
use opwright_manifest::{Fingerprint, overlay, text};
use serde_json::{Map, Value as Json};

use super::trial::{Fallback, Trial, Verdict};
use super::{Edition, Permit, Progress, Staging};
use crate::equivalence::Equivalence;
use crate::hooks::since;
use crate::render::Templates;
use crate::revision::Revision;
use crate::state::{Stage, State};
use crate::{Change, ChartSource, Error, Release, Values, hooks, needs, rotation};

/// How often a Job is looked at that holds up a rollback. No watch tells when its container ends.
const POLL: Duration = Duration::from_secs(5);

/// What a pass is to do about its revision.
pub(crate) enum Course {
    /// Whatever its inputs ask for.
    Follow,
    /// It only looks after the revision that it has.
    Stay(Progress),
    /// To the revision of this number.
    RollBack(u32),
}

/// Leads a release through a roll-out.
pub(crate) struct Stager<'r, 'a> {
    pub release: &'r mut Release<'a>,
    pub source: &'r ChartSource,
    pub staging: &'r Staging,
}

impl Stager<'_, '_> {
    /// Comes before the decision on a new revision. It changes the latest state, and writes nothing: a trial is stored
    /// with the revision that it brings, so a crash cannot part them.
    pub async fn course(&mut self, latest: Option<&mut Revision>, values: &Values) -> Result<Course, Error> {
        let Staging { edition, permit, .. } = self.staging;
        let latest = match latest {
            Some(latest) if latest.is_restored || latest.state.stage > Stage::Done => return Ok(Course::Follow),
            Some(latest) if self.release.history.deployed().is_some() => latest,
            _ => return Ok(self.course_without_record()),
        };
        if latest.state.edition.is_none() && latest.state.inputs == self.source.inputs(values) {
            // A record that has no edition is not worth a write for that alone.
            return Ok(Course::Follow);
        }
        self.identify(latest, values).await?;
        let (has_moved, has_changes) = (latest.state.has_edition(edition), self.has_changes(latest));
        let verdict = latest.state.trial.as_ref().filter(|it| it.to == edition.digest).map(|trial| trial.verdict);
        let was_ready = match (verdict, permit) {
            (Some(Verdict::Failed | Verdict::Overrun), _) if has_moved => {
                return self.after_failure(latest, values).await;
            }
            (None, _) if has_moved => {
                // The operator may have gone back to the edition that this release was left with.
                let (to, verdict) = (edition.digest, Verdict::Passed { revision: latest.number() });
                for trial in latest.state.trial.iter_mut() {
                    **trial = Trial { to, was_ready: false, verdict, fallback: None, ..**trial };
                }
                return Ok(Course::Follow);
            }
            _ if has_moved => return Ok(Course::Follow),
            (Some(Verdict::RolledBack { is_urgent }), _) if is_urgent || !self.staging.is_urgent => {
                let verdict = Verdict::RolledBack { is_urgent: self.staging.is_urgent };
                latest.state.trial.iter_mut().for_each(|trial| trial.verdict = verdict);
                return Ok(Course::Stay(Progress::RolledBack { has_changes }));
            }
            (Some(Verdict::RolledBack { .. }), _) => true,
            // It has had its turn, and its revision was refused.
            (Some(Verdict::Open | Verdict::Failed), Permit::Wait | Permit::Go { .. }) => return Ok(Course::Follow),
            (_, Permit::Go { was_ready }) => *was_ready,
            (_, Permit::Wait | Permit::Hold) => {
                if self.release.memo.unmet.is_some() && self.is_excused(has_changes).await? {
                    return Ok(Course::Stay(Progress::Excused));
                }
                let was_tried = unsettled_trial(&latest.state).is_some();
                return Ok(Course::Stay(Progress::Behind { is_healthy: false, has_changes, was_tried }));
            }
        };
        if self.is_excused(has_changes).await? {
            return Ok(Course::Stay(Progress::Excused));
        }
        self.begin(latest, was_ready);
        Ok(Course::Follow)
    }

    /// A release that was never deployed has nothing to lose.
    fn course_without_record(&mut self) -> Course {
        let is_lost = self.release.front.was_deployed() && self.staging.was_behind;
        if !is_lost || matches!(self.staging.permit, Permit::Go { .. }) {
            return Course::Follow;
        }
        // The status must go on saying that it was deployed, or its install hooks would run again.
        self.release.report.is_unknown = true;
        self.release.report.waiting = Some("its record is lost, so it is not repaired until it takes the chart".into());
        Course::Stay(Progress::Behind { is_healthy: false, has_changes: false, was_tried: false })
    }

    async fn after_failure(&mut self, latest: &mut Revision, values: &Values) -> Result<Course, Error> {
        let is_kept = |number: &u32| self.release.history.records.iter().any(|stored| stored.number == *number);
        let revision = latest.state.fallback().filter(is_kept).filter(|_| self.staging.rolls_back);
        // What a person asks for comes first, also where the rollback itself keeps failing.
        let is_edited =
            latest.state.inputs != self.source.inputs(values) || rotation::is_rotation_due(self.release.target, latest);
        let Some(revision) = revision.filter(|_| !is_edited && self.staging.permit != Permit::Hold) else {
            return Ok(Course::Follow);
        };
        // A slow migration must not have its database changed under it.
        let mut is_at_work = hooks::is_at_work(self.release, latest.state.hooks.running.as_ref()).await?;
        for job in latest.state.objects.inventory.iter().filter(|entry| entry.run.is_some() && entry.end.is_none()) {
            is_at_work |= self.release.objects.reader.is_at_work(&job.id).await?;
        }
        let Some(trial) = &mut latest.state.trial else { return Ok(Course::Follow) };
        if is_at_work {
            trial.verdict = Verdict::Overrun;
            self.release.objects.again_in(POLL);
            return Ok(Course::Follow);
        } else if trial.verdict == Verdict::Overrun {
            (trial.verdict, trial.since) = (Verdict::Open, now());
            return Ok(Course::Follow);
        }
        // A rollback must not rest on a watch that may have fallen silent, nor on a failure that is over.
        self.release.objects.reader.distrusts_watches = true;
        let unhealthy = self.release.objects.health(&latest.state.objects, &HealthOptions::default()).await?;
        let is_well = unhealthy.is_none() && latest.state.stage == Stage::Done;
        Ok(if is_well { Course::Follow } else { Course::RollBack(revision) })
    }

    async fn is_excused(&mut self, has_changes: bool) -> Result<bool, Error> {
        let Some(unmet) = needs::unmet(self.release).await? else { return Ok(false) };
        match has_changes {
            true => self.release.report.waiting = Some(unmet),
            false => self.release.notice(format!("a new revision is due, but {unmet}")),
        }
        Ok(true)
    }

    fn begin(&mut self, latest: &mut Revision, was_ready: bool) {
        // What an edition in between has broken is still to be mended, or taken back to where it was ready.
        let earlier = unsettled_trial(&latest.state).cloned();
        let own = (was_ready && latest.state.stage == Stage::Done).then(|| Fallback::of(latest));
        let (was_ready, follows_failure) = (was_ready || earlier.is_some(), earlier.is_some());
        let fallback = own.or(earlier.and_then(|trial| trial.fallback)).filter(|_| self.staging.rolls_back);
        let to = self.staging.edition.digest;
        latest.state.trial =
            Some(Box::new(Trial { to, since: now(), was_ready, follows_failure, verdict: Verdict::Open, fallback }));
        self.release.memo.follows_trial = true;
    }

    /// Gives the state its edition, where that is the operator's or is not known yet.
    async fn identify(&mut self, latest: &mut Revision, values: &Values) -> Result<(), Error> {
        let (inputs, wanted) = (self.source.inputs(values), &self.staging.edition);
        let comparison = Fingerprint::of(&(inputs, &latest.stored.uid));
        let is_known = latest.state.edition.as_ref().is_some_and(|edition| !edition.digest.is_unknown());
        let is_compared = is_known || (latest.state.edition.is_some() && self.release.memo.compared == comparison);
        if latest.state.inputs.is_unknown() && !is_compared {
            match Equivalence(Templates::new(self.release, self.source)).matches(latest, values).await {
                Ok(true) => latest.state.inputs = inputs,
                Err(error) if error.cluster_cause().is_some() || matches!(error, Error::Waiting(_)) => {
                    return Err(error);
                }
                // A chart that does not render fails when its turn comes.
                Ok(false) | Err(_) => {}
            }
        }
        if latest.state.inputs == inputs {
            latest.state.edition = Some(wanted.clone());
        } else if !is_compared {
            let made_from = latest.state.inputs;
            let body = self.release.history.body(latest).await?;
            let earlier = Values { map: body.record.config.clone().unwrap_or_default(), ..Values::default() };
            let is_only_edited = is_same_edition(self.release, self.source, &earlier, made_from);
            let digest = if is_only_edited { wanted.digest } else { Fingerprint::default() };
            let version = text(&body.chart()["metadata"]["version"]).to_owned();
            // The status of Helm's operator does not say which generation it has deployed.
            let is_edited = made_from.is_unknown() && with_watch_values(self.release, &earlier) != *values.map;
            let references = if is_edited { Fingerprint::default() } else { wanted.references };
            let spec =
                if self.staging.is_generation_deployed == Some(false) { Fingerprint::default() } else { wanted.spec };
            let found = Edition { digest, version, spec, references };
            latest.state.edition.get_or_insert(found).digest = digest;
            self.release.memo.compared = comparison;
        }
        // After a rollback, the status shows a generation as deployed whose spec has been undone.
        if self.staging.is_generation_deployed == Some(true) && unsettled_trial(&latest.state).is_none() {
            latest.state.edition.iter_mut().for_each(|edition| edition.spec = wanted.spec);
        }
        Ok(())
    }

    fn has_changes(&self, latest: &Revision) -> bool {
        let inputs = |edition: &Edition| (edition.spec, edition.references);
        latest.state.edition.as_ref().map(inputs) != Some(inputs(&self.staging.edition))
            || rotation::is_redraw_due(self.release.target, latest)
    }

    /// Lets the StatefulSets of a release that is leaving a bad revision get on.
    pub async fn delete_stuck_pods(&mut self, latest: &Revision) -> Result<(), Error> {
        if !latest.state.trial.as_ref().is_some_and(|trial| trial.follows_failure && trial.is_unsettled())
            || self.release.report.unhealthy.is_none()
            || self.release.target.options.is_paused
        {
            return Ok(());
        }
        match Box::pin(self.release.objects.delete_stuck_pods(&latest.state.objects)).await {
            Ok(pods) => self.release.report.changes.extend(pods.into_iter().map(Change::Unstuck)),
            Err(error) if error.cause().is_forbidden() => {
                self.release.notice(format!("{error}; if a pod of an earlier chart is stuck, delete it by hand"));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Comes at the end of a pass that has not been told to stay. The caller stores the state.
    pub fn judge(&mut self, latest: &mut Revision, is_ready: bool) -> Progress {
        let (number, stage) = (latest.number(), latest.state.stage);
        let (has_moved, has_changes) = (latest.state.has_edition(&self.staging.edition), self.has_changes(latest));
        let (is_paused, is_settled) = (self.release.target.options.is_paused, unsettled_trial(&latest.state).is_none());
        let trial = latest.state.trial.as_mut().filter(|trial| trial.to == self.staging.edition.digest);
        let Some(trial) = trial.filter(|_| !is_paused) else {
            self.release.memo.follows_trial = false;
            return if has_moved && (is_settled || !is_paused) {
                Progress::Current { has_passed: false }
            } else {
                Progress::Excused
            };
        };
        let was_followed = std::mem::replace(&mut self.release.memo.follows_trial, true);
        if !was_followed && trial.verdict == Verdict::Open && stage < Stage::Done {
            // It could not go on while no operator worked on it.
            trial.since = now();
        }
        // The start was rounded down to a second.
        let left = self.staging.deadline.saturating_add(Duration::from_secs(1)).saturating_sub(since(trial.since));
        let (was_ready, is_late) = (trial.was_ready, left.is_zero());
        // A pod that crashes may have been ready for a moment.
        let has_relapsed =
            trial.verdict == Verdict::Passed { revision: number } && self.release.report.unhealthy.is_some();
        if has_relapsed && was_ready && !is_late && self.staging.has_followers {
            trial.verdict = Verdict::Open;
        }
        let progress = match trial.verdict {
            Verdict::RolledBack { .. } => return Progress::RolledBack { has_changes },
            Verdict::Passed { .. } => return Progress::Current { has_passed: was_ready },
            _ if (is_ready || !was_ready) && has_moved && stage == Stage::Done => {
                if trial.fallback.take().is_some() {
                    // The record that was kept for a rollback can go.
                    self.release.objects.again_at(Instant::now());
                }
                trial.verdict = Verdict::Passed { revision: number };
                return Progress::Current { has_passed: was_ready };
            }
            Verdict::Open if is_late => {
                trial.verdict = Verdict::Failed;
                self.release.objects.again_at(Instant::now());
                Progress::OnTrial { was_ready, is_late }
            }
            verdict => Progress::OnTrial { was_ready, is_late: verdict != Verdict::Open },
        };
        if !is_late {
            self.release.objects.again_in(left);
        }
        progress
    }
}

fn unsettled_trial(state: &State) -> Option<&Trial> {
    state.trial.as_deref().filter(|trial| trial.is_unsettled())
}

/// Whether a revision with these values and this digest of its inputs was made by today's chart and watch.
pub(crate) fn is_same_edition(release: &Release, source: &ChartSource, values: &Values, inputs: Fingerprint) -> bool {
    source.inputs(values) == inputs && with_watch_values(release, values) == *values.map
}

fn with_watch_values(release: &Release, values: &Values) -> Map<String, Json> {
    let mut map = (*values.map).clone();
    overlay(&mut map, release.target.rules.watch_values.clone());
    map
}
