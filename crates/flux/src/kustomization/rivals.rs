//! Tells whether Flux's own kustomize-controller is at work, so that the two never serve one object.
//!
//! Its Deployment shows before its pod starts and outlasts a restart, and its Lease shows one that runs elsewhere.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_cluster::{Cache, Detail, Name, Query, Resource, Summarizer};
use opwright_engine::Host;
use opwright_manifest::text;
use serde_json::Value as Json;
use tokio::sync::Notify;

use super::Halt;

/// Shards have these names with a suffix.
const CONTROLLER: &str = "kustomize-controller";
const LEASE: &str = "kustomize-controller-leader-election";
const USUAL_NAMESPACE: &str = "flux-system";
/// How far another machine's clock may be behind ours.
const SKEW: Duration = Duration::from_secs(300);
/// How soon to ask again where a watch is not running.
const RETRY: Duration = Duration::from_secs(5);

pub struct Rivals {
    /// By the kind that each holds.
    caches: Vec<(&'static str, Cache<Signs>)>,
    signs: Arc<Signs>,
}

#[derive(Default)]
struct Signs(Notify);

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Deployed,
    /// Timed from when we saw the Lease renewed.
    LeadsUntil(Instant),
}

impl Summarizer for Signs {
    type Summary = Option<Sign>;

    fn summarize(&self, object: &Json) -> Option<Sign> {
        let (name, spec) = (text(&object["metadata"]["name"]), &object["spec"]);
        if !name.starts_with(LEASE) {
            let has_pods = |counts: &Json| counts["replicas"].as_i64().is_some_and(|count| count > 0);
            return (has_pods(spec) || has_pods(&object["status"])).then_some(Sign::Deployed);
        }
        let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?);
        let age = jiff::Timestamp::now().duration_since(text(&spec["renewTime"]).parse().ok()?);
        let is_held =
            !text(&spec["holderIdentity"]).is_empty() && Duration::try_from(age).unwrap_or_default() < duration + SKEW;
        is_held.then(|| Sign::LeadsUntil(Instant::now() + duration))
    }

    fn changed(&self, _: &Name, sign: &Option<Sign>) {
        if sign.is_some() {
            self.0.notify_one();
        }
    }
}

impl Rivals {
    /// For an operator that is told to serve Kustomizations whatever else runs.
    pub fn none() -> Self {
        Self { caches: Vec::new(), signs: Arc::default() }
    }

    pub fn watch(host: &Host) -> Self {
        let served = host.serving.namespaces.iter().map(String::as_str);
        let near: BTreeSet<&str> = served.chain([host.namespace.as_str(), USUAL_NAMESPACE]).collect();
        let everywhere = if host.serving.namespaces.is_empty() { BTreeSet::from([""]) } else { near.clone() };
        let (signs, mut caches) = (Arc::<Signs>::default(), Vec::new());
        // A watch on all Leases would bring the heartbeat of every node.
        for (api_version, kind, labels, namespaces) in [
            ("apps/v1", "Deployment", format!("app.kubernetes.io/component={CONTROLLER}"), everywhere),
            ("coordination.k8s.io/v1", "Lease", String::new(), near),
        ] {
            let resource = Arc::new(Resource::built_in(api_version, kind, true));
            for namespace in namespaces.into_iter().map(str::to_owned) {
                let query =
                    Query { resource: resource.clone(), namespace, labels: labels.clone(), detail: Detail::Full };
                caches.push((kind, Cache::start(host.client.clone(), query, signs.clone())));
            }
        }
        Self { caches, signs }
    }

    /// The objects that show a rival now.
    fn seen(&self) -> impl Iterator<Item = (&'static str, Name, Sign)> {
        let all = self
            .caches
            .iter()
            .flat_map(|(kind, cache)| cache.all().into_iter().map(|(name, sign)| (*kind, name, sign)));
        let signs = all.filter_map(|(kind, name, sign)| Some((kind, name, (*sign)?)));
        signs.filter(|(.., sign)| !matches!(sign, Sign::LeadsUntil(end) if *end <= Instant::now()))
    }

    /// Ends a pass if one has turned up.
    pub fn check(&self) -> Result<(), Halt> {
        self.seen().next().map_or(Ok(()), |_| Err(Halt::Yield))
    }

    /// Why Kustomizations cannot be served now, and when to ask again even if nothing changes.
    pub async fn obstacle(&self) -> Option<(String, Option<Instant>)> {
        for (kind, cache) in &self.caches {
            if let Err(error) = cache.filled().await {
                let unknown = format!("nothing tells whether {CONTROLLER} runs, as no {kind} can be listed: {error}");
                return Some((unknown, Some(Instant::now() + RETRY)));
            }
        }
        let (kind, name, sign) = self.seen().next()?;
        let end = if let Sign::LeadsUntil(end) = sign { Some(end) } else { None };
        Some((format!("the {kind} {name} shows that {CONTROLLER} runs"), end))
    }

    /// Returns once there is no obstacle.
    pub async fn outlast(&self) {
        let mut logged = None;
        while let Some((obstacle, end)) = self.obstacle().await {
            if logged.as_ref() != Some(&obstacle) {
                tracing::info!("Kustomizations are not served: {obstacle}; --serve-kustomizations overrules this");
                logged = Some(obstacle);
            }
            match end {
                Some(end) => drop(tokio::time::timeout_at(end.into(), self.signs.0.notified()).await),
                None => self.signs.0.notified().await,
            }
        }
    }

    /// Returns once one has turned up.
    pub async fn arrival(&self) {
        while self.check().is_ok() {
            self.signs.0.notified().await;
        }
    }
}
