use std::fmt::Display;
use std::io;
use std::time::Duration;

/// The message holds no credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub fault: Fault,
    /// How long the server asks to be left alone.
    pub retry_after: Option<Duration>,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The URL cannot work.
    Address,
    /// Credentials are missing, unusable or refused.
    Login,
    /// The source has no such chart, version, branch or path.
    Reference,
    /// What came is damaged, is not what was promised, or is past a limit.
    Content,
    Transfer,
}

impl Fault {
    pub fn because(self, message: impl Display) -> Error {
        Error { fault: self, retry_after: None, message: message.to_string() }
    }
}

impl Error {
    /// Says first what was being done, or to what.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {self}"), ..self }
    }

    #[must_use]
    pub(crate) fn with_retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    /// The innermost cause alone: the outer ones quote URLs, which may hold a signature.
    fn of_transfer(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut cause = error;
        loop {
            if let Some(ours) = cause.downcast_ref::<Self>() {
                return ours.clone();
            }
            let wrapped = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
            match wrapped.map(|wrapped| wrapped as &dyn std::error::Error).or(cause.source()) {
                Some(inner) => cause = inner,
                None if cause.is::<reqwest::Error>() => return Fault::Transfer.because("the request failed"),
                None => return Fault::Transfer.because(cause),
            }
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::of_transfer(&error)
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::of_transfer(&error)
    }
}

impl From<opwright_chart::Error> for Error {
    fn from(error: opwright_chart::Error) -> Self {
        Fault::Content.because(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
