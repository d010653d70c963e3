//! The texts in rendered objects, and the words and PEM blocks in them. No I/O.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as Json;

/// A Secret's data is in base64, and some charts encode a value once more.
const MOST_ENCODINGS: usize = 2;
/// Random words with no more than this between them, such as the parts of a time, count as one.
const LONGEST_GAP: usize = 3;

/// A string in an object, or what it decodes to.
pub(super) struct Text {
    /// The position of its object among those of the render.
    pub object: usize,
    pub pointer: String,
    /// How many times the string was decoded from base64.
    pub encodings: usize,
    pub text: String,
}

impl Text {
    /// The key, for an entry of a Secret's or ConfigMap's data.
    pub fn key(&self) -> Option<&str> {
        self.pointer.strip_prefix("/data/").or_else(|| self.pointer.strip_prefix("/binaryData/"))
    }

    /// The text at the same place in another form of the object.
    pub fn within(&self, object: &Json) -> Option<String> {
        let string = object.pointer(&self.pointer)?.as_str()?;
        (0..self.encodings).try_fold(string.to_owned(), |text, _| decoded(&text))
    }
}

pub(super) fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok().filter(|plain| !plain.is_empty())
}

pub(super) fn texts_of<'a>(objects: impl Iterator<Item = &'a Json>) -> Vec<Text> {
    fn visit(value: &Json, object: usize, pointer: &str, texts: &mut Vec<Text>) {
        match value {
            Json::String(string) => {
                let forms = std::iter::successors(Some(string.clone()), |text| decoded(text));
                let text = |(encodings, text)| Text { object, pointer: pointer.to_owned(), encodings, text };
                texts.extend(forms.take(MOST_ENCODINGS + 1).enumerate().map(text));
            }
            Json::Array(members) => {
                for (index, member) in members.iter().enumerate() {
                    visit(member, object, &format!("{pointer}/{index}"), texts);
                }
            }
            Json::Object(fields) => {
                for (key, field) in fields {
                    visit(field, object, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), texts);
                }
            }
            _ => {}
        }
    }
    let mut texts = Vec::new();
    objects.enumerate().for_each(|(position, object)| visit(object, position, "", &mut texts));
    texts
}

/// Whether the byte can be part of a random word. YAML gives none of them a meaning within a word.
pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte)
}

/// The parts of `text` that are random, as `variant` shows them to be.
pub(super) fn random_spans(text: &str, variant: &str) -> Vec<Range<usize>> {
    let (ours, theirs) = (words(text), words(variant));
    let differs = |(our, their): &(&Range<usize>, &Range<usize>)| text[(*our).clone()] != variant[(*their).clone()];
    if ours.len() != theirs.len() {
        let first = ours.iter().zip(&theirs).find(differs);
        let last = ours.iter().rev().zip(theirs.iter().rev()).find(differs);
        let span = first.zip(last).map(|((first, _), (last, _))| first.start..last.end);
        return span.into_iter().filter(|span| !span.is_empty()).collect();
    }
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (word, _) in ours.iter().zip(&theirs).filter(differs) {
        match spans.last_mut().filter(|last| word.start - last.end <= LONGEST_GAP) {
            Some(last) => last.end = word.end,
            None => spans.push(word.clone()),
        }
    }
    spans
}

/// An equals sign ends a word, as in `password=…`, unless it is the padding of base64.
fn words(text: &str) -> Vec<Range<usize>> {
    let is_same_word = |left: &u8, right: &u8| {
        is_word_byte(*left) == is_word_byte(*right) && (*left != b'=' || *right == b'=' || !is_word_byte(*right))
    };
    let mut end = 0;
    let runs = text.as_bytes().chunk_by(is_same_word).map(|run| {
        end += run.len();
        end - run.len()..end
    });
    runs.filter(|run| is_word_byte(text.as_bytes()[run.start])).collect()
}

/// The PEM blocks of a text, each with its last line break if it has one.
pub(super) fn pem_blocks(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("-----BEGIN ").filter_map(|(start, _)| {
        let block = &text[start..];
        let footer = block.find("-----END ")?;
        Some(&block[..block[footer..].find('\n').map_or(block.len(), |length| footer + length + 1)])
    })
}

/// The block of `earlier` that has the kind and the place which `block` has in `rendered`. Keys are of one kind.
pub(super) fn counterpart_block(rendered: &str, block: &str, earlier: &str) -> Option<String> {
    let is_key = |block: &str| block.lines().next().is_some_and(|header| header.contains("PRIVATE KEY"));
    let is_alike = |other: &&str| is_key(other) == is_key(block);
    let position = pem_blocks(rendered).filter(is_alike).position(|other| other.trim_end() == block.trim_end())?;
    let found = pem_blocks(earlier).filter(is_alike).nth(position)?.trim_end();
    found.bytes().all(|byte| is_word_byte(byte) || b" \n".contains(&byte)).then(|| format!("{found}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_vary_are_random() {
        let text = "a=one1\nhost=same\nb=two2==";
        let spans = random_spans(text, "a=ONE1\nhost=same\nb=TWO2==");
        assert_eq!(spans.into_iter().map(|span| &text[span]).collect::<Vec<_>>(), ["one1", "two2=="]);
    }
}
