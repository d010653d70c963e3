//! Where each source's pass posts its outcome, and dependents hear of it without waiting for the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opwright_cluster::{Waker, lock};

use super::spec::Fetched;
use super::{Artifact, SourceRef};
use crate::subject::Subject;

/// For those who have just read its URL.
const SUPERSEDED_STAYS: Duration = Duration::from_secs(60);
const ORIGIN_REVISION: &str = "org.opencontainers.image.revision";

#[derive(Clone, Debug, PartialEq)]
pub enum SourceState {
    Absent,
    /// No pass has ended for this generation yet, as just after a restart. There is nothing to report.
    Pending,
    NotReady {
        reason: &'static str,
        message: String,
        /// Its spec has had an artifact, which a restart has lost and which cannot be fetched for now.
        is_lost: bool,
    },
    /// Also while fetches fail, if the artifact is of the present spec.
    Ready(Arc<Artifact>),
}

#[derive(Default)]
pub(super) struct Board {
    notices: Mutex<HashMap<SourceRef, Notice>>,
    followers: Mutex<HashMap<SourceRef, Vec<Waker>>>,
}

struct Notice {
    uid: String,
    generation: i64,
    state: SourceState,
    /// The last good one, which stays when a fetch fails.
    artifact: Option<Arc<Artifact>>,
    origin_revision: Option<String>,
    /// The one before, and when it goes.
    superseded: Option<(Arc<Artifact>, Instant)>,
}

impl Board {
    pub fn state(&self, source: &SourceRef, subject: &Subject) -> SourceState {
        let notices = lock(&self.notices);
        let is_current = |notice: &&Notice| notice.uid == subject.uid && notice.generation == subject.generation;
        notices.get(source).filter(is_current).map_or(SourceState::Pending, |notice| notice.state.clone())
    }

    pub fn artifact(&self, source: &SourceRef) -> Option<Arc<Artifact>> {
        lock(&self.notices).get(source)?.artifact.clone()
    }

    pub fn origin_revision(&self, source: &SourceRef) -> Option<String> {
        lock(&self.notices).get(source)?.origin_revision.clone()
    }

    pub fn superseded(&self, source: &SourceRef) -> Option<Arc<Artifact>> {
        lock(&self.notices).get(source)?.superseded.as_ref().map(|(artifact, _)| artifact.clone())
    }

    /// Returns when to post again, so that a superseded artifact goes.
    pub fn post(
        &self,
        source: &SourceRef,
        subject: &Subject,
        state: SourceState,
        fetched: Option<&Fetched>,
    ) -> Option<Instant> {
        let artifact = fetched.map(|fetched| fetched.artifact.clone());
        let origin_revision = fetched.and_then(|fetched| fetched.details.metadata.get(ORIGIN_REVISION).cloned());
        let mut notices = lock(&self.notices);
        let before = notices.remove(source).filter(|before| before.uid == subject.uid);
        let is_news = before.as_ref().is_none_or(|before| {
            (before.generation, &before.state, &before.artifact) != (subject.generation, &state, &artifact)
        });
        let superseded = before.and_then(|before| match before.artifact {
            Some(old) if Some(&old) != artifact.as_ref() => Some((old, Instant::now() + SUPERSEDED_STAYS)),
            _ => before.superseded.filter(|(_, end)| Instant::now() < *end),
        });
        let end = superseded.as_ref().map(|(_, end)| *end);
        let (uid, generation) = (subject.uid.clone(), subject.generation);
        notices.insert(source.clone(), Notice { uid, generation, state, artifact, origin_revision, superseded });
        drop(notices);
        if is_news {
            self.wake(source);
        }
        end
    }

    pub fn withdraw(&self, source: &SourceRef) {
        lock(&self.notices).remove(source);
        self.wake(source);
    }

    fn wake(&self, source: &SourceRef) {
        let wakers = lock(&self.followers).get(source).cloned().unwrap_or_default();
        wakers.iter().for_each(|wake| wake());
    }

    pub fn follow(self: &Arc<Self>, source: &SourceRef, waker: Waker) -> Following {
        lock(&self.followers).entry(source.clone()).or_insert_with(|| Vec::with_capacity(1)).push(waker.clone());
        Following { board: self.clone(), source: source.clone(), waker }
    }
}

pub struct Following {
    board: Arc<Board>,
    pub source: SourceRef,
    waker: Waker,
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut followers = lock(&self.board.followers);
        let Some(wakers) = followers.get_mut(&self.source) else { return };
        if let Some(position) = wakers.iter().position(|waker| Arc::ptr_eq(waker, &self.waker)) {
            wakers.swap_remove(position);
        }
        if wakers.is_empty() {
            followers.remove(&self.source);
        }
    }
}
