//! Runs text, actions and control structures.

use super::{NO_VALUE, Renderer, Scope, Written};
use crate::budget::Held;
use crate::go::fmt;
use crate::limits::MAX_DEPTH;
use crate::syntax::{Body, Children, Op, Span, Target, Template, Tree};
use crate::{Error, Limit, Value};

/// Statements traced at most, so that tracing cannot exhaust memory.
const MAX_TRACED: usize = 1 << 20;

/// How a block ended.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Onward,
    Break,
    Continue,
}

/// A `range` that is under way.
struct Loop<'t> {
    key: Target,
    element: Target,
    body: Tree<'t>,
}

impl Renderer<'_> {
    pub(super) fn run_body(
        &mut self,
        file_name: Option<&str>,
        file: &Template,
        body: &Body,
        dot: &Value,
    ) -> Result<(), Error> {
        let scope = Scope { file, source: file.source(), file_name, base: self.stack.len() };
        self.context.budget.spend(1 + body.slots / 4)?;
        self.context.budget.check_memory((scope.base + body.slots) * size_of::<Value>())?;
        self.stack.push(dot.clone());
        self.stack.resize_with(scope.base + body.slots, Value::default);
        self.run_block(&scope, dot, file.statements(body))?;
        self.stack.truncate(scope.base);
        Ok(())
    }

    /// Counts one more level of nesting. An error ends the render, so only success needs to undo it.
    #[inline]
    pub(super) fn descend(&mut self, scope: &Scope, span: Span) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(scope.locate(span, Limit::Depth)) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn spend(&mut self, scope: &Scope, span: Span, steps: usize) -> Result<(), Error> {
        self.context.budget.spend(steps).map_err(|limit| scope.locate(span, limit))
    }

    fn run_block(&mut self, scope: &Scope, dot: &Value, statements: Children) -> Result<Flow, Error> {
        for statement in statements {
            let span = statement.node.span;
            self.spend(scope, span, 1)?;
            let flow = match statement.node.op {
                Op::Text => {
                    self.write(span.of(scope.source)).map_err(|limit| scope.locate(span, limit))?;
                    self.note_written(scope, span, true);
                    continue;
                }
                Op::Pipeline { target } => {
                    let value = self.pipeline(scope, dot, statement)?;
                    if matches!(target, Target::None) {
                        self.print(&value).map_err(|limit| scope.locate(span, limit))?;
                        self.note_written(scope, span, false);
                    }
                    continue;
                }
                Op::Template { name } => {
                    self.run_template(scope, dot, statement, &scope.file.strings[name as usize])?;
                    self.note_written(scope, span, false);
                    continue;
                }
                Op::If | Op::With => self.run_choice(scope, dot, statement)?,
                Op::Range { key, element } => self.run_range(scope, dot, statement, key, element)?,
                Op::Break => Flow::Break,
                Op::Continue => Flow::Continue,
                _ => continue,
            };
            if flow != Flow::Onward {
                return Ok(flow);
            }
        }
        Ok(Flow::Onward)
    }

    #[inline]
    fn run_nested(&mut self, scope: &Scope, dot: &Value, block: Tree) -> Result<Flow, Error> {
        self.descend(scope, block.node.span)?;
        let flow = self.run_block(scope, dot, block.children)?;
        self.depth -= 1;
        Ok(flow)
    }

    #[inline]
    fn write(&mut self, text: &[u8]) -> Result<(), Limit> {
        self.reserve_output(text.len())?;
        self.output.extend_from_slice(text);
        Ok(())
    }

    fn print(&mut self, value: &Value) -> Result<(), Limit> {
        match value {
            Value::Str(text) => self.write(text),
            Value::Nil | Value::Absent => self.write(NO_VALUE),
            _ => {
                self.note_whole(value);
                fmt::print(&mut self.context.budget, &mut self.output, &fmt::printable(value))?;
                self.reserve_output(0)
            }
        }
    }

    #[inline]
    fn note_written(&mut self, scope: &Scope, span: Span, is_text: bool) {
        if let Some(trace) = &mut self.trace
            && scope.base == 0
            && trace.len() < MAX_TRACED
        {
            trace.push(Written { output_end: self.output.len(), span, is_text });
        }
    }

    fn run_template(&mut self, scope: &Scope, dot: &Value, statement: Tree, name: &[u8]) -> Result<(), Error> {
        let mut children = statement.children;
        let data = match children.next() {
            Some(pipeline) => self.pipeline(scope, dot, pipeline)?,
            None => Value::Absent,
        };
        self.run_named(scope, statement.node.span, name, &data)
    }

    fn run_choice(&mut self, scope: &Scope, dot: &Value, statement: Tree) -> Result<Flow, Error> {
        let mut children = statement.children;
        while let Some(first) = children.next() {
            let Some(branch) = children.next() else { return self.run_nested(scope, dot, first) };
            let condition = self.pipeline(scope, dot, first)?;
            if condition.is_true() {
                let dot = if matches!(statement.node.op, Op::With) { &condition } else { dot };
                return self.run_nested(scope, dot, branch);
            }
        }
        Ok(Flow::Onward)
    }

    fn run_range(
        &mut self,
        scope: &Scope,
        dot: &Value,
        range: Tree,
        key: Target,
        element: Target,
    ) -> Result<Flow, Error> {
        let mut children = range.children;
        let (Some(pipeline), Some(body)) = (children.next(), children.next()) else { return Ok(Flow::Onward) };
        let span = pipeline.node.span;
        let subject = self.pipeline(scope, dot, pipeline)?;
        self.note_whole(&subject);
        self.store(scope, span, key, &subject)?;
        let turns = Loop { key, element, body };
        let index = |index: usize| Value::int(index as i64);
        let has_run = match &subject {
            Value::List(list) => {
                self.run_turns(scope, &turns, (0..list.len()).map(|at| (index(at), list[at].clone())))?
            }
            Value::Map(map) => {
                // The body may change the map; Go goes through the entries that it had at the start.
                self.context.budget.reserve_items(2 * map.len()).map_err(|limit| scope.locate(span, limit))?;
                let entries = map.entries().to_vec();
                let _held = Held::new(size_of_val(entries.as_slice()));
                self.run_turns(scope, &turns, entries.into_iter().map(|(key, value)| (key.into(), value)))?
            }
            Value::Bytes(bytes) => self.run_turns(
                scope,
                &turns,
                bytes.iter().enumerate().map(|(at, byte)| (index(at), Value::byte(*byte))),
            )?,
            Value::Int(..) if !matches!(key, Target::None) => {
                return scope.fail(span, "can't use an integer to iterate over more than one variable");
            }
            Value::Int(count, int_type) => {
                self.run_turns(scope, &turns, (0..*count).map(|turn| (Value::Absent, Value::Int(turn, *int_type))))?
            }
            Value::Nil | Value::Absent => false,
            other => {
                return scope.fail(span, format!("range can't iterate over a value of type {}", other.type_name()));
            }
        };
        match children.next() {
            // In Go, a `break` in the `else` ends only this range, and a `continue` reaches the one around it.
            Some(otherwise) if !has_run => {
                self.run_nested(scope, dot, otherwise).map(|flow| if flow == Flow::Break { Flow::Onward } else { flow })
            }
            _ => Ok(Flow::Onward),
        }
    }

    /// Returns whether there was any turn.
    fn run_turns(
        &mut self,
        scope: &Scope,
        turns: &Loop,
        items: impl Iterator<Item = (Value, Value)>,
    ) -> Result<bool, Error> {
        let span = turns.body.node.span;
        let mut has_run = false;
        for (key, element) in items {
            has_run = true;
            self.spend(scope, span, 1)?;
            self.store(scope, span, turns.key, &key)?;
            self.store(scope, span, turns.element, &element)?;
            if self.run_nested(scope, &element, turns.body)? == Flow::Break {
                break;
            }
        }
        Ok(has_run)
    }

    #[inline]
    pub(super) fn store(&mut self, scope: &Scope, span: Span, target: Target, value: &Value) -> Result<(), Error> {
        match target {
            Target::None => {}
            Target::Slot(slot) => self.stack[scope.base + usize::from(slot)] = value.clone(),
            Target::Undefined => {
                return scope.fail(span, "undefined variable: declare it with := before assigning with =");
            }
        }
        Ok(())
    }
}
