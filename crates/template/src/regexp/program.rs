//! Turns a parsed pattern into instructions.

use super::class::Class;
use super::parse::{Look, Node};
use crate::{Budget, Limit};

#[derive(Clone, Copy)]
pub(super) enum Instruction {
    Character(char),
    Class(usize),
    Look(Look),
    /// Notes the position as a group's start or end.
    Save(usize),
    /// Goes on at `first`, and at `second` if that fails. Forks are numbered from 0.
    Fork {
        number: u32,
        first: u32,
        second: u32,
    },
    Jump(usize),
    Match,
}

pub(super) struct Program {
    pub(super) instructions: Vec<Instruction>,
    pub(super) classes: Vec<Class>,
    pub(super) forks: u32,
}

impl Program {
    pub(super) fn size(&self) -> usize {
        self.instructions.capacity() * size_of::<Instruction>() + self.classes.iter().map(Class::size).sum::<usize>()
    }
}

pub(super) fn compile(budget: &mut Budget, root: &Node, classes: Vec<Class>) -> Result<Program, Limit> {
    let mut program = Program { instructions: Vec::new(), classes, forks: 0 };
    program.emit(budget, root)?;
    program.push(Instruction::Match);
    Ok(program)
}

impl Program {
    fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    /// Keeps a place for an instruction whose target is not known yet.
    fn reserve(&mut self) -> usize {
        self.push(Instruction::Match)
    }

    /// Makes the instruction at `at` choose between `inside` and whatever is emitted next.
    fn fork(&mut self, at: usize, inside: usize, prefers_inside: bool) {
        let (inside, past) = (inside as u32, self.instructions.len() as u32);
        let (first, second) = if prefers_inside { (inside, past) } else { (past, inside) };
        self.instructions[at] = Instruction::Fork { number: self.forks, first, second };
        self.forks += 1;
    }

    fn emit(&mut self, budget: &mut Budget, node: &Node) -> Result<(), Limit> {
        budget.spend(1)?;
        budget.check_memory(2 * size_of_val(self.instructions.as_slice()))?;
        match node {
            Node::Character(character) => self.instructions.push(Instruction::Character(*character)),
            Node::Class(index) => self.instructions.push(Instruction::Class(*index)),
            Node::Look(look) => self.instructions.push(Instruction::Look(*look)),
            Node::Sequence(nodes) => nodes.iter().try_for_each(|node| self.emit(budget, node))?,
            Node::Alternatives(nodes) => self.alternatives(budget, nodes)?,
            Node::Group(index, node) => {
                self.push(Instruction::Save(2 * index));
                self.emit(budget, node)?;
                self.push(Instruction::Save(2 * index + 1));
            }
            Node::Repeat { node, least, most, is_greedy } => self.repeat(budget, node, *least, *most, *is_greedy)?,
        }
        Ok(())
    }

    fn alternatives(&mut self, budget: &mut Budget, nodes: &[Node]) -> Result<(), Limit> {
        let Some((last, others)) = nodes.split_last() else { return Ok(()) };
        let mut exits = Vec::new();
        for node in others {
            let fork = self.reserve();
            self.emit(budget, node)?;
            exits.push(self.reserve());
            self.fork(fork, fork + 1, true);
        }
        self.emit(budget, last)?;
        for exit in exits {
            self.instructions[exit] = Instruction::Jump(self.instructions.len());
        }
        Ok(())
    }

    /// Copies the node, each copy past `least` being optional. Without a `most`, the last copy loops.
    fn repeat(
        &mut self,
        budget: &mut Budget,
        node: &Node,
        least: u32,
        most: Option<u32>,
        is_greedy: bool,
    ) -> Result<(), Limit> {
        let mut skips = Vec::new();
        let mut last_copy = 0;
        for copy in 0..most.unwrap_or(least.max(1)) {
            if copy >= least {
                skips.push(self.reserve());
            }
            last_copy = self.instructions.len();
            self.emit(budget, node)?;
        }
        if most.is_none() {
            let again = self.reserve();
            self.fork(again, last_copy, is_greedy);
        }
        for skip in skips {
            self.fork(skip, skip + 1, is_greedy);
        }
        Ok(())
    }
}
