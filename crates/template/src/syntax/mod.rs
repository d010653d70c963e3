//! Compiles template text to a flat tree, with functions and variables resolved.

mod cursor;
mod expression;
mod number;
mod statement;
mod variables;

use crate::error::Frame;
use crate::functions::FunctionId;
use crate::{Budget, Error, Str};

pub(crate) use cursor::find_action;
pub(crate) use number::Number;

/// One compiled file, with the templates that it defines. Threads can share it.
#[derive(Debug, Default)]
pub struct Template {
    source: Str,
    /// The tree in pre-order: a node's children follow it.
    pub(crate) nodes: Vec<Node>,
    pub(crate) field_names: Vec<Span>,
    pub(crate) strings: Vec<Str>,
    pub(crate) numbers: Vec<Number>,
    pub(crate) main: Body,
    pub(crate) defines: Vec<(Str, Body)>,
    /// The first call of a function that only Helm 4 has.
    pub(crate) helm_4_call: Option<Span>,
}

impl Template {
    /// Compiles a file. `name` is only for errors.
    pub fn compile(name: &str, source: impl Into<Str>) -> Result<Template, Error> {
        Self::compile_within(&mut Budget::default(), Some(name), source.into())
    }

    pub(crate) fn compile_within(budget: &mut Budget, name: Option<&str>, source: Str) -> Result<Template, Error> {
        match statement::parse(budget, &source) {
            Ok(template) => Ok(Template { source, ..template }),
            Err((error, span)) => Err(error.at(Frame { file_name: name.map(str::to_owned), source, span })),
        }
    }

    pub fn source(&self) -> &Str {
        &self.source
    }

    /// Roughly the memory that the tree takes.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + self.nodes.capacity() * size_of::<Node>()
            + self.field_names.capacity() * size_of::<Span>()
            + self.strings.capacity() * size_of::<Str>()
            + self.numbers.capacity() * size_of::<Number>()
    }
}

/// The statements of a file or a `define`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Body {
    /// The index of its `Block`.
    pub(crate) block: usize,
    /// Slots for variables, `$` being the first.
    pub(crate) slots: usize,
    /// Only white space and comments, so it replaces no other definition.
    pub(crate) is_blank: bool,
}

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// The text limit keeps offsets within 32 bits.
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub(crate) fn start(self) -> usize {
        self.start as usize
    }

    pub(crate) fn end(self) -> usize {
        self.end as usize
    }

    #[inline]
    pub(crate) fn of(self, source: &[u8]) -> &[u8] {
        &source[self.start()..self.end()]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) span: Span,
    /// Nodes in this subtree, itself included.
    size: u32,
}

/// What a node does. Each comment names its children.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// Statements.
    Block,
    Text,
    /// A pipeline and a block for each `if` and `else if`, then perhaps the `else` block.
    If,
    /// As `If`.
    With,
    /// A pipeline, the body, and perhaps the `else` block.
    Range {
        key: Target,
        element: Target,
    },
    /// Perhaps a pipeline. The name is an index into the strings.
    Template {
        name: u32,
    },
    Break,
    Continue,
    /// A `define`, whose block is not run where it stands.
    Define,
    /// Commands. As a statement, it prints unless it has a target.
    Pipeline {
        target: Target,
    },
    /// Arguments.
    Call(FunctionId),
    /// The receiver if the root is `Child`, then a method's arguments. The fields are a range of the field names.
    Fields {
        root: Root,
        first: u32,
        count: u16,
    },
    Dot,
    Variable(Slot),
    String(u32),
    /// A small whole constant; any other is a `Number`.
    Int(i32),
    Number(u32),
    Bool(bool),
    Nil,
    /// Go lets these mistakes pass until they are reached.
    UndefinedVariable,
    NotAFunction,
}

pub(crate) type Slot = u16;

/// Where a pipeline's value is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    None,
    Slot(Slot),
    /// An assignment to a variable that was never declared.
    Undefined,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Root {
    Dot,
    Variable(Slot),
    Child,
}

/// A node with its subtree.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'t> {
    pub(crate) node: &'t Node,
    pub(crate) children: Children<'t>,
}

/// The subtrees of some siblings.
#[derive(Clone, Copy, Default)]
pub(crate) struct Children<'t>(&'t [Node]);

impl Children<'_> {
    pub(crate) const NONE: Self = Children(&[]);

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

impl<'t> Iterator for Children<'t> {
    type Item = Tree<'t>;

    #[inline]
    fn next(&mut self) -> Option<Tree<'t>> {
        let (node, rest) = self.0.split_first()?;
        let (children, siblings) = rest.split_at(node.size as usize - 1);
        self.0 = siblings;
        Some(Tree { node, children: Children(children) })
    }
}

impl Template {
    pub(crate) fn statements(&self, body: &Body) -> Children<'_> {
        Children(&self.nodes[body.block..]).next().map(|block| block.children).unwrap_or_default()
    }
}
