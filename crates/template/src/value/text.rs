//! Go's strings: immutable bytes that need not be UTF-8.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::budget::{note_allocated, note_freed};

const INLINE_BYTES: usize = 22;
const SHARED_OVERHEAD: usize = 2 * size_of::<usize>();

/// A byte string that is cheap to clone. Threads can share it, so compiled templates and chart files hold these too.
#[derive(Clone)]
pub struct Str(Repr);

#[derive(Clone)]
enum Repr {
    /// The unused bytes are zero.
    Inline { length: u8, bytes: [u8; INLINE_BYTES] },
    /// Longer than `INLINE_BYTES`.
    Shared(Shared),
}

#[derive(Clone)]
struct Shared(Arc<[u8]>);

impl Drop for Shared {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 {
            note_freed(self.0.len() + SHARED_OVERHEAD);
        }
    }
}

impl Str {
    pub const EMPTY: Str = Str(Repr::Inline { length: 0, bytes: [0; INLINE_BYTES] });

    #[inline]
    pub fn new(text: &[u8]) -> Self {
        if text.len() > INLINE_BYTES {
            note_allocated(text.len() + SHARED_OVERHEAD);
            return Self(Repr::Shared(Shared(text.into())));
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..text.len()].copy_from_slice(text);
        Self(Repr::Inline { length: text.len() as u8, bytes })
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { length, bytes } => &bytes[..usize::from(*length)],
            Repr::Shared(shared) => &shared.0,
        }
    }

    /// The text, with U+FFFD for bytes that are not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        crate::go::utf8::lossy(self)
    }

    /// `part`, a slice of this string, as a string. The whole is shared rather than copied.
    pub(crate) fn part(&self, part: &[u8]) -> Str {
        if part.len() == self.len() { self.clone() } else { Str::new(part) }
    }

    /// The first eight bytes as a number that sorts as they do. It settles most comparisons of map keys.
    #[inline]
    pub(crate) fn prefix(&self) -> u64 {
        let first = match &self.0 {
            Repr::Inline { bytes, .. } => bytes.first_chunk(),
            Repr::Shared(shared) => shared.0.first_chunk(),
        };
        first.map_or(0, |first| u64::from_be_bytes(*first))
    }
}

/// [`Str::prefix`] of any bytes.
#[inline]
pub(crate) fn prefix_of(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => text.iter().enumerate().fold(0, |prefix, (at, byte)| prefix | u64::from(*byte) << (56 - 8 * at)),
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.prefix() == other.prefix() && self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Str {}

impl Ord for Str {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.prefix().cmp(&other.prefix()).then_with(|| self.as_bytes().cmp(other.as_bytes()))
    }
}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string_lossy(), formatter)
    }
}

impl fmt::Display for Str {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.to_string_lossy())
    }
}

impl From<&[u8]> for Str {
    fn from(text: &[u8]) -> Self {
        Self::new(text)
    }
}

impl From<Vec<u8>> for Str {
    fn from(text: Vec<u8>) -> Self {
        Self::new(&text)
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        Self::new(text.as_bytes())
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        Self::new(text.as_bytes())
    }
}
