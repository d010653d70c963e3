//! One round over the cluster's policies: it counts their pods, keeps their admission objects, and writes their status.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opwright_apply::Informers;
use opwright_cluster::{Cache, Client, Error, Name, lock};
use opwright_manifest::{Policy, text};
use serde_json::Value as Json;

use super::admission::Keeper;
use super::census::Census;
use super::finding::{Finding, PENDING};
use super::objects::{News, PAUSE, query};
use super::status::{ADMISSION, COMPLIANT, Findings, Tally};
use crate::{Conditions, StatusPatch};

/// A watch that holds nothing does not say when it is refused or runs again. Asking it costs no request.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

pub(super) struct Reporter {
    client: Client,
    census: Census,
    keeper: Keeper,
    /// What this process last found, by the policy's UID.
    told: BTreeMap<String, Findings>,
}

impl Reporter {
    pub fn new(informers: &Informers, news: &Arc<News>) -> Self {
        let client = &informers.client;
        Self {
            client: client.clone(),
            census: Census::new(client.clone(), news.clone()),
            keeper: Keeper::new(client.clone(), informers.discovery.clone(), news.clone()),
            told: BTreeMap::new(),
        }
    }

    /// Returns how long the next round may wait if there is no news.
    pub async fn report(&mut self, cache: &Cache<News>, tally: &Mutex<Tally>) -> Result<Duration, Error> {
        // A preview serves no kind, and has nothing to report.
        let objects = if lock(tally).reporter().is_some() { cache.all() } else { Vec::new() };
        self.told.retain(|uid, _| objects.iter().any(|(_, object)| object["metadata"]["uid"] == *uid));
        // The last sound version of a broken policy is left out, because not every operator knows it.
        let read = |object: &Json| Policy::from_json(object).ok().filter(|_| !is_deleting(object)).map(Arc::new);
        let mut objects: Vec<_> = objects.into_iter().map(|(_, object)| (read(&object), object)).collect();
        let policies: Vec<_> = objects.iter().filter_map(|(policy, _)| policy.clone()).collect();

        // The condition comes first, because it alone tells a later process that there may be objects to remove.
        for (policy, object) in &mut objects {
            if policy.as_ref().is_some_and(|policy| policy.covers_all_pods()) && !has_admission(object) {
                let pending = Finding::Unknown { reason: PENDING, message: String::new() };
                if let Some(written) = self.write(cache, tally, object, [(ADMISSION, pending)].into()).await? {
                    *object = written;
                }
            }
        }
        let kept = objects.iter().filter_map(|(policy, object)| Some((&**object, policy.as_deref()?)));
        let kept: Vec<_> = kept.filter(|(object, _)| has_admission(object)).collect();
        let mut admission = self.keeper.keep(&kept, &policies).await?;
        let mut pods = self.census.take(&policies).await;

        let is_complete = admission.len() == kept.len() && pods.len() == policies.len();
        for (policy, object) in &objects {
            let name = text(&object["metadata"]["name"]);
            let of_pods = if policy.is_some() { pods.remove(name) } else { Some(Finding::Moot) };
            let findings = [(COMPLIANT, of_pods), (ADMISSION, admission.remove(name))];
            let findings = findings.into_iter().filter_map(|(kind, finding)| Some((kind, finding?)));
            self.write(cache, tally, object, findings.collect()).await?;
        }
        Ok(match is_complete {
            _ if policies.is_empty() => Duration::MAX,
            true => LOOK_AGAIN,
            false => PAUSE,
        })
    }

    /// Returns the policy as written, if it was.
    async fn write(
        &mut self,
        cache: &Cache<News>,
        tally: &Mutex<Tally>,
        object: &Json,
        findings: Findings,
    ) -> Result<Option<Arc<Json>>, Error> {
        let metadata = &object["metadata"];
        let told = self.told.entry(text(&metadata["uid"]).to_owned()).or_default();
        let status = lock(tally).status_for(object, &findings, told);
        let mut written = None;
        if let Some(status) = status {
            let version = text(&metadata["resourceVersion"]);
            match StatusPatch::Merge(status).send(&self.client, &query().resource, &Name::of(object), version).await {
                Ok(answer) => written = Some(cache.wrote(&answer)),
                // Another operator was quicker, and the watch is about to say so.
                Err(error) if error.is_conflict() || error.is_not_found() => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        told.extend(findings);
        Ok(written)
    }
}

fn is_deleting(policy: &Json) -> bool {
    policy["metadata"]["deletionTimestamp"].is_string()
}

fn has_admission(policy: &Json) -> bool {
    Conditions::of(policy).get(ADMISSION).is_some()
}
