//! Keeps a secret that a template derived from a draw that is lost, as with `randAlphaNum 32 | sha256sum`.

use base64::{Engine, prelude::BASE64_STANDARD};
use opwright_chart::{Choice, Draw, Rendered};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::align::counterparts;
use super::keep::{Positions, choosing, varied};
use super::recover::forms_at;
use super::texts::{Text, decoded, is_word_byte, random_spans};
use super::{Keeper, Output, Source};

/// A shorter word could stand anywhere by chance, so it is replaced only where it is a Secret's whole value.
const SHORTEST_ANYWHERE: usize = 8;

/// What the tape makes the chart print, and the value in use that takes its place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Substitution {
    pub printed: String,
    pub kept: String,
}

impl Substitution {
    /// None if it changes nothing.
    fn apply(&self, text: &str) -> Option<String> {
        if self.printed.len() >= SHORTEST_ANYWHERE && text.contains(&self.printed) {
            return Some(text.replace(&self.printed, &self.kept));
        }
        let plain = decoded(text)?;
        let changed = if plain == self.printed { self.kept.clone() } else { self.apply(&plain)? };
        Some(BASE64_STANDARD.encode(changed))
    }
}

impl Keeper<'_> {
    /// The substitutions that keep the values which were derived from these draws, where the tape does not vouch for them.
    pub(super) fn keep_derived(
        &self,
        source: &mut impl Source,
        output: &mut Output,
        derived: &Positions,
        present: &[Vec<Json>],
    ) -> Vec<Substitution> {
        let (draws, mut substitutions) = (output.tape.in_order(), self.earlier.substitutions.clone());
        let vouches = self.is_their_tape && !self.has_only_a_new_chart;
        let is_doubtful = |position: &usize| match draws[*position] {
            // A chart that reads the clock once more wants the time of this revision.
            draw if draw.function == "now" => !self.is_their_tape,
            draw => !(vouches && output.tape.agrees_on(&self.earlier.tape, draw)),
        };
        let doubtful: Vec<usize> = derived.iter().copied().filter(is_doubtful).collect();
        if doubtful.is_empty() || present.iter().all(Vec::is_empty) {
            return substitutions;
        }
        let doubtful = recover_short(source, output, doubtful, present);
        let Ok(variant) = Output::render(source, varied(&output.tape, &doubtful)) else { return substitutions };
        let is_met = |needed: &Substitution| {
            let known = substitutions.iter().find(|known| known.printed == needed.printed);
            needed.kept == known.map_or(&needed.printed, |known| &known.kept).as_str()
        };
        if !needed(output, &variant, present).iter().all(is_met) {
            // What a replayed draw prints may be another key's value, so new draws stand in for the lost ones.
            let fresh = choosing(&output.tape, doubtful.iter().map(|position| (*position, Choice::Fresh)));
            if let Ok(redrawn) = Output::render(source, fresh) {
                substitutions.extend(needed(&redrawn, &variant, present));
                *output = redrawn;
            }
        }
        substitutions
    }
}

/// A short draw or a number cannot be searched for, nor replaced, but varying it alone shows where it stands. Gives
/// those their present values, and returns the other draws.
fn recover_short(
    source: &mut impl Source,
    output: &mut Output,
    mut draws: Vec<usize>,
    present: &[Vec<Json>],
) -> Vec<usize> {
    let Ok(variant) = Output::render(source, varied(&output.tape, &draws)) else { return draws };
    let (mut places, mut choices) = (needed(output, &variant, present), Vec::new());
    // A short draw may stand within a long word by chance, but hardly in both renders.
    places.sort_by_key(|place| place.printed.len());
    let (values, others) = (output.tape.in_order(), variant.tape.in_order());
    let is_printed = |other: &Draw| variant.secrets().any(|text| text.text.contains(other.value));
    draws.retain(|position| {
        let draw = values[*position];
        let kept = match draw.value.parse::<i128>() {
            // The tape has the distance from the least number.
            Ok(offset) if draw.function == "randInt" => {
                let next = choosing(&output.tape, [(*position, Choice::Prefer((offset + 1).to_string()))]);
                let place = Output::render(source, next).ok().and_then(|next| needed(output, &next, present).pop());
                let numbers = place.and_then(|it| it.printed.parse::<i128>().ok().zip(it.kept.parse::<i128>().ok()));
                numbers.and_then(|(printed, kept)| Some(offset.checked_add(kept.checked_sub(printed)?)?.to_string()))
            }
            _ if !others.get(*position).is_some_and(is_printed) => None,
            _ => places.iter().find_map(|place| {
                let start = place.printed.rfind(draw.value).filter(|_| place.printed.len() == place.kept.len())?;
                place.kept.get(start..start + draw.value.len()).map(String::from)
            }),
        };
        choices.extend(kept.clone().map(|kept| (*position, Choice::Prefer(kept))));
        kept.is_none()
    });
    if let Some(recovered) =
        (!choices.is_empty()).then(|| Output::render(source, choosing(&output.tape, choices)).ok()).flatten()
    {
        *output = recovered;
    }
    draws
}

/// For each part of a Secret in which `output` differs from `variant`, what stands there today.
fn needed(output: &Output, variant: &Output, present: &[Vec<Json>]) -> Vec<Substitution> {
    let mut needed: Vec<Substitution> = Vec::new();
    for text in output.secrets().filter(|text| text.encodings == usize::from(has_plain_form(output, text))) {
        let Some(other) = variant.objects.get(text.object).and_then(|object| text.within(&object.json)) else {
            continue;
        };
        let earlier: Vec<String> = forms_at(text, present).collect();
        let spans = random_spans(&text.text, &other);
        let found: Vec<_> = earlier.iter().map(|earlier| counterparts(&text.text, &spans, earlier)).collect();
        for (index, span) in spans.iter().enumerate() {
            let printed = &text.text[span.clone()];
            let is_safe =
                |kept: &&str| kept.bytes().all(|byte| is_word_byte(byte) || printed.contains(char::from(byte)));
            let kept = found.iter().find_map(|found| found[index]).filter(is_safe);
            if let Some(kept) = kept.filter(|_| needed.iter().all(|known| known.printed != printed)) {
                needed.push(Substitution { printed: printed.to_owned(), kept: kept.to_owned() });
            }
        }
    }
    needed
}

fn has_plain_form(output: &Output, text: &Text) -> bool {
    let is_encoded = output.objects[text.object].entry.id.kind == "Secret";
    is_encoded && output.secrets().any(|it| (it.object, &it.pointer, it.encodings) == (text.object, &text.pointer, 1))
}

/// Returns the render with the substitutions made, and drops those that no longer change anything.
pub(super) fn substitute(output: &Output, substitutions: &mut Vec<Substitution>) -> Rendered {
    let mut rendered = output.rendered.clone();
    let strings = output.texts.iter().filter(|text| text.encodings == 0);
    let encoded = strings.filter(|text| output.is_secret(text) || text.text.len() >= 2 * SHORTEST_ANYWHERE);
    let mut encoded: Vec<String> = encoded.map(|text| text.text.clone()).filter(|it| decoded(it).is_some()).collect();
    substitutions.retain(|substitution| {
        let mut edits = Vec::new();
        for text in &mut encoded {
            if let Some(changed) = substitution.apply(text) {
                edits.push((std::mem::replace(text, changed.clone()), changed));
            }
        }
        if substitution.printed.len() >= SHORTEST_ANYWHERE {
            edits.push((substitution.printed.clone(), substitution.kept.clone()));
        }
        let hooks = rendered.hooks.iter_mut().map(|hook| &mut hook.manifest);
        let mut is_used = false;
        for text in hooks.chain([&mut rendered.manifest, &mut rendered.notes]) {
            for (from, to) in &edits {
                is_used |= text.contains(from);
                *text = text.replace(from, to);
            }
        }
        is_used
    });
    rendered
}
