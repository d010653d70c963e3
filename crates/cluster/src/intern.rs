//! Shares the parts that many summaries have in common.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use crate::lock;

/// Hands out one copy of each value.
pub struct Interner<T>(Mutex<Option<HashSet<Arc<T>>>>);

impl<T: Eq + Hash> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn intern(&self, value: T) -> Arc<T> {
        let mut values = lock(&self.0);
        let values = values.get_or_insert_default();
        if let Some(known) = values.get(&value) {
            return known.clone();
        }
        // Values that nobody holds go before the table grows, and the room that follows spreads the cost of that.
        if values.len() == values.capacity() {
            values.retain(|value| Arc::strong_count(value) > 1);
            values.reserve(values.len() / 2);
        }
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
        assert!(lock(&interner.0).as_ref().unwrap().len() < 20);
    }
}
