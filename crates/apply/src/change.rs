//! What applying and pruning did, or would do, as data.

use opwright_manifest::ObjectId;
use serde_json::Value as Json;

use crate::Error;

/// What became of each object that needed anything, in the order in which it was taken. No text in it holds a secret.
#[derive(Debug, Default)]
pub struct ChangeSet(pub Vec<Change>);

/// What became of one object.
#[derive(Debug)]
pub struct Change {
    /// Which object it is.
    pub id: ObjectId,
    /// What was done.
    pub outcome: Outcome,
    /// In [`crate::Mode::Diff`], the object before and after, unmasked. A side that does not exist is null.
    pub sides: Option<Box<(Json, Json)>>,
}

/// In a dry run, each stands for what would happen.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It did not exist before.
    Created,
    /// It was given its new form, or taken over.
    Configured,
    /// It had drifted, and is as it should be again.
    Repaired,
    /// It has drifted, and that is only reported.
    Drifted,
    /// It needed no write after all.
    Unchanged,
    /// It cannot be changed in place, for this reason, so it was deleted. A later pass creates it.
    Recreating(String),
    /// Somebody is deleting it. A later pass creates it.
    Terminating,
    /// Its CRD has only just been changed. A later pass applies it.
    Deferred,
    /// It is a Job, and this earlier run of it is still at work. A later pass creates it.
    Queued(Box<ObjectId>),
    /// It is no longer wanted, and was deleted.
    Pruned,
    /// It is no longer wanted, and stays: it holds data, or is a CRD with instances.
    Retained,
    /// It could not be applied.
    Failed(Failure),
}

/// Why an object could not be applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The sort of failure.
    pub cause: Cause,
    /// A sentence that names the object.
    pub message: String,
    /// The part of it that is the API server's.
    pub answer: String,
}

/// The sorts of failure that callers tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The object exists, and is somebody else's.
    NotOurs,
    /// It could be created as it is wanted, but not changed to that.
    Immutable,
    /// It failed validation.
    Invalid,
    /// Its namespace, its kind or something that it refers to does not exist.
    Missing,
    /// A ResourceQuota has no room for it.
    OverQuota,
    /// Authorisation or admission said no.
    Denied,
    /// The server or the way to it is at fault, or the caller had no form of the object to give.
    Transient,
}

impl Failure {
    /// For an object that exists and is somebody else's.
    pub fn not_ours(id: &ObjectId) -> Self {
        Self::new(Cause::NotOurs, format!("{id} belongs to somebody else"))
    }

    /// A failure that is not the API server's.
    pub fn new(cause: Cause, message: String) -> Self {
        Self { cause, message, answer: String::new() }
    }
}

impl Cause {
    /// What the answer alone tells. [`Cause::Immutable`] takes a second question.
    pub fn of(error: &Error) -> Self {
        match error.cause() {
            opwright_cluster::Error::UnknownKind { .. } => Self::Missing,
            cause if cause.is_transient() || cause.code().is_none() => Self::Transient,
            cause if cause.is_not_found() => Self::Missing,
            cause if cause.is_over_quota() => Self::OverQuota,
            cause if !cause.invalid_fields().is_empty() => Self::Invalid,
            _ => Self::Denied,
        }
    }
}

impl Change {
    pub(crate) fn new(id: &ObjectId, outcome: Outcome) -> Self {
        Self { id: id.clone(), outcome, sides: None }
    }
}

impl ChangeSet {
    /// The objects that could not be applied.
    pub fn failures(&self) -> impl Iterator<Item = (&ObjectId, &Failure)> {
        self.0.iter().filter_map(|change| match &change.outcome {
            Outcome::Failed(failure) => Some((&change.id, failure)),
            _ => None,
        })
    }

    /// The objects with this outcome.
    pub fn with(&self, outcome: Outcome) -> impl Iterator<Item = &ObjectId> {
        self.0.iter().filter(move |change| change.outcome == outcome).map(|change| &change.id)
    }

    /// What a later pass has to finish, if anything.
    pub fn awaited(&self) -> Option<String> {
        self.0.iter().rev().find_map(|Change { id, outcome, .. }| match outcome {
            Outcome::Recreating(_) => Some(format!("{id} is being deleted, to be created anew")),
            Outcome::Terminating => Some(format!("{id} is being deleted, and is created anew once it has gone")),
            Outcome::Deferred => Some(format!("{id} waits for the new schema of its CRD")),
            Outcome::Queued(earlier) => Some(format!("{earlier} is at work, and its new form runs once it has ended")),
            _ => None,
        })
    }
}
