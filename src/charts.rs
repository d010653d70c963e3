//! Charts that are not on disk, or lack dependencies, for `template`, `init` and `dev`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use opwright_chart::{Chart, Files, Shipped};
use opwright_source::helm::{Package, Supplier, UserRepositories};
use opwright_source::{Access, Login};
use tempfile::NamedTempFile;

use crate::output;

// Helm's flags for reaching a repository. A doc comment here would replace the command's own in its help.
#[derive(clap::Args, Default)]
pub struct RepositoryArgs {
    /// The user for the chart's repository [default: what Helm or Docker has stored]
    #[arg(long, value_name = "NAME", requires = "password")]
    username: Option<String>,
    /// The password for the chart's repository
    #[arg(long, value_name = "TEXT", requires = "username")]
    password: Option<String>,
    /// Send them to other hosts that the index names too
    #[arg(long)]
    pass_credentials: bool,
    /// Trust the certificates in this file too
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Show this certificate to the repository
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The key for --cert-file
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// Talk to registries without TLS; one on loopback needs no flag
    #[arg(long)]
    plain_http: bool,
}

/// As in Helm, what exists on disk comes before a repository of the same name.
pub fn is_remote(chart: &Path, repository: Option<&str>) -> bool {
    repository.is_some() || (!chart.exists() && UserRepositories::is_remote(&chart.to_string_lossy()))
}

impl RepositoryArgs {
    fn repositories(&self) -> Result<UserRepositories> {
        let read = |file: &Option<PathBuf>| {
            let read =
                |file: &Path| fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
            file.as_deref().map_or(Ok(String::new()), |file| read(file).map(|text| text + "\n"))
        };
        let access = Access {
            login: self
                .username
                .clone()
                .zip(self.password.clone())
                .map(|(user, password)| Login::Password { user, password }),
            authorities: read(&self.ca_file)?,
            identity: read(&self.cert_file)? + &read(&self.key_file)?,
            plain_http: self.plain_http,
            ..Access::default()
        };
        Ok(UserRepositories { access, passes_credentials: self.pass_credentials })
    }

    /// `range` is a version or a range of them; empty for the highest release.
    pub fn pull(&self, chart: &Path, repository: Option<&str>, range: &str) -> Result<Package> {
        let chart = chart.to_string_lossy();
        let archive = self.repositories()?.pull(repository, &chart, range)?;
        // A URL may hold a password, or a signature.
        let name = chart.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        Ok(Package::unpack(name, &archive)?)
    }

    /// A chart on disk, with the dependencies that it lacks. Nothing is written.
    pub fn complete(&self, chart: &Path) -> Result<Package> {
        let mut package = Package::new(&chart.to_string_lossy(), opwright_chart::read_files(chart)?)?;
        package.complete(&mut self.repositories()?).with_context(|| chart.display().to_string())?;
        Ok(package)
    }
}

/// Leaves private files out of the charts on disk. Once those are packed, nothing shows which files were links.
struct ShippedCharts(UserRepositories);

impl Supplier for ShippedCharts {
    fn local(&mut self, path: &str) -> Result<Files, opwright_source::Error> {
        let shipped = Shipped::read(Path::new(path), &[])?;
        shipped.warnings.iter().for_each(output::warn);
        Ok(shipped.files)
    }

    fn remote(&mut self, repository: &str, chart: &str, range: &str) -> Result<Vec<u8>, opwright_source::Error> {
        self.0.remote(repository, chart, range)
    }
}

/// As [`RepositoryArgs::complete`], for a chart that becomes part of a project.
fn complete_for_project(chart: &Path) -> Result<Package> {
    let mut supplier = ShippedCharts(RepositoryArgs::default().repositories()?);
    let path = chart.to_string_lossy();
    let mut package = Package::new(&path, supplier.local(&path)?)?;
    package.complete(&mut supplier).with_context(|| chart.display().to_string())?;
    Ok(package)
}

// Operator SDK's flags for naming a chart.
#[derive(clap::Args)]
pub struct ChartArgs {
    /// A chart to make the operator from: a folder, a .tgz, a URL, oci://HOST/PATH, REPO/NAME, or a name in --helm-chart-repo
    #[arg(long, value_name = "CHART")]
    helm_chart: Option<PathBuf>,
    /// The URL of the chart's repository
    #[arg(long, value_name = "URL", requires = "helm_chart")]
    helm_chart_repo: Option<String>,
    /// The chart's version, or a range [default: the highest release]
    #[arg(long, value_name = "VERSION", requires = "helm_chart")]
    helm_chart_version: Option<String>,
}

/// A whole chart on disk, for as long as this is held.
pub struct ChartOnDisk {
    pub path: PathBuf,
    _fetched: Option<NamedTempFile>,
}

impl ChartArgs {
    pub fn is_given(&self) -> bool {
        self.helm_chart.is_some()
    }

    pub fn obtain(&self) -> Result<Option<ChartOnDisk>> {
        let Some(chart) = &self.helm_chart else { return Ok(None) };
        let (repository, flags) = (self.helm_chart_repo.as_deref(), RepositoryArgs::default());
        let package = if is_remote(chart, repository) {
            flags.pull(chart, repository, self.helm_chart_version.as_deref().unwrap_or_default())?
        } else {
            ensure!(
                chart.exists(),
                "there is no chart at {}; for one in a repository, add --helm-chart-repo",
                chart.display()
            );
            if Chart::open(chart).is_ok_and(|opened| !opened.missing().is_empty()) {
                complete_for_project(chart)?
            } else {
                return Ok(Some(ChartOnDisk { path: chart.clone(), _fetched: None }));
            }
        };
        let file = NamedTempFile::with_suffix(format!("-{}.tgz", package.name))?;
        package.pack(&file)?;
        Ok(Some(ChartOnDisk { path: file.path().to_owned(), _fetched: Some(file) }))
    }
}

/// Puts what a chart's folder lacks into its `charts/`, as `helm dependency build` would. Returns the new files.
pub fn add_dependencies(folder: &Path) -> Result<Vec<PathBuf>> {
    // A blocking request must not be made on the thread of an async runtime.
    let fetch = || complete_for_project(folder);
    let package = std::thread::scope(|scope| scope.spawn(fetch).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let mut added = Vec::new();
    for (path, content) in package.files().iter().filter(|(path, _)| !folder.join(path).exists()) {
        let file = folder.join(path);
        let written = fs::create_dir_all(folder.join("charts")).and_then(|()| fs::write(&file, content));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        added.push(file);
    }
    Ok(added)
}
