//! Counts what a render uses against the [limits](crate::limits).

use std::cell::Cell;

use crate::limits::{Limit, MAX_KEY_WORK, MAX_MEMORY_BYTES, MAX_STEPS, MAX_TEXT_BYTES, MAX_VALUE_DEPTH};

/// Bytes that can be copied or searched in the time of one step.
const BYTES_PER_STEP: usize = 64;
/// Bytes that can be decoded, escaped or hashed in the time of one step.
const SCANNED_BYTES_PER_STEP: usize = 4;
/// Bytes of maps and lists that can be built in the time of one step.
const MADE_BYTES_PER_STEP: usize = 16;

thread_local! {
    /// Bytes in the values that this thread made and has not dropped. Only differences mean anything: a string may be
    /// dropped by another thread, so the count wraps.
    static HELD_BYTES: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn note_allocated(bytes: usize) {
    HELD_BYTES.set(HELD_BYTES.get().wrapping_add(bytes));
}

pub(crate) fn note_freed(bytes: usize) {
    HELD_BYTES.set(HELD_BYTES.get().wrapping_sub(bytes));
}

/// Memory that counts as held until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Held(Cell<usize>);

impl Held {
    pub(crate) fn new(bytes: usize) -> Self {
        note_allocated(bytes);
        Self(Cell::new(bytes))
    }

    pub(crate) fn grow(&self, bytes: usize) {
        note_allocated(bytes);
        self.0.set(self.0.get() + bytes);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        note_freed(self.0.get());
    }
}

/// What is left of one render's limits.
#[derive(Debug)]
pub struct Budget {
    steps_left: u64,
    key_work_left: u32,
    held_at_start: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { steps_left: MAX_STEPS, key_work_left: MAX_KEY_WORK, held_at_start: HELD_BYTES.get() }
    }
}

impl Budget {
    /// For work that is far smaller than a render.
    pub fn of_steps(steps: u64) -> Self {
        Self { steps_left: steps, ..Self::default() }
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), Limit> {
        self.steps_left = self.steps_left.checked_sub(steps as u64).ok_or(Limit::Steps)?;
        Ok(())
    }

    /// Pays for copying or searching text.
    #[inline]
    pub fn copy(&mut self, bytes: usize) -> Result<(), Limit> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Pays for handling text a character at a time.
    #[inline]
    pub fn scan(&mut self, bytes: usize) -> Result<(), Limit> {
        self.spend(bytes / SCANNED_BYTES_PER_STEP)
    }

    /// Pays for a string before it is made.
    pub fn reserve_text(&mut self, bytes: usize) -> Result<(), Limit> {
        check_text(bytes)?;
        self.check_memory(bytes)?;
        self.copy(bytes)
    }

    /// Pays for a list before it is made.
    pub fn reserve_items(&mut self, count: usize) -> Result<(), Limit> {
        self.check_memory(count.saturating_mul(size_of::<crate::Value>()))?;
        self.spend(count / 4)
    }

    /// Pays afterwards, by its size, for a value that other code builds.
    pub(crate) fn pay_for_made<T>(&mut self, make: impl FnOnce() -> T) -> Result<T, Limit> {
        let before = HELD_BYTES.get();
        let made = make();
        self.spend(HELD_BYTES.get().wrapping_sub(before).cast_signed().max(0).cast_unsigned() / MADE_BYTES_PER_STEP)?;
        Ok(made)
    }

    /// Pays for one value of a walk that is `depth` maps and lists down.
    #[inline]
    pub(crate) fn visit(&mut self, depth: usize) -> Result<(), Limit> {
        if depth > MAX_VALUE_DEPTH {
            return Err(Limit::ValueDepth);
        }
        self.spend(1)
    }

    /// Checks that there is room for `more` bytes beside the values that are held.
    #[inline]
    pub(crate) fn check_memory(&self, more: usize) -> Result<(), Limit> {
        let held = HELD_BYTES.get().wrapping_sub(self.held_at_start).cast_signed().max(0).cast_unsigned();
        if held.saturating_add(more) > MAX_MEMORY_BYTES { Err(Limit::Memory) } else { Ok(()) }
    }

    pub(crate) fn spend_key_work(&mut self, units: u32) -> Result<(), Limit> {
        self.key_work_left = self.key_work_left.checked_sub(units).ok_or(Limit::KeyWork)?;
        Ok(())
    }

    pub fn steps_used(&self) -> u64 {
        MAX_STEPS - self.steps_left
    }
}

#[inline]
pub(crate) fn check_text(bytes: usize) -> Result<(), Limit> {
    if bytes > MAX_TEXT_BYTES { Err(Limit::Text) } else { Ok(()) }
}
