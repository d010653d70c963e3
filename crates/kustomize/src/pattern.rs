//! Regular expressions as users write them in targets and images. Most are only names, and are not compiled.

use regex::{Regex, RegexBuilder};

use crate::error::Unlocated;
use crate::limits::Budget;

/// The sizes within which compiling is tried. The library does not tell how much an expression took.
const SIZES: [usize; 3] = [16 << 10, 256 << 10, 4 << 20];

#[derive(Clone)]
pub enum Pattern {
    /// It has no special character but `.`.
    Plain(String),
    Compiled(Regex),
}

impl Pattern {
    /// `frame` gives the whole expression for one that is not plain, and `charge` is told how large it may get.
    pub fn new(text: &str, frame: impl FnOnce(&str) -> String, charge: impl Fn(usize) -> Unlocated) -> Unlocated<Self> {
        if !text.contains(['\\', '^', '$', '|', '?', '*', '+', '(', ')', '[', ']', '{', '}']) {
            return Ok(Self::Plain(text.to_owned()));
        }
        let expression = frame(&with_literal_braces(text));
        for size in SIZES {
            charge(size)?;
            match RegexBuilder::new(&expression).size_limit(size).dfa_size_limit(size).build() {
                Ok(regex) => return Ok(Self::Compiled(regex)),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => return Err("this is not a valid regular expression".into()),
            }
        }
        Err("this regular expression is too large".into())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Compiled(regex) => regex.as_str(),
        }
    }

    /// An empty pattern matches everything, and any other must match the whole text.
    pub fn whole(text: &str, budget: &Budget) -> Unlocated<Self> {
        Self::new(text, |text| format!("^(?:{text})$"), |size| budget.grow(size))
    }

    pub fn matches_whole(&self, text: &str) -> bool {
        match self {
            Self::Plain(plain) => plain.is_empty() || strip_plain(text, plain) == Some(""),
            Self::Compiled(regex) => regex.is_match(text),
        }
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        match self {
            Self::Plain(plain) => {
                plain.is_empty() || text.char_indices().any(|(at, _)| strip_plain(&text[at..], plain).is_some())
            }
            Self::Compiled(regex) => regex.is_match(text),
        }
    }

    /// The only text that it matches, if there is just one.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Plain(plain) if !plain.is_empty() && !plain.contains('.') => Some(plain),
            _ => None,
        }
    }
}

/// What follows a plain pattern at the start of the text.
pub fn strip_plain<'a>(text: &'a str, plain: &str) -> Option<&'a str> {
    let mut rest = text.chars();
    let fits = |wanted| rest.next().is_some_and(|found| found == wanted || wanted == '.' && found != '\n');
    plain.chars().all(fits).then_some(rest.as_str())
}

/// Go takes a brace literally unless it opens a count, so a target may hold a variable such as `${APP}`.
fn with_literal_braces(text: &str) -> String {
    let is_count = |rest: &str| {
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let bounds = rest[..rest.floor_char_boundary(16)]
            .split_once('}')
            .map(|(inside, _)| inside.split_once(',').unwrap_or((inside, "")));
        bounds.is_some_and(|(least, most)| !least.is_empty() && is_digits(least) && is_digits(most))
    };
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        let follows_escape = ["\\", "\\p", "\\P", "\\x"].iter().any(|escape| text[..at].ends_with(escape));
        if character == '{' && !follows_escape && !is_count(&text[at + 1..]) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
