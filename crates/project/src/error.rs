use std::io;
use std::path::{Path, PathBuf};

use opwright_watches as watches;
use opwright_yaml::Diagnostic;

use crate::kustomize::Failure;

/// `Display` is the form for a terminal: a mistake in a file is drawn with its line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    #[error("{}", .0.report())]
    Watches(watches::Error),
    #[error("{}", .0.report())]
    Chart(opwright_chart::Error),
    #[error("there is no {}: name the folder of an operator project, or start one with `opwright init`", .0.display())]
    NoProject(PathBuf),
    #[error("{} watches {watched}, but there is no CRD for it in {places}", file.display())]
    NoCrd { file: PathBuf, watched: String, places: String },
    #[error("{} exists already, so nothing was written; --force replaces it", .0.display())]
    Exists(PathBuf),
    #[error("the watches file and the built-in {builtin} both serve {kind}: leave one out")]
    ServedTwice { builtin: &'static str, kind: String },
    /// A mistake in a flag.
    #[error("`{given}` cannot be {what}: expected {expected}")]
    BadName { what: &'static str, given: String, expected: &'static str },
    #[error("{}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: String },
    #[error("cannot {action} {image}: {cause}")]
    Registry { action: &'static str, image: String, cause: String },
    #[error("{0}\nhelp: --no-kustomize reads the project's files as they are written")]
    Kustomize(Failure),
    #[error(transparent)]
    PolicyFile(#[from] opwright_engine::policy::PolicyError),
    #[error("the operator's own pod breaks the policy: {0}")]
    Policy(#[from] opwright_manifest::ShapeError),
}

// Not `#[from]`: a report holds its causes already, and they would be told twice.
impl From<watches::Error> for Error {
    fn from(error: watches::Error) -> Self {
        Self::Watches(error)
    }
}

impl From<opwright_chart::Error> for Error {
    fn from(error: opwright_chart::Error) -> Self {
        Self::Chart(error)
    }
}

impl Error {
    /// The file that could not be read, written or used.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } | Self::Unusable { path, .. } => Some(path),
            Self::Invalid(diagnostic) => Some(Path::new(&diagnostic.file)),
            _ => None,
        }
    }

    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action: "read", path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action: "write", path: path.to_owned(), source }
    }

    pub(crate) fn unusable(path: &Path, cause: impl ToString) -> Self {
        Self::Unusable { path: path.to_owned(), cause: cause.to_string() }
    }
}
