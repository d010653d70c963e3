//! Tells how a resource stands: ansible-operator's conditions, ours, and Events for what is new.

use opwright_cluster::{Error, Name};
use opwright_engine::annotations::PAUSED;
use opwright_engine::{Condition, Conditions, Event, Severity};
use opwright_manifest::{Fingerprint, Health, ObjectId};
use opwright_operator::Subject;
use opwright_release::Owner;
use serde_json::json;

use crate::inputs::Steering;
use crate::kind::{Kind, Memo};
use crate::run::Run;

const LONGEST_NOTICE: usize = 8000;
/// Conditions that ansible-operator does not write.
const OURS: [&str; 3] = ["Ready", "Notice", "Paused"];
const READY_REASONS: [&str; 5] = ["Ready", "Progressing", "RunFailed", "ChildFailed", "Finalizing"];

#[derive(Clone, Copy)]
pub(crate) enum Phase<'a> {
    /// A run is about to start.
    Running,
    Resting,
    /// A request of our own failed.
    Blocked(&'a str),
}

/// What the status is to say.
struct Standing<'a> {
    is_running: bool,
    last: Option<&'a Run>,
    failure: Option<&'a str>,
    unhealthy: Option<(ObjectId, Health)>,
    notices: String,
    is_paused: bool,
}

impl Kind {
    pub(crate) async fn report(
        &self,
        owner: &Owner,
        phase: Phase<'_>,
        steering: &Steering,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let (last, unhealthy) = (memo.last.as_ref(), memo.children.unhealthy().await);
        let notices = steering.notices.iter().chain(last.into_iter().flat_map(|last| &last.notices));
        let standing = Standing {
            is_running: matches!(phase, Phase::Running),
            failure: if let Phase::Blocked(cause) = phase {
                Some(cause)
            } else {
                last.and_then(|last| last.failure.as_deref())
            },
            unhealthy,
            notices: notices.map(String::as_str).collect::<Vec<_>>().join("\n").chars().take(LONGEST_NOTICE).collect(),
            is_paused: steering.is_paused,
            last,
        };
        if !standing.is_running {
            self.tell_news(owner, &standing, &mut memo.told).await;
        }
        let name = Name::from(&owner.id);
        let Some(now) = self.served.subject(&name).filter(|_| self.watch.manages_status) else { return Ok(()) };
        // Without the subresource, each write of the status makes a new generation.
        let has_generations = self.served.resource.has_status;
        let status_for = |subject: &Subject, is_plain: bool| {
            let (mut conditions, observed) = standing.conditions(subject, has_generations);
            if is_plain {
                conditions.retain(|condition| {
                    !OURS.contains(&condition.kind.as_str()) || subject.conditions.get(&condition.kind).is_some()
                });
            }
            let is_shown = subject.conditions == conditions && subject.observed_generation == observed;
            (!is_shown).then(|| json!({"conditions": conditions, "observedGeneration": observed}))
        };
        let mark = |subject: &Subject| {
            let Standing { is_running, failure, unhealthy, notices, is_paused, .. } = &standing;
            let said =
                (is_running, failure, format!("{unhealthy:?}"), notices, is_paused, last.map(|last| &last.result));
            Fingerprint::of(&(said, subject.inputs, &subject.conditions, subject.observed_generation))
        };
        if memo.written == Some(mark(&now)) {
            return Ok(());
        }
        let mut written = self.served.edit_status(&name, &owner.uid, |subject| status_for(subject, false)).await;
        // A CRD written for ansible-operator may list the types of condition that it allows.
        if written.as_ref().is_err_and(|error| error.code() == Some(422)) {
            written = self.served.edit_status(&name, &owner.uid, |subject| status_for(subject, true)).await;
        }
        memo.written = self.served.subject(&name).filter(|_| written.is_ok()).map(|now| mark(&now));
        written.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
    }

    /// Tells of a failure or a notice when it first appears, rather than at every retry.
    async fn tell_news(&self, owner: &Owner, standing: &Standing<'_>, told: &mut [Option<Fingerprint>; 2]) {
        let notices = Some(standing.notices.as_str()).filter(|notices| !notices.is_empty());
        for ((reason, message), told) in [("Failed", standing.failure), ("Notice", notices)].into_iter().zip(told) {
            let is_news = std::mem::replace(told, message.map(Fingerprint::of)) != *told;
            let Some(message) = message.filter(|_| is_news) else { continue };
            match reason {
                "Notice" => tracing::warn!("{message}"),
                _ => tracing::error!("{message}"),
            }
            let event = Event { severity: Severity::Warning, reason, message: message.to_owned() };
            event.publish(&self.served.host.client, &owner.id, &owner.api_version, &owner.uid).await;
        }
    }
}

impl Standing<'_> {
    /// The resource's conditions with ours brought up to date, and the generation that they describe.
    fn conditions(&self, subject: &Subject, has_generations: bool) -> (Conditions, Option<i64>) {
        let mut conditions = subject.conditions.clone();
        let present = Some(subject.generation).filter(|_| has_generations);
        let ran = self.last.map(|last| last.generation).filter(|_| has_generations).or(subject.observed_generation);
        let with_result = |condition: Condition| match self.last.and_then(|last| last.result.clone()) {
            Some(result) => condition.with("ansibleResult", result),
            None => condition,
        };
        // People's scripts match ansible-operator's reasons and messages, and some CRDs require both.
        let incumbents = match self.failure {
            _ if self.is_running => vec![
                Condition::new("Running", true, "Running", "Running reconciliation", present),
                Condition::new("Successful", false, "Running", "Running reconciliation", present),
            ],
            Some(failure) => vec![
                Condition::new("Running", false, "Failed", "Awaiting next reconciliation", ran),
                Condition::new("Successful", false, "Failed", "Last reconciliation failed", ran),
                with_result(Condition::new("Failure", true, "Failed", failure, ran.or(present))),
            ],
            None if self.last.is_some() => vec![
                with_result(Condition::new("Running", true, "Successful", "Awaiting next reconciliation", ran)),
                Condition::new("Successful", true, "Successful", "Last reconciliation succeeded", ran),
                Condition::new("Failure", false, "Successful", "Last reconciliation succeeded", ran),
            ],
            None => Vec::new(),
        };
        incumbents.into_iter().for_each(|condition| conditions.set(condition));

        let is_theirs =
            |ready: &Condition| ready.observed_generation.is_none() && !READY_REASONS.contains(&ready.reason.as_str());
        if !self.last.is_some_and(|last| last.sets_ready)
            && !conditions.get("Ready").is_some_and(is_theirs)
            && let Some((reason, message)) = self.readiness(subject)
        {
            let generation = if self.is_running { present } else { ran.or(present) };
            conditions.set(Condition::new("Ready", reason == "Ready", reason, message, generation));
        }
        let paused = format!("nothing is run while the annotation {PAUSED} is true");
        for (kind, holds, message) in
            [("Notice", !self.notices.is_empty(), &self.notices), ("Paused", self.is_paused, &paused)]
        {
            if holds {
                conditions.set(Condition::new(kind, true, kind, message, present));
            } else if conditions.get(kind).is_some_and(|known| known.reason == kind) {
                conditions.remove(kind);
            }
        }
        (conditions, ran)
    }

    /// The reason and message of `Ready`; `None` to leave it as it is.
    fn readiness(&self, subject: &Subject) -> Option<(&'static str, String)> {
        let is_same_work = match self.last {
            Some(last) => last.inputs == subject.inputs,
            None => subject.conditions.get("Ready").is_some_and(|ready| {
                !subject.is_deleting && ready.observed_generation.is_none_or(|observed| observed == subject.generation)
            }),
        };
        let waiting = if subject.is_deleting { "Finalizing" } else { "Progressing" };
        Some(match (self.failure, &self.unhealthy) {
            // A periodic run or a restart does not make a resource unready.
            _ if self.is_running && is_same_work => return None,
            _ if self.is_running => (waiting, "Ansible is running".to_owned()),
            (Some(failure), _) => ("RunFailed", failure.to_owned()),
            _ if self.last.is_none() => return None,
            _ if subject.is_deleting => (waiting, "the finalizer has yet to finish".to_owned()),
            (_, Some((id, Health::Failed(cause)))) => ("ChildFailed", format!("{id}: {cause}")),
            (_, Some((id, Health::Progressing(cause)))) => (waiting, format!("{id}: {cause}")),
            _ => ("Ready", "the last run succeeded, and every object is ready".to_owned()),
        })
    }
}
