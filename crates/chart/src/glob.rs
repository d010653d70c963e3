//! The two kinds of file pattern that Helm uses.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

/// Braces within braces.
const MAX_NESTING: usize = 16;

/// A pattern for paths. Matching takes time in proportion to the pattern's length times the path's.
#[derive(Clone, Debug)]
pub struct Glob(Vec<Token>);

#[derive(Clone, Debug)]
enum Token {
    Literal(String),
    /// `?`
    One,
    /// `*`, or `**`, which crosses folders.
    Many {
        crosses_folders: bool,
    },
    Class {
        is_negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
    Either(Vec<Vec<Token>>),
}

type Input<'a> = Peekable<Chars<'a>>;

impl Glob {
    /// The syntax of `.helmignore` and `--show-only`: `*`, `?`, `[a-z]`, `[^a-z]` and `\`.
    pub fn shell(pattern: &str) -> Option<Self> {
        let (mut input, mut tokens) = (pattern.chars().peekable(), Vec::new());
        while let Some(character) = input.next() {
            match character {
                '*' => tokens.push(Token::Many { crosses_folders: false }),
                '?' => tokens.push(Token::One),
                '[' => tokens.push(shell_class(&mut input)?),
                '\\' => push_literal(&mut tokens, input.next()?),
                _ => push_literal(&mut tokens, character),
            }
        }
        Some(Self(tokens))
    }

    /// The syntax of `.Files.Glob`, which adds `**` and `{a,b}`, and negates a class with `!`.
    pub(crate) fn extended(pattern: &str) -> Option<Self> {
        extended_sequence(&mut pattern.chars().peekable(), 0).map(Self)
    }

    pub fn matches(&self, path: &str) -> bool {
        match self.0.as_slice() {
            [Token::Literal(whole)] => path == whole,
            // Helm lets the two ends overlap, so `a/**/b` matches `a/b`.
            [Token::Literal(start), Token::Many { crosses_folders: true }, Token::Literal(end)] => {
                path.starts_with(start) && path.ends_with(end)
            }
            [Token::Literal(start), ..] if !path.starts_with(start) => false,
            [.., Token::Literal(end)] if !path.ends_with(end) => false,
            tokens => advance(tokens, path, vec![0]).last() == Some(&path.len()),
        }
    }
}

fn push_literal(tokens: &mut Vec<Token>, character: char) {
    match tokens.last_mut() {
        Some(Token::Literal(text)) => text.push(character),
        _ => tokens.push(Token::Literal(character.into())),
    }
}

fn shell_class(input: &mut Input) -> Option<Token> {
    let member = |input: &mut Input| match input.next()? {
        '-' | ']' => None,
        '\\' => input.next(),
        character => Some(character),
    };
    let (is_negated, mut ranges) = (input.next_if_eq(&'^').is_some(), Vec::new());
    while ranges.is_empty() || input.next_if_eq(&']').is_none() {
        let low = member(input)?;
        ranges.push(low..=if input.next_if_eq(&'-').is_some() { member(input)? } else { low });
    }
    Some(Token::Class { is_negated, ranges })
}

fn extended_sequence(input: &mut Input, nesting: usize) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    while let Some(character) = input.next_if(|character| nesting == 0 || !matches!(character, ',' | '}')) {
        match character {
            '*' => tokens.push(Token::Many { crosses_folders: input.next_if_eq(&'*').is_some() }),
            '?' => tokens.push(Token::One),
            '[' => tokens.push(extended_class(input)?),
            '{' if nesting == MAX_NESTING => return None,
            '{' => {
                let mut choices = vec![extended_sequence(input, nesting + 1)?];
                while input.next() == Some(',') {
                    choices.push(extended_sequence(input, nesting + 1)?);
                }
                tokens.push(Token::Either(choices));
            }
            '\\' => input.next().into_iter().for_each(|escaped| push_literal(&mut tokens, escaped)),
            _ => push_literal(&mut tokens, character),
        }
    }
    Some(tokens)
}

/// Either one range or a list of characters, never a mix.
fn extended_class(input: &mut Input) -> Option<Token> {
    let (is_negated, mut ranges) = (input.next_if_eq(&'!').is_some(), Vec::new());
    if input.clone().nth(1) == Some('-') {
        let (low, high) = (input.next()?, input.nth(1)?);
        return (low <= high && input.next()? == ']').then(|| Token::Class { is_negated, ranges: vec![low..=high] });
    }
    loop {
        let member = match input.next()? {
            ']' => return (!ranges.is_empty()).then_some(Token::Class { is_negated, ranges }),
            '\\' => input.next()?,
            character => character,
        };
        ranges.push(member..=member);
    }
}

/// Where in `path` the tokens can end if they start at one of `offsets`. Both lists ascend.
fn advance(tokens: &[Token], path: &str, mut offsets: Vec<usize>) -> Vec<usize> {
    let one = |offsets: Vec<usize>, fits: &dyn Fn(char) -> bool| {
        let next = |at: usize| path[at..].chars().next().filter(|&next| fits(next)).map(|next| at + next.len_utf8());
        offsets.into_iter().filter_map(next).collect()
    };
    for token in tokens {
        offsets = match token {
            _ if offsets.is_empty() => break,
            Token::Literal(text) => {
                offsets.into_iter().filter(|&at| path[at..].starts_with(text)).map(|at| at + text.len()).collect()
            }
            Token::One => one(offsets, &|next| next != '/'),
            Token::Class { is_negated, ranges } => {
                one(offsets, &|next| ranges.iter().any(|range| range.contains(&next)) != *is_negated)
            }
            Token::Many { crosses_folders } => {
                let (mut starts, mut is_running) = (offsets.into_iter().peekable(), false);
                let reaches = |&(at, next): &(usize, char)| {
                    let is_reached = starts.next_if_eq(&at).is_some() || is_running;
                    is_running = is_reached && (*crosses_folders || next != '/');
                    is_reached
                };
                path.char_indices().chain([(path.len(), '/')]).filter(reaches).map(|(at, _)| at).collect()
            }
            Token::Either(choices) => {
                let mut ends: Vec<_> =
                    choices.iter().flat_map(|choice| advance(choice, path, offsets.clone())).collect();
                ends.sort_unstable();
                ends.dedup();
                ends
            }
        };
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_pattern_stays_within_a_folder() {
        for (pattern, path, expected) in [
            ("*.txt", "é.txt", true),
            ("*.txt", "d/a.txt", false),
            ("d/*/?", "d/e/f", true),
            ("[a-cx]*[^0-9]", "x1y", true),
            ("[a-cx]*[^0-9]", "x1", false),
            (r"\*{a,b}", "*{a,b}", true),
        ] {
            assert_eq!(Glob::shell(pattern).unwrap().matches(path), expected, "{pattern} on {path}");
        }
        assert!(["[", "[]", "[a-]", "a\\"].iter().all(|pattern| Glob::shell(pattern).is_none()));
    }

    #[test]
    fn an_extended_pattern_crosses_folders_and_offers_choices() {
        for (pattern, path, expected) in [
            ("f/**", "f/d/b", true),
            ("f/**/*.yaml", "f/a.yaml", false),
            ("f/**/a.yaml", "f/a.yaml", true),
            ("{f,g/{h,}}*.[!x]", "g/h1.c", true),
            ("*.{json,yaml}", "a.yml", false),
        ] {
            assert_eq!(Glob::extended(pattern).unwrap().matches(path), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!Glob::shell(&format!("{}b*", "*a".repeat(200))).unwrap().matches(&"a".repeat(500)));
    }
}
