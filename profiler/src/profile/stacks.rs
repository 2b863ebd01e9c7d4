//! Stacks, stored end to end so that a million of them cost no allocation each.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::{LocationId, StackId};

/// A table of stacks, each innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stacks {
    locations: Vec<LocationId>,
    ends: Vec<usize>,
}

impl Stacks {
    /// Adds a stack, even if an equal one is there.
    pub fn push(&mut self, stack: &[LocationId]) -> StackId {
        self.locations.extend_from_slice(stack);
        self.ends.push(self.locations.len());
        StackId(self.ends.len() as u32 - 1)
    }

    /// One stack.
    pub fn get(&self, id: StackId) -> &[LocationId] {
        let start = id.index().checked_sub(1).map_or(0, |last| self.ends[last]);
        &self.locations[start..self.ends[id.index()]]
    }

    /// Every stack, in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[LocationId]> {
        (0..self.ends.len() as u32).map(|id| self.get(StackId(id)))
    }
}

/// Fills a [`Stacks`] with each stack once.
#[derive(Default)]
pub struct StackInterner {
    stacks: Stacks,
    ids: HashTable<StackId>,
    hasher: DefaultHashBuilder,
}

impl StackInterner {
    /// The id of this stack, which is added if it is new.
    pub fn intern(&mut self, stack: &[LocationId]) -> StackId {
        let entry = self.ids.entry(
            self.hasher.hash_one(stack),
            |&id| self.stacks.get(id) == stack,
            |&id| self.hasher.hash_one(self.stacks.get(id)),
        );
        *entry.or_insert_with(|| self.stacks.push(stack)).get()
    }

    /// The id of this stack, if it is there.
    pub fn find(&self, stack: &[LocationId]) -> Option<StackId> {
        let hash = self.hasher.hash_one(stack);
        let found = self.ids.find(hash, |&id| self.stacks.get(id) == stack);
        found.copied()
    }

    /// How many frames the stacks have in all.
    pub fn frame_count(&self) -> usize {
        self.stacks.locations.len()
    }

    /// The stacks so far.
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    /// The finished table.
    pub fn finish(self) -> Stacks {
        self.stacks
    }
}
