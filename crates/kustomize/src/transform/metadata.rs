//! Prefixes and suffixes of names, labels, annotations and replicas.

use crate::config::{Create, FieldSpec, Specs};
use crate::context::Context;
use crate::error::{Location, Result, Unlocated};
use crate::limits::NODE_BYTES;
use crate::node::{Node, Scalar, Tag};
use crate::object::{Object, Strings};
use crate::objects::Objects;
use crate::setting::Fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Prefix,
    Suffix,
}

pub struct Affix {
    pub side: Side,
    pub text: String,
    pub specs: Specs,
}

impl Affix {
    pub fn apply(&self, objects: &mut Objects, context: &Context) -> Unlocated {
        objects.edit_all(context, |object| {
            let id = object.original_id();
            // These names have a meaning, or are the business of `namespace`.
            if matches!(
                (id.group, id.kind),
                (_, "CustomResourceDefinition" | "Namespace") | ("apiregistration.k8s.io", "APIService")
            ) {
                return Ok(());
            }
            let specs: Vec<_> = self.specs.iter().filter(|spec| spec.gvk.matches(id)).collect();
            specs.into_iter().try_for_each(|spec| self.add(spec, object, context))
        })
    }

    fn add(&self, spec: &FieldSpec, object: &mut Object, context: &Context) -> Unlocated {
        if &*spec.path == "metadata/name" && !self.text.is_empty() {
            object.remember_id()?;
            let history = &mut object.history;
            (if self.side == Side::Prefix { &mut history.prefixes } else { &mut history.suffixes })
                .push(self.text.clone());
        }
        spec.visit(object, Create::Scalar(Tag::Str), &mut |field| {
            context.budget.grow(self.text.len() + field.text().len())?;
            let parts = if self.side == Side::Prefix { [&self.text, field.text()] } else { [field.text(), &self.text] };
            field.set_scalar(Node::untagged(parts.concat()))
        })?;
        object.sync_links(context)
    }
}

pub fn add_pairs(pairs: &Strings, specs: &[FieldSpec], objects: &mut Objects, context: &Context) -> Unlocated {
    if pairs.is_empty() {
        return Ok(());
    }
    objects.edit_all(context, |object| {
        let specs: Vec<_> = specs.iter().filter(|spec| spec.gvk.matches(object.id())).collect();
        let mut has_overwritten = false;
        for (key, text) in pairs {
            let value = Scalar { link: Some(object.new_link()), ..Scalar::new(text, Tag::Str) };
            for spec in &specs {
                spec.visit(object, Create::Map, &mut |map| {
                    context.budget.grow(NODE_BYTES + key.len() + text.len())?;
                    context.budget.work(NODE_BYTES / 4 * map.entries().len())?;
                    has_overwritten |= map.get(key).is_some();
                    map.set(key, value.clone().into())
                })?;
            }
        }
        if has_overwritten { object.sync_links(context) } else { Ok(()) }
    })
}

#[derive(Clone)]
pub struct Replicas {
    pub location: Location,
    name: String,
    count: i64,
}

impl Replicas {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self { location: fields.location(), name: fields.text("name")?, count: fields.get("count").integer()? })
    }

    pub fn apply(&self, specs: &[FieldSpec], objects: &mut Objects, context: &Context) -> Unlocated {
        let mut is_found = false;
        for spec in specs {
            let is_meant = |object: &Object| object.all_ids().any(|id| id.name == self.name && spec.gvk.matches(id));
            let slots: Vec<_> =
                objects.named(&self.name, None).filter(|(_, object)| is_meant(object)).map(|(slot, _)| slot).collect();
            for slot in slots {
                is_found = true;
                let mut set = |field: &mut Node| field.set_scalar(Scalar::new(self.count.to_string(), Tag::Int).into());
                objects.edit(slot, context, |object| spec.visit(object, Create::Scalar(Tag::Int), &mut set))?;
            }
        }
        if is_found { Ok(()) } else { Err(format!("no workload is named {}", self.name)) }
    }
}
