//! From parsed YAML to nodes.

use foldhash::HashSet;
use opwright_yaml::NodeRef;

use super::{Entry, List, Map, Node, Quotes, Scalar, Tag};

impl Node {
    /// `source` is the text that was parsed. Aliases and merges are expanded.
    pub fn read(parsed: NodeRef<'_>, source: &str) -> Self {
        let opens_with = |bracket| source.as_bytes().get(parsed.span().start) == Some(&bracket);
        if parsed.is_list() {
            Self::List(List {
                items: parsed.items().map(|item| Self::read(item, source)).collect(),
                is_flow: opens_with(b'['),
            })
        } else if parsed.is_map() {
            Self::Map(Map { entries: read_entries(parsed, source), is_flow: opens_with(b'{') })
        } else {
            Self::Scalar(read_scalar(parsed, source))
        }
    }
}

/// A map's own keys win over merged ones wherever they stand, which is not so in Helm's dialect.
fn read_entries(map: NodeRef<'_>, source: &str) -> Vec<Entry> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    for (key, value) in map.pairs() {
        if key.is_merge_key() {
            merged.extend(value.items().chain(value.is_map().then_some(value)));
            continue;
        }
        let Scalar { text, tag, quotes, .. } = read_scalar(key, source);
        let is_tagged_string = tag == Tag::Str && quotes == Quotes::None && opwright_yaml::resolve(&text).is_some();
        let key_quotes = if is_tagged_string && Tag::of(&text) != Tag::Str { Quotes::Double } else { quotes };
        entries.push(Entry { key: text, key_quotes, value: Node::read(value, source) });
    }
    if !merged.is_empty() {
        let mut keys: HashSet<_> = entries.iter().map(|entry| entry.key.clone()).collect();
        let inherited = merged.into_iter().flat_map(|map| read_entries(map, source));
        entries.extend(inherited.filter(|entry| keys.insert(entry.key.clone())));
    }
    entries
}

fn read_scalar(parsed: NodeRef<'_>, source: &str) -> Scalar {
    let span = parsed.span();
    let written = source.get(span.start..span.end).unwrap_or_default();
    let quotes = match written.as_bytes().first() {
        Some(b'"') => Quotes::Double,
        Some(b'\'') => Quotes::Single,
        Some(b'|') => Quotes::Literal,
        Some(b'>') => Quotes::Folded,
        _ => Quotes::None,
    };
    let (text, tag, quotes) = match parsed.scalar() {
        Some(opwright_yaml::Scalar::Str(text)) => {
            let may_be_time = quotes == Quotes::None && text.as_bytes().get(4) == Some(&b'-');
            let is_time = may_be_time && Tag::of(&text) == Tag::Timestamp && !source[..span.start].ends_with("!!str ");
            (text.into_owned(), if is_time { Tag::Timestamp } else { Tag::Str }, quotes)
        }
        // Only a tag such as `!!int` gives a quoted text another type.
        Some(typed) if quotes != Quotes::None => {
            (typed.to_text().into_owned(), Tag::of(&typed.to_text()), Quotes::None)
        }
        _ => (written.to_owned(), Tag::of(written), quotes),
    };
    Scalar { text, tag, quotes, link: None }
}
