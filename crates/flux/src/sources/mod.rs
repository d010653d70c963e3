//! The source kinds, and what their dependents see of them.

mod board;
mod charts;
mod storage;

use std::fmt;
use std::sync::Arc;

use opwright_cluster::{Name, Waker};
use opwright_operator::{Host, RunError};
use tokio::task::JoinSet;

use crate::Settings;
use crate::kind::Kind;
use board::Board;
pub use board::{Following, SourceState};
use charts::Charts;
pub use storage::Artifact;

pub const GROUP: &str = "source.toolkit.fluxcd.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    GitRepository,
    HelmRepository,
    OciRepository,
    HelmChart,
}

impl SourceKind {
    const ALL: [Self; 4] = [Self::GitRepository, Self::HelmRepository, Self::OciRepository, Self::HelmChart];

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::GitRepository => "GitRepository",
            Self::HelmRepository => "HelmRepository",
            Self::OciRepository => "OCIRepository",
            Self::HelmChart => "HelmChart",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub name: Name,
}

impl fmt::Display for SourceRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} '{}'", self.kind.name(), self.name)
    }
}

pub struct Sources {
    /// In the order of [`SourceKind::ALL`].
    kinds: Vec<Arc<Kind>>,
    board: Arc<Board>,
    charts: Charts,
}

impl Sources {
    pub async fn start(
        host: &Arc<Host>,
        _settings: &Settings,
        _controllers: &mut JoinSet<()>,
    ) -> Result<Arc<Self>, RunError> {
        let mut kinds = Vec::new();
        for kind in SourceKind::ALL {
            kinds.push(Kind::watch(host, GROUP, kind.name()).await?);
        }
        Ok(Arc::new(Self { kinds, board: Arc::default(), charts: Charts::default() }))
    }

    pub fn kind(&self, kind: SourceKind) -> &Arc<Kind> {
        &self.kinds[kind as usize]
    }

    /// Calls `waker` whenever the source's state changes, until the result is dropped. Read the state afterwards.
    pub fn follow(&self, source: &SourceRef, waker: Waker) -> Following {
        self.board.follow(source, waker)
    }

    pub fn state(&self, source: &SourceRef) -> SourceState {
        match self.kind(source.kind).subject(&source.name) {
            Some(subject) if !subject.is_deleting => self.board.state(source, &subject),
            _ => SourceState::Absent,
        }
    }
}
