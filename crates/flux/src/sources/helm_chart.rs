//! HelmChart: a chart from a Helm repository, or one packaged from a commit.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::thread;

use opwright_chart::limits::MAX_FILE_BYTES;
use opwright_chart::{Files, RENDER_STACK_BYTES};
use opwright_cluster::{Name, lock};
use opwright_source::helm::{Offer, Package, Repository, Supplier, with_metadata};
use opwright_source::{Error, Fault, Tree, clean_path};
use serde::Deserialize;
use serde_json::json;

use super::helm_repository::HelmRepository;
use super::spec::{BUILD_FAILED, Common, FETCH_FAILED, Failure, Fetched, Spec, naming_links};
use super::storage::{Blob, Storage};
use super::verify::{Verify, not_verified};
use super::work::{Work, digest_of_inputs};
use super::{Artifact, SourceKind, SourceRef, Sources};

const SOURCE_REVISION: &str = "observedSourceArtifactRevision";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HelmChart {
    source_ref: Origin,
    chart: String,
    version: String,
    reconcile_strategy: String,
    values_files: Vec<String>,
    /// From the beta versions. It comes before the others.
    values_file: String,
    ignore_missing_values_files: bool,
    verify: Option<Verify>,
    #[serde(flatten)]
    common: Common,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Origin {
    kind: String,
    name: String,
}

/// A chart in storage.
#[derive(Clone)]
struct Built {
    name: String,
    version: String,
    blob: Arc<Blob>,
    is_packaged: bool,
    values_files: Vec<String>,
    broken_links: BTreeSet<String>,
}

impl Spec for HelmChart {
    const KIND: SourceKind = SourceKind::HelmChart;

    fn common(&self) -> &Common {
        &self.common
    }

    fn inputs(&self, namespace: &str) -> Vec<SourceRef> {
        let name = Name::new(namespace, &self.source_ref.name);
        SourceKind::named(&self.source_ref.kind).map(|kind| SourceRef { kind, name }).into_iter().collect()
    }

    fn check(&self, _: &Sources, _: &Name) -> Result<(), Failure> {
        match self.source_ref.kind.as_str() {
            "HelmRepository" => self.verify.as_ref().map_or(Ok(()), Verify::check),
            "GitRepository" if self.verify.is_some() => Err(not_in_registry()),
            "GitRepository" => Ok(()),
            other => Err(Failure::unsupported(&format!("spec.sourceRef.kind: {other}"))),
        }
    }

    fn fetch(&self, work: &Work) -> Result<Fetched, Failure> {
        let source = work.source(SourceKind::named(&self.source_ref.kind).unwrap_or(Self::KIND), &self.source_ref.name);
        let subject = work.sources.subject(&source).filter(|subject| !subject.is_deleting);
        let subject = subject
            .ok_or_else(|| Failure::new(FETCH_FAILED, "SourceUnavailable", format_args!("{source} does not exist")))?;
        let artifact =
            || work.artifact_of(&source).map_err(|cause| Failure::new(FETCH_FAILED, "NoSourceArtifact", cause));
        if source.kind == SourceKind::GitRepository {
            return self.package_commit(&*artifact()?, work);
        }
        let repository: HelmRepository = subject.spec().map_err(Failure::invalid)?;
        if self.verify.is_some() && !repository.is_static() {
            return Err(not_in_registry());
        }
        let index = (!repository.is_static()).then(artifact).transpose()?;
        self.find_and_pull(
            &repository.open(&self.chart, work)?,
            (&subject.uid, subject.generation),
            index.as_deref(),
            work,
        )
    }
}

impl HelmChart {
    /// As in Flux, `values.yaml` alone stands for the chart's own values, even where paths start at a commit's root.
    fn values_files(&self) -> Vec<&String> {
        let files =
            Vec::from_iter([&self.values_file].into_iter().filter(|file| !file.is_empty()).chain(&self.values_files));
        match files[..] {
            [file] if !file.starts_with('/') && clean_path(file).is_some_and(|path| path == "values.yaml") => {
                Vec::new()
            }
            _ => files,
        }
    }

    /// `edition` changes with the HelmRepository's spec. As in Flux, a version that is stored is not asked for again.
    fn find_and_pull(
        &self,
        repository: &Repository,
        edition: (&str, i64),
        index: Option<&Artifact>,
        work: &Work,
    ) -> Result<Fetched, Failure> {
        let range = work.pinned.as_ref().filter(|_| self.values_files().is_empty()).unwrap_or(&self.version);
        let Some(index) = index else {
            let tag = repository.choose_tag(&self.chart, range).map_err(not_in_reach)?;
            let trust = self.verify.as_ref().map(|verify| verify.trust(work)).transpose()?;
            let origin = digest_of_inputs((edition, &tag, &trust));
            if let Some(stored) = work.stored(&origin) {
                return Ok(stored);
            }
            let offer = repository.find_in_registry(&self.chart, &tag).map_err(not_in_reach)?;
            trust.iter().try_for_each(|trust| repository.verify(&offer, trust)).map_err(not_verified)?;
            let mut fetched = self.pull(repository, &offer, work)?.fetched(self, origin, None);
            fetched.details.is_verified = trust.is_some();
            return Ok(fetched);
        };
        let offer = work.once(("offer", repository.digest(), &index.digest, &self.chart, range), || {
            repository.find_in_index(&index.blob.open()?, &self.chart, range)
        });
        let offer = offer.map_err(not_pulled)?;
        let origin = digest_of_inputs((edition, &offer.version, offer.digest()));
        match work.stored(&origin) {
            Some(stored) => Ok(stored.observing(SOURCE_REVISION, json!(index.revision))),
            None => Ok(self.pull(repository, &offer, work)?.fetched(self, origin, Some(&index.revision))),
        }
    }

    fn pull(&self, repository: &Repository, offer: &Offer, work: &Work) -> Result<Built, Failure> {
        let storage = &work.sources.storage;
        let pulled = work.once(("chart", repository.digest(), offer), || {
            let archive = repository.download(offer)?;
            let identify = || Package::unpack(&self.chart, &archive).map(|package| (package.name, package.version));
            let (name, version) = in_turn(identify)??;
            let blob = storage.keep(|out| Ok(out.write_all(&archive)?))?;
            Ok(Built {
                name,
                version,
                blob,
                is_packaged: false,
                values_files: Vec::new(),
                broken_links: BTreeSet::new(),
            })
        });
        let pulled = pulled.map_err(not_pulled)?;
        if self.values_files().is_empty() {
            return Ok(pulled);
        }
        let version = with_metadata(&pulled.version, &work.generation.to_string());
        let merge = || {
            let archive = std::fs::read(pulled.blob.path()).map_err(|error| not_packaged(error.into()))?;
            let package = Package::unpack(&self.chart, &archive).map_err(not_packaged)?;
            let values =
                self.read_values(|path| Ok(clean_path(path).and_then(|path| package.file(&path)).map(Vec::from)))?;
            store(package, &version, &values, storage)
        };
        work.once(
            ("values", &pulled.blob.digest, &version, self.values_files(), self.ignore_missing_values_files),
            || in_turn(merge).map_err(not_packaged)?,
        )
    }

    fn package_commit(&self, commit: &Artifact, work: &Work) -> Result<Fetched, Failure> {
        let tree = LazyCell::new(|| commit.unpack(&work.sources.storage.folder));
        let open = |broken_links: &mut BTreeSet<String>| {
            let tree = (*tree).as_ref().map_err(|error| not_packaged(error.clone()))?;
            let package = tree.chart(&self.chart, broken_links).and_then(|files| Package::new(&self.chart, files));
            Ok((
                tree,
                package.map_err(|error| {
                    if error.fault == Fault::Reference { bad_reference(error) } else { not_packaged(error) }
                })?,
            ))
        };
        let content = (&commit.digest, &commit.links);
        let (name, mut version, is_whole) = work.once(("description", content, &self.chart), || {
            open(&mut BTreeSet::new())
                .map(|(_, package)| (package.name.clone(), package.version.clone(), package.is_whole()))
        })?;
        let short_id = commit.revision.rsplit(':').next().and_then(|id| id.get(..12)).map(str::to_owned);
        let generation = (!self.values_files().is_empty()).then(|| work.generation.to_string());
        let metadata: Vec<_> =
            short_id.filter(|_| self.reconcile_strategy == "Revision").into_iter().chain(generation).collect();
        if !metadata.is_empty() {
            version = with_metadata(&version, &metadata.join("."));
        }
        // A commit that leaves the version alone leaves the chart alone.
        let origin = digest_of_inputs((&name, &version));
        if let Some(stored) = work.stored(&origin) {
            return Ok(stored.observing(SOURCE_REVISION, json!(commit.revision)));
        }

        // Dependencies are fetched with the credentials of the namespace.
        let (values, namespace) =
            ((self.values_files(), self.ignore_missing_values_files), (!is_whole).then_some(&work.namespace));
        let built = work.once(("package", content, &self.chart, &version, values, namespace), || {
            let mut broken_links = BTreeSet::new();
            let (tree, mut package) = open(&mut broken_links)?;
            let completed = package.complete(&mut Dependencies { tree, work, broken_links: &mut broken_links });
            completed.map_err(|error| Failure::of(BUILD_FAILED, "DependencyBuildError", error))?;
            let values = self.read_values(|path| tree.read(path, MAX_FILE_BYTES as u64))?;
            store(package, &version, &values, &work.sources.storage).map(|built| Built { broken_links, ..built })
        })?;
        Ok(built.fetched(self, origin, Some(&commit.revision)))
    }

    fn read_values(&self, read: impl Fn(&str) -> Result<Option<Vec<u8>>, Error>) -> Result<Files, Failure> {
        let mut found = Files::new();
        for path in self.values_files() {
            match read(path).map_err(bad_values)? {
                Some(content) => found.push((path.clone(), content)),
                None if self.ignore_missing_values_files => {}
                None => {
                    return Err(bad_values(Fault::Reference.because(format_args!("there is no values file {path:?}"))));
                }
            }
        }
        Ok(found)
    }
}

/// Any number of downloads may end at once, and an unpacked chart is many times the size of its archive. So one is
/// unpacked at a time, on a thread whose end gives its memory back.
fn in_turn<T: Send>(unpack: impl FnOnce() -> T + Send) -> Result<T, Error> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    thread::scope(|scope| {
        let running = thread::Builder::new().stack_size(RENDER_STACK_BYTES).spawn_scoped(scope, unpack)?;
        Ok(running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn store(mut package: Package, version: &str, values: &Files, storage: &Storage) -> Result<Built, Failure> {
    if !values.is_empty() {
        package.set_values(values).map_err(bad_values)?;
    }
    if package.version != version {
        package.set_version(version).map_err(not_packaged)?;
    }
    let blob = storage.keep(|out| package.pack(out)).map_err(not_packaged)?;
    let values_files = values.iter().map(|(path, _)| path.clone()).collect();
    Ok(Built {
        name: package.name,
        version: package.version,
        blob,
        is_packaged: true,
        values_files,
        broken_links: BTreeSet::new(),
    })
}

fn not_in_registry() -> Failure {
    Failure::invalid("spec.verify needs a HelmRepository of the type oci")
}

fn not_pulled(error: Error) -> Failure {
    match error.fault {
        Fault::Reference => bad_reference(error),
        _ => not_in_reach(error),
    }
}

/// Unlike a new index, a push to a registry wakes nobody. So what a registry lacks is asked for again.
fn not_in_reach(error: Error) -> Failure {
    Failure::of_fetch("ChartPullError")(error)
}

fn bad_reference(error: Error) -> Failure {
    Failure::new(FETCH_FAILED, "InvalidChartReference", error).stalling()
}

fn bad_values(error: Error) -> Failure {
    Failure::new(BUILD_FAILED, "ValuesFilesError", error).stalling()
}

fn not_packaged(error: Error) -> Failure {
    Failure::new(BUILD_FAILED, "ChartPackageError", error)
}

impl Built {
    fn fetched(self, spec: &HelmChart, origin: String, source_revision: Option<&str>) -> Fetched {
        let Self { name, version, blob, is_packaged, values_files, broken_links } = self;
        let (reason, verb) =
            if is_packaged { ("ChartPackageSucceeded", "packaged") } else { ("ChartPullSucceeded", "pulled") };
        let mut message = format!("{verb} '{name}' chart with version '{version}'");
        if !values_files.is_empty() {
            message += &format!(" and merged values files [{}]", values_files.join(" "));
        }
        message += &naming_links("broken links", broken_links.iter().map(String::as_str));
        // They are the spec's, unless some may be missing.
        let is_listed = spec.ignore_missing_values_files && !values_files.is_empty();
        let observed = vec![
            ("observedChartName", json!(name)),
            ("observedValuesFiles", json!(is_listed.then_some(values_files))),
            (SOURCE_REVISION, json!(source_revision)),
        ];
        let file_name = format!("{name}-{version}.tgz");
        let mut fetched = Fetched::new(Artifact::new(version, &file_name, blob), origin, observed);
        (fetched.details.reason, fetched.details.message) = (reason.to_owned(), message);
        fetched
    }
}

struct Dependencies<'a> {
    tree: &'a Tree,
    work: &'a Work,
    broken_links: &'a mut BTreeSet<String>,
}

impl Supplier for Dependencies<'_> {
    fn local(&mut self, path: &str) -> Result<Files, Error> {
        self.tree.chart(path, self.broken_links)
    }

    /// As in Flux, a HelmRepository of the namespace with the same URL lends its settings.
    fn remote(&mut self, url: &str, chart: &str, range: &str) -> Result<Vec<u8>, Error> {
        if !url.contains("://") {
            return Err(Fault::Reference.because("its repository must be given as a URL"));
        }
        let subjects = self.work.sources.subjects_in(SourceKind::HelmRepository, &self.work.namespace);
        let mut described = subjects.iter().filter_map(|subject| subject.spec::<HelmRepository>().ok());
        let described = described.find(|known| known.url.trim_end_matches('/') == url.trim_end_matches('/'));
        let repository = described.unwrap_or_else(|| HelmRepository::public(url)).open(chart, self.work);
        repository.map_err(|failure| Fault::Login.because(failure.message))?.pull(
            chart,
            range,
            &self.work.sources.storage.folder,
        )
    }
}
