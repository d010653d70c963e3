//! Fetches sources once and for this process alone, with the code that serves them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use opwright_cluster::{Client, Detail, Error, Name, Query, Resource, lock};
use opwright_engine::Host;
use opwright_source::helm::Package;
use serde_json::Value as Json;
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
use crate::objects::Objects;
use crate::subject::{Content, Subject};

impl Sources {
    /// With a temporary storage, no server, and only the sources that it is told to assume.
    pub fn for_preview(client: Option<Client>, settings: &Settings) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            kinds: Vec::new(),
            assumed: Mutex::default(),
            generators: Default::default(),
            objects: Objects::new(client),
            working_tree: settings.working_tree.clone(),
            board: Arc::default(),
            charts: Default::default(),
            trees: Default::default(),
            storage: Storage::open(None)?,
            restored: Mutex::default(),
            steps: Default::default(),
            base_url: String::new(),
            helm_limits: settings.helm_limits,
            tracks_digests: !settings.feature_gates.disable_chart_digest_tracking,
        }))
    }

    /// Takes this for a source's present state.
    pub fn assume(&self, kind: SourceKind, object: &Json) {
        let (source, subject) = (SourceRef { kind, name: Name::of(object) }, Subject::new(object, Content::of(object)));
        let spec = subject.spec::<Json>();
        let before = lock(&self.assumed).insert(source.clone(), Arc::new(subject));
        if before.is_some_and(|before| before.spec() != spec) {
            self.board.withdraw(&source);
        }
    }

    /// Assumes the cluster's sources. An empty namespace stands for all.
    pub async fn assume_listed(&self, host: &Host, namespace: &str) -> Result<(), Error> {
        for kind in SourceKind::ALL {
            let Some(resource) = host.discovery.catalog().preferred(GROUP, kind.name()).cloned() else { continue };
            let query =
                Query { resource, namespace: namespace.to_owned(), labels: String::new(), detail: Detail::Full };
            host.client.list_each(&query, usize::MAX, |object| self.assume(kind, &object)).await?;
        }
        Ok(())
    }

    /// Whether the working tree stands in for the source.
    pub fn is_working_tree(&self, source: &SourceRef) -> bool {
        match source.kind {
            SourceKind::GitRepository => {
                self.spec_of::<GitRepository>(source).is_some_and(|it| self.is_own(&it, source))
            }
            SourceKind::OciRepository => {
                self.spec_of::<OciRepository>(source).is_some_and(|it| self.is_own(&it, source))
            }
            SourceKind::HelmRepository | SourceKind::HelmChart | SourceKind::ExternalArtifact => false,
        }
    }

    /// The first that needs a server, of the source and those that it is made from.
    pub fn remote_behind(&self, source: &SourceRef) -> Option<SourceRef> {
        let is_remote = |it: &SourceRef| {
            !matches!(it.kind, SourceKind::HelmChart | SourceKind::ExternalArtifact) && !self.is_working_tree(it)
        };
        self.with_inputs(source).into_iter().filter(|it| self.subject(it).is_some()).find(is_remote)
    }

    /// Whether the source and those that it is made from are known, and if asked, their logins are written too.
    pub fn can_fetch(&self, source: &SourceRef, with_logins: bool) -> bool {
        let has_login = |source: &SourceRef, spec: Json| {
            spec["secretRef"]["name"].as_str().is_none_or(|name| {
                let id = Resource::built_in("v1", "Secret", true).id(&Name::new(&source.name.namespace, name));
                self.objects.written(&id).is_some()
            })
        };
        self.with_inputs(source).iter().all(|source| {
            if source.kind == SourceKind::ExternalArtifact {
                return self.inputs_of_generated(&source.name).is_some();
            }
            let spec = self.spec_of(source);
            spec.is_some_and(|spec| !with_logins || self.is_working_tree(source) || has_login(source, spec))
        })
    }

    fn spec_of<S: serde::de::DeserializeOwned>(&self, source: &SourceRef) -> Option<S> {
        self.subject(source)?.spec().ok()
    }

    fn with_inputs(&self, source: &SourceRef) -> Vec<SourceRef> {
        let (mut all, mut met, mut done) = (vec![source.clone()], HashSet::from([source.clone()]), 0);
        while let Some(next) = all.get(done) {
            let namespace = &next.name.namespace;
            let inputs = match next.kind {
                SourceKind::GitRepository => self.spec_of::<GitRepository>(next).map(|spec| spec.inputs(namespace)),
                SourceKind::HelmChart => self.spec_of::<HelmChart>(next).map(|spec| spec.inputs(namespace)),
                SourceKind::ExternalArtifact => self.inputs_of_generated(&next.name),
                SourceKind::HelmRepository | SourceKind::OciRepository => None,
            };
            all.extend(inputs.into_iter().flatten().filter(|input| met.insert(input.clone())));
            done += 1;
        }
        all
    }

    /// The artifact that the source would have after its next poll, and that of each source that it is made from.
    pub async fn fetch_now(self: &Arc<Self>, source: &SourceRef) -> Result<Option<Arc<Artifact>>, String> {
        match source.kind {
            SourceKind::GitRepository => self.fetch_as::<GitRepository>(source).await,
            SourceKind::HelmRepository => self.fetch_as::<HelmRepository>(source).await,
            SourceKind::OciRepository => self.fetch_as::<OciRepository>(source).await,
            SourceKind::HelmChart => self.fetch_as::<HelmChart>(source).await,
            SourceKind::ExternalArtifact => self.fetch_generated(source).await.map(Some),
        }
    }

    /// None for a source that only holds settings.
    async fn fetch_as<S: Spec>(self: &Arc<Self>, source: &SourceRef) -> Result<Option<Arc<Artifact>>, String> {
        let subject = self.subject(source).ok_or_else(|| format!("{source} does not exist"))?;
        match self.state(source) {
            SourceState::Ready(artifact) => return Ok(Some(artifact)),
            SourceState::NotReady { message, .. } => return Err(format!("{source}: {message}")),
            SourceState::Absent | SourceState::Pending => {}
        }
        let failed = |failure: Failure| format!("{source}: {}", failure.message);
        let spec: S = self.spec_for(&subject, source).map_err(Failure::invalid).map_err(failed)?;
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
        let own = source.clone();
        let fetched = tokio::task::spawn_blocking(move || work.fetch(&spec, &own)).await;
        let fetched = fetched.map_err(|error| error.to_string())?.map_err(|failure| {
            // A server that does not answer is waited for once, however many use the source.
            let state =
                SourceState::NotReady { reason: failure.reason, message: failure.message.clone(), is_lost: false };
            self.board.post(source, &subject, state, None);
            failed(failure)
        })?;
        self.board.post(source, &subject, SourceState::Ready(fetched.artifact.clone()), Some(&fetched));
        Ok(Some(fetched.artifact))
    }

    /// The artifact of a chart that comes from no source.
    pub fn keep_chart(&self, chart: &Package) -> Result<Arc<Artifact>, String> {
        let blob = self.storage.keep(|out| chart.pack(out)).map_err(|error| error.to_string())?;
        Ok(Artifact::new(chart.version.clone(), &chart.name, blob))
    }
}
