//! Changes what a YAML file says, and leaves its comments, its order and its other lines as they are.

use std::ops::Range;
use std::path::Path;

use opwright_yaml::{Entry, Node, NodeKind, from_json};
use serde_json::json;

use crate::{Error, Json, Map, install};

pub(super) struct Rewritten {
    pub text: String,
    /// The file had to be written afresh, as aliases make necessary, and it had comments.
    pub has_lost_comments: bool,
}

/// `change` is given each document of the text.
pub(super) fn rewrite(file: &Path, written: &str, change: impl FnMut(&mut Json)) -> Result<Rewritten, Error> {
    let text = written.replace("\r\n", "\n");
    let nodes = opwright_yaml::parse(&text).map_err(|bad| bad.diagnostic(file.display().to_string(), &text))?;
    let mut wanted: Vec<_> = nodes.iter().map(Node::to_json).collect();
    wanted.iter_mut().for_each(change);

    let mut editor = Editor { text: &text, edits: Vec::new() };
    let is_editable = nodes.iter().zip(&wanted).all(|(node, wanted)| editor.edit(node, wanted));
    let says_it = |edited: &String| {
        opwright_yaml::parse(edited).is_ok_and(|nodes| nodes.iter().map(Node::to_json).eq(wanted.iter().cloned()))
    };
    let edited = is_editable.then(|| editor.finish()).flatten().filter(says_it);
    let has_lost_comments = edited.is_none() && text.lines().any(|line| format!(" {line}").contains(" #"));
    wanted.retain(|document| !document.is_null());
    let text = edited.unwrap_or_else(|| match wanted.as_slice() {
        [only] if file.extension().is_some_and(|ending| ending == "json") => format!("{only:#}\n"),
        [only] => from_json(only),
        several => install::to_yaml(several),
    });
    Ok(Rewritten { text: if written.contains("\r\n") { text.replace('\n', "\r\n") } else { text }, has_lost_comments })
}

struct Editor<'a> {
    text: &'a str,
    /// Each range ends before a line break, so an edit that adds lines begins with one.
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    /// Returns false, having done nothing, if the node must be replaced whole.
    fn edit(&mut self, node: &Node, wanted: &Json) -> bool {
        let before = self.edits.len();
        let is_block = !self.text[node.span.start..].starts_with(['{', '[']);
        let done = match (&node.kind, wanted) {
            _ if node.to_json() == *wanted => Some(()),
            (NodeKind::Map(entries), Json::Object(fields)) if !fields.is_empty() => self.map(entries, fields, is_block),
            (NodeKind::List(nodes), Json::Array(items)) if nodes.len() <= items.len() => self.list(nodes, items),
            (NodeKind::Scalar(_), Json::Bool(_) | Json::Number(_) | Json::String(_)) => self.scalar(node, wanted),
            _ => None,
        };
        if done.is_none() {
            self.edits.truncate(before);
        }
        done.is_some()
    }

    fn scalar(&mut self, node: &Node, wanted: &Json) -> Option<()> {
        let range = node.span.start..node.span.end;
        let old = &self.text[range.clone()];
        // Double quotes stay, as JSON needs them.
        let new = if old.starts_with('"') { wanted.to_string() } else { from_json(wanted).trim_end().to_owned() };
        let is_one_line = |text: &str| !text.is_empty() && !text.contains('\n');
        (is_one_line(old) && is_one_line(&new)).then(|| self.edits.push((range, new)))
    }

    fn map(&mut self, entries: &[Entry], fields: &Map, is_block: bool) -> Option<()> {
        for Entry { key, key_span, value } in entries {
            if fields.get(key).is_some_and(|wanted| self.edit(value, wanted)) {
                continue;
            }
            let (start, before) = (key_span.start, self.line_before(key_span.start));
            let (column, end) = (before.len(), self.end_of_block(start, true));
            let edit = match fields.get(key) {
                _ if !is_block => return None,
                Some(wanted) => (start..end, indented(&json!({key: wanted}), column).trim_start().to_owned()),
                None if before.trim().is_empty() => (start.checked_sub(column + 1)?..end, String::new()),
                None => return None,
            };
            self.edits.push(edit);
        }
        let is_new = |(key, _): &(&String, &Json)| entries.iter().all(|entry| entry.key != **key);
        let added: Map = fields.iter().filter(is_new).map(|(key, value)| (key.clone(), value.clone())).collect();
        if !added.is_empty() {
            let last = entries.last().filter(|_| is_block)?.key_span.start;
            self.append(last, true, &added.into());
        }
        Some(())
    }

    fn list(&mut self, nodes: &[Node], items: &[Json]) -> Option<()> {
        nodes.iter().zip(items).all(|(node, wanted)| self.edit(node, wanted)).then_some(())?;
        if nodes.len() < items.len() {
            let last = nodes.last()?.span.start;
            let before = self.line_before(last);
            let dash = (before.trim() == "-").then(|| last - before.trim_start().len())?;
            self.append(dash, false, &items[nodes.len()..].into());
        }
        Some(())
    }

    /// Adds siblings after the key or the dash at `last`.
    fn append(&mut self, last: usize, is_key: bool, siblings: &Json) {
        let end = self.end_of_block(last, is_key);
        self.edits.push((end..end, indented(siblings, self.line_before(last).len())));
    }

    fn line_before(&self, offset: usize) -> &str {
        self.text[..offset].rsplit('\n').next().unwrap_or_default()
    }

    /// The end of the last line that belongs to the key or the dash at `start`.
    fn end_of_block(&self, start: usize, is_key: bool) -> usize {
        let column = self.line_before(start).len();
        let mut lines = self.text[start..].split('\n');
        let mut end = start + lines.next().unwrap_or_default().len();
        let mut offset = end;
        for line in lines {
            offset += 1 + line.len();
            let content = line.trim_start();
            let indent = line.len() - content.len();
            // A key's list need not be indented.
            let is_own_item = is_key && indent == column && (content == "-" || content.starts_with("- "));
            if !content.is_empty() && (indent > column || is_own_item) {
                end = offset;
            } else if !content.is_empty() && !content.starts_with('#') {
                break;
            }
        }
        end
    }

    /// None if edits overlap, as they may where an alias leads to a place twice.
    fn finish(mut self) -> Option<String> {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        self.edits.dedup_by(|later, earlier| later == earlier && !later.0.is_empty());
        let (mut edited, mut offset) = (String::new(), 0);
        for (range, replacement) in &self.edits {
            edited += self.text.get(offset..range.start)?;
            edited += replacement;
            offset = range.end;
        }
        Some(edited + &self.text[offset..])
    }
}

/// The value as YAML, with a line break and this many spaces before each line.
fn indented(value: &Json, column: usize) -> String {
    let indent = |line: &str| " ".repeat(if line.is_empty() { 0 } else { column });
    from_json(value).lines().flat_map(|line| ["\n".to_owned(), indent(line), line.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::scaffold::tests::any_values;

    fn rewritten(text: &str, change: impl FnMut(&mut Json)) -> Rewritten {
        rewrite(Path::new("a.yaml"), text, change).unwrap()
    }

    #[test]
    fn only_the_lines_that_change_are_touched() {
        let written = "# top\nz: 1 # beside\nold:\n  a: |\n    # text\nflow: {b: 1, a: 2}\nlist:\n- name: a\n  # above\n  kept: yes\n\n# end\n";
        let expected = "# top\nz: 2 # beside\nflow: {b: 1, a: 3}\nlist:\n- name: a\n  # above\n  kept: yes\n  more: 1\n- name: b\nnew:\n  a: 1\n\n# end\n";
        let wanted = opwright_yaml::to_json(expected).unwrap();
        for line_break in ["\n", "\r\n"] {
            let done = rewritten(&written.replace('\n', line_break), |document| document.clone_from(&wanted));
            assert_eq!((done.text, done.has_lost_comments), (expected.replace('\n', line_break), false));
        }
    }

    #[test]
    fn an_alias_that_must_part_from_its_anchor_costs_the_comments() {
        let done = rewritten("# top\na: &same {x: 1}\nb: *same\n", |document| document["b"]["x"] = 2.into());
        assert_eq!(opwright_yaml::to_json(&done.text).unwrap(), json!({"a": {"x": 1}, "b": {"x": 2}}));
        assert!(done.has_lost_comments);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_change_to_plain_yaml_keeps_the_comments_around_it(old in any_values(), new in any_values()) {
            let text = format!("# top\n{}# end\n", from_json(&json!({"value": old})));
            let done = rewritten(&text, |document| document["value"] = new.clone());
            prop_assert!(done.text.starts_with("# top\n") && done.text.ends_with("# end\n"), "{}", done.text);
            prop_assert_eq!(opwright_yaml::to_json(&done.text).unwrap(), opwright_yaml::to_json(&from_json(&json!({"value": new}))).unwrap());
        }
    }
}
