//! Go's own functions apart from comparisons, and Sprig's for emptiness and types.

use std::io::Write;

use super::{Action, Context, Function, Outcome, function, special};
use crate::Param::{Any, Bool, Text};
use crate::budget::check_text;
use crate::go::{fmt, unicode, url, utf8};
use crate::value::{deep_copy, deep_equal};
use crate::{Args, Fault, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    special(&["and"], &[Any], Action::StopAt(false)).variadic(Any),
    special(&["or"], &[Any], Action::StopAt(true)).variadic(Any),
    function(&["not", "empty"], &[Any], |_, args| Ok((!args.value(0).is_true()).into())),
    function(&["len"], &[Any], length),
    function(&["index"], &[Any], index).variadic(Any),
    // No value in a chart is a function.
    function(&["call"], &[Any], |_, args| {
        Err(Fault::invalid(format!("non-function of type {}", args.value(0).type_name())))
    })
    .variadic(Any),
    function(&["print"], &[], |cx, args| Ok(fmt::sprint(&mut cx.budget, args.all())?.into())).variadic(Any),
    function(&["printf"], &[Text], |cx, args| Ok(fmt::sprintf(&mut cx.budget, args.text(0), &args.all()[1..])?.into()))
        .variadic(Any),
    function(&["println"], &[], print_line).variadic(Any),
    function(&["html"], &[], |cx, args| escaped(cx, args, escape_html)).variadic(Any),
    function(&["js"], &[], |cx, args| escaped(cx, args, escape_js)).variadic(Any),
    function(&["urlquery"], &[], |cx, args| {
        escaped(cx, args, |out, (_, bytes)| out.extend(url::escape(bytes, url::Place::Query)))
    })
    .variadic(Any),
    function(&["default"], &[Any], |_, args| {
        Ok(args.all().get(1).filter(|given| given.is_true()).unwrap_or(args.value(0)).clone())
    })
    .variadic(Any),
    function(&["coalesce"], &[], |_, args| {
        Ok(args.all().iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    })
    .variadic(Any),
    function(&["all"], &[], |_, args| Ok(args.all().iter().all(Value::is_true).into())).variadic(Any),
    function(&["any"], &[], |_, args| Ok(args.all().iter().any(Value::is_true).into())).variadic(Any),
    function(&["ternary"], &[Any, Any, Bool], |_, args| {
        Ok(args.value(if args.value(2).is_true() { 0 } else { 1 }).clone())
    }),
    function(&["typeOf"], &[Any], |_, args| Ok(args.value(0).type_name().as_ref().into())),
    function(&["typeIs"], &[Text, Any], |_, args| Ok((args.value(1).type_name().as_bytes() == args.text(0)).into())),
    function(&["typeIsLike"], &[Text, Any], type_is_like),
    function(&["kindOf"], &[Any], |_, args| Ok(args.value(0).kind().into())),
    function(&["kindIs"], &[Text, Any], |_, args| Ok((args.value(1).kind().as_bytes() == args.text(0)).into())),
    function(&["deepEqual"], &[Any, Any], |cx, args| {
        Ok(deep_equal(&mut cx.budget, args.value(0), args.value(1), 0)?.into())
    }),
    function(&["deepCopy", "mustDeepCopy"], &[Any], |cx, args| match args.value(0) {
        Value::Nil => Err(Fault::invalid("cannot copy nil")),
        value => Ok(deep_copy(&mut cx.budget, value, 0)?),
    }),
];

fn length(_: &mut Context, args: Args) -> Outcome {
    let length = match args.value(0) {
        Value::Str(text) | Value::Bytes(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        Value::Nil => return Err(Fault::invalid("len of nil pointer")),
        other => return Err(Fault::invalid(format!("len of type {}", other.type_name()))),
    };
    Ok(Value::int(length as i64))
}

fn index(cx: &mut Context, args: Args) -> Outcome {
    if args.value(0).is_nil() {
        return Err(Fault::invalid("index of untyped nil"));
    }
    args.all()[1..].iter().try_fold(args.value(0).clone(), |item, key| {
        let position = |length: usize| match key.as_int().map(usize::try_from) {
            Some(Ok(position)) if position < length => Ok(position),
            Some(_) => Err(Fault::invalid(format!("index out of range: the length is {length}"))),
            None => Err(Fault::invalid(format!("cannot index slice/array with type {}", key.type_name()))),
        };
        match (&item, key) {
            (Value::Map(map), Value::Str(key)) => {
                cx.budget.copy(key.len())?;
                Ok(map.get(key).unwrap_or_else(|| map.zero_element()))
            }
            (Value::Map(_), _) => Err(Fault::invalid(format!("value has type {}; should be string", key.type_name()))),
            (Value::List(list), _) => Ok(list[position(list.len())?].clone()),
            (Value::Str(text) | Value::Bytes(text), _) => Ok(Value::byte(text[position(text.len())?])),
            (Value::Nil, _) => Err(Fault::invalid("index of nil pointer")),
            _ => Err(Fault::invalid(format!("can't index item of type {}", item.type_name()))),
        }
    })
}

fn print_line(cx: &mut Context, args: Args) -> Outcome {
    let mut out = Vec::new();
    for value in args.all() {
        fmt::print(&mut cx.budget, &mut out, value)?;
        out.push(b' ');
    }
    out.pop();
    out.push(b'\n');
    Ok(out.into())
}

fn type_is_like(_: &mut Context, args: Args) -> Outcome {
    let name = args.value(1).type_name();
    Ok([&name, name.trim_start_matches('*')].iter().any(|name| name.as_bytes() == args.text(0)).into())
}

/// Prints the arguments as an action would, and escapes each character.
fn escaped(cx: &mut Context, args: Args, escape: fn(&mut Vec<u8>, (char, &[u8]))) -> Outcome {
    let text = fmt::sprint(&mut cx.budget, &args.all().iter().map(fmt::printable).collect::<Vec<_>>())?;
    cx.budget.spend(text.len())?;
    let mut out = Vec::with_capacity(text.len());
    for rune in utf8::runes(&text) {
        check_text(out.len())?;
        escape(&mut out, rune);
    }
    Ok(out.into())
}

fn escape_html(out: &mut Vec<u8>, (character, bytes): (char, &[u8])) {
    out.extend_from_slice(match character {
        '\0' => "\u{FFFD}".as_bytes(),
        '"' => b"&#34;",
        '\'' => b"&#39;",
        '&' => b"&amp;",
        '<' => b"&lt;",
        '>' => b"&gt;",
        _ => bytes,
    });
}

fn escape_js(out: &mut Vec<u8>, (character, bytes): (char, &[u8])) {
    match character {
        '\\' | '\'' | '"' => out.extend([b'\\', bytes[0]]),
        _ if "<>&=".contains(character) || !(unicode::is_print(character) || character == '\u{7F}') => {
            let _ = write!(out, "\\u{:04X}", u32::from(character));
        }
        _ => out.extend_from_slice(bytes),
    }
}
