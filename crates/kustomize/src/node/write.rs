//! Writes a node with its own quotes and brackets, for YAML that lies inside a string of an object.

use foldhash::HashMap;
use opwright_yaml::NodeRef;

use super::{Node, Quotes, Scalar, Tag};

/// The number of an entry or an item. The root is 0.
type Place = usize;

/// The comments of a text, by the entry or item that they belong to.
#[derive(Default)]
pub struct Comments {
    /// By the place of the parent, and the key or the index.
    places: HashMap<(Place, String), Place>,
    above: HashMap<Place, Vec<String>>,
    beside: HashMap<Place, String>,
    last: Vec<String>,
}

impl Comments {
    pub fn of(root: NodeRef<'_>, source: &str) -> Self {
        let mut finder = Finder { source, position: 0, previous: None, comments: Self::default() };
        finder.visit(root, 0);
        finder.comments.last = finder.take_gap(source.len());
        finder.comments
    }
}

/// Goes through the nodes in the order of the text. What lies between two of them is punctuation or a comment.
struct Finder<'a> {
    source: &'a str,
    position: usize,
    previous: Option<Place>,
    comments: Comments,
}

impl Finder<'_> {
    fn visit(&mut self, node: NodeRef<'_>, parent: Place) {
        let is_flow = self.source.get(node.span().start..).is_some_and(|rest| rest.starts_with(['[', '{']));
        if is_flow || node.scalar().is_some() {
            self.position = self.position.max(node.span().end);
            return;
        }
        let items = node.items().enumerate().map(|(index, item)| (index.to_string(), item, item));
        let name = |key: NodeRef<'_>| Node::read(key, self.source).text().to_owned();
        let members: Vec<_> = items.chain(node.pairs().map(|(key, value)| (name(key), key, value))).collect();
        for (step, first, value) in members {
            let next = self.comments.places.len() + 1;
            let place = *self.comments.places.entry((parent, step)).or_insert(next);
            let above = self.take_gap(first.span().start);
            self.comments.above.insert(place, above);
            if node.is_map() {
                self.position = self.position.max(first.span().end);
            }
            self.previous = Some(place);
            self.visit(value, place);
        }
    }

    /// The comments on lines of their own before `end`. One on the line of the previous node is given to that node.
    fn take_gap(&mut self, end: usize) -> Vec<String> {
        let gap = self.source.get(self.position..end).unwrap_or_default();
        let starts_line = self.position == 0 || self.source[..self.position].ends_with('\n');
        self.position = self.position.max(end);
        let mut comments = gap.split('\n').map(|line| line.find('#').map(|at| line[at..].trim_end().to_owned()));
        if !starts_line {
            self.comments.beside.extend(self.previous.zip(comments.next().flatten()));
        }
        comments.flatten().collect()
    }
}

/// The text has no final line break.
pub fn yaml(node: &Node, comments: &Comments) -> String {
    let mut writer = Writer { text: String::new(), comments, shares_line: false };
    match node {
        Node::Scalar(scalar) => return scalar_text(scalar, 0, false).trim().to_owned(),
        _ if is_inline(node) => writer.text = flow(node),
        _ => writer.block(node, Some(0), 0),
    }
    comments.last.iter().for_each(|comment| writer.line(0, comment));
    writer.text.trim().to_owned()
}

struct Writer<'a> {
    text: String,
    comments: &'a Comments,
    /// Whether a `-` has just been written, after which a collection starts on the same line.
    shares_line: bool,
}

impl Writer<'_> {
    fn line(&mut self, indent: usize, start: &str) {
        if std::mem::take(&mut self.shares_line) {
            self.text.push(' ');
        } else {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(' ', indent));
        }
        self.text.push_str(start);
    }

    fn block(&mut self, node: &Node, parent: Option<Place>, indent: usize) {
        let items = node.items().iter().enumerate().map(|(index, item)| (index.to_string(), "-".to_owned(), item));
        let entries = node.entries().iter().map(|entry| (entry.key.clone(), key_text(entry) + ":", &entry.value));
        for (step, start, value) in items.chain(entries) {
            let place = parent.and_then(|parent| self.comments.places.get(&(parent, step)).copied());
            place
                .and_then(|place| self.comments.above.get(&place))
                .into_iter()
                .flatten()
                .for_each(|comment| self.line(indent, comment));
            self.line(indent, &start);
            let written = match value {
                Node::Scalar(scalar) => scalar_text(scalar, indent, false),
                _ if is_inline(value) => flow(value),
                _ => String::new(),
            };
            let (first_line, rest) = written.split_at(written.find('\n').unwrap_or(written.len()));
            let comment = place.and_then(|place| self.comments.beside.get(&place)).map_or("", String::as_str);
            for part in [first_line, comment].into_iter().filter(|part| !part.is_empty()) {
                self.text.push(' ');
                self.text.push_str(part);
            }
            self.text.push_str(rest);
            if !is_inline(value) {
                let is_item = matches!(node, Node::List(_));
                self.shares_line = is_item && comment.is_empty();
                self.block(value, place, if is_item || matches!(value, Node::Map(_)) { indent + 2 } else { indent });
            }
        }
    }
}

fn is_inline(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => true,
        Node::List(list) => list.is_flow || list.items.is_empty(),
        Node::Map(map) => map.is_flow || map.entries.is_empty(),
    }
}

fn flow(node: &Node) -> String {
    match node {
        Node::Scalar(scalar) => scalar_text(scalar, 0, true),
        Node::List(list) => format!("[{}]", list.items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Node::Map(map) => {
            let entries = map.entries.iter().map(|entry| format!("{}: {}", key_text(entry), flow(&entry.value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
    }
}

fn key_text(entry: &super::Entry) -> String {
    let quotes = if entry.key.contains('\n') { Quotes::Double } else { entry.key_quotes };
    scalar_text(&Scalar { text: entry.key.clone(), tag: Tag::None, quotes, link: None }, 0, false)
}

fn scalar_text(scalar: &Scalar, indent: usize, in_flow: bool) -> String {
    let (text, spelt) = (scalar.text.as_str(), Tag::of(&scalar.text));
    // A text that only looks like another type needs no quotes for its syntax.
    let is_word =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:_~".contains(&byte)) || spelt != Tag::Str;
    let needed = Some(Quotes::needed_by(text)).filter(|&needed| !(needed == Quotes::Double && is_word));
    let needs_quotes_in_flow = in_flow && (text.is_empty() || text.contains([',', '?', '[', ']', '{', '}', ':']));
    let quotes = match (scalar.quotes, needed.unwrap_or(Quotes::None)) {
        (Quotes::Double, _) | (_, Quotes::Double) => Quotes::Double,
        (Quotes::Literal | Quotes::Folded, _) | (_, Quotes::Literal) if in_flow || text.is_empty() => Quotes::Double,
        (Quotes::Literal | Quotes::Folded, _) | (_, Quotes::Literal) => Quotes::Literal,
        (Quotes::None, _) if scalar.tag == Tag::Str && spelt != Tag::Str => Quotes::Double,
        (Quotes::None, Quotes::None) if !needs_quotes_in_flow => Quotes::None,
        _ => Quotes::Single,
    };
    let tag = match scalar.tag {
        tag if tag == spelt => "",
        Tag::None | Tag::Str => "",
        Tag::Null => "!!null ",
        Tag::Bool => "!!bool ",
        Tag::Int => "!!int ",
        Tag::Float => "!!float ",
        Tag::Timestamp => "!!timestamp ",
    };
    match quotes {
        Quotes::None => format!("{tag}{text}"),
        Quotes::Single => format!("{tag}'{}'", text.replace('\'', "''")),
        Quotes::Double => format!("{tag}{}", serde_json::Value::from(text)),
        Quotes::Literal | Quotes::Folded => format!("{tag}{}", literal(text, indent + 2)),
    }
}

fn literal(text: &str, indent: usize) -> String {
    let hint = if text.starts_with([' ', '\n']) { "2" } else { "" };
    let (body, chomping) = match text.strip_suffix('\n') {
        None => (text, "-"),
        Some(body) => (body, if body.is_empty() || body.ends_with('\n') { "+" } else { "" }),
    };
    let lines = body.split('\n').map(|line| format!("\n{:1$}{line}", "", if line.is_empty() { 0 } else { indent }));
    format!("|{hint}{chomping}{}", lines.collect::<String>())
}
