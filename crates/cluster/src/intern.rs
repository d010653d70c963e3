//! Shares the parts that many summaries have in common.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use crate::lock;

/// Hands out one copy of each value.
pub struct Interner<T>(Mutex<Option<Table<T>>>);

struct Table<T> {
    values: HashSet<Arc<T>>,
    /// How many may be added before those that nobody holds are dropped.
    until_sweep: usize,
}

impl<T: Eq + Hash> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn intern(&self, value: T) -> Arc<T> {
        let mut table = lock(&self.0);
        let Table { values, until_sweep } =
            table.get_or_insert_with(|| Table { values: HashSet::new(), until_sweep: 0 });
        if let Some(known) = values.get(&value) {
            return known.clone();
        }
        // Sweeps at this distance cost each addition a few steps, and leave little that is unused.
        *until_sweep = until_sweep.checked_sub(1).unwrap_or_else(|| {
            values.retain(|value| Arc::strong_count(value) > 1);
            values.capacity() / 16
        });
        let value = Arc::new(value);
        values.insert(value.clone());
        value
    }
}

impl<T: Eq + Hash> Default for Interner<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_it_is_held_and_the_others_do_not_pile_up() {
        let interner = Interner::new();
        let held = interner.intern(0);
        (1..10_000).for_each(|value| drop(interner.intern(value)));
        assert!(Arc::ptr_eq(&held, &interner.intern(0)));
        assert!(lock(&interner.0).as_ref().unwrap().values.len() < 20);
    }
}
