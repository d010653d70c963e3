//! Chooses the result of each draw of a new revision.

use std::collections::BTreeSet;

use opwright_chart::{Choice, Draw, Rendered, Tape};

use super::checksums::{equalise, twins};
use super::recover::reissued_in_hooks;
use super::substitution::substitute;
use super::texts::Text;
use super::{Draws, Keys, Output, Source, find, is_certificate, is_pem, keys_with_draws};
use crate::Error;
use opwright_apply::Desired;

/// Renders that may be spent on finding out which draws reach a Secret. Those left undecided are kept.
const MOST_TRIALS: usize = 48;
/// A shift of the clock that changes every part of a date, in nanoseconds.
const OTHER_TIME: i128 = (400 * 86_400 + 3661) * 1_000_000_000;

/// What a new revision takes its draws from.
pub(crate) struct Keeper<'a> {
    pub earlier: &'a Draws,
    /// The objects and hooks of the revision before.
    pub stored: &'a [Desired],
    /// Whether `earlier` is what `stored` was rendered with.
    pub is_their_tape: bool,
    /// The chart has changed and the values have not, so it may draw in another order, and no Secret should change.
    pub has_only_a_new_chart: bool,
    /// Keys whose stored value is on its way to the cluster, and so counts rather than the live one.
    pub replaced: &'a Keys,
    /// Whether the draws that reach no Secret are made anew.
    pub redraws: bool,
    /// Certificates that are due by this Unix time are reissued.
    pub now: i64,
}

pub(crate) struct Kept {
    pub rendered: Rendered,
    pub draws: Draws,
    /// The keys whose values depend on a draw.
    pub drawn: Keys,
    /// The keys of hooks whose certificate was reissued. A hook that does not run again would keep the old one.
    pub reissued: Keys,
}

/// Positions in the order of a render's draws.
pub(super) type Positions = BTreeSet<usize>;

impl Keeper<'_> {
    pub fn render(&self, source: &mut impl Source) -> Result<Kept, Error> {
        let first = Output::render(source, self.earlier.tape.clone())?;
        let present = self.present_forms(source, &first)?;
        let mut output = self.recover(source, first, &present)?;
        let reissued = reissued_in_hooks(&output, &present);

        let draws = output.tape.in_order();
        let printed: Positions =
            positions(&draws, |draw| output.secrets().any(|text| find(draw, &text.text).is_some()));
        let signs = printed.iter().any(|position| is_certificate(draws[*position]));
        let is_generated_once =
            |file: &str| output.objects.iter().any(|it| it.source == file && it.handling.keeps_draws());
        let others: Vec<usize> = (0..draws.len()).filter(|position| !printed.contains(position)).collect();
        // Making keys is slow, so those beside a Secret's certificate are taken to have signed it.
        let (signers, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| signs && is_pem(draws[*it]));
        let mut trials = Trials { source, output: &output, left: MOST_TRIALS, changed: Keys::new() };
        let derived = trials.reaching_secrets(&others);

        let mut drawn = trials.changed;
        drawn.extend(keys_with_draws(&output.objects, &output.tape));

        let mut lasting: Positions = printed.iter().chain(&derived).copied().collect();
        let twins = twins(&output, &lasting, &signers);
        lasting.extend(signers);
        lasting.extend(positions(&draws, |draw| is_generated_once(draw.file)));
        let mut substitutions = self.keep_derived(source, &mut output, &derived, &present);
        if let Some(equalised) = equalise(source, &output, &twins) {
            lasting.extend(twins.keys());
            output = equalised;
        }
        if self.redraws {
            output = self.redraw(source, output, &lasting);
        }
        let rendered = substitute(&output, &mut substitutions);
        Ok(Kept { rendered, draws: Draws { tape: output.tape, substitutions }, drawn, reissued })
    }

    /// Makes anew what an earlier revision drew and no Secret depends on.
    fn redraw(&self, source: &mut impl Source, output: Output, lasting: &Positions) -> Output {
        let is_replayed = |draw: Draw| self.earlier.tape.draws().any(|earlier| earlier.value == draw.value);
        let replayed = positions(&output.tape.in_order(), is_replayed);
        let choices: Vec<_> = replayed.difference(lasting).map(|position| (*position, Choice::Fresh)).collect();
        if choices.is_empty() {
            return output;
        }
        let redrawn = Output::render(source, choosing(&output.tape, choices));
        // A draw of which the chart uses little, such as whether it is even, may have hidden from its trial.
        redrawn.ok().filter(|redrawn| changed_keys(&output, redrawn).is_empty()).unwrap_or(output)
    }
}

/// Finds the draws that reach a Secret in a changed form, by varying them.
struct Trials<'a, S> {
    source: &'a mut S,
    output: &'a Output,
    left: usize,
    changed: Keys,
}

impl<S: Source> Trials<'_, S> {
    fn reaching_secrets(&mut self, candidates: &[usize]) -> Positions {
        if candidates.is_empty() || self.output.secrets().next().is_none() {
            return Positions::new();
        }
        let Some(left) = self.left.checked_sub(1) else { return candidates.iter().copied().collect() };
        self.left = left;
        if let Ok(variant) = Output::render(self.source, varied(&self.output.tape, candidates)) {
            let changed = changed_keys(self.output, &variant);
            if changed.is_empty() {
                return Positions::new();
            }
            self.changed.extend(changed);
        }
        let (first, second) = candidates.split_at(candidates.len() / 2);
        if first.is_empty() {
            return second.iter().copied().collect();
        }
        &self.reaching_secrets(first) | &self.reaching_secrets(second)
    }
}

pub(super) fn positions(draws: &[Draw], holds: impl Fn(Draw) -> bool) -> Positions {
    (0..draws.len()).filter(|position| holds(draws[*position])).collect()
}

pub(super) fn choosing(tape: &Tape, choices: impl IntoIterator<Item = (usize, Choice)>) -> Tape {
    // A shuffle stands for all that went into it, so it stays whatever becomes of that.
    let shuffles = tape.in_order().into_iter().enumerate().filter(|(_, draw)| draw.function == "shuffle");
    let kept = shuffles.map(|(position, draw)| (position, Choice::Prefer(draw.value.to_owned())));
    let (choices, mut tape) = (kept.chain(choices), tape.clone());
    choices.for_each(|(position, choice)| tape.choose(position, choice));
    tape
}

/// The tape with other results for these draws.
pub(super) fn varied(tape: &Tape, positions: &[usize]) -> Tape {
    let draws = tape.in_order();
    let other = |draw: Draw| match draw.value.parse::<i128>() {
        Ok(time) if draw.function == "now" => Choice::Prefer((time + OTHER_TIME).to_string()),
        _ => Choice::OtherThan(draw.value.to_owned()),
    };
    choosing(tape, positions.iter().map(|position| (*position, other(draws[*position]))))
}

/// Objects are paired by position, as their names may be random.
fn changed_keys(before: &Output, after: &Output) -> Keys {
    let has_changed = |text: &&Text| {
        let other = after.objects.get(text.object).and_then(|object| text.within(&object.json));
        text.encodings == 0 && other.as_ref() != Some(&text.text)
    };
    before.secrets().filter(has_changed).filter_map(|text| before.key_of(text)).collect()
}
