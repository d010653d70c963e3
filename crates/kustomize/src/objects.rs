//! The objects that a kustomization has gathered, in order and indexed by name.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::context::Context;
use crate::error::{Result, Unlocated};
use crate::id::Id;
use crate::limits::NODE_BYTES;
use crate::node::Node;
use crate::object::Object;

/// An object's place, which stays the same while others come and go.
pub type Slot = usize;

#[derive(Clone, Default)]
pub struct Objects {
    slots: Vec<Option<Object>>,
    /// By the hash of a name that an object has or had, alone and with a namespace. It may list too much, never too little.
    index: HashMap<u64, BTreeSet<Slot>>,
    /// Those whose identity has changed since the last check for duplicates.
    renamed: Vec<Slot>,
}

fn index_key(name: &str, namespace: Option<&str>) -> u64 {
    FixedState::default().hash_one((name, namespace))
}

impl Objects {
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Object)> {
        self.slots.iter().enumerate().filter_map(|(slot, object)| Some((slot, object.as_ref()?)))
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.iter().map(|(slot, _)| slot).collect()
    }

    pub fn get(&self, slot: Slot) -> Option<&Object> {
        self.slots[slot].as_ref()
    }

    pub fn into_vec(self) -> Vec<Object> {
        self.slots.into_iter().flatten().collect()
    }

    /// At least those that have or had this name and, if one is given, this effective namespace.
    pub fn named(&self, name: &str, namespace: Option<&str>) -> impl Iterator<Item = (Slot, &Object)> + use<'_> {
        let slots = self.index.get(&index_key(name, namespace)).into_iter().flatten();
        slots.filter_map(|&slot| Some((slot, self.get(slot)?)))
    }

    /// Those that have or had this identity.
    pub fn known_as(&self, id: Id<'_>) -> Vec<Slot> {
        let named = self.named(id.name, Some(id.effective_namespace()));
        named.filter(|(_, object)| object.all_ids().any(|other| other.is(id))).map(|(slot, _)| slot).collect()
    }

    pub fn push(&mut self, object: Object) -> Result<()> {
        if let Some(twin) = self.twin_of(&object, None) {
            return Err(object.location.error(format!("{} is already there, from {}", object.id(), twin.location)));
        }
        self.slots.push(Some(object));
        self.add_to_index(self.slots.len() - 1);
        Ok(())
    }

    pub fn extend(&mut self, objects: Vec<Object>) -> Result<()> {
        objects.into_iter().try_for_each(|object| self.push(object))
    }

    /// Changes an object. One that is left empty is removed.
    pub fn edit(&mut self, slot: Slot, context: &Context, change: impl FnOnce(&mut Object) -> Unlocated) -> Unlocated {
        let Some(object) = &mut self.slots[slot] else { return Ok(()) };
        context.budget.work(16 * NODE_BYTES)?;
        change(object).map_err(|cause| object.fault(cause))?;
        if object.node.is_empty() {
            self.slots[slot] = None;
        } else if object.refresh(context) {
            self.add_to_index(slot);
            self.renamed.push(slot);
        }
        Ok(())
    }

    /// Changes an object's content while all objects can be asked for their identities.
    pub fn edit_among(
        &mut self,
        slot: Slot,
        context: &Context,
        change: impl FnOnce(&mut Node, &Object, &Self) -> Unlocated,
    ) -> Unlocated {
        let Some(mut node) =
            self.slots[slot].as_mut().map(|object| std::mem::replace(&mut object.node, Node::untagged("")))
        else {
            return Ok(());
        };
        let outcome = self.get(slot).map_or(Ok(()), |object| change(&mut node, object, self));
        self.edit(slot, context, |object| {
            object.node = node;
            outcome.and_then(|()| object.sync_links(context))
        })
    }

    pub fn edit_all(&mut self, context: &Context, mut change: impl FnMut(&mut Object) -> Unlocated) -> Unlocated {
        (0..self.slots.len()).try_for_each(|slot| self.edit(slot, context, &mut change))
    }

    /// Fails if a change has given two objects the same identity.
    pub fn check_unique(&mut self) -> Unlocated {
        for slot in std::mem::take(&mut self.renamed) {
            if let Some((object, twin)) =
                self.get(slot).and_then(|object| Some((object, self.twin_of(object, Some(slot))?)))
            {
                return Err(format!(
                    "the objects of {} and {} both become {}",
                    twin.location,
                    object.location,
                    object.id()
                ));
            }
        }
        Ok(())
    }

    fn twin_of(&self, object: &Object, own: Option<Slot>) -> Option<&Object> {
        let id = object.id();
        let mut named = self.named(id.name, Some(id.effective_namespace()));
        named.find(|(slot, other)| Some(*slot) != own && other.id().is(id)).map(|(_, other)| other)
    }

    /// A target may pair a former name with the present namespace, or the other way round, so all pairs are listed.
    fn add_to_index(&mut self, slot: Slot) {
        let Some(object) = &self.slots[slot] else { return };
        let ends = [object.original_id(), object.id()].map(|id| Some(id.effective_namespace()));
        for id in object.all_ids() {
            for namespace in [None, Some(id.effective_namespace()), ends[0], ends[1]] {
                self.index.entry(index_key(id.name, namespace)).or_default().insert(slot);
            }
        }
    }
}
