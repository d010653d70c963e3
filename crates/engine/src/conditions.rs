//! A resource's `status.conditions`.

use std::sync::Arc;

use opwright_cluster::Interner;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// One entry of `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// Whatever else another controller put in a condition of its own.
    #[serde(flatten)]
    other: Map<String, Json>,
}

impl Condition {
    /// With the status `True` or `False`. [`Conditions::set`] gives it its time.
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>, generation: Option<i64>) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.into(),
            observed_generation: generation,
            ..Self::default()
        }
    }

    /// Adds a field that is not among the usual ones.
    pub fn with(mut self, field: &str, value: Json) -> Self {
        self.other.insert(field.to_owned(), value);
        self
    }

    /// A field that is not among the usual ones.
    pub(crate) fn field(&self, field: &str) -> Option<&Json> {
        self.other.get(field)
    }
}

/// The conditions of one object, in their stored order.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Conditions(Vec<Arc<Condition>>);

/// Many resources have the same condition, down to its second.
static CONDITIONS: Interner<Condition> = Interner::new();

impl Conditions {
    /// Leaves out entries that are no conditions.
    pub fn of(resource: &Json) -> Self {
        let listed = opwright_manifest::items(&resource["status"]["conditions"]);
        let conditions = listed.iter().filter_map(|listed| Condition::deserialize(listed).ok());
        Self(conditions.map(|condition| CONDITIONS.intern(condition)).collect())
    }

    /// The one of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind).map(Arc::as_ref)
    }

    /// Whether any is about this generation. True if there are some and none says, as a CRD's schema may drop that.
    pub(crate) fn have_observed(&self, generation: i64) -> bool {
        let mut observed = self.0.iter().filter_map(|condition| condition.observed_generation).peekable();
        !self.0.is_empty() && (observed.peek().is_none() || observed.any(|observed| observed == generation))
    }

    /// Whether the one of its type has the same status, reason and message.
    pub fn shows(&self, wanted: &Condition) -> bool {
        self.get(&wanted.kind).is_some_and(|known| {
            (&known.status, &known.reason, &known.message) == (&wanted.status, &wanted.reason, &wanted.message)
        })
    }

    /// The time of transition moves only when the status does.
    pub fn set(&mut self, mut condition: Condition) {
        let known = self.0.iter_mut().find(|known| known.kind == condition.kind);
        let since = known
            .as_ref()
            .filter(|known| known.status == condition.status)
            .map(|known| known.last_transition_time.clone());
        condition.last_transition_time = since.unwrap_or_else(|| Some(now()));
        match known {
            Some(known) => *known = Arc::new(condition),
            None => self.0.push(Arc::new(condition)),
        }
    }

    /// Removes the one of this type.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// Removes those that `keep` is false for.
    pub fn retain(&mut self, mut keep: impl FnMut(&Condition) -> bool) {
        self.0.retain(|condition| keep(condition));
    }

    /// Whether both say the same, apart from the generations that a CRD's schema may have dropped from `self`.
    pub fn already_say(&self, wanted: &Self) -> bool {
        let agree = |(stored, wanted): (&Arc<Condition>, &Arc<Condition>)| {
            (&stored.kind, &stored.status, &stored.reason, &stored.message)
                == (&wanted.kind, &wanted.status, &wanted.reason, &wanted.message)
                && (stored.observed_generation.is_none() || stored.observed_generation == wanted.observed_generation)
        };
        self.0.len() == wanted.0.len() && self.0.iter().zip(&wanted.0).all(agree)
    }
}

/// The time as Kubernetes writes it.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_transition_time_follows_the_status_and_other_conditions_stay_whole() {
        let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let theirs = json!({"type": "Theirs", "status": "True", "severity": "low"});
        let mut conditions = Conditions::of(&json!({"status": {"conditions": [ready, theirs]}}));
        conditions.set(Condition::new("Ready", false, "Other", "", None));
        assert_eq!(json!(conditions)[0]["lastTransitionTime"], ready["lastTransitionTime"]);
        conditions.set(Condition::new("Ready", true, "Ready", "", None));
        assert_ne!(json!(conditions)[0]["lastTransitionTime"], ready["lastTransitionTime"]);
        assert_eq!(json!(conditions)[1], theirs);
    }
}
