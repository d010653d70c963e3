//! Reads RE2's syntax. Errors do not quote the pattern, which may come from values.

use regex_syntax::hir::ClassUnicode;

use super::class::{self, Class};
use crate::limits::MAX_SYNTAX_DEPTH;
use crate::{Budget, Fault, Limit};

/// The most that counted repeats may multiply to.
const MAX_REPEAT: u32 = 1000;
/// Memory that one byte of a pattern may take in the tree.
const BYTES_PER_PATTERN_BYTE: usize = 128;

pub(super) enum Node {
    Character(char),
    Class(usize),
    Look(Look),
    Sequence(Vec<Node>),
    Alternatives(Vec<Node>),
    Group(usize, Box<Node>),
    Repeat { node: Box<Node>, least: u32, most: Option<u32>, is_greedy: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordBoundary,
    NoWordBoundary,
}

pub(super) struct Parsed {
    pub(super) root: Node,
    pub(super) classes: Vec<Class>,
    pub(super) group_names: Vec<Option<String>>,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_matches_line_break: bool,
    is_ungreedy: bool,
}

struct Parser<'a> {
    budget: &'a mut Budget,
    rest: &'a str,
    flags: Flags,
    classes: Vec<Class>,
    group_names: Vec<Option<String>>,
}

fn invalid<T>(cause: &str) -> Result<T, Fault> {
    Err(Fault::invalid(format!("error parsing regexp: {cause}")))
}

pub(super) fn parse(budget: &mut Budget, pattern: &[u8]) -> Result<Parsed, Fault> {
    budget.check_memory(pattern.len() * BYTES_PER_PATTERN_BYTE)?;
    budget.spend(16 + 4 * pattern.len())?;
    let rest = str::from_utf8(pattern).or_else(|_| invalid("invalid UTF-8"))?;
    let mut parser = Parser { budget, rest, flags: Flags::default(), classes: Vec::new(), group_names: vec![None] };
    let root = parser.alternatives(0)?;
    if !parser.rest.is_empty() {
        return invalid("unexpected )");
    }
    Ok(Parsed { root, classes: parser.classes, group_names: parser.group_names })
}

impl Node {
    /// How often nested counted repeats copy the innermost node, and how deep this node is.
    fn measure(&self) -> (u32, usize) {
        let (copies, depth) = match self {
            Node::Sequence(nodes) | Node::Alternatives(nodes) => {
                nodes.iter().map(Node::measure).fold((1, 0), |most, next| (most.0.max(next.0), most.1.max(next.1)))
            }
            Node::Group(_, node) => node.measure(),
            Node::Repeat { node, least, most, .. } => {
                let (copies, depth) = node.measure();
                (copies.saturating_mul(most.unwrap_or((*least).max(1))), depth)
            }
            _ => (1, 0),
        };
        (copies, depth + 1)
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    /// Reads up to and over `end`, and returns what is before it.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn alternatives(&mut self, depth: usize) -> Result<Node, Fault> {
        if depth > MAX_SYNTAX_DEPTH {
            return Err(Limit::SyntaxDepth.into());
        }
        let mut alternatives = vec![self.sequence(depth)?];
        while self.eat("|") {
            alternatives.push(self.sequence(depth)?);
        }
        Ok(Node::Alternatives(alternatives))
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Fault> {
        let mut nodes = Vec::new();
        let mut repeated_from = self.rest.len();
        let mut follows_repeat = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let Some((least, most)) = self.repetition()? else {
                let (start, count) = (self.rest.len(), nodes.len());
                self.atom(&mut nodes, depth)?;
                repeated_from = if nodes.len() > count { start } else { repeated_from };
                follows_repeat = false;
                continue;
            };
            if std::mem::replace(&mut follows_repeat, true) {
                return invalid("invalid nested repetition operator");
            }
            let Some(node) = nodes.pop() else { return invalid("missing argument to repetition operator") };
            let is_greedy = self.eat("?") == self.flags.is_ungreedy;
            let repeat = Node::Repeat { node: Box::new(node), least, most, is_greedy };
            self.budget.scan(repeated_from - self.rest.len())?;
            match repeat.measure() {
                (copies, _) if copies > MAX_REPEAT => return invalid("invalid repeat count"),
                (_, height) if height > 4 * MAX_SYNTAX_DEPTH => return Err(Limit::SyntaxDepth.into()),
                _ => nodes.push(repeat),
            }
        }
        Ok(Node::Sequence(nodes))
    }

    /// Reads `*`, `+`, `?` or `{n,m}`. A brace that starts no such thing is a plain character.
    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>, Fault> {
        for (operator, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(operator) {
                return Ok(Some(bounds));
            }
        }
        let Some((least, most, rest)) = counted_repetition(self.rest) else { return Ok(None) };
        if least > MAX_REPEAT || most.is_some_and(|most| most > MAX_REPEAT || most < least) {
            return invalid("invalid repeat count");
        }
        self.rest = rest;
        Ok(Some((least, most)))
    }

    fn atom(&mut self, nodes: &mut Vec<Node>, depth: usize) -> Result<(), Fault> {
        if self.eat(r"\Q") {
            for character in self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest)).chars() {
                nodes.push(self.literal(character)?);
            }
        } else if self.eat("(") {
            nodes.extend(self.group(depth)?);
        } else if let Some(look) = self.look() {
            nodes.push(Node::Look(look));
        } else if let Some(set) = self.set()? {
            nodes.push(self.class(set)?);
        } else {
            let character = self.character()?;
            nodes.push(self.literal(character)?);
        }
        Ok(())
    }

    fn look(&mut self) -> Option<Look> {
        let (start, end) = match self.flags.is_multiline {
            true => (Look::LineStart, Look::LineEnd),
            false => (Look::TextStart, Look::TextEnd),
        };
        let looks = [
            ("^", start),
            ("$", end),
            (r"\A", Look::TextStart),
            (r"\z", Look::TextEnd),
            (r"\b", Look::WordBoundary),
            (r"\B", Look::NoWordBoundary),
        ];
        looks.into_iter().find(|(text, _)| self.eat(text)).map(|(_, look)| look)
    }

    /// Reads what follows `(`. A group that only sets flags is no node.
    fn group(&mut self, depth: usize) -> Result<Option<Node>, Fault> {
        let outer_flags = self.flags;
        let mut index = Some(self.group_names.len());
        if self.eat("?P<") || self.eat("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let Some(name) = self.until(">").filter(is_name) else { return invalid("invalid named capture") };
            self.group_names.push(Some(name.to_owned()));
        } else if !self.eat("?") {
            self.group_names.push(None);
        } else if self.set_flags()? == ')' {
            return Ok(None);
        } else {
            index = None;
        }
        let inside = self.alternatives(depth + 1)?;
        if !self.eat(")") {
            return invalid("missing closing )");
        }
        self.flags = outer_flags;
        Ok(Some(match index {
            Some(index) => Node::Group(index, Box::new(inside)),
            None => inside,
        }))
    }

    /// Reads `i-s` and the like, and returns the `:` or `)` that ends it.
    fn set_flags(&mut self) -> Result<char, Fault> {
        let (mut setting, mut previous) = (true, None);
        loop {
            let next = self.next();
            match next {
                Some('i') => self.flags.ignores_case = setting,
                Some('m') => self.flags.is_multiline = setting,
                Some('s') => self.flags.dot_matches_line_break = setting,
                Some('U') => self.flags.is_ungreedy = setting,
                Some('-') if setting => setting = false,
                Some(end @ (':' | ')')) if previous != Some('-') => return Ok(end),
                _ => return invalid("invalid or unsupported Perl syntax"),
            }
            previous = next;
        }
    }

    fn literal(&mut self, character: char) -> Result<Node, Fault> {
        if !self.flags.ignores_case {
            return Ok(Node::Character(character));
        }
        let set = self.finish(class::range(character, character), false)?;
        self.class(set)
    }

    fn class(&mut self, set: ClassUnicode) -> Result<Node, Fault> {
        self.budget.spend(4 + set.ranges().len())?;
        self.classes.push(Class::new(set));
        Ok(Node::Class(self.classes.len() - 1))
    }

    /// Adds the other cases if the flags say so, and then negates.
    fn finish(&mut self, mut set: ClassUnicode, is_negated: bool) -> Result<ClassUnicode, Limit> {
        if self.flags.ignores_case {
            self.budget.spend(8 + set.iter().map(|range| range.len()).sum::<usize>() / 2)?;
            set.case_fold_simple();
        }
        if is_negated {
            set.negate();
        }
        Ok(set)
    }

    /// Reads `.`, `[…]`, `\d` or `\p{…}` if one follows.
    fn set(&mut self) -> Result<Option<ClassUnicode>, Fault> {
        if self.eat(".") {
            let mut set =
                if self.flags.dot_matches_line_break { ClassUnicode::empty() } else { class::range('\n', '\n') };
            set.negate();
            return Ok(Some(set));
        }
        if !self.eat("[") {
            return self.escaped_set();
        }
        let is_negated = self.eat("^");
        let mut set = self.bracket_member()?;
        while !self.eat("]") {
            self.budget.spend(set.ranges().len())?;
            set.union(&self.bracket_member()?);
        }
        if is_negated {
            set.negate();
        }
        Ok(Some(set))
    }

    fn bracket_member(&mut self) -> Result<ClassUnicode, Fault> {
        if let Some(after) = self.rest.strip_prefix("[:") {
            self.budget.scan(after.len())?;
            if let Some((name, rest)) = after.split_once(":]") {
                self.rest = rest;
                let Some(set) = class::posix(name.strip_prefix('^').unwrap_or(name)) else {
                    return invalid("invalid character class range");
                };
                return Ok(self.finish(set, name.starts_with('^'))?);
            }
        }
        if let Some(set) = self.escaped_set()? {
            return Ok(set);
        }
        let first = self.character()?;
        let last = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
        if last < first {
            return invalid("invalid character class range");
        }
        Ok(self.finish(class::range(first, last), false)?)
    }

    fn escaped_set(&mut self) -> Result<Option<ClassUnicode>, Fault> {
        const STEPS_TO_LOAD_A_TABLE: usize = 1000;
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] = *self.rest.as_bytes()
        else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let set = match class::perl(letter.to_ascii_lowercase().into()) {
            Some(set) => Some(set),
            None => {
                self.budget.spend(STEPS_TO_LOAD_A_TABLE)?;
                let name =
                    if self.eat("{") { self.until("}").map(str::to_owned) } else { self.next().map(String::from) };
                is_negated ^= name.as_ref().is_some_and(|name| name.starts_with('^'));
                name.and_then(|name| class::unicode(name.strip_prefix('^').unwrap_or(&name)))
            }
        };
        match set {
            Some(set) => Ok(Some(self.finish(set, is_negated)?)),
            None => invalid("invalid character class range"),
        }
    }

    fn character(&mut self) -> Result<char, Fault> {
        match self.next() {
            Some('\\') => self.escape().map_or_else(|| invalid("invalid escape sequence"), Ok),
            Some(character) => Ok(character),
            None => invalid("missing closing ]"),
        }
    }

    fn escape(&mut self) -> Option<char> {
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // A lone digit other than 0 would be a backreference, which RE2 lacks.
        let (digits, radix) = if octal_digits > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal_digits);
            self.rest = rest;
            (digits, 8)
        } else if self.eat("x{") {
            (self.until("}")?, 16)
        } else if self.eat("x") {
            let (digits, rest) = self.rest.split_at_checked(2)?;
            self.rest = rest;
            (digits, 16)
        } else {
            return match self.next()? {
                'a' => Some('\u{7}'),
                'f' => Some('\u{C}'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\u{B}'),
                other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other),
            };
        };
        u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')).and_then(char::from_u32)
    }
}

/// The bounds in `{n}`, `{n,}` or `{n,m}`, and what follows.
fn counted_repetition(text: &str) -> Option<(u32, Option<u32>, &str)> {
    let text = text.strip_prefix('{')?;
    let (inside, rest) = text.split_at(text.find(|character: char| !character.is_ascii_digit() && character != ',')?);
    let number = |digits: &str| {
        let is_plain = !digits.is_empty() && !digits.contains(',') && (digits == "0" || !digits.starts_with('0'));
        is_plain.then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
    Some((number(least)?, if most.is_empty() { None } else { Some(number(most)?) }, rest.strip_prefix('}')?))
}
