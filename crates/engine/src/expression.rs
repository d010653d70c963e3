//! CEL expressions, under a budget that the interpreter itself lacks.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use serde_json::{Map, Value as Json};

const LONGEST: usize = 4096;
const DEEPEST: usize = 64;
/// Values that one evaluation may make or loop over.
const BUDGET: i64 = 200_000;
/// No expression can spell this name.
const SPEND: &str = "@spend";

/// A parsed expression that gives true or false.
pub struct Expression(IdedExpr);

impl Expression {
    /// Refuses a source that is too long or too deeply nested.
    pub fn parse(source: &str) -> Result<Self, String> {
        if source.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        let parser = PrattParser::new().max_recursion_depth(DEEPEST as u16).enable_optional_syntax(true);
        let mut tree = parser.parse(source).map_err(|errors| errors.to_string())?;
        meter(&mut tree, DEEPEST).ok_or(format!("it is nested more than {DEEPEST} deep"))?;
        Ok(Self(tree))
    }

    /// Evaluates it. No error quotes a variable's value.
    pub fn holds(&self, variables: &Map<String, Json>) -> Result<bool, String> {
        self.holds_in(Context::default(), variables)
    }

    /// With the functions for texts that a CRD's rules have. The budget does not cover what those make.
    pub fn holds_in_crd(&self, variables: &Map<String, Json>) -> Result<bool, String> {
        static WITH_STRINGS: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
            let mut env = Env::stdlib();
            env.add_extension(extensions::strings).map_err(|error| error.to_string())?;
            Ok(Arc::new(env))
        });
        self.holds_in(Context::with_env(WITH_STRINGS.clone()?), variables)
    }

    fn holds_in(&self, mut context: Context, variables: &Map<String, Json>) -> Result<bool, String> {
        for (name, value) in variables {
            context.add_variable_from_value(name.as_str(), signed(value));
        }
        let left = Arc::new(AtomicI64::new(BUDGET));
        let spend = {
            let left = left.clone();
            move |value: Value| match left.fetch_sub(weight(&value), Ordering::Relaxed) {
                ..0 => Err(ExecutionError::function_error(SPEND, "over budget")),
                _ => Ok(value),
            }
        };
        context.add_function(SPEND, spend).map_err(|error| error.to_string())?;
        match context.resolve(&self.0) {
            _ if left.load(Ordering::Relaxed) < 0 => Err(format!("it handles more than {BUDGET} values")),
            Ok(Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::NoSuchKey(key)) => Err(format!("there is no field {key}")),
            Err(ExecutionError::UndeclaredReference(name)) => Err(format!("there is no field or function {name}")),
            // Other errors may quote the object.
            Err(_) => Err("it cannot be evaluated on these types".into()),
            Ok(_) => Err("its result is not true or false".into()),
        }
    }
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

fn weight(value: &Value) -> i64 {
    1 + match value {
        Value::List(members) => members.iter().map(weight).sum(),
        Value::Map(map) => map.map.values().map(weight).sum(),
        Value::String(text) => text.len() as i64 / 16,
        Value::Bytes(bytes) => bytes.len() as i64 / 16,
        _ => 0,
    }
}

/// Charges for whatever can loop or grow. None if the tree is too deep.
fn meter(node: &mut IdedExpr, depth: usize) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    let (inner, grows): (Vec<&mut IdedExpr>, _) = match &mut node.expr {
        Expr::Call(call) => {
            (call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(), call.func_name == "_+_")
        }
        Expr::Select(select) => (vec![&mut select.operand], false),
        Expr::List(list) => (list.elements.iter_mut().collect(), true),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            (entries.collect(), true)
        }
        Expr::Comprehension(repeat) => {
            charge(&mut repeat.iter_range);
            (vec![&mut repeat.iter_range, &mut repeat.loop_step], false)
        }
        _ => (Vec::new(), false),
    };
    inner.into_iter().try_for_each(|inner| meter(inner, depth))?;
    if grows {
        charge(node);
    }
    Some(())
}

fn charge(node: &mut IdedExpr) {
    let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
    node.expr = Expr::Call(CallExpr { func_name: SPEND.into(), target: None, args: vec![inner] });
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
        ] {
            assert_eq!(holds(source), Ok(true), "{source}");
        }
        assert_eq!(holds("status.absent == 1"), Err("there is no field absent".into()));
    }

    #[test]
    fn a_runaway_expression_is_stopped() {
        let loops = "[0,1,2,3,4,5,6,7,8,9].all(x, ".repeat(12) + "true" + &")".repeat(12);
        let doubling = format!("size(['aaaaaaaa']{}) > 0", ".map(x, x+x+x+x+x+x+x+x)".repeat(14));
        for (source, limit) in [(loops, "200000 values"), (doubling, "200000 values"), ("1+".repeat(900) + "1", "")] {
            assert!(holds(&source).is_err_and(|error| error.contains(limit)), "{source}: {:?}", holds(&source));
        }
    }
}
