//! Why a build failed, and where.

use std::fmt;
use std::sync::Arc;

/// A place in a file. The path is relative to the folder that was built, or starts with a remote's address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    /// Counted from 1, or 0 for a whole file or folder.
    pub line: usize,
    /// The setting there, such as `patches[2].target`. It may be empty.
    pub field: String,
}

/// The message may name objects, fields and files. It never quotes a value, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub location: Location,
    pub message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What a step returns that does not know where it was asked for.
pub(crate) type Unlocated<T = ()> = Result<T, String>;

impl Location {
    pub(crate) fn new(file: &Arc<str>, line: usize) -> Self {
        Self { file: Arc::clone(file), line, field: String::new() }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Error {
        Error { location: self.clone(), message: message.into() }
    }
}

pub(crate) trait At<T> {
    fn at(self, location: &Location) -> Result<T>;
}

impl<T> At<T> for Unlocated<T> {
    fn at(self, location: &Location) -> Result<T> {
        self.map_err(|message| location.error(message))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.file)?;
        if self.line > 0 {
            write!(out, ":{}", self.line)?;
        }
        if self.field.is_empty() { Ok(()) } else { write!(out, ": {}", self.field) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.location, self.message)
    }
}

impl std::error::Error for Error {}
