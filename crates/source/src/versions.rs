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

    /// Among tags, which may be anything, only those with three parts are versions.
    pub fn admit_tag(&self, tag: &str) -> Option<Version> {
        self.admit(tag).filter(|_| is_whole(tag))
    }
}

/// Flux's test, which counts the dots of a prerelease too.
pub(crate) fn is_whole(text: &str) -> bool {
    text.matches('.').count() >= 2 && Version::parse(text).is_ok()
}

/// How a registry's tags spell versions.
#[derive(Clone, Copy, PartialEq)]
pub enum TagSyntax {
    Plain,
    /// `_` stands for `+`, which a tag cannot hold.
    Chart,
    /// The same, but with no `v` and no leading zero, as Helm lists them.
    StrictChart,
}

impl TagSyntax {
    pub(crate) fn admit(self, range: &Range, tag: &str) -> Option<Version> {
        let text = if self == Self::Plain { tag.to_owned() } else { tag.replace('_', "+") };
        range.admit_tag(&text).filter(|version| self != Self::StrictChart || version.to_string() == text)
    }
}
