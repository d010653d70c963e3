//! Changing the case of letters, and the way words are joined.

use super::{Context, Function, Outcome, function};
use crate::Args;
use crate::Param::Text;
use crate::go::unicode::{self, is_space, to_lower, to_title, to_upper};
use crate::go::utf8;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["upper"], &[Text], |cx, args| map(cx, args, |_, character| to_upper(character))),
    function(&["lower"], &[Text], |cx, args| map(cx, args, |_, character| to_lower(character))),
    function(&["title"], &[Text], |cx, args| map(cx, args, title)),
    function(&["untitle"], &[Text], |cx, args| {
        map(cx, args, |previous, character| if is_space(previous) { to_lower(character) } else { character })
    }),
    function(&["swapcase"], &[Text], |cx, args| map(cx, args, swap)),
    function(&["camelcase"], &[Text], pascal_case),
    function(&["snakecase"], &[Text], |cx, args| joined_lower_case(cx, args, '_')),
    function(&["kebabcase"], &[Text], |cx, args| joined_lower_case(cx, args, '-')),
];

/// Changes each character, given the one before it. A space comes before the first.
fn map(cx: &mut Context, args: Args, change: impl Fn(char, char) -> char) -> Outcome {
    let text = args.text(0);
    cx.budget.spend(text.len() / if text.is_ascii() { 4 } else { 1 })?;
    let mut previous = ' ';
    Ok(utf8::chars(text)
        .map(|character| change(std::mem::replace(&mut previous, character), character))
        .collect::<String>()
        .into())
}

fn title(previous: char, character: char) -> char {
    let starts_word =
        if previous.is_ascii() { !previous.is_ascii_alphanumeric() && previous != '_' } else { is_space(previous) };
    if starts_word { to_title(character) } else { character }
}

fn swap(previous: char, character: char) -> char {
    match character {
        _ if unicode::is_upper(character) || unicode::is_title(character) => to_lower(character),
        _ if !unicode::is_lower(character) => character,
        _ if is_space(previous) => to_title(character),
        _ => to_upper(character),
    }
}

fn is_connector(character: char) -> bool {
    matches!(character, '-' | '_') || is_space(character)
}

/// Drops the last connector before each word but the first, and starts the word with a capital.
fn pascal_case(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(args.text(0).len())?;
    let mut out = String::new();
    let (mut has_word, mut starts_word, mut is_in_capitals) = (false, true, false);
    for character in utf8::chars(args.text(0)) {
        if is_connector(character) {
            (starts_word, is_in_capitals) = (true, false);
            out.push(character);
        } else if std::mem::take(&mut starts_word) {
            if std::mem::replace(&mut has_word, true) {
                out.pop();
            }
            is_in_capitals = unicode::is_upper(character);
            out.push(to_upper(character));
        } else {
            is_in_capitals &= unicode::is_upper(character);
            out.push(if is_in_capitals { to_lower(character) } else { character });
        }
    }
    // Sprig repeats the last character of a text that has only connectors.
    if let Some(last) = out.chars().next_back().filter(|_| !has_word) {
        out.push(last);
    }
    Ok(out.into())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Connector,
    Punctuation,
    Capitalized,
    Letters,
    Number,
    Other,
}

/// Letters other than Chinese ideographs.
fn is_alphabetic(character: char) -> bool {
    unicode::is_letter(character)
        && !matches!(character, '\u{3400}'..='\u{4D85}' | '\u{4E00}'..='\u{9FCC}' | '\u{20000}'..='\u{2B81D}')
}

fn kind_of(character: char) -> Kind {
    match character {
        _ if is_connector(character) => Kind::Connector,
        _ if unicode::is_punctuation(character) => Kind::Punctuation,
        _ if unicode::is_upper(character) => Kind::Capitalized,
        _ if is_alphabetic(character) => Kind::Letters,
        _ if unicode::is_number(character) => Kind::Number,
        _ => Kind::Other,
    }
}

/// Cuts text into runs of one kind. In `HTTPServer`, the last capital goes with the letters after it.
fn words(mut text: &str) -> impl Iterator<Item = (Kind, &str)> {
    std::iter::from_fn(move || {
        let kind = kind_of(text.chars().next()?);
        let run = |from: usize, belongs: &dyn Fn(char) -> bool| {
            text[from..].find(|next| !belongs(next)).map_or(text.len(), |at| from + at)
        };
        let mut end = run(0, &|next| {
            if kind == Kind::Punctuation { unicode::is_punctuation(next) } else { kind_of(next) == kind }
        });
        if kind == Kind::Capitalized && text[end..].starts_with(is_alphabetic) {
            end = match text.floor_char_boundary(end - 1) {
                0 => run(end, &|next| kind_of(next) == Kind::Letters),
                last_capital => last_capital,
            };
        }
        let (word, rest) = text.split_at(end);
        text = rest;
        Some((kind, word))
    })
}

fn joined_lower_case(cx: &mut Context, args: Args, connector: char) -> Outcome {
    cx.budget.spend(2 * args.text(0).len())?;
    let text = args.str(0).to_string_lossy();
    let mut words = words(&text).peekable();
    let mut out = String::new();
    let mut previous = Kind::Connector;
    // A number that starts a word, as in `2xx`, keeps the letters and digits that follow it.
    let mut is_in_number_word = false;
    while let Some((kind, word)) = words.next() {
        let precedes_letters = words.peek().is_some_and(|(next, _)| *next == Kind::Letters);
        let follows_break = matches!(previous, Kind::Connector | Kind::Punctuation);
        let is_attached = match kind {
            Kind::Connector | Kind::Punctuation => true,
            Kind::Letters | Kind::Number if is_in_number_word => true,
            Kind::Number => follows_break || !precedes_letters,
            _ => follows_break,
        };
        is_in_number_word = kind == Kind::Number || (is_in_number_word && kind == Kind::Letters);
        if !is_attached {
            out.push(connector);
        }
        out.extend(word.chars().map(|character| match kind {
            Kind::Connector => connector,
            Kind::Capitalized => to_lower(character),
            _ => character,
        }));
        previous = kind;
    }
    Ok(out.into())
}
