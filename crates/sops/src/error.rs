//! Why something could not be decrypted.

use crate::{Format, MAX_FILE_SIZE};

/// It never holds a plaintext or a private key. The caller adds which file or object it is about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the key `{entry}` cannot be used: {cause}")]
    BadKey { entry: String, cause: String },
    #[error("none of the given keys opens it; it is encrypted for {}", .recipients.join(", "))]
    WrongKey { recipients: Vec<String> },
    #[error("it needs the keys of {needed} key groups, and the given keys open {opened}")]
    TooFewKeys { needed: usize, opened: usize },
    /// No age or PGP key could open it, so trying again with another cannot help.
    #[error("it needs a key that is kept in {}; only age and PGP keys are supported", .services.join(" or "))]
    NeedsKeyService { services: Vec<&'static str> },
    #[error("its MAC does not match its values, so it was changed without SOPS")]
    WrongMac,
    #[error("{0}")]
    Damaged(String),
    #[error("it is larger than {} MiB", MAX_FILE_SIZE >> 20)]
    TooLarge,
    #[error("its content cannot be written as {format}: {cause}")]
    Unwritable { format: Format, cause: &'static str },
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}
