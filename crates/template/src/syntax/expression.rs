//! Parses pipelines, commands and operands.

use super::cursor::Parsed;
use super::statement::Parser;
use super::variables::Resolution;
use super::{Node, Number, Op, Root, Slot, Span, Target};
use crate::Str;
use crate::functions::FunctionId;
use crate::go::strconv;

/// Where a pipeline stands, which decides how it ends and what it may declare.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Action,
    Range,
    Parentheses,
}

/// A variable on the left of `:=` or `=`.
#[derive(Clone, Copy)]
struct Declared<'s> {
    name: &'s [u8],
    slot: Slot,
}

#[derive(Default)]
struct Declaration<'s> {
    key: Option<Declared<'s>>,
    value: Option<Declared<'s>>,
    is_assignment: bool,
}

impl<'s> Parser<'s> {
    /// Parses a pipeline and what closes it. Returns the targets of a `range`'s key and of the value.
    pub(super) fn pipeline(&mut self, place: Place) -> Parsed<(Target, Target)> {
        self.cursor.skip_space();
        let start = self.cursor.at;
        let pipeline = self.push(Op::Pipeline { target: Target::None }, Span::default());
        let declaration =
            if self.cursor.peek() == Some(b'$') { self.declaration(place)? } else { Declaration::default() };
        let mut is_first = true;
        loop {
            let end = self.cursor.at;
            self.cursor.skip_space();
            if if place == Place::Parentheses { self.cursor.eat(b')') } else { self.cursor.eat_action_end() } {
                self.template.nodes[pipeline].span = Span::new(start, end);
                break;
            }
            self.command(is_first, place)?;
            is_first = false;
        }
        if is_first {
            return self.cursor.fail(start, "missing value for command");
        }
        let key = self.target(declaration.key, declaration.is_assignment)?;
        let target = self.target(declaration.value, declaration.is_assignment)?;
        self.template.nodes[pipeline].op = Op::Pipeline { target };
        self.close(pipeline);
        Ok((key, target))
    }

    /// Reads `$x :=`, `$x =` or `$key, $x :=` if that is what follows.
    fn declaration(&mut self, place: Place) -> Parsed<Declaration<'s>> {
        let mut declaration = Declaration::default();
        loop {
            let start = self.cursor.at;
            if !self.cursor.eat(b'$') {
                return self.cursor.fail(start, "range can only initialize variables");
            }
            let name = self.cursor.name()?;
            self.cursor.skip_space();
            match self.cursor.rest() {
                [b':', b'=', ..] | [b'=', ..] => {
                    declaration.is_assignment = !self.cursor.eat(b':');
                    self.cursor.at += 1;
                    declaration.value = Some(self.declare(name, start)?);
                    return Ok(declaration);
                }
                [b',', ..] if place == Place::Range && declaration.key.is_none() => {
                    declaration.key = Some(self.declare(name, start)?);
                    self.cursor.at += 1;
                    self.cursor.skip_space();
                }
                [b',', ..] => return self.cursor.fail(start, "too many declarations"),
                _ => {
                    // Go reads `range $a, $b` as `range $a := $b`.
                    self.cursor.at = start;
                    return Ok(Declaration { value: declaration.key, ..Declaration::default() });
                }
            }
        }
    }

    fn declare(&mut self, name: &'s [u8], start: usize) -> Parsed<Declared<'s>> {
        match self.variables.mention(name) {
            Some(slot) => Ok(Declared { name, slot }),
            None => self.cursor.fail(start, format!("over the variable limit: {} may be in scope", Slot::MAX)),
        }
    }

    #[inline]
    fn target(&mut self, declared: Option<Declared>, is_assignment: bool) -> Parsed<Target> {
        let Some(Declared { name, slot }) = declared else { return Ok(Target::None) };
        if !is_assignment {
            self.variables.give_value(slot);
            return Ok(Target::Slot(slot));
        }
        Ok(if let Resolution::Slot(slot) = self.resolve(name)? { Target::Slot(slot) } else { Target::Undefined })
    }

    fn resolve(&mut self, name: &[u8]) -> Parsed<Resolution> {
        self.spend(self.variables.count() * (1 + name.len() / 32) / 8)?;
        Ok(self.variables.resolve(name))
    }

    fn command(&mut self, is_first: bool, place: Place) -> Parsed<()> {
        let start = self.cursor.at;
        let head = self.template.nodes.len();
        let mut has_arguments = false;
        self.operand()?;
        loop {
            let follows_space = self.cursor.skip_space();
            match self.cursor.peek() {
                Some(b'|') => break self.cursor.at += 1,
                Some(b')') if place == Place::Parentheses => break,
                Some(b')') => return self.cursor.fail(self.cursor.at, "unexpected right paren"),
                _ if self.cursor.at_action_end() && place != Place::Parentheses => break,
                _ if self.cursor.at_action_end() => return self.cursor.fail(start, "unclosed left paren"),
                _ if follows_space => self.operand()?,
                _ => return self.cursor.unexpected("operand"),
            }
            has_arguments = true;
        }
        match self.template.nodes[head].op {
            Op::Call(_) | Op::Fields { .. } | Op::UndefinedVariable => {}
            Op::Variable(_) | Op::Pipeline { .. } if !is_first => self.template.nodes[head].op = Op::NotAFunction,
            _ if !is_first => return self.cursor.fail(start, "non executable command in pipeline"),
            _ if has_arguments => self.template.nodes[head].op = Op::NotAFunction,
            _ => {}
        }
        self.close(head);
        Ok(())
    }

    fn operand(&mut self) -> Parsed<()> {
        self.spend(1)?;
        let start = self.cursor.at;
        let index = self.template.nodes.len();
        let op = match self.cursor.rest() {
            [b'.', b'0'..=b'9', ..] | [b'0'..=b'9' | b'+' | b'-', ..] => self.number()?,
            [b'.', ..] => match self.fields(Root::Dot)? {
                Some(fields) => fields,
                None => {
                    self.cursor.at += 1;
                    self.cursor.name().map(|_| Op::Dot)?
                }
            },
            [b'"' | b'`', ..] => {
                let string = self.string()?;
                Op::String(self.add_string(string))
            }
            [b'$', ..] => self.variable()?,
            [b'\'', ..] => self.character()?,
            [b'(', ..] => {
                self.cursor.at += 1;
                self.nested(|parser| parser.pipeline(Place::Parentheses))?;
                return self.fields_of_result(index, start);
            }
            _ => self.identifier()?,
        };
        self.push(op, self.cursor.span_from(start));
        if matches!(op, Op::Call(_)) { self.fields_of_result(index, start) } else { Ok(()) }
    }

    /// Reads `.a.b` if it follows.
    #[inline]
    fn fields(&mut self, root: Root) -> Parsed<Option<Op>> {
        let (start, first) = (self.cursor.at, self.template.field_names.len());
        while matches!(self.cursor.rest(), [b'.', next, ..] if !next.is_ascii_digit()) {
            self.cursor.at += 1;
            let name_start = self.cursor.at;
            if self.cursor.name()?.is_empty() {
                self.cursor.at -= 1;
                break;
            }
            self.template.field_names.push(self.cursor.span_from(name_start));
            if self.template.field_names.len() - first > u16::MAX.into() {
                return self.cursor.fail(start, format!("over the field limit: a chain may have {}", u16::MAX));
            }
        }
        let count = (self.template.field_names.len() - first) as u16;
        Ok((count > 0).then_some(Op::Fields { root, first: first as u32, count }))
    }

    /// Makes the node at `index` the receiver of the fields that follow, if any do.
    #[inline]
    fn fields_of_result(&mut self, index: usize, start: usize) -> Parsed<()> {
        if self.cursor.peek() == Some(b'.')
            && let Some(op) = self.fields(Root::Child)?
        {
            self.spend((self.template.nodes.len() - index) / 16)?;
            self.template.nodes.insert(index, Node { op, span: self.cursor.span_from(start), size: 1 });
            self.close(index);
        }
        Ok(())
    }

    fn variable(&mut self) -> Parsed<Op> {
        let start = self.cursor.at;
        self.cursor.at += 1;
        let name = self.cursor.name()?;
        match self.resolve(name)? {
            Resolution::Slot(slot) => Ok(self.fields(Root::Variable(slot))?.unwrap_or(Op::Variable(slot))),
            Resolution::NoValue => self.fields(Root::Dot).map(|_| Op::UndefinedVariable),
            Resolution::Unknown => self.cursor.fail(start, format!("undefined variable \"${}\"", Str::new(name))),
        }
    }

    fn identifier(&mut self) -> Parsed<Op> {
        let start = self.cursor.at;
        let name = self.cursor.name()?;
        match name {
            b"" => return self.cursor.unexpected("command"),
            b"true" => return Ok(Op::Bool(true)),
            b"false" => return Ok(Op::Bool(false)),
            b"nil" => return Ok(Op::Nil),
            _ => {}
        }
        let Some(id) = FunctionId::find(name) else {
            return self.cursor.fail(start, format!("function {:?} not defined", Str::new(name)));
        };
        if id.function().needs_helm_4 {
            self.template.helm_4_call.get_or_insert(self.cursor.span_from(start));
        }
        Ok(Op::Call(id))
    }

    pub(super) fn string(&mut self) -> Parsed<Str> {
        let start = self.cursor.at;
        if self.cursor.peek() == Some(b'`') {
            let raw = self.cursor.raw_string()?;
            return Ok(raw.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<u8>>().into());
        }
        match self.cursor.quoted(b'"')? {
            (inside, true) => Ok(Str::new(inside)),
            (inside, _) => match strconv::unescape(inside) {
                Some(text) => Ok(text.into()),
                None => self.cursor.fail(start, "invalid syntax: the string has an unknown escape"),
            },
        }
    }

    pub(super) fn add_string(&mut self, string: Str) -> u32 {
        self.template.strings.push(string);
        self.template.strings.len() as u32 - 1
    }

    fn character(&mut self) -> Parsed<Op> {
        let start = self.cursor.at;
        match strconv::unescape_character(self.cursor.quoted(b'\'')?.0) {
            Some(code) => Ok(Op::Int(code.cast_signed())),
            None => self.cursor.fail(start, "malformed character constant"),
        }
    }

    fn number(&mut self) -> Parsed<Op> {
        let start = self.cursor.at;
        let Some(number) = Number::parse(self.cursor.number()?) else {
            return self.cursor.fail(start, "illegal number syntax");
        };
        if let Number::Whole(whole) = number
            && let Ok(small) = whole.try_into()
        {
            return Ok(Op::Int(small));
        }
        self.template.numbers.push(number);
        Ok(Op::Number(self.template.numbers.len() as u32 - 1))
    }
}
