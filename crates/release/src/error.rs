use opwright_apply::{Cause, Failure};
use opwright_manifest::{ObjectId, VALUES_SOURCE};

pub(crate) const HOW_TO_REACH: &str =
    "to allow that, set `reach: cluster` in the operator's watch, or list the kind in its `reachExceptions`";

/// Why a step of a release could not be taken. Until a report has it, its text may quote a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Request(#[from] opwright_apply::Error),
    /// The templates fail, and would again with the same inputs.
    #[error("cannot render the chart: {0}")]
    Render(String),
    /// The templates fail because a lookup did.
    #[error("cannot render the chart: {0}")]
    Lookup(String),
    /// The values, overrides or policy are at fault.
    #[error("{0}")]
    Input(String),
    /// The templates give something that cannot be applied.
    #[error("the chart renders {0}")]
    BadObject(String),
    /// The watch confines its releases, and this object is outside.
    #[error("{0} is outside this resource's namespace, which is as far as it may reach")]
    OutOfReach(Box<ObjectId>),
    /// The values, and not the chart's author, have put this object outside the namespace.
    #[error("this resource's values lead the chart to {0}, outside the resource's namespace; {HOW_TO_REACH}")]
    Steered(Box<ObjectId>),
    /// Template text in the values would read this Secret.
    #[error("text in this resource's values looks up {0}, which needs the label {VALUES_SOURCE}=true for that")]
    SecretOutOfReach(Box<ObjectId>),
    /// An object of the revision is somebody else's.
    #[error("{0} exists and does not belong to this release; delete it, or give it Helm's ownership annotations")]
    NotOurs(Box<ObjectId>),
    /// The release is somebody else's.
    #[error("a release named {name} already exists in this namespace, and {reason}")]
    NameTaken {
        /// The release's name.
        name: String,
        /// Whose it is.
        reason: String,
    },
    /// Helm could not work with a release of this name.
    #[error("{0} cannot name a Helm release: it is longer than 53 characters")]
    NameTooLong(String),
    /// The revision does not fit into a Secret.
    #[error("the release record would take {bytes} bytes, and a Secret holds {limit}; nothing was changed")]
    TooLarge {
        /// The size of the record.
        bytes: usize,
        /// The most that fits.
        limit: usize,
    },
    /// A record is damaged, or of a later format.
    #[error("cannot read the release record {name}: {cause}")]
    Unreadable {
        /// The name of its Secret.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A dry run shows that the revision could not be applied whole, so none of it is.
    #[error("{0}")]
    Refused(String),
    /// A step of the revision failed, and has its own time for the next attempt.
    #[error("{0}")]
    Failed(String),
    /// As `Failed`, through no fault of the revision's.
    #[error("{0}")]
    Retrying(String),
    /// Not a failure: the pass has gone as far as it can for now.
    #[error("{0}")]
    Waiting(String),
}

impl From<opwright_cluster::Error> for Error {
    fn from(cause: opwright_cluster::Error) -> Self {
        Self::Request(cause.into())
    }
}

impl Error {
    /// For `map_err`: says what was being done to which object.
    pub(crate) fn of(action: &'static str, object: &ObjectId) -> impl FnOnce(opwright_cluster::Error) -> Self {
        move |cause| opwright_apply::Error::of(action, object)(cause).into()
    }

    /// An object's failure, in words for the owner of a Helm release.
    pub(crate) fn message_of(id: &ObjectId, failure: &Failure) -> String {
        match failure.cause {
            Cause::NotOurs => Self::NotOurs(Box::new(id.clone())).to_string(),
            _ => failure.message.clone(),
        }
    }

    /// One message for any number of failures, and its cause. One that will last comes before one that may pass.
    pub(crate) fn summary_of<'a>(
        failures: impl Iterator<Item = (&'a ObjectId, &'a Failure)>,
    ) -> Option<(String, Cause)> {
        let failures: Vec<_> = failures.collect();
        let (id, first) = failures.iter().min_by_key(|(_, failure)| failure.cause == Cause::Transient)?;
        let more = if failures.len() > 1 { format!(" (and {} more)", failures.len() - 1) } else { String::new() };
        Some((Self::message_of(id, first) + &more, first.cause))
    }

    pub(crate) fn cluster_cause(&self) -> Option<&opwright_cluster::Error> {
        match self {
            Self::Request(error) => Some(error.cause()),
            _ => None,
        }
    }

    /// Whether it ends a revision that may fail for good. A fault of the API server's is not the revision's.
    pub(crate) fn is_final(&self) -> bool {
        match self {
            Self::Failed(_) | Self::NotOurs(_) | Self::BadObject(_) => true,
            Self::Request(opwright_apply::Error::Object { cause, .. }) => {
                cause.code().is_some() && !cause.is_transient()
            }
            _ => false,
        }
    }

    /// Whether trying again can help though no input has changed.
    pub(crate) fn is_retryable(&self) -> bool {
        !matches!(self, Self::Render(_) | Self::BadObject(_) | Self::TooLarge { .. } | Self::NameTooLong(_))
    }
}
