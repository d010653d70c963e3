//! Runs a program by backtracking. No fork is tried twice at one position, so time is linear in the text.

use super::Match;
use super::parse::Look;
use super::program::{Instruction, Program};
use crate::go::utf8;
use crate::{Budget, Limit};

const INSTRUCTIONS_PER_STEP: usize = 4;
/// Instructions between two looks at the budget.
const BATCH: usize = 1024;

/// What to do when the current path fails. Positions fit 32 bits because of the text limit.
#[derive(Clone, Copy)]
enum Fallback {
    Try { instruction: u32, position: u32 },
    Restore { slot: u32, position: u32 },
    Clear { slot: u32 },
}

pub(super) struct Search<'a> {
    program: &'a Program,
    text: &'a [u8],
    /// A bit for each position and fork.
    tried: Vec<u64>,
    fallbacks: Vec<Fallback>,
    slots: Vec<Option<usize>>,
    unpaid: usize,
}

impl<'a> Search<'a> {
    pub(super) fn new(budget: &mut Budget, program: &'a Program, groups: usize, text: &'a [u8]) -> Result<Self, Limit> {
        let words = ((text.len() + 1) * program.forks as usize).div_ceil(64);
        budget.check_memory(8 * words)?;
        budget.spend(4 + words / 8)?;
        Ok(Self {
            program,
            text,
            tried: vec![0; words],
            fallbacks: Vec::new(),
            slots: vec![None; 2 * groups],
            unpaid: 0,
        })
    }

    /// The leftmost match that starts at `from` or later.
    pub(super) fn find(&mut self, budget: &mut Budget, from: usize) -> Result<Option<Match<'_>>, Limit> {
        budget.spend(1 + self.slots.len() / 16 + self.program.forks as usize / 16)?;
        self.slots.fill(None);
        self.fallbacks.clear();
        let mut start = from;
        let end = loop {
            let Some(candidate) = self.next_candidate(start) else { break None };
            budget.copy(candidate - start)?;
            start = candidate;
            match self.match_at(budget, start)? {
                None if start < self.text.len() => start += utf8::decode(&self.text[start..]).1,
                end => break end,
            }
        };
        budget.spend(std::mem::take(&mut self.unpaid) / INSTRUCTIONS_PER_STEP)?;
        let Some(end) = end else { return Ok(None) };
        (self.slots[0], self.slots[1]) = (Some(start), Some(end));
        // Past the match, whatever was tried has failed. At its end, the forks that led to it may succeed again.
        for fork in 0..self.program.forks {
            let (word, bit) = self.bit(fork, end);
            self.tried[word] &= !bit;
        }
        Ok(Some(Match(&self.slots)))
    }

    /// Skips the places where the first instruction cannot match.
    fn next_candidate(&self, from: usize) -> Option<usize> {
        match self.program.instructions.iter().take(8).find(|first| !matches!(first, Instruction::Save(_))) {
            Some(Instruction::Look(Look::TextStart)) => (from == 0).then_some(0),
            Some(Instruction::Character(first)) if first.is_ascii() => {
                Some(from + memchr::memchr(*first as u8, &self.text[from..])?)
            }
            _ => Some(from),
        }
    }

    fn bit(&self, fork: u32, position: usize) -> (usize, u64) {
        let index = position * self.program.forks as usize + fork as usize;
        (index / 64, 1 << (index % 64))
    }

    fn match_at(&mut self, budget: &mut Budget, mut position: usize) -> Result<Option<usize>, Limit> {
        let mut next = 0;
        loop {
            self.unpaid += 1;
            if self.unpaid == BATCH {
                budget.spend(std::mem::take(&mut self.unpaid) / INSTRUCTIONS_PER_STEP)?;
                budget.check_memory(size_of_val(self.fallbacks.as_slice()) + size_of_val(self.tried.as_slice()))?;
            }
            let instruction = self.program.instructions[next];
            next += 1;
            let holds = match instruction {
                Instruction::Character(wanted) => self.advance(&mut position, |found| found == wanted),
                Instruction::Class(class) => {
                    self.advance(&mut position, |found| self.program.classes[class].contains(found))
                }
                Instruction::Look(look) => self.sees(look, position),
                Instruction::Save(slot) => {
                    self.fallbacks.push(match self.slots[slot].replace(position) {
                        Some(earlier) => Fallback::Restore { slot: slot as u32, position: earlier as u32 },
                        None => Fallback::Clear { slot: slot as u32 },
                    });
                    true
                }
                Instruction::Fork { number, first, second } => {
                    let (word, bit) = self.bit(number, position);
                    let is_new = self.tried[word] & bit == 0;
                    if is_new {
                        self.tried[word] |= bit;
                        self.fallbacks.push(Fallback::Try { instruction: second, position: position as u32 });
                        next = first as usize;
                    }
                    is_new
                }
                Instruction::Jump(target) => {
                    next = target;
                    true
                }
                Instruction::Match => return Ok(Some(position)),
            };
            if !holds {
                let Some(fallback) = self.fall_back() else { return Ok(None) };
                (next, position) = fallback;
            }
        }
    }

    fn fall_back(&mut self) -> Option<(usize, usize)> {
        loop {
            match self.fallbacks.pop()? {
                Fallback::Try { instruction, position } => return Some((instruction as usize, position as usize)),
                Fallback::Restore { slot, position } => self.slots[slot as usize] = Some(position as usize),
                Fallback::Clear { slot } => self.slots[slot as usize] = None,
            }
        }
    }

    #[inline]
    fn advance(&self, position: &mut usize, is_wanted: impl Fn(char) -> bool) -> bool {
        let (found, length) = utf8::decode(&self.text[*position..]);
        *position += length;
        length > 0 && is_wanted(found)
    }

    fn sees(&self, look: Look, position: usize) -> bool {
        let (before, after) = (self.text[..position].last(), self.text.get(position));
        let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        match look {
            Look::TextStart => before.is_none(),
            Look::TextEnd => after.is_none(),
            Look::LineStart => before.is_none_or(|byte| *byte == b'\n'),
            Look::LineEnd => after.is_none_or(|byte| *byte == b'\n'),
            Look::WordBoundary => is_word(before) != is_word(after),
            Look::NoWordBoundary => is_word(before) == is_word(after),
        }
    }
}
