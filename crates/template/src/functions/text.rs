//! Cutting, joining and quoting strings. Lengths and positions count bytes.

use super::list::to_strings;
use super::{Context, Function, Outcome, function, words};
use crate::Param::{Any, Text};
use crate::budget::check_text;
use crate::go::{fmt, strconv, unicode, utf8};
use crate::{Args, Budget, Fault, Limit, List, Map, Param, Str, Value, types};

const INT: Param = Param::INT;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["hello"], &[], |_, _| Ok("Hello!".into())),
    function(&["toString"], &[Any], |cx, args| Ok(fmt::to_text(&mut cx.budget, args.value(0))?.into())),
    function(&["indent"], &[INT, Text], |cx, args| indent(&mut cx.budget, b"", args)),
    function(&["nindent"], &[INT, Text], |cx, args| indent(&mut cx.budget, b"\n", args)),
    function(&["quote"], &[], |cx, args| {
        spaced(&mut cx.budget, args, |budget, out, value| {
            let text = fmt::to_text(budget, value)?;
            strconv::quote_within(budget, out, &text, false)
        })
    })
    .variadic(Any),
    function(&["squote"], &[], |cx, args| {
        spaced(&mut cx.budget, args, |budget, out, value| {
            out.push(b'\'');
            fmt::print(budget, out, value).map(|()| out.push(b'\''))
        })
    })
    .variadic(Any),
    function(&["cat"], &[], |cx, args| spaced(&mut cx.budget, args, fmt::print)).variadic(Any),
    function(&["trim"], &[Text], |cx, args| trim(cx, args.str(0), unicode::is_space)),
    function(&["trimAll", "trimall"], &[Text, Text], trim_all),
    function(&["trimPrefix"], &[Text, Text], |cx, args| part(cx, args.str(1), args.text(1).strip_prefix(args.text(0)))),
    function(&["trimSuffix"], &[Text, Text], |cx, args| part(cx, args.str(1), args.text(1).strip_suffix(args.text(0)))),
    function(&["trunc"], &[INT, Text], truncate),
    function(&["substr"], &[INT, INT, Text], substring),
    function(&["contains"], &[Text, Text], |cx, args| {
        cx.budget.copy(4 * args.text(1).len())?;
        Ok(memchr::memmem::find(args.text(1), args.text(0)).is_some().into())
    }),
    function(&["hasPrefix"], &[Text, Text], |cx, args| {
        cx.budget.copy(args.text(0).len())?;
        Ok(args.text(1).starts_with(args.text(0)).into())
    }),
    function(&["hasSuffix"], &[Text, Text], |cx, args| {
        cx.budget.copy(args.text(0).len())?;
        Ok(args.text(1).ends_with(args.text(0)).into())
    }),
    function(&["repeat"], &[INT, Text], repeat),
    function(&["replace"], &[Text, Text, Text], replace),
    function(&["plural"], &[Text, Text, INT], |_, args| Ok(args.value(if args.int(2) == 1 { 0 } else { 1 }).clone())),
    function(&["join"], &[Text, Any], join),
    function(&["splitList"], &[Text, Text], |cx, args| {
        Ok(List::typed(&types::STRING_LIST, split(&mut cx.budget, args.text(0), args.text(1), -1)?).into())
    }),
    function(&["split"], &[Text, Text], |cx, args| split_to_map(&mut cx.budget, args.text(0), args.text(1), -1)),
    function(&["splitn"], &[Text, INT, Text], |cx, args| {
        split_to_map(&mut cx.budget, args.text(0), args.text(2), args.int(1))
    }),
    function(&["nospace"], &[Text], words::without_spaces),
    function(&["initials"], &[Text], words::initials),
    function(&["abbrev"], &[INT, Text], |cx, args| words::abbreviate(&mut cx.budget, args.str(1), 0, args.int(0))),
    function(&["abbrevboth"], &[INT, INT, Text], |cx, args| {
        words::abbreviate(&mut cx.budget, args.str(2), args.int(0), args.int(1))
    }),
    function(&["wrap"], &[INT, Text], |cx, args| words::wrap(&mut cx.budget, args.text(1), args.int(0), b"", false)),
    function(&["wrapWith"], &[INT, Text, Text], |cx, args| {
        words::wrap(&mut cx.budget, args.text(2), args.int(0), args.text(1), true)
    }),
];

fn count_argument(count: i64) -> Result<usize, Fault> {
    count.try_into().map_err(|_| Fault::invalid("strings: negative Repeat count"))
}

fn indent(budget: &mut Budget, prefix: &[u8], args: Args) -> Outcome {
    let (width, text) = (count_argument(args.int(0))?, args.text(1));
    let lines = memchr::memchr_iter(b'\n', text).count() + 1;
    let length = lines.saturating_mul(width).saturating_add(prefix.len() + text.len());
    budget.reserve_text(length)?;
    budget.spend(lines / 2)?;
    let mut out = vec![b' '; length];
    out[..prefix.len()].copy_from_slice(prefix);
    let (mut read, mut written) = (0, prefix.len());
    for end in memchr::memchr_iter(b'\n', text).map(|at| at + 1).chain([text.len()]) {
        written += width;
        out[written..][..end - read].copy_from_slice(&text[read..end]);
        (read, written) = (end, written + end - read);
    }
    Ok(out.into())
}

/// Writes the arguments that are not nil, with spaces between them.
fn spaced(
    budget: &mut Budget,
    args: Args,
    write: fn(&mut Budget, &mut Vec<u8>, &Value) -> Result<(), Limit>,
) -> Outcome {
    let mut out = Vec::with_capacity(64);
    for value in args.all().iter().filter(|value| !value.is_nil()) {
        write(budget, &mut out, value)?;
        out.push(b' ');
    }
    out.pop();
    Ok(out.into())
}

/// A slice of `whole`, or all of it.
fn part(cx: &mut Context, whole: &Str, part: Option<&[u8]>) -> Outcome {
    cx.budget.copy(whole.len())?;
    Ok(whole.part(part.unwrap_or(whole)).into())
}

fn trim(cx: &mut Context, text: &Str, is_cut: impl Fn(char) -> bool) -> Outcome {
    let trimmed = utf8::trim(text, is_cut);
    cx.budget.scan(text.len() - trimmed.len())?;
    part(cx, text, Some(trimmed))
}

fn trim_all(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(args.text(0).len())?;
    let cut: foldhash::HashSet<char> = utf8::chars(args.text(0)).collect();
    trim(cx, args.str(1), |character| cut.contains(&character))
}

fn truncate(cx: &mut Context, args: Args) -> Outcome {
    let (count, text) = (args.int(0), args.str(1));
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    part(cx, text, Some(if count < 0 { &text[text.len() - kept..] } else { &text[..kept] }))
}

fn substring(cx: &mut Context, args: Args) -> Outcome {
    let text = args.str(2);
    let slice = match (usize::try_from(args.int(0)), usize::try_from(args.int(1))) {
        (Ok(start), end) => text.get(start..end.unwrap_or(usize::MAX).min(text.len())),
        (Err(_), end) => end.ok().and_then(|end| text.get(..end)),
    };
    part(cx, text, Some(slice.ok_or_else(|| Fault::invalid("slice bounds out of range"))?))
}

fn repeat(cx: &mut Context, args: Args) -> Outcome {
    let (count, text) = (count_argument(args.int(0))?, args.text(1));
    cx.budget.reserve_text(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count).into())
}

fn replace(cx: &mut Context, args: Args) -> Outcome {
    let (old, new, text) = (args.text(0), args.text(1), args.text(2));
    cx.budget.copy(4 * (text.len() + old.len()))?;
    let mut out = Vec::with_capacity(text.len());
    let mut from = 0;
    let mut replace_at = |at: usize| {
        cx.budget.spend(1)?;
        cx.budget.copy(new.len())?;
        out.extend_from_slice(&text[from..at]);
        out.extend_from_slice(new);
        from = at + old.len();
        check_text(out.len())
    };
    match old {
        [] => boundaries(text).try_for_each(&mut replace_at)?,
        [byte] => memchr::memchr_iter(*byte, text).try_for_each(&mut replace_at)?,
        _ => memchr::memmem::find_iter(text, old).try_for_each(&mut replace_at)?,
    }
    out.extend_from_slice(&text[from..]);
    Ok(out.into())
}

/// The offset of each character, and of the end.
fn boundaries(text: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), |at| (*at < text.len()).then(|| at + utf8::decode(&text[*at..]).1))
}

fn join(cx: &mut Context, args: Args) -> Outcome {
    let (separator, items) = (args.text(0), to_strings(&mut cx.budget, args.value(1))?);
    let texts: Vec<&[u8]> = items.iter().filter_map(Value::as_str).map(Str::as_bytes).collect();
    cx.budget.spend(texts.len() / 2)?;
    cx.budget.reserve_text(
        texts.iter().map(|text| text.len() + separator.len()).sum::<usize>().saturating_sub(separator.len()),
    )?;
    Ok(texts.join(separator).into())
}

/// At most `most` parts, if that is not negative. An empty separator parts the characters.
fn split(budget: &mut Budget, separator: &[u8], text: &[u8], most: i64) -> Result<Vec<Value>, Limit> {
    budget.copy(4 * (text.len() + separator.len()))?;
    let mut parts = Vec::new();
    if most == 0 || (text.is_empty() && separator.is_empty()) {
        return Ok(parts);
    }
    let mut from = 0;
    let mut cut_at = |at: usize| {
        budget.spend(2)?;
        parts.push(text[from..at].into());
        from = at + separator.len();
        budget.check_memory(size_of_val(parts.as_slice()))
    };
    let cuts = usize::try_from(most).unwrap_or(usize::MAX) - 1;
    match separator {
        [] => boundaries(text).filter(|at| (1..text.len()).contains(at)).take(cuts).try_for_each(&mut cut_at)?,
        _ => memchr::memmem::find_iter(text, separator).take(cuts).try_for_each(&mut cut_at)?,
    }
    cut_at(text.len())?;
    Ok(parts)
}

fn split_to_map(budget: &mut Budget, separator: &[u8], text: &[u8], most: i64) -> Outcome {
    let parts = split(budget, separator, text, most)?;
    budget.reserve_items(3 * parts.len())?;
    budget.spend(8 * parts.len())?;
    let map: Map = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part)).collect();
    Ok(map.with_type(&types::STRING_MAP).into())
}
