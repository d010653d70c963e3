//! Fetches sources once and for this process alone, with the code that serves them.

use std::sync::{Arc, Mutex};

use opwright_engine::{Host, RunError};
use opwright_source::helm::Package;
use tokio::runtime::Handle;

use super::git_repository::GitRepository;
use super::helm_chart::HelmChart;
use super::helm_repository::HelmRepository;
use super::oci_repository::OciRepository;
use super::spec::{Failure, Spec};
use super::storage::Storage;
use super::work::Work;
use super::{Artifact, GROUP, SourceKind, SourceRef, SourceState, Sources};
use crate::Settings;
use crate::subject::unwatched;

impl Sources {
    /// With a temporary storage, no server, and only the sources that its kinds are told to assume.
    pub fn for_preview(host: &Arc<Host>, settings: &Settings) -> Result<Arc<Self>, RunError> {
        Ok(Arc::new(Self {
            kinds: SourceKind::ALL.iter().map(|kind| unwatched(host, GROUP, kind.name())).collect::<Result<_, _>>()?,
            board: Arc::default(),
            charts: Default::default(),
            trees: Default::default(),
            storage: Storage::open(None).map_err(RunError::FrontEnd)?,
            restored: Mutex::default(),
            steps: Default::default(),
            base_url: String::new(),
            helm_limits: settings.helm_limits,
            tracks_digests: !settings.feature_gates.disable_chart_digest_tracking,
        }))
    }

    /// The artifact that the source would have after its next poll, and that of each source that it is made from.
    pub async fn fetch_now(self: &Arc<Self>, source: &SourceRef) -> Result<Option<Arc<Artifact>>, String> {
        match source.kind {
            SourceKind::GitRepository => self.fetch_as::<GitRepository>(source).await,
            SourceKind::HelmRepository => self.fetch_as::<HelmRepository>(source).await,
            SourceKind::OciRepository => self.fetch_as::<OciRepository>(source).await,
            SourceKind::HelmChart => self.fetch_as::<HelmChart>(source).await,
        }
    }

    /// None for a source that only holds settings.
    async fn fetch_as<S: Spec>(self: &Arc<Self>, source: &SourceRef) -> Result<Option<Arc<Artifact>>, String> {
        let subject = self.kind(source.kind).subject(&source.name).ok_or_else(|| format!("{source} does not exist"))?;
        if let SourceState::Ready(artifact) = self.state(source) {
            return Ok(Some(artifact));
        }
        let failed = |failure: Failure| format!("{source}: {}", failure.message);
        let spec: S = subject.spec().map_err(Failure::invalid).map_err(failed)?;
        spec.common().check().and_then(|()| spec.check(self, &source.name)).map_err(failed)?;
        if spec.is_static() {
            return Ok(None);
        }
        for input in spec.inputs(&source.name.namespace) {
            Box::pin(self.fetch_now(&input)).await?;
        }
        let status = subject.status();
        let work = Work {
            sources: self.clone(),
            runtime: Handle::current(),
            namespace: source.name.namespace.clone(),
            generation: subject.generation,
            current: None,
            pinned: status.get("artifact")["revision"].as_str().filter(|_| subject.is_suspended).map(str::to_owned),
            used: Default::default(),
        };
        let fetched = tokio::task::spawn_blocking(move || spec.fetch(&work)).await;
        let fetched = fetched.map_err(|error| error.to_string())?.map_err(failed)?;
        self.board.post(source, &subject, SourceState::Ready(fetched.artifact.clone()), Some(&fetched));
        Ok(Some(fetched.artifact))
    }

    /// The artifact of a chart that comes from no source.
    pub fn keep_chart(&self, chart: &Package) -> Result<Arc<Artifact>, String> {
        let blob = self.storage.keep(|out| chart.pack(out)).map_err(|error| error.to_string())?;
        Ok(Artifact::new(chart.version.clone(), &chart.name, blob))
    }
}
