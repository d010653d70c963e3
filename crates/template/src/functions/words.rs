//! Shortening and wrapping text. Sprig does these byte by byte, which shows on text that is not ASCII.

use super::{Context, Outcome};
use crate::budget::check_text;
use crate::{Args, Budget, Str};

const ELLIPSIS: &[u8] = b"...";

fn is_space_byte(byte: &u8) -> bool {
    char::from(*byte).is_whitespace()
}

/// Each byte as the character with that number.
fn widen<'a>(bytes: impl Iterator<Item = &'a u8>) -> Outcome {
    Ok(bytes.copied().map(char::from).collect::<String>().into())
}

pub(super) fn without_spaces(cx: &mut Context, args: Args) -> Outcome {
    let text = args.text(0);
    cx.budget.scan(text.len())?;
    if text.iter().any(is_space_byte) {
        widen(text.iter().filter(|byte| !is_space_byte(byte)))
    } else {
        Ok(args.value(0).clone())
    }
}

pub(super) fn initials(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.scan(args.text(0).len())?;
    widen(args.text(0).split(is_space_byte).filter_map(<[u8]>::first))
}

/// At most `width` bytes from about `offset`, with `...` where text was cut.
pub(super) fn abbreviate(budget: &mut Budget, text: &Str, offset: i64, width: i64) -> Outcome {
    budget.copy(text.len())?;
    let least_width = if offset > 0 { 7 } else { 4 };
    let Some(width) = usize::try_from(width).ok().filter(|width| (least_width..text.len()).contains(width)) else {
        return Ok(text.clone().into());
    };
    let room = width - ELLIPSIS.len();
    let offset = usize::try_from(offset).unwrap_or(0).min(text.len() - room);
    let rest = &text[offset..];
    let parts: [&[u8]; 3] = match offset {
        ..=4 => [b"", &text[..room], ELLIPSIS],
        _ if rest.len() > room => [ELLIPSIS, &rest[..room - ELLIPSIS.len()], ELLIPSIS],
        _ => [ELLIPSIS, rest, b""],
    };
    Ok(parts.concat().into())
}

pub(super) fn wrap(budget: &mut Budget, mut text: &[u8], width: i64, line_break: &[u8], cuts_words: bool) -> Outcome {
    budget.scan(2 * text.len())?;
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let line_break = if line_break.is_empty() { b"\n" } else { line_break };
    let mut out = Vec::with_capacity(text.len());
    while text.len() > width {
        if let Some(rest) = text.strip_prefix(b" ") {
            text = rest;
            continue;
        }
        let (line_end, next_line) = match text[..=width].iter().rposition(|byte| *byte == b' ') {
            Some(space) => (space, space + 1),
            None if cuts_words => (width, width),
            None => match memchr::memchr(b' ', text) {
                Some(space) => (space, space + 1),
                None => break,
            },
        };
        budget.copy(line_break.len())?;
        out.extend_from_slice(&text[..line_end]);
        out.extend_from_slice(line_break);
        check_text(out.len())?;
        text = &text[next_line..];
    }
    out.extend_from_slice(text);
    Ok(out.into())
}
