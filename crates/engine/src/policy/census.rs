//! Finds the pods that break a policy, whoever made them. Nothing is watched while there is no policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use opwright_cluster::{Cache, Client, Detail, Error, Name, Query, Resource, Summarizer, lock};
use opwright_manifest::{Policy, Workload, departures, text};
use serde_json::{Value as Json, json};

use super::finding::Finding;
use super::objects::News;
use super::standing::Standing;
use super::{Governing, Labels, labels_of, namespaces};

/// Up to this many namespaces get a watch each, which spares us the pods of all the others.
const MOST_WATCHES: usize = 16;
const MOST_NAMED: usize = 20;

pub(super) struct Census {
    client: Client,
    judge: Arc<Judge>,
    /// Only while a policy selects namespaces that it does not name.
    namespaces: Option<Cache<Namespaces>>,
    /// By namespace, or one for all under the empty name.
    pods: BTreeMap<String, Cache<Judge>>,
}

/// Judges each pod as it arrives, so that nothing else of it is kept.
struct Judge {
    governing: Mutex<Governing>,
    news: Arc<News>,
}

/// The first thing that one policy finds wrong with a pod.
#[derive(PartialEq)]
struct Violation {
    policy: String,
    message: String,
}

impl Summarizer for Judge {
    type Summary = Vec<Violation>;

    fn summarize(&self, pod: &Json) -> Vec<Violation> {
        let (workload, governing) = (Workload::of_pod(pod), lock(&self.governing));
        let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        let Some(policies) = governing.get(&workload.namespace).filter(|_| !has_ended) else { return Vec::new() };
        let mut found = departures(&workload, pod, policies);
        found.dedup_by(|later, first| later.policy == first.policy);
        found.into_iter().map(|departure| Violation { policy: departure.policy, message: departure.message }).collect()
    }

    fn changed(&self, _: &Name, violations: &Vec<Violation>) {
        if !violations.is_empty() {
            self.news.tell();
        }
    }
}

struct Namespaces(Arc<News>);

impl Summarizer for Namespaces {
    type Summary = Labels;

    fn summarize(&self, namespace: &Json) -> Labels {
        labels_of(text(&namespace["metadata"]["name"]), Some(namespace))
    }

    fn changed(&self, _: &Name, _: &Labels) {
        self.0.tell();
    }
}

impl Census {
    pub fn new(client: Client, news: Arc<News>) -> Self {
        let judge = Arc::new(Judge { governing: Mutex::default(), news });
        Self { client, judge, namespaces: None, pods: BTreeMap::new() }
    }

    /// By the policy's name. One that has no finding awaits a list, or the end of an outage.
    pub async fn take(&mut self, policies: &[Arc<Policy>]) -> BTreeMap<String, Finding> {
        let of_namespaces = self.follow_namespaces(policies).await;
        self.follow_pods(self.governing(policies));
        let of_pods = self.pods.iter().map(async |(namespace, cache)| (namespace, Standing::of(cache).await));
        let of_pods = futures_util::future::join_all(of_pods).await;

        let (mut findings, governing) = (BTreeMap::new(), lock(&self.judge.governing));
        for policy in policies {
            let governs = |namespace: &str| governing.get(namespace).is_some_and(|all| all.contains(policy));
            let needed = of_pods.iter().filter(|(namespace, _)| namespace.is_empty() || governs(namespace));
            let of_namespaces = policy.named_namespaces().is_none().then_some(&of_namespaces);
            let standings: Vec<_> = of_namespaces.into_iter().chain(needed.map(|(_, standing)| standing)).collect();
            let refusal = standings.iter().find_map(|standing| standing.refusal());
            if refusal.is_some() || standings.iter().all(|standing| matches!(standing, Standing::Filled)) {
                findings.insert(policy.name().to_owned(), refusal.map_or_else(|| self.count(policy), cannot_tell));
            }
        }
        findings
    }

    async fn follow_namespaces(&mut self, policies: &[Arc<Policy>]) -> Standing {
        if policies.iter().all(|policy| policy.named_namespaces().is_some()) {
            self.namespaces = None;
            return Standing::Filled;
        }
        let start = || {
            let query = query(namespaces::resource(), "", Detail::Metadata);
            Cache::start(self.client.clone(), query, Arc::new(Namespaces(self.judge.news.clone())))
        };
        Standing::of(self.namespaces.get_or_insert_with(start)).await
    }

    fn governing(&self, policies: &[Arc<Policy>]) -> Governing {
        let named = policies.iter().filter_map(|policy| policy.named_namespaces()).flatten();
        let named = named.map(|name| (name.clone(), Arc::new(labels_of(name, None))));
        let listed = self.namespaces.iter().flat_map(Cache::all).map(|(name, labels)| (name.into_parts().name, labels));
        let governing = BTreeMap::from_iter(named.chain(listed)).into_iter().map(|(name, labels)| {
            let its: Vec<_> = policies.iter().filter(|policy| policy.governs(&name, &labels)).cloned().collect();
            (name, its)
        });
        governing.filter(|(_, its)| !its.is_empty()).collect()
    }

    /// A watch starts again if it holds pods that were judged by other policies.
    fn follow_pods(&mut self, governing: Governing) {
        let is_wide = governing.len() > MOST_WATCHES;
        let wanted: BTreeSet<String> =
            if is_wide { [String::new()].into() } else { governing.keys().cloned().collect() };
        let before = std::mem::replace(&mut *lock(&self.judge.governing), governing.clone());
        let all = before.keys().chain(governing.keys());
        let changed: Vec<_> = all.filter(|name| before.get(*name) != governing.get(*name)).collect();
        self.pods.retain(|namespace, cache| {
            wanted.contains(namespace)
                && changed.iter().all(|name| cache.starting_with(&Name::new(name, "")).is_empty())
        });
        for namespace in wanted {
            let query = query(Resource::built_in("v1", "Pod", true), &namespace, Detail::Full);
            self.pods.entry(namespace).or_insert_with(|| Cache::start(self.client.clone(), query, self.judge.clone()));
        }
    }

    fn count(&self, policy: &Policy) -> Finding {
        let (mut count, mut named) = (0, Vec::new());
        for (pod, violations) in self.pods.values().flat_map(Cache::all) {
            let Some(violation) = violations.iter().find(|violation| violation.policy == policy.name()) else {
                continue;
            };
            count += 1;
            if named.len() < MOST_NAMED {
                named.push(json!({"namespace": pod.namespace, "name": pod.name, "message": violation.message}));
            }
        }
        let name = |pod: &Json| Name::new(text(&pod["namespace"]), text(&pod["name"]));
        let (reason, message) = match (named.first().map(name), count) {
            (None, _) => ("NoViolations", String::new()),
            (Some(pod), 1) => ("Violations", format!("the pod {pod} breaks the policy")),
            (Some(pod), _) => ("Violations", format!("{count} pods break the policy, such as {pod}")),
        };
        Finding::Known { holds: count == 0, reason, message, violations: json!({"count": count, "pods": named}) }
    }
}

fn cannot_tell(refusal: &Error) -> Finding {
    Finding::Unknown { reason: "CannotTell", message: format!("cannot tell which pods break the policy: {refusal}") }
}

fn query(resource: Resource, namespace: &str, detail: Detail) -> Query {
    Query { resource: Arc::new(resource), namespace: namespace.to_owned(), labels: String::new(), detail }
}
