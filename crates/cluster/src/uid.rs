//! The UID of an object, as the caches hold it.

use std::fmt;

use serde::{Serialize, Serializer};
use uuid::Uuid;

/// Prints and serialises as the text that it was made from. The API server's own UIDs take no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uid(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Usual(Uuid),
    /// An aggregated API may give any text.
    Other(Box<str>),
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        let is_usual = |uuid: &Uuid| uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text;
        Self(Uuid::try_parse(text).ok().filter(is_usual).map_or_else(|| Form::Other(text.into()), Form::Usual))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Usual(uuid) => uuid.fmt(f),
            Form::Other(text) => text.fmt(f),
        }
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use opwright_manifest::Fingerprint;

    use super::*;

    /// Records store fingerprints of UIDs, and preconditions quote them.
    #[test]
    fn every_spelling_is_kept_and_has_the_fingerprint_of_its_text() {
        let usual = "0a1b2c3d-0000-4e5f-8a9b-00000000cafe";
        let others =
            [usual.to_uppercase(), usual.replace('-', ""), format!("{{{usual}}}"), "a\"b".into(), String::new()];
        for text in others.iter().map(String::as_str).chain([usual]) {
            let uid = Uid::from(text);
            assert_eq!((uid.to_string().as_str(), Fingerprint::of(&uid)), (text, Fingerprint::of(text)));
            assert_eq!(uid == Uid::from(usual), text == usual);
        }
    }
}
