//! Reads what can be read of a template in Jinja or Go without rendering it. Every offset stays as it is in the text.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use opwright_project::Document;
use opwright_yaml::{Node, NodeKind, Span};
use regex::Regex;

use crate::pattern;

/// What stands for a value that the template prints. The shortest action is as long.
pub(super) const MASK: &str = "xxxx";
/// How many branches of one condition are read.
const MAX_BRANCHES: usize = 8;

static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let comments = r"\{\{-?\s*/\*.*?\*/\s*-?\}\}|\{#[-\s].*?#\}|\{#[^\n]*?#\}";
    pattern(&format!(r"(?s){comments}|\{{\{{{}\}}\}}|\{{%.*?%\}}", expression_pattern()))
});

/// What lies between `{{` and `}}`. A string or a nested map may hold `}}` itself.
pub(crate) fn expression_pattern() -> String {
    const MAX_NESTING: usize = 6;
    let map = (1..MAX_NESTING).fold(r"\{[^{}]*\}".to_owned(), |inner, _| format!(r"\{{(?:[^{{}}]|{inner})*\}}"));
    format!(r#"(?:"[^"\n]*"|'[^'\n]*'|{map}|.)*?"#)
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Prints,
    Opens,
    /// Opens a block whose text is not printed where it stands.
    Defines,
    Else,
    End,
    Silent,
}

impl Action {
    fn of(written: &str) -> Self {
        let code = written[2..written.len() - 2].trim_matches(['-', '+']).trim();
        let word = code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
        let is_assignment = code.starts_with('$') && code.split_whitespace().nth(1).is_some_and(|it| it.ends_with('='));
        match (&written[..2], word) {
            ("{#", _) => Self::Silent,
            (_, "else" | "elif") => Self::Else,
            ("{%", "set") if !code.contains('=') => Self::Defines,
            ("{%", "macro") | ("{{", "define") => Self::Defines,
            ("{%", "if" | "for" | "with" | "block" | "filter" | "call" | "raw") => Self::Opens,
            ("{%", "include") => Self::Prints,
            ("{%", _) if word.starts_with("end") => Self::End,
            ("{%", _) => Self::Silent,
            (_, "if" | "with" | "range") if code[word.len()..].starts_with(char::is_whitespace) => Self::Opens,
            _ if code == "end" => Self::End,
            _ if is_assignment || code.starts_with("/*") => Self::Silent,
            _ => Self::Prints,
        }
    }
}

/// Whether the text is a template that may print more than single values. ytt's directives are comments.
pub(super) fn has_logic(source: &str) -> bool {
    ACTION
        .find_iter(source)
        .any(|found| Action::of(found.as_str()) != Action::Prints || is_alone(source, found.range()))
}

pub(super) fn is_for_ytt(source: &str) -> bool {
    source.lines().any(|line| line.trim_start().starts_with("#@") || line.contains(": #@ "))
}

/// Whether the text has something for a person, a script or some other tool to replace.
pub(crate) fn has_placeholder(text: &str) -> bool {
    const FORMS: [&str; 5] = [
        r"\$[({A-Za-z]|\{[{%#]|%\{|\[\[|<%",
        r"<[^<>]+>|__\w+__|@\w+@|%\w+%|%[sdvq]\b|\.\.\.",
        r"^\(.*\)$",
        r"^[A-Z]+(_[A-Z]+)+$",
        r"(?i:xxx|(change|replace)[-_ ]?me|placeholder|\byour[-_ ])",
    ];
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(&FORMS.join("|")));
    PLACEHOLDER.is_match(text)
}

pub(crate) fn is_masked(value: &str) -> bool {
    value.contains(MASK)
}

/// Whether nothing but other actions shares the action's line.
fn is_alone(source: &str, action: Range<usize>) -> bool {
    let before = source[..action.start].rsplit('\n').next().unwrap_or_default();
    let after = source[action.end..].lines().next().unwrap_or_default();
    [before, after]
        .iter()
        .map(|text| text.trim())
        .all(|text| text.is_empty() || text.starts_with('{') && text.ends_with('}'))
}

fn blank(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| !b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
}

/// The text once for each branch: with the first of every condition, then with the second or else the last, and so
/// on. A printed value becomes a word, and any other action is blanked.
pub(super) fn readings(source: &str) -> Vec<String> {
    let mut readings: Vec<_> = (0..MAX_BRANCHES).map(|branch| masked(source, Some(branch))).collect();
    readings.dedup();
    readings
}

/// Without a branch to choose, all are kept.
pub(super) fn masked(source: &str, branch: Option<usize>) -> String {
    let mut bytes = source.as_bytes().to_vec();
    // Each open block, with the offset at which each of its branches starts.
    let mut open: Vec<(Action, Vec<usize>)> = Vec::new();
    for found in ACTION.find_iter(source) {
        let range = found.range();
        blank(&mut bytes[range.clone()]);
        match Action::of(found.as_str()) {
            Action::Prints if !is_alone(source, range.clone()) => {
                bytes[range].iter_mut().take_while(|byte| **byte == b' ').for_each(|byte| *byte = b'x');
            }
            action @ (Action::Opens | Action::Defines) => open.push((action, vec![range.start])),
            Action::Else => open.last_mut().into_iter().for_each(|(_, starts)| starts.push(range.start)),
            Action::End => {
                let Some(((action, mut bounds), branch)) = open.pop().zip(branch) else { continue };
                let kept = (action == Action::Opens).then(|| branch.min(bounds.len() - 1));
                bounds.push(range.start);
                for (_, pair) in bounds.windows(2).enumerate().filter(|(index, _)| Some(*index) != kept) {
                    blank(&mut bytes[pair[0]..pair[1]]);
                }
            }
            Action::Prints | Action::Silent => {}
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The stretches between the lines that separate documents.
pub(super) fn sections(source: &str) -> Vec<Range<usize>> {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^---"));
    let inner = SEPARATOR.find_iter(source).map(|found| found.start());
    let bounds: Vec<_> = [0].into_iter().chain(inner).chain([source.len()]).collect();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn shift(node: &mut Node, by: usize) {
    let moved = |span: Span| Span::new(span.start + by, span.end + by);
    node.span = moved(node.span);
    match &mut node.kind {
        NodeKind::Scalar(_) => {}
        NodeKind::List(items) => items.iter_mut().for_each(|item| shift(item, by)),
        NodeKind::Map(entries) => entries.iter_mut().for_each(|entry| {
            entry.key_span = moved(entry.key_span);
            shift(&mut entry.value, by);
        }),
    }
}

/// A document of a template that is not YAML even when masked.
pub(super) struct Unread {
    pub section: Range<usize>,
    pub offset: usize,
    pub cause: String,
}

pub(super) fn parse_section(reading: &str, section: Range<usize>) -> Result<Vec<Node>, Unread> {
    let start = section.start;
    let unread = |error: opwright_yaml::Error| Unread {
        section: section.clone(),
        offset: start + error.span().start,
        cause: error.cause(),
    };
    let mut nodes = opwright_yaml::parse(&reading[section.clone()]).map_err(unread)?;
    nodes.iter_mut().for_each(|node| shift(node, start));
    Ok(nodes)
}

/// The documents of every reading. One that cannot be read does not take the others with it.
pub(super) fn parse(source: &str) -> (Vec<Node>, Vec<Unread>) {
    let (mut nodes, mut unread, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for reading in &readings(source) {
        for section in
            sections(reading).into_iter().filter(|it| seen.insert((it.start, reading[it.clone()].to_owned())))
        {
            match parse_section(reading, section) {
                Ok(read) => nodes.extend(read),
                Err(failure) => unread.push(failure),
            }
        }
    }
    (nodes, unread)
}

/// Whether a line that is printed whole may add to the field, or to the nearest that the document has.
pub(super) fn prints_into(document: &Document, field: &str) -> bool {
    let (document, span) = document.locate(field);
    let source = &*document.source;
    let start = source.floor_char_boundary(span.start);
    let column = start - source[..start].rfind('\n').map_or(0, |at| at + 1);
    let is_key = source.get(span.end..).is_some_and(|rest| rest.starts_with(':'));
    let is_inside = |line: &&str| {
        let text = line.trim_start();
        let depth = line.len() - text.len() + usize::from(!is_key || text.starts_with("- "));
        text.is_empty() || text.starts_with(['{', '#']) || depth > column
    };
    let prints = |line: &str| {
        let first = ACTION.find(line).filter(|found| line[..found.start()].trim().is_empty());
        first.is_some_and(|found| Action::of(found.as_str()) == Action::Prints)
    };
    let mut lines = source[start..].lines();
    lines.next().is_some_and(|line| line.contains("#@"))
        || lines.take_while(is_inside).any(|line| prints(line) || line.contains("#@"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_keeps_its_offsets(text in r#"(\{\{|\}\}|\{%|%\}|\{#|#\}|if |else|end|é|"|\n|\n---|a: | ){0,40}"#) {
            prop_assert!(readings(&text).iter().all(|reading| reading.len() == text.len()));
            parse(&text);
            crate::input::outline(&text, &serde_json::json!({"kind": "A"}));
        }
    }
}
