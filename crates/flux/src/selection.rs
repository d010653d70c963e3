//! Kustomize's `target`, which picks objects for a drift rule. For a patch it is handed to Kustomize.

use std::collections::BTreeMap;

use opwright_manifest::{Selector, split_api_version, text};
use opwright_template::{Budget, Pattern};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// For compiling and matching one pattern, which is done for each object on the thread that runs all passes.
const MOST_STEPS: u64 = 100_000;

/// The fields whose drift does not count.
#[derive(Default, Deserialize)]
pub struct IgnoreRules(Vec<IgnoreRule>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct IgnoreRule {
    paths: Vec<String>,
    target: Selection,
}

impl IgnoreRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `field` is where the spec has them.
    pub fn check(&self, field: &str) -> Result<(), String> {
        for (index, rule) in self.0.iter().enumerate() {
            let fault = |cause| format!("{field}[{index}].{cause}");
            rule.target.matches(&Json::Null).map_err(fault)?;
            if let Some(path) = rule.paths.iter().find(|path| !path.is_empty() && !path.starts_with('/')) {
                return Err(fault(format!("paths: {path:?} is no JSON pointer, which starts with /")));
            }
        }
        Ok(())
    }

    pub fn paths_of(&self, object: &Json) -> Vec<String> {
        let rules = self.0.iter().filter(|rule| rule.target.matches(object) == Ok(true));
        rules.flat_map(|rule| rule.paths.iter().cloned()).collect()
    }
}

/// The first five are regular expressions. What is empty matches anything.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    annotation_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    label_selector: String,
}

impl Selection {
    /// Every part is looked at, so that a mistake in one shows whatever the object is.
    pub fn matches(&self, object: &Json) -> Result<bool, String> {
        let ((group, version), metadata) = (split_api_version(text(&object["apiVersion"])), &object["metadata"]);
        let patterns = [
            ("group", &self.group, group),
            ("version", &self.version, version),
            ("kind", &self.kind, text(&object["kind"])),
            ("namespace", &self.namespace, text(&metadata["namespace"])),
            ("name", &self.name, text(&metadata["name"])),
        ];
        let mut matches = true;
        for (field, pattern, value) in patterns.into_iter().filter(|(_, pattern, _)| !pattern.is_empty()) {
            matches &= is_match(pattern, value)
                .ok_or_else(|| format!("target.{field} is not a regular expression, or is too large"))?;
        }
        for (section, selector) in [("label", &self.label_selector), ("annotation", &self.annotation_selector)] {
            let selector: Selector = selector.parse().map_err(|error| format!("target.{section}Selector: {error}"))?;
            matches &= selector.matches(&BTreeMap::deserialize(&metadata[format!("{section}s")]).unwrap_or_default());
        }
        Ok(matches)
    }
}

fn is_match(pattern: &str, value: &str) -> Option<bool> {
    if pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Some(pattern == value);
    }
    let budget = &mut Budget::of_steps(MOST_STEPS);
    Pattern::new_within(budget, &format!("^(?:{pattern})$")).ok()?.is_match_within(budget, value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_have_the_syntax_of_go_and_a_bounded_cost() {
        assert_eq!(is_match(r"[\w-.]{1,253}", &"web-1.a".repeat(36)), Some(true));
        assert_eq!(is_match("[a-z&&]+", "web"), Some(true));
        assert_eq!(is_match("we.", "webs"), Some(false));
        assert_eq!(is_match(&"(a|b){1000}".repeat(200), ""), None);
    }
}
