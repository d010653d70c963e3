//! What functions can reach during one render.

use std::rc::Rc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use crate::budget::Held;
use crate::chance::Chance;
use crate::go::{binary_text, fmt, time};
use crate::regexp::Regexp;
use crate::value::CycleBreaker;
use crate::{Budget, Choice, Fault, HelmVersion, Lookup, Rehearsal, Str, Tape, Value};

/// The cache of patterns is emptied when it has this many.
const MAX_CACHED_PATTERNS: usize = 256;
const STEPS_PER_DRAW: usize = 100;
/// A call that gives the same result this often has no other.
const MOST_REPEATS: usize = 32;
/// Bytes of the arguments' hash in a tape's key.
const DIGEST_BYTES: usize = 8;

pub(crate) struct Context<'a> {
    pub(crate) budget: Budget,
    pub(crate) helm: HelmVersion,
    pub(crate) rehearsal: Option<&'a Rehearsal>,
    /// The address of the running call's source.
    pub(crate) site: usize,
    /// That source, if it is a text given to `tpl`.
    pub(crate) tpl_text: Option<Str>,
    pub(super) lookup: &'a mut dyn Lookup,
    pub(super) cycles: CycleBreaker,
    patterns: HashMap<Str, Rc<Regexp>>,
    file_name: String,
    tape: &'a mut Tape,
    recording: Tape,
    recording_size: Held,
}

impl<'a> Context<'a> {
    pub(crate) fn new(helm: HelmVersion, lookup: &'a mut dyn Lookup, tape: &'a mut Tape) -> Self {
        Self {
            budget: Budget::default(),
            helm,
            rehearsal: None,
            site: 0,
            tpl_text: None,
            lookup,
            cycles: CycleBreaker::default(),
            patterns: HashMap::default(),
            file_name: String::new(),
            tape,
            recording: Tape::default(),
            recording_size: Held::default(),
        }
    }

    pub(crate) fn start_file(&mut self, name: &str) {
        name.clone_into(&mut self.file_name);
    }

    pub(crate) fn write_tape(&mut self) {
        self.recording.seed = self.tape.seed;
        *self.tape = std::mem::take(&mut self.recording);
    }

    pub(super) fn regexp(&mut self, pattern: &Str) -> Result<Rc<Regexp>, Fault> {
        self.budget.copy(pattern.len())?;
        if let Some(compiled) = self.patterns.get(pattern) {
            return Ok(compiled.clone());
        }
        if self.patterns.len() == MAX_CACHED_PATTERNS {
            self.patterns.clear();
        }
        let compiled = Rc::new(Regexp::compile(&mut self.budget, pattern)?);
        self.patterns.insert(pattern.clone(), compiled.clone());
        Ok(compiled)
    }

    /// The next result of this call on the tape, or else a fresh one. Either way it is recorded.
    pub(super) fn draw(
        &mut self,
        function: &str,
        arguments: &[Value],
        fresh: impl Fn(&mut Chance) -> Result<String, Fault>,
    ) -> Result<String, Fault> {
        let unwanted = match self.next_choice() {
            Some(Choice::OtherThan(value)) => Some(value.clone()),
            _ => None,
        };
        let is_unwanted = |drawn: &String| unwanted.as_ref().is_some_and(|value| value.eq_ignore_ascii_case(drawn));
        let other = |chance: &mut Chance| {
            let mut results = std::iter::repeat_with(|| fresh(chance)).take(MOST_REPEATS);
            results.find(|result| !result.as_ref().is_ok_and(is_unwanted)).unwrap_or_else(|| fresh(chance))
        };
        self.draw_slowly(function, arguments, 0, |_| true, other)
    }

    /// As `draw`, for a result that takes `work` of the key limit. `fits` says whether this call could have given a
    /// preferred result, and `fresh` is told whether to make a stand-in.
    ///
    /// A replayed result costs the same, so that a tape does not decide whether a chart is within the limits.
    pub(super) fn draw_slowly(
        &mut self,
        function: &str,
        arguments: &[Value],
        work: u32,
        fits: impl Fn(&str) -> bool,
        fresh: impl FnOnce(&mut Chance) -> Result<String, Fault>,
    ) -> Result<String, Fault> {
        self.budget.spend(STEPS_PER_DRAW)?;
        self.budget.spend_key_work(work)?;
        let mut hasher = Sha256::new();
        for argument in arguments {
            let text = fmt::sprintf(&mut self.budget, b"%#v,", std::slice::from_ref(argument))?;
            hasher.update(text);
        }
        let key = format!("{} {function} {}", self.file_name, binary_text::hex(&hasher.finalize()[..DIGEST_BYTES]));
        let replayed = self.tape.next_after(&self.recording, &key);
        let known = match self.tape.choice_after(&self.recording) {
            Some(Choice::Fresh | Choice::OtherThan(_)) => None,
            Some(Choice::Prefer(value) | Choice::PreferFromAnyIssuer(value)) if fits(value) => Some(value),
            _ => replayed,
        };
        let drawn = match known {
            Some(known) => known.clone(),
            None => {
                let mut chance = Chance::new(self.tape.seed, &key, self.recording.count_of(&key));
                (chance.stands_in, chance.rehearsal) = (self.wants_stand_in(work), self.rehearsal);
                fresh(&mut chance)?
            }
        };
        self.recording_size.grow(2 * key.len() + drawn.len() + 10 * size_of::<String>());
        self.recording.record(key, self.site, drawn.clone());
        Ok(drawn)
    }

    pub(super) fn next_choice(&self) -> Option<&Choice> {
        self.tape.choice_after(&self.recording)
    }

    pub(super) fn wants_stand_in(&self, work: u32) -> bool {
        self.rehearsal.is_some_and(|rehearsal| rehearsal.wants_stand_in(work))
    }

    /// As `draw`, for a number.
    pub(super) fn draw_number(
        &mut self,
        function: &str,
        arguments: &[Value],
        fresh: impl Fn(&mut Chance) -> Result<i128, Fault>,
    ) -> Result<i128, Fault> {
        let drawn = self.draw(function, arguments, |chance| fresh(chance).map(|number| number.to_string()))?;
        drawn.parse().map_err(|_| damaged_tape())
    }

    pub(super) fn now(&mut self) -> Result<time::Time, Fault> {
        let nanoseconds = self.draw_number("now", &[], |chance| Ok(chance.clock()))?;
        Ok(time::Time::from_nanoseconds(nanoseconds, time::Zone::Local))
    }
}

pub(super) fn damaged_tape() -> Fault {
    Fault::invalid("the recorded result of an earlier render is damaged")
}
