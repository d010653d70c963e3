//! Lays one map on another, and tells them apart.

use serde_json::{Map, Value as Json};

/// Maps merge deeply, and anything else is replaced. Unlike in a merge patch, a null is kept.
pub fn overlay(base: &mut Map<String, Json>, over: Map<String, Json>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Json::Object(base)), Json::Object(over)) => overlay(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// The JSON merge patch that makes `after` of `before`: an empty map for equal maps.
pub fn difference(before: &Json, after: &Json) -> Json {
    let (Json::Object(old), Json::Object(new)) = (before, after) else { return after.clone() };
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    let changed = keys.filter(|key| before[key] != after[key]);
    changed.map(|key| (key.clone(), difference(&before[key], &after[key]))).collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_what_changed_and_removes_what_went() {
        let from = json!({"same": 1, "gone": 1, "list": [1], "map": {"same": 1, "gone": 1}});
        let to = json!({"same": 1, "new": 1, "list": [1, 2], "map": {"same": 1}});
        assert_eq!(difference(&from, &to), json!({"gone": null, "new": 1, "list": [1, 2], "map": {"gone": null}}));
        assert_eq!(difference(&to, &to), json!({}));
    }
}
