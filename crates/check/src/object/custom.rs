//! Validates a custom resource by its CRD's schema. Formats, CEL rules and `oneOf` and its kin are not looked at.

use opwright_explore::schema::{broken_limits, has_type, member, required};
use opwright_manifest::text;

use super::{At, Fault, Violation, Violations};
use crate::Json;

/// `stored` must have been pruned and given its defaults.
pub(crate) fn violations(schema: &Json, stored: &Json) -> Vec<Violation> {
    let mut found = Violations::default();
    check(schema, &At::root(stored), &mut found);
    found.0
}

fn check(schema: &Json, at: &At, found: &mut Violations) {
    let value = at.value;
    if value.is_null() {
        return;
    }
    if !has_type(schema, value) {
        return found.0.push(at.violation(Fault::WrongType, format!("must be of the type {}", text(&schema["type"]))));
    }
    found.0.extend(broken_limits(schema, value).into_iter().map(|cause| at.violation(Fault::WrongValue, cause)));
    for key in required(schema).filter(|key| value.is_object() && value.get(key).is_none()) {
        found.0.push(at.key(key).violation(Fault::Missing, "is required"));
    }
    for (key, inner) in at.entries() {
        member(schema, key).into_iter().for_each(|described| check(described, &inner, found));
    }
    at.items().for_each(|item| check(&schema["items"], &item, found));
}
