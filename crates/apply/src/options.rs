//! What a caller says about how its objects are applied.

use std::time::Duration;

use opwright_manifest::Fingerprint;

/// What holds for a whole pass.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether the pass writes.
    pub mode: Mode,
    /// How often to look at what is not watched. With zero, every pass does.
    pub period: Duration,
    /// Drift is repaired when it is seen, rather than once a period.
    pub repairs_at_once: bool,
}

/// Every mode makes the same decisions and sends the same objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Writes take effect.
    Apply,
    /// Writes are dry runs, to learn which would be refused.
    DryRun,
    /// Writes are dry runs, and each change comes with the object before and after it. Nothing is watched.
    Diff,
}

/// How one set is applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct ApplyOptions {
    /// Which objects that exist already may be made the set's.
    pub take_ownership: TakeOwnership,
    /// An object that cannot be changed in place may be deleted and created anew, unless it holds data.
    pub recreate: bool,
    /// A changed object is overwritten whole, the fields of other managers included.
    pub replace: bool,
    /// A claim that is larger than wanted keeps its size, even where we have grown it.
    pub keeps_claim_sizes: bool,
    /// What becomes of an applied object that others have changed.
    pub drift: Drift,
    /// How an inherited object is first written.
    pub adoption: Adoption,
    /// A failed object is tried again at once when this changes.
    pub attempt: Fingerprint,
}

/// An object that bears the set's own marks, or that the set has inherited, is always the set's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TakeOwnership {
    /// Any other object is refused.
    #[default]
    Never,
    /// An object that bears nobody's marks is taken too.
    Unmarked,
    /// Any object is taken.
    Always,
}

/// An object has drifted when it is missing, or when another manager has written one of our fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Drift {
    /// The object is applied again.
    #[default]
    Reapply,
    /// Nothing is looked at.
    Ignore,
    /// A dry run tells whether a value differs outside the ignored paths, and that is only reported.
    Report,
    /// As `Report`, and the object is applied again but for the ignored paths.
    Correct,
}

impl Drift {
    pub(crate) fn compares(self) -> bool {
        matches!(self, Self::Report | Self::Correct)
    }
}

/// How to write an object that another program applied for the same set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adoption {
    /// That program's fields become ours first, so those that are no longer declared go.
    #[default]
    Upgrade,
    /// Its fields become ours afterwards, so that the defaults which it came to own stay and nothing changes.
    Unchanged,
    /// Only our marks are written, so that hand edits stay too.
    MarksOnly,
}
