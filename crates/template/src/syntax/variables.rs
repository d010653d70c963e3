//! Gives each variable a slot while its template is parsed.

use super::Slot;

/// The variables in scope. A variable's slot is its position, and `$` has the first.
pub(super) struct Variables<'s> {
    in_scope: Vec<Variable<'s>>,
    most_in_scope: usize,
}

struct Variable<'s> {
    name: &'s [u8],
    /// Go's parser also accepts names that have no value at that point: one that is being declared, one that is only
    /// assigned to, and in an `else` those of the branch before.
    has_value: bool,
}

pub(super) enum Resolution {
    Slot(Slot),
    /// An error if it is reached.
    NoValue,
    Unknown,
}

impl<'s> Variables<'s> {
    pub(super) fn new() -> Self {
        Self { in_scope: Vec::new(), most_in_scope: 0 }
    }

    pub(super) fn slots(&self) -> usize {
        self.most_in_scope + 1
    }

    pub(super) fn count(&self) -> usize {
        self.in_scope.len()
    }

    /// Adds a name that has no value yet. `None` if there are too many.
    pub(super) fn mention(&mut self, name: &'s [u8]) -> Option<Slot> {
        self.in_scope.push(Variable { name, has_value: false });
        self.most_in_scope = self.most_in_scope.max(self.in_scope.len());
        self.in_scope.len().try_into().ok()
    }

    pub(super) fn give_value(&mut self, slot: Slot) {
        self.in_scope[usize::from(slot) - 1].has_value = true;
    }

    pub(super) fn take_values_since(&mut self, count: usize) {
        self.in_scope[count..].iter_mut().for_each(|variable| variable.has_value = false);
    }

    pub(super) fn leave(&mut self, count: usize) {
        self.in_scope.truncate(count);
    }

    /// `name` is without the `$`.
    pub(super) fn resolve(&self, name: &[u8]) -> Resolution {
        let mut resolution = if name.is_empty() { Resolution::Slot(0) } else { Resolution::Unknown };
        for (index, variable) in self.in_scope.iter().enumerate().rev().filter(|(_, variable)| variable.name == name) {
            if variable.has_value {
                return Resolution::Slot(index as Slot + 1);
            } else if !name.is_empty() {
                resolution = Resolution::NoValue;
            }
        }
        resolution
    }
}
