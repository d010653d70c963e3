//! CEL expressions, under a budget that the interpreter itself lacks. They have what Flux enables: times and
//! durations, optional values, and the libraries for strings, sets and base64.

mod functions;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, MapExpr, StructExpr};
use cel::extractors::Arguments;
use cel::objects::{Key, OptionalValue};
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use serde_json::{Map, Value as Json};

use self::functions::FUNCTIONS;

const LONGEST: usize = 4096;
const DEEPEST: usize = 64;
/// In a debug build the interpreter takes 75 KiB for each call, and metering can double the depth of the calls.
const STACK_BYTES: usize = 64 << 20;
/// Values that one evaluation may make or loop over.
const BUDGET: usize = 200_000;
/// How much of a text counts as one value.
const BYTES_PER_VALUE: usize = 16;
/// The interpreter's functions whose result can be some times larger than their input.
const GROWING: [&str; 5] = ["_+_", "encode", "format", "quote", "split"];
/// No expression can spell this name.
const SPEND: &str = "@spend";

/// A parsed expression that gives true or false.
pub struct Expression {
    source: String,
    tree: IdedExpr,
}

impl Expression {
    /// Refuses a source that is too long or too deeply nested.
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        // The parser's own limit does not cover chains, so until it is metered the tree can be thousands deep.
        with_deep_stack(|| {
            let parser = PrattParser::new().max_recursion_depth(DEEPEST as u16).enable_optional_syntax(true);
            let mut tree = parser.parse(source).map_err(|errors| errors.to_string())?;
            meter(&mut tree, DEEPEST).ok_or(format!("it is nested more than {DEEPEST} deep"))?;
            Ok(Self { source: source.to_owned(), tree })
        })
    }

    /// Evaluates it. No error quotes a variable's value.
    pub fn holds(&self, variables: &Map<String, Json>) -> Result<bool, String> {
        with_deep_stack(|| self.evaluate(variables))
    }

    fn evaluate(&self, variables: &Map<String, Json>) -> Result<bool, String> {
        let budget = Budget::default();
        let mut context = context(&budget)?;
        for (name, value) in variables {
            context.add_variable_from_value(name.as_str(), signed(value));
        }
        match context.resolve(&self.tree) {
            _ if budget.spend(0).is_none() => Err(format!("it handles more than {BUDGET} values")),
            Ok(Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::NoSuchKey(key)) if self.source.contains(&**key) => {
                Err(format!("there is no field {key}"))
            }
            Err(ExecutionError::NoSuchKey(_)) => Err("there is no field of a name that it computes".into()),
            Err(ExecutionError::UndeclaredReference(name)) => Err(format!("there is no field or function {name}")),
            // Other errors may quote the object.
            Err(_) => Err("it cannot be evaluated on these types".into()),
            Ok(_) => Err("its result is not true or false".into()),
        }
    }
}

/// Callers run on threads of any size, and an overflow would end the process.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let running = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let running = running.map_err(|error| format!("no thread can be started for it: {error}"))?;
        running.join().unwrap_or_else(|_| Err("the interpreter fails on it".into()))
    })
}

/// What one evaluation has spent.
#[derive(Clone, Default)]
struct Budget(Arc<AtomicUsize>);

impl Budget {
    /// None once more than [`BUDGET`] is spent.
    fn spend(&self, cost: usize) -> Option<()> {
        let spent = self.0.load(Ordering::Relaxed).saturating_add(cost);
        self.0.store(spent, Ordering::Relaxed);
        (spent <= BUDGET).then_some(())
    }
}

fn context(budget: &Budget) -> Result<Context<'static, 'static>, String> {
    static LIBRARIES: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
        let mut env = Env::stdlib();
        env.add_extension(extensions::strings).map_err(|error| error.to_string())?;
        env.add_extension(extensions::encoders).map_err(|error| error.to_string())?;
        Ok(Arc::new(env))
    });
    let mut context = Context::with_env(LIBRARIES.clone()?);
    let refusal = || ExecutionError::function_error(SPEND, "wrong types, or over budget");
    for (name, function) in FUNCTIONS {
        let budget = budget.clone();
        let call = move |Arguments(arguments): Arguments| function(&arguments, &budget).ok_or_else(refusal);
        context.add_function(&format!("@{name}"), call).map_err(|error| error.to_string())?;
    }
    let budget = budget.clone();
    let spend = move |value: Value| budget.spend(weight(&value)).map(|()| value).ok_or_else(refusal);
    context.add_function(SPEND, spend).map_err(|error| error.to_string())?;
    Ok(context)
}

/// JSON would give whole numbers as CEL's `uint`, which does not add to a literal.
fn signed(value: &Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(holds) => Value::Bool(*holds),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(0.0)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(members) => members.iter().map(signed).collect::<Vec<_>>().into(),
        Json::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), signed(field)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::List(members) => members.iter().map(weight).sum(),
        Value::Map(map) => {
            let of_key = |key: &Key| if let Key::String(text) = key { text.len() / BYTES_PER_VALUE } else { 0 };
            map.map.iter().map(|(key, value)| of_key(key) + weight(value)).sum()
        }
        Value::Opaque(held) => held.downcast_ref::<OptionalValue>().and_then(OptionalValue::value).map_or(0, weight),
        Value::String(text) => text.len() / BYTES_PER_VALUE,
        Value::Bytes(bytes) => bytes.len() / BYTES_PER_VALUE,
        _ => 0,
    }
}

/// Charges for whatever can loop or grow. None if the tree is too deep.
fn meter(node: &mut IdedExpr, depth: usize) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    let (inner, grows): (Vec<&mut IdedExpr>, _) = match &mut node.expr {
        Expr::Call(call) => {
            redirect(call);
            let grows = GROWING.contains(&call.func_name.as_str());
            (call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(), grows)
        }
        Expr::Select(select) => (vec![&mut select.operand], false),
        Expr::List(list) => (list.elements.iter_mut().collect(), true),
        Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => {
            let entries = entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            (entries.collect(), true)
        }
        Expr::Comprehension(repeat) => {
            wrap(&mut repeat.iter_range, SPEND);
            (vec![&mut repeat.iter_range, &mut repeat.loop_step], false)
        }
        _ => (Vec::new(), false),
    };
    inner.into_iter().try_for_each(|inner| meter(inner, depth))?;
    if grows {
        wrap(node, SPEND);
    }
    Some(())
}

/// Turns a call of one of [`FUNCTIONS`] into a call of our own.
fn redirect(call: &mut CallExpr) {
    let Some(target) = &mut call.target else { return };
    // Such as `getHours()`, which without a zone means UTC.
    if call.func_name.starts_with("get") && call.args.is_empty() {
        wrap(target, "@utc");
    }
    let is_of_sets = matches!(&target.expr, Expr::Ident(name) if name == "sets");
    let name = if is_of_sets { format!("sets.{}", call.func_name) } else { call.func_name.clone() };
    if FUNCTIONS.iter().any(|(ours, _)| *ours == name) {
        call.args.splice(..0, call.target.take().filter(|_| !is_of_sets).map(|target| *target));
        call.func_name = format!("@{name}");
    }
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![inner] });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(source: &str) -> Result<bool, String> {
        let object = json!({"status": {"count": 2, "conditions": [{"type": "Ready", "status": "True"}]}});
        Expression::parse(source)?.holds(object.as_object().unwrap())
    }

    #[test]
    fn everyday_expressions_hold() {
        for source in [
            "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
            "status.conditions.exists(e, e.type.startsWith('Re')) && status.count + 1 == 3",
            "!has(status.absent) && status.?absent.orValue('x') == 'x'",
            "timestamp('2020-01-02T03:04:05+01:00') - timestamp('2020-01-02T00:04:05Z') > duration('1h59m')",
            "timestamp('2020-01-02T03:04:05+01:00').getHours() == 2",
            "(timestamp('2020-01-31T23:00:00Z') + duration('90m')).getMonth() == 1",
            "status.conditions.map(e, e.type.lowerAscii()).join(',').replace('y', 'ies').split('d') == ['rea', 'ies']",
            "sets.contains(status.conditions.map(e, e.status), ['True']) && !sets.intersects([1], [2])",
            "string(base64.decode(base64.encode(b'text'))) == 'text'",
        ] {
            assert_eq!(holds(source), Ok(true), "{source}");
        }
        assert_eq!(holds("status.absent == 1"), Err("there is no field absent".into()));
    }

    #[test]
    fn a_runaway_expression_is_stopped() {
        let loops = "[0,1,2,3,4,5,6,7,8,9].all(x, ".repeat(12) + "true" + &")".repeat(12);
        let doubling = format!("size(['aaaaaaaa']{}) > 0", ".map(x, x+x+x+x+x+x+x+x)".repeat(14));
        let squaring = |step: &str| format!("size(['aaaaaaaa']{}) > 0", format!(".map(x, {step})").repeat(6));
        let replacing = squaring("x.replace('', x)");
        let joining = squaring("x.split('').join(x)");
        let quoting = format!("size({}'{}'{}) > 0", "strings.quote(".repeat(10), "\"".repeat(3000), ")".repeat(10));
        let comparing = format!("['{}'].all(x, sets.equivalent(x.split(''), x.split('')))", "a".repeat(1000));
        let wrapping = squaring(&format!("[{}]", ["optional.of(x)"; 8].join(",")));
        let keying = format!("size([{{'{}': 1}}]{}) > 0", "a".repeat(3000), ".map(x, [x,x,x,x,x,x,x,x])".repeat(4));
        for source in [loops, doubling, replacing, joining, quoting, comparing, wrapping, keying] {
            assert_eq!(holds(&source), Err("it handles more than 200000 values".into()), "{source}");
        }
    }

    #[test]
    fn no_depth_overflows_the_stack_of_the_caller() {
        // What stands before the core at each level, the core, and what stands after it.
        let shapes = [
            ("int(", "1", ")"),
            ("strings.quote(", "''", ")"),
            ("(1+", "1", ")"),
            ("[", "1", "]"),
            ("{1:", "1", "}"),
            ("A{a:", "1", "}"),
            ("-(", "1", ")"),
            ("-!", "1", ""),
            ("false?1:", "1", ""),
            ("[1].all(x,", "true", ")"),
            ("", "1", "+1"),
            ("", "status", ".a"),
            ("", "status", ".?a"),
            ("", "status", "[0]"),
            ("", "''", ".trim()"),
            ("", "timestamp(0)", ".getHours()"),
            ("", "[1]", ".map(x,[x])"),
        ];
        let check = move || {
            for (before, core, after) in shapes {
                let nested = |depth| format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
                let most = (LONGEST - 32) / (before.len() + after.len());
                for source in [nested(most), format!("A{{a:{}}}", nested(most))] {
                    assert!(Expression::parse(&source).is_err(), "{source}");
                }
                let deepest = (0..DEEPEST).rev().find_map(|depth| Expression::parse(&nested(depth)).ok()).unwrap();
                let outcome = deepest.holds(json!({"status": {}}).as_object().unwrap());
                assert_ne!(outcome, Err("the interpreter fails on it".into()), "{}", deepest.source);
            }
            assert_eq!(holds(&format!("{}1{} == 1", "int(".repeat(62), ")".repeat(62))), Ok(true));
            assert_eq!(holds(&["true"; 600].join("&&")), Ok(true));
        };
        thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
    }

    #[test]
    fn an_error_quotes_no_value_that_serves_as_a_key() {
        let cause = holds("status[status.conditions[0].type] == 1").unwrap_err();
        assert_eq!(cause, "there is no field of a name that it computes");
    }
}
