use opwright_manifest::ObjectId;

/// Why a step could not be taken. Its text may quote a secret, so show it through [`crate::Applier::describe`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request failed that was not about one object.
    #[error(transparent)]
    Cluster(#[from] opwright_cluster::Error),
    /// A request about one object failed.
    #[error("cannot {action} {object}: {cause}")]
    Object {
        /// What was being done, as a verb.
        action: &'static str,
        /// What it was being done to.
        object: Box<ObjectId>,
        /// The answer of the API server, or why there was none.
        cause: opwright_cluster::Error,
    },
}

impl Error {
    /// For `map_err`: says what was being done to which object.
    pub fn of(action: &'static str, object: &ObjectId) -> impl FnOnce(opwright_cluster::Error) -> Self {
        move |cause| Self::Object { action, object: Box::new(object.clone()), cause }
    }

    /// The answer of the API server, or why there was none.
    pub fn cause(&self) -> &opwright_cluster::Error {
        match self {
            Self::Cluster(cause) | Self::Object { cause, .. } => cause,
        }
    }
}
