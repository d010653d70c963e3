//! How a supervised release stands, for its front end to decide by.

use std::sync::Arc;

use opwright_manifest::{Fingerprint, ObjectId, objects_of, split_api_version, text};
use serde_json::{Map, Value as Json};

use crate::adopt::was_deployed;
use crate::record::Body;
use crate::revision::{Revision, Status};
use crate::state::{Stage, State};
use crate::{Error, Front, Pass, Tests, Values};

/// The latest revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub revision: u32,
    pub made_by: Action,
    pub phase: Phase,
    /// Whether it was made from the chart and values that are now asked for.
    pub is_in_sync: bool,
    pub tests: Option<Tests>,
    /// The Unix time at which it or its tests failed; none if that happened under another program.
    pub failed_at: Option<i64>,
    /// The latest earlier revision that was deployed.
    pub fallback: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Install,
    Upgrade,
    Rollback,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Pending,
    Deployed,
    Failed(String),
    Uninstalling,
    Uninstalled,
}

/// What a revision's record says.
pub struct Snapshot {
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: String,
    pub values: Arc<Map<String, Json>>,
    pub first_deployed: String,
    pub last_deployed: String,
    pub manifest: String,
    /// Each with the version of its API.
    pub objects: Vec<(ObjectId, String)>,
    pub tests: Vec<String>,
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

impl<F: Front> Pass<'_, F> {
    /// None if there is no release. The error is fit for a status.
    pub async fn standing(&mut self, values: &Values) -> Result<Option<Standing>, String> {
        self.secrets.extend(&values.secrets);
        let standing = match self.latest_in_sync(values).await {
            Ok(latest) => latest.map(|(latest, is_in_sync)| self.standing_of(&latest, is_in_sync)),
            Err(error) => return Err(self.describe(&error)),
        };
        Ok(standing)
    }

    pub(super) async fn latest_in_sync(&mut self, values: &Values) -> Result<Option<(Revision, bool)>, Error> {
        self.read_history().await?;
        self.wait_for_helm()?;
        let Some(mut latest) = self.latest().await? else { return Ok(None) };
        let inputs = self.inputs(values);
        if latest.state.inputs.is_unknown() && !latest.status().is_pending() {
            let is_foreign = latest.stored.state.is_none();
            let is_candidate = is_foreign && !latest.is_restored;
            let body = self.body(&mut latest).await?;
            let (is_same, tests) = (is_candidate && self.was_made_from(body, values), tests_of(body));
            if is_foreign {
                latest.state.tests = tests;
            }
            // Anything but these inputs will do, and saves reading the record again.
            latest.state.inputs = if is_same { inputs } else { Fingerprint::of(&latest.stored.uid) };
        }
        // A toleration, say, may be all that a failed revision lacked.
        let has_new_overrides = latest.status() == Status::Failed
            && latest.stored.state.is_some()
            && latest.state.overrides != self.front.overrides();
        let is_in_sync = latest.state.inputs == inputs && !has_new_overrides && !self.is_redraw_due(&latest);
        Ok(Some((latest, is_in_sync)))
    }

    fn was_made_from(&self, body: &Body, values: &Values) -> bool {
        let (chart, stored) = (&self.target.chart, body.chart());
        let config = Json::from(body.record.config.as_deref().cloned().unwrap_or_default());
        self.target.supervision.as_ref().is_some_and(|supervision| supervision.trusts_record)
            && (text(&stored["metadata"]["name"]), text(&stored["metadata"]["version"])) == (chart.name(), chart.version())
            // As YAML, 2 and 2.0 are the same.
            && opwright_yaml::from_json(&config) == opwright_yaml::from_json(&Json::from((*values.map).clone()))
    }

    fn standing_of(&self, latest: &Revision, is_in_sync: bool) -> Standing {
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
        let fallback = self.history.iter().rfind(|stored| stored.number < latest.number() && was_deployed(stored));
        Standing {
            revision: latest.number(),
            made_by: state.action(),
            phase,
            is_in_sync,
            tests: state.tests.clone(),
            failed_at: state.since,
            fallback: fallback.map(|stored| stored.number),
        }
    }

    pub async fn snapshot(&mut self, revision: u32) -> Result<Snapshot, String> {
        let read = self.read_body(revision).await.and_then(|body| Ok((self.read_plan(&body)?, body)));
        let (plan, body) = read.map_err(|error| self.describe(&error))?;
        let version = |object: &Json| split_api_version(text(&object["apiVersion"])).1.to_owned();
        let mut objects: Vec<_> =
            plan.objects.iter().map(|object| (object.entry.id.clone(), version(&object.json))).collect();
        let crds = self.target.chart.parts().into_iter().filter(|part| part.path.starts_with("crds/"));
        let crds = crds.flat_map(|part| objects_of(&part.text()).unwrap_or_default());
        objects.extend(crds.map(|crd| (ObjectId::of(&crd), version(&crd))).filter(|(id, _)| id.is_crd()));
        let metadata = body.chart()["metadata"].take();
        let info = |key: &str| body.record.info.get(key).map_or("", text).to_owned();
        Ok(Snapshot {
            chart_name: text(&metadata["name"]).to_owned(),
            chart_version: text(&metadata["version"]).to_owned(),
            app_version: text(&metadata["appVersion"]).to_owned(),
            first_deployed: info("first_deployed"),
            last_deployed: info("last_deployed"),
            objects,
            tests: plan.hooks_of("test").iter().map(|hook| hook.object.entry.id.name.clone()).collect(),
            values: body.record.config.unwrap_or_default(),
            manifest: body.record.manifest,
        })
    }
}

/// What `helm test`, or its library, has left in the record.
fn tests_of(body: &Body) -> Option<Tests> {
    let tests = || body.record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event == "test"));
    let ended = |phase| tests().find(|hook| hook.other.get("last_run").is_some_and(|run| run["phase"] == phase));
    let failed = ended("Failed").map(|hook| Tests::Failed(format!("the test {} failed", hook.name)));
    failed.or(ended("Succeeded").map(|_| Tests::Passed))
}
