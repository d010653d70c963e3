//! Keeps the admission policies and bindings of each policy with `scope: AllPods`.
//!
//! They belong to the policy and to no operator. Every operator that has the right compiles the same objects from the
//! policies alone, and the garbage collector removes them with the policy.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use opwright_cluster::{ApplyOptions, Cache, Client, Detail, Discovery, Error, Name, Query, Resource, Summarizer};
use opwright_manifest::{Admission, Fingerprint, Policy, text};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::finding::Finding;
use super::objects::{ASK_AGAIN, News};
use super::standing::Standing;

const GROUP: &str = "admissionregistration.k8s.io";
const MUTATING: &str = "MutatingAdmissionPolicy";
const VALIDATING: &str = "ValidatingAdmissionPolicy";
const KINDS: [&str; 4] = [MUTATING, "MutatingAdmissionPolicyBinding", VALIDATING, "ValidatingAdmissionPolicyBinding"];
/// A label with the UID of the policy.
const POLICY: &str = "opwright.dev/policy";
/// An annotation with the compiler's version and the policy's generation, as in `1.7`.
const COMPILED: &str = "opwright.dev/compiled";
/// Raise it whenever the same policies compile to something else, or operators of two releases would take turns.
const COMPILER: i64 = 1;
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Keeper {
    client: Client,
    discovery: Arc<Discovery>,
    summaries: Arc<Summaries>,
    /// The kinds that are served, while some policy needs them.
    kinds: BTreeMap<&'static str, (Arc<Resource>, Cache<Summaries>)>,
    /// The last write of each object, by the policy's UID and the kind.
    writes: HashMap<(String, &'static str), Write>,
}

struct Summaries(Arc<News>);

#[derive(PartialEq)]
struct Summary {
    uid: String,
    policy_uid: String,
    compiled: Option<(i64, i64)>,
    content: Fingerprint,
}

struct Write {
    wanted: Fingerprint,
    /// The content that the server stored, which a later Kubernetes may have added defaults to.
    outcome: Result<Fingerprint, Error>,
    at: Instant,
}

impl Summarizer for Summaries {
    type Summary = Summary;

    fn summarize(&self, object: &Json) -> Summary {
        let metadata = &object["metadata"];
        let compiled = text(&metadata["annotations"][COMPILED]).split_once('.');
        Summary {
            uid: text(&metadata["uid"]).to_owned(),
            policy_uid: text(&metadata["labels"][POLICY]).to_owned(),
            compiled: compiled.and_then(|(compiler, generation)| compiler.parse().ok().zip(generation.parse().ok())),
            content: content_of(object),
        }
    }

    fn changed(&self, _: &Name, _: &Summary) {
        self.0.tell();
    }
}

fn content_of(object: &Json) -> Fingerprint {
    let metadata = &object["metadata"];
    Fingerprint::of(&[&object["spec"], &metadata["ownerReferences"], &metadata["annotations"][COMPILED]])
}

/// The server quotes a refused expression whole, between the field and the cause.
fn brief(error: &Error) -> String {
    let message: Vec<char> = error.to_string().chars().collect();
    match message.len().checked_sub(600) {
        Some(excess @ 1..) => message[..200].iter().chain(&['…']).chain(&message[200 + excess..]).collect(),
        _ => error.to_string(),
    }
}

impl Keeper {
    pub fn new(client: Client, discovery: Arc<Discovery>, news: Arc<News>) -> Self {
        let summaries = Arc::new(Summaries(news));
        Self { client, discovery, summaries, kinds: BTreeMap::new(), writes: HashMap::new() }
    }

    /// Brings the admission objects of these policies up to date, and says by each one's name how they stand. One that
    /// has no finding awaits a list. `all` are the cluster's policies.
    pub async fn keep(
        &mut self,
        kept: &[(&Json, &Policy)],
        all: &[Arc<Policy>],
    ) -> Result<BTreeMap<String, Finding>, Error> {
        self.writes.retain(|(uid, _), _| kept.iter().any(|(object, _)| object["metadata"]["uid"] == *uid));
        if kept.is_empty() {
            self.kinds.clear();
            return Ok(BTreeMap::new());
        }
        let (standing, mut findings) = (self.follow_kinds().await?, BTreeMap::new());
        for (object, policy) in kept {
            let outcome = match &standing {
                Standing::Awaited => continue,
                Standing::Refused(error) => Err(error.clone()),
                Standing::Filled => self.keep_one(object, policy, all).await,
            };
            let finding = match outcome {
                Ok(finding) => finding,
                Err(error) if error.is_transient() => return Err(error),
                Err(error) if error.is_forbidden() => Finding::Unknown {
                    reason: "Forbidden",
                    message: format!("{error}; `opwright manifests --admission-policies` grants the right"),
                },
                Err(error) => {
                    Finding::known(false, "Refused", format!("cannot write an admission policy: {}", brief(&error)))
                }
            };
            findings.insert(policy.name().to_owned(), finding);
        }
        Ok(findings)
    }

    /// Watches each kind in the version that the cluster prefers.
    async fn follow_kinds(&mut self) -> Result<Standing, Error> {
        let mut catalog = self.discovery.catalog();
        if KINDS.iter().any(|kind| catalog.preferred(GROUP, kind).is_none()) {
            catalog = self.discovery.no_older_than(ASK_AGAIN).await?;
        }
        self.kinds.retain(|kind, (resource, _)| catalog.preferred(GROUP, kind) == Some(resource));
        for (kind, resource) in KINDS.into_iter().filter_map(|kind| Some((kind, catalog.preferred(GROUP, kind)?))) {
            self.kinds.entry(kind).or_insert_with(|| {
                let (namespace, labels) = (String::new(), POLICY.to_owned());
                let query = Query { resource: resource.clone(), namespace, labels, detail: Detail::Full };
                (resource.clone(), Cache::start(self.client.clone(), query, self.summaries.clone()))
            });
        }
        for (_, cache) in self.kinds.values() {
            match Standing::of(cache).await {
                Standing::Filled => {}
                // The API server was upgraded, or its flags have changed.
                Standing::Refused(error) if error.is_not_found() => {
                    return self.discovery.no_older_than(Duration::ZERO).await.map(|_| Standing::Awaited);
                }
                other => return Ok(other),
            }
        }
        Ok(Standing::Filled)
    }

    async fn keep_one(&mut self, object: &Json, policy: &Policy, all: &[Arc<Policy>]) -> Result<Finding, Error> {
        let compiled = policy.covers_all_pods().then(|| Admission::of(policy, all));
        let (mutating, validating) = compiled.map(|specs| (specs.mutating, specs.validating)).unwrap_or_default();
        let name = format!("{}.workloadpolicy.opwright.dev", policy.name());
        let specs = [
            mutating.clone(),
            mutating.map(|_| json!({"policyName": name})),
            validating.clone(),
            validating.map(|_| json!({"policyName": name, "validationActions": ["Deny"]})),
        ];
        let mut unserved = Vec::new();
        for (kind, spec) in KINDS.into_iter().zip(specs) {
            unserved.extend((spec.is_some() && !self.kinds.contains_key(kind)).then_some(kind));
            self.converge(kind, &Name::new("", &name), object, spec).await?;
        }
        let lacks = |kind, effect| {
            let message = format!("the cluster serves no {kind} in {GROUP}, so pods that others make {effect}");
            Finding::known(false, "NotServed", message)
        };
        Ok(match unserved.first() {
            Some(&MUTATING) => lacks(MUTATING, "do not get what the policy sets"),
            Some(kind) => lacks(kind, "are never refused"),
            None if policy.covers_all_pods() => Finding::known(true, "Installed", ""),
            None => Finding::Moot,
        })
    }

    /// Gives one object this spec, or deletes it if there is none.
    async fn converge(
        &mut self,
        kind: &'static str,
        name: &Name,
        policy: &Json,
        spec: Option<Json>,
    ) -> Result<(), Error> {
        let Some((resource, cache)) = self.kinds.get(kind) else { return Ok(()) };
        let (uid, generation) = (text(&policy["metadata"]["uid"]), policy["metadata"]["generation"].as_i64());
        let compiled = (COMPILER, generation.unwrap_or_default());
        let live = cache.get(name).filter(|live| live.policy_uid == uid);
        // Another operator is of a later release, or has heard of an edit before us.
        if live.as_ref().is_some_and(|live| live.compiled > Some(compiled)) {
            return Ok(());
        }
        let Some(spec) = spec else {
            let Some(live) = live else { return Ok(()) };
            return self.client.delete(resource, name, &live.uid).await;
        };
        let owner = json!({
            "apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "name": policy["metadata"]["name"], "uid": uid,
        });
        let metadata = json!({
            "name": name.name, "labels": {POLICY: uid}, "ownerReferences": [owner],
            "annotations": {COMPILED: format!("{}.{}", compiled.0, compiled.1)},
        });
        let object = json!({"apiVersion": resource.api_version(), "kind": kind, "metadata": metadata, "spec": spec});
        let (wanted, live, key) = (content_of(&object), live.map(|live| live.content), (uid.to_owned(), kind));
        match self.writes.get(&key).filter(|write| write.wanted == wanted) {
            _ if live == Some(wanted) => return Ok(()),
            Some(Write { outcome: Ok(stored), .. }) if live == Some(*stored) => return Ok(()),
            Some(Write { outcome: Err(error), at, .. })
                if !error.is_transient() && at.elapsed() < RETRY_REFUSED_AFTER =>
            {
                return Err(error.clone());
            }
            _ => {}
        }
        let outcome = self.write(resource, object).await.map(|stored| cache.wrote(&stored).content);
        self.writes.insert(key, Write { wanted, outcome: outcome.clone(), at: Instant::now() });
        outcome.map(drop)
    }

    async fn write(&self, resource: &Resource, object: Json) -> Result<Json, Error> {
        let applied = self.client.apply(resource, object.clone(), ApplyOptions::new(Detail::Full)).await?.object;
        if content_of(&applied) == content_of(&object) {
            return Ok(applied);
        }
        // An apply keeps what others have added, and one more match condition can switch a policy off.
        Ok(self.client.replace_live(resource, object, Detail::Full).await?.unwrap_or(applied))
    }
}
