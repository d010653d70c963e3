//! Shows a platform without changing it: how far it has got, and what another payload would do to it.

use std::sync::Arc;
use std::time::Duration;

use opwright_apply::{Diff, Failure, Informers, Memo, Mode, Removal};
use opwright_cluster::{Client, Detail, Discovery, Name, Scope, Waker};
use opwright_engine::policy::PolicySnapshot;
use opwright_manifest::{PodPaths, text};
use serde_json::Value as Json;

use crate::error::Error;
use crate::objects::Objects;
use crate::pass::asked_capabilities;
use crate::payload::{Archive, Payload};
use crate::plan::{Action, Places, Plan, Terms, shape_of};
use crate::preconditions::{Cause, objections};
use crate::preflight::{DryRun, Verdict};
use crate::record::{Chain, Record};
use crate::retire::{reason_to_stay, stays, why_in_use};
use crate::store::read_record;
use crate::subject::{Content, Spec};
use crate::{GROUP, KIND, NAME, VERSION_NAME};

async fn record_of(client: &Client, subject: &Content) -> Result<Record, Error> {
    let Some(home) = &subject.home else { return Ok(Record::default()) };
    Ok(read_record(client, home).await?.map(|(record, _)| record).unwrap_or_default())
}

/// Each level's components in order, as of the operator's latest pass.
pub async fn progress(client: &Client, cluster_version: &Json) -> Result<Vec<Chain>, Error> {
    Ok(record_of(client, &Content::of(cluster_version)).await?.progress)
}

/// What going to this payload would add, change and remove. Every write is a dry run.
pub async fn compare(
    client: &Client,
    discovery: &Arc<Discovery>,
    policies: &PolicySnapshot,
    archive: Archive,
    image: Option<&str>,
) -> Result<Diff, Error> {
    let live = match discovery.catalog().preferred(GROUP, KIND) {
        Some(resource) => client.get(resource, &Name::new("", VERSION_NAME), Detail::Full).await,
        None => Ok(None),
    };
    let subject = Content::of(&live.map_err(Error::of("read the ClusterVersion"))?.unwrap_or_default());
    let spec = subject.spec.as_ref().map_err(|cause| Error::Input(cause.clone()))?;
    let mut record = record_of(client, &subject).await?;

    let assumed = record.history.latest().map_or("localhost/release", |latest| &latest.image);
    let (named, filter) = (image.unwrap_or(assumed).to_owned(), record.filter.clone());
    let loaded = tokio::task::spawn_blocking(move || Payload::load(Arc::new(archive), &named, &filter)).await;
    let payload = Arc::new(loaded.unwrap_or_else(|error| Err(error.to_string())).map_err(Error::Input)?);
    let places =
        Places::new(&payload, &discovery.catalog(), subject.home.as_deref().unwrap_or(client.default_namespace()));
    let shape = shape_of(policies.governing(&places.namespaces_with_pods(&payload)).await.map_err(Error::Input)?);
    let capabilities = record.capabilities_for(&payload, &places, &asked_capabilities(spec, &payload));
    let plan = Plan::new(Terms { payload, capabilities, places, shape }).map_err(Error::Input)?;
    record.aim_at(&plan);

    let mut comparison = Diff { notices: plan.notices.clone(), ..Diff::default() };
    comparison.notices.extend(warnings(&subject, &record, plan.payload(), image.is_none()));
    let informers = Informers::new(client.clone(), discovery.clone(), Scope::Namespace, &[NAME.into()]);
    let (mut memo, waker): (Memo, Waker) = (Memo::default(), Arc::new(|| {}));
    let mut objects = Objects::new(&informers, (Mode::Diff, Duration::ZERO), subject.may_recreate, &mut memo, &waker);
    dry_run(&mut objects, &plan, &record, spec, &mut comparison).await?;
    let is_upgrade = record.history.last_completed().is_some();
    let tombstones = plan
        .steps
        .iter()
        .filter_map(|step| if let Action::Delete(member) = &step.action { Some(&**member) } else { None });
    let tombstones: Vec<_> = tombstones.filter(|member| is_upgrade && !spec.is_unmanaged(member.id())).collect();
    let dropped = record
        .retired
        .iter()
        .map(|retired| &retired.member)
        .filter(|member| tombstones.iter().all(|it| it.id() != member.id()));
    let mut leaving: Vec<_> =
        tombstones.iter().map(|member| (*member, true)).chain(dropped.map(|member| (member, false))).collect();
    leaving.sort_by_key(|(member, _)| member.id().is_crd());
    for (member, is_tombstone) in
        leaving.into_iter().filter(|(_, is_tombstone)| *is_tombstone || plan.payload().skipped.is_empty())
    {
        let reason = match reason_to_stay(member, spec).filter(|_| !is_tombstone) {
            None => (objects.remove(member, is_tombstone).await? == Removal::InUse).then(|| why_in_use(member.id())),
            reason => reason,
        };
        comparison.notices.extend(reason.map(|reason| stays(member.id(), reason)));
    }
    comparison.add_changes(objects.changes, &PodPaths::default());
    comparison.mask(&objects.applier);
    Ok(comparison)
}

/// Takes each managed object as a pass would, without waiting for its turn.
async fn dry_run(
    objects: &mut Objects<'_>,
    plan: &Plan,
    record: &Record,
    spec: &Spec,
    diff: &mut Diff,
) -> Result<(), Error> {
    let (mut dry_run, pod_paths) = (DryRun::default(), PodPaths::default());
    for (position, member) in record.shipped.iter().enumerate().filter(|(_, it)| !spec.is_unmanaged(it.id())) {
        let (id, mut member) = (member.id(), member.clone());
        match dry_run.take(objects, plan, position, &mut member).await {
            Ok(Verdict::Accepted) => diff.notices.extend(member.notice().map(str::to_owned)),
            Ok(Verdict::Unchecked(failure)) => {
                diff.notices.push(format!("{id} is shown unchecked: {}", failure.answer));
                let wanted = plan.wanted(&plan.objects[position]).map_err(Error::Input)?.object;
                let live = objects.applier.reader.read_whole(id, text(&wanted["apiVersion"])).await?;
                diff.add(id, live, wanted, &pod_paths);
            }
            Ok(Verdict::Refused(Failure { message, .. })) | Err(message) => diff.refusals.push(message),
        }
        diff.add_changes(std::mem::take(&mut objects.changes), &pod_paths);
    }
    Ok(())
}

fn warnings(subject: &Content, record: &Record, payload: &Payload, is_image_assumed: bool) -> Vec<String> {
    let upgradeable = subject.condition("Upgradeable");
    let obstacle = (upgradeable["status"] == "False")
        .then(|| Cause::new(text(&upgradeable["reason"]), text(&upgradeable["message"])));
    let objections = objections(&record.history, &payload.metadata.semver, obstacle.as_slice());
    let mut warnings: Vec<_> = objections
        .iter()
        .map(|objection| format!("as an update it would be refused unless forced: {objection}"))
        .collect();
    let is_other = record.history.latest().is_none_or(|latest| latest.version != payload.version());
    if is_image_assumed && is_other && payload.manifests.iter().any(|manifest| manifest.body.contains(&payload.image)) {
        warnings.push(format!("its image is taken to be {}; name another with --release-image", payload.image));
    }
    warnings
}
