//! Runs a reconciler over a queue, on a bounded number of workers.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use opwright_cluster::Name;
use tokio::task::JoinSet;

use crate::{Queue, Stop};

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(30);

pub trait Reconciler: Send + Sync + 'static {
    /// What is kept for one resource from pass to pass.
    type Memo: Default + Send + 'static;

    fn reconcile(&self, name: &Name, memo: &mut Self::Memo) -> impl Future<Output = Outcome> + Send;
}

/// How a pass ended, and when the next is due if nothing asks for it sooner.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Succeeded(Option<Instant>),
    Failed(Option<Instant>),
    /// The resource no longer exists, or is no longer ours.
    Gone,
}

pub struct Controller<R> {
    pub reconciler: Arc<R>,
    pub queue: Arc<Queue>,
    pub workers: usize,
}

impl<R: Reconciler> Controller<R> {
    /// Returns once `stop` is asked for and the passes under way have ended.
    pub async fn run(self, stop: Stop) {
        let mut memos: HashMap<Name, Box<R::Memo>> = HashMap::new();
        let mut passes = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.asked() => break,
                Some(Ok((name, memo, outcome))) = passes.join_next() => {
                    if let Outcome::Succeeded(again) | Outcome::Failed(again) = outcome {
                        memos.insert(Name::clone(&name), memo);
                        self.queue.done(name, again);
                    } else {
                        self.queue.done(name, None);
                    }
                }
                (name, running) = self.queue.take(), if passes.len() < self.workers => {
                    let (reconciler, queue) = (self.reconciler.clone(), self.queue.clone());
                    let mut memo = memos.remove(&name).unwrap_or_default();
                    passes.spawn(async move {
                        let outcome = pass(&*reconciler, &name, &mut memo).await;
                        let has_failed = matches!(outcome, Outcome::Failed(_));
                        if has_failed {
                            queue.metrics.retried();
                        }
                        running.finish(if has_failed { "error" } else { "success" });
                        (name, memo, outcome)
                    });
                }
            }
        }
        passes.join_all().await;
    }
}

/// A fault of ours in one resource's pass must not take the others down.
async fn pass<R: Reconciler>(reconciler: &R, name: &Name, memo: &mut R::Memo) -> Outcome {
    let outcome = AssertUnwindSafe(reconciler.reconcile(name, memo)).catch_unwind().await;
    outcome.unwrap_or_else(|_| {
        tracing::error!(namespace = name.namespace, name = name.name, "a pass ended in a panic");
        *memo = R::Memo::default();
        Outcome::Failed(Some(Instant::now() + RETRY_AFTER_PANIC))
    })
}
