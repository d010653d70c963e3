//! What holds back the manifests that follow an object. Health itself is the engine's to judge.

use std::time::Duration;

use opwright_engine::{Condition, Conditions};
use opwright_manifest::{Health, ObjectId, items, text};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::objects::Observed;
use crate::order::Mode;
use crate::payload::Expectation;
use crate::preconditions::Cause;

const DEGRADED_IS_FAILING: Duration = Duration::from_secs(40 * 60);
const UPDATING_IS_SLOW: Duration = Duration::from_secs(30 * 60);
/// This component restarts every node.
const MACHINE_CONFIG_IS_SLOW: (&str, Duration) = ("machine-config", Duration::from_secs(90 * 60));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Urgency {
    Waiting,
    Slow,
    Failing,
}

/// Why an object is not done.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub urgency: Urgency,
    pub reason: &'static str,
    /// Does not name the object.
    pub cause: String,
    pub holds: bool,
    /// After how much waiting it becomes more urgent.
    pub worsens_after: Option<Duration>,
}

impl Trouble {
    pub fn waiting(reason: &'static str, cause: impl Into<String>) -> Self {
        Self { urgency: Urgency::Waiting, reason, cause: cause.into(), holds: true, worsens_after: None }
    }

    pub fn failing(reason: &'static str, cause: impl Into<String>) -> Self {
        Self { urgency: Urgency::Failing, ..Self::waiting(reason, cause) }
    }

    fn until(self, waited: Duration, limit: Duration, urgency: Urgency, reason: &'static str) -> Self {
        if waited < limit { Self { worsens_after: Some(limit), ..self } } else { Self { urgency, reason, ..self } }
    }
}

/// For any kind but ClusterOperator.
pub fn of_object(id: &ObjectId, live: &Observed, mode: Mode) -> Option<Trouble> {
    let is_job = id.is("batch", "Job");
    let rolls_out = id.is("apps", "Deployment") || id.is("apps", "DaemonSet");
    // A workload that has never changed has no rollout to finish, and may need what a later level brings.
    let is_gate = id.is_crd() || is_job || (rolls_out && (live.has_changed || mode == Mode::Reconcile));
    match &live.health {
        _ if !is_gate || mode == Mode::Install => None,
        Health::Failed(cause) if id.is_crd() => Some(Trouble::failing("DefinitionNotEstablished", cause)),
        Health::Failed(cause) if is_job => Some(Trouble::failing("JobFailed", cause)),
        Health::Failed(cause) => Some(Trouble::failing("WorkloadNotProgressing", cause)),
        Health::Progressing(cause) => Some(Trouble::waiting("ObjectNotReady", cause)),
        Health::Ready => live.is_running_job.then(|| Trouble::waiting("ObjectNotReady", "running")),
    }
}

/// What a component says of itself in its ClusterOperator.
#[derive(PartialEq)]
pub struct Component {
    pub resource_version: String,
    pub has_status: bool,
    conditions: Conditions,
    versions: Vec<(String, String)>,
}

impl Component {
    pub fn of(object: &Json) -> Self {
        let status = &object["status"];
        let has_status = status.as_object().is_some_and(|fields| fields.values().any(|value| !value.is_null()));
        let version = |entry: &Json| (text(&entry["name"]).to_owned(), text(&entry["version"]).to_owned());
        Self {
            // Needed only to write the first status, and afterwards its changes would wake us for nothing.
            resource_version: if has_status { "" } else { text(&object["metadata"]["resourceVersion"]) }.to_owned(),
            has_status,
            conditions: Conditions::of(object),
            versions: items(&status["versions"]).iter().map(version).collect(),
        }
    }

    pub fn obstacle(&self, name: &str) -> Option<Cause> {
        let refusal = self.conditions.get("Upgradeable").filter(|condition| condition.status == "False")?;
        let reason = if refusal.reason.is_empty() { "ClusterOperatorNotUpgradeable" } else { &refusal.reason };
        Some(Cause::new(reason, format!("ClusterOperator {name} is not upgradeable{}", explanation(Some(refusal)))))
    }
}

fn explanation(condition: Option<&Condition>) -> String {
    let told = condition
        .into_iter()
        .flat_map(|condition| [&condition.message, &condition.reason])
        .find(|told| !told.is_empty());
    told.map(|told| format!(": {}", &told[..told.floor_char_boundary(500)])).unwrap_or_default()
}

/// `waited` is how long this upgrade has been held by the component.
pub fn of_component(
    name: &str,
    expected: &Expectation,
    live: Option<&Component>,
    mode: Mode,
    waited: Duration,
) -> Option<Trouble> {
    if expected.versions.is_empty() {
        return Some(Trouble::failing("ClusterOperatorNoVersions", "its manifest lists no versions to wait for"));
    }
    let available = live.and_then(|live| live.conditions.get("Available"));
    let Some(live) = live.filter(|_| available.is_some_and(|condition| condition.status == "True")) else {
        return Some(Trouble::failing(
            "ClusterOperatorNotAvailable",
            format!("not available{}", explanation(available)),
        ));
    };
    let degraded = live.conditions.get("Degraded").or(live.conditions.get("Failing"));
    if degraded.is_none_or(|condition| condition.status != "False") {
        const REASON: &str = "ClusterOperatorDegraded";
        let cause = match degraded {
            Some(_) => format!("degraded{}", explanation(degraded)),
            None => "counts as degraded, as it has no Degraded condition".to_owned(),
        };
        return Some(match mode {
            Mode::Install => Trouble { holds: false, ..Trouble::failing(REASON, cause) },
            Mode::Upgrade => {
                Trouble::waiting(REASON, cause).until(waited, DEGRADED_IS_FAILING, Urgency::Failing, REASON)
            }
            Mode::Reconcile => Trouble::failing(REASON, cause),
        });
    }
    let (part, wanted) =
        expected.versions.iter().find(|version| mode != Mode::Install && !live.versions.contains(version))?;
    let reported = live.versions.iter().find(|(name, _)| name == part).map_or("no version", |(_, version)| version);
    let updating = Trouble::waiting("ClusterOperatorUpdating", format!("{part} is at {reported}, not yet at {wanted}"));
    let limit = if name == MACHINE_CONFIG_IS_SLOW.0 { MACHINE_CONFIG_IS_SLOW.1 } else { UPDATING_IS_SLOW };
    Some(if mode == Mode::Upgrade {
        updating.until(waited, limit, Urgency::Slow, "SlowClusterOperator")
    } else {
        updating
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(mode: Mode, conditions: &str, version: &str, minutes: u64) -> String {
        let condition = |pair: &str| pair.split_once('=').map(|(kind, status)| json!({"type": kind, "status": status}));
        let conditions: Vec<_> = conditions.split(' ').filter_map(condition).collect();
        let live =
            json!({"status": {"conditions": conditions, "versions": [{"name": "operator", "version": version}]}});
        let expected = Expectation { versions: vec![("operator".into(), "2".into())], related_objects: Json::Null };
        let trouble =
            of_component("a", &expected, Some(&Component::of(&live)), mode, Duration::from_secs(minutes * 60));
        trouble.map_or("done".into(), |it| {
            format!("{} {:?} {}", it.reason.replace("ClusterOperator", ""), it.urgency, it.holds)
        })
    }

    #[test]
    fn a_component_is_judged_by_availability_then_degradation_then_version() {
        use Mode::{Install, Reconcile, Upgrade};
        const WELL: &str = "Available=True Degraded=False Progressing=True";
        for (mode, conditions, version, minutes, expected) in [
            (Upgrade, WELL, "2", 0, "done"),
            (Upgrade, "Available=True Failing=False", "2", 0, "done"),
            (Install, "Available=Unknown Degraded=False", "2", 0, "NotAvailable Failing true"),
            (Install, "Available=True Degraded=True", "2", 0, "Degraded Failing false"),
            (Upgrade, "Available=True", "2", 39, "Degraded Waiting true"),
            (Upgrade, "Available=True Degraded=True Failing=False", "1", 40, "Degraded Failing true"),
            (Reconcile, "Available=True Degraded=True", "2", 0, "Degraded Failing true"),
            (Install, WELL, "1", 0, "done"),
            (Upgrade, WELL, "1", 29, "Updating Waiting true"),
            (Upgrade, WELL, "2.0", 30, "Slow Slow true"),
            (Reconcile, WELL, "1", 99, "Updating Waiting true"),
        ] {
            assert_eq!(verdict(mode, conditions, version, minutes), expected, "{mode:?} {conditions} {version}");
        }
        let nothing = Expectation { versions: Vec::new(), related_objects: Json::Null };
        assert_eq!(
            of_component("a", &nothing, None, Install, Duration::ZERO).unwrap().reason,
            "ClusterOperatorNoVersions"
        );
    }
}
