//! The YAML or JSON that a string of an object holds, which a replacement can change.

use foldhash::HashSet;
use opwright_yaml::{Document, NodeRef};

use crate::error::Unlocated;
use crate::limits::{Budget, NODE_BYTES};
use crate::node::write::{Comments, yaml};
use crate::node::{Node, go_json};

pub struct Embedded<'a> {
    pub node: Node,
    text: &'a str,
    document: Document<'a>,
}

impl<'a> Embedded<'a> {
    /// `None` if the text is blank, or is not YAML.
    pub fn read(text: &'a str, budget: &Budget) -> Unlocated<Option<Self>> {
        budget.work(text.len().saturating_mul(NODE_BYTES / 4))?;
        let Some(document) = Document::first(text).ok().filter(|_| !text.trim().is_empty()) else { return Ok(None) };
        let node = Node::read(document.root(), text);
        budget.work(node.size())?;
        Ok(Some(Self { node, text, document }))
    }

    /// The text with the changes to `node`, or `None` if that was JSON and no longer is.
    pub fn write(self, budget: &Budget) -> Unlocated<Option<String>> {
        let Self { node, text, document } = self;
        let mut aliased = HashSet::default();
        find_aliased(document.root(), &mut HashSet::default(), &mut aliased);
        if changes_any(&aliased, document.root(), text, &node) {
            return Err("this changes a part of the string's YAML that has an alias, which is not supported".into());
        }
        // Each line may be indented for every level.
        budget.check_room((text.len() + node.size()).saturating_mul(node.depth()))?;
        let written = if text.trim_start().starts_with(['{', '[']) {
            let Ok(json) = node.into_json() else { return Ok(None) };
            let is_indented = text.contains('\n') && text.contains("  ");
            go_json(&if is_indented { format!("{json:#}") } else { json.to_string() })
        } else {
            yaml(&node, &Comments::of(document.root(), text))
        };
        budget.grow(written.len()).map(|()| Some(written))
    }
}

/// The start and the end of a node. An alias has those of its anchor's node.
type Extent = (usize, usize);

fn extent(parsed: NodeRef<'_>) -> Extent {
    (parsed.span().start, parsed.span().end)
}

fn find_aliased(parsed: NodeRef<'_>, seen: &mut HashSet<Extent>, aliased: &mut HashSet<Extent>) {
    for child in parsed.items().chain(parsed.pairs().map(|(_, value)| value)) {
        match seen.insert(extent(child)) {
            true => find_aliased(child, seen, aliased),
            false => _ = aliased.insert(extent(child)),
        }
    }
}

/// Reading has made a copy for each alias, and a change to one copy would not reach the others.
fn changes_any(aliased: &HashSet<Extent>, parsed: NodeRef<'_>, text: &str, changed: &Node) -> bool {
    if aliased.contains(&extent(parsed)) {
        return Node::read(parsed, text) != *changed;
    }
    let own = parsed.pairs().filter(|(key, _)| !key.is_merge_key()).map(|(_, value)| value);
    parsed
        .items()
        .chain(own)
        .zip(changed.children())
        .any(|(parsed, changed)| changes_any(aliased, parsed, text, changed))
}
