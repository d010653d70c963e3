//! Gets the release that the ClusterVersion asks for, without holding up the one that stands.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use opwright_cluster::Waker;
use opwright_source::Access;
use opwright_source::oci::Reference;

use crate::payload::{Archive, Filter, Payload};
use crate::preconditions::Cause;

pub const RETRIEVE: &str = "RetrievePayload";
pub const LOAD: &str = "LoadPayload";

type Loaded = Result<Arc<Payload>, Cause>;

#[derive(Clone)]
pub enum Origin {
    /// The operator's own.
    Own(Arc<Archive>),
    Registry(Reference),
}

/// A release that is being fetched, or that waits to be accepted.
pub struct Offer {
    image: String,
    is_own: bool,
    attempt: Arc<OnceLock<(Loaded, Instant)>>,
    failures: u32,
}

impl Offer {
    /// Waits for the operator's own release: a pass over the one before would put the earlier operator back.
    pub async fn start(
        origin: Origin,
        image: &str,
        filter: &Filter,
        access: &Access,
        waker: &Waker,
        earlier: Option<Self>,
    ) -> Self {
        let failures =
            earlier.filter(|earlier| earlier.is_for(&origin, image)).map_or(0, |earlier| earlier.failures + 1);
        let offer = Self {
            image: image.to_owned(),
            is_own: matches!(origin, Origin::Own(_)),
            attempt: Arc::default(),
            failures,
        };
        let (attempt, image) = (offer.attempt.clone(), image.to_owned());
        let (filter, access, waker) = (filter.clone(), access.clone(), waker.clone());
        let loading = tokio::task::spawn_blocking(move || {
            let archive = match origin {
                Origin::Own(archive) => Ok(archive),
                Origin::Registry(reference) => {
                    Archive::pull(&reference, &access).map(Arc::new).map_err(|cause| Cause::new(RETRIEVE, cause))
                }
            };
            let load = |archive| Payload::load(archive, &image, &filter).map_err(|cause| Cause::new(LOAD, cause));
            attempt.get_or_init(|| (archive.and_then(load).map(Arc::new), Instant::now()));
            waker();
        });
        if offer.is_own {
            loading.await.ok();
        }
        offer
    }

    pub fn is_for(&self, origin: &Origin, image: &str) -> bool {
        self.image == image && self.is_own == matches!(origin, Origin::Own(_))
    }

    /// None while it is under way.
    pub fn outcome(&self) -> Option<Loaded> {
        self.attempt.get().map(|(loaded, _)| loaded.clone())
    }

    /// A payload that was fetched and does not load will not load later either.
    pub fn retry_at(&self) -> Option<Instant> {
        let (Err(cause), ended) = self.attempt.get()? else { return None };
        let pause = Duration::from_secs(2 << self.failures.min(7));
        (cause.reason == RETRIEVE).then(|| *ended + pause)
    }
}
