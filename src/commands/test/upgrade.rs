//! The move from an earlier project to this one, with the earlier one's samples in the cluster.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use opwright_check::{Finding, Input, Place, Rule, Settings};
use opwright_cluster::Detail;
use opwright_engine::preview::dropped_fields;
use opwright_manifest::{ObjectId, is_secret_name, listed, text};
use opwright_operator::ROLLOUT;
use serde_json::{Value as Json, json};

use super::bench::Bench;
use super::life_cycle::{self, Sample, Samples};
use super::objects::Children;
use super::pods;
use super::settle::{Goal, Verdict, notices};
use super::subject::Subject;
use crate::local::install::Installed;
use crate::local::project::Project;

const NO_EFFECT: &str = " has no effect: the chart never reads it";

/// Returns the earlier project's samples, as the later one serves them.
pub async fn test<'a>(bench: &Bench<'_>, earlier: &'a Project, project: &'a Project) -> Result<Samples<'a>> {
    bench.grant(earlier).await?;
    bench.grant_the_rest().await?;
    let mut samples = life_cycle::install(bench, earlier).await?;
    let mut before = Vec::new();
    for Sample { subject, installed, .. } in &samples.all {
        let resource = match bench.settle(subject, installed, Goal::Ready).await? {
            Verdict::Reached(resource) => resource,
            Verdict::Failed(cause) | Verdict::Stuck(cause) | Verdict::TimedOut(cause) => {
                bail!("{} does not become ready with the earlier project: {cause}", subject.sample)
            }
        };
        before.push((bench.children(&resource, [].iter()).await?, resource));
        bench.progress.inc(1);
    }

    bench.begin("Upgrading".to_owned(), samples.all.len());
    bench.stop_operator();
    compare_schemas(bench, earlier, project);
    // A failure of one sample would halt the roll-out for the others.
    let at_once = json!({"metadata": {"annotations": {ROLLOUT: "now"}}});
    for Sample { subject, installed, .. } in &mut samples.all {
        *subject = Subject::new(project, subject.sample);
        if let Some(trial) = subject.trial() {
            bench.client.merge(&installed.resource.path(&installed.name), &at_once, Detail::Metadata).await?;
            bench.stand_in_for(trial).await?;
        }
    }
    if !install_crds(bench, project, &mut samples).await? {
        samples.all.clear();
        samples.are_valid = false;
        return Ok(samples);
    }
    bench.grant(project).await?;
    bench.start_operator(project)?;
    bench.rest(samples.all.len()).await?;
    life_cycle::await_ready(bench, &mut samples, "take the upgrade").await?;
    for (sample, (children, resource)) in samples.all.iter().zip(&before) {
        // One that has failed may have come part of the way.
        let Installed { resource: kind, name, .. } = &sample.installed;
        let upgraded = &bench.client.get(kind, name, Detail::Full).await?.unwrap_or_default();
        let after = bench.children(upgraded, children.keys()).await?;
        let mut findings = lost_fields(&sample.subject, resource, upgraded);
        findings.extend(compare(bench, &sample.subject, children, &after));
        if findings.is_empty() && sample.ready.is_some() {
            bench.pass(&sample.subject.sample.to_string(), "takes the upgrade");
        }
        findings.into_iter().for_each(|finding| bench.add(finding));
    }
    Ok(samples)
}

/// The samples show only the fields that they set. `check` knows what becomes of the others.
fn compare_schemas(bench: &Bench, earlier: &Project, project: &Project) {
    let inputs = |project: &Project| Vec::from_iter(project.dir.clone().map(Input::Path));
    let report =
        opwright_check::check(&inputs(project), &Settings { previous: inputs(earlier), ..Settings::default() });
    let findings = report.findings.into_iter().chain(report.suppressed.into_iter().map(|(finding, _)| finding));
    findings.filter(|finding| finding.rule == Rule::CrdUpgrade).for_each(|finding| bench.add(finding));
}

/// Returns whether the samples are still served.
async fn install_crds(bench: &Bench<'_>, project: &Project, samples: &mut Samples<'_>) -> Result<bool> {
    let help = "a CRD must go on serving what is stored";
    for crd in &project.crds {
        if let Err(error) = bench.installer("").install_crds(std::slice::from_ref(crd)).await {
            let cause = error.to_string();
            let cause = cause.split_once("cannot apply ").map_or(&*cause, |(_, cause)| cause);
            bench.add(Rule::CrdUpgrade.error(
                Place::of(crd, "spec.versions"),
                format!("the API server refuses the {cause}"),
                help,
            ));
            return Ok(false);
        }
    }
    let catalog = bench.discovery.no_older_than(std::time::Duration::ZERO).await?;
    for Sample { subject, installed, .. } in &mut samples.all {
        let (sample, old) = (subject.sample, &installed.resource);
        let is_watched = project.selections.iter().any(|watch| watch.group == old.group && watch.kind == old.kind);
        let served = catalog.find(&old.api_version(), &old.kind).or(catalog.preferred(&old.group, &old.kind));
        let Some(served) = served.filter(|_| is_watched) else {
            let message = format!("the new operator does not serve {sample}, so it cannot be changed or deleted");
            bench.add(Rule::CrdUpgrade.error(
                Place::of(sample, "kind"),
                message,
                "keep the watch until no resource is left",
            ));
            return Ok(false);
        };
        installed.resource = served.clone();
    }
    Ok(true)
}

/// What the resource says, and the new CRD drops or the new chart does not read.
fn lost_fields(subject: &Subject, before: &Json, after: &Json) -> Vec<Finding> {
    let dropped =
        dropped_fields(&before["spec"], &after["spec"], "spec").into_iter().map(|path| (path, "the new CRD drops"));
    let known: BTreeSet<_> = notices(before).filter_map(|notice| Some(notice.split_once(NO_EFFECT)?.0)).collect();
    let unread =
        notices(after).filter_map(|notice| Some(notice.split_once(NO_EFFECT)?.0)).filter(|path| !known.contains(path));
    let finding = |(path, cause): (String, &str)| {
        let message = format!("{cause} {path}, which {} sets", subject.sample);
        let help = "keep the field in the CRD, and name its successor under `renamed` in the watch";
        Finding {
            place: Place::of(subject.sample, &path),
            ..subject.finding(Rule::CrdUpgrade, &ObjectId::default(), message, help)
        }
    };
    dropped.chain(unread.map(|path| (path.to_owned(), "the new chart does not read"))).map(finding).collect()
}

/// Notes what the upgrade did, and returns what of that is a fault.
fn compare(bench: &Bench, subject: &Subject, before: &Children, after: &Children) -> Vec<Finding> {
    let (sample, mut findings) = (subject.sample, Vec::new());
    let note = |what: &str, ids: Vec<&ObjectId>| {
        ids.iter().for_each(|id| bench.note(format!("for {sample}, the upgrade {what} {id}")))
    };
    let lasting = || before.iter().filter(|(_, child)| !child.is_hook).map(|(id, _)| id);
    note("restarts the pods of", pods::restarted(before, after));
    note("prunes", lasting().filter(|id| !after.contains_key(id)).collect());
    note(
        "no longer makes, but leaves,",
        lasting().filter(|id| after.get(id).is_some_and(|it| !it.is_listed)).collect(),
    );
    note("replaces", lasting().filter(|id| after.get(id).is_some_and(|it| it.uid != before[id].uid)).collect());
    note(
        "adds",
        after.iter().filter(|(id, child)| !child.is_hook && !before.contains_key(id)).map(|(id, _)| id).collect(),
    );

    if let Some(loss) = pods::lost_claim(before, after) {
        let instead = loss.successor.map(|claim| format!(", and gives them the empty {claim}")).unwrap_or_default();
        let message = format!("the upgrade takes the claim {} from the pods of {sample}{instead}", loss.claim);
        findings.push(subject.finding(
            Rule::DataLoss,
            &loss.maker,
            message,
            "keep the names of claims and StatefulSets",
        ));
    }
    for (id, old) in before.iter().filter(|(id, _)| id.is("", "Secret")) {
        let (passwords, others): (Vec<_>, Vec<_>) =
            changed_keys(id, before, after).into_iter().partition(|(_, is)| *is);
        let keys = |keys: Vec<(&str, bool)>| listed(keys.into_iter().map(|(key, _)| key));
        if !others.is_empty() {
            bench.note(format!("for {sample}, the upgrade changes {} of {id}", keys(others)));
        }
        if !passwords.is_empty() && old.json["type"] != "kubernetes.io/service-account-token" {
            let message = format!("the upgrade changes or drops {} of {id}", keys(passwords));
            let help =
                "whatever has stored the old value is locked out; keep the Secret's name, the key and how it is made";
            findings.push(subject.finding(Rule::SecretChanged, id, message, help));
        }
    }
    for (workload, source) in pods::stale(before, after) {
        let message = format!("the upgrade changes {source}, and the pods of {workload} keep the old value");
        let help = "put a checksum of it into an annotation of the pods, so that they are restarted";
        findings.push(subject.finding(Rule::LostChange, &workload, message, help).error_if(false));
    }
    findings
}

/// The keys of a Secret whose value is changed, or that the pods now take from elsewhere with another value. Each comes
/// with whether it is a credential.
fn changed_keys<'a>(id: &ObjectId, before: &'a Children, after: &Children) -> Vec<(&'a str, bool)> {
    let (read_before, read_after) = (pods::readings(before), pods::readings(after));
    let data = before[id].json["data"].as_object().into_iter().flatten().filter(|(_, value)| !text(value).is_empty());
    let judged = data.filter_map(|(key, value)| {
        let names: Vec<_> =
            read_before.iter().filter(|it| it.source == *id && it.key == key).map(|it| it.name).collect();
        let now = after.get(id).filter(|child| child.is_listed).map(|child| &child.json["data"][key]);
        let is_rewritten = now.is_some_and(|now| now.is_string() && now != value);
        let is_in_use = match names.is_empty() {
            true => after
                .values()
                .filter(|it| it.is_listed)
                .any(|it| it.json["data"].as_object().is_some_and(|data| data.values().any(|it| it == value))),
            false => read_after.iter().any(|reading| reading.value == value),
        };
        (is_rewritten || !is_in_use).then(|| (key.as_str(), is_credential(key) || names.into_iter().any(is_credential)))
    });
    judged.collect()
}

fn is_credential(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    is_secret_name(name)
        || ["pass", "pw", "pwd", "secret", "key", "cookie", "salt"].iter().any(|ending| lower.ends_with(ending))
}
