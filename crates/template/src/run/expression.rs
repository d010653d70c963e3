//! Evaluates pipelines, fields and calls.

use super::{Renderer, Scope, blame};
use crate::budget::check_text;
use crate::functions::{Action, Function};
use crate::syntax::{Children, Number, Op, Root, Span, Tree};
use crate::value::prefix_of;
use crate::{Args, Error, ErrorClass, Fault, Map, Method, Param, Value};

/// The arguments written after a function or method, and the value piped into it.
struct Arguments<'t> {
    written: Children<'t>,
    piped: Piped,
}

/// The result of the command before, and where that is.
type Piped = Option<(Value, Span)>;

impl Arguments<'_> {
    const NONE: Self = Arguments { written: Children::NONE, piped: None };

    fn is_empty(&self) -> bool {
        self.written.is_empty() && self.piped.is_none()
    }
}

/// What a function or method takes, and where it is called.
struct Signature {
    name: Span,
    params: &'static [Param],
    rest: Option<Param>,
    span: Span,
}

impl Renderer<'_> {
    pub(super) fn pipeline(&mut self, scope: &Scope, dot: &Value, pipeline: Tree) -> Result<Value, Error> {
        let mut piped = None;
        for command in pipeline.children {
            let value = match self.evaluate(scope, dot, command, piped)? {
                Value::Nil => Value::Absent,
                value => value,
            };
            piped = Some((value, command.node.span));
        }
        let value = piped.map_or(Value::Absent, |(value, _)| value);
        if let Op::Pipeline { target } = pipeline.node.op {
            self.store(scope, pipeline.node.span, target, &value)?;
        }
        Ok(value)
    }

    /// Inlined, so that a constant or a variable costs no call.
    #[inline(always)]
    fn evaluate(&mut self, scope: &Scope, dot: &Value, tree: Tree, piped: Piped) -> Result<Value, Error> {
        let span = tree.node.span;
        self.spend(scope, span, 1)?;
        match tree.node.op {
            Op::Call(id) => self.call(scope, dot, span, id.function(), Arguments { written: tree.children, piped }),
            Op::Fields { root, first, count } => {
                let names = &scope.file.field_names[first as usize..][..count.into()];
                self.fields(scope, dot, span, root, names, Arguments { written: tree.children, piped })
            }
            Op::Dot => Ok(dot.clone()),
            Op::Variable(slot) => Ok(self.stack[scope.base + usize::from(slot)].clone()),
            Op::String(index) => Ok(scope.file.strings[index as usize].clone().into()),
            Op::Int(number) => Ok(Value::int(number.into())),
            Op::Bool(flag) => Ok(flag.into()),
            Op::Pipeline { .. } => {
                self.descend(scope, span)?;
                let value = self.pipeline(scope, dot, tree)?;
                self.depth -= 1;
                Ok(value)
            }
            op => evaluate_rare(scope, span, op),
        }
    }

    /// Follows `.a.b.c`. Only the last name gets the arguments.
    #[inline(never)]
    fn fields(
        &mut self,
        scope: &Scope,
        dot: &Value,
        span: Span,
        root: Root,
        names: &[Span],
        mut arguments: Arguments,
    ) -> Result<Value, Error> {
        self.spend(scope, span, names.len() / 2 + (span.end() - span.start()) / 256)?;
        let mut reached = match root {
            Root::Dot => None,
            Root::Variable(slot) => Some(self.stack[scope.base + usize::from(slot)].clone()),
            Root::Child => {
                arguments.written.next().map(|receiver| self.evaluate(scope, dot, receiver, None)).transpose()?
            }
        };
        let mut remaining = names;
        while let [name_span, rest @ ..] = remaining {
            let name = name_span.of(scope.source);
            let takes_arguments = rest.is_empty() && !arguments.is_empty();
            let value = reached.as_ref().unwrap_or(dot);
            let next = match value {
                Value::Map(map) if !takes_arguments && find_method(map.go_type().methods, name).is_none() => {
                    if let Some(recorder) = &mut self.recorder {
                        recorder.key(map, name, scope.position(*name_span));
                    }
                    match map.get_by_prefix(name_prefix(scope.source, *name_span), name) {
                        Some(Value::Nil) | None if !rest.is_empty() && map.zero_element().is_nil() => {
                            return Err(self.nil_key(scope, span, map, *name_span, rest[0]));
                        }
                        found => found.unwrap_or_else(|| map.zero_element()),
                    }
                }
                Value::Absent => return Ok(Value::Absent),
                _ => {
                    let given = if rest.is_empty() {
                        std::mem::replace(&mut arguments, Arguments::NONE)
                    } else {
                        Arguments::NONE
                    };
                    self.member(scope, dot, span, value, *name_span, given)?
                }
            };
            if rest.is_empty() {
                return Ok(next);
            }
            (reached, remaining) = (Some(next), rest);
        }
        Ok(Value::Absent)
    }

    /// The error for asking `map`'s nil `key` for the field `wanted`.
    #[cold]
    fn nil_key(&self, scope: &Scope, span: Span, map: &Map, key: Span, wanted: Span) -> Error {
        let path = match self.stack.first().and_then(|root| blame::path_to(root, map)) {
            Some(path) => format!("{path}.{}", scope.text(key)),
            None => String::from_utf8_lossy(&scope.source[span.start()..key.end()]).into_owned(),
        };
        scope.locate(
            span,
            Error::new(format!("nil pointer evaluating interface {{}}.{}", scope.text(wanted))).with_nil_path(path),
        )
    }

    /// A method's result or a struct's field.
    #[inline(never)]
    fn member(
        &mut self,
        scope: &Scope,
        dot: &Value,
        span: Span,
        receiver: &Value,
        name_span: Span,
        arguments: Arguments,
    ) -> Result<Value, Error> {
        let name = name_span.of(scope.source);
        if let Some((method, receiver)) = method_of(receiver, name) {
            let signature = Signature { name: name_span, params: method.params, rest: None, span };
            let base = self.push_arguments(scope, dot, &signature, arguments)?;
            let result = (method.call)(&mut self.context.budget, receiver, Args(&self.stack[base..]));
            if let (Some(recorder), Ok(result)) = (&mut self.recorder, &result) {
                recorder.method(name, receiver, &self.stack[base..], result, scope.position(span));
            }
            self.stack.truncate(base);
            return result
                .and_then(|value| self.within_limits(value))
                .map_err(|fault| failed_call(scope, &signature, fault));
        }
        let field = receiver.as_struct().and_then(|structure| structure.field(name));
        if let Some(field) = field.filter(|_| arguments.is_empty()) {
            return Ok(field.clone());
        }
        let name = String::from_utf8_lossy(name);
        if receiver.is_nil() {
            let path = String::from_utf8_lossy(&scope.source[span.start()..name_span.start() - 1]);
            let path = if path.is_empty() { "the dot".into() } else { path.into_owned() };
            Err(scope
                .locate(span, Error::new(format!("nil pointer evaluating interface {{}}.{name}")).with_nil_path(path)))
        } else if field.is_some() || receiver.as_map().is_some() {
            scope.fail(span, format!("{name} is not a method but has arguments"))
        } else {
            scope.fail(span, format!("can't evaluate field {name} in type {}", receiver.type_name()))
        }
    }

    #[inline(never)]
    fn call(
        &mut self,
        scope: &Scope,
        dot: &Value,
        span: Span,
        function: &'static Function,
        arguments: Arguments,
    ) -> Result<Value, Error> {
        let signature = Signature { name: span, params: function.params, rest: function.rest, span };
        let result = match function.action {
            Action::Compute(compute) => {
                let base = self.push_arguments(scope, dot, &signature, arguments)?;
                if let Some(recorder) = &mut self.recorder {
                    recorder.call(&scope.text(span), &self.stack[base..], scope.position(span));
                }
                self.context.site = scope.source.as_ptr().addr() + span.start();
                self.context.tpl_text = scope.file_name.is_none().then(|| scope.file.source().clone());
                let result = compute(&mut self.context, Args(&self.stack[base..]));
                self.stack.truncate(base);
                result
            }
            Action::StopAt(truth) => return self.short_circuit(scope, dot, &signature, truth, arguments),
            Action::Include | Action::Tpl => {
                let base = self.push_arguments(scope, dot, &signature, arguments)?;
                let args = Args(&self.stack[base..]);
                let text = args.str(0).clone();
                let data = if args.value(1).is_nil() { Value::Absent } else { args.value(1).clone() };
                self.stack.truncate(base);
                Ok(match function.action {
                    Action::Include => self.include(scope, span, &text, &data)?,
                    _ => self.tpl(scope, span, &text, &data)?,
                })
            }
        };
        result.and_then(|value| self.within_limits(value)).map_err(|fault| failed_call(scope, &signature, fault))
    }

    #[inline]
    fn within_limits(&self, value: Value) -> Result<Value, Fault> {
        if let Value::Str(text) = &value {
            check_text(text.len())?;
        }
        self.context.budget.check_memory(self.stack.len() * size_of::<Value>())?;
        Ok(value)
    }

    /// `and` and `or`: the first argument with this truth, or else the last.
    fn short_circuit(
        &mut self,
        scope: &Scope,
        dot: &Value,
        signature: &Signature,
        truth: bool,
        arguments: Arguments,
    ) -> Result<Value, Error> {
        let mut last = None;
        for argument in arguments.written {
            let value = self.argument(scope, dot, argument, Param::Any)?;
            if value.is_true() == truth {
                return Ok(value);
            }
            last = Some(value);
        }
        arguments.piped.map(|(value, _)| value).or(last).ok_or_else(|| wrong_count(scope, signature, 0))
    }

    /// Puts the checked arguments on the stack, and returns where they start.
    #[inline]
    fn push_arguments(
        &mut self,
        scope: &Scope,
        dot: &Value,
        signature: &Signature,
        arguments: Arguments,
    ) -> Result<usize, Error> {
        let base = self.stack.len();
        let Arguments { written, piped } = arguments;
        let is_piped = piped.is_some();
        let wrong_count = || wrong_count(scope, signature, written.count() + usize::from(is_piped));
        let mut params = signature.params.iter().copied();
        for argument in written {
            let param = params.next().or(signature.rest).ok_or_else(wrong_count)?;
            let value = self.argument(scope, dot, argument, param)?;
            let value = convert(value, param)
                .map_err(|found| wrong_type(scope, argument.node.span, signature, param, &found))?;
            self.stack.push(value);
        }
        if let Some((value, span)) = piped {
            let param = params.next().or(signature.rest).ok_or_else(wrong_count)?;
            let value = convert(value, param).map_err(|found| wrong_type(scope, span, signature, param, &found))?;
            self.stack.push(value);
        }
        if params.next().is_some() { Err(wrong_count()) } else { Ok(base) }
    }

    /// Evaluates an argument. A constant takes the parameter's type if it can.
    #[inline]
    fn argument(&mut self, scope: &Scope, dot: &Value, argument: Tree, param: Param) -> Result<Value, Error> {
        let constant = match (argument.node.op, param) {
            (Op::Nil, _) => Some(Value::Absent),
            (_, Param::Any | Param::Text) => None,
            (Op::Int(number), _) => Number::Whole(number.into()).to_value(param),
            (Op::Number(index), _) => scope.file.numbers[index as usize].to_value(param),
            _ => None,
        };
        match constant {
            Some(value) => self.spend(scope, argument.node.span, 1).map(|()| value),
            None => self.evaluate(scope, dot, argument, None),
        }
    }
}

#[cold]
fn evaluate_rare(scope: &Scope, span: Span, op: Op) -> Result<Value, Error> {
    match op {
        Op::Number(index) => match scope.file.numbers[index as usize].to_value(Param::Any) {
            Some(value) => Ok(value),
            None => scope.fail(span, "the constant overflows int"),
        },
        Op::Nil => scope.fail(span, "nil is not a command"),
        Op::UndefinedVariable => scope.fail(span, "undefined variable: it has no value here"),
        _ => scope.fail(span, "can't give argument to non-function"),
    }
}

/// The value as an argument for `param`, or back again if it cannot be one.
#[inline(always)]
fn convert(value: Value, param: Param) -> Result<Value, Value> {
    match value {
        Value::Absent => param.nil().ok_or(Value::Absent),
        value if param.accepts(&value) => Ok(value),
        value => Err(value),
    }
}

/// [`prefix_of`] a name, in one load where the source goes on for long enough.
#[inline]
fn name_prefix(source: &[u8], name: Span) -> u64 {
    let length = name.end() - name.start();
    match source[name.start()..].first_chunk() {
        Some(first) => u64::from_be_bytes(*first) & !(u64::MAX.checked_shr(8 * length.min(8) as u32).unwrap_or(0)),
        None => prefix_of(name.of(source)),
    }
}

#[inline]
fn find_method(methods: &'static [Method], name: &[u8]) -> Option<&'static Method> {
    methods.iter().find(|method| method.name.as_bytes().first() == name.first() && method.name.as_bytes() == name)
}

/// A method, and the value to call it on, which may be embedded in `receiver`.
fn method_of<'v>(receiver: &'v Value, name: &[u8]) -> Option<(&'static Method, &'v Value)> {
    let methods = match receiver {
        Value::Map(map) => map.go_type().methods,
        Value::List(list) => list.go_type().methods,
        Value::Struct(structure) => structure.go_type().methods,
        Value::Int(_, int_type) => crate::functions::integer_methods(*int_type),
        _ => &[],
    };
    match find_method(methods, name) {
        Some(method) => Some((method, receiver)),
        None => receiver.as_struct()?.embedded().find_map(|inner| method_of(inner, name)),
    }
}

#[cold]
fn failed_call(scope: &Scope, signature: &Signature, fault: Fault) -> Error {
    let error = match fault {
        Fault::Limit(limit) => limit.into(),
        Fault::Invalid(cause) => Error::new(format!("error calling {}: {cause}", scope.text(signature.name))),
        Fault::Raised(message) => Error::new(message).of_class(ErrorClass::Refusal),
    };
    scope.locate(signature.span, error)
}

#[cold]
fn wrong_count(scope: &Scope, signature: &Signature, given: usize) -> Error {
    let at_least = if signature.rest.is_some() { "at least " } else { "" };
    let (name, wanted) = (scope.text(signature.name), signature.params.len());
    scope.locate(
        signature.span,
        Error::new(format!("wrong number of args for {name}: want {at_least}{wanted} got {given}")),
    )
}

#[cold]
fn wrong_type(scope: &Scope, span: Span, signature: &Signature, param: Param, found: &Value) -> Error {
    let found_type = if found.is_nil() { "nil".into() } else { found.type_name() };
    let error = Error::new(format!(
        "wrong type for {}: expected {}; got {found_type}",
        scope.text(signature.name),
        param.go_name()
    ));
    match span.of(scope.source) {
        path @ [b'.' | b'$', _, ..] if found.is_nil() => {
            scope.locate(span, error.with_nil_path(String::from_utf8_lossy(path).into_owned()))
        }
        _ => scope.locate(span, error),
    }
}
