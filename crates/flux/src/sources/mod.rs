//! The source kinds, and what their dependents see of them.

mod access;
mod board;
mod charts;
mod controller;
mod credentials;
pub mod generator;
mod git_repository;
mod github;
mod helm_chart;
mod helm_repository;
mod oci_repository;
mod preview;
mod records;
mod report;
mod server;
mod spec;
mod storage;
mod trees;
mod verify;
mod work;
mod working_tree;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use opwright_cluster::{Name, Waker, lock};
use opwright_engine::{Host, RunError};
use opwright_manifest::ObjectId;
use opwright_source::limits::HelmLimits;
use serde_json::Value as Json;
use tokio::task::JoinSet;

use crate::objects::Objects;
use crate::subject::{Kind, Subject, watch};
use crate::{Settings, WorkingTree};
use board::Board;
pub use board::{Following, SourceState};
use charts::Charts;
pub use charts::{ChartError, outline};
use controller::control;
use records::Restored;
pub use storage::Artifact;
use storage::Storage;
use work::Steps;

pub const GROUP: &str = "source.toolkit.fluxcd.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    GitRepository,
    HelmRepository,
    OciRepository,
    HelmChart,
    /// It is not watched, and exists only where a [`generator`] has made it.
    ExternalArtifact,
}

impl SourceKind {
    pub const ALL: [Self; 4] = [Self::GitRepository, Self::HelmRepository, Self::OciRepository, Self::HelmChart];

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == kind)
    }

    /// The kind that a Kustomization or HelmRelease names, if it can be used.
    pub fn of_reference(kind: &str, settings: &Settings) -> Option<Self> {
        let is_generated = kind == Self::ExternalArtifact.name() && settings.working_tree.is_some();
        Self::named(kind).or(is_generated.then_some(Self::ExternalArtifact))
    }

    /// None for an object that is no source of ours.
    pub fn of(object: &Json) -> Option<Self> {
        let id = ObjectId::of(object);
        Self::named(&id.kind).filter(|_| id.group == GROUP)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::GitRepository => "GitRepository",
            Self::HelmRepository => "HelmRepository",
            Self::OciRepository => "OCIRepository",
            Self::HelmChart => "HelmChart",
            Self::ExternalArtifact => "ExternalArtifact",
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
    /// In the order of [`SourceKind::ALL`]. A preview has none, but the sources that it is told to assume.
    kinds: Vec<Arc<Kind>>,
    assumed: Mutex<HashMap<SourceRef, Arc<Subject>>>,
    generators: generator::Generators,
    pub objects: Objects,
    working_tree: Option<WorkingTree>,
    board: Arc<Board>,
    charts: Charts,
    trees: trees::Trees,
    storage: Storage,
    restored: Mutex<HashMap<SourceRef, Restored>>,
    steps: Steps,
    /// Of the artifact server, as others reach it.
    base_url: String,
    helm_limits: HelmLimits,
    /// Whether the digest of an OCIRepository's manifest joins its chart's version.
    tracks_digests: bool,
}

impl Sources {
    pub async fn start(
        host: &Arc<Host>,
        settings: &Settings,
        controllers: &mut JoinSet<()>,
    ) -> Result<Arc<Self>, RunError> {
        let mut kinds = Vec::new();
        for kind in SourceKind::ALL {
            kinds.push(watch(host, settings, (GROUP, kind.name()), crate::events::metadata::of_source).await?);
        }
        let board = Arc::<Board>::default();
        let sources = Arc::new(Self {
            kinds,
            assumed: Mutex::default(),
            generators: Default::default(),
            objects: Objects::new(Some(host.client.clone())),
            working_tree: settings.working_tree.clone(),
            charts: Charts::default(),
            trees: trees::Trees::default(),
            storage: Storage::open(settings.storage_path.as_deref()).map_err(RunError::FrontEnd)?,
            restored: Mutex::default(),
            steps: Steps::default(),
            base_url: server::start(board.clone(), settings).await?,
            helm_limits: settings.helm_limits,
            tracks_digests: !settings.feature_gates.disable_chart_digest_tracking,
            board,
        });
        let restoring = sources.clone();
        let restored = tokio::task::spawn_blocking(move || restoring.restore()).await;
        *lock(&sources.restored) = restored.map_err(|error| RunError::FrontEnd(error.to_string()))?;
        control::<git_repository::GitRepository>(&sources, controllers);
        control::<helm_repository::HelmRepository>(&sources, controllers);
        control::<oci_repository::OciRepository>(&sources, controllers);
        control::<helm_chart::HelmChart>(&sources, controllers);
        Ok(sources)
    }

    /// Not for a preview.
    pub fn kind(&self, kind: SourceKind) -> &Arc<Kind> {
        &self.kinds[kind as usize]
    }

    pub fn subject(&self, source: &SourceRef) -> Option<Arc<Subject>> {
        match self.kinds.get(source.kind as usize) {
            Some(kind) => kind.subject(&source.name),
            None => lock(&self.assumed).get(source).cloned(),
        }
    }

    /// In the order of their names.
    fn subjects_in(&self, kind: SourceKind, namespace: &str) -> Vec<Arc<Subject>> {
        if let Some(kind) = self.kinds.get(kind as usize) {
            return kind.subjects_in(namespace);
        }
        let assumed = lock(&self.assumed);
        let mut found =
            Vec::from_iter(assumed.iter().filter(|(it, _)| it.kind == kind && it.name.namespace == namespace));
        found.sort_by_key(|(source, _)| &source.name);
        found.into_iter().map(|(_, subject)| subject.clone()).collect()
    }

    /// Calls `waker` whenever the source's state changes, until the result is dropped. Read the state afterwards.
    pub fn follow(&self, source: &SourceRef, waker: Waker) -> Following {
        self.board.follow(source, waker)
    }

    /// The revision of the repository that the source's OCI artifact was made from, if it names one.
    pub fn origin_revision(&self, source: &SourceRef) -> Option<String> {
        self.board.origin_revision(source)
    }

    pub fn state(&self, source: &SourceRef) -> SourceState {
        match self.subject(source) {
            Some(subject) if !subject.is_deleting => self.board.state(source, &subject),
            _ => SourceState::Absent,
        }
    }
}
