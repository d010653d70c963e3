//! What a file holds, in any format. None of it is `Debug`, as it holds plaintext once it is decrypted.

use std::borrow::Cow;

use crate::metadata::Fields;

pub struct File {
    /// The members of each document, without the metadata. Only YAML has more than one document.
    pub documents: Vec<Vec<Member>>,
    pub metadata: Fields,
}

pub enum Member {
    /// The text is what follows the `#`. An inline comment belongs on the line of the member after it.
    Comment { text: String, is_inline: bool },
    /// The key is empty in a list.
    Entry { key: String, value: Value },
}

pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// As RFC 3339 spells it.
    Time(String),
    /// It need not be UTF-8: the content of a binary file is one text.
    Text(Vec<u8>),
    List(Vec<Member>),
    Map(Vec<Member>),
}

impl Member {
    pub fn comment(text: impl Into<String>) -> Self {
        Self::Comment { text: text.into(), is_inline: false }
    }

    pub fn entry(key: impl Into<String>, value: Value) -> Self {
        Self::Entry { key: key.into(), value }
    }
}

/// The members that are not comments.
pub fn entries(members: &[Member]) -> impl Iterator<Item = (&str, &Value)> {
    members.iter().filter_map(|member| match member {
        Member::Entry { key, value } => Some((key.as_str(), value)),
        Member::Comment { .. } => None,
    })
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    /// The bytes that are encrypted, and that go into the MAC. Null and collections have none.
    pub fn canonical(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Null | Self::List(_) | Self::Map(_) => Cow::Borrowed(b""),
            Self::Bool(value) => Cow::Borrowed(if *value { b"True" } else { b"False" }),
            Self::Int(value) => value.to_string().into_bytes().into(),
            Self::Float(f64::INFINITY) => Cow::Borrowed(b"+Inf"),
            Self::Float(f64::NEG_INFINITY) => Cow::Borrowed(b"-Inf"),
            Self::Float(value) => value.to_string().into_bytes().into(),
            Self::Time(text) => text.as_bytes().into(),
            Self::Text(bytes) => bytes.into(),
        }
    }
}
