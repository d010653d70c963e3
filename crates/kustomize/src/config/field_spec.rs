//! A path into objects of some kinds, which passes through every item of the lists on its way.

use std::sync::Arc;

use super::Gvk;
use crate::error::{Result, Unlocated};
use crate::limits::{Budget, NODE_BYTES, check_levels};
use crate::node::{Node, Scalar, Shape, Tag};
use crate::object::Object;
use crate::setting::Fields;

#[derive(Clone, Debug)]
pub struct FieldSpec {
    pub gvk: Gvk,
    pub path: Arc<str>,
    pub creates: bool,
    steps: Arc<[String]>,
}

/// What a transformer makes of a missing or null field, if the spec allows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Create {
    Nothing,
    Map,
    Scalar(Tag),
}

type Visit<'a> = &'a mut dyn FnMut(&mut Node) -> Unlocated;

impl FieldSpec {
    pub fn new(gvk: Gvk, path: &str, creates: bool) -> Self {
        Self { gvk, path: path.into(), creates, steps: split_path(path, '/').into() }
    }

    pub fn for_kind(&self, gvk: Gvk) -> Self {
        Self { gvk, path: self.path.clone(), creates: self.creates, steps: self.steps.clone() }
    }

    /// A field of any kind, which is created if need be.
    pub fn everywhere(path: &str) -> Self {
        Self::new(Gvk::default(), path, true)
    }

    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        let spec = Self::new(Gvk::read(fields)?, &fields.text("path")?, fields.get("create").flag()?);
        check_levels(spec.steps.len()).map_err(|cause| fields.get("path").error(cause))?;
        Ok(spec)
    }

    /// Visits the fields, if the object is of the spec's kind.
    pub fn visit(&self, object: &mut Object, create: Create, visit: Visit<'_>) -> Unlocated {
        if self.gvk.matches(object.id()) { self.visit_node(&mut object.node, create, visit) } else { Ok(()) }
    }

    pub fn visit_node(&self, root: &mut Node, create: Create, visit: Visit<'_>) -> Unlocated {
        let create = if self.creates { create } else { Create::Nothing };
        descend(root, &self.steps, create, visit).map_err(|cause| format!("{}: {cause}", self.path))
    }
}

fn descend(node: &mut Node, steps: &[String], create: Create, visit: Visit<'_>) -> Unlocated {
    let Some((step, rest)) = steps.split_first() else { return visit(node) };
    match node {
        Node::List(list) => return list.items.iter_mut().try_for_each(|item| descend(item, steps, create, visit)),
        Node::Scalar(Scalar { tag: Tag::Null, .. }) => return Ok(()),
        Node::Scalar(_) => return Err(format!("expected a map with the field {step}, but found a scalar")),
        Node::Map(_) => {}
    }
    let (name, is_list) = step.strip_suffix("[]").map_or((step.as_str(), false), |name| (name, true));
    if matches!(name, "" | "-" | "*") || name.parse::<i64>().is_ok() || name.starts_with('[') && name.ends_with(']') {
        return Err(format!("{name:?} cannot be a step of a field spec, which goes through all items of a list"));
    }
    let shape = match create {
        _ if is_list => Some(Shape::List),
        Create::Nothing => None,
        Create::Scalar(_) if rest.is_empty() => Some(Shape::Scalar),
        _ => Some(Shape::Map),
    };
    let field = match shape {
        None | Some(Shape::List) => node.get_mut(name),
        Some(shape) => node.get_or_add(name, shape)?,
    };
    let Some(field) = field else { return Ok(()) };
    match (shape.filter(|_| field.is_null()), create, &mut *field) {
        (Some(Shape::Scalar), Create::Scalar(tag), Node::Scalar(scalar)) => scalar.tag = tag,
        (Some(shape), ..) => *field = Node::empty(shape),
        (None, ..) => {}
    }
    descend(field, rest, create, visit)
}

/// Splits at each separator that has no backslash before it.
pub fn split_path(path: &str, separator: char) -> Vec<String> {
    let mut steps: Vec<String> = Vec::new();
    for part in path.strip_prefix(separator).unwrap_or(path).split(separator) {
        match steps.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.push(separator);
                last.push_str(part);
            }
            None => steps.push(part.to_owned()),
        }
    }
    steps
}

/// A spec is left out if an earlier one has its path and a kind that it covers, even if it covers more kinds than that.
pub fn merge_specs(own: &[FieldSpec], more: &[FieldSpec], budget: &Budget) -> Unlocated<Vec<FieldSpec>> {
    let size = |FieldSpec { gvk, .. }: &FieldSpec| {
        size_of::<FieldSpec>() + gvk.group.len() + gvk.version.len() + gvk.kind.len()
    };
    budget.grow(own.iter().chain(more).map(size).sum())?;
    budget.work((own.len() + more.len()).saturating_mul(more.len()).saturating_mul(NODE_BYTES / 16))?;
    let mut merged = own.to_vec();
    for spec in more {
        match merged.iter().find(|known| known.path == spec.path && spec.gvk.matches(known.gvk.named("", ""))) {
            Some(known) if known.creates != spec.creates => {
                return Err(format!("two field specs for {} disagree about create", spec.path));
            }
            Some(_) => {}
            None => merged.push(spec.clone()),
        }
    }
    Ok(merged)
}
