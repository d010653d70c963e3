//! Strategic merge as Kustomize does it, which differs from the API server's in many details.
//!
//! It goes through all of the object, not only the fields that the patch names. On the way it drops fields that have no
//! value, and items with the same key. It knows `$patch`, and no other directive.

use foldhash::HashMap;

use super::lists;
use crate::context::Context;
use crate::error::Unlocated;
use crate::limits::Budget;
use crate::node::{Entry, Map, Node, Shape};
use crate::schema::{Schema, Type};

pub(super) const DIRECTIVE: &str = "$patch";

/// What a value is merged with.
pub(super) enum With<'a> {
    Nothing,
    Patch(&'a mut Node),
    /// The value comes from the patch, and its own directives and nulls are still to be carried out.
    Itself,
}

/// Which value a place holds after the merge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Original,
    Patch,
    Removed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Directive {
    Merge,
    Replace,
    Delete,
}

#[derive(Clone, Copy)]
pub(super) struct Merger<'a> {
    pub schema: &'a Schema,
    pub budget: &'a Budget,
}

/// An object that the patch deletes is left empty.
pub fn apply(object: &mut Node, patch: &mut Node, context: &Context) -> Unlocated {
    let merger = Merger { schema: context.merge_schema(), budget: &context.budget };
    match merger.merge(Some(object), With::Patch(patch), None)? {
        // Kustomize passes over `$patch: replace` at the top of a patch.
        Outcome::Original | Outcome::Patch => {}
        Outcome::Removed => *object = Node::empty(Shape::Map),
    }
    Ok(())
}

impl<'a> Merger<'a> {
    /// Changes the original and the patch in place. The patch loses the directives that have been carried out.
    pub fn merge(self, original: Option<&mut Node>, with: With<'_>, known: Option<&'a Type>) -> Unlocated<Outcome> {
        let is_spelt_null = original.as_ref().is_some_and(|node| node.is_null() && !node.text().is_empty());
        let original = original.filter(|node| !node.is_null());
        match (original, with) {
            (None, With::Nothing) if is_spelt_null => Ok(Outcome::Original),
            (None, With::Nothing | With::Itself) => Ok(Outcome::Removed),
            (_, With::Patch(patch)) if patch.is_null() => Ok(Outcome::Removed),
            (None, With::Patch(patch)) => self.adopt(patch, self.type_of(known, &[patch])),
            (Some(original), With::Patch(patch)) => {
                patch.expect(original.shape())?;
                let known = self.type_of(known, &[original, patch]);
                if !is_merged(original, known) {
                    return Ok(Outcome::Patch);
                }
                match Directive::take(patch)? {
                    Directive::Delete => Ok(Outcome::Removed),
                    Directive::Replace => self.merge_members(patch, With::Itself, known).map(|()| Outcome::Patch),
                    Directive::Merge => {
                        self.merge_members(original, With::Patch(patch), known).map(|()| Outcome::Original)
                    }
                }
            }
            (Some(original), with) => {
                let known = self.type_of(known, &[original]);
                if is_merged(original, known) {
                    if matches!(with, With::Itself) && Directive::take(original)? == Directive::Delete {
                        return Ok(Outcome::Removed);
                    }
                    self.merge_members(original, with, known)?;
                }
                Ok(Outcome::Original)
            }
        }
    }

    /// Takes a value of the patch for which the object has none.
    fn adopt(self, patch: &mut Node, known: Option<&'a Type>) -> Unlocated<Outcome> {
        if patch.shape() == Shape::Map && Directive::take(patch) == Ok(Directive::Delete) {
            return Ok(Outcome::Removed);
        }
        if is_merged(patch, known) {
            self.merge_members(patch, With::Itself, known)?;
        }
        Ok(Outcome::Patch)
    }

    /// An object inside a custom resource is merged by its own kind.
    fn type_of(self, known: Option<&'a Type>, nodes: &[&Node]) -> Option<&'a Type> {
        known.or_else(|| {
            nodes.iter().find_map(|node| self.schema.of_kind(node.get("apiVersion")?.text(), node.text_of("kind")))
        })
    }

    fn merge_members(self, original: &mut Node, with: With<'_>, known: Option<&'a Type>) -> Unlocated {
        match (original, known) {
            (Node::Map(map), _) => self.merge_fields(map, with, known),
            (Node::List(list), Some(known)) => lists::merge(self, &mut list.items, with, known),
            _ => Ok(()),
        }
    }

    fn merge_fields(self, map: &mut Map, mut with: With<'_>, known: Option<&'a Type>) -> Unlocated {
        let is_itself = matches!(with, With::Itself);
        let changes: &mut [Entry] =
            if let With::Patch(Node::Map(patch)) = &mut with { &mut patch.entries } else { &mut [] };
        let mut unused: HashMap<_, _> =
            changes.iter().enumerate().rev().map(|(index, entry)| (entry.key.clone(), index)).collect();
        let type_of = |key: &str| self.schema.of_field(known?, key);
        let mut merged = Vec::with_capacity(map.entries.len());
        for mut entry in std::mem::take(&mut map.entries) {
            let mut change = unused.remove(&entry.key).map(|index| &mut changes[index].value);
            let with = match change.as_deref_mut() {
                Some(change) => With::Patch(change),
                None if is_itself => With::Itself,
                None => With::Nothing,
            };
            match (self.merge(Some(&mut entry.value), with, type_of(&entry.key)).map_err(within(&entry.key))?, change) {
                (Outcome::Removed, _) => continue,
                (Outcome::Patch, Some(change)) => entry.value.overwrite(change.clone()),
                _ => entry.value.protect(),
            }
            merged.push(entry);
        }
        for change in changes.iter_mut().filter(|change| unused.remove(&change.key).is_some()) {
            if self.merge(None, With::Patch(&mut change.value), type_of(&change.key)).map_err(within(&change.key))?
                == Outcome::Patch
            {
                merged.push(Entry { key_quotes: change.key_quotes, ..Entry::new(&change.key, change.value.clone()) });
            }
        }
        map.entries = merged;
        Ok(())
    }
}

fn within(key: &str) -> impl Fn(String) -> String {
    move |cause| format!("{key}: {cause}")
}

/// Otherwise the patch's value takes the place of the original whole.
fn is_merged(node: &Node, known: Option<&Type>) -> bool {
    match node {
        Node::Scalar(_) => false,
        Node::List(_) => known.is_some_and(|known| known.merge_keys.is_some()),
        Node::Map(_) => true,
    }
}

impl Directive {
    /// Removes the directive of a map, or the item of a list that holds nothing but a directive.
    fn take(patch: &mut Node) -> Unlocated<Self> {
        let holder = match &*patch {
            Node::List(list) => {
                list.items.iter().find(|item| item.get(DIRECTIVE).is_some()).filter(|item| item.entries().len() == 1)
            }
            map => Some(map),
        };
        let Some(word) = holder.and_then(|holder| holder.get(DIRECTIVE)).map(|word| word.text().to_owned()) else {
            return Ok(Self::Merge);
        };
        let directive = match word.as_str() {
            "merge" => Self::Merge,
            "replace" => Self::Replace,
            "delete" => Self::Delete,
            _ => return Err(format!("{DIRECTIVE} is none of merge, replace and delete")),
        };
        match patch {
            Node::List(list) => list.items.retain(|item| !lists::is_void(item) && item.text_of(DIRECTIVE) != word),
            map => _ = map.remove(DIRECTIVE),
        }
        Ok(directive)
    }
}
