//! Reads a template's text for what it could produce. That finds what no render reaches, such as an object that
//! needs an API, a lookup or two settings at once.

use std::sync::LazyLock;

use opwright_manifest::{built_in_kinds, items, split_api_version};
use regex::Regex;
use serde_json::json;

use super::survey::GroupKind;
use crate::Json;

/// Stands where an action would write something.
pub(super) const UNKNOWN: &str = "trial0action";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}"));
static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{.*?\}\}"));
static SILENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\{\{-?\s*((if|else|end|with|range|define)\b|\$\w*\s*:?=)"));
static LOOKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\blookup\s+["`]([\w./-]+)["`]\s+["`](\w+)["`]"#));
static TEST_HOOK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)helm\.sh/hook["']?:\s*["']?test[-a-z]*["']?\s*$"#));

pub(super) fn lookups(template: &str) -> Vec<GroupKind> {
    let text = COMMENT.replace_all(template, "");
    LOOKUP.captures_iter(&text).map(|found| GroupKind::new(split_api_version(&found[1]).0, &found[2])).collect()
}

/// Outlines of the objects: `apiVersion`, `kind`, and the `rules` and `roleRef` that are spelt out.
pub(super) fn objects(template: &str) -> Vec<Json> {
    let text = COMMENT.replace_all(template, "");
    let one_line = ACTION.replace_all(&text, |action: &regex::Captures| action[0].replace(['\r', '\n'], " "));
    let lines: Vec<&str> = one_line.lines().collect();
    let documents = lines.split(|line| line.starts_with("---"));
    documents.filter(|lines| !lines.iter().any(|line| TEST_HOOK.is_match(line))).flat_map(outlines).collect()
}

/// Several, where the branches of a condition name different kinds or versions.
fn outlines(lines: &[&str]) -> Vec<Json> {
    let values_of = |key: &'static str| lines.iter().filter_map(move |line| line.strip_prefix(key));
    let groups: Vec<_> = values_of("apiVersion:").map(group_in).collect();
    let rules: Vec<_> = blocks(lines, "rules:").flat_map(|block| rules_in(&block)).collect();
    let role = blocks(lines, "roleRef:").find_map(|block| opwright_yaml::to_json(&block.join("\n")).ok());
    let mut outlines = Vec::new();
    for (written, group) in values_of("kind:").flat_map(|kind| groups.iter().map(move |group| (kind, group))) {
        for GroupKind { group, kind } in kinds_in(written, group.as_deref()) {
            let role = role.as_ref().map(|block| &block["roleRef"]);
            outlines.push(json!({"apiVersion": format!("{group}/"), "kind": kind, "rules": rules, "roleRef": role}));
        }
    }
    outlines
}

/// The text with every branch taken and each action's output unknown.
fn flattened(text: &str) -> String {
    ACTION.replace_all(text, |action: &regex::Captures| if SILENT.is_match(&action[0]) { "" } else { UNKNOWN }).into()
}

fn scalar(written: &str) -> String {
    flattened(written).split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']).to_owned()
}

fn group_in(api_version: &str) -> Option<String> {
    let api_version = scalar(api_version);
    let (group, version) = split_api_version(&api_version);
    (!group.contains(UNKNOWN) && (!group.is_empty() || version == "v1")).then(|| group.to_owned())
}

fn kinds_in(written: &str, group: Option<&str>) -> Vec<GroupKind> {
    let kind = scalar(written);
    let is_spelt_out = !written.contains("{{");
    if let Some(group) = group.filter(|_| is_spelt_out) {
        return vec![GroupKind::new(group, &kind)];
    }
    let is_meant = |name: &str| {
        // A chart that leaves the kind of its workload to a value means one of these.
        let is_workload =
            kind == UNKNOWN && group == Some("apps") && ["DaemonSet", "Deployment", "StatefulSet"].contains(&name);
        name == kind
            || is_workload
            || written.split(|letter: char| !letter.is_alphanumeric() && letter != '.').any(|word| word == name)
    };
    let candidates = built_in_kinds().filter(|known| group.is_none_or(|group| group == known.group));
    candidates.filter(|known| is_meant(known.kind)).map(|known| GroupKind::new(known.group, known.kind)).collect()
}

/// Each top-level `key` with the lines below it.
fn blocks(lines: &[&str], key: &str) -> impl Iterator<Item = Vec<String>> {
    let starts = (0..lines.len()).filter(move |&at| lines[at].starts_with(key));
    starts.map(|start| {
        let body = lines[start + 1..].iter().take_while(|line| !line.starts_with(char::is_alphabetic));
        let all = [&lines[start]].into_iter().chain(body).map(|line| flattened(line));
        all.filter(|line| !line.replace(UNKNOWN, "").trim().is_empty()).collect()
    })
}

/// Rules are read one by one, so that one which only makes sense when rendered does not hide the others.
fn rules_in(block: &[String]) -> Vec<Json> {
    let dash = |line: &String| line.find(|letter| letter != ' ').filter(|&at| line[at..].starts_with('-'));
    let Some(indent) = block.iter().find_map(dash) else {
        return opwright_yaml::to_json(&block.join("\n"))
            .map(|read| items(&read["rules"]).to_vec())
            .unwrap_or_default();
    };
    let rules = block[1..].chunk_by(|_, next| dash(next) != Some(indent));
    rules.filter_map(|rule| opwright_yaml::to_json(&rule.join("\n")).ok()?.get(0).cloned()).collect()
}

#[cfg(test)]
mod tests {
    use opwright_manifest::text;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn kinds(template: &str) -> Vec<String> {
        objects(template).iter().map(|object| [text(&object["apiVersion"]), text(&object["kind"])].concat()).collect()
    }

    #[test]
    fn kinds_are_found_however_they_are_written() {
        assert_eq!(kinds("kind: \"Route\" # a\r\napiVersion: a.io/{{ .v }}\r\nspec:\r\n  kind: Pod"), ["a.io/Route"]);
        assert_eq!(kinds("apiVersion: {{ include \"v\" . }}\nkind: Ingress"), ["networking.k8s.io/Ingress"]);
        assert_eq!(
            kinds("apiVersion: batch/v1\nkind: {{ ternary \"Job\" \"CronJob\" .a }}"),
            ["batch/CronJob", "batch/Job"]
        );
        assert_eq!(kinds("apiVersion: {{ .v }}\nkind: {{ if .a }}Cluster{{ end }}Role").len(), 2);
        assert_eq!(kinds("apiVersion: apps/v1\nkind: {{ .Values.kind }}").len(), 3);
    }

    #[test]
    fn comments_and_tests_produce_nothing() {
        assert!(kinds("{{/*\napiVersion: v1\nkind: Pod\n*/}}").is_empty());
        assert!(kinds("apiVersion: v1\nkind: Pod\nmetadata:\n  annotations:\n    \"helm.sh/hook\": test\n").is_empty());
        assert!(lookups("{{/* lookup \"v1\" \"Node\" */}}").is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_can_be_scanned(text in r"(kind: |apiVersion: v1|rules:|roleRef:|\n|\n|---| |- |\{\{|\}\}|é|if |Role|\[){0,30}") {
            prop_assert!(objects(&text).iter().all(|object| object["rules"].is_array()));
        }
    }
}
