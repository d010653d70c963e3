//! Regular expressions with the syntax and matches of Go's `regexp`.
//!
//! The `regex` crate differs from Go in syntax and on invalid UTF-8, compiles slowly beside the few short searches
//! that a chart makes, and cannot be stopped by a budget. So only its Unicode tables are used.

mod class;
mod parse;
mod program;
mod search;

use std::ops::Range;

use crate::budget::{Held, check_text};
use crate::go::{unicode, utf8};
use crate::{Budget, Fault, Limit};

pub(crate) struct Regexp {
    program: program::Program,
    /// The name of each group; the whole match is group 0.
    group_names: Vec<Option<String>>,
    _held: Held,
}

/// A regular expression in Go's syntax that threads can share, for use outside templates.
pub struct Pattern {
    program: program::Program,
    groups: usize,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, Fault> {
        Self::new_within(&mut Budget::default(), pattern)
    }

    pub fn new_within(budget: &mut Budget, pattern: &str) -> Result<Self, Fault> {
        let Regexp { program, group_names, .. } = Regexp::compile(budget, pattern.as_bytes())?;
        Ok(Self { program, groups: group_names.len() })
    }

    pub fn is_match(&self, text: &str) -> Result<bool, Limit> {
        self.is_match_within(&mut Budget::default(), text)
    }

    pub fn is_match_within(&self, budget: &mut Budget, text: &str) -> Result<bool, Limit> {
        let mut search = search::Search::new(budget, &self.program, self.groups, text.as_bytes())?;
        Ok(search.find(budget, 0)?.is_some())
    }
}

/// The start and end of each group.
pub(crate) struct Match<'m>(&'m [Option<usize>]);

impl Match<'_> {
    pub(crate) fn range(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    fn group(&self, index: usize) -> Option<Range<usize>> {
        let &[start, end] = self.0.as_chunks().0.get(index)?;
        Some(start?..end?)
    }
}

impl Regexp {
    /// Fails with `Fault::Invalid` for a pattern that Go refuses.
    pub(crate) fn compile(budget: &mut Budget, pattern: &[u8]) -> Result<Regexp, Fault> {
        let parsed = parse::parse(budget, pattern)?;
        let program = program::compile(budget, &parsed.root, parsed.classes)?;
        Ok(Regexp { _held: Held::new(program.size()), program, group_names: parsed.group_names })
    }

    /// Visits up to `most` matches that do not overlap. An empty match right after another is not one.
    pub(crate) fn for_each_match(
        &self,
        budget: &mut Budget,
        text: &[u8],
        most: usize,
        mut visit: impl FnMut(&mut Budget, Match) -> Result<(), Limit>,
    ) -> Result<(), Limit> {
        let mut search = search::Search::new(budget, &self.program, self.group_names.len(), text)?;
        let (mut from, mut previous_end, mut count) = (0, None, 0);
        while count < most
            && from <= text.len()
            && let Some(found) = search.find(budget, from)?
        {
            let range = found.range();
            from = range.end + if range.is_empty() { utf8::decode(&text[range.end..]).1.max(1) } else { 0 };
            if previous_end.replace(range.end) != Some(range.end) {
                count += 1;
                visit(budget, found)?;
            }
        }
        Ok(())
    }

    /// Writes `template` with `$1`, `${name}` and `$$` replaced.
    pub(crate) fn expand(
        &self,
        budget: &mut Budget,
        out: &mut Vec<u8>,
        mut template: &[u8],
        text: &[u8],
        found: &Match,
    ) -> Result<(), Limit> {
        budget.scan(template.len())?;
        while let Some(at) = template.iter().position(|byte| *byte == b'$') {
            out.extend_from_slice(&template[..at]);
            template = &template[at + 1..];
            let Some((name, rest)) = reference(template) else {
                out.push(b'$');
                template = template.strip_prefix(b"$").unwrap_or(template);
                continue;
            };
            template = rest;
            budget.spend(1 + self.group_names.len() / 8)?;
            let group = &text[self.named_group(found, name).unwrap_or_default()];
            check_text(out.len() + group.len())?;
            budget.copy(group.len())?;
            out.extend_from_slice(group);
        }
        out.extend_from_slice(template);
        Ok(())
    }

    fn named_group(&self, found: &Match, name: &str) -> Option<Range<usize>> {
        match name.parse() {
            Ok(index) if name == "0" || !name.starts_with('0') => found.group(index),
            _ => (0..self.group_names.len())
                .filter(|index| self.group_names[*index].as_deref() == Some(name))
                .find_map(|index| found.group(index)),
        }
    }
}

/// The name in `name…` or `{name}…`, and what follows it.
fn reference(text: &[u8]) -> Option<(&str, &[u8])> {
    let inside = text.strip_prefix(b"{");
    let text = inside.unwrap_or(text);
    let in_name = |rune: &(char, &[u8])| rune.0 == '_' || unicode::is_letter_or_digit(rune.0);
    let (name, rest) = text.split_at(utf8::runes(text).take_while(in_name).map(|rune| rune.1.len()).sum());
    let rest = if inside.is_some() { rest.strip_prefix(b"}")? } else { rest };
    str::from_utf8(name).ok().filter(|name| !name.is_empty()).map(|name| (name, rest))
}
