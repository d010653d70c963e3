//! What a chart's text says of its values. It stands in for the branches that no render reached.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::{Json, Part, ValuePath};

/// An action of a template, or a comment.
pub static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{\{.*?\}\}"));
static CHAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\)*\.[A-Za-z_][A-Za-z0-9_]*)+"));
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([A-Za-z0-9_./-]+)""#));
static DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\{\{-?\s*(\$[A-Za-z0-9_]+)\s*:=\s*[$.A-Za-z0-9_]+\s*-?\}\}"));
/// Functions that may use all that lies in a map or a list.
const TAKERS: [&str; 10] =
    ["toYaml", "toJson", "PrettyJson", "RawJson", "toToml", "range", "erge", "include", "template", "tpl"];

#[derive(Default)]
pub struct Mentions {
    /// Every path that is spelt out from `.Values`.
    pub paths: BTreeSet<ValuePath>,
    /// Those of them that may be used whole.
    pub taken_whole: HashSet<ValuePath>,
    /// The other names of fields, and the words in string constants.
    pub words: HashSet<String>,
}

impl Mentions {
    pub fn of(parts: &[Part], values: &[Json]) -> Self {
        let mut mentions = Self::default();
        let mut prefixes = BTreeSet::new();
        for part in parts.iter().filter(|part| part.is_template || !part.path.ends_with(".md")) {
            mentions.add(&part.text(), &part.values_path);
            prefixes.insert(&part.values_path);
        }
        // A parent may run a subchart's helpers with its own values, and `tpl` may run a value anywhere.
        let helpers = parts.iter().filter(|part| part.path.contains("/_") && !part.values_path.0.is_empty());
        for part in helpers {
            part.values_path
                .ancestry()
                .take(part.values_path.0.len())
                .for_each(|prefix| mentions.add(&part.text(), &prefix));
        }
        for text in values.iter().flat_map(strings).filter(|text| text.contains("{{")) {
            prefixes.iter().for_each(|prefix| mentions.add(text, prefix));
        }
        mentions
    }

    fn add(&mut self, text: &str, prefix: &ValuePath) {
        for action in ACTION.find_iter(text).filter(|action| !is_inert(text, action.start())) {
            let following = &text[action.end()..text.floor_char_boundary(action.end() + 160)];
            let hands_on =
                action.as_str().contains(":=") || action.as_str().contains("with ") && following.contains(" .");
            let is_taken =
                TAKERS.iter().any(|taker| action.as_str().contains(taker) || hands_on && following.contains(taker));
            for chain in CHAIN.find_iter(action.as_str()) {
                let chain = chain.as_str().replace(')', "");
                let Some((_, rest)) =
                    chain.split_once(".Values").filter(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
                else {
                    self.words.extend(chain.split('.').map(str::to_owned));
                    continue;
                };
                let own = ValuePath::of_keys(rest.trim_start_matches('.'));
                let path =
                    if own.keys().next() == Some("global") { own } else { ValuePath([&prefix.0[..], &own.0].concat()) };
                self.taken_whole.extend(is_taken.then(|| path.clone()));
                self.paths.insert(path);
            }
            for literal in LITERAL.captures_iter(action.as_str()) {
                self.words.extend(literal[1].split('.').chain([&literal[1]]).map(str::to_owned));
            }
        }
    }

    pub fn has_at_or_below(&self, path: &ValuePath) -> bool {
        self.paths.range(path..).next().is_some_and(|next| next.starts_with(path))
    }
}

/// Whether the action at this offset is a comment, stands in a YAML comment, or fills a variable that nothing uses.
pub fn is_inert(text: &str, offset: usize) -> bool {
    let offset = text.floor_char_boundary(offset);
    let start = if text[offset..].starts_with("{{") { offset } else { text[..offset].rfind("{{").unwrap_or(0) };
    let (before, action) = text.split_at(start);
    let inside = action.trim_start_matches(['{', '-', ' ']);
    let is_printed_in_comment =
        before.rsplit('\n').next().is_some_and(|line| line.starts_with("# ") && !line.contains("{{"))
            && inside.starts_with('.');
    inside.starts_with("/*")
        || is_printed_in_comment
        || DECLARATION.captures(action).is_some_and(|found| text.matches(&found[1]).count() == 1)
}

fn strings(value: &Json) -> Vec<&str> {
    match value {
        Json::String(text) => vec![text],
        Json::Array(list) => list.iter().flat_map(strings).collect(),
        Json::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
