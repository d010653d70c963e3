//! What a chart's status template adds to a resource's status.

use opwright_engine::Condition;
use opwright_manifest::{difference, items, text};
use serde::Serialize;
use serde_json::{Map, Value as Json};

use crate::rollout::UP_TO_DATE;

/// The engine's part of the status.
const OUR_FIELDS: [&str; 2] = ["conditions", "observedGeneration"];
pub(crate) const OUR_CONDITIONS: [&str; 8] =
    ["Initialized", "Deployed", "Ready", "ReleaseFailed", "Irreconcilable", "Notice", "Paused", UP_TO_DATE];

#[derive(Default, Serialize)]
pub(crate) struct OwnStatus {
    pub fields: Map<String, Json>,
    pub conditions: Vec<Condition>,
    pub notices: Vec<String>,
}

impl OwnStatus {
    pub fn read(printed: &Map<String, Json>) -> Result<Self, String> {
        let mut printed = Json::from(printed.clone());
        without_nulls(&mut printed);
        let conditions = items(&printed["conditions"]).iter().map(condition).collect::<Result<_, _>>()?;
        let notices = items(&printed["notices"]).iter().map(|notice| text(notice).to_owned()).collect();
        let mut fields = printed.as_object().cloned().unwrap_or_default();
        fields.retain(|key, _| key != "notices" && !OUR_FIELDS.contains(&key.as_str()));
        Ok(Self { fields, conditions, notices })
    }

    /// The merge patch that turns the fields that are `shown`, as [`fields_of`] gave them, into these.
    pub fn changes_from(&self, shown: &str) -> Json {
        difference(&serde_json::from_str(shown).unwrap_or_default(), &self.fields.clone().into())
    }
}

/// The fields of a status that a template would answer for, as JSON text.
pub(crate) fn fields_of(status: &Json) -> Box<str> {
    let all = status.as_object().into_iter().flatten().filter(|(key, _)| !OUR_FIELDS.contains(&key.as_str()));
    // A manifest is too large to hold, and only its presence matters here.
    let brief = |key: &String, value: &Json| if key == "deployedRelease" { true.into() } else { value.clone() };
    let fields: Map<_, _> = all.map(|(key, value)| (key.clone(), brief(key, value))).collect();
    Json::from(fields).to_string().into()
}

fn condition(printed: &Json) -> Result<Condition, String> {
    let kind = text(&printed["type"]);
    if kind.is_empty() || OUR_CONDITIONS.contains(&kind) {
        return Err(format!("a condition needs a `type` that is none of {}", OUR_CONDITIONS.join(", ")));
    }
    let mut condition =
        Condition::new(kind, printed["status"] == true, text(&printed["reason"]), text(&printed["message"]), None);
    match &printed["status"] {
        // What YAML makes of True and False without quotes.
        Json::Bool(_) => {}
        Json::String(status) if ["True", "False", "Unknown"].contains(&status.as_str()) => {
            condition.status.clone_from(status)
        }
        _ => return Err(format!("the `status` of the condition {kind} is not True, False or Unknown")),
    }
    Ok(condition)
}

fn without_nulls(value: &mut Json) {
    if let Json::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(without_nulls);
    }
}
