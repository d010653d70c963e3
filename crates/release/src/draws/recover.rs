//! Finds, for a draw that the chart prints as it is, the value that stands in its place today.

use std::collections::{BTreeMap, BTreeSet};

use opwright_chart::{Choice, Draw, renewal_time};
use serde_json::Value as Json;

use super::keep::{choosing, positions};
use super::texts::{Text, counterpart, counterpart_block, is_word_byte, pem_blocks, texts_of};
use super::{Keeper, Keys, Output, Source, find, is_certificate, is_pem, is_secret, is_written_once, lacks_its_key};
use crate::Error;
use crate::keys::drop_outdated_keys;
use crate::plan::Planned;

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
        let is_dropped = |old: &&Planned| output.objects.iter().all(|object| object.entry.id != old.entry.id);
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
                // It may only have been renamed.
                let alike = self.stored.iter().filter(is_dropped).filter(|old| old.entry.id.kind == id.kind);
                let alike = alike.filter(|old| old.source == object.source || !self.is_their_tape);
                forms[position] = alike.map(|old| old.json.clone()).collect();
            }
            forms[position].iter_mut().for_each(|form| drop_outdated_keys(&object.json, form));
        }
        Ok(forms)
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
        let mut values: Vec<Option<String>> = Vec::new();
        let mut choices = BTreeMap::new();
        for (position, draw) in draws.iter().copied().enumerate() {
            let mut places: Vec<&Text> = output.texts.iter().filter(|text| find(draw, &text.text).is_some()).collect();
            places.sort_by_key(|text| (!output.is_secret(text), text.text.len()));
            let is_in_secret = places.first().is_some_and(|text| output.is_secret(text));
            let is_sought = is_in_secret || is_certificate(draw) || !self.redraws;
            let value = is_sought.then(|| present_value(draw, &places, present)).flatten();
            let is_fixed = places.iter().any(|text| is_written_once(&output.objects[text.object], text));
            let is_due = |value: &str| !is_fixed && renewal_time(value).is_some_and(|time| time <= self.now);
            let is_replayed = self.earlier.tape.draws().any(|earlier| earlier.value == draw.value);
            // A draw that has slipped a place must not turn a public value into a password.
            let has_slipped = is_in_secret && !is_pem(draw) && self.is_their_tape && !was_secret(draw);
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
        let is_taken = |draw: Draw| values.iter().flatten().any(|value| value == draw.value);
        let displaced = positions(&draws, is_taken).into_iter().filter(|position| values[*position].is_none());
        choices.extend(displaced.map(|position| (position, Choice::Fresh)));
        if choices.is_empty() {
            return Ok(output);
        }
        match Output::render(source, choosing(&output.tape, choices.clone())) {
            // An authority that was found without its key cannot sign a new certificate.
            Err(Error::Render(_)) => {
                let is_keyless = |position: usize| {
                    let value = values[position].as_deref().unwrap_or_default();
                    draws[position].function == "genCA" && pem_blocks(value).count() == 1
                };
                choices.retain(|position, _| !is_keyless(*position));
                Output::render(source, choosing(&output.tape, choices))
            }
            recovered => recovered,
        }
    }
}

pub(super) fn forms_at<'a>(text: &'a Text, present: &'a [Vec<Json>]) -> impl Iterator<Item = String> + 'a {
    present.get(text.object).into_iter().flatten().filter_map(|object| text.within(object))
}

/// The result that would make the draw print what stands at these places today.
fn present_value(draw: Draw, places: &[&Text], present: &[Vec<Json>]) -> Option<String> {
    let pairs = || places.iter().flat_map(|text| forms_at(text, present).map(|earlier| (&text.text, earlier)));
    if is_pem(draw) {
        let of_block = |block| pairs().find_map(|(rendered, earlier)| counterpart_block(rendered, block, &earlier));
        let mut blocks = pem_blocks(draw.value);
        let (first, key) = (blocks.next()?, blocks.next());
        let found = of_block(first)?;
        let is_printed = |key: &str| places.iter().any(|text| text.text.contains(key.trim_end()));
        return match key {
            _ if found == first && !lacks_its_key(draw) => Some(draw.value.to_owned()),
            Some(key) if is_printed(key) => Some(found + &of_block(key)?),
            // A key of another algorithm was asked for.
            _ if found.lines().next() != first.lines().next() => None,
            _ => Some(found),
        };
    }
    // A value that anybody else has written could otherwise break out of the YAML that the template puts it in.
    let may_be = |byte: u8| match draw.function {
        "randAscii" | "shuffle" => matches!(byte, b' '..=b'~'),
        "now" | "randInt" => byte.is_ascii_digit(),
        "bcrypt" => is_word_byte(byte) || byte == b'$',
        _ => is_word_byte(byte),
    };
    pairs().find_map(|(rendered, earlier)| {
        if find(draw, &earlier).is_some() {
            return Some(draw.value.to_owned());
        }
        let found = counterpart(rendered, find(draw, rendered)?, &earlier)?;
        found.bytes().all(may_be).then(|| found.to_owned())
    })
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
