//! Go's maps with string keys: shared and mutable.

use std::cell::{Cell, Ref, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use super::text::prefix_of;
use super::{Element, FieldLog, Str, Type, Value, release, types};
use crate::budget::Held;

type Entry = (Str, Value);

/// A handle to a map. Clones share the entries, which are kept in byte order of their keys.
#[derive(Clone)]
pub struct Map {
    shared: Rc<Shared>,
    /// On the handle, because Go converts between map types without copying.
    go_type: &'static Type,
}

struct Shared {
    entries: RefCell<Vec<Entry>>,
    is_nil: bool,
    may_be_in_cycle: Cell<bool>,
    /// For a map that a lookup has found. Every look at `entries` must tell it.
    log: Option<FieldLog>,
    held: Held,
}

impl Map {
    /// An empty `map[string]interface {}`.
    pub fn new() -> Self {
        Self::from_sorted(Vec::new())
    }

    /// A map of entries in any order. Of equal keys, the last wins.
    pub fn from_entries(mut entries: Vec<Entry>) -> Self {
        if !entries.is_sorted_by(|left, right| left.0 < right.0) {
            entries.sort_by(|left, right| left.0.cmp(&right.0));
            entries.dedup_by(|later, earlier| {
                let is_repeat = later.0 == earlier.0;
                if is_repeat {
                    std::mem::swap(later, earlier);
                }
                is_repeat
            });
        }
        Self::from_sorted(entries)
    }

    pub(crate) fn from_sorted(entries: Vec<Entry>) -> Self {
        Self::build(&types::DICT, entries, false)
    }

    pub(super) fn logged(entries: Vec<Entry>, log: &FieldLog) -> Self {
        let mut map = Self::from_entries(entries);
        Rc::get_mut(&mut map.shared).expect("a new map has one handle").log = Some(log.clone());
        map
    }

    /// A nil map: empty, but `null` in JSON and YAML.
    pub fn nil(go_type: &'static Type) -> Self {
        Self::build(go_type, Vec::new(), true)
    }

    fn build(go_type: &'static Type, entries: Vec<Entry>, is_nil: bool) -> Self {
        let held = Held::new(size_of::<Shared>() + entries.capacity() * size_of::<Entry>());
        let shared =
            Shared { entries: RefCell::new(entries), is_nil, may_be_in_cycle: Cell::new(false), log: None, held };
        Self { shared: Rc::new(shared), go_type }
    }

    /// The same entries, seen as another type.
    pub fn with_type(&self, go_type: &'static Type) -> Self {
        Self { shared: self.shared.clone(), go_type }
    }

    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    pub fn is_nil(&self) -> bool {
        self.shared.is_nil
    }

    pub fn len(&self) -> usize {
        self.entries().len()
    }

    pub fn is_empty(&self) -> bool {
        self.shared.entries.borrow().is_empty()
    }

    /// The entries, by key. Changing the map while this is held panics.
    #[inline]
    pub fn entries(&self) -> Ref<'_, [Entry]> {
        self.shared.log.iter().for_each(FieldLog::note_walk);
        Ref::map(self.shared.entries.borrow(), Vec::as_slice)
    }

    #[inline]
    fn note_key(&self, key: &[u8]) {
        self.shared.log.iter().for_each(|log| log.note_key(key));
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let key = key.as_ref();
        self.get_by_prefix(prefix_of(key), key)
    }

    #[inline]
    pub(crate) fn get_by_prefix(&self, prefix: u64, key: &[u8]) -> Option<Value> {
        self.note_key(key);
        let entries = self.shared.entries.borrow();
        search(&entries, prefix, key).ok().map(|index| entries[index].1.clone())
    }

    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        let key = key.as_ref();
        self.note_key(key);
        search(&self.shared.entries.borrow(), prefix_of(key), key).is_ok()
    }

    /// Sets a key, and returns its old value.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        let (key, value) = (key.into(), value.into());
        self.note_key(&key);
        let mut entries = self.shared.entries.borrow_mut();
        match search(&entries, key.prefix(), &key) {
            Ok(index) => Some(std::mem::replace(&mut entries[index].1, value)),
            Err(index) => {
                let capacity = entries.capacity();
                entries.insert(index, (key, value));
                self.shared.held.grow((entries.capacity() - capacity) * size_of::<Entry>());
                None
            }
        }
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let key = key.as_ref();
        // Whether it is empty afterwards depends on all other keys.
        self.shared.log.iter().for_each(FieldLog::note_walk);
        let mut entries = self.shared.entries.borrow_mut();
        let index = search(&entries, prefix_of(key), key).ok()?;
        Some(entries.remove(index).1)
    }

    /// Whether both are handles to one map.
    pub fn is_same(&self, other: &Map) -> bool {
        Rc::ptr_eq(&self.shared, &other.shared)
    }

    pub(crate) fn address(&self) -> usize {
        Rc::as_ptr(&self.shared).addr()
    }

    /// What Go gives for a missing key.
    pub(crate) fn zero_element(&self) -> Value {
        match self.go_type.element {
            Element::Any | Element::Other => Value::Nil,
            Element::Text => Value::Str(Str::EMPTY),
            Element::Bytes => Value::Bytes(Str::EMPTY),
        }
    }

    /// Moves the values out if this is the last handle.
    pub(super) fn surrender(&self, pending: &mut Vec<Value>) {
        if Rc::strong_count(&self.shared) == 1 {
            pending.extend(self.shared.entries.take().into_iter().map(|(_, value)| value).filter(Value::is_container));
        }
    }
}

#[inline]
fn search(entries: &[Entry], prefix: u64, key: &[u8]) -> Result<usize, usize> {
    let (mut low, mut high) = (0, entries.len());
    while low < high {
        let middle = (low + high) / 2;
        let candidate = &entries[middle].0;
        // Equal prefixes leave only the lengths to compare, if a key is all in its prefix.
        let order_of_rest = || match (candidate.len(), key.len()) {
            (left, right) if left.min(right) <= size_of_val(&prefix) => left.cmp(&right),
            _ => candidate.as_bytes().cmp(key),
        };
        match candidate.prefix().cmp(&prefix).then_with(order_of_rest) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Ok(middle),
        }
    }
    Err(low)
}

impl Drop for Shared {
    fn drop(&mut self) {
        release(self.entries.get_mut().iter_mut().map(|(_, value)| value));
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

/// The maps into which a template stored a map or a list. Every cycle runs through one of them, so emptying them all
/// when the render ends frees whatever counting references cannot.
#[derive(Default)]
pub(crate) struct CycleBreaker {
    maps: Vec<std::rc::Weak<Shared>>,
    held: Held,
}

impl CycleBreaker {
    pub(crate) fn watch(&mut self, map: &Map) {
        if map.shared.may_be_in_cycle.replace(true) {
            return;
        }
        if self.maps.len() == self.maps.capacity() {
            self.maps.retain(|watched| watched.strong_count() > 0);
            let capacity = self.maps.capacity();
            self.maps.reserve(self.maps.len());
            self.held.grow((self.maps.capacity() - capacity) * size_of::<Shared>());
        }
        self.maps.push(Rc::downgrade(&map.shared));
    }
}

impl Drop for CycleBreaker {
    fn drop(&mut self) {
        for shared in self.maps.drain(..).filter_map(|watched| watched.upgrade()) {
            shared.may_be_in_cycle.set(false);
            drop(shared.entries.take());
        }
    }
}
