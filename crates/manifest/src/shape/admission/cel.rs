//! Writes CEL. Whatever comes from a policy enters an expression through [`string`], so it stays text.

use serde_json::Value as Json;

pub const TRUE: &str = "true";
pub const FALSE: &str = "false";

pub fn string(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\'' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("'{}'", escaped.collect::<String>())
}

/// Kubernetes wants the items of a literal to be of one type, hence `dyn`.
pub fn value(json: &Json) -> String {
    match json {
        Json::String(text) => string(text),
        Json::Array(items) => list(items.iter().map(|item| format!("dyn({})", value(item)))),
        Json::Object(fields) => {
            let entries = fields.iter().map(|(key, field)| format!("{}: dyn({})", string(key), value(field)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        other => other.to_string(),
    }
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// Whether the text that `subject` gives fits a pattern with `*` and `?`.
pub fn matches(subject: &str, pattern: &str) -> String {
    if pattern == "*" {
        return TRUE.to_owned();
    }
    if !pattern.contains(['*', '?']) {
        return format!("{subject} == {}", string(pattern));
    }
    // A pattern is plain, so the dot is its only other sign that a regular expression knows.
    let regex = pattern.replace('.', "[.]").replace('?', ".").replace('*', ".*");
    format!("{subject}.matches({})", string(&format!("^{regex}$")))
}

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    join(conditions, " && ", TRUE, FALSE)
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    join(conditions, " || ", FALSE, TRUE)
}

fn join(conditions: impl IntoIterator<Item = String>, operator: &str, neutral: &str, decisive: &str) -> String {
    let mut conditions: Vec<String> = conditions.into_iter().filter(|condition| condition != neutral).collect();
    conditions.dedup();
    match &conditions[..] {
        _ if conditions.iter().any(|condition| condition == decisive) => decisive.to_owned(),
        [] => neutral.to_owned(),
        [only] => only.clone(),
        _ => format!("({})", conditions.join(operator)),
    }
}

pub fn not(condition: &str) -> String {
    match condition {
        TRUE => FALSE.to_owned(),
        FALSE => TRUE.to_owned(),
        _ => format!("!({condition})"),
    }
}

pub fn choose(condition: &str, then: &str, otherwise: &str) -> String {
    match condition {
        TRUE => then.to_owned(),
        FALSE => otherwise.to_owned(),
        _ => format!("({condition} ? {then} : {otherwise})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_string() {
        assert_eq!(string("a' + \\'\n\u{e9}"), r"'a\' + \\\'\U0000000a\U000000e9'");
    }
}
