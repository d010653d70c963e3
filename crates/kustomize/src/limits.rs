//! How large a build may be.

use std::cell::Cell;

use crate::error::Unlocated;

/// One file.
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// Files that are read. A base counts each time that it is named.
pub const MAX_FILES: usize = 100_000;
/// How deeply bases and components may nest.
pub const MAX_NESTING: usize = 64;
/// All that is read, generated and copied. Each YAML node counts as [`NODE_BYTES`] besides its text.
pub const MAX_BYTES: usize = 512 << 20;
pub const NODE_BYTES: usize = 64;
/// The bytes that transformers may go through, counted in the same way.
pub const MAX_WORK: u64 = 8 << 30;

/// Bounds how deeply an edit may nest an object, since objects are walked by recursion.
pub(crate) fn check_levels(levels: usize) -> Unlocated {
    if levels > opwright_yaml::MAX_DEPTH {
        return Err(format!("the result nests deeper than the limit of {} levels", opwright_yaml::MAX_DEPTH));
    }
    Ok(())
}

pub(crate) fn too_large() -> String {
    format!("the build exceeds the size limit of {} MiB", MAX_BYTES >> 20)
}

/// What a build has used so far.
#[derive(Default)]
pub(crate) struct Budget {
    files: Cell<usize>,
    bytes: Cell<usize>,
    work: Cell<u64>,
}

impl Budget {
    pub fn count_file(&self) -> Unlocated {
        self.files.set(self.files.get() + 1);
        if self.files.get() > MAX_FILES {
            return Err(format!("the build reads more than the limit of {MAX_FILES} files"));
        }
        Ok(())
    }

    /// Must be called before the memory is taken.
    pub fn grow(&self, bytes: usize) -> Unlocated {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        self.check_room(0)
    }

    /// For memory that is soon given back.
    pub fn check_room(&self, bytes: usize) -> Unlocated {
        if self.bytes.get().saturating_add(bytes) > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    pub fn work(&self, bytes: usize) -> Unlocated {
        self.work.set(self.work.get().saturating_add(bytes as u64));
        if self.work.get() > MAX_WORK {
            return Err(format!("the transformers go through more than the limit of {} GiB", MAX_WORK >> 30));
        }
        Ok(())
    }
}
