//! The one controller. It watches a served kind, and gives each resource a pass when it changes or its time comes.
//!
//! A front end starts a [`Served`], implements [`Reconcile`] and hands both to [`drive`].

mod context;
mod metadata;
mod served;
mod subject;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use opwright_cluster::{Name, Uid};
use opwright_manifest::PodPaths;
use tokio::task::JoinSet;
use tracing::Instrument;

pub use self::context::Context;
use self::context::State;
pub use self::metadata::MetadataEdit;
pub use self::served::{ServeOptions, Served};
pub use self::subject::{Content, Naming, Subject};
use self::workers::Roster;
pub use self::workers::Workers;
use crate::Backoff;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(30);

/// What a front end does for the resources of one kind. A resource never has two passes at once.
pub trait Reconcile: Send + Sync + 'static {
    /// What the cache holds of each resource, besides its metadata.
    type Content: Content;
    /// What is kept from pass to pass. A resource that is made anew under the same name gets a new one.
    type Memo: Default + Send + 'static;

    /// Brings the cluster to what the resource asks for, as far as that needs no waiting.
    fn apply(
        &self,
        context: &mut Context<Self::Content>,
        memo: &mut Self::Memo,
    ) -> impl Future<Output = Result<Progress, Failure>> + Send;

    /// Takes the place of [`Self::apply`] while the resource is being deleted and has one of our finalizers. They are
    /// removed once it returns [`Progress::Done`].
    fn cleanup(
        &self,
        _context: &mut Context<Self::Content>,
        _memo: &mut Self::Memo,
    ) -> impl Future<Output = Result<Progress, Failure>> + Send {
        async { Ok(Progress::Done) }
    }

    /// The resource is gone, finalized or no longer ours. This may be called again, with an empty memo.
    fn forget(&self, _name: &Name, _memo: Self::Memo) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// How far a pass got. Waiting is no failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// A watch, a waker or [`Context::requeue_at`] will bring the next pass.
    Waiting,
}

/// How a pass failed. Each counts as an error in the metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The driver logs the message, and retries with backoff.
    Error(String),
    /// The status tells of it. The driver retries with backoff.
    Transient,
    /// The status tells of it. Only a change or [`Context::requeue_at`] brings the next pass.
    Persistent,
}

impl Failure {
    /// For a status that could not be written.
    pub fn of_status(error: impl std::fmt::Display) -> Self {
        Self::Error(format!("cannot write the resource's status: {error}"))
    }
}

/// Adds a task to `controllers` that reconciles the resources until the process stops.
pub fn drive<R: Reconcile>(served: Arc<Served<R::Content>>, reconciler: R, controllers: &mut JoinSet<()>) {
    served.count_in_cluster_operators();
    controllers.spawn(Arc::new(Driver { served, reconciler }).run());
}

struct Driver<R: Reconcile> {
    served: Arc<Served<R::Content>>,
    reconciler: R,
}

/// All that is remembered of one resource.
#[derive(Default)]
struct Tracked<M> {
    /// None before the first pass, and once the resource is gone.
    uid: Option<Uid>,
    state: State,
    memo: M,
}

#[derive(Default)]
struct Outcome {
    has_failed: bool,
    is_stalled: bool,
    requeue_at: Option<Instant>,
}

impl<R: Reconcile> Driver<R> {
    /// Returns once a stop is asked for and the passes under way have ended.
    async fn run(self: Arc<Self>) {
        let Served { host, queue, workers, .. } = &*self.served;
        let mut resting: HashMap<Name, Box<Tracked<R::Memo>>> = HashMap::new();
        let mut passes = JoinSet::<(Name, Box<Tracked<R::Memo>>, Outcome)>::new();
        let mut roster = Roster::new(*workers);
        loop {
            let vacancy = roster.vacancy();
            tokio::select! {
                biased;
                () = host.stop.asked() => break,
                Some(Ok((name, tracked, outcome))) = passes.join_next() => {
                    if tracked.uid.is_some() {
                        resting.insert(name.clone(), tracked);
                    }
                    roster.finish(&name);
                    queue.done(name, outcome.requeue_at);
                }
                (name, running) = async {
                    vacancy.await;
                    queue.take(|namespace, lane| roster.admits(namespace, lane)).await
                } => {
                    roster.start(&name);
                    let (driver, mut tracked) = (self.clone(), resting.remove(&name).unwrap_or_default());
                    passes.spawn(async move {
                        let outcome = driver.guarded_pass(&name, &mut tracked).await;
                        if outcome.has_failed {
                            driver.served.queue.metrics.retried();
                        }
                        running.finish(if outcome.has_failed || outcome.is_stalled { "error" } else { "success" });
                        (name, tracked, outcome)
                    });
                }
            }
        }
        passes.join_all().await;
        if let Some(forwarder) = &self.served.forwarder {
            forwarder.flush().await;
        }
    }

    /// A fault of ours in one resource's pass must not take the others down.
    async fn guarded_pass(&self, name: &Name, tracked: &mut Tracked<R::Memo>) -> Outcome {
        let kind = &self.served.resource.kind;
        // `flux logs --kind` goes by this field.
        let flux_kind = (R::Content::NAMING == Naming::Flux).then_some(kind.as_str());
        let span = tracing::error_span!(
            "pass",
            kind,
            controllerKind = flux_kind,
            namespace = name.namespace,
            name = name.name
        );
        let outcome = AssertUnwindSafe(self.pass(name, tracked)).catch_unwind().instrument(span).await;
        outcome.unwrap_or_else(|_| {
            tracing::error!(kind, namespace = name.namespace, name = name.name, "a pass ended in a panic");
            *tracked = Tracked::default();
            let requeue_at = Some((tokio::time::Instant::now() + RETRY_AFTER_PANIC).into_std());
            Outcome { has_failed: true, is_stalled: false, requeue_at }
        })
    }

    async fn pass(&self, name: &Name, tracked: &mut Tracked<R::Memo>) -> Outcome {
        let served = &self.served;
        tokio::select! {
            biased;
            () = served.outlast_outage(name) => {}
            () = served.host.stop.asked() => return Outcome::default(),
        }
        if served.take_divergence(name) {
            // As after a restart, the pass learns all that it needs from the cluster.
            *tracked = Tracked { uid: tracked.uid.take(), ..Tracked::default() };
        }
        let subject = served.subject(name).filter(|subject| !subject.is_deleting || served.has_finalizer(subject));
        let uid = subject.as_ref().map(|subject| Uid::from(subject.uid.as_str()));
        if uid.is_none() || (tracked.uid.is_some() && tracked.uid != uid) {
            self.forget(name, std::mem::take(tracked).memo).await;
        }
        // The watch may take a moment to show that our finalizers are gone.
        let Some(subject) = subject.filter(|_| !tracked.state.is_finalized) else { return Outcome::default() };
        tracked.uid = uid;
        served.add_to_metrics(name, &subject);

        let mut context = Context::new(served.clone(), name.clone(), subject, std::mem::take(&mut tracked.state));
        let began = Instant::now();
        let result = self.reconcile(&mut context, &mut tracked.memo).await;
        served.time_pass(name, began.elapsed());
        let is_stalled = context.latest().is_some_and(|latest| latest.is_stalled() && !latest.is_suspended());
        let Context { mut state, requeue_at, .. } = context;
        if let Err(Failure::Error(message)) = &result {
            tracing::error!("{message}");
        }
        let is_retried = matches!(result, Err(Failure::Error(_) | Failure::Transient));
        state.backoff = is_retried.then(|| Backoff::after(state.backoff));
        let requeue_at = requeue_at.into_iter().chain(state.backoff.map(|backoff| backoff.due)).min();
        if state.is_finalized {
            self.forget(name, std::mem::take(&mut tracked.memo)).await;
        }
        tracked.state = state;
        Outcome { has_failed: result.is_err(), is_stalled, requeue_at }
    }

    async fn reconcile(&self, context: &mut Context<R::Content>, memo: &mut R::Memo) -> Result<(), Failure> {
        // In a version that is no longer served, every object would look absent.
        let caught_up = self.served.host.discovery.catch_up().await;
        caught_up.map_err(|error| Failure::Error(format!("cannot learn which kinds the cluster serves: {error}")))?;
        if !context.subject.is_deleting {
            return self.reconciler.apply(context, memo).await.map(drop);
        }
        if Box::pin(self.reconciler.cleanup(context, memo)).await? == Progress::Done {
            let removed = context.remove_finalizers().await;
            removed.map_err(|error| Failure::Error(format!("cannot remove the finalizer: {error}")))?;
        }
        Ok(())
    }

    async fn forget(&self, name: &Name, memo: R::Memo) {
        self.served.remove_from_metrics(name);
        self.served.count_workloads(name, [], &PodPaths::default()).await;
        Box::pin(self.reconciler.forget(name, memo)).await;
    }
}
