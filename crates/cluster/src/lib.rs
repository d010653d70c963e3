//! The only talker to the Kubernetes API server: discovery, shared watches, apply and the lease.

mod apply;
mod cache;
mod changes;
mod client;
mod client_side;
mod connection;
mod discovery;
mod error;
#[cfg(any(test, feature = "fake"))]
pub mod fake;
mod follow;
mod intern;
mod lease;
mod link;
mod resource;
mod shared;
mod uid;
mod urgency;

pub use apply::{Applied, ApplyOptions};
pub use cache::{Cache, Summarizer};
pub use changes::{Changes, Digest, Reading, Subscription, Waker};
pub use client::{Client, Detail, Propagation, RequestObserver, read_body};
pub use connection::{Body, Connection};
pub use discovery::{Catalog, Discovery, ServerVersion};
pub use error::Error;
pub use follow::Query;
pub use intern::Interner;
pub use lease::{Lease, LeaseSettings};
pub use resource::{Name, NameParts, Resource};
pub use shared::{Caches, Scope, lock};
pub use uid::Uid;
pub use urgency::Urgency;
