//! Records what a render drew from randomness and the clock, so that another render can give the same bytes.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The results of one render's random and clock functions. It holds passwords and keys, so keep it as a secret.
///
/// A draw is found again by top-level template, function, arguments and occurrence. A render replays the draws that
/// match and makes the rest afresh. If it succeeds, the tape then holds just its draws; if not, the tape is unchanged.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Tape {
    draws: BTreeMap<String, Vec<String>>,
    /// The key and the call site of each draw, in the order of the render that wrote the tape.
    #[serde(skip)]
    order: Vec<(String, usize)>,
    /// For the next render, by position in that order.
    #[serde(skip)]
    choices: BTreeMap<usize, Choice>,
    /// Decides the draws that are not on the tape.
    #[serde(skip)]
    pub(crate) seed: Option<u64>,
}

/// One result of a random or clock function.
#[derive(Clone, Copy)]
pub struct Draw<'t> {
    /// The top-level template that was running.
    pub file: &'t str,
    /// `genCert` stands for every function that makes a certificate other than an authority's.
    pub function: &'t str,
    /// Equal for the draws of one render that the same call in a template made. It is zero on a tape that was stored.
    pub site: usize,
    /// A certificate is followed by its key, both as PEM.
    pub value: &'t str,
    key: &'t str,
}

/// What a render does for one draw instead of replaying it.
#[derive(Clone)]
pub enum Choice {
    Fresh,
    /// As `Fresh`, and not this result by chance, in any case of its letters.
    OtherThan(String),
    /// This result, if the call could have given it: a certificate must have the right names and signature, and a hash
    /// must be of the right password. A certificate may lack its key, and then cannot sign.
    Prefer(String),
    /// As `Prefer`, for a certificate whose signer nobody gets to see.
    PreferFromAnyIssuer(String),
}

impl<'t> Draw<'t> {
    fn new(key: &'t str, site: usize, value: &'t str) -> Self {
        let mut parts = key.rsplitn(3, ' ').skip(1);
        let function = parts.next().unwrap_or_default();
        Self { file: parts.next().unwrap_or_default(), function, site, value, key }
    }
}

impl Tape {
    /// An empty tape. With a seed, a render draws what that decides, so none of it is secret.
    pub fn with_seed(seed: Option<u64>) -> Self {
        Self { seed, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.draws.is_empty()
    }

    pub fn len(&self) -> usize {
        self.draws.values().map(Vec::len).sum()
    }

    /// Every draw, in no particular order.
    pub fn draws(&self) -> impl Iterator<Item = Draw<'_>> {
        self.draws.iter().flat_map(|(key, values)| values.iter().map(|value| Draw::new(key, 0, value)))
    }

    /// The draws in the order in which they were made. Only the tape that a render has just written knows it.
    pub fn in_order(&self) -> Vec<Draw<'_>> {
        let mut remaining: BTreeMap<_, _> = self.draws.iter().map(|(key, values)| (key, values.iter())).collect();
        let draws = self.order.iter().map(|(key, site)| Some(Draw::new(key, *site, remaining.get_mut(key)?.next()?)));
        draws.flatten().collect()
    }

    /// Overrules the replay of the draw at this position of [`Self::in_order`], for the next render.
    pub fn choose(&mut self, position: usize, choice: Choice) {
        self.choices.insert(position, choice);
    }

    pub fn retain(&mut self, keeps: impl Fn(Draw) -> bool) {
        self.order.clear();
        self.draws.retain(|key, values| {
            values.retain(|value| keeps(Draw::new(key, 0, value)));
            !values.is_empty()
        });
    }

    /// Whether both tapes have the same results for every call like this one, so that none can have slipped a place.
    pub fn agrees_on(&self, other: &Tape, draw: Draw) -> bool {
        self.draws.get(draw.key) == other.draws.get(draw.key)
    }

    /// The draw on this tape that comes after those which `recording` has under `key`.
    pub(crate) fn next_after(&self, recording: &Tape, key: &str) -> Option<&String> {
        self.draws.get(key)?.get(recording.count_of(key))
    }

    pub(crate) fn count_of(&self, key: &str) -> usize {
        self.draws.get(key).map_or(0, Vec::len)
    }

    /// The choice for the draw that comes after all those of `recording`.
    pub(crate) fn choice_after(&self, recording: &Tape) -> Option<&Choice> {
        self.choices.get(&recording.order.len())
    }

    pub(crate) fn record(&mut self, key: String, site: usize, draw: String) {
        self.order.push((key.clone(), site));
        self.draws.entry(key).or_default().push(draw);
    }
}

impl PartialEq for Tape {
    fn eq(&self, other: &Self) -> bool {
        self.draws == other.draws
    }
}

impl Eq for Tape {}

impl fmt::Debug for Tape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.draws.keys()).finish()
    }
}
