//! Whether a watch can be reported from, asked without holding up the policies themselves.

use opwright_cluster::{Cache, Error, Summarizer};
use tokio::time::timeout;

use super::objects::PAUSE;

pub(super) enum Standing {
    Filled,
    /// A list is under way, or the API server is away.
    Awaited,
    Refused(Error),
}

impl Standing {
    pub async fn of<S: Summarizer>(cache: &Cache<S>) -> Self {
        match timeout(PAUSE, cache.filled()).await {
            Ok(Ok(())) => Self::Filled,
            Ok(Err(error)) if !error.is_transient() => Self::Refused(error),
            _ => Self::Awaited,
        }
    }

    pub fn refusal(&self) -> Option<&Error> {
        match self {
            Self::Refused(error) => Some(error),
            _ => None,
        }
    }
}
