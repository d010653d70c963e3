use std::io;
use std::path::PathBuf;

use crate::Program;

/// Why a program could not be found, a control plane did not start, or a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("{variable} is set to {value:?}, which is not {expected}")]
    Setting { variable: &'static str, value: String, expected: &'static str },
    #[error("there is no folder to install {0} into: set OPWRIGHT_CACHE_DIR or HOME")]
    NoCache(Program),
    #[error(
        "{} could not install {package} from conda-forge. \
         Set OPWRIGHT_INSTALL_FROM=releases to download it from its makers instead. It said:\n{output}",
        manager.display()
    )]
    Conda { manager: PathBuf, package: &'static str, output: String },
    #[error(
        "{program} has no release to download for {platform}: install micromamba, or set {} to the program's path",
        program.variable()
    )]
    NoRelease { program: Program, platform: String },
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("{url} has the SHA-256 checksum {actual}, but {published} was published. Nothing was installed")]
    Checksum { url: String, published: String, actual: String },
    #[error("{program} is missing from {origin}")]
    NotInPackage { program: Program, origin: String },
    #[error("cannot make the control plane's certificates: {0}")]
    Certificates(#[from] rcgen::Error),
    #[error("{program} stopped ({status}). Its log ends:\n{log}")]
    Stopped { program: Program, status: String, log: String },
    #[error("{program} was not ready after {seconds} s. Its log ends:\n{log}")]
    NotReady { program: Program, seconds: u64, log: String },
    #[error("{request}: {cause}")]
    Transport { request: String, cause: String },
    #[error("{request}: {message} ({code})")]
    Refused { request: String, code: u16, message: String },
}

impl Error {
    /// The HTTP status, if the API server refused a request.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}

/// The innermost cause. An HTTP client's outer errors only repeat the URL.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// The last lines of a program's output, indented to stand under an error.
pub(crate) fn tail(output: &[u8]) -> String {
    const LINES: usize = 12;
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LINES)..].iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}
