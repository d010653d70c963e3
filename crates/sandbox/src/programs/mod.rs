//! Finding the programs of Kubernetes, etcd and Helm, and installing them where they are missing.

mod ansible;
mod conda;
mod progress;
mod releases;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::{env, fmt};

pub use ansible::ansible_environment;

use crate::Error;

/// A program that [`locate`] can provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    /// Helm 3.19.
    Helm,
    Helm4,
    /// For the tests, like those after it: its `registry serve` is an OCI registry.
    Crane,
    Cosign,
    Kustomize,
    Sshd,
    Sops,
    AgeKeygen,
    Gpg,
}

impl Program {
    /// The environment variable that names this program's path.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Etcd => "OPWRIGHT_ETCD",
            Self::ApiServer => "OPWRIGHT_KUBE_APISERVER",
            Self::ControllerManager => "OPWRIGHT_KUBE_CONTROLLER_MANAGER",
            Self::Scheduler => "OPWRIGHT_KUBE_SCHEDULER",
            Self::Kubectl => "OPWRIGHT_KUBECTL",
            Self::Helm => "OPWRIGHT_HELM",
            Self::Helm4 => "OPWRIGHT_HELM4",
            Self::Crane => "OPWRIGHT_CRANE",
            Self::Cosign => "OPWRIGHT_COSIGN",
            Self::Kustomize => "OPWRIGHT_KUSTOMIZE",
            Self::Sshd => "OPWRIGHT_SSHD",
            Self::Sops => "OPWRIGHT_SOPS",
            Self::AgeKeygen => "OPWRIGHT_AGE_KEYGEN",
            Self::Gpg => "OPWRIGHT_GPG",
        }
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm | Self::Helm4 => "helm",
            Self::Crane => "crane",
            Self::Cosign => "cosign",
            Self::Kustomize => "kustomize",
            Self::Sshd => "sshd",
            Self::Sops => "sops",
            Self::AgeKeygen => "age-keygen",
            Self::Gpg => "gpg",
        }
    }

    /// The cache folder that holds the program, and the other programs installed with it.
    fn package(self) -> (&'static str, &'static [Self]) {
        match self {
            Self::Etcd => ("etcd-3", &[Self::Etcd]),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler => {
                ("kubernetes-1.34", &[Self::ApiServer, Self::ControllerManager, Self::Scheduler])
            }
            Self::Kubectl => ("kubectl-1.34", &[Self::Kubectl]),
            Self::Helm => ("helm-3.19", &[Self::Helm]),
            Self::Helm4 => ("helm-4", &[Self::Helm4]),
            Self::Crane => ("crane-0.21", &[Self::Crane]),
            Self::Cosign => ("cosign-3.0", &[Self::Cosign]),
            Self::Kustomize => ("kustomize-5.8", &[Self::Kustomize]),
            Self::Sshd => ("openssh-10", &[Self::Sshd]),
            Self::Sops => ("sops-3.13", &[Self::Sops]),
            Self::AgeKeygen => ("age-1.3", &[Self::AgeKeygen]),
            Self::Gpg => ("gnupg-2", &[Self::Gpg]),
        }
    }

    /// Whether the program at `path` runs and has a version that we can use.
    fn fits(self, path: &Path) -> bool {
        let args: &[&str] = match self {
            Self::Kubectl => &["version", "--client"],
            Self::Helm | Self::Helm4 => &["version", "--short"],
            Self::Crane | Self::Cosign | Self::Kustomize => &["version"],
            // The tests depend on how conda-forge lays out its files.
            Self::Sshd => return false,
            // It would ask GitHub for the latest version.
            Self::Sops => &["--disable-version-check", "--version"],
            _ => &["--version"],
        };
        let output = Command::new(path).args(args).stdin(Stdio::null()).output();
        let version = output.ok().and_then(|output| first_version(&String::from_utf8_lossy(&output.stdout)));
        version.is_some_and(|(major, minor)| match self {
            Self::Etcd => major == 3 && minor >= 4,
            Self::Helm => (major, minor) == (3, 19),
            Self::Helm4 => major == 4,
            Self::Crane => (major, minor) >= (0, 20),
            Self::Cosign => (major, minor) == (3, 0),
            Self::Kustomize => (major, minor) == (5, 8),
            Self::Sops => (major, minor) == (3, 13),
            Self::AgeKeygen => major == 1 && minor >= 3,
            Self::Gpg => major == 2 && minor >= 2,
            _ => major == 1 && minor >= 33,
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.file_name())
    }
}

/// The absolute path of `program`: from its [variable](Program::variable), from `PATH` if the version there fits, or
/// from the cache, where it is installed first if need be. Several threads and processes may ask at once.
pub fn locate(program: Program) -> Result<PathBuf, Error> {
    static FOUND: LazyLock<Mutex<HashMap<Program, PathBuf>>> = LazyLock::new(Mutex::default);
    let found = || FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(path) = found().get(&program) {
        return Ok(path.clone());
    }
    let path = Locator { variable: &|name| env::var_os(name) }.locate(program)?;
    let path = std::path::absolute(&path).map_err(Error::io(format!("resolve {}", path.display())))?;
    found().insert(program, path.clone());
    Ok(path)
}

/// The environment is handed in, so that tests need not change the process's own.
struct Locator<'a> {
    variable: &'a (dyn Fn(&str) -> Option<OsString> + Sync),
}

impl Locator<'_> {
    fn locate(&self, program: Program) -> Result<PathBuf, Error> {
        if let Some(path) = self.setting(program.variable()).map(PathBuf::from) {
            if is_executable(&path) {
                return Ok(path);
            }
            let value = path.display().to_string();
            return Err(Error::Setting { variable: program.variable(), value, expected: "an executable file" });
        }
        match self.on_path(program.file_name()).find(|path| program.fits(path)) {
            Some(path) => Ok(path),
            None => self.cached(program),
        }
    }

    fn cached(&self, program: Program) -> Result<PathBuf, Error> {
        let cache = self.cache().ok_or(Error::NoCache(program))?.join("programs");
        let (package, members) = program.package();
        let folder = cache.join(package);
        let path = folder.join("bin").join(program.file_name());
        if is_executable(&path) {
            return Ok(path);
        }
        let cannot_install = || Error::io(format!("install {program} into {}", cache.display()));
        let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join(format!("{package}.lock"))));
        let _held = lock.and_then(|file| file.lock().map(|()| file)).map_err(cannot_install())?;
        if is_executable(&path) {
            return Ok(path);
        }
        // The package gets its name only when it is whole, so an interrupted installation is never used.
        let partial = cache.join(format!("{package}.partial"));
        let _ = fs::remove_dir_all(&partial);
        if let Err(error) = self.install(program, members, &partial) {
            let _ = fs::remove_dir_all(&partial);
            return Err(error);
        }
        let _ = fs::remove_dir_all(&folder);
        fs::rename(&partial, &folder).map_err(cannot_install())?;
        Ok(path)
    }

    fn install(&self, program: Program, members: &[Program], prefix: &Path) -> Result<(), Error> {
        if let Some(manager) = self.conda()? {
            return conda::install(&manager, program, prefix);
        }
        let mirror = self.setting("OPWRIGHT_DOWNLOAD_MIRROR").map(|url| url.to_string_lossy().into_owned());
        members.iter().try_for_each(|&member| releases::install(member, mirror.as_deref(), &prefix.join("bin")))
    }

    /// The conda package manager to install with, if there is one and the user has not asked for releases.
    fn conda(&self) -> Result<Option<PathBuf>, Error> {
        let variable = "OPWRIGHT_INSTALL_FROM";
        match self.setting(variable) {
            None => Ok(["micromamba", "mamba", "conda"].iter().find_map(|name| self.on_path(name).next())),
            Some(value) if value == "releases" => Ok(None),
            Some(value) => Err(Error::Setting { variable, value: value.display().to_string(), expected: "`releases`" }),
        }
    }

    fn cache(&self) -> Option<PathBuf> {
        let under = |variable, below| self.setting(variable).map(|folder| Path::new(&folder).join(below));
        under("OPWRIGHT_CACHE_DIR", "")
            .or_else(|| under("XDG_CACHE_HOME", "opwright"))
            .or_else(|| under("HOME", ".cache/opwright"))
    }

    fn on_path(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders: Vec<_> = self.setting("PATH").iter().flat_map(env::split_paths).collect();
        folders.into_iter().map(move |folder| folder.join(name)).filter(|path| is_executable(path))
    }

    fn setting(&self, name: &str) -> Option<OsString> {
        (self.variable)(name).filter(|value| !value.is_empty())
    }
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The major and minor parts of the first word that looks like `v1.2.3` or `1.2.3`.
fn first_version(text: &str) -> Option<(u32, u32)> {
    text.split_whitespace().find_map(|word| {
        let mut parts = word.trim_start_matches('v').split('.');
        Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
    })
}
