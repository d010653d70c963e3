//! Maps. `set`, `unset` and the merges change their first argument for everyone who holds it.

use super::{Context, Function, Outcome, function};
use crate::Param::{Any, Dict, Text};
use crate::go::fmt;
use crate::{Args, Budget, Element, Fault, Limit, List, Map, Str, Value, types};

/// Entries that can be shifted to make room for one more in the time of a step.
const SHIFTS_PER_STEP: usize = 32;

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["dict"], &[], dict).variadic(Any),
    function(&["get"], &[Dict, Text], |cx, args| {
        Ok(get(&mut cx.budget, args.dict(0), args.str(1))?.unwrap_or_else(|| "".into()))
    }),
    function(&["hasKey"], &[Dict, Text], |cx, args| {
        Ok(get(&mut cx.budget, args.dict(0), args.str(1))?.is_some().into())
    }),
    function(&["set"], &[Dict, Text, Any], |cx, args| {
        set(cx, args.dict(0), args.str(1).clone(), args.value(2).clone())?;
        Ok(plain(args.dict(0)))
    }),
    function(&["unset"], &[Dict, Text], |cx, args| {
        cx.budget.spend(args.dict(0).len() / SHIFTS_PER_STEP + args.text(1).len() / 64)?;
        args.dict(0).remove(args.text(1));
        Ok(plain(args.dict(0)))
    }),
    function(&["pluck"], &[Text], pluck).variadic(Dict),
    function(&["keys"], &[], keys).variadic(Dict),
    function(&["values"], &[Dict], |cx, args| {
        cx.budget.reserve_items(args.dict(0).len())?;
        Ok(args.dict(0).entries().iter().map(|(_, value)| value.clone()).collect::<List>().into())
    }),
    function(&["pick"], &[Dict], |cx, args| select(cx, args, true)).variadic(Text),
    function(&["omit"], &[Dict], |cx, args| select(cx, args, false)).variadic(Text),
    function(&["merge", "mustMerge"], &[Dict], |cx, args| merge_all(cx, args, false)).variadic(Dict),
    function(&["mergeOverwrite", "mustMergeOverwrite"], &[Dict], |cx, args| merge_all(cx, args, true)).variadic(Dict),
    function(&["dig"], &[], dig).variadic(Any),
];

/// The map as a `map[string]interface {}`, whatever type it was passed as.
fn plain(map: &Map) -> Value {
    map.with_type(&types::DICT).into()
}

fn get(budget: &mut Budget, map: &Map, key: &Str) -> Result<Option<Value>, Limit> {
    budget.copy(key.len())?;
    Ok(map.get_by_prefix(key.prefix(), key))
}

fn set(cx: &mut Context, map: &Map, key: Str, value: Value) -> Result<(), Fault> {
    if map.is_nil() {
        return Err(Fault::invalid("assignment to entry in nil map"));
    }
    if value.is_container() {
        cx.cycles.watch(map);
    }
    cx.budget.spend(1 + key.len() / 64)?;
    if map.insert(key, value).is_none() {
        cx.budget.spend(map.len() / SHIFTS_PER_STEP)?;
        cx.budget.check_memory(0)?;
    }
    Ok(())
}

fn dict(cx: &mut Context, args: Args) -> Outcome {
    cx.budget.spend(2 + args.all().len())?;
    let mut entries = Vec::with_capacity(args.all().len().div_ceil(2));
    for pair in args.all().chunks(2) {
        let key = fmt::to_text(&mut cx.budget, &pair[0])?;
        cx.budget.reserve_text(key.len())?;
        entries.push((key, pair.get(1).cloned().unwrap_or_else(|| "".into())));
    }
    Ok(Map::from_entries(entries).into())
}

fn pluck(cx: &mut Context, args: Args) -> Outcome {
    let mut found = Vec::new();
    for map in args.all()[1..].iter().filter_map(Value::as_map) {
        found.extend(get(&mut cx.budget, map, args.str(0))?);
    }
    Ok(List::new(found).into())
}

/// Go gives the keys in any order. Here each map's are sorted, so that a render can be repeated.
fn keys(cx: &mut Context, args: Args) -> Outcome {
    let maps = args.all().iter().filter_map(Value::as_map);
    cx.budget.reserve_items(maps.clone().map(Map::len).sum())?;
    let mut keys = Vec::new();
    for map in maps {
        keys.extend(map.entries().iter().map(|(key, _)| Value::from(key.clone())));
    }
    Ok(List::typed(&types::STRING_LIST, keys).into())
}

/// The entries whose keys are, or are not, among the arguments.
fn select(cx: &mut Context, args: Args, keeps_named: bool) -> Outcome {
    let (map, names) = (args.dict(0), args.all()[1..].iter().filter_map(Value::as_str));
    cx.budget.reserve_items(2 * map.len() + 8)?;
    cx.budget.copy(names.clone().map(|name| name.len() + 8).sum::<usize>().saturating_mul(map.len()))?;
    let entries = map.entries();
    let kept = entries.iter().filter(|(key, _)| names.clone().any(|name| name == key) == keeps_named);
    let mut selected = Vec::with_capacity(if keeps_named { args.all().len().min(map.len()) } else { map.len() });
    selected.extend(kept.cloned());
    Ok(Map::from_sorted(selected).into())
}

fn merge_all(cx: &mut Context, args: Args, overwrites: bool) -> Outcome {
    let mut target = args.dict(0).with_type(&types::DICT);
    for source in args.all()[1..].iter().filter_map(Value::as_map).filter(|source| !source.is_nil()) {
        if target.is_nil() {
            target = Map::new();
        }
        merge(cx, &target, source, overwrites, 0)?;
    }
    Ok(target.into())
}

/// Maps under the same key are merged. Otherwise the source's value is taken, not copied, if the target's is missing
/// or empty, or if `overwrites`; only then is a nil taken.
fn merge(cx: &mut Context, target: &Map, source: &Map, overwrites: bool, depth: usize) -> Result<(), Fault> {
    // By position, and without holding the entries: the target may be part of the source.
    let entry_at = |position: usize| source.entries().get(position).cloned();
    for (key, offered) in (0..).map_while(entry_at) {
        cx.budget.visit(depth)?;
        let held = get(&mut cx.budget, target, &key)?;
        if let (Some(Value::Map(held)), Value::Map(offered)) = (&held, &offered)
            && !held.is_nil()
        {
            merge(cx, held, offered, overwrites, depth + 1)?;
            if !held.is_empty() {
                continue;
            }
        }
        if overwrites || !(offered.is_nil() || held.is_some_and(|held| held.is_true())) {
            let element = target.go_type().element;
            if element != Element::Any && element != source.go_type().element {
                return Err(Fault::invalid(format!(
                    "cannot merge {} into {}",
                    source.go_type().name,
                    target.go_type().name
                )));
            }
            set(cx, target, key, offered)?;
        }
    }
    Ok(())
}

/// Unlike the others, this takes no map of a named type, such as `.Values`.
fn dig(cx: &mut Context, args: Args) -> Outcome {
    let [keys @ .., otherwise, root] = args.all() else {
        return Err(Fault::invalid("dig needs at least three arguments"));
    };
    let mismatch = |found: &Value, wanted: &str| {
        Fault::invalid(format!("interface conversion: interface {{}} is {}, not {wanted}", found.type_name()))
    };
    if let Some(key) = keys.iter().find(|key| key.as_str().is_none()) {
        return Err(mismatch(key, "string"));
    } else if keys.is_empty() {
        return Err(Fault::invalid("dig needs at least three arguments"));
    }
    let mut value = root.clone();
    for key in keys.iter().filter_map(Value::as_str) {
        let map = value.as_map().filter(|map| std::ptr::eq(map.go_type(), &types::DICT));
        match get(&mut cx.budget, map.ok_or_else(|| mismatch(&value, types::DICT.name))?, key)? {
            Some(inner) => value = inner,
            None => return Ok(otherwise.clone()),
        }
    }
    Ok(value)
}
