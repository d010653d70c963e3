//! Our own functions. Most cost the product of their arguments' sizes, so they must pay before they run.

use cel::Value;

use super::{Budget, weight};

/// Gets the target, if the call has one, and then the arguments. None if their types are wrong or the budget is spent.
pub type Function = fn(&[Value], &Budget) -> Option<Value>;

/// `join` and `replace` take the place of the interpreter's own. It has no sets.
pub const FUNCTIONS: [(&str, Function); 6] = [
    ("utc", utc),
    ("join", join),
    ("replace", replace),
    ("sets.contains", |arguments, budget| compare(arguments, budget, contains)),
    ("sets.equivalent", |arguments, budget| compare(arguments, budget, |a, b| contains(a, b) && contains(b, a))),
    ("sets.intersects", |arguments, budget| compare(arguments, budget, |a, b| b.iter().any(|it| a.contains(it)))),
];

/// The interpreter would give a time's hour or day in the zone that it was written with.
fn utc(arguments: &[Value], _: &Budget) -> Option<Value> {
    match arguments {
        [Value::Timestamp(time)] => Some(Value::Timestamp(time.to_utc().fixed_offset())),
        _ => arguments.first().cloned(),
    }
}

fn join(arguments: &[Value], budget: &Budget) -> Option<Value> {
    let (members, separator) = match arguments {
        [Value::List(members)] => (members, ""),
        [Value::List(members), Value::String(separator)] => (members, separator.as_str()),
        _ => return None,
    };
    budget.spend(weight(&arguments[0]) + members.len().saturating_mul(separator.len()) / super::BYTES_PER_VALUE)?;
    let texts = members.iter().map(|member| if let Value::String(text) = member { Some(text.as_str()) } else { None });
    Some(texts.collect::<Option<Vec<_>>>()?.join(separator).into())
}

fn replace(arguments: &[Value], budget: &Budget) -> Option<Value> {
    let [Value::String(text), Value::String(old), Value::String(new), limit @ ..] = arguments else { return None };
    let most = match limit {
        [] | [Value::Int(..0)] => usize::MAX,
        [Value::Int(most)] => usize::try_from(*most).ok()?,
        _ => return None,
    };
    let count = text.matches(old.as_str()).take(most).count();
    budget.spend(count.saturating_mul(new.len()).saturating_add(text.len()) / super::BYTES_PER_VALUE)?;
    Some(text.replacen(old.as_str(), new, most).into())
}

fn compare(arguments: &[Value], budget: &Budget, test: fn(&[Value], &[Value]) -> bool) -> Option<Value> {
    let [Value::List(first), Value::List(second)] = arguments else { return None };
    budget.spend(weight(&arguments[0]).saturating_mul(second.len()))?;
    Some(test(first, second).into())
}

fn contains(all: &[Value], part: &[Value]) -> bool {
    part.iter().all(|member| all.contains(member))
}
