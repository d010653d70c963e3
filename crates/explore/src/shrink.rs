//! Finds the smallest resource that still shows something.

use crate::{Case, Json, Map, Subject, Trial, schema};

/// Renders spent on one case.
const MAX_ATTEMPTS: usize = 48;

impl Subject<'_> {
    /// Drops fields from the trial's spec for as long as `still_shows` holds. Required fields stay.
    pub fn shrink(&self, trial: &Trial, still_shows: &dyn Fn(&Trial) -> bool) -> Map {
        let mut attempts = 0..MAX_ATTEMPTS;
        let mut holds = |spec: &Json| {
            let is_complete = self.schema.is_none_or(|described| {
                let mut completed = spec.clone();
                schema::complete(described, &mut completed, &Json::Null);
                completed == *spec
            });
            let case = Case { spec: spec.as_object().cloned().unwrap_or_default(), ..trial.case.clone() };
            is_complete && attempts.next().is_some() && still_shows(&self.run(case, Some(trial)))
        };
        let mut spec = Json::from(trial.case.spec.clone());
        shrink_at(&mut spec, "", &mut holds);
        spec.as_object().cloned().unwrap_or_default()
    }
}

fn keys_at(spec: &Json, pointer: &str) -> Vec<String> {
    spec.pointer(pointer).and_then(Json::as_object).map(|map| map.keys().cloned().collect()).unwrap_or_default()
}

fn shrink_at(spec: &mut Json, pointer: &str, holds: &mut dyn FnMut(&Json) -> bool) {
    drop_keys(spec, pointer, &keys_at(spec, pointer), holds);
    for key in keys_at(spec, pointer) {
        shrink_at(spec, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), holds);
    }
}

/// Tries all of the keys, and then each half.
fn drop_keys(spec: &mut Json, pointer: &str, keys: &[String], holds: &mut dyn FnMut(&Json) -> bool) {
    let mut smaller = spec.clone();
    let Some(Json::Object(map)) = smaller.pointer_mut(pointer).filter(|_| !keys.is_empty()) else { return };
    map.retain(|key, _| !keys.contains(key));
    if holds(&smaller) {
        *spec = smaller;
    } else if keys.len() > 1 {
        let (first, second) = keys.split_at(keys.len() / 2);
        drop_keys(spec, pointer, first, holds);
        drop_keys(spec, pointer, second, holds);
    }
}
