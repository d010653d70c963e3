//! One watched kind. A pass decides whether a resource is due a run, and reports; most passes run nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::{Owner, Registration};
use opwright_cluster::{Caches, Detail, Error, Name};
use opwright_engine::policy::Governing;
use opwright_engine::{Backoff, Failure, MetadataEdit, Progress, Reconcile, Served};
use opwright_manifest::{PodOverrides, Shape};
use opwright_watches::AnsibleWatch;

use crate::cascade::{Cascade, unless_forbidden};
use crate::children::{Children, Summaries};
use crate::front::Shared;
use crate::inputs::{Content, RunOptions, Subject};
use crate::proxy::Proxy;
use crate::record::{self, Record};
use crate::run::{Interrupted, Run};
use crate::status::Phase;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Context = opwright_engine::Context<Content>;

pub(crate) struct Kind {
    pub served: Arc<Served<Content>>,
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
    /// Our finalizers were removed by us, after the anchor.
    is_finalized: bool,
}

impl Reconcile for Runner {
    type Content = Content;
    type Memo = Memo;

    async fn apply(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        Box::pin(self.0.reconcile(context, memo)).await
    }

    async fn cleanup(&self, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        self.0.reconcile(context, memo).await
    }

    async fn forget(&self, name: &Name, memo: Memo) {
        let (Self(kind), Some(Registration { uid, .. })) = (self, &memo.registration) else { return };
        kind.shared.workspace.forget(uid);
        if kind.watch.finalizer.is_some()
            && !memo.is_finalized
            && let Err(error) = kind.helpers(name.clone(), uid).remove_if_abandoned().await
        {
            tracing::warn!(%error, "cannot remove the Secret that holds the children of {name}");
        }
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

    async fn reconcile(self: &Arc<Self>, context: &mut Context, memo: &mut Memo) -> Result<Progress, Failure> {
        let (name, subject, served) = (&context.name, context.subject.clone(), &self.served);
        let register = || served.host.informers.wakers.register(&subject.uid, served.waker(name));
        memo.registration.get_or_insert_with(register);
        let (owner, options) = (subject.owner(name, &served.resource), RunOptions::of(&subject, self));
        let blocked = match self.pass(context, &owner, &options, memo).await {
            Ok(Err(Interrupted)) => return Ok(Progress::Waiting),
            Ok(Ok(())) if memo.is_finalized => return Ok(Progress::Done),
            outcome => outcome.err().map(|error| error.to_string()),
        };
        let phase = blocked.as_deref().map_or(Phase::Resting, Phase::Blocked);
        self.report(context, phase, &options, memo).await.map_err(Failure::of_status)?;
        if blocked.is_some() {
            return Err(Failure::Transient);
        }
        if !options.is_paused {
            context.requeue_at(memo.last.as_ref().and_then(|last| next_run(last, &options)));
            context.requeue_at(memo.slot);
        }
        match &memo.last {
            Some(last) if last.failure.is_some() => Err(Failure::Persistent),
            _ if subject.is_deleting => Ok(Progress::Waiting),
            _ => Ok(Progress::Done),
        }
    }

    async fn pass(
        self: &Arc<Self>,
        context: &mut Context,
        owner: &Owner,
        options: &RunOptions,
        memo: &mut Memo,
    ) -> Result<Result<(), Interrupted>, Error> {
        let subject = &*context.subject.clone();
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
        if options.is_paused {
            self.served.count_workloads(&context.name, &record::read(subject), &self.watch.pod_paths).await;
        }
        if has_work
            && !options.is_paused
            && let Some(cause) = self.cause_for_run(subject, options, memo).await
        {
            tracing::info!(cause, "running");
            if let Err(interrupted) = self.run_afresh(context, owner, options, memo).await? {
                return Ok(Err(interrupted));
            }
        }
        let is_clean = |last: &Run| last.inputs == subject.inputs && last.failure.is_none() && last.requeue.is_none();
        if subject.is_deleting && (!has_work || memo.last.as_ref().is_some_and(is_clean)) {
            self.finalize(context, owner).await?;
            memo.is_finalized = true;
        }
        Ok(Ok(()))
    }

    async fn cause_for_run(&self, subject: &Subject, options: &RunOptions, memo: &mut Memo) -> Option<String> {
        let Some(last) = &memo.last else { return Some("it has had no run in this process".into()) };
        if last.inputs != subject.inputs {
            return Some(if subject.is_deleting { "it is being deleted" } else { "it has changed" }.into());
        }
        if next_run(last, options).is_some_and(|due| due <= Instant::now()) {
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
        context: &mut Context,
        owner: &Owner,
        options: &RunOptions,
        memo: &mut Memo,
    ) -> Result<Result<(), Interrupted>, Error> {
        let name = Name::from(&owner.id);
        self.add_finalizer(owner).await?;
        // The report after the run tells of a status that cannot be written.
        self.report(context, Phase::Running, options, memo).await.ok();
        let resource = self.served.host.client.get(&self.served.resource, &name, Detail::Full).await?;
        let subject = resource.as_ref().and_then(|resource| self.served.observe(resource));
        let is_due =
            |now: &Arc<Subject>| now.uid == owner.uid && (!now.is_deleting || self.finalizer_on(now).is_some());
        let Some((resource, subject)) = resource.zip(subject.filter(is_due)) else {
            self.served.enqueue(&name);
            return Ok(Err(Interrupted));
        };
        record::read(&subject).into_iter().for_each(|id| _ = memo.children.own.entry(id).or_default());
        if memo.last.as_ref().is_none_or(|last| last.inputs != subject.inputs) {
            memo.children.set_finished_jobs(record::finished_jobs(&subject));
        }

        let mut run = Run::new(subject.inputs, subject.generation);
        if let Err(interrupted) = self.run(resource, owner, options, &mut memo.children, &mut run).await {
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
            if error.is_transient() { run.failure = run.failure.or(Some(told)) } else { run.notices.push(told) }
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
        let add = |subject: &Subject| MetadataEdit {
            add_finalizer: (!subject.is_deleting).then_some(&finalizer.name),
            ..MetadataEdit::default()
        };
        self.served.edit_metadata(&Name::from(&owner.id), &owner.uid, add).await
    }
}

/// When a run is due even if nothing changes.
fn next_run(last: &Run, options: &RunOptions) -> Option<Instant> {
    let pause = last.requeue.or(Some(options.period).filter(|period| !period.is_zero()));
    let timed = pause.and_then(|pause| last.ended.checked_add(pause.max(SHORTEST_PAUSE)));
    // A short period must not defeat the backoff, but a role that names a time knows best.
    last.backoff.filter(|_| last.requeue.is_none()).map(|backoff| backoff.due).or(timed)
}
