//! Brings the changes of a generated schema into one that its author may have edited.
//!
//! It is a three-way merge: `base` was generated last time, `own` is in the CRD, and `fresh` is generated now.

use std::collections::BTreeSet;

use opwright_manifest::crd::{keeps_unknown, properties, required};
use opwright_manifest::{items, text};

use super::field::KEEP_UNKNOWN;
use crate::Json;

/// The keywords that are merged by rules of their own.
const STRUCTURE: [&str; 3] = ["properties", "items", "required"];
/// Without a base, the lack of one of these is taken to be meant.
const LIBERTIES: [&str; 2] = [KEEP_UNKNOWN, "nullable"];

#[derive(Default)]
pub(super) struct Merge {
    /// The dotted paths of the fields that the result must have, if `fresh` has them.
    pub pinned: Vec<String>,
    /// The fields that the author and the chart have changed in different ways. The author's stands.
    pub conflicts: BTreeSet<String>,
    /// The new fields of the maps that the author has closed.
    pub left_out: BTreeSet<String>,
}

impl Merge {
    /// `base` is null if it is not known. All that `own` says is then the author's.
    pub fn schema(&mut self, base: &Json, own: &mut Json, fresh: &Json) {
        self.field("", "", base, own, fresh);
    }

    /// `outer_rules` is the text of the validation rules of the fields that hold this one.
    fn field(&mut self, path: &str, outer_rules: &str, base: &Json, own: &mut Json, fresh: &Json) {
        if !own.is_object() {
            return own.clone_from(fresh);
        }
        if type_of(own) != type_of(fresh) {
            if own == base {
                own.clone_from(fresh);
            } else if base.is_null() || type_of(base) != type_of(fresh) {
                self.conflicts.insert(path.to_owned());
            }
            return;
        }
        self.keywords(path, base, own, fresh);
        let own_rules = items(&own["x-kubernetes-validations"]).iter();
        let own_rules =
            own_rules.flat_map(|rule| ["rule", "messageExpression", "fieldPath"].map(|key| text(&rule[key])));
        let rules = own_rules.fold(outer_rules.to_owned(), |all, rule| format!("{all} {rule}"));
        if fresh["items"].is_object() {
            self.field(&format!("{path}[]"), &rules, &base["items"], &mut own["items"], &fresh["items"]);
        }
        // The fields of a closed map are closed too, and would prune what the author's open one has stored.
        let is_opened = !path.is_empty() && keeps_unknown(own) && !keeps_unknown(fresh);
        // An author's open status stores ours as it is, and types would only make the CRD stricter than the last one.
        let is_own_status = path == "status" && own["properties"].is_null() && keeps_unknown(own);
        // Kubernetes refuses a schema that has both `properties` and `additionalProperties`.
        if !is_opened && !is_own_status && own.get("additionalProperties").is_none() {
            self.properties(path, &rules, base, own, fresh);
            merge_required(base, own, fresh);
        }
    }

    fn keywords(&mut self, path: &str, base: &Json, own: &mut Json, fresh: &Json) {
        let keys = [base, fresh].into_iter().filter_map(Json::as_object).flat_map(|schema| schema.keys());
        let is_exempt = |key: &&str| STRUCTURE.contains(key) || (base.is_null() && LIBERTIES.contains(key));
        for key in keys.map(String::as_str).filter(|key| !is_exempt(key)).collect::<BTreeSet<_>>() {
            if own[key] == base[key] {
                set(own, key, fresh[key].clone());
            } else if fresh[key] != base[key] && fresh[key] != own[key] && key != "description" {
                self.conflicts.insert(path.to_owned());
            }
        }
    }

    fn properties(&mut self, path: &str, rules: &str, base: &Json, own: &mut Json, fresh: &Json) {
        let is_closed = !keeps_unknown(own);
        let mut fields = own["properties"].as_object().cloned().unwrap_or_default();
        for (key, generated) in properties(fresh) {
            let inner = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let is_pinned = self.pinned.iter().any(|pinned| format!("{pinned}.").starts_with(&format!("{inner}.")));
            match (fields.get_mut(key), &base["properties"][key]) {
                (Some(field), before) => self.field(&inner, rules, before, field, generated),
                // The author has taken it out.
                (None, Json::Object(_)) if !is_pinned => {}
                // A closed map lists what resources may set, and that is the author's to widen.
                (None, _) if !is_pinned && is_closed && keeps_unknown(fresh) => drop(self.left_out.insert(inner)),
                (None, _) => drop(fields.insert(key.clone(), generated.clone())),
            }
        }
        // A closed map would lose the field's stored values, and a rule that names it would no longer compile.
        let is_needed = |key: &str| is_closed || rules.contains(&format!(".{key}"));
        let has_left =
            |key: &str, field: &Json| fresh["properties"][key].is_null() && base["properties"][key] == *field;
        fields.retain(|key, field| !has_left(key, field) || is_needed(key));
        set(own, "properties", if fields.is_empty() { Json::Null } else { fields.into() });
    }
}

fn merge_required(base: &Json, own: &mut Json, fresh: &Json) {
    let has = |schema: &Json, key: &str| required(schema).any(|known| known == key);
    let kept = required(own).filter(|key| !has(base, key) || has(fresh, key));
    let added = required(fresh).filter(|key| !has(base, key) && !has(own, key) && own["properties"][key].is_object());
    let keys: Vec<_> = kept.chain(added).map(Json::from).collect();
    set(own, "required", if keys.is_empty() { Json::Null } else { keys.into() });
}

fn type_of(schema: &Json) -> [&Json; 2] {
    [&schema["type"], &schema["x-kubernetes-int-or-string"]]
}

/// Null removes the key.
fn set(schema: &mut Json, key: &str, value: Json) {
    if let Json::Object(keywords) = schema {
        match value {
            Json::Null => keywords.remove(key),
            value => keywords.insert(key.to_owned(), value),
        };
    }
}
