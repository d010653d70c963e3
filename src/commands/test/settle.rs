//! Waits for the operator's verdict on a resource.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use opwright_cluster::{Detail, Query, Resource};
use opwright_manifest::{items, text};
use serde_json::Value as Json;

use super::bench::Bench;
use super::faults::{Denial, is_immutable, is_invalid, is_render_error};
use super::subject::Subject;
use crate::local::install::Installed;

/// How long a failure that a retry might cure must stand. The operator tries again after one second, and then two.
const GRACE: Duration = Duration::from_secs(4);
/// How long nothing must have changed before we look for a cause that the status does not give.
const SILENCE: Duration = Duration::from_secs(8);
const FAILURES: [&str; 3] = ["ReleaseFailed", "Irreconcilable", "Failure"];

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Every object is applied and healthy. Another resource may be what it lacks, so no failure is final at once.
    Ready,
    /// Every object is applied.
    Deployed,
    Deleted,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the resource, unless it is deleted.
    Reached(Json),
    Failed(String),
    /// It waits for something that will not come.
    Stuck(String),
    /// The operator was still at work.
    TimedOut(String),
}

impl Bench<'_> {
    /// A right that only `manifests` grants is reported, and then granted, so that the tests can go on.
    pub async fn settle(&self, subject: &Subject<'_>, installed: &Installed, goal: Goal) -> Result<Verdict> {
        let was_withheld = self.account.borrow().withholds();
        let verdict = self.verdict(subject, installed, goal, "").await?;
        let Verdict::Failed(message) = &verdict else { return Ok(verdict) };
        let Some(denial) = Denial::in_message(message).filter(|_| was_withheld) else { return Ok(verdict) };
        // The operator would come back to it only after its backoff, and might not to a watch that was refused.
        if self.grant_the_rest().await? {
            self.start_operator(subject.project)?;
        }
        self.rest(1).await?;
        let again = self.verdict(subject, installed, goal, message).await?;
        if !matches!(&again, Verdict::Failed(message) if Denial::in_message(message).as_ref() == Some(&denial)) {
            match goal {
                Goal::Deployed => self.account.borrow_mut().missed.push(denial),
                _ => self.add(self.withheld_right(&denial, &subject.sample.to_string(), subject)),
            }
        }
        Ok(again)
    }

    /// A failure that is `outdated` gets its grace, whatever it says.
    async fn verdict(
        &self,
        subject: &Subject<'_>,
        installed: &Installed,
        goal: Goal,
        outdated: &str,
    ) -> Result<Verdict> {
        let (wait, mut seen, mut since) = (self.wait(), None, Instant::now());
        let is_tracked = subject.tracks_generations();
        let mut failures_before = None;
        loop {
            self.check()?;
            let has_spoken =
                is_tracked || goal == Goal::Deleted || self.is_unserved(installed).is_some() || self.rest(1).await?;
            let resource = self.client.get(&installed.resource, &installed.name, Detail::Full).await?;
            if resource.is_none() && goal == Goal::Deleted {
                return Ok(Verdict::Reached(Json::Null));
            }
            let resource = resource.with_context(|| format!("{} was deleted during its test", subject.sample))?;
            let mut standing = standing(&resource, goal);
            if !has_spoken {
                standing = Standing::Waiting("the operator is still at work".to_owned());
            } else if standing == Standing::Silent
                && !is_tracked
                && goal != Goal::Deleted
                && self.is_unserved(installed).is_none()
            {
                standing = self.standing_by_events(subject, &resource, &mut failures_before).await?;
            }
            // A CRD may prune the message, which an Event has too.
            if standing == Standing::Failed(String::new()) {
                standing = Standing::Failed(self.latest_failure(&resource).await?.unwrap_or_default());
            }
            if seen.as_ref() != Some(&standing) {
                since = Instant::now();
            }
            let message = match seen.insert(standing) {
                Standing::Reached => return Ok(Verdict::Reached(resource)),
                Standing::Failed(message) => {
                    let signs =
                        [is_immutable, is_invalid, is_render_error, |it: &str| Denial::in_message(it).is_some()];
                    let is_final =
                        goal == Goal::Deployed && message != outdated && signs.iter().any(|sign| sign(message));
                    // A role's retries take longer than the grace, and hide the failure while they run.
                    let is_repeated =
                        subject.watch.is_none() && self.workload().await.is_some_and(|it| it.failures > 1);
                    if is_final || is_repeated || since.elapsed() > GRACE {
                        return Ok(Verdict::Failed(message.clone()));
                    }
                    message.clone()
                }
                Standing::Waiting(message) => message.clone(),
                Standing::Silent => "the operator has not reported on it".to_owned(),
            };
            if since.elapsed() > SILENCE {
                if let Some(denied) = self.is_unserved(installed) {
                    return Ok(Verdict::Failed(denied));
                }
                if let Some(cause) = self.refused_pods(&installed.name.namespace, &message).await? {
                    return Ok(Verdict::Stuck(format!("{message}: {cause}")));
                }
            }
            if !wait.goes_on().await {
                let is_busy = self.workload().await.is_none_or(|workload| workload.is_busy);
                let message = format!("after {:?}, {message}", self.timeout);
                return Ok(if is_busy { Verdict::TimedOut(message) } else { Verdict::Stuck(message) });
            }
        }
    }

    /// For a resource without conditions. A role has failed only if it goes on failing.
    async fn standing_by_events(
        &self,
        subject: &Subject<'_>,
        resource: &Json,
        before: &mut Option<(u64, Instant)>,
    ) -> Result<Standing> {
        let Some(message) = self.latest_failure(resource).await? else { return Ok(Standing::Reached) };
        let failures = self.workload().await.unwrap_or_default().failures;
        let (before, since) = *before.get_or_insert((failures, Instant::now()));
        Ok(match message {
            message if subject.watch.is_some() || failures > before => Standing::Failed(message),
            _ if since.elapsed() > SILENCE => Standing::Reached,
            message => Standing::Waiting(message),
        })
    }

    async fn latest_failure(&self, resource: &Json) -> Result<Option<String>> {
        let warnings = self.client.warnings_about(resource).await?;
        let is_failure = |event: &&Json| event["reason"] == "Failed" || text(&event["reason"]).ends_with("Error");
        Ok(warnings.iter().rfind(is_failure).map(|event| text(&event["message"]).to_owned()))
    }

    /// The refusal in the operator's log, if it may not even see or mark resources of this kind.
    fn is_unserved(&self, installed: &Installed) -> Option<String> {
        let Resource { plural, group, .. } = &*installed.resource;
        let is_its = |denial: Denial| {
            [format!(" {plural}.{group}"), format!(" {plural}/status.{group}")]
                .iter()
                .any(|it| denial.right.ends_with(it))
        };
        let mut texts =
            self.log().into_iter().filter_map(|mut entry| entry.as_object_mut().map(std::mem::take)).flatten();
        texts.find_map(|(_, value)| {
            value.as_str().filter(|it| Denial::in_message(it).is_some_and(is_its)).map(str::to_owned)
        })
    }

    /// Why the controller of a workload that the message names cannot create its pods.
    async fn refused_pods(&self, namespace: &str, message: &str) -> Result<Option<String>> {
        let resource = Resource::built_in("v1", "Event", true).into();
        let query = Query { resource, namespace: namespace.to_owned(), labels: String::new(), detail: Detail::Full };
        let names: Vec<_> = message.split([' ', ':']).filter_map(|word| Some(word.split_once('/')?.1)).collect();
        let is_its = |event: &&Json| {
            event["reason"] == "FailedCreate"
                && event["count"].as_u64() > Some(2)
                && names.iter().any(|name| text(&event["involvedObject"]["name"]).starts_with(name))
        };
        Ok(self.client.list(&query).await?.iter().rfind(is_its).map(|event| text(&event["message"]).to_owned()))
    }
}

#[derive(Debug, PartialEq)]
enum Standing {
    Reached,
    Failed(String),
    Waiting(String),
    Silent,
}

fn standing(resource: &Json, goal: Goal) -> Standing {
    let generation = &resource["metadata"]["generation"];
    let conditions = items(&resource["status"]["conditions"]).iter();
    let current: Vec<_> =
        conditions.filter(|it| it.get("observedGeneration").is_none_or(|it| it == generation)).collect();
    let find = |kind: &str| current.iter().find(|condition| condition["type"] == kind);
    let holding = |kind: &str| find(kind).filter(|condition| condition["status"] == "True");
    let message = |condition: &Json| text(&condition["message"]).to_owned();
    let is_running = holding("Running").is_some_and(|running| running["reason"] == "Running");
    if let Some(failure) = FAILURES.into_iter().find_map(holding).filter(|_| !is_running) {
        return Standing::Failed(message(failure));
    }
    let is_reached = match goal {
        // A CRD that was written for ansible-operator may allow no `Ready`.
        Goal::Ready => holding("Ready").is_some() || find("Ready").is_none() && holding("Successful").is_some(),
        Goal::Deployed => holding("Deployed").is_some(),
        Goal::Deleted => false,
    };
    match find("Ready").or(find("Running")) {
        _ if is_reached && !is_running => Standing::Reached,
        Some(ready) if ready["reason"] == "ChildFailed" && goal == Goal::Ready => Standing::Failed(message(ready)),
        Some(ready) => Standing::Waiting(message(ready)),
        None => Standing::Silent,
    }
}

/// The lines of the resource's `Notice`.
pub fn notices(resource: &Json) -> impl Iterator<Item = &str> {
    let notice = items(&resource["status"]["conditions"]).iter().filter(|condition| condition["type"] == "Notice");
    notice.flat_map(|condition| text(&condition["message"]).lines())
}
