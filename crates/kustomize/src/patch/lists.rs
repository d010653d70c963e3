//! Merges a list whose items have keys.
//!
//! The patch's items come first in the result, unless the list has several keys, as ports do. Items that lack a key give
//! odd results: a port with a protocol and the same port without one hide each other, and the patch then does nothing.

use std::collections::HashSet;

use super::strategic::{Merger, Outcome, With};
use crate::error::Unlocated;
use crate::limits::NODE_BYTES;
use crate::node::{Node, Shape};
use crate::schema::Type;

/// An item's text for each key. It is empty for a key that the item lacks.
type Identity = Vec<String>;

/// The key of a list of scalars, each of which is its own identity.
const ITSELF: &str = "";

/// The items of both lists. A list is a sequence of positions in here, since an item can stand in several at once.
struct Pool(Vec<Node>);

pub(super) fn is_void(item: &Node) -> bool {
    item.is_empty() && item.shape() != Shape::List
}

pub(super) fn merge<'a>(merger: Merger<'a>, items: &mut Vec<Node>, mut with: With<'_>, known: &'a Type) -> Unlocated {
    let is_itself = matches!(with, With::Itself);
    let mut no_changes = Vec::new();
    let changes = if let With::Patch(Node::List(patch)) = &mut with { &mut patch.items } else { &mut no_changes };
    let (count, total) = (items.len(), items.len() + changes.len());
    merger.budget.work(total.saturating_mul(total).saturating_mul(NODE_BYTES / 4))?;
    let (keys, identities) = identify(changes.iter().chain(&*items), known.merge_keys.as_deref().unwrap_or_default());
    if identities.is_empty() {
        return Ok(());
    }

    let mut pool = Pool(items.drain(..).chain(changes.drain(..)).collect());
    let (mut original, patch): (Vec<_>, Vec<_>) = ((0..count).collect(), (count..total).collect());
    let mut merged = Vec::new();
    for identity in &identities {
        let places = (pool.find(&original, &keys, identity), pool.find(&patch, &keys, identity));
        match pool.merge(merger, places, is_itself, merger.schema.of_items(known))? {
            Some(place) if !is_void(&pool.0[place]) => {
                complete(&mut pool.0[place], &keys, identity)?;
                pool.put(&mut merged, &keys, identity, Some(place))?;
            }
            _ => pool.put(&mut original, &keys, identity, None)?,
        }
    }
    for place in original {
        pool.restore(&mut merged, &keys, place)?;
    }
    *items = merged.into_iter().map(|place| pool.0[place].clone()).collect();
    *changes = pool.0.split_off(count);
    Ok(())
}

/// The keys that any item has, and each distinct identity in the order of the items.
fn identify<'a, 'k>(items: impl Iterator<Item = &'a Node>, keys: &'k [String]) -> (Vec<&'k str>, Vec<Identity>) {
    let identity_of = |item: &Node| match keys {
        [] => vec![item.text().to_owned()],
        _ => keys.iter().map(|key| item.text_of(key).to_owned()).collect(),
    };
    let mut seen = HashSet::new();
    let mut identities: Vec<Identity> =
        items.map(identity_of).filter(|identity| seen.insert(identity.clone())).collect();
    if keys.len() < 2 {
        return (vec![keys.first().map_or(ITSELF, String::as_str)], identities);
    }
    fill_gaps(&mut identities);
    let mut used: Vec<_> =
        (0..keys.len()).filter(|&key| identities.iter().any(|identity| !identity[key].is_empty())).collect();
    if used.is_empty() {
        used.extend(0..keys.len());
    }
    let narrowed = identities.iter().map(|identity| used.iter().map(|&key| identity[key].clone()).collect());
    (used.iter().map(|&key| keys[key].as_str()).collect(), narrowed.collect())
}

/// Identities that agree in some key and contradict each other in none become the same, fuller one.
fn fill_gaps(identities: &mut [Identity]) {
    for first in 0..identities.len() {
        let own = identities[first].clone();
        for second in 0..identities.len() {
            let pairs = || own.iter().zip(&identities[second]);
            if pairs().any(|(a, b)| a == b) && pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty()) {
                let fuller: Identity = pairs().map(|(a, b)| a.max(b).clone()).collect();
                identities[first].clone_from(&fuller);
                identities[second] = fuller;
            }
        }
    }
}

/// Gives a merged item the keys that it lacks.
fn complete(item: &mut Node, keys: &[&str], identity: &[String]) -> Unlocated {
    for (&key, value) in keys.iter().zip(identity).filter(|(_, value)| !value.is_empty()) {
        if key == ITSELF {
            item.set_scalar(Node::untagged(value))?;
        } else if item.get(key).is_none() {
            item.set(key, Node::untagged(value))?;
        }
    }
    Ok(())
}

impl Pool {
    /// The first item that has the identity's values. Its gaps are ignored, unless it has nothing else.
    fn find(&self, list: &[usize], keys: &[&str], identity: &[String]) -> Option<usize> {
        let is_blank = identity.iter().all(String::is_empty);
        let has = |item: &Node, key: &str, value: &String| match key {
            ITSELF => item.text() == value,
            _ => value.is_empty() && !is_blank || item.get(key).is_some_and(|field| field.text() == value),
        };
        list.iter()
            .copied()
            .find(|&place| keys.iter().zip(identity).all(|(key, value)| has(&self.0[place], key, value)))
    }

    /// The place of the item that results from one of the original and one of the patch.
    fn merge<'a>(
        &mut self,
        merger: Merger<'a>,
        (original, patch): (Option<usize>, Option<usize>),
        is_itself: bool,
        known: Option<&'a Type>,
    ) -> Unlocated<Option<usize>> {
        let (before, after) = self.0.split_at_mut(original.map_or(0, |place| place + 1));
        let with = match patch {
            Some(place) => With::Patch(&mut after[place - before.len()]),
            None if is_itself => With::Itself,
            None => With::Nothing,
        };
        Ok(match merger.merge(before.last_mut(), with, known)? {
            Outcome::Original => original,
            Outcome::Patch => patch,
            Outcome::Removed => None,
        })
    }

    /// Replaces each item that matches `values`, or else appends. An empty value matches any item that has that key.
    fn put(&self, list: &mut Vec<usize>, keys: &[&str], values: &[String], new: Option<usize>) -> Unlocated {
        let (mut kept, mut is_placed) = (Vec::with_capacity(list.len() + 1), false);
        for &place in list.iter().filter(|&&place| !values.is_empty() && !is_void(&self.0[place])) {
            if self.matches(place, keys, values)? {
                is_placed = true;
                kept.extend(new);
            } else {
                kept.push(place);
            }
        }
        kept.extend(new.filter(|&place| !is_placed && !self.0[place].is_null()));
        *list = kept;
        Ok(())
    }

    fn matches(&self, place: usize, keys: &[&str], values: &[String]) -> Unlocated<bool> {
        let item = &self.0[place];
        if keys[0] == ITSELF {
            return item.expect(Shape::Scalar).map(|()| item.text() == values[0]);
        }
        if values[0].is_empty() {
            item.expect(Shape::Map)?;
        }
        let has = |(key, value): (&&str, &String)| {
            item.get(key).is_some_and(|field| value.is_empty() || field.text() == value)
        };
        Ok(keys.iter().zip(values).all(has))
    }

    /// Puts an item of the original into the merged list, where it has the last word.
    fn restore(&self, merged: &mut Vec<usize>, keys: &[&str], place: usize) -> Unlocated {
        let item = &self.0[place];
        if keys[0] == ITSELF {
            return self.put(merged, keys, &[item.text().to_owned()], Some(place));
        }
        item.expect(Shape::Map)?;
        let values: Vec<_> = keys.iter().filter_map(|key| Some(item.get(key)?.text().to_owned())).collect();
        merged.extend(std::iter::repeat_n(place, keys.len() - values.len()));
        if keys.len() > 1 {
            self.put(merged, keys, &values, None)?;
        }
        self.put(merged, keys, &values, Some(place))
    }
}
