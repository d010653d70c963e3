//! Lists. These take a slice of any type, and mostly give a new `[]interface {}`.

use super::{Context, Function, Outcome, function, math};
use crate::Param::Any;
use crate::go::fmt;
use crate::value::deep_equal;
use crate::{Args, Budget, Fault, Limit, List, Param, Value, types};

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["list", "tuple"], &[], |cx, args| joined(&mut cx.budget, &[args.all()])).variadic(Any),
    function(&["append", "push", "mustAppend", "mustPush"], &[Any, Any], |cx, args| {
        let list = items(&mut cx.budget, args.value(0))?;
        joined(&mut cx.budget, &[&list, &args.all()[1..]])
    }),
    function(&["prepend", "mustPrepend"], &[Any, Any], |cx, args| {
        let list = items(&mut cx.budget, args.value(0))?;
        joined(&mut cx.budget, &[&args.all()[1..], &list])
    }),
    function(&["concat"], &[], concat).variadic(Any),
    function(&["first", "mustFirst"], &[Any], |cx, args| {
        Ok(items(&mut cx.budget, args.value(0))?.first().cloned().unwrap_or_default())
    }),
    function(&["last", "mustLast"], &[Any], |cx, args| {
        Ok(items(&mut cx.budget, args.value(0))?.last().cloned().unwrap_or_default())
    }),
    function(&["rest", "mustRest"], &[Any], |cx, args| all_but_one(cx, args, <[Value]>::split_first)),
    function(&["initial", "mustInitial"], &[Any], |cx, args| all_but_one(cx, args, <[Value]>::split_last)),
    function(&["reverse", "mustReverse"], &[Any], |cx, args| {
        let list = items(&mut cx.budget, args.value(0))?;
        cx.budget.reserve_items(list.len())?;
        Ok(list.iter().rev().cloned().collect::<List>().into())
    }),
    function(&["compact", "mustCompact"], &[Any], |cx, args| filter(cx, args, |_, item, _| Ok(item.is_true()))),
    function(&["uniq", "mustUniq"], &[Any], unique),
    function(&["without", "mustWithout"], &[Any], |cx, args| {
        filter(cx, args, |budget, item, _| Ok(!contains(budget, &args.all()[1..], item)?))
    })
    .variadic(Any),
    function(&["has", "mustHas"], &[Any, Any], |cx, args| {
        let list = if args.value(1).is_nil() { return Ok(false.into()) } else { items(&mut cx.budget, args.value(1))? };
        Ok(contains(&mut cx.budget, &list, args.value(0))?.into())
    }),
    function(&["slice", "mustSlice"], &[Any], slice).variadic(Any),
    function(&["chunk", "mustChunk"], &[Param::INT, Any], chunk),
    function(&["toStrings"], &[Any], |cx, args| Ok(to_strings(&mut cx.budget, args.value(0))?.into())),
    function(&["sortAlpha"], &[Any], sort_alpha),
];

fn items(budget: &mut Budget, value: &Value) -> Result<List, Fault> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => Ok(byte_list(budget, bytes)?),
        other => Err(Fault::invalid(format!("expected a list; got {}", other.type_name()))),
    }
}

fn byte_list(budget: &mut Budget, bytes: &[u8]) -> Result<List, Limit> {
    budget.reserve_items(bytes.len())?;
    Ok(bytes.iter().copied().map(Value::byte).collect())
}

fn joined(budget: &mut Budget, parts: &[&[Value]]) -> Outcome {
    budget.reserve_items(8 + parts.iter().map(|part| part.len()).sum::<usize>())?;
    Ok(List::new(parts.concat()).into())
}

fn concat(cx: &mut Context, args: Args) -> Outcome {
    let mut lists = Vec::with_capacity(args.all().len());
    for value in args.all() {
        lists.push(items(&mut cx.budget, value)?);
    }
    if lists.iter().all(|list| list.is_empty()) {
        return Ok(List::nil(&types::LIST).into());
    }
    joined(&mut cx.budget, &lists.iter().map(|list| &**list).collect::<Vec<_>>())
}

type Split = for<'a> fn(&'a [Value]) -> Option<(&'a Value, &'a [Value])>;

fn all_but_one(cx: &mut Context, args: Args, split: Split) -> Outcome {
    match split(&items(&mut cx.budget, args.value(0))?) {
        Some((_, others)) => joined(&mut cx.budget, &[others]),
        None => Ok(List::nil(&types::LIST).into()),
    }
}

/// `keeps` gets each item, and the items kept so far.
fn filter(
    cx: &mut Context,
    args: Args,
    mut keeps: impl FnMut(&mut Budget, &Value, &[Value]) -> Result<bool, Limit>,
) -> Outcome {
    let list = items(&mut cx.budget, args.value(0))?;
    cx.budget.reserve_items(list.len())?;
    let mut kept = Vec::with_capacity(list.len());
    for item in list.iter() {
        if keeps(&mut cx.budget, item, &kept)? {
            kept.push(item.clone());
        }
    }
    Ok(List::new(kept).into())
}

fn unique(cx: &mut Context, args: Args) -> Outcome {
    let mut seen_texts = foldhash::HashSet::default();
    filter(cx, args, |budget, item, kept| match item {
        Value::Str(text) => budget.spend(2 + text.len() / 32).map(|()| seen_texts.insert(text.clone())),
        _ => contains(budget, kept, item).map(|found| !found),
    })
}

fn contains(budget: &mut Budget, list: &[Value], wanted: &Value) -> Result<bool, Limit> {
    for item in list {
        if deep_equal(budget, item, wanted, 0)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn slice(cx: &mut Context, args: Args) -> Outcome {
    let list = items(&mut cx.budget, args.value(0))?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let mut bound = |index: usize, otherwise: usize| match args.all().get(index) {
        Some(bound) => math::to_int(&mut cx.budget, bound).map(|bound| usize::try_from(bound).unwrap_or(usize::MAX)),
        None => Ok(otherwise),
    };
    let range = bound(1, 0)?..bound(2, list.len())?;
    let part = list.get(range.clone()).ok_or_else(|| Fault::invalid("slice index out of bounds"))?;
    cx.budget.reserve_items(part.len())?;
    Ok(match args.value(0) {
        Value::Bytes(bytes) => Value::Bytes(bytes[range].into()),
        _ => List::typed(list.go_type(), part.to_vec()).into(),
    })
}

fn chunk(cx: &mut Context, args: Args) -> Outcome {
    let list = items(&mut cx.budget, args.value(1))?;
    let size = match usize::try_from(args.int(0)) {
        Ok(size @ 1..) => size,
        // With a negative size, Sprig's arithmetic finds no chunks in a list that is short enough.
        Err(_) if (2..=args.int(0).unsigned_abs() + 1).contains(&(list.len() as u64)) => {
            return Ok(List::typed(&types::LIST_LIST, Vec::new()).into());
        }
        _ => return Err(Fault::invalid("the size must be positive")),
    };
    cx.budget.reserve_items(list.len() + 8 * list.len().div_ceil(size))?;
    Ok(List::typed(&types::LIST_LIST, list.chunks(size).map(|chunk| List::new(chunk.to_vec()).into()).collect()).into())
}

/// A `[]string` of the items that are not nil. Anything else is a list of one.
pub(super) fn to_strings(budget: &mut Budget, value: &Value) -> Result<List, Limit> {
    let list = match value {
        Value::List(list) if std::ptr::eq(list.go_type(), &types::STRING_LIST) => return Ok(list.clone()),
        Value::List(list) => list.clone(),
        Value::Bytes(bytes) => byte_list(budget, bytes)?,
        other => List::new(vec![other.clone()]),
    };
    budget.reserve_items(list.len())?;
    let mut texts = Vec::with_capacity(list.len());
    for item in list.iter().filter(|item| !item.is_nil()) {
        texts.push(fmt::to_text(budget, item)?.into());
        budget.check_memory(0)?;
    }
    Ok(List::typed(&types::STRING_LIST, texts))
}

fn sort_alpha(cx: &mut Context, args: Args) -> Outcome {
    if args.value(0).is_nil() {
        return Ok(List::of_strings(["<nil>"]).into());
    }
    let list = to_strings(&mut cx.budget, args.value(0))?;
    cx.budget.reserve_items(list.len())?;
    let bytes: usize = list.iter().filter_map(Value::as_str).map(|text| text.len() + 32).sum();
    cx.budget.copy(bytes.saturating_mul(list.len().max(1).ilog2() as usize))?;
    list.sort_strings();
    Ok(list.into())
}
