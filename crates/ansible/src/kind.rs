//! One watched kind. A pass decides whether a resource is due a run, and reports; most passes run nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Caches, Detail, Error, Name};
use opwright_engine::annotations::SERVED_BY;
use opwright_engine::policy::Governing;
use opwright_engine::{Outcome, Reconciler};
use opwright_manifest::{Fingerprint, PodOverrides, Shape};
use opwright_operator::{Served, Subject};
use opwright_release::{Backoff, Owner, Registration};
use opwright_watches::AnsibleWatch;
use serde_json::json;
use tracing::Instrument;

use crate::cascade::{Cascade, unless_forbidden};
use crate::children::{Children, Summaries};
use crate::front::Shared;
use crate::inputs::Steering;
use crate::proxy::Proxy;
use crate::record::{self, Record};
use crate::run::{Interrupted, Run};
use crate::status::Phase;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Kind {
    pub served: Served,
    pub watch: AnsibleWatch,
    pub verbosity: usize,
    pub shared: Arc<Shared>,
    pub proxy: Arc<Proxy>,
    pub children: Arc<Caches<Summaries>>,
}

/// A run's requests reach its kind through the proxy, so it must be shared.
pub(crate) struct Runner(pub Arc<Kind>);

#[derive(Default)]
pub(crate) struct Memo {
    /// Has children and policies wake the resource.
    registration: Option<Registration>,
    pub last: Option<Run>,
    pub children: Children,
    /// When a changed policy may reach the resource.
    slot: Option<Instant>,
    /// After a request of our own failed.
    backoff: Option<Backoff>,
    /// The status that we last settled on, with what the resource showed then. A CRD may drop part of what we write.
    pub written: Option<Fingerprint>,
    /// The failure and the notices that Events have told of.
    pub told: [Option<Fingerprint>; 2],
    /// We have let the resource go, which the watch may take a moment to show.
    is_released: bool,
}

impl Reconciler for Runner {
    type Memo = Memo;

    async fn reconcile(&self, name: &Name, memo: &mut Memo) -> Outcome {
        let Self(kind) = self;
        let subject = kind.served.subject(name).filter(|subject| !subject.is_deleting || kind.holds(subject));
        let uid = subject.as_ref().map(|subject| &subject.uid);
        if let Some(earlier) = memo.registration.as_ref().filter(|earlier| Some(&earlier.uid) != uid) {
            kind.shared.workspace.forget(&earlier.uid);
            if kind.watch.finalizer.is_some()
                && !memo.is_released
                && let Err(error) = kind.helpers(name.clone(), &earlier.uid).remove_if_abandoned().await
            {
                tracing::warn!(%error, "cannot remove the Secret that holds the children of {name}");
            }
            *memo = Memo::default();
        }
        let Some(subject) = subject else {
            kind.served.forget(name).await;
            return Outcome::Gone;
        };
        if memo.is_released {
            return Outcome::Succeeded(None);
        }
        kind.served.count(name, &subject);
        let (releases, queue) = (&kind.served.host.releases, &kind.served.queue);
        memo.registration.get_or_insert_with(|| releases.register(&subject.uid, &name.namespace, queue.waker(name)));
        let span = tracing::error_span!(
            "pass",
            kind = kind.served.resource.kind,
            namespace = name.namespace,
            name = name.name
        );
        Box::pin(kind.serve(name, &subject, memo)).instrument(span).await
    }
}

impl Kind {
    pub(crate) async fn governing(&self, namespace: &str) -> Result<Governing, String> {
        self.served.host.policies.governing(&[namespace.to_owned()].into()).await
    }

    pub(crate) fn digest_of(&self, governing: Governing) -> String {
        Shape::new(PodOverrides::default(), self.watch.pod_paths.clone(), governing).digest()
    }

    /// The watch's finalizer, if the resource has it.
    pub(crate) fn finalizer_on(&self, subject: &Subject) -> Option<&String> {
        self.watch.finalizer.as_ref().map(|finalizer| &finalizer.name).filter(|name| subject.finalizers.contains(name))
    }

    fn holds(&self, subject: &Subject) -> bool {
        self.finalizer_on(subject).is_some() || subject.finalizers.iter().any(|name| name == record::FINALIZER)
    }

    async fn serve(self: &Arc<Self>, name: &Name, subject: &Subject, memo: &mut Memo) -> Outcome {
        let (owner, steering) = (subject.owner(name, &self.served.resource), Steering::of(subject, self));
        let passed = self.pass(&owner, subject, &steering, memo).await;
        let reported = match &passed {
            Ok(Err(Interrupted)) => return Outcome::Succeeded(None),
            _ if memo.is_released => return Outcome::Succeeded(None),
            Ok(Ok(())) => self.report(&owner, Phase::Resting, &steering, memo).await,
            Err(error) => self.report(&owner, Phase::Blocked(&error.to_string()), &steering, memo).await,
        };
        if let Err(error) = &reported {
            tracing::error!(%error, "cannot write the resource's status");
        }
        memo.backoff = (passed.is_err() || reported.is_err()).then(|| Backoff::after(memo.backoff));
        let timed = memo.last.as_ref().and_then(|last| next_run(last, &steering)).into_iter().chain(memo.slot);
        let again = match memo.backoff {
            Some(backoff) => Some(backoff.due),
            None => timed.min().filter(|_| !steering.is_paused),
        };
        let has_failed = memo.backoff.is_some() || memo.last.as_ref().is_some_and(|last| last.failure.is_some());
        if has_failed { Outcome::Failed(again) } else { Outcome::Succeeded(again) }
    }

    async fn pass(
        self: &Arc<Self>,
        owner: &Owner,
        subject: &Subject,
        steering: &Steering,
        memo: &mut Memo,
    ) -> Result<Result<(), Interrupted>, Error> {
        if record::is_later(subject) {
            return Err(Error::Malformed(format!(
                "a later release of Opwright wrote the annotation {}",
                record::ANNOTATION
            )));
        }
        let name = Name::from(&owner.id);
        // A finalizer's tasks take apart what orphans are meant to keep.
        let has_work = !subject.is_deleting
            || (self.finalizer_on(subject).is_some()
                && self.helpers(name, &owner.uid).cascade().await? != Cascade::Orphan);
        if let Some(last) = memo.last.as_ref().filter(|_| !subject.is_deleting) {
            let note = |record: &mut Record| record.set_finished(owner, last.inputs, memo.children.finished_jobs());
            unless_forbidden(self.record(owner, note).await)?;
        }
        if has_work
            && !steering.is_paused
            && let Some(cause) = self.cause_for_run(subject, steering, memo).await
        {
            tracing::info!(cause, "running");
            if let Err(interrupted) = self.run_afresh(owner, steering, memo).await? {
                return Ok(Err(interrupted));
            }
        }
        let is_clean = |last: &Run| last.inputs == subject.inputs && last.failure.is_none() && last.requeue.is_none();
        if subject.is_deleting && (!has_work || memo.last.as_ref().is_some_and(is_clean)) {
            self.let_go(owner, subject).await?;
            memo.is_released = true;
        }
        Ok(Ok(()))
    }

    async fn cause_for_run(&self, subject: &Subject, steering: &Steering, memo: &mut Memo) -> Option<String> {
        let Some(last) = &memo.last else { return Some("it has had no run in this process".into()) };
        if last.inputs != subject.inputs {
            return Some(if subject.is_deleting { "it is being deleted" } else { "it has changed" }.into());
        }
        if next_run(last, steering).is_some_and(|due| due <= Instant::now()) {
            return Some(if last.failure.is_some() { "the last run failed" } else { "it is time" }.into());
        }
        if subject.is_deleting {
            return None;
        }
        if let Some(child) = memo.children.drifted(&self.served.host.client).await {
            return Some(format!("{child} has changed"));
        }
        for (namespace, digest) in &last.policies {
            if self.governing(namespace).await.is_ok_and(|governing| self.digest_of(governing) != *digest) {
                let slot = *memo.slot.get_or_insert_with(|| self.served.host.policies.rollout_slot());
                return (slot <= Instant::now()).then(|| "a policy has changed".into());
            }
        }
        memo.slot = None;
        None
    }

    async fn run_afresh(
        self: &Arc<Self>,
        owner: &Owner,
        steering: &Steering,
        memo: &mut Memo,
    ) -> Result<Result<(), Interrupted>, Error> {
        let name = Name::from(&owner.id);
        self.add_finalizer(owner).await?;
        // The report after the run tells of a status that cannot be written.
        self.report(owner, Phase::Running, steering, memo).await.ok();
        let resource = self.served.host.client.get(&self.served.resource, &name, Detail::Full).await?;
        let subject = resource.as_ref().and_then(|resource| self.served.wrote(resource));
        let is_due =
            |now: &Arc<Subject>| now.uid == owner.uid && (!now.is_deleting || self.finalizer_on(now).is_some());
        let Some((resource, subject)) = resource.zip(subject.filter(is_due)) else {
            self.served.queue.add(&name);
            return Ok(Err(Interrupted));
        };
        record::read(&subject).into_iter().for_each(|id| _ = memo.children.own.entry(id).or_default());
        if memo.last.as_ref().is_none_or(|last| last.inputs != subject.inputs) {
            memo.children.set_finished_jobs(record::finished_jobs(&subject));
        }

        let mut run = Run::new(subject.inputs, subject.generation);
        if let Err(interrupted) = self.run(resource, owner, steering, &mut memo.children, &mut run).await {
            memo.last = None;
            return Ok(Err(interrupted));
        }
        let children: Vec<_> = memo.children.own.keys().cloned().collect();
        let note = |record: &mut Record| {
            record.children = children.iter().cloned().collect();
            record.set_finished(owner, subject.inputs, memo.children.finished_jobs());
        };
        if !subject.is_deleting
            && let Err(error) = self.record(owner, note).await
            && !error.is_not_found()
        {
            let told = format!("cannot record the resource's children: {error}");
            if error.is_passing() { run.failure = run.failure.or(Some(told)) } else { run.notices.push(told) }
        }
        self.served.count_workloads(&name, &children, &self.watch.pod_paths).await;
        let earlier = memo.last.take();
        run.sets_ready |= earlier.as_ref().is_some_and(|earlier| earlier.sets_ready);
        let backoff = earlier.filter(|earlier| earlier.inputs == run.inputs).and_then(|earlier| earlier.backoff);
        (run.ended, run.backoff) = (Instant::now(), run.failure.as_ref().map(|_| Backoff::after(backoff)));
        (memo.last, memo.slot) = (Some(run), None);
        Ok(Ok(()))
    }

    async fn add_finalizer(&self, owner: &Owner) -> Result<(), Error> {
        let Some(finalizer) = &self.watch.finalizer else { return Ok(()) };
        let add = |subject: &Subject| {
            let mut finalizers = subject.finalizers.clone();
            finalizers.extend(self.finalizer_on(subject).is_none().then(|| finalizer.name.clone()));
            let is_same = finalizers == subject.finalizers && subject.annotation(SERVED_BY) == self.served.mark();
            (!is_same && !subject.is_deleting)
                .then(|| json!({"finalizers": finalizers, "annotations": {SERVED_BY: self.served.mark()}}))
        };
        self.served.edit_metadata(&Name::from(&owner.id), &owner.uid, add).await
    }
}

/// When a run is due even if nothing changes.
fn next_run(last: &Run, steering: &Steering) -> Option<Instant> {
    let pause = last.requeue.or(Some(steering.period).filter(|period| !period.is_zero()));
    let timed = pause.and_then(|pause| last.ended.checked_add(pause.max(SHORTEST_PAUSE)));
    // A short period must not defeat the backoff, but a role that names a time knows best.
    last.backoff.filter(|_| last.requeue.is_none()).map(|backoff| backoff.due).or(timed)
}
