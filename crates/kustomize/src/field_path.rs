//! The dotted paths of replacements and vars, such as `spec.containers.[name=app].image`.

use crate::config::split_path;
use crate::embedded::Embedded;
use crate::error::Unlocated;
use crate::limits::{Budget, NODE_BYTES};
use crate::node::write::{Comments, yaml};
use crate::node::{Node, Shape};
use crate::pattern::Pattern;

/// A dot inside brackets does not separate. Brackets without `=` only serve to protect such dots.
pub fn split(path: &str) -> Vec<String> {
    let (mut steps, mut parts) = (Vec::new(), split_path(path, '.').into_iter());
    while let Some(mut step) = parts.next() {
        if step.starts_with('[') && !step.ends_with(']') {
            for part in parts.by_ref() {
                step.extend([".", &part]);
                if part.ends_with(']') {
                    break;
                }
            }
            if !step.contains('=') {
                step = step.trim_matches(['[', ']']).to_owned();
            }
        }
        steps.push(step);
    }
    steps
}

enum Step<'a> {
    Field(&'a str),
    Index(usize),
    /// The items in which a field has a value. Without a field, the item itself is compared.
    Filter(&'a str, &'a str),
    Each,
}

impl<'a> Step<'a> {
    fn parse(step: &'a str) -> Unlocated<Self> {
        if let Some(filter) = step.strip_prefix('[').and_then(|step| step.strip_suffix(']')) {
            let (field, value) =
                filter.split_once('=').ok_or_else(|| format!("{step} must have the form [field=value]"))?;
            return Ok(Self::Filter(field, value));
        }
        Ok(step.parse().map_or(if step == "*" { Self::Each } else { Self::Field(step) }, Self::Index))
    }
}

/// What must be created for the remaining steps to go on.
fn shape_before(rest: &[String], last: Shape) -> Shape {
    match rest.first().map(|step| Step::parse(step)) {
        None | Some(Ok(Step::Field(""))) => last,
        Some(Ok(Step::Field(_) | Step::Each)) => Shape::Map,
        Some(_) => Shape::List,
    }
}

/// The position of the child that one step leads to. Here a filter compares exactly, and `-` is the last item.
fn position(node: &Node, step: &str) -> Unlocated<Option<usize>> {
    let items = node.items();
    let (shape, position) = match Step::parse(step)? {
        Step::Each => return Err("* cannot be used in this path".into()),
        Step::Index(index) => (Shape::List, (index < items.len()).then_some(index)),
        Step::Field("-") => (Shape::List, items.len().checked_sub(1)),
        Step::Filter("", value) => (Shape::List, items.iter().position(|item| item.text() == value)),
        Step::Filter(field, value) => {
            (Shape::List, items.iter().position(|item| item.get(field).is_some_and(|found| found.text() == value)))
        }
        Step::Field(name) => (Shape::Map, node.entries().iter().position(|entry| entry.key == name)),
    };
    node.expect(shape).map(|()| position).map_err(|cause| format!("before {step}: {cause}"))
}

fn significant(steps: &[String]) -> impl Iterator<Item = &str> {
    steps.iter().map(|step| step.trim()).filter(|step| !step.is_empty())
}

/// The one node that a path leads to.
pub fn look_up<'a>(mut node: &'a Node, steps: &[String]) -> Unlocated<Option<&'a Node>> {
    for step in significant(steps) {
        let Some(position) = position(node, step)? else { return Ok(None) };
        node = node.items().get(position).unwrap_or_else(|| &node.entries()[position].value);
    }
    Ok(Some(node))
}

/// The same, to change it. With `creates`, missing fields and filtered items are added, and the last is a scalar.
pub fn look_up_mut<'a>(mut node: &'a mut Node, steps: &[String], creates: bool) -> Unlocated<Option<&'a mut Node>> {
    let steps: Vec<_> = significant(steps).map(str::to_owned).collect();
    for (index, step) in steps.iter().enumerate() {
        if creates && position(node, step)?.is_none() {
            match (Step::parse(step)?, &mut *node) {
                (Step::Filter(field, value), Node::List(list)) => list.items.push(item_for(field, value)),
                (Step::Field(name), Node::Map(_)) => {
                    _ = node.get_or_add(name, shape_before(&steps[index + 1..], Shape::Scalar))?
                }
                _ => {}
            }
        }
        let Some(child) = position(node, step)?.and_then(|position| node.children_mut().nth(position)) else {
            return Ok(None);
        };
        node = child;
    }
    Ok(Some(node))
}

fn item_for(field: &str, value: &str) -> Node {
    if field.is_empty() {
        return Node::untagged(value);
    }
    // `map_of` would put a value such as `80` in quotes.
    let mut item = Node::map_of([(field, Node::untagged(""))]);
    item.children_mut().for_each(|child| *child = Node::untagged(value));
    item
}

/// Visits every node that a target's path leads to. Here a filter's value is a regular expression that may match in part.
pub struct Matches<'a> {
    /// The shape of the node to create, if none matches.
    pub create: Option<Shape>,
    pub budget: &'a Budget,
    pub visit: &'a mut dyn FnMut(&mut Node) -> Unlocated,
}

impl Matches<'_> {
    /// Gives the number of matches.
    pub fn walk(&mut self, node: &mut Node, steps: &[String]) -> Unlocated<usize> {
        let Some((written, rest)) = steps.split_first() else { return (self.visit)(node).map(|()| 1) };
        self.budget.work(NODE_BYTES * (node.items().len() + node.entries().len()))?;
        let step = Step::parse(written)?;
        let shape = if matches!(step, Step::Field(_)) { Shape::Map } else { Shape::List };
        node.expect(shape).map_err(|cause| format!("before {written}: {cause}"))?;
        // What is created below a null is lost, yet counts as found.
        let mut detached = Node::empty(shape);
        match (step, if node.is_null() { &mut detached } else { node }) {
            (Step::Field(name), map) => self.field(map, name, rest),
            (Step::Index(index), Node::List(list)) => {
                let created = self.create.filter(|_| index == list.items.len());
                list.items.extend(created.map(|last| Node::empty(shape_before(rest, last))));
                let count = list.items.len();
                self.walk(
                    list.items
                        .get_mut(index)
                        .ok_or_else(|| format!("there is no item {index} in a list of {count}"))?,
                    rest,
                )
            }
            (Step::Filter(field, value), Node::List(list)) => self.filter(&mut list.items, field, value, rest),
            (_, list) => list.children_mut().map(|item| self.walk(item, rest)).sum(),
        }
    }

    fn field(&mut self, map: &mut Node, name: &str, rest: &[String]) -> Unlocated<usize> {
        let field = match self.create {
            Some(last) => map.get_or_add(name, shape_before(rest, last))?,
            None => map.get_mut(name),
        };
        match field {
            None => Ok(0),
            // A string that is reached through `*` or a partial match is searched, but not changed.
            Some(Node::Scalar(scalar)) if !rest.is_empty() => {
                let embedded = Embedded::read(&scalar.text, self.budget)?;
                self.walk(&mut embedded.ok_or_else(|| format!("{name} holds no map or list"))?.node, rest)
            }
            Some(field) => self.walk(field, rest),
        }
    }

    fn filter(&mut self, items: &mut Vec<Node>, field: &str, value: &str, rest: &[String]) -> Unlocated<usize> {
        let budget = self.budget;
        let pattern = Pattern::new(value, str::to_owned, |size| budget.work(size))?;
        let is_match = |item: &Node| {
            let Some(compared) = (if field.is_empty() { Some(item) } else { item.get(field) }) else {
                return Ok(false);
            };
            budget.work(compared.size())?;
            budget.check_room(compared.size().saturating_mul(compared.depth()))?;
            pattern.occurs_in(&yaml(compared, &Comments::default()), budget)
        };
        let rest = if field.is_empty() { &[] } else { rest };
        let mut count = 0;
        for item in items.iter_mut() {
            count += if is_match(item)? { self.walk(item, rest)? } else { 0 };
        }
        if count > 0 || self.create.is_none() {
            return Ok(count);
        }
        let mut created = item_for(field, value);
        let count = if is_match(&created)? { self.walk(&mut created, rest)? } else { 0 };
        items.push(created);
        Ok(count)
    }
}
