//! Writes YAML as SOPS does: in block style, indented by four, with no line folded and no anchor.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opwright_yaml::{Quoting, Style, choose_quoting, format_float};
use serde_json::Value as Json;

use super::check_size;
use crate::tree::{Member, Value, entries};

const STEP: usize = 4;
/// A longer key is introduced by `? `.
const MAX_SIMPLE_KEY: usize = 128;
const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub fn write(documents: &[Vec<Member>]) -> Result<String, &'static str> {
    let mut writer = Writer::default();
    for (index, document) in documents.iter().enumerate() {
        if index > 0 {
            writer.text.push_str("---\n");
        }
        writer.members(document, true, 0);
        if entries(document).next().is_none() {
            writer.line(0, "{}");
        }
        writer.blank_line_at = Some(0);
        writer.write_delayed(0);
        writer.blank_line_at = None;
        writer.end_line();
    }
    check_size(writer.text.len()).map(|()| writer.text)
}

#[derive(Default)]
struct Writer<'a> {
    text: String,
    /// Whether a `-` has just been written, after which a collection starts on the same line.
    shares_line: bool,
    /// A comment that ends a collection is followed by a blank line, if the next line has the same indentation.
    blank_line_at: Option<usize>,
    /// Comments that end a list of collections. SOPS writes them only after the start of the next value.
    delayed: &'a [Member],
}

impl<'a> Writer<'a> {
    fn members(&mut self, members: &'a [Member], is_map: bool, indent: usize) {
        let (body, last_comments) = members.split_at(members.iter().rposition(is_entry).map_or(0, |last| last + 1));
        for group in body.split_inclusive(is_entry) {
            let Some((Member::Entry { key, value }, comments)) = group.split_last() else { continue };
            self.comments(comments.iter().filter(|comment| !is_inline(comment)), indent);
            let beside = comments.iter().rfind(|comment| is_inline(comment));
            if is_map { self.entry(key, value, beside, indent) } else { self.item(value, beside, indent) }
        }
        match body.last() {
            _ if last_comments.is_empty() => {}
            Some(Member::Entry { value, .. }) if !is_map && block_of(value).is_some() => self.delayed = last_comments,
            _ => self.closing_comments(last_comments, indent),
        }
    }

    fn entry(&mut self, key: &str, value: &'a Value, beside: Option<&Member>, indent: usize) {
        let inner = (indent / STEP + 1) * STEP;
        if key.len() > MAX_SIMPLE_KEY || key.contains(LINE_BREAKS) {
            self.line(indent, "?");
            self.scalar(&Value::text(key), None, inner);
            self.line(indent, ":");
        } else {
            self.line(indent, &format!("{}:", flow_string(key)));
        }
        match block_of(value) {
            Some((members, is_map)) => {
                self.write_delayed(indent);
                self.members(members, is_map, inner);
            }
            None => {
                self.scalar(value, beside, inner);
                self.write_delayed(indent);
            }
        }
    }

    fn item(&mut self, value: &'a Value, beside: Option<&Member>, indent: usize) {
        let Some((members, is_map)) = block_of(value) else {
            self.line(indent, "-");
            self.scalar(value, beside, indent + 2);
            return self.write_delayed(indent);
        };
        // The comments that open an item stand above its dash.
        let opening = members.iter().take_while(|member| !is_entry(member) && !is_inline(member)).count();
        self.comments(&members[..opening], indent);
        self.line(indent, "-");
        self.shares_line = true;
        self.write_delayed(indent);
        self.members(&members[opening..], is_map, indent + 2);
    }

    fn scalar(&mut self, value: &Value, beside: Option<&Member>, indent: usize) {
        let (first_line, block) = spell(value);
        self.text.extend([" ", &first_line]);
        if let Some(Member::Comment { text, .. }) = beside {
            self.text.extend([" #", text]);
        }
        if !block.is_empty() {
            self.text.push('\n');
        }
        for line in block.split_inclusive(LINE_BREAKS) {
            if !line.starts_with(LINE_BREAKS) {
                self.indent(indent);
            }
            self.text.push_str(line);
        }
    }

    fn comments<'m>(&mut self, comments: impl IntoIterator<Item = &'m Member>, indent: usize) {
        for comment in comments {
            if let Member::Comment { text, .. } = comment {
                text.split('\n').for_each(|line| self.line(indent, &format!("#{line}")));
            }
        }
    }

    fn closing_comments(&mut self, comments: &[Member], indent: usize) {
        self.comments(comments, indent);
        self.blank_line_at = Some(indent);
    }

    fn write_delayed(&mut self, indent: usize) {
        let delayed = std::mem::take(&mut self.delayed);
        if !delayed.is_empty() {
            self.shares_line = false;
            self.closing_comments(delayed, indent);
        }
    }

    fn line(&mut self, indent: usize, start: &str) {
        let is_after_blank = self.blank_line_at.take() == Some(indent);
        if std::mem::take(&mut self.shares_line) {
            self.text.push(' ');
        } else {
            self.end_line();
            self.text.extend(is_after_blank.then_some('\n'));
            self.indent(indent);
        }
        self.text.push_str(start);
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with(LINE_BREAKS) {
            self.text.push('\n');
        }
    }

    fn indent(&mut self, indent: usize) {
        if check_size(self.text.len()).is_ok() {
            self.text.extend(std::iter::repeat_n(' ', indent));
        }
    }
}

fn is_entry(member: &Member) -> bool {
    matches!(member, Member::Entry { .. })
}

fn is_inline(member: &Member) -> bool {
    matches!(member, Member::Comment { is_inline: true, .. })
}

/// The members of a collection that is not empty, and whether it is a map.
fn block_of(value: &Value) -> Option<(&[Member], bool)> {
    match value {
        Value::List(members) | Value::Map(members) if members.iter().any(is_entry) => {
            Some((members, matches!(value, Value::Map(_))))
        }
        _ => None,
    }
}

/// What stands on the value's first line, and the lines of its literal block, if it has one.
fn spell(value: &Value) -> (String, String) {
    let word = match value {
        Value::Null => "null".into(),
        Value::List(_) => "[]".into(),
        Value::Map(_) => "{}".into(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format_float(*value),
        Value::Time(text) => text.clone(),
        Value::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) if choose_quoting(text, Style::Pretty) == Quoting::Literal => {
                return (literal_header(text), text.to_owned());
            }
            Ok(text) => flow_string(text),
            Err(_) => return binary(bytes),
        },
    };
    (word, String::new())
}

fn literal_header(text: &str) -> String {
    let hint = if text.starts_with(' ') || text.starts_with(LINE_BREAKS) { STEP.to_string() } else { String::new() };
    let chomping = match text.strip_suffix(LINE_BREAKS) {
        None => "-",
        Some(rest) if rest.is_empty() || rest.ends_with(LINE_BREAKS) => "+",
        Some(_) => "",
    };
    format!("|{hint}{chomping}")
}

fn flow_string(text: &str) -> String {
    if text == "<<" {
        return "!!merge <<".into();
    }
    let json = Json::from(text);
    let written = opwright_yaml::write(&json, Style::Pretty, usize::MAX);
    written.map_or_else(|_| json.to_string(), |line| line.trim_end_matches('\n').to_owned())
}

fn binary(bytes: &[u8]) -> (String, String) {
    const WIDTH: usize = 70;
    let encoded = STANDARD.encode(bytes);
    if encoded.len() < WIDTH {
        return (format!("!!binary {encoded}"), String::new());
    }
    let lines = encoded.as_bytes().chunks(WIDTH).map(|line| format!("{}\n", String::from_utf8_lossy(line)));
    ("!!binary |".into(), lines.collect())
}
