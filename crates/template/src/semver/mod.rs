//! Versions and constraints as Helm reads them, in the loose dialect of Masterminds' semver 3.4.

mod constraints;

use std::cmp::Ordering;
use std::fmt;

pub use constraints::Constraints;

/// Why a text is not a version or a constraint. It does not quote the text.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("invalid semantic version")]
    Version,
    #[error("improper constraint")]
    Constraint,
}

/// A version. Order and equality ignore the metadata.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    pub prerelease: String,
    pub metadata: String,
}

impl Version {
    /// Accepts a leading `v`, leading zeros, and a missing minor or patch number.
    pub fn parse(text: &str) -> Result<Version, Error> {
        let parts = Parts::split(text).ok_or(Error::Version)?;
        let mut numbers = [0; 3];
        for (number, digits) in numbers.iter_mut().zip(parts.numbers.split('.')) {
            *number = parse_number(digits).ok_or(Error::Version)?;
        }
        let [major, minor, patch] = numbers;
        Ok(Version { major, minor, patch, prerelease: parts.prerelease.into(), metadata: parts.metadata.into() })
    }

    fn numbers(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }
}

/// `v1.2.3-prerelease+metadata`, with at most three numbers, which are not checked yet.
struct Parts<'a> {
    numbers: &'a str,
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Option<Self> {
        let cut = |text: &'a str, mark: char, is_valid: fn(&str) -> bool| match text.split_once(mark) {
            Some((before, after)) => is_valid(after).then_some((before, after)),
            None => Some((text, "")),
        };
        let (text, metadata) = cut(text.strip_prefix('v').unwrap_or(text), '+', is_metadata)?;
        let (numbers, prerelease) = cut(text, '-', is_prerelease)?;
        (numbers.split('.').count() <= 3).then_some(Self { numbers, prerelease, metadata })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn parse_number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| is_digits(text))
}

pub(crate) fn is_metadata(text: &str) -> bool {
    text.split('.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'))
}

pub(crate) fn is_prerelease(text: &str) -> bool {
    is_metadata(text) && !text.split('.').any(|part| part.len() > 1 && part.starts_with('0') && is_digits(part))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // Numbers sort before words, and a release after its pre-releases.
        fn rank(part: &str) -> Result<u64, &str> {
            parse_number(part).ok_or(part)
        }
        (self.numbers(), self.prerelease.is_empty())
            .cmp(&(other.numbers(), other.prerelease.is_empty()))
            .then_with(|| self.prerelease.split('.').map(rank).cmp(other.prerelease.split('.').map(rank)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, text) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !text.is_empty() {
                write!(formatter, "{mark}{text}")?;
            }
        }
        Ok(())
    }
}
