//! Go's slices.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::{Type, Value, release, types};
use crate::budget::Held;

/// A list that is cheap to clone.
#[derive(Clone)]
pub struct List(Rc<Shared>);

struct Shared {
    go_type: &'static Type,
    items: Vec<Value>,
    /// `sortAlpha` sorts a `[]string` in place, for everyone who holds it. Nothing else changes a list.
    sorted: OnceCell<Box<[Value]>>,
    is_nil: bool,
    held: Held,
}

impl List {
    /// A `[]interface {}`.
    pub fn new(items: Vec<Value>) -> Self {
        Self::typed(&types::LIST, items)
    }

    pub fn typed(go_type: &'static Type, items: Vec<Value>) -> Self {
        Self::build(go_type, items, false)
    }

    /// A `[]string`.
    pub fn of_strings<T: Into<super::Str>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::typed(&types::STRING_LIST, items.into_iter().map(|item| Value::Str(item.into())).collect())
    }

    /// A nil slice: empty, but `null` in JSON and YAML.
    pub fn nil(go_type: &'static Type) -> Self {
        Self::build(go_type, Vec::new(), true)
    }

    fn build(go_type: &'static Type, items: Vec<Value>, is_nil: bool) -> Self {
        let held = Held::new(size_of::<Shared>() + items.capacity() * size_of::<Value>());
        Self(Rc::new(Shared { go_type, items, sorted: OnceCell::new(), is_nil, held }))
    }

    pub fn go_type(&self) -> &'static Type {
        self.0.go_type
    }

    pub fn is_nil(&self) -> bool {
        self.0.is_nil
    }

    pub(crate) fn is_same(&self, other: &List) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn sort_strings(&self) {
        self.0.sorted.get_or_init(|| {
            self.0.held.grow(self.0.items.len() * size_of::<Value>());
            let mut items: Box<[Value]> = self.0.items.as_slice().into();
            items.sort_unstable_by(|left, right| left.as_str().cmp(&right.as_str()));
            items
        });
    }

    /// Moves the items out if this is the last handle.
    pub(super) fn surrender(&mut self, pending: &mut Vec<Value>) {
        if let Some(shared) = Rc::get_mut(&mut self.0) {
            pending.extend(shared.items.drain(..).filter(Value::is_container));
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        release(self.items.iter_mut());
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        self.0.sorted.get().map_or(&self.0.items, |sorted| sorted)
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::new(items.into_iter().collect())
    }
}
