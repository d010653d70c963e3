//! Regular expressions. Only `regexMatch` hides a bad pattern.

use super::{Context, Function, Outcome, function, unless_invalid};
use crate::Param::Text;
use crate::budget::check_text;
use crate::{Args, Fault, List, Param, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["regexMatch"], &[Text, Text], |cx, args| {
        Ok(unless_invalid(find(cx, args, 1))?.is_some_and(|found| !found.is_empty()).into())
    }),
    function(&["mustRegexMatch"], &[Text, Text], |cx, args| Ok((!find(cx, args, 1)?.is_empty()).into())),
    function(&["regexFind", "mustRegexFind"], &[Text, Text], |cx, args| {
        Ok(find(cx, args, 1)?.pop().unwrap_or_else(|| "".into()))
    }),
    function(&["regexFindAll", "mustRegexFindAll"], &[Text, Text, Param::INT], |cx, args| {
        let found = find(cx, args, most(args))?;
        Ok(if found.is_empty() { List::nil(&types::STRING_LIST) } else { List::typed(&types::STRING_LIST, found) }
            .into())
    }),
    function(&["regexReplaceAll", "mustRegexReplaceAll"], &[Text, Text, Text], |cx, args| replace(cx, args, true)),
    function(&["regexReplaceAllLiteral", "mustRegexReplaceAllLiteral"], &[Text, Text, Text], |cx, args| {
        replace(cx, args, false)
    }),
    function(&["regexSplit", "mustRegexSplit"], &[Text, Text, Param::INT], split),
    function(&["regexQuoteMeta"], &[Text], |cx, args| {
        cx.budget.scan(2 * args.text(0).len())?;
        let escaped = args
            .text(0)
            .iter()
            .flat_map(|byte| br"\.+*?()|[]{}^$".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
        Ok(escaped.collect::<Vec<u8>>().into())
    }),
];

/// The third argument as a limit. A negative one is none.
fn most(args: Args) -> usize {
    args.int(2).try_into().unwrap_or(usize::MAX)
}

fn find(cx: &mut Context, args: Args, most: usize) -> Result<Vec<Value>, Fault> {
    let (text, mut found) = (args.str(1), Vec::new());
    cx.regexp(args.str(0))?.for_each_match(&mut cx.budget, text, most, |budget, next| {
        found.push(text.part(&text[next.range()]).into());
        budget.check_memory(size_of_val(found.as_slice()))
    })?;
    Ok(found)
}

fn replace(cx: &mut Context, args: Args, expands: bool) -> Outcome {
    let (regexp, text, replacement) = (cx.regexp(args.str(0))?, args.text(1), args.text(2));
    cx.budget.copy(text.len())?;
    let (mut out, mut from) = (Vec::with_capacity(text.len()), 0);
    regexp.for_each_match(&mut cx.budget, text, usize::MAX, |budget, found| {
        out.extend_from_slice(&text[from..found.range().start]);
        from = found.range().end;
        if expands {
            regexp.expand(budget, &mut out, replacement, text, &found)?;
        } else {
            budget.copy(replacement.len())?;
            out.extend_from_slice(replacement);
        }
        check_text(out.len())
    })?;
    out.extend_from_slice(&text[from..]);
    Ok(out.into())
}

/// An empty match at either end of the text cuts off no empty part.
fn split(cx: &mut Context, args: Args) -> Outcome {
    let (regexp, text, most) = (cx.regexp(args.str(0))?, args.text(1), most(args));
    if most == 0 {
        return Ok(List::nil(&types::STRING_LIST).into());
    } else if text.is_empty() && !args.text(0).is_empty() {
        return Ok(List::of_strings([""]).into());
    }
    cx.budget.copy(text.len())?;
    let (mut parts, mut last_cut) = (Vec::new(), 0..0);
    regexp.for_each_match(&mut cx.budget, text, most, |budget, found| {
        if parts.len() < most - 1 {
            if found.range().end > 0 {
                parts.push(text[last_cut.end..found.range().start].into());
            }
            last_cut = found.range();
        }
        budget.check_memory(size_of_val(parts.as_slice()))
    })?;
    if last_cut.start < text.len() {
        parts.push(text[last_cut.end..].into());
    }
    Ok(List::typed(&types::STRING_LIST, parts).into())
}
