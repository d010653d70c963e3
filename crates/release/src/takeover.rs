//! Gives a state to a latest revision that has none that we can use: Helm made it, or it was restored from a backup.

use std::sync::Arc;
use std::time::{Duration, Instant};

use opwright_apply::{Desired, Entry, ObjectSet};
use opwright_manifest::{Fingerprint, text};

use crate::plan::Plan;
use crate::record::Body;
use crate::renderer::relocated;
use crate::revision::{Revision, Status, Stored};
use crate::state::{FORMAT, Stage, State};
use crate::{Error, Release, Step, migrate, search};

/// Helm's own default timeout: after it, a command that has not finished was killed.
const PATIENCE_WITH_HELM: Duration = Duration::from_secs(300);

/// The latest revision of a history that has been read.
pub(crate) async fn latest(release: &mut Release<'_>) -> Result<Option<Revision>, Error> {
    let Some(stored) = release.history.records.last().cloned() else { return Ok(None) };
    let mut latest = match release.history.open(&stored)? {
        Some(ours) => {
            release.memo.last_ours = Some(Instant::now());
            ours
        }
        None => Box::pin(inherit(release, stored)).await?,
    };
    relocate_if_restored(release, &mut latest).await?;
    release.objects.identity.restored_from.clone_from(&latest.state.restored_from);
    Ok(Some(latest))
}

/// Gives way to a Helm command that began while we were running.
pub(crate) fn wait_for_helm(release: &mut Release) -> Result<(), Error> {
    let is_busy = |stored: &Stored| stored.status.is_pending() || stored.status == Status::Uninstalling;
    match (release.history.records.last(), release.memo.last_ours.map(|seen| seen + PATIENCE_WITH_HELM)) {
        (Some(last), Some(until)) if last.state.is_none() && is_busy(last) && until > Instant::now() => {
            release.objects.again_in(Duration::from_secs(2));
            Err(Error::Waiting(format!("another Helm client is working on revision {}", last.number)))
        }
        _ => Ok(()),
    }
}

/// False if the revision has an object in a version of its kind that the cluster has dropped.
pub(crate) fn is_served(release: &Release, body: &Body) -> Result<bool, Error> {
    let catalog = release.catalog();
    let is_dropped = |object: &Desired| {
        let is_unknown = catalog.unavailable().any(|api| api == object.api_version());
        catalog.find(object.api_version(), &object.id().kind).is_none() && !is_unknown
    };
    Ok(!release.read_plan(body)?.objects.iter().any(is_dropped))
}

async fn inherit(release: &mut Release<'_>, stored: Arc<Stored>) -> Result<Revision, Error> {
    let (target, body) = (release.target, release.history.read_body(stored.number).await?);
    let chart = text(&body.chart()["metadata"]["name"]).to_owned();
    let is_unclaimed = stored.controller.is_none() && stored.owner.is_none();
    if is_unclaimed && target.chart_name.as_ref().is_some_and(|ours| *ours != chart) {
        release.history.records.clear();
        release.step = Step::Install;
        return Err(Error::NameTaken { name: target.release.name.clone(), reason: format!("is of the chart {chart}") });
    }
    // Which rotation it has had is not known, and not knowing changes no password.
    let mut state = State { format: FORMAT, rotation: target.options.rotation, ..State::default() };
    // Later records of ours may have been deleted.
    state.objects.stale = search::by_label(release).await?;
    // Whatever was applied since the last complete revision may exist.
    let history = &release.history;
    let since = history.deployed().map_or(0, |deployed| deployed.number);
    for earlier in history.records.iter().filter(|other| (since..stored.number).contains(&other.number)) {
        match history.open(earlier)?.map(|ours| ours.state.objects) {
            Some(ours) => {
                state.objects.stale.extend(ours.inventory.into_iter().chain(ours.stale));
                state.objects.runs.merge(ours.runs);
            }
            None => {
                state.objects.stale.extend(inherited(&release.read_plan(&history.read_body(earlier.number).await?)?))
            }
        }
    }
    let plan = release.read_plan(&body)?;
    state.objects.aim_at(inherited(&plan));
    state.note_hooks(&plan);
    state.is_automatic = true;
    state.is_install = history.records.iter().all(|other| other.number == stored.number || !other.was_deployed())
        && (stored.number == 1 || stored.status != Status::Deployed);
    state.stage = match stored.status {
        Status::Deployed => Stage::Done,
        Status::Uninstalling | Status::Uninstalled => Stage::Delete,
        _ => Stage::BeforeApply,
    };
    let mut revision = Revision::new(stored, state, Some(body));
    release.publish(&mut revision);
    Ok(revision)
}

fn inherited(plan: &Plan) -> impl Iterator<Item = Entry> {
    plan.objects.iter().map(|object| Entry { inherited: true, fixed_spec: object.fixed_spec, ..object.entry.clone() })
}

/// Gives a revision from another namespace a state that lists only the restored copies. Its manifest is for the old
/// namespace, so it is never applied: a new revision is due instead.
async fn relocate_if_restored(release: &Release<'_>, latest: &mut Revision) -> Result<(), Error> {
    if latest.stored.owner.as_deref() == Some(&release.target.owner.uid) && !migrate::is_due(release, latest) {
        return Ok(());
    }
    let (from, to) = (release.history.body(latest).await?.record.namespace.clone(), &release.target.release.namespace);
    if from.is_empty() || from == *to {
        return Ok(());
    }
    // What lay outside the old namespace still belongs to the release there.
    let copies = |entries: &[Entry]| {
        let copy = |entry: &Entry| Entry {
            id: relocated(&entry.id, &from, to),
            body: Fingerprint::default(),
            fields: None,
            ..entry.clone()
        };
        entries.iter().filter(|entry| entry.id.namespace == from).map(copy).collect()
    };
    let old = &latest.state;
    latest.state = State {
        format: FORMAT,
        stage: if old.stage > Stage::Done { Stage::Delete } else { Stage::BeforeApply },
        objects: ObjectSet {
            stale: copies(&old.objects.stale),
            runs: old.objects.runs.clone().moved(&from, to),
            ..ObjectSet::of(copies(&old.objects.inventory))
        },
        is_install: old.is_install,
        rotation: old.rotation,
        steered: Some(Default::default()),
        restored_from: Some(from.clone()),
        ..State::default()
    };
    latest.is_restored = true;
    Ok(())
}
