//! `renamed`: old paths of the spec, and how their values reach the paths that took their place.

use opwright_manifest::overlay;
use opwright_yaml::{Diagnostic, Entry, Node};
use serde_json::{Map, Value as Json};

use crate::source::Source;

/// Both paths are keys of the spec, joined by dots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub old: String,
    /// Today's path, however often the field has been renamed since.
    pub new: String,
}

/// What became of the value at an old path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moved {
    /// The new path had no other value.
    Freely,
    /// It took the place of another value.
    Over,
    /// Another value at the new path wins over it, or over a part of it.
    Under,
}

/// Moves each value at an old path to its new one. Where that has another value, `old_wins` is asked about it.
pub fn rename<'r>(
    renames: &'r [Rename],
    values: &mut Map<String, Json>,
    old_wins: impl Fn(&Rename, &Json) -> bool,
) -> Vec<(&'r Rename, Moved)> {
    // A field may have left a map that was itself renamed.
    let mut deepest_first: Vec<(usize, &Rename)> = renames.iter().enumerate().collect();
    deepest_first.sort_by_key(|(_, rename)| std::cmp::Reverse(rename.old.len()));
    let take_old = |(index, rename): (usize, &'r Rename)| {
        // A plain value may have become a map that holds it, and then a map there is the new form.
        let is_old = |value: &Json| !(value.is_object() && is_within(&rename.new, &rename.old));
        Some((index, rename, take(values, &rename.old, &is_old)?))
    };
    let mut taken: Vec<_> = deepest_first.into_iter().filter_map(take_old).collect();
    taken.sort_by_key(|(index, ..)| *index);
    let put = |(_, rename, value): (_, &'r Rename, Json)| {
        let nested = rename.new.rsplit('.').fold(value, |inner, key| Json::from_iter([(key, inner)]));
        let Json::Object(mut old) = nested else { unreachable!("a path has a key") };
        let present = Json::from(values.clone());
        let is_same = merged(values, &old) == merged(&old, values);
        let moved = match rename.new.split('.').fold(&present, |inner, key| &inner[key]) {
            _ if is_same => Moved::Freely,
            rival if rival.is_null() || old_wins(rename, rival) => Moved::Over,
            _ => Moved::Under,
        };
        if moved == Moved::Under {
            std::mem::swap(values, &mut old);
        }
        overlay(values, old);
        (rename, moved)
    };
    taken.into_iter().map(put).collect()
}

fn merged(under: &Map<String, Json>, over: &Map<String, Json>) -> Map<String, Json> {
    let mut merged = under.clone();
    overlay(&mut merged, over.clone());
    merged
}

/// Removes the value at a path, and each map that this leaves empty.
fn take(values: &mut Map<String, Json>, path: &str, is_wanted: &dyn Fn(&Json) -> bool) -> Option<Json> {
    let Some((key, rest)) = path.split_once('.') else {
        return values.get(path).is_some_and(is_wanted).then(|| values.remove(path)).flatten();
    };
    let inner = values.get_mut(key)?.as_object_mut()?;
    let taken = take(inner, rest, is_wanted)?;
    if inner.is_empty() {
        values.remove(key);
    }
    Some(taken)
}

/// Whether `path` is `holder`, or lies inside it.
fn is_within(path: &str, holder: &str) -> bool {
    path.strip_prefix(holder).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Source<'_> {
    /// The latest renames come first, so that of two old names the more recent one wins.
    pub(super) fn renames(&self, node: &Node) -> Result<Vec<Rename>, Diagnostic> {
        let (entries, mut written) = (self.map(node)?, Vec::<Rename>::new());
        for Entry { key, key_span, value } in entries {
            let (old, new) = (self.spec_path(key, *key_span)?, self.spec_path(&self.text(value)?, value.span)?);
            if old == new || written.iter().any(|earlier| earlier.old == old) {
                return Err(self.error(*key_span, format!("`{old}` needs one new path, which is not itself")));
            }
            written.push(Rename { old, new });
        }
        let mut followed = Vec::new();
        for (rename, entry) in written.iter().zip(entries) {
            let circle = || self.error(entry.key_span, format!("`{}` is renamed in a circle", rename.old));
            followed.push(follow(rename, &written).ok_or_else(circle)?);
        }
        followed.sort_by_key(|(steps, _)| *steps);
        Ok(followed.into_iter().map(|(_, rename)| rename).collect())
    }
}

/// The rename with today's path, and how many later renames lead there. None if they never end.
fn follow(first: &Rename, all: &[Rename]) -> Option<(usize, Rename)> {
    let mut new = first.new.clone();
    for steps in 0..=all.len() {
        let moves_it = |later: &&Rename| match is_within(&later.new, &later.old) {
            true => new == later.old,
            false => is_within(&new, &later.old),
        };
        match all.iter().filter(moves_it).max_by_key(|later| later.old.len()) {
            Some(later) => new.replace_range(..later.old.len(), &later.new),
            None => return Some((steps, Rename { old: first.old.clone(), new })),
        }
    }
    None
}
