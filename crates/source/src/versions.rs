//! Choosing among versions by a range.

use opwright_template::semver::{Constraints, Version};

use crate::{Error, Fault};

pub(crate) struct Range(Constraints);

impl Range {
    /// Nothing stands for any release.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let parsed = Constraints::parse(if text.trim().is_empty() { "*" } else { text });
        parsed.map(Self).map_err(|_| Fault::Reference.because(format_args!("{text:?} is not a range of versions")))
    }

    pub fn admit(&self, text: &str) -> Option<Version> {
        Version::parse(text).ok().filter(|version| self.0.allows(version))
    }

    /// Among tags, which may be anything, only those with all three numbers are versions.
    pub fn admit_tag(&self, tag: &str) -> Option<Version> {
        self.admit(tag).filter(|_| is_whole(tag))
    }
}

pub(crate) fn is_whole(text: &str) -> bool {
    Version::parse(text).is_ok() && text.split(['-', '+']).next().is_some_and(|numbers| numbers.split('.').count() == 3)
}
