//! A scalar's text, tag and quotes.

use opwright_yaml::{Document, Quoting, Style, choose_quoting, is_timestamp, resolve};

use super::Link;

#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    pub text: String,
    pub tag: Tag,
    pub quotes: Quotes,
    pub link: Option<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// The type is decided when the object is written.
    None,
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quotes {
    None,
    Single,
    Double,
    Literal,
    Folded,
}

impl Tag {
    /// The type of an unquoted text in the YAML of objects, where `yes` and `off` are strings.
    pub fn of(text: &str) -> Self {
        use opwright_yaml::Scalar::{Bool, Float, Int, Null, Str, Uint};
        match resolve(text) {
            Some(Null) => Self::Null,
            Some(Bool(_)) if text.len() > 3 => Self::Bool,
            Some(Int(_) | Uint(_)) => Self::Int,
            Some(Float(_)) => Self::Float,
            None if text.as_bytes().get(4) == Some(&b'-') && is_timestamp(text) => Self::Timestamp,
            None | Some(Bool(_) | Str(_)) => Self::Str,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Int => "an integer",
            Self::Float => "a number",
            Self::Timestamp => "a timestamp",
            Self::None | Self::Str => "a string",
        }
    }
}

impl Quotes {
    /// The quotes that a string gets when it is written from JSON.
    pub fn needed_by(text: &str) -> Self {
        match choose_quoting(text, Style::Pretty) {
            Quoting::Plain => Self::None,
            Quoting::Single => Self::Single,
            Quoting::Double => Self::Double,
            Quoting::Literal => Self::Literal,
        }
    }
}

impl Scalar {
    pub fn new(text: impl Into<String>, tag: Tag) -> Self {
        let text = text.into();
        let quotes = if tag == Tag::Str && text.contains('\n') { Quotes::Literal } else { Quotes::None };
        Self { text, tag, quotes, link: None }
    }

    pub fn may_be_string(&self) -> bool {
        matches!(self.tag, Tag::Str | Tag::None)
    }

    /// Changes the text alone, so the new one must fit the old tag.
    pub fn set_text(&mut self, text: String) {
        self.text = text;
        self.link = self.link.map(Link::written);
    }

    pub(super) fn protect(&mut self) {
        if self.quotes == Quotes::None && self.may_be_string() && reads_as_other_than_string(&self.text) {
            self.quotes = Quotes::Double;
        }
    }
}

fn reads_as_other_than_string(text: &str) -> bool {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"./_-".contains(&byte);
    if text.is_empty() || text.contains('\n') {
        return false;
    }
    if !text.starts_with(['-', '.']) && text.bytes().all(is_word) {
        return resolve(text).is_some();
    }
    Document::first(text).is_ok_and(|document| !matches!(document.root().scalar(), Some(opwright_yaml::Scalar::Str(_))))
}
