//! Regular expressions as users write them in targets and images. Most are only names, and are not compiled.

use std::rc::Rc;

use opwright_template::Fault;

use crate::error::Unlocated;
use crate::limits::Budget;

/// What one step of the engine counts for in the build's budget.
const STEP_BYTES: usize = 32;

#[derive(Clone)]
pub enum Pattern {
    /// It has no special character but `.`.
    Plain(String),
    Compiled(Rc<Regex>),
}

pub struct Regex {
    written: String,
    compiled: opwright_template::Pattern,
}

impl Regex {
    pub fn is_match(&self, text: &str, budget: &Budget) -> Unlocated<bool> {
        let mut steps = opwright_template::Budget::default();
        let outcome = self.compiled.is_match_within(&mut steps, text);
        budget.work(STEP_BYTES * steps.steps_used() as usize)?;
        outcome.map_err(|_| "a regular expression takes too long to match".into())
    }
}

impl Pattern {
    /// `frame` gives the whole expression for one that is not plain, and `charge` is told how large that is.
    pub fn new(text: &str, frame: impl FnOnce(&str) -> String, charge: impl Fn(usize) -> Unlocated) -> Unlocated<Self> {
        if !text.contains(['\\', '^', '$', '|', '?', '*', '+', '(', ')', '[', ']', '{', '}']) {
            return Ok(Self::Plain(text.to_owned()));
        }
        let mut steps = opwright_template::Budget::default();
        let compiled =
            opwright_template::Pattern::new_within(&mut steps, &frame(text)).map_err(|fault| match fault {
                Fault::Limit(_) => "this regular expression is too large",
                _ => "this is not a valid regular expression",
            })?;
        charge(STEP_BYTES * steps.steps_used() as usize)?;
        Ok(Self::Compiled(Regex { written: text.to_owned(), compiled }.into()))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Compiled(regex) => &regex.written,
        }
    }

    /// An empty pattern matches everything, and any other must match the whole text.
    pub fn whole(text: &str, budget: &Budget) -> Unlocated<Self> {
        Self::new(text, |text| format!("^(?:{text})$"), |size| budget.grow(size))
    }

    pub fn matches_whole(&self, text: &str, budget: &Budget) -> Unlocated<bool> {
        match self {
            Self::Plain(plain) => Ok(plain.is_empty() || strip_plain(text, plain) == Some("")),
            Self::Compiled(regex) => regex.is_match(text, budget),
        }
    }

    pub fn occurs_in(&self, text: &str, budget: &Budget) -> Unlocated<bool> {
        match self {
            Self::Plain(plain) => {
                budget.work(text.len().saturating_mul(plain.len()))?;
                Ok(plain.is_empty() || text.char_indices().any(|(at, _)| strip_plain(&text[at..], plain).is_some()))
            }
            Self::Compiled(regex) => regex.is_match(text, budget),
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
