/// Ends a pass early. What is wrong with one object or one release does not.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Cluster { action: &'static str, cause: opwright_cluster::Error },
    #[error(transparent)]
    Object(#[from] opwright_apply::Error),
    #[error("{0}")]
    Record(String),
    /// The spec, a policy or a payload is at fault.
    #[error("{0}")]
    Input(String),
}

impl Error {
    /// For `map_err`.
    pub(crate) fn of(action: &'static str) -> impl FnOnce(opwright_cluster::Error) -> Self {
        move |cause| Self::Cluster { action, cause }
    }
}
