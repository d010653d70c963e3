//! Parses text, actions and control structures.

use foldhash::HashMap;

use super::cursor::{Cursor, Parsed};
use super::expression::Place;
use super::variables::Variables;
use super::{Body, Children, Node, Op, Span, Template};
use crate::budget::check_text;
use crate::go::{unicode, utf8};
use crate::limits::MAX_SYNTAX_DEPTH;
use crate::{Budget, Limit, Str};

/// Source bytes for each node in typical templates, to size the tree at once.
const BYTES_PER_NODE: usize = 12;
const MAX_RESERVED_NODES: usize = 4096;

pub(super) struct Parser<'s> {
    pub(super) cursor: Cursor<'s>,
    pub(super) template: Template,
    pub(super) variables: Variables<'s>,
    budget: &'s mut Budget,
    define_indexes: HashMap<Str, usize>,
    depth: usize,
    in_range: bool,
}

/// What ended a block. After `Else`, the rest of its action is still to be read.
#[derive(PartialEq)]
enum Ending {
    Source,
    End,
    Else,
}

pub(super) fn parse(budget: &mut Budget, source: &[u8]) -> Parsed<Template> {
    check_text(source.len())
        .and_then(|()| budget.scan(source.len()))
        .map_err(|limit| (limit.into(), Span::default()))?;
    let mut parser = Parser {
        cursor: Cursor { source, at: 0 },
        template: Template::default(),
        variables: Variables::new(),
        budget,
        define_indexes: HashMap::default(),
        depth: 0,
        in_range: false,
    };
    parser.template.nodes.reserve((source.len() / BYTES_PER_NODE + 2).min(MAX_RESERVED_NODES));
    let (ending, action) = parser.block()?;
    match ending {
        Ending::Source => {}
        Ending::End => return parser.cursor.fail(action, "unexpected {{end}}"),
        Ending::Else => return parser.cursor.fail(action, "unexpected {{else}}"),
    }
    parser.template.main = parser.body(0);
    parser.template.nodes.shrink_to_fit();
    Ok(parser.template)
}

impl Parser<'_> {
    #[inline]
    pub(super) fn push(&mut self, op: Op, span: Span) -> usize {
        self.template.nodes.push(Node { op, span, size: 1 });
        self.template.nodes.len() - 1
    }

    /// Makes every node since `index` its descendant.
    #[inline]
    pub(super) fn close(&mut self, index: usize) {
        self.template.nodes[index].size = (self.template.nodes.len() - index) as u32;
    }

    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> Parsed<()> {
        // The other tables grow no faster than the nodes, and each may be half empty.
        let size =
            self.template.nodes.len() * 2 * size_of::<Node>() + self.template.field_names.len() * size_of::<Span>();
        self.budget.spend(steps).and_then(|()| self.budget.check_memory(size)).or_else(|limit| self.refuse(limit))
    }

    #[cold]
    fn refuse(&self, limit: Limit) -> Parsed<()> {
        Err((limit.into(), self.cursor.span_from(self.cursor.at)))
    }

    #[inline]
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_SYNTAX_DEPTH {
            self.refuse(Limit::SyntaxDepth)?;
        }
        self.depth += 1;
        let parsed = parse(self)?;
        self.depth -= 1;
        Ok(parsed)
    }

    /// Parses statements, and returns what ended them with the offset of its action.
    fn block(&mut self) -> Parsed<(Ending, usize)> {
        let block = self.push(Op::Block, self.cursor.span_from(self.cursor.at));
        let ending = loop {
            self.spend(1)?;
            let (text, action) = self.cursor.text();
            if text.start < text.end {
                self.push(Op::Text, text);
            }
            let Some(action) = action else { break (Ending::Source, self.cursor.at) };
            if !self.cursor.comment()?
                && let Some(ending) = self.action(action)?
            {
                break (ending, action);
            }
        };
        self.close(block);
        Ok(ending)
    }

    fn action(&mut self, action: usize) -> Parsed<Option<Ending>> {
        self.cursor.skip_space();
        let start = self.cursor.at;
        let could_be_keyword =
            matches!(self.cursor.rest(), [b'e' | b'w' | b'r' | b'b' | b'c' | b't' | b'd', ..] | [b'i', b'f', ..]);
        match if could_be_keyword { self.cursor.name()? } else { b"" } {
            b"end" => return self.cursor.expect_action_end("{{end}}").map(|()| Some(Ending::End)),
            b"else" => return Ok(Some(Ending::Else)),
            b"if" => self.nested(|parser| parser.choice(Op::If, "if", action))?,
            b"with" => self.nested(|parser| parser.choice(Op::With, "with", action))?,
            b"range" => self.nested(|parser| parser.range(action))?,
            b"break" => self.jump(Op::Break, "{{break}}", action)?,
            b"continue" => self.jump(Op::Continue, "{{continue}}", action)?,
            b"template" => self.template_call(action).map(drop)?,
            b"block" => self.block_definition(action)?,
            b"define" if self.depth == 0 => {
                let name = self.template_name()?;
                self.cursor.expect_action_end("{{define}}")?;
                self.definition(name, action)?;
            }
            b"define" => return self.cursor.fail(start, "{{define}} cannot be inside another block"),
            _ => {
                self.cursor.at = start;
                self.pipeline(Place::Action)?;
            }
        }
        Ok(None)
    }

    /// Parses a block that only `{{end}}` may end.
    fn last_block(&mut self, keyword: &str, opened: usize) -> Parsed<()> {
        match self.block()? {
            (Ending::End, _) => Ok(()),
            (Ending::Else, action) => self.cursor.fail(action, "expected {{end}}, found {{else}}"),
            (Ending::Source, _) => self.unclosed(keyword, opened),
        }
    }

    fn unclosed(&self, keyword: &str, opened: usize) -> Parsed<()> {
        let cause = format!("unexpected EOF: this {{{{{keyword}}}}} has no {{{{end}}}}");
        Err((crate::Error::new(cause), Span::new(opened, opened + 2)))
    }

    fn choice(&mut self, op: Op, keyword: &str, action: usize) -> Parsed<()> {
        let choice = self.push(op, self.cursor.span_from(action));
        let outer_variables = self.variables.count();
        loop {
            self.pipeline(Place::Action)?;
            let branch_variables = self.variables.count();
            match self.block()?.0 {
                Ending::End => break,
                Ending::Source => return self.unclosed(keyword, action),
                Ending::Else => self.variables.take_values_since(branch_variables),
            }
            self.cursor.skip_space();
            let after_else = self.cursor.at;
            if self.cursor.word() != keyword.as_bytes() {
                self.cursor.at = after_else;
                self.cursor.expect_action_end("{{else}}")?;
                self.last_block(keyword, action)?;
                break;
            }
            self.cursor.name()?;
        }
        self.variables.leave(outer_variables);
        self.close(choice);
        Ok(())
    }

    fn range(&mut self, action: usize) -> Parsed<()> {
        let range = self.push(Op::Block, self.cursor.span_from(action));
        let outer_variables = self.variables.count();
        let (key, element) = self.pipeline(Place::Range)?;
        self.template.nodes[range].op = Op::Range { key, element };
        let body_variables = self.variables.count();
        let was_in_range = std::mem::replace(&mut self.in_range, true);
        let ending = self.block()?.0;
        self.in_range = was_in_range;
        match ending {
            Ending::End => {}
            Ending::Source => return self.unclosed("range", action),
            Ending::Else => {
                self.variables.take_values_since(body_variables);
                self.cursor.expect_action_end("{{else}}")?;
                self.last_block("range", action)?;
            }
        }
        self.variables.leave(outer_variables);
        self.close(range);
        Ok(())
    }

    fn jump(&mut self, op: Op, keyword: &str, action: usize) -> Parsed<()> {
        if !self.in_range {
            return self.cursor.fail(action, format!("{keyword} outside {{{{range}}}}"));
        }
        self.push(op, self.cursor.span_from(action));
        self.cursor.expect_action_end(keyword)
    }

    fn template_name(&mut self) -> Parsed<Str> {
        self.cursor.skip_space();
        match self.cursor.peek() {
            Some(b'"' | b'`') => self.string(),
            _ => self.cursor.unexpected("place of a template's name"),
        }
    }

    /// Returns the name, and whether a pipeline follows it.
    fn template_call(&mut self, action: usize) -> Parsed<(Str, bool)> {
        let name = self.template_name()?;
        let op = Op::Template { name: self.add_string(name.clone()) };
        let call = self.push(op, self.cursor.span_from(action));
        self.cursor.skip_space();
        let has_pipeline = !self.cursor.eat_action_end();
        if has_pipeline {
            self.pipeline(Place::Action)?;
        }
        self.close(call);
        Ok((name, has_pipeline))
    }

    fn block_definition(&mut self, action: usize) -> Parsed<()> {
        match self.template_call(action)? {
            (name, true) => self.definition(name, action),
            (_, false) => self.cursor.fail(action, "missing value for {{block}}"),
        }
    }

    fn definition(&mut self, name: Str, action: usize) -> Parsed<()> {
        let header = self.cursor.span_from(action);
        let define = self.push(Op::Define, header);
        let outer_variables = std::mem::replace(&mut self.variables, Variables::new());
        let was_in_range = std::mem::replace(&mut self.in_range, false);
        self.nested(|parser| parser.last_block("define", action))?;
        self.close(define);
        let body = self.body(define + 1);
        (self.variables, self.in_range) = (outer_variables, was_in_range);

        let defines = &mut self.template.defines;
        let index = *self.define_indexes.entry(name.clone()).or_insert(defines.len());
        match defines.get_mut(index) {
            None => defines.push((name, body)),
            Some((_, earlier)) if earlier.is_blank => *earlier = body,
            Some(_) if body.is_blank => {}
            Some(_) => return Err((crate::Error::new(format!("multiple definition of template {name:?}")), header)),
        }
        Ok(())
    }

    fn body(&self, block: usize) -> Body {
        let is_blank = Children(&self.template.nodes[block + 1..]).all(|statement| match statement.node.op {
            Op::Text => utf8::runes(statement.node.span.of(self.cursor.source)).all(|rune| unicode::is_space(rune.0)),
            op => matches!(op, Op::Define),
        });
        Body { block, slots: self.variables.slots(), is_blank }
    }
}
