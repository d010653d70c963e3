//! How the latest revision stands, for a front end to decide by.

use std::sync::Arc;

use opwright_apply::Drift;
use opwright_chart::Chart;
use opwright_manifest::{Fingerprint, ObjectId, objects_of, split_api_version, text};
use serde_json::{Map, Value as Json};

use crate::history::History;
use crate::plan::Plan;
use crate::record::Body;
use crate::revision::{Revision, Status};
use crate::state::{Stage, State};
use crate::{ChartSource, Error, Release, Tests, Values, rotation, takeover};

/// The latest revision of a release.
#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    /// Its number.
    pub revision: u32,
    /// The action that made it.
    pub made_by: Action,
    /// How far it has got.
    pub phase: Phase,
    /// Whether it was made from the chart and values that are now asked for.
    pub is_in_sync: bool,
    /// None until its tests are first run.
    pub tests: Option<Tests>,
    /// The Unix time at which it or its tests failed; none if that happened under another program.
    pub failed_at: Option<i64>,
    /// The latest earlier revision that was deployed.
    pub fallback: Option<u32>,
}

/// The actions of Helm that make a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// `helm install`.
    Install,
    /// `helm upgrade`.
    Upgrade,
    /// `helm rollback`.
    Rollback,
}

/// How far a revision has got.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// Its hooks or objects are under way.
    Pending,
    /// It is complete.
    Deployed,
    /// It has failed for good, for this reason.
    Failed(String),
    /// An uninstall has begun.
    Uninstalling,
    /// Only its record is left.
    Uninstalled,
}

/// What a revision's record says.
pub struct Snapshot {
    /// From the chart's metadata.
    pub chart_name: String,
    /// From the chart's metadata.
    pub chart_version: String,
    /// From the chart's metadata; empty if it has none.
    pub app_version: String,
    /// Without the chart's defaults.
    pub values: Arc<Map<String, Json>>,
    /// The chart's own, without those of its subcharts.
    pub defaults: Map<String, Json>,
    /// When the release's first revision was made, in RFC 3339.
    pub first_deployed: String,
    /// When this one was.
    pub last_deployed: String,
    /// Its objects as text, secrets included.
    pub manifest: String,
    /// Its objects and the chart's CRDs, each with the version of its API.
    pub objects: Vec<(ObjectId, String)>,
    /// The names of the test hooks that are run, each with Helm's `last_run`.
    pub tests: Vec<(String, Json)>,
}

impl State {
    pub(crate) fn action(&self) -> Action {
        match (self.rollback_to, self.is_install) {
            (Some(_), _) => Action::Rollback,
            (None, true) => Action::Install,
            (None, false) => Action::Upgrade,
        }
    }
}

/// The latest revision, and whether it was made from these inputs.
pub(super) async fn read(
    release: &mut Release<'_>,
    source: &ChartSource,
    values: &Values,
    trusts_record: bool,
) -> Result<Option<(Revision, bool)>, Error> {
    release.history.read(release.front).await?;
    takeover::wait_for_helm(release)?;
    let Some(mut latest) = takeover::latest(release).await? else { return Ok(None) };
    let inputs = source.inputs(values);
    if latest.state.inputs.is_unknown() && !latest.status().is_pending() {
        let is_foreign = latest.stored.state.is_none();
        let is_candidate = is_foreign && !latest.is_restored && trusts_record;
        let body = release.history.body(&mut latest).await?;
        let is_same = is_candidate && was_made_from(body, &source.chart, values) && takeover::is_served(release, body)?;
        if is_foreign {
            latest.state.tests = tests_of(body);
        }
        // Anything but these inputs will do, and saves reading the record again.
        latest.state.inputs = if is_same { inputs } else { Fingerprint::of(&latest.stored.uid) };
    }
    // A toleration, say, may be all that a failed revision lacked.
    let has_new_overrides = latest.status() == Status::Failed
        && latest.stored.state.is_some()
        && latest.state.overrides != release.front.overrides();
    let is_in_sync = latest.state.inputs == inputs
        && !has_new_overrides
        && !rotation::is_redraw_due(release.target, &latest)
        && !has_lost_an_api(release, source, &mut latest).await?;
    Ok(Some((latest, is_in_sync)))
}

/// Whether drift can no longer be seen to, as the cluster has dropped an API for which the chart may have another.
async fn has_lost_an_api(
    release: &mut Release<'_>,
    source: &ChartSource,
    latest: &mut Revision,
) -> Result<bool, Error> {
    let now = release.catalog().fingerprint;
    let is_checked = latest.state.capabilities == now || release.memo.capabilities == Some(now);
    if is_checked || release.target.options.drift == Drift::Ignore || !source.chart.reads_capabilities() {
        return Ok(false);
    }
    let is_served = takeover::is_served(release, release.history.body(latest).await?)?;
    release.memo.capabilities = is_served.then_some(now);
    Ok(!is_served)
}

fn was_made_from(body: &Body, chart: &Chart, values: &Values) -> bool {
    let stored = body.chart();
    let config = Json::from(body.record.config.as_deref().cloned().unwrap_or_default());
    (text(&stored["metadata"]["name"]), text(&stored["metadata"]["version"])) == (chart.name(), chart.version())
        // As YAML, 2 and 2.0 are the same.
        && opwright_yaml::from_json(&config) == opwright_yaml::from_json(&Json::from((*values.map).clone()))
}

impl Latest {
    pub(super) fn of(latest: &Revision, is_in_sync: bool, history: &History) -> Self {
        let state = &latest.state;
        let phase = match latest.status() {
            Status::Uninstalled => Phase::Uninstalled,
            _ if state.stage > Stage::Done => Phase::Uninstalling,
            Status::Deployed => Phase::Deployed,
            status if status.is_pending() && latest.stored.state.is_some() => Phase::Pending,
            _ => Phase::Failed(
                state.failure.as_deref().unwrap_or("it failed or was cut off under another program").into(),
            ),
        };
        Self {
            revision: latest.number(),
            made_by: state.action(),
            phase,
            is_in_sync,
            tests: state.tests.clone(),
            failed_at: state.since,
            fallback: history.deployed_before(latest.number()),
        }
    }
}

impl Snapshot {
    pub(super) fn of(plan: Plan, body: Body, chart: &Chart) -> Self {
        let version = |object: &Json| split_api_version(text(&object["apiVersion"])).1.to_owned();
        let mut objects: Vec<_> = plan.objects.iter().map(|it| (it.id().clone(), version(&it.json))).collect();
        let crds = chart.parts().into_iter().filter(|part| part.path.starts_with("crds/"));
        let crds = crds.flat_map(|part| objects_of(&part.text()).unwrap_or_default());
        objects.extend(crds.map(|crd| (ObjectId::of(&crd), version(&crd))).filter(|(id, _)| id.is_crd()));
        let mut stored = body.chart();
        let metadata = stored["metadata"].take();
        let info = |key: &str| body.record.info.get(key).map_or("", text).to_owned();
        let last_run = |id: &ObjectId| {
            let hook = body.record.hooks.iter().find(|hook| hook.is(id));
            (id.name.clone(), hook.and_then(|hook| hook.other.get("last_run")).cloned().unwrap_or_default())
        };
        Self {
            chart_name: text(&metadata["name"]).to_owned(),
            chart_version: text(&metadata["version"]).to_owned(),
            app_version: text(&metadata["appVersion"]).to_owned(),
            first_deployed: info("first_deployed"),
            last_deployed: info("last_deployed"),
            objects,
            tests: plan.hooks_of("test").iter().map(|hook| last_run(hook.object.id())).collect(),
            values: body.record.config.unwrap_or_default(),
            defaults: stored["values"].as_object_mut().map(std::mem::take).unwrap_or_default(),
            manifest: body.record.manifest,
        }
    }
}

/// What `helm test`, or its library, has left in the record.
fn tests_of(body: &Body) -> Option<Tests> {
    let tests = || body.record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event == "test"));
    let ended = |phase| tests().find(|hook| hook.other.get("last_run").is_some_and(|run| run["phase"] == phase));
    match ended("Failed") {
        Some(hook) => Some(Tests::Failed(format!("the test {} failed", hook.name))),
        None => ended("Succeeded").map(|_| Tests::Passed),
    }
}
