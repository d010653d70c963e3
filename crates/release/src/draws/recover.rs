//! Finds, for a draw that the chart prints as it is, the value that stands in its place today.

use std::collections::{BTreeMap, BTreeSet};

use opwright_chart::{Choice, Draw, renewal_time};
use serde_json::Value as Json;

use super::align::counterparts;
use super::keep::{choosing, positions};
use super::texts::{Text, counterpart_block, is_word_byte, pem_blocks, texts_of};
use super::{Keeper, Keys, Output, Source, find, is_certificate, is_pem, is_secret, is_written_once, lacks_its_key};
use crate::Error;
use opwright_apply::Desired;
use opwright_apply::drop_outdated_keys;

impl Keeper<'_> {
    /// For each object that may hold a value to keep, the forms that it has today, the likeliest first.
    pub(super) fn present_forms(&self, source: &mut impl Source, output: &Output) -> Result<Vec<Vec<Json>>, Error> {
        let draws = output.tape.in_order();
        let matters = |text: &Text| {
            let is_sought = |draw: &Draw| (is_certificate(*draw) || !self.redraws) && find(*draw, &text.text).is_some();
            output.is_secret(text) || draws.iter().any(is_sought)
        };
        let wanted: BTreeSet<usize> =
            output.texts.iter().filter(|text| matters(text)).map(|text| text.object).collect();
        let mut forms = vec![Vec::new(); output.objects.len()];
        for position in wanted {
            let object = &output.objects[position];
            let id = &object.entry.id;
            let stored = self.stored.iter().find(|old| old.entry.id == *id);
            let is_replaced = self.replaced.iter().any(|(replaced, _)| replaced == id);
            let is_settled = stored.is_some() && (is_replaced || !matches!(id.kind.as_str(), "Secret" | "ConfigMap"));
            let live = if is_settled { None } else { source.live(object)? };
            forms[position] = live.into_iter().chain(stored.map(|old| old.json.clone())).collect();
            if forms[position].is_empty() {
                forms[position].extend(self.before_renaming(object, &output.objects).map(|old| old.json.clone()));
            }
            forms[position].iter_mut().for_each(|form| drop_outdated_keys(&object.json, form));
        }
        Ok(forms)
    }

    /// The one object that has gone where this one is the one that has come. One of a series, such as a Secret for each
    /// user, is never taken for another.
    fn before_renaming(&self, object: &Desired, rendered: &[Desired]) -> Option<&Desired> {
        let is_alike = |other: &&Desired| {
            other.entry.id.kind == object.entry.id.kind && (other.source == object.source || self.has_only_a_new_chart)
        };
        let is_in = |all: &[Desired], it: &Desired| all.iter().any(|other| other.entry.id == it.entry.id);
        let keys = |it: &Desired| it.json["data"].as_object().map(|data| data.keys().cloned().collect::<Vec<_>>());
        let has_rival =
            rendered.iter().filter(is_alike).filter(|other| other.entry.id != object.entry.id).any(|other| {
                !is_in(self.stored, other) || (other.source == object.source && keys(other) == keys(object))
            });
        let mut dropped = self.stored.iter().filter(is_alike).filter(|old| !is_in(rendered, old));
        dropped.next().filter(|_| dropped.next().is_none() && !has_rival)
    }

    /// Gives each draw that stands in the output the value that stands at its place today.
    pub(super) fn recover(
        &self,
        source: &mut impl Source,
        output: Output,
        present: &[Vec<Json>],
    ) -> Result<Output, Error> {
        let draws = output.tape.in_order();
        let stored_texts = texts_of(self.stored.iter().map(|object| &object.json));
        let was_secret = |draw| {
            stored_texts
                .iter()
                .any(|text| is_secret(&self.stored[text.object], text) && find(draw, &text.text).is_some())
        };
        let is_unseen = |draw: Draw| output.texts.iter().all(|text| find(draw, &text.text).is_none());
        let hides_signer = draws.iter().filter(|draw| draw.function == "genCA").all(|draw| is_unseen(*draw));
        let words = present_words(&output, present);
        let mut values: Vec<Option<String>> = Vec::new();
        let mut choices = BTreeMap::new();
        for (position, draw) in draws.iter().copied().enumerate() {
            let mut places: Vec<&Text> = output.texts.iter().filter(|text| find(draw, &text.text).is_some()).collect();
            places.sort_by_key(|text| (!output.is_secret(text), text.text.len()));
            let is_in_secret = places.first().is_some_and(|text| output.is_secret(text));
            let is_sought = is_in_secret || is_certificate(draw) || !self.redraws;
            let value = match is_pem(draw) {
                _ if !is_sought => None,
                true => present_pem(draw, &places, present),
                false => words.get(draw.value).cloned(),
            };
            let is_fixed = places.iter().any(|text| is_written_once(&output.objects[text.object], text));
            let is_due = |value: &str| !is_fixed && renewal_time(value).is_some_and(|time| time <= self.now);
            let is_replayed = self.earlier.tape.draws().any(|earlier| earlier.value == draw.value);
            // A tape goes by order, so in a loop it would hand a new user the password of one who has gone.
            let is_in_loop =
                || draws.iter().filter(|other| (other.site, other.file) == (draw.site, draw.file)).count() > 1;
            let is_unlabelled = |text: &&Text| {
                forms_at(text, present).any(|earlier| find(draw, &earlier).is_some())
                    && draws.iter().all(|other| !words.contains_key(other.value) || find(*other, &text.text).is_none())
            };
            let is_in_its_place = || self.has_only_a_new_chart || !is_in_loop() || places.iter().any(is_unlabelled);
            // Nor may a draw that has slipped a place turn a public value into a password.
            let has_slipped =
                is_in_secret && !is_pem(draw) && self.is_their_tape && !(was_secret(draw) && is_in_its_place());
            let choice = match &value {
                Some(value) if is_due(value) && !is_due(draw.value) => None,
                Some(value) if is_due(value) => Some(Choice::Fresh),
                Some(value) if value == draw.value => None,
                Some(value) if hides_signer && is_certificate(draw) => Some(Choice::PreferFromAnyIssuer(value.clone())),
                Some(value) => Some(Choice::Prefer(value.clone())),
                None => (is_replayed && (has_slipped || is_due(draw.value))).then_some(Choice::Fresh),
            };
            choices.extend(choice.map(|choice| (position, choice)));
            values.push(value);
        }
        // Nor may it give two passwords the same value.
        let is_taken = |draw: Draw| values.iter().flatten().any(|value| value.eq_ignore_ascii_case(draw.value));
        let displaced = positions(&draws, is_taken).into_iter().filter(|position| values[*position].is_none());
        choices.extend(displaced.map(|position| (position, Choice::Fresh)));
        if choices.is_empty() {
            return Ok(output);
        }
        // An authority that was found without its key cannot sign a new certificate, and punctuation may break YAML.
        let is_keyless =
            |position: usize, value: &str| draws[position].function == "genCA" && pem_blocks(value).count() == 1;
        let is_lost = |recovered: &Output, position: usize| {
            let is_printed = |value: &String| recovered.texts.iter().any(|text| text.text.contains(value));
            has_punctuation(draws[position], &values[position]) && !values[position].as_ref().is_some_and(is_printed)
        };
        match Output::render(source, choosing(&output.tape, choices.clone())) {
            Ok(recovered) if choices.keys().all(|position| !is_lost(&recovered, *position)) => return Ok(recovered),
            Ok(recovered) => choices.retain(|position, _| !is_lost(&recovered, *position)),
            Err(Error::Render(_)) => choices.retain(|position, _| {
                let value = &values[*position];
                !is_keyless(*position, value.as_deref().unwrap_or_default())
                    && !has_punctuation(draws[*position], value)
            }),
            Err(error) => return Err(error),
        }
        Output::render(source, choosing(&output.tape, choices))
    }
}

/// Whether somebody has put a value there that the draw's function could not have made.
fn has_punctuation(draw: Draw, value: &Option<String>) -> bool {
    let is_own = is_pem(draw) || matches!(draw.function, "randAscii" | "shuffle" | "bcrypt");
    !is_own && value.as_ref().is_some_and(|value| !value.bytes().all(is_word_byte))
}

pub(super) fn forms_at<'a>(text: &'a Text, present: &'a [Vec<Json>]) -> impl Iterator<Item = String> + 'a {
    present.get(text.object).into_iter().flatten().filter_map(|object| text.within(object))
}

/// The certificate or key that stands at these places today.
fn present_pem(draw: Draw, places: &[&Text], present: &[Vec<Json>]) -> Option<String> {
    let pairs = || places.iter().flat_map(|text| forms_at(text, present).map(|earlier| (&text.text, earlier)));
    let of_block = |block| pairs().find_map(|(rendered, earlier)| counterpart_block(rendered, block, &earlier));
    let mut blocks = pem_blocks(draw.value);
    let (first, key) = (blocks.next()?, blocks.next());
    let found = of_block(first)?;
    let is_printed = |key: &str| places.iter().any(|text| text.text.contains(key.trim_end()));
    match key {
        _ if found == first && !lacks_its_key(draw) => Some(draw.value.to_owned()),
        Some(key) if is_printed(key) => Some(found + &of_block(key)?),
        // A key of another algorithm was asked for.
        _ if found.lines().next() != first.lines().next() => None,
        _ => Some(found),
    }
}

/// For each other draw that the chart prints, by its value, the word that stands in its place today.
fn present_words<'a>(output: &'a Output, present: &[Vec<Json>]) -> BTreeMap<&'a str, String> {
    let draws: Vec<Draw> = output.tape.draws().filter(|draw| !is_pem(*draw)).collect();
    let mut texts: Vec<&Text> = output.texts.iter().filter(|text| !present[text.object].is_empty()).collect();
    texts.sort_by_key(|text| (!output.is_secret(text), text.text.len()));
    let mut words = BTreeMap::new();
    for text in texts {
        let mut printed = Vec::new();
        for draw in draws.iter().copied() {
            let Some(first) = find(draw, &text.text) else { continue };
            let occurrences = text.text.match_indices(&text.text[first]);
            printed.extend(occurrences.map(|(start, found)| (start..start + found.len(), draw)));
        }
        printed.sort_by_key(|(span, _)| span.start);
        printed.dedup_by(|later, earlier| later.0.start < earlier.0.end);
        let spans: Vec<_> = printed.iter().map(|(span, _)| span.clone()).collect();
        for earlier in forms_at(text, present).filter(|_| !spans.is_empty()) {
            for ((span, draw), found) in printed.iter().zip(counterparts(&text.text, &spans, &earlier)) {
                let Some(found) = found.filter(|found| found.bytes().all(|byte| may_be_drawn(*draw, byte))) else {
                    continue;
                };
                words
                    .entry(draw.value)
                    .or_insert_with(|| if found == &text.text[span.clone()] { draw.value } else { found }.to_owned());
            }
        }
    }
    words
}

/// A value that anybody else has written must not break out of the YAML that the template puts it in.
fn may_be_drawn(draw: Draw, byte: u8) -> bool {
    match draw.function {
        "randAscii" | "shuffle" => matches!(byte, b' '..=b'~'),
        "now" | "randInt" => byte.is_ascii_digit(),
        _ => byte.is_ascii_graphic() && !br#""'`\{}[],:"#.contains(&byte),
    }
}

pub(super) fn reissued_in_hooks(output: &Output, present: &[Vec<Json>]) -> Keys {
    let draws = output.tape.in_order();
    let is_reissued = |text: &&Text| {
        output.objects[text.object].is_hook
            && draws.iter().any(|draw| is_certificate(*draw) && find(*draw, &text.text).is_some())
            && forms_at(text, present).next().is_some_and(|earlier| earlier != text.text)
    };
    output.secrets().filter(is_reissued).filter_map(|text| output.key_of(text)).collect()
}
