//! Where each source's pass posts its outcome, and dependents hear of it without waiting for the API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opwright_cluster::{Waker, lock};

use super::{Artifact, SourceRef};
use crate::subject::Subject;

#[derive(Clone, Debug, PartialEq)]
pub enum SourceState {
    Absent,
    /// No pass has ended for this generation yet, as just after a restart. There is nothing to report.
    Pending,
    NotReady {
        reason: &'static str,
        message: String,
    },
    Ready(Arc<Artifact>),
}

#[derive(Default)]
pub(super) struct Board {
    notices: Mutex<HashMap<SourceRef, Notice>>,
    followers: Mutex<HashMap<SourceRef, Vec<Waker>>>,
}

#[derive(PartialEq)]
struct Notice {
    uid: String,
    generation: i64,
    state: SourceState,
}

impl Board {
    pub fn state(&self, source: &SourceRef, subject: &Subject) -> SourceState {
        let notices = lock(&self.notices);
        let is_current = |notice: &&Notice| notice.uid == subject.uid && notice.generation == subject.generation;
        notices.get(source).filter(is_current).map_or(SourceState::Pending, |notice| notice.state.clone())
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
