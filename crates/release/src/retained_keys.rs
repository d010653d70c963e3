//! Drawn keys that leave a Secret which itself stays in the chart. They hold data, like a Secret that leaves whole.

use opwright_manifest::ObjectId;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::plan::Plan;
use crate::record::Body;
use crate::{Error, Release};
use opwright_apply::PRUNE_DATA;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RetainedKey {
    pub object: ObjectId,
    pub key: String,
    /// As in the object's data.
    pub value: Json,
    /// The chart writes it only at first, so no consent removes it.
    pub is_guarded: bool,
}

impl Plan {
    pub fn add_retained(&mut self, keys: &[RetainedKey]) {
        for RetainedKey { object: id, key, value, is_guarded } in keys {
            let planned = self.objects.iter_mut().find(|planned| planned.entry.id == *id);
            let Some(data) = planned.map(|planned| &mut planned.json["data"]) else { continue };
            if data.is_null() || data.as_object().is_some_and(|data| !data.contains_key(key)) {
                data[key] = value.clone();
                self.notices.extend((!is_guarded).then(|| {
                    format!(
                        "the key {key} has left {id} in the chart, but stays, as it was drawn; to delete it, annotate \
                         the resource with {PRUNE_DATA}=true before your next edit"
                    )
                }));
            }
        }
    }

    fn value_of(&self, id: &ObjectId, key: &str) -> Option<&Json> {
        self.objects.iter().find(|planned| planned.entry.id == *id)?.json["data"].get(key)
    }
}

/// Has `next` keep the drawn keys of `earlier` that it lacks.
pub(crate) fn carry_over(release: &Release, earlier: &Body, next: &mut Body, is_automatic: bool) -> Result<(), Error> {
    let keys = earlier.drawn_keys();
    if keys.is_empty() {
        return Ok(());
    }
    // What is wrong with a plan comes up when it is applied.
    let (before, Ok(after)) = (release.read_plan(earlier)?, release.read_plan(next)) else { return Ok(()) };
    let has_consent = release.target.options.prunes_data && !is_automatic;
    for (object, key) in keys {
        let Some(value) = before.value_of(&object, &key) else { continue };
        match after.value_of(&object, &key) {
            // A chart that now reads the value back no longer draws it.
            Some(same) if same == value => {}
            None if !has_consent && after.objects.iter().any(|planned| planned.entry.id == object) => {
                let (object, key, value) = (object.clone(), key.clone(), value.clone());
                next.private.retained_keys.push(RetainedKey { object, key, value, is_guarded: false });
            }
            _ => continue,
        }
        next.private.drawn_keys.insert((object, key));
    }
    Ok(())
}
