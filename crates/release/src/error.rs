use opwright_manifest::ObjectId;

use crate::VALUES_SOURCE;

pub(crate) const HOW_TO_REACH: &str =
    "to allow that, set `reach: cluster` in the operator's watch, or list the kind in its `reachExceptions`";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] opwright_cluster::Error),
    #[error("cannot {action} {object}: {cause}")]
    Object { action: &'static str, object: Box<ObjectId>, cause: opwright_cluster::Error },
    /// The same inputs would fail the same way.
    #[error("cannot render the chart: {0}")]
    Render(String),
    #[error("cannot render the chart: {0}")]
    Lookup(String),
    /// The values, overrides or policy are at fault.
    #[error("{0}")]
    Input(String),
    #[error("the chart renders {0}")]
    BadObject(String),
    #[error("{0} is outside this resource's namespace, which is as far as it may reach")]
    OutOfReach(Box<ObjectId>),
    #[error("this resource's values lead the chart to {0}, outside the resource's namespace; {HOW_TO_REACH}")]
    Steered(Box<ObjectId>),
    #[error("text in this resource's values looks up {0}, which needs the label {VALUES_SOURCE}=true for that")]
    SecretOutOfReach(Box<ObjectId>),
    #[error("{0} exists and does not belong to this release; delete it, or give it Helm's ownership annotations")]
    NotOurs(Box<ObjectId>),
    #[error("a release named {name} already exists in this namespace, and {reason}")]
    NameTaken { name: String, reason: String },
    #[error("{0} cannot name a Helm release: it is longer than 53 characters")]
    NameTooLong(String),
    #[error("the release record would take {bytes} bytes, and a Secret holds {limit}; nothing was changed")]
    TooLarge { bytes: usize, limit: usize },
    #[error("cannot read the release record {name}: {cause}")]
    Unreadable { name: String, cause: String },
    /// A step of the revision failed, and has its own time for the next attempt.
    #[error("{0}")]
    Failed(String),
    /// Not a failure: the pass has gone as far as it can for now.
    #[error("{0}")]
    Waiting(String),
}

impl Error {
    /// For `map_err`: says what was being done to which object.
    pub(crate) fn of(action: &'static str, object: &ObjectId) -> impl FnOnce(opwright_cluster::Error) -> Self {
        move |cause| Self::Object { action, object: Box::new(object.clone()), cause }
    }

    pub(crate) fn cluster_cause(&self) -> Option<&opwright_cluster::Error> {
        match self {
            Self::Cluster(cause) | Self::Object { cause, .. } => Some(cause),
            _ => None,
        }
    }

    /// Whether it ends a supervised revision. A fault of the API server's is not the revision's.
    pub(crate) fn is_final(&self) -> bool {
        match self {
            Self::Failed(_) | Self::NotOurs(_) | Self::BadObject(_) => true,
            Self::Object { cause, .. } => cause.code().is_some() && !cause.is_passing(),
            _ => false,
        }
    }

    /// Whether trying again can help though no input has changed.
    pub(crate) fn may_pass(&self) -> bool {
        !matches!(self, Self::Render(_) | Self::BadObject(_) | Self::TooLarge { .. } | Self::NameTooLong(_))
    }
}
