//! Tells how a resource stands: ansible-operator's conditions, ours, and Events for what is new.

use opwright_cluster::Error;
use opwright_engine::annotations::PAUSED;
use opwright_engine::{Condition, Conditions, Refusal, StatusPatch};
use opwright_manifest::{Health, ObjectId};
use serde_json::json;

use crate::inputs::{RunOptions, Subject};
use crate::reconcile::{Context, Kind, Memo};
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
struct Summary<'a> {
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
        context: &mut Context,
        phase: Phase<'_>,
        options: &RunOptions,
        memo: &Memo,
    ) -> Result<(), Error> {
        let (last, unhealthy) = (memo.last.as_ref(), memo.children.unhealthy().await);
        let notices = options.notices.iter().chain(last.into_iter().flat_map(|last| &last.notices));
        let summary = Summary {
            is_running: matches!(phase, Phase::Running),
            failure: if let Phase::Blocked(cause) = phase {
                Some(cause)
            } else {
                last.and_then(|last| last.failure.as_deref())
            },
            unhealthy,
            notices: notices.map(String::as_str).collect::<Vec<_>>().join("\n").chars().take(LONGEST_NOTICE).collect(),
            is_paused: options.is_paused,
            last,
        };
        if !summary.is_running {
            let failure = summary.failure.map(|message| Condition::new("Failure", true, "Failed", message, None));
            let notice = Condition::new("Notice", true, "Notice", &summary.notices, None);
            context.warn_if_new("Failure", failure.as_ref()).await;
            context.warn_if_new("Notice", (!summary.notices.is_empty()).then_some(&notice)).await;
        }
        if !self.watch.manages_status {
            return Ok(());
        }
        // Without the subresource, each write of the status makes a new generation.
        let has_generations = self.served.resource.has_status;
        let edit = |subject: &Subject, refusal| {
            let (mut conditions, observed) = summary.conditions(subject, has_generations);
            // A CRD written for ansible-operator may list the types of condition that it allows.
            if refusal == Some(Refusal::Invalid) {
                conditions.retain(|condition| {
                    !OURS.contains(&condition.kind.as_str()) || subject.conditions.get(&condition.kind).is_some()
                });
            }
            let is_shown = subject.conditions == conditions && subject.observed_generation == observed;
            (!is_shown).then(|| StatusPatch::Merge(json!({"conditions": conditions, "observedGeneration": observed})))
        };
        let Summary { is_running, failure, unhealthy, notices, is_paused, .. } = &summary;
        let ran = last.map(|last| (last.inputs, last.generation, &last.result, last.sets_ready));
        context.write_status(&(is_running, failure, format!("{unhealthy:?}"), notices, is_paused, ran), edit).await
    }
}

impl Summary<'_> {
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
