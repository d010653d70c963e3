//! Hides secrets on both sides of a difference, while still showing which of them change.

use opwright_manifest::{MASK, Secrets};
use serde_json::Value as Json;

/// A side that does not exist is null.
pub fn mask(before: &mut Json, after: &mut Json, secrets: &Secrets) {
    if [&*before, &*after].iter().any(|side| side["kind"] == "Secret") {
        for section in ["data", "stringData"] {
            mask_pair(before.get_mut(section), after.get_mut(section), &|_| MASK.to_owned());
        }
    }
    mask_pair(Some(before), Some(after), &|text| secrets.mask(text));
}

fn mask_pair(before: Option<&mut Json>, after: Option<&mut Json>, hide: &dyn Fn(&str) -> String) {
    match (before, after) {
        (Some(Json::String(before)), Some(Json::String(after))) => {
            let differed = before != after;
            (*before, *after) = (hide(before), hide(after));
            if differed && before == after {
                before.push_str(" (before)");
                after.push_str(" (after)");
            }
        }
        (Some(Json::Object(before)), Some(Json::Object(after))) => {
            after.iter_mut().filter(|(key, _)| !before.contains_key(*key)).for_each(|(_, new)| mask_one(new, hide));
            before.iter_mut().for_each(|(key, old)| mask_pair(Some(old), after.get_mut(key), hide));
        }
        (Some(Json::Array(before)), Some(Json::Array(after))) => {
            for index in 0..before.len().max(after.len()) {
                mask_pair(before.get_mut(index), after.get_mut(index), hide);
            }
        }
        (before, after) => before.into_iter().chain(after).for_each(|side| mask_one(side, hide)),
    }
}

fn mask_one(value: &mut Json, hide: &dyn Fn(&str) -> String) {
    match value {
        Json::String(text) => *text = hide(text),
        Json::Array(members) => members.iter_mut().for_each(|member| mask_one(member, hide)),
        Json::Object(fields) => fields.values_mut().for_each(|field| mask_one(field, hide)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_shows_which_keys_change_and_no_value() {
        let mut before = json!({"kind": "Secret", "data": {"same": "YQ==", "changed": "Yg==", "gone": "Yw=="}});
        let mut after = json!({"kind": "Secret", "data": {"same": "YQ==", "changed": "ZA==", "new": "ZQ=="}});
        mask(&mut before, &mut after, &Secrets::default());
        assert_eq!(before["data"], json!({"same": MASK, "changed": "REDACTED (before)", "gone": MASK}));
        assert_eq!(after["data"], json!({"same": MASK, "changed": "REDACTED (after)", "new": MASK}));
    }

    #[test]
    fn a_password_is_hidden_in_other_kinds_too() {
        let mut secrets = Secrets::default();
        secrets.add("open-sesame");
        let mut after = json!({"kind": "Pod", "args": ["--password=open-sesame"]});
        mask(&mut Json::Null, &mut after, &secrets);
        assert_eq!(after["args"][0], "--password=REDACTED");
    }
}
