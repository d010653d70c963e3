//! The life of the samples: they are installed together, settle, pass their tests, are repaired, and are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use opwright_apply::{HOOK_OF, deletes_claims, holds_data, is_kept, runs_to_completion};
use opwright_check::{Place, Rule};
use opwright_cluster::Detail;
use opwright_manifest::{ObjectId, items, listed, text};
use serde_json::Value as Json;

use super::bench::{Bench, MANAGER};
use super::faults::{is_beyond_the_sandbox, rule_for};
use super::objects::Children;
use super::settle::{Goal, Verdict, notices};
use super::subject::Subject;
use super::{chart_tests, pods};
use crate::connection::everywhere;
use crate::local::install::Installed;
use crate::local::project::Project;

pub struct Sample<'a> {
    pub subject: Subject<'a>,
    pub installed: Installed,
    /// The resource, if it has become ready.
    pub ready: Option<Json>,
}

pub struct Samples<'a> {
    pub all: Vec<Sample<'a>>,
    /// Whether the API server took every sample.
    pub are_valid: bool,
    /// What the cluster held before them.
    pub earlier: BTreeSet<ObjectId>,
}

impl Samples<'_> {
    pub fn are_all_ready(&self) -> bool {
        self.are_valid && self.all.iter().all(|sample| sample.ready.is_some())
    }

    pub fn ready(&self) -> impl Iterator<Item = (&Sample<'_>, &Json)> {
        self.all.iter().filter_map(|sample| Some((sample, sample.ready.as_ref()?)))
    }
}

/// Installs a project with its own role, and waits for its samples.
pub async fn begin<'a>(bench: &Bench<'_>, project: &'a Project) -> Result<Samples<'a>> {
    bench.grant(project).await?;
    let mut samples = install(bench, project).await?;
    await_ready(bench, &mut samples, "become ready").await?;
    for (sample, _) in samples.ready() {
        bench.pass(&sample.subject.sample.to_string(), "becomes ready");
    }
    Ok(samples)
}

pub async fn install<'a>(bench: &Bench<'_>, project: &'a Project) -> Result<Samples<'a>> {
    bench.begin("Installing the samples".to_owned(), project.samples.len());
    let home = bench.home();
    let mut installer = bench.installer(&home);
    installer.install_crds(&project.crds).await?;
    let subjects: Vec<_> = project.samples.iter().map(|sample| Subject::new(project, sample)).collect();
    for trial in subjects.iter().filter_map(Subject::trial) {
        bench.stand_in_for(trial).await?;
    }
    installer.prepare(project).await?;
    {
        // Whoever installs an operator for one namespace puts the resources there.
        let watched = &bench.account.borrow().watched;
        let is_unwatched =
            |it: &&Subject| !watched.is_empty() && !watched.iter().any(|name| name == it.sample.namespace_or(&home));
        if let Some(Subject { sample, .. }) = subjects.iter().find(is_unwatched) {
            let error = sample.error("metadata.namespace", format!("the operator watches only {}", listed(watched)));
            return Err(error.help("leave the namespace out of the sample, or name another with --sample").into());
        }
    }
    let mut samples =
        Samples { all: Vec::new(), are_valid: true, earlier: everything(bench).await?.into_keys().collect() };
    for subject in subjects {
        match installer.install(subject.sample).await {
            Ok(installed) => samples.all.push(Sample { subject, installed, ready: None }),
            Err(error) => {
                let (place, message) = (Place::of(subject.sample, "spec"), error.to_string());
                let message = message.split_once("cannot apply ").map_or(&*message, |(_, cause)| cause);
                let help = "make the sample and the CRD's schema agree";
                bench.add(Rule::InvalidObject.error(
                    place,
                    format!("the API server refuses the sample {message}"),
                    help,
                ));
                samples.are_valid = false;
            }
        }
    }
    bench.start_operator(project)?;
    Ok(samples)
}

/// `what` is what a sample fails to do if it is not ready.
pub async fn await_ready(bench: &Bench<'_>, samples: &mut Samples<'_>, what: &str) -> Result<()> {
    // One after another, so that a right is missed once, and a sample that needs another has had time.
    let mut verdicts = Vec::new();
    for sample in &samples.all {
        verdicts.push(bench.settle(&sample.subject, &sample.installed, Goal::Ready).await?);
        bench.progress.inc(1);
    }
    let is_unfinished = |verdict: &Verdict| match verdict {
        Verdict::Failed(message) => is_beyond_the_sandbox(message),
        other => matches!(other, Verdict::TimedOut(_)),
    };
    let unfinished = samples.all.iter().zip(&verdicts).filter(|(_, verdict)| is_unfinished(verdict));
    let unfinished: Vec<_> = unfinished.map(|(sample, _)| sample.subject.sample).collect();
    for (sample, verdict) in samples.all.iter_mut().zip(verdicts) {
        let document = sample.subject.sample;
        // Its failure may be no more than the other one's.
        let other =
            unfinished.iter().find(|other| other.kind() != document.kind()).filter(|_| !is_unfinished(&verdict));
        match (other, verdict) {
            (Some(other), Verdict::Failed(cause) | Verdict::Stuck(cause)) if rule_for(&cause).0 == Rule::NotReady => {
                bench.skip(
                    &document.to_string(),
                    what,
                    format!("it may need {other}, which could not finish: {cause}"),
                );
            }
            (_, verdict) => sample.ready = judge(bench, &sample.subject, verdict, what),
        }
    }
    Ok(())
}

fn judge(bench: &Bench<'_>, subject: &Subject, verdict: Verdict, what: &str) -> Option<Json> {
    let finding = match verdict {
        Verdict::Reached(resource) => return Some(resource),
        Verdict::Failed(message) | Verdict::Stuck(message) => subject.failure(what, &message),
        Verdict::TimedOut(message) => {
            let message = format!("whether {} would {what} is not known: {message}", subject.sample);
            subject.finding(Rule::Incomplete, &ObjectId::default(), message, "raise --timeout")
        }
    };
    bench.add(finding);
    None
}

pub async fn exercise(bench: &Bench<'_>, samples: &Samples<'_>) -> Result<()> {
    bench.begin("Testing and repairing".to_owned(), samples.ready().count());
    for (sample, resource) in samples.ready() {
        if sample.subject.watch.is_some() {
            chart_tests::run(bench, &sample.subject, resource).await?;
        }
        settles(bench, sample, samples.all.len()).await?;
        repair(bench, sample, samples.all.len()).await?;
        bench.progress.inc(1);
    }
    Ok(())
}

async fn latest(bench: &Bench<'_>, sample: &Sample<'_>) -> Result<(Json, Children)> {
    let Installed { resource, name, .. } = &sample.installed;
    let resource = bench.client.get(resource, name, Detail::Full).await?.unwrap_or_default();
    let children = bench.children(&resource, [].iter()).await?;
    Ok((resource, children))
}

/// A chart says in a notice that it does not settle. A role is run again, by a restart, and must change nothing.
async fn settles(bench: &Bench<'_>, sample: &Sample<'_>, resources: usize) -> Result<()> {
    let Sample { subject, .. } = sample;
    bench.rest(resources).await?;
    let (resource, before) = latest(bench, sample).await?;
    let mut faults: Vec<_> =
        notices(&resource).filter(|it| is_about_unrest(it)).map(|it| (ObjectId::default(), it.to_owned())).collect();
    if subject.watch.is_none() {
        bench.start_operator(subject.project)?;
        bench.rest(resources).await?;
        let (_, after) = latest(bench, sample).await?;
        let restarted = pods::restarted(&before, &after).into_iter();
        faults.extend(restarted.map(|id| (id.clone(), format!("a second run restarts the pods of {id}"))));
        let secrets = before.iter().filter(|(id, _)| id.is("", "Secret"));
        let changed = secrets.filter(|(id, old)| after.get(id).is_some_and(|new| new.json["data"] != old.json["data"]));
        faults.extend(changed.map(|(id, _)| (id.clone(), format!("a second run changes {id}"))));
    }
    if faults.is_empty() {
        bench.pass(&subject.sample.to_string(), "settles");
    }
    for (id, fault) in faults {
        let help = "have the same resource give the same objects, and keep what is generated";
        bench.add(subject.finding(
            Rule::UnstableOutput,
            &id,
            format!("{} does not settle: {fault}", subject.sample),
            help,
        ));
    }
    Ok(())
}

fn is_about_unrest(notice: &str) -> bool {
    ["in a row", "keeps changing"].iter().any(|sign| notice.contains(sign))
}

/// Deletes every child that can be made again without loss.
async fn repair(bench: &Bench<'_>, sample: &Sample<'_>, resources: usize) -> Result<()> {
    let Sample { subject, installed, .. } = sample;
    let (_, mut missing) = latest(bench, sample).await?;
    let is_watched = |id: &ObjectId| subject.project.selections.iter().any(|it| id.is(&it.group, &it.kind));
    missing.retain(|id, child| {
        let holds_data = holds_data(id) || id.is_crd() || id.is("", "Secret") || deletes_claims(&child.json);
        !child.is_hook && !holds_data && !runs_to_completion(id) && !is_watched(id)
    });
    for id in missing.keys() {
        bench.delete(id).await?;
    }
    // A child that is not watched is repaired at the end of the period, which a restart stands for.
    for restarts in [false, true] {
        if restarts && !missing.is_empty() {
            bench.start_operator(subject.project)?;
        }
        if !missing.is_empty() {
            bench.rest(resources).await?;
        }
        for id in missing.keys().cloned().collect::<Vec<_>>() {
            if bench.find(&id, Detail::Metadata).await?.is_some() {
                missing.remove(&id);
            }
        }
    }
    let verdict = bench.settle(subject, installed, Goal::Ready).await?;
    if judge(bench, subject, verdict, "become ready again once its children are deleted").is_none() {
        return Ok(());
    }
    if missing.is_empty() {
        bench.pass(&subject.sample.to_string(), "is repaired");
    }
    for id in missing.keys() {
        let message = format!("{id} does not come back when it is deleted, and {} stays ready", subject.sample);
        bench.add(subject.finding(Rule::NotRepaired, id, message, "make it in every run, and not only in the first"));
    }
    Ok(())
}

/// Deletes the samples, and looks for what stays.
pub async fn end(bench: &Bench<'_>, samples: &Samples<'_>) -> Result<()> {
    bench.begin("Deleting the samples".to_owned(), samples.all.len());
    let (mut owners, mut are_gone) = (BTreeMap::new(), true);
    for sample in samples.all.iter().rev() {
        let (subject, Installed { resource, name, uid }) = (&sample.subject, &sample.installed);
        if sample.ready.is_some() {
            owners.extend(latest(bench, sample).await?.1.into_keys().map(|id| (id, subject)));
        }
        bench.client.delete(resource, name, uid).await?;
        match bench.settle(subject, &sample.installed, Goal::Deleted).await? {
            Verdict::Reached(_) => bench.pass(&subject.sample.to_string(), "is deleted"),
            verdict @ Verdict::TimedOut(_) => {
                are_gone &= judge(bench, subject, verdict, "go when it is deleted").is_some()
            }
            Verdict::Failed(message) | Verdict::Stuck(message) => {
                let mut finding = subject.failure("go when it is deleted", &message);
                if ![Rule::MissingRbac, Rule::Incomplete].contains(&finding.rule) {
                    finding.rule = Rule::NotDeleted;
                }
                bench.add(finding);
                are_gone = false;
            }
        }
        bench.progress.inc(1);
    }
    if are_gone && let Some((first, _)) = samples.ready().next() {
        let mut left = everything(bench).await?;
        left.retain(|id, object| !samples.earlier.contains(id) && is_left_behind(id, object));
        for (id, object) in &left {
            let subject = owners.get(id).copied().unwrap_or(&first.subject);
            let help = match object["metadata"]["annotations"][HOOK_OF].is_string() {
                true => "a hook outlives its release: give it the delete policy `hook-succeeded`, or make it no hook",
                false => "delete it with the resource, or annotate it with `helm.sh/resource-policy: keep`",
            };
            let message = format!("{id} stays after {} is deleted", subject.sample);
            bench.add(subject.finding(Rule::LeftBehind, id, message, help).error_if(false));
            bench.delete(id).await?;
        }
        if left.is_empty() {
            bench.pass(&first.subject.project.files.name, "leaves nothing behind");
        }
    }
    Ok(())
}

/// What has an owner goes with it, or stays because that does. Volumes and CRDs are meant to stay, and so are the
/// passwords for those volumes.
fn is_left_behind(id: &ObjectId, object: &Json) -> bool {
    let metadata = &object["metadata"];
    let is_by_operator = |entry: &Json| !text(&entry["manager"]).starts_with("kube-") && entry["manager"] != MANAGER;
    let is_hook = metadata["annotations"][HOOK_OF].is_string();
    items(&metadata["managedFields"]).iter().any(is_by_operator)
        && items(&metadata["ownerReferences"]).is_empty()
        && metadata["deletionTimestamp"].is_null()
        && !is_kept(object)
        && !holds_data(id)
        && !id.is_crd()
        && (is_hook || !id.is("", "Secret"))
}

/// The metadata of every object in the cluster but Events.
async fn everything(bench: &Bench<'_>) -> Result<BTreeMap<ObjectId, Json>> {
    let catalog = bench.discovery.no_older_than(Duration::ZERO).await?;
    let is_preferred = |it: &&std::sync::Arc<_>| {
        let it: &opwright_cluster::Resource = it;
        !["Event", "ComponentStatus"].contains(&it.kind.as_str())
            && catalog.preferred(&it.group, &it.kind).is_some_and(|best| **best == *it)
    };
    let lists = catalog.resources().filter(is_preferred).map(async |resource| {
        // Reviews and the like cannot be listed.
        let objects = bench.client.list(&everywhere((**resource).clone(), Detail::Metadata)).await.unwrap_or_default();
        objects
            .into_iter()
            .map(|object| (resource.id(&opwright_cluster::Name::of(&object)), object))
            .collect::<Vec<_>>()
    });
    Ok(join_all(lists).await.into_iter().flatten().collect())
}
