//! Reads YAML with its comments. They are found in the gaps between nodes, and placed by their indentation.

use std::collections::VecDeque;

use opwright_yaml::{Document, NodeRef, Scalar, is_timestamp};

use crate::Error;
use crate::tree::{Member, Value};

pub fn read(text: &str) -> Result<Vec<Vec<Member>>, Error> {
    let documents = Document::all(text).map_err(Error::damaged)?;
    let mut reader = Reader { text, position: 0, line_start: 0, comments: VecDeque::new() };
    let read_document = |document: &Document| match reader.value(document.root(), None) {
        Value::Map(members) => Ok(members),
        Value::Null => Ok(Vec::new()),
        _ => Err(Error::damaged("it has a YAML document that is not a map")),
    };
    documents.iter().map(read_document).collect()
}

struct Reader<'a> {
    text: &'a str,
    /// Everything before this has been searched for comments.
    position: usize,
    line_start: usize,
    /// Comments on lines of their own that have no place yet, with their columns.
    comments: VecDeque<(usize, &'a str)>,
}

impl<'a> Reader<'a> {
    /// `next` is where the node after this one starts, if there is one in the document.
    fn value(&mut self, node: NodeRef, next: Option<usize>) -> Value {
        if let Some(scalar) = node.scalar() {
            self.advance(node.span().start);
            self.skip(node.span().end);
            return self.scalar(node, scalar);
        }
        let pairs = node.pairs().map(|(key, value)| (Some(key), value));
        let children: Vec<_> = node.items().map(|item| (None, item)).chain(pairs).collect();
        let start = |&(key, value): &(Option<NodeRef>, NodeRef)| key.unwrap_or(value).span().start;
        self.advance(node.span().start);
        let column = self.position - self.line_start;

        let mut members = Vec::new();
        for (index, child @ &(key, value)) in children.iter().enumerate() {
            self.advance(start(child));
            members.extend(self.comments.drain(..).map(|(_, text)| Member::comment(text)));
            self.skip(key.map_or(0, |key| key.span().end));
            members
                .extend(self.inline_comment(value).map(|text| Member::Comment { text: text.into(), is_inline: true }));
            let key = key.map_or_else(String::new, |key| self.key(key));
            members.push(Member::entry(key, self.value(value, children.get(index + 1).map(start).or(next))));
        }
        if let Some(next) = next.filter(|_| !children.is_empty()) {
            self.advance_over_comments(next);
            while let Some((_, text)) = self.comments.pop_front_if(|(indent, _)| *indent >= column) {
                members.push(Member::comment(text));
            }
        }
        if node.is_map() { Value::Map(members) } else { Value::List(members) }
    }

    fn written(&self, node: NodeRef) -> &'a str {
        self.text.get(node.span().start..node.span().end).unwrap_or_default()
    }

    fn key(&self, key: NodeRef) -> String {
        match key.scalar() {
            Some(Scalar::Str(text)) => text.into_owned(),
            _ => self.written(key).to_owned(),
        }
    }

    fn scalar(&self, node: NodeRef, scalar: Scalar) -> Value {
        let written = self.written(node);
        match scalar {
            Scalar::Null => Value::Null,
            Scalar::Bool(value) if written.len() > "yes".len() => Value::Bool(value),
            // SOPS reads YAML 1.2, where `yes` and `off` are texts.
            Scalar::Bool(_) => Value::text(written),
            Scalar::Int(value) => Value::Int(value),
            Scalar::Uint(value) => Value::Float(value as f64),
            Scalar::Float(value) => Value::Float(value),
            Scalar::Str(_) if is_timestamp(written) => Value::Time(written.to_owned()),
            Scalar::Str(text) => Value::text(&text),
        }
    }

    /// The comment after a scalar, or after the `|` that starts one.
    fn inline_comment(&self, node: NodeRef) -> Option<&'a str> {
        node.scalar()?;
        let after = match self.written(node).strip_prefix(['|', '>']) {
            Some(block) => block.trim_start_matches(|sign: char| sign.is_ascii_digit() || matches!(sign, '+' | '-')),
            None => self.text.get(node.span().end..)?,
        };
        after.trim_start_matches([' ', '\t']).strip_prefix('#')?.lines().next().or(Some(""))
    }

    /// Moves on to the start of the line that holds `end`.
    fn advance_over_comments(&mut self, end: usize) {
        let gap = self.text.get(self.position..end).unwrap_or_default();
        self.advance(self.position + gap.rfind('\n').map_or(0, |at| at + 1));
    }

    /// Moves on to `end`, over text that holds only punctuation and comments.
    fn advance(&mut self, end: usize) {
        for piece in self.text.get(self.position..end).unwrap_or_default().split_inclusive('\n') {
            let follows_scalar = self.position > self.line_start && !piece.trim_start().starts_with([':', '-']);
            if let Some((before, comment)) = piece.split_once('#').filter(|_| !follows_scalar) {
                let column = self.position - self.line_start + before.len();
                self.comments.push_back((column, comment.trim_end_matches(['\r', '\n'])));
            }
            self.skip(self.position + piece.len());
        }
    }

    fn skip(&mut self, end: usize) {
        let Some(skipped) = self.text.get(self.position..end) else { return };
        self.line_start = skipped.rfind('\n').map_or(self.line_start, |at| self.position + at + 1);
        self.position = end;
    }
}
