//! Brings a new chart or new settings to a watch's resources in stages, so that a bad one reaches few.

mod condition;
mod queue;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opwright_cluster::{Name, lock};
use opwright_engine::{Condition, RolloutMetrics, Served};
use opwright_manifest::Fingerprint;
use opwright_release::{Edition, Failure, Permit, Progress, Report, Staging};
use opwright_watches::{Rollout, Watch};

use self::condition::Told;
pub use self::condition::{Phase, UP_TO_DATE};
use self::queue::{Queue, Standing, Ticket};
use crate::status::standing_failure;
use crate::subject::{Content, Subject, is_generation_deployed};

/// The annotation with which a person directs the roll-out of one resource.
pub const ROLLOUT: &str = "opwright.dev/rollout";

/// What a person asks of a roll-out for one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    Hold,
    Now,
    Ignore,
}

impl Directive {
    pub fn parse(text: &str) -> Option<Self> {
        let words = [("hold", Self::Hold), ("now", Self::Now), ("ignore", Self::Ignore)];
        words.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())).map(|(_, directive)| directive)
    }

    /// A word that is none of ours holds the resource, since its writer may have meant just that.
    pub fn of(subject: &Subject) -> Option<Self> {
        let text = subject.annotation(ROLLOUT).filter(|text| !text.trim().is_empty())?;
        Some(Self::parse(text).unwrap_or(Self::Hold))
    }
}

/// The roll-out of one watch.
pub(crate) struct Fleet {
    served: Arc<Served<Content>>,
    rollout: Rollout,
    edition: Edition,
    queue: Mutex<Queue>,
    metrics: RolloutMetrics,
    /// The phase under which each resource counts in the metrics.
    phases: Mutex<HashMap<Name, Phase>>,
}

/// What a pass is to make of the roll-out.
pub(crate) enum Outcome {
    /// The resource's turn has just come, and the next pass will have the news.
    Admitted,
    /// The condition [`UP_TO_DATE`], if the resource is to have it.
    Shown(Option<Condition>),
}

impl Fleet {
    pub fn new(served: &Arc<Served<Content>>, watch: &Watch) -> Self {
        let renamed: Vec<_> = watch.renamed.iter().map(|rename| (&rename.old, &rename.new)).collect();
        let digest = Fingerprint::of(&(watch.chart.digest(), &watch.override_values, renamed));
        Self {
            edition: Edition { digest, version: watch.chart.version().to_owned(), ..Edition::default() },
            queue: Mutex::new(Queue::new(watch.rollout.batch, served.names())),
            metrics: served.host.metrics.rollout(&served.resource.kind, &Phase::ALL.map(Phase::reason)),
            phases: Mutex::default(),
            rollout: watch.rollout.clone(),
            served: served.clone(),
        }
    }

    /// What the resource's release must know. The digests are those of an [`Edition`].
    pub fn staging(&self, name: &Name, subject: &Subject, spec: Fingerprint, references: Fingerprint) -> Staging {
        let directive = Directive::of(subject);
        let queue = lock(&self.queue);
        let permit = match queue.standing(name) {
            _ if directive == Some(Directive::Hold) => Permit::Hold,
            Some(Standing::Admitted { was_ready }) => Permit::Go { was_ready },
            _ => Permit::Wait,
        };
        Staging {
            edition: Edition { spec, references, ..self.edition.clone() },
            is_generation_deployed: is_generation_deployed(subject),
            has_followers: queue.may_have_waiting(),
            is_urgent: directive == Some(Directive::Now),
            permit,
            deadline: self.rollout.deadline,
            rolls_back: self.rollout.rolls_back,
            was_behind: subject.conditions.get(UP_TO_DATE).is_some_and(|it| condition::is_behind(it, &self.edition)),
        }
    }

    /// Takes in a pass's report, and makes that say what the resource has to wait for. One that `is_faulty` would be
    /// refused with any chart.
    pub fn hear(&self, name: &Name, subject: &Subject, report: &mut Report, mut is_faulty: bool) -> Outcome {
        let progress = report.position.as_ref().map(|position| position.progress);
        let is_edited = matches!(
            progress,
            Some(Progress::Behind { has_changes: true, .. } | Progress::RolledBack { has_changes: true })
        );
        if let Some(Progress::Behind { .. }) = progress {
            // Nothing has tried the spec since, so it is as unhealthy as it was.
            let upheld = earlier_refusal(subject).filter(|_| is_edited);
            is_faulty |= upheld.is_some();
            report.failure = report.failure.take().or(upheld);
        }
        let standing = self.standing(subject, report, is_edited, is_faulty);
        let (standing, halt) = self.update(name, Some(standing));
        if let Some(Standing::Admitted { .. }) = standing {
            return Outcome::Admitted;
        }
        let Some(position) = &report.position else {
            self.count(name, None);
            // It tells what is to become of a resource whose record is lost.
            let stays = report.is_unknown || subject.conditions.get("Paused").is_some();
            return Outcome::Shown(subject.conditions.get(UP_TO_DATE).filter(|_| stays).cloned());
        };
        let is_held = Directive::of(subject) == Some(Directive::Hold);
        let told = Told { position, wanted: &self.edition, rollout: &self.rollout, is_held, halt };
        let (mut phase, mut condition) = told.condition();
        if let Some(stored) = subject.conditions.get(UP_TO_DATE).filter(|it| it.reason == Phase::Halted.reason())
            && matches!(phase, Phase::Queued | Phase::Halted)
            && !lock(&self.queue).is_complete()
        {
            // A restart must not lift a halt for a moment. The resource has another pass once the queue is complete.
            (phase, condition) = (Phase::Halted, stored.clone());
        }
        if is_edited && report.is_complete() {
            let how = format!("annotate the resource with {ROLLOUT}=now to go ahead");
            report.waiting = Some(format!("its change needs the new chart: {}; {how}", condition.message));
        }
        self.count(name, Some(phase));
        Outcome::Shown(Some(condition))
    }

    /// For a resource that is gone, or is being deleted.
    pub fn forget(&self, name: &Name) {
        self.update(name, None);
        self.count(name, None);
    }

    fn standing(&self, subject: &Subject, report: &Report, is_edited: bool, is_faulty: bool) -> Standing {
        let directive = Directive::of(subject);
        let is_ignored = directive == Some(Directive::Ignore);
        match report.position.as_ref().map(|position| position.progress) {
            Some(Progress::Behind { .. }) if directive == Some(Directive::Hold) => Standing::Aside,
            Some(Progress::Behind { is_healthy, was_tried, .. }) => Standing::Waiting(Ticket {
                is_ready: is_healthy && !is_faulty,
                is_urgent: directive == Some(Directive::Now),
                is_first: self.rollout.first.as_ref().is_some_and(|first| first.matches_with(|key| subject.label(key))),
                is_ignored,
                // A rollback by Helm's own command leaves a record without the trial.
                was_tried: was_tried || stored_phase(subject).is_some_and(Phase::has_failed),
                is_edited,
            }),
            Some(Progress::Current { has_passed: true }) => Standing::Proven,
            _ if is_ignored => Standing::Aside,
            Some(Progress::OnTrial { was_ready: true, is_late }) => match is_late {
                true => Standing::Failed,
                false => Standing::Moving,
            },
            Some(Progress::RolledBack { .. }) => Standing::Failed,
            None if report.is_unknown && subject.conditions.get("Deployed").is_some() => Standing::Unreadable,
            _ => Standing::Aside,
        }
    }

    /// Returns how the resource then stands, and who halts the roll-out, with whether its record can be used.
    fn update(&self, name: &Name, standing: Option<Standing>) -> (Option<Standing>, Option<(Name, bool)>) {
        let mut queue = lock(&self.queue);
        let was_halted = queue.halted_by().is_some();
        queue.hear(name, standing).iter().for_each(|woken| self.served.enqueue(woken));
        let halt = queue.halted_by().map(|name| (name.clone(), queue.standing(name) == Some(Standing::Failed)));
        self.metrics.add_halts(i64::from(halt.is_some()) - i64::from(was_halted));
        (queue.standing(name), halt)
    }

    fn count(&self, name: &Name, phase: Option<Phase>) {
        let earlier = match phase {
            Some(phase) => lock(&self.phases).insert(name.clone(), phase),
            None => lock(&self.phases).remove(name),
        };
        earlier.inspect(|earlier| self.metrics.add_resources(earlier.reason(), -1));
        phase.inspect(|phase| self.metrics.add_resources(phase.reason(), 1));
    }
}

fn stored_phase(subject: &Subject) -> Option<Phase> {
    Phase::of(&subject.conditions.get(UP_TO_DATE)?.reason)
}

/// The failure of the present spec, if the status has that from before the roll-out. One that a pass has met while the
/// resource waited says nothing about the spec.
fn earlier_refusal(subject: &Subject) -> Option<Failure> {
    const ENDING: &str = "; the spec is tried again when its turn comes in the roll-out";
    let has_waited = matches!(stored_phase(subject), Some(Phase::Queued | Phase::Halted | Phase::Held));
    let (step, message) = standing_failure(subject)?;
    let message = if message.ends_with(ENDING) { message } else { (!has_waited).then(|| message + ENDING)? };
    Some(Failure { step, message, needs_retry: false })
}
