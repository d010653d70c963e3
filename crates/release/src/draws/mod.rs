//! Makes what a chart drew for a Secret outlast the revision, while its other draws are made anew.
//!
//! A tape alone cannot do that: Helm's records have none, ours can be lost, and a new chart may draw in another order.
//! So the chart is rendered, each draw is looked for in the output, and the value that stands at the same place today
//! becomes that draw's result in the next render. Whatever the chart derives from it then agrees.

mod align;
mod checksums;
mod keep;
mod recover;
mod substitution;
#[cfg(test)]
mod tests;
mod texts;

use opwright_chart::{Draw, Rendered, Tape, renewal_time};
use opwright_manifest::{ObjectId, Secrets};

pub(crate) use keep::{Keeper, Kept};
pub(crate) use substitution::Substitution;
use texts::{Text, pem_blocks, texts_of};

use crate::Error;
use opwright_apply::Desired;
use opwright_manifest::Write;

/// A shorter draw could stand within other text by chance.
const SHORTEST_WITHIN_TEXT: usize = 6;

use opwright_apply::Keys;

/// All that it takes to repeat a render.
#[derive(Clone, Default)]
pub(crate) struct Draws {
    pub tape: Tape,
    pub substitutions: Vec<Substitution>,
}

/// Runs the chart, and reads its objects and hooks with their handling settled.
pub(crate) trait Source {
    fn render(&mut self, tape: &mut Tape) -> Result<Rendered, Error>;

    fn objects(&self, rendered: &Rendered) -> Vec<Desired>;

    /// The object as it is in the cluster, if it is the release's to manage.
    fn live(&mut self, object: &Desired) -> Result<Option<serde_json::Value>, Error>;
}

/// A render, taken apart.
struct Output {
    rendered: Rendered,
    tape: Tape,
    objects: Vec<Desired>,
    texts: Vec<Text>,
}

impl Output {
    fn render(source: &mut impl Source, mut tape: Tape) -> Result<Self, Error> {
        let rendered = match source.render(&mut tape) {
            // Charts seldom store an authority's key. When one without it has to sign, it must make way for a new one.
            Err(Error::Render(_)) if tape.draws().any(lacks_its_key) => {
                tape.retain(|draw| !lacks_its_key(draw));
                source.render(&mut tape)?
            }
            rendered => rendered?,
        };
        let objects = if tape.is_empty() { Vec::new() } else { source.objects(&rendered) };
        Ok(Self { texts: texts_of(objects.iter().map(|object| &object.json)), rendered, tape, objects })
    }

    fn is_secret(&self, text: &Text) -> bool {
        is_secret(&self.objects[text.object], text)
    }

    fn secrets(&self) -> impl Iterator<Item = &Text> {
        self.texts.iter().filter(|text| self.is_secret(text))
    }

    fn key_of(&self, text: &Text) -> Option<(ObjectId, String)> {
        Some((self.objects[text.object].entry.id.clone(), text.key()?.to_owned()))
    }
}

impl Draws {
    /// Repeats the render as far as the draws go, and then holds those of the new one.
    pub fn replay(&mut self, source: &mut impl Source) -> Result<Rendered, Error> {
        let output = Output::render(source, self.tape.clone())?;
        let rendered = substitution::substitute(&output, &mut self.substitutions);
        self.tape = output.tape;
        Ok(rendered)
    }
}

/// The data of a Secret, and that of a ConfigMap whose keys are generated once.
fn is_secret(object: &Desired, text: &Text) -> bool {
    let id = &object.entry.id;
    text.key().is_some() && (id.is("", "Secret") || (id.is("", "ConfigMap") && object.handling.keeps_draws()))
}

/// Whether the live value stays whatever the chart renders, so that a certificate there cannot be reissued.
fn is_written_once(object: &Desired, text: &Text) -> bool {
    let is_named = |key: &str| object.handling.generate_once.iter().any(|name| name == key || name == "*");
    object.handling.write == Write::Once || text.key().is_some_and(is_named)
}

pub(crate) fn is_certificate(draw: Draw) -> bool {
    matches!(draw.function, "genCA" | "genCert")
}

fn is_pem(draw: Draw) -> bool {
    is_certificate(draw) || draw.function == "genPrivateKey"
}

fn lacks_its_key(draw: Draw) -> bool {
    is_certificate(draw) && pem_blocks(draw.value).count() < 2
}

/// Where the draw stands in the text as it is or in another case, as a range of bytes.
fn find(draw: Draw, text: &str) -> Option<std::ops::Range<usize>> {
    if is_pem(draw) {
        let found = |block: &str| text.find(block.trim_end()).map(|start| start..start + block.trim_end().len());
        return pem_blocks(draw.value).find_map(found);
    }
    if draw.value.len() < SHORTEST_WITHIN_TEXT {
        return (text == draw.value && !text.is_empty()).then_some(0..text.len());
    }
    let forms = [draw.value.to_owned(), draw.value.to_ascii_lowercase(), draw.value.to_ascii_uppercase()];
    forms.iter().find_map(|form| text.find(form)).map(|start| start..start + draw.value.len())
}

/// When the first of the drawn certificates in these objects' Secrets is due to be reissued, as Unix time. Where the
/// tape is not the one that they were made with, any certificate there may be a drawn one.
pub(crate) fn next_renewal(objects: &[&Desired], tape: &Tape, is_their_tape: bool) -> Option<i64> {
    let texts = texts_of(objects.iter().map(|object| &object.json));
    let is_reissued = |text: &&Text| {
        let object = objects[text.object];
        is_secret(object, text) && !is_written_once(object, text)
    };
    let is_drawn = |block: &&str| {
        tape.draws().any(|draw| is_certificate(draw) && (!is_their_tape || draw.value.starts_with(block.trim_end())))
    };
    texts
        .iter()
        .filter(is_reissued)
        .flat_map(|text| pem_blocks(&text.text))
        .filter(is_drawn)
        .filter_map(renewal_time)
        .min()
}

/// The keys of these objects' Secrets in which a draw stands as it is.
pub(crate) fn keys_with_draws(objects: &[Desired], tape: &Tape) -> Keys {
    let texts = texts_of(objects.iter().map(|object| &object.json));
    let has_draw = |text: &&Text| {
        is_secret(&objects[text.object], text) && tape.draws().any(|draw| find(draw, &text.text).is_some())
    };
    texts
        .iter()
        .filter(has_draw)
        .filter_map(|text| Some((objects[text.object].entry.id.clone(), text.key()?.to_owned())))
        .collect()
}

/// Adds the draws that stand in the notes or within a Secret's value, where they are likely to be passwords.
pub(crate) fn add_secret_draws(secrets: &mut Secrets, tape: &Tape, objects: &[serde_json::Value], notes: &str) {
    if tape.is_empty() {
        return;
    }
    let texts = texts_of(objects.iter().filter(|object| object["kind"] == "Secret"));
    let data = texts.iter().filter(|text| !text.pointer.starts_with("/metadata/"));
    let texts: Vec<&str> = data.map(|text| text.text.as_str()).collect();
    for draw in tape.draws().filter(|draw| draw.function != "now") {
        for text in texts.iter().copied().chain([notes]) {
            match find(draw, text) {
                Some(_) if is_pem(draw) => pem_blocks(draw.value).for_each(|block| secrets.add(block)),
                Some(span) => secrets.add(&text[span]),
                None => {}
            }
        }
    }
}
