//! A Flux object's status, while a pass edits it.

use std::cmp::Reverse;

use opwright_cluster::Error;
use opwright_engine::{Condition, Conditions, Event, Refusal, Severity, StatusPatch};
use opwright_manifest::{difference, text};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use crate::subject::{Context, Subject};

pub const READY: &str = "Ready";
/// Present only while true, like [`STALLED`].
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

/// Well within what the CRDs allow.
pub const LONGEST_MESSAGE: usize = 8000;

#[derive(Clone, Debug)]
pub struct Status {
    pub conditions: Conditions,
    fields: Map<String, Json>,
    /// Stamped on each condition that is set.
    generation: i64,
}

impl Status {
    pub(crate) fn new(stored: Json, generation: i64) -> Self {
        let mut object = json!({"status": stored});
        let conditions = Conditions::of(&object);
        let mut fields = object["status"].as_object_mut().map(std::mem::take).unwrap_or_default();
        fields.remove("conditions");
        Self { conditions, fields, generation }
    }

    /// Null where the field is absent.
    pub fn get(&self, field: &str) -> &Json {
        self.fields.get(field).unwrap_or(&Json::Null)
    }

    /// Null removes the field.
    pub fn set(&mut self, field: &str, value: impl Serialize) {
        match json!(value) {
            Json::Null => self.fields.remove(field),
            value => self.fields.insert(field.to_owned(), value),
        };
    }

    /// Sets a condition; `None` stands for `Unknown`.
    pub fn mark(&mut self, kind: &str, holds: impl Into<Option<bool>>, reason: &str, message: &str) {
        let holds = holds.into();
        // The schema requires a message.
        let message =
            if message.is_empty() { reason } else { &message[..message.floor_char_boundary(LONGEST_MESSAGE)] };
        let mut condition = Condition::new(kind, holds == Some(true), reason, message, Some(self.generation));
        if holds.is_none() {
            condition.status = "Unknown".into();
        }
        self.conditions.set(condition);
    }

    /// For what no retry can mend.
    pub fn stall(&mut self, reason: &str, message: &str) {
        self.conditions.remove(RECONCILING);
        self.mark(STALLED, true, reason, message);
        self.mark(READY, false, reason, message);
        self.set("observedGeneration", self.generation);
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.conditions.get(kind).is_some_and(|condition| condition.status == "True")
    }

    /// Has the driver write what differs from the stored status.
    pub async fn write(&self, context: &mut Context) -> Result<(), Error> {
        let mut wanted = self.to_json();
        if let Some(conditions) = wanted.get_mut("conditions").and_then(Json::as_array_mut) {
            conditions.sort_by_cached_key(rank);
        }
        let is_release = context.served.resource.kind == "HelmRelease";
        let edit = |stored: &Subject, refusal| {
            let stored = stored.status();
            let mut patch = difference(&stored.to_json(), &wanted);
            // The list of a release's objects is the one field without a bound, and the release's record has it too.
            // A Kustomization has no other record, and bounds its list.
            if refusal == Some(Refusal::TooLarge) && is_release {
                patch["inventory"] = Json::Null;
            }
            (patch != json!({})).then_some(StatusPatch::Merge(patch))
        };
        context.write_status(&wanted, edit).await
    }

    /// Writes the status, and then records the Events that it gave rise to. They stay in `news` if the write fails.
    pub(crate) async fn publish(
        &self,
        context: &mut Context,
        news: &mut Vec<(Severity, impl AsRef<str>, String)>,
    ) -> Result<(), Error> {
        self.write(context).await?;
        for (severity, reason, message) in std::mem::take(news) {
            context.record(Event { severity, reason: reason.as_ref(), message }).await;
        }
        Ok(())
    }

    fn to_json(&self) -> Json {
        let mut fields = self.fields.clone();
        if self.conditions != Conditions::default() {
            fields.insert("conditions".into(), json!(self.conditions));
        }
        fields.into()
    }
}

/// Flux's order, on which programs rely that read only the first condition.
fn rank(condition: &Json) -> impl Ord + use<> {
    let kind = text(&condition["type"]);
    let leading = [STALLED, RECONCILING, READY].iter().position(|leading| *leading == kind);
    (leading.unwrap_or(usize::MAX), Reverse(condition["observedGeneration"].as_i64()), kind.to_owned())
}
