//! Finds which part of a chart's template made an object.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use opwright_manifest::text;
use opwright_yaml::{Node, NodeKind, Span};
use regex::Regex;

use super::templates::{MASK, is_masked, masked, parse_section, sections};
use crate::{Json, pattern};

/// Every key of an object, at any depth, with the scalars that it has.
type Values<'a> = HashMap<&'a str, HashSet<String>>;

static MASKS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{MASK}+")));

/// The part of a chart's template that most likely made the object: the one of its kind that agrees with it best.
pub(crate) fn section_of(template: &str, object: &Json) -> Range<usize> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^metadata:(?s:.*?)[\s{,]name:([^,}\n]*)"));
    let mut all = sections(template);
    all.retain(|section| template[section.clone()].contains("kind"));
    if all.len() < 2 {
        return 0..template.len();
    }
    let mut values = Values::new();
    flatten("", object, &mut values);
    let masked = masked(template, None);
    let agreement = |section: &Range<usize>| {
        let written = &masked[section.clone()];
        let fits = |line: &&str| {
            let (key, value) = line.trim_start_matches([' ', '-']).split_once(':').unwrap_or_default();
            let value = unquoted(value);
            values.get(key).is_some_and(|given| {
                value.is_empty()
                    || given.contains(value)
                    || is_masked(value) && given.iter().any(|it| matches(value, it))
            })
        };
        let (fitting, others): (Vec<_>, Vec<_>) = written.lines().filter(|line| line.contains(':')).partition(fits);
        let name = NAME.captures(written).and_then(|found| found.get(1)).map(|name| unquoted(name.as_str()));
        // Of the names that fit, the one that spells out more of the object's is the likelier.
        let name = name.filter(|name| matches(name, text(&object["metadata"]["name"])));
        let spelt = name.map(|name| MASKS.split(name).map(str::len).sum::<usize>());
        (fitting.iter().any(|line| line.starts_with("kind:")), spelt, Reverse(others.len()), fitting.len())
    };
    all.into_iter().rev().max_by_key(agreement).unwrap_or_default()
}

fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\''])
}

fn flatten<'a>(key: &'a str, value: &'a Json, values: &mut Values<'a>) {
    let scalar = || if value.is_object() || value.is_array() { String::new() } else { value.to_string() };
    values.entry(key).or_default().insert(value.as_str().map_or_else(scalar, str::to_owned));
    value.as_object().into_iter().flatten().for_each(|(key, inner)| flatten(key, inner, values));
    value.as_array().into_iter().flatten().for_each(|item| flatten(key, item, values));
}

/// Whether a masked value may have become the given one.
fn matches(masked: &str, given: &str) -> bool {
    let parts: Vec<_> = MASKS.split(masked).collect();
    match parts.as_slice() {
        [first, .., last] => {
            given.starts_with(first) && given.ends_with(last) && parts.iter().all(|part| given.contains(part))
        }
        _ => masked == given,
    }
}

/// What the text of a chart's template shows of the object, to point into it. It may be empty.
pub(crate) fn outline(template: &str, object: &Json) -> Node {
    let section = section_of(template, object);
    let readings = [None, Some(0)].into_iter().map(|branch| masked(template, branch));
    let mut nodes = readings.flat_map(|reading| parse_section(&reading, section.clone()).unwrap_or_default());
    let found = nodes.find(|node| node.get("kind").and_then(Node::as_str) == object["kind"].as_str());
    found.unwrap_or(Node { kind: NodeKind::Map(Vec::new()), span: Span::new(section.start, section.start) })
}
