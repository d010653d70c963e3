//! The pass that all source kinds share: fetch if that is due, tell the dependents, and report.

use std::marker::PhantomData;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Name, lock};
use opwright_engine::{Backoff, Failure as PassFailure, Progress, Reconcile, drive};
use opwright_manifest::Fingerprint;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::report::Report;
use super::spec::{FETCH_FAILED, Failure, Fetched, Spec};
use super::verify::suspended_unverified;
use super::work::{Step, Work};
use super::{Following, SourceRef, SourceState, Sources};
use crate::interval::after_interval;
use crate::subject::{Content, Context, FINALIZER, Subject};

/// A quicker fetch is not worth a write to say that it is under way.
const SLOW: Duration = Duration::from_secs(2);

pub(super) fn control<S: Spec>(sources: &Arc<Sources>, controllers: &mut JoinSet<()>) {
    drive(sources.kind(S::KIND).clone(), Controller::<S> { sources: sources.clone(), spec: PhantomData }, controllers);
}

struct Controller<S> {
    sources: Arc<Sources>,
    spec: PhantomData<S>,
}

#[derive(Default)]
pub(super) struct Memo {
    inputs: Vec<Following>,
    /// The spec, request and inputs that the last fetch answered.
    answered: Fingerprint,
    due: Option<Instant>,
    /// The last good result, and its generation.
    fetched: Option<(Fetched, i64)>,
    /// Those of the last good fetch, and those of the one that made the artifact. Other sources may share them.
    steps: Vec<Arc<Step>>,
    artifact_steps: Vec<Arc<Step>>,
    failure: Option<Failure>,
    /// After fetches that failed in a row.
    backoff: Option<Backoff>,
    /// What a suspended source had in storage before a restart.
    lost_revision: Option<String>,
}

impl<S: Spec> Reconcile for Controller<S> {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, PassFailure> {
        let (source, subject) = (&SourceRef { kind: S::KIND, name: context.name.clone() }, &*context.subject.clone());
        let spec = self.sources.spec_for::<S>(subject, source);
        let report = Report { sources: &self.sources, source, subject };
        if let Some(restored) = lock(&self.sources.restored).remove(source).filter(|it| it.uid == subject.uid) {
            memo.fetched = Some((restored.fetched, restored.generation));
        }
        let unwritten = |error| PassFailure::Error(format!("cannot write to the source's object: {error}"));
        if spec.as_ref().is_ok_and(|spec| spec.is_static() && spec.common().check().is_ok()) {
            *memo = Memo::default();
            self.sources.storage.remove_record(source);
            let message = "it only holds settings".into();
            let state = SourceState::NotReady { reason: "Static", message, is_lost: false };
            context.requeue_at(self.sources.board.post(source, subject, state, None));
            context.remove_finalizers().await.map_err(unwritten)?;
            return report.nothing(context).await.map(|()| Progress::Done).map_err(unwritten);
        }
        context.add_finalizer(FINALIZER).await.map_err(unwritten)?;

        let inputs = spec.as_ref().map(|spec| spec.inputs(&source.name.namespace)).unwrap_or_default();
        if !memo.inputs.iter().map(|following| &following.source).eq(&inputs) {
            memo.inputs =
                inputs.iter().map(|input| self.sources.follow(input, context.served.waker(&source.name))).collect();
        }
        let marks: Vec<_> = inputs.iter().map(|input| self.mark_of(input)).collect();
        let asked = Fingerprint::of(&(subject.generation, subject.requested_at(), &marks));
        if memo.fetched.take_if(|(fetched, _)| !fetched.artifact.blob.path().exists()).is_some() {
            tracing::warn!("the artifact has disappeared from storage");
            self.sources.steps.forget_all();
            memo.answered = Fingerprint::default();
        }
        if is_at_rest(subject, memo) {
            memo.due = None;
            if memo.fetched.as_ref().is_some_and(|(fetched, _)| fetched.lacks_verification(subject)) {
                memo.failure = Some(suspended_unverified());
            }
        } else if memo.answered != asked || memo.due.is_some_and(|due| due <= Instant::now()) {
            let interval = spec.as_ref().ok().and_then(|spec| spec.common().interval().ok()).unwrap_or_default();
            let checked = spec.map_err(Failure::invalid).and_then(|spec| {
                spec.common().check()?;
                spec.check(&self.sources, &source.name).map(|()| spec)
            });
            let outcome = match checked {
                // The input will wake us.
                Ok(_) if marks.contains(&None) => return Ok(Progress::Waiting),
                Ok(spec) => self.fetch(spec, context, &report, memo).await,
                Err(failure) => Err(failure),
            };
            memo.answered = asked;
            memo.take_in(outcome, subject.generation, interval);
        }

        let fetched = memo.fetched.as_ref().map(|(fetched, _)| fetched);
        context.requeue_at(self.sources.board.post(source, subject, memo.state(subject), fetched));
        context.requeue_at(memo.due);
        report.outcome(context, fetched, memo.failure.as_ref()).await.map_err(unwritten)?;
        if memo.failure.is_some() { Err(PassFailure::Persistent) } else { Ok(Progress::Done) }
    }

    async fn forget(&self, name: &Name, _: Memo) {
        let source = SourceRef { kind: S::KIND, name: name.clone() };
        lock(&self.sources.restored).remove(&source);
        self.sources.storage.remove_record(&source);
        self.sources.board.withdraw(&source);
    }
}

impl<S: Spec> Controller<S> {
    /// Changes whenever what a fetch would see of an input does. None while that is not known yet.
    fn mark_of(&self, input: &SourceRef) -> Option<Fingerprint> {
        let subject = self.sources.kind(input.kind).subject(&input.name);
        let artifact = self.sources.board.artifact(input);
        let trouble = match self.sources.state(input) {
            SourceState::Pending => return None,
            SourceState::NotReady { message, .. } if artifact.is_none() => message,
            _ => String::new(),
        };
        let subject = subject.as_ref().map(|subject| (&subject.uid, subject.generation, subject.is_deleting));
        Some(Fingerprint::of(&(
            subject,
            artifact.as_ref().map(|artifact| (&artifact.revision, &artifact.digest, &artifact.links)),
            trouble,
        )))
    }

    async fn fetch(
        &self,
        spec: S,
        context: &mut Context,
        report: &Report<'_>,
        memo: &mut Memo,
    ) -> Result<Fetched, Failure> {
        let generation = report.subject.generation;
        let current = memo.fetched.as_ref().filter(|(_, made_for)| *made_for == generation);
        let work = Work {
            sources: self.sources.clone(),
            runtime: Handle::current(),
            namespace: report.source.name.namespace.clone(),
            current: current.map(|(fetched, _)| fetched.clone()),
            used: Default::default(),
            pinned: memo.lost_revision.clone(),
            generation,
        };
        let (source, subject) = (report.source.clone(), context.subject.clone());
        let fetch = move || (fetch_and_record(&spec, &work, &source, &subject), work.used.take());
        let mut running = pin!(tokio::task::spawn_blocking(fetch));
        let ended = match tokio::time::timeout(SLOW, &mut running).await {
            Ok(ended) => ended,
            Err(_) => {
                // The report of the outcome follows, and is repeated until it gets through.
                report.progress(context).await.ok();
                running.await
            }
        };
        let (outcome, steps) = ended.map_err(|_| Failure::new(FETCH_FAILED, "Failed", "the fetch ended in a panic"))?;
        let fetched = outcome?;
        if memo
            .fetched
            .as_ref()
            .is_none_or(|(last, made_for)| last.artifact != fetched.artifact || *made_for != generation)
        {
            memo.artifact_steps.clone_from(&steps);
        }
        memo.steps = steps;
        Ok(fetched)
    }
}

/// The record comes before any dependent hears of the artifact.
fn fetch_and_record(spec: &impl Spec, work: &Work, source: &SourceRef, subject: &Subject) -> Result<Fetched, Failure> {
    if work.current.is_none() {
        work.sources.storage.prepare().map_err(Failure::of_archiving)?;
    }
    let fetched = work.fetch(spec, source)?;
    if let Some(lost) = work.pinned.as_ref().filter(|lost| **lost != fetched.artifact.revision) {
        let message = format!("the source is suspended, and its revision '{lost}' cannot be fetched again; resume it");
        return Err(Failure::new(FETCH_FAILED, "Suspended", message).stalling());
    }
    if work.current.as_ref() != Some(&fetched) {
        work.sources.record(source, subject, &fetched)?;
    }
    Ok(fetched)
}

/// A suspended source is fetched only to bring back the artifact that a restart has lost.
fn is_at_rest(subject: &Subject, memo: &mut Memo) -> bool {
    memo.lost_revision = match subject.is_suspended && memo.fetched.is_none() {
        true => memo
            .lost_revision
            .take()
            .or_else(|| subject.status().get("artifact")["revision"].as_str().map(str::to_owned)),
        false => None,
    };
    subject.is_suspended && memo.lost_revision.is_none()
}

impl Memo {
    fn take_in(&mut self, outcome: Result<Fetched, Failure>, generation: i64, interval: Duration) {
        self.due = after_interval(interval);
        self.failure = outcome.map(|fetched| self.fetched = Some((fetched, generation))).err();
        self.backoff = self.failure.is_some().then(|| Backoff::after(self.backoff));
        if self.failure.as_ref().is_some_and(|failure| !failure.stalls) {
            self.due = self.due.into_iter().chain(self.backoff.map(|backoff| backoff.due)).min();
        }
        if let Some(pause) = self.failure.as_ref().and_then(|failure| failure.retry_after) {
            self.due = self.due.max(Some(Instant::now() + pause));
        }
    }

    /// As in Flux, dependents carry on with an artifact of the present spec, unless the source is stalled.
    fn state(&self, subject: &Subject) -> SourceState {
        let may_pass = self.failure.as_ref().is_none_or(|failure| !failure.stalls);
        // Suspending is an edit too, but it asks for no other artifact.
        let is_present = |generation: i64| generation == subject.generation || (subject.is_suspended && generation > 0);
        if let Some((fetched, _)) = self.fetched.as_ref().filter(|(_, made_for)| may_pass && is_present(*made_for)) {
            return SourceState::Ready(fetched.artifact.clone());
        }
        let (reason, message) = match &self.failure {
            Some(failure) => (failure.reason, failure.message.clone()),
            None => ("Suspended", "it is suspended".into()),
        };
        let was_fetched = subject.status().get("observedGeneration").as_i64().is_some_and(is_present);
        SourceState::NotReady { reason, message, is_lost: may_pass && self.fetched.is_none() && was_fetched }
    }
}
