//! The deprecated `vars`, which put a field's final value in the place of `$(NAME)`.

use std::collections::BTreeMap;

use opwright_yaml::format_float;

use crate::config::{Config, Create, Section};
use crate::context::Context;
use crate::error::{At, Location, Result, Unlocated};
use crate::field_path::{look_up, split};
use crate::id::{Gvk, or};
use crate::node::{Node, Quotes, Scalar, Tag, is_string_key};
use crate::object::Object;
use crate::objects::Objects;
use crate::setting::Fields;

#[derive(Clone)]
pub struct Var {
    location: Location,
    name: String,
    gvk: Gvk,
    object_name: String,
    namespace: String,
    path: String,
}

#[derive(Default)]
pub struct Vars(BTreeMap<String, Var>);

struct Value {
    scalar: Scalar,
    /// How it is spelt inside a longer text.
    spelling: String,
    is_used: bool,
}

impl Var {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        let (gvk, object_name, namespace) = fields.get("objref").map(|object| {
            let (parts, whole) = (Gvk::read(object)?, Gvk::of(&object.text("apiVersion")?, ""));
            let gvk = Gvk::new(or(&whole.group, &parts.group), or(&whole.version, &parts.version), &parts.kind);
            Ok((gvk, object.text("name")?, object.text("namespace")?))
        })?;
        let path = or(&fields.get("fieldref").map(|field| field.text("fieldPath"))?, "metadata.name").to_owned();
        Ok(Self { location: fields.location(), name: fields.text("name")?, gvk, object_name, namespace, path })
    }

    /// Marks the object that the var is about, which later kustomizations may rename.
    fn bind(&self, objects: &mut Objects, context: &Context) -> Unlocated {
        let wanted = self.gvk.named(&self.object_name, &self.namespace);
        let is_meant = |object: &Object| {
            object
                .all_ids()
                .any(|id| if wanted.namespace.is_empty() { id.has_name_and_kind_of(wanted) } else { id.is(wanted) })
        };
        match objects
            .named(wanted.name, None)
            .filter(|(_, object)| is_meant(object))
            .map(|(slot, _)| slot)
            .collect::<Vec<_>>()[..]
        {
            [] => Ok(()),
            [slot] => objects.edit(slot, context, |object| {
                object.vars.push(self.name.clone());
                Ok(())
            }),
            _ => Err(format!("several objects have been {wanted}")),
        }
    }

    /// A list or a map is no value, and leaves the var unexpanded.
    fn value_in(&self, object: &Object) -> Unlocated<Option<Value>> {
        let with_indexes = |step: String| match step.strip_suffix(']').and_then(|step| step.rsplit_once('[')) {
            Some((name, index)) if index.parse::<usize>().is_ok() => vec![name.to_owned(), index.to_owned()],
            _ => vec![step],
        };
        let steps: Vec<_> = split(&self.path).into_iter().flat_map(with_indexes).collect();
        let field = look_up(&object.node, &steps)?.ok_or_else(|| format!("it has no {}", self.path))?;
        let Node::Scalar(Scalar { text, tag, .. }) = field else { return Ok(None) };
        let not_decimal = || format!("{} is not a decimal number", self.path);
        let (text, tag, spelling) = match tag {
            Tag::Int => (text.parse::<i64>().map_err(|_| not_decimal())?.to_string(), *tag, None),
            Tag::Float => {
                let number: f64 = text.parse().map_err(|_| not_decimal())?;
                (number.to_string(), *tag, Some(format_float(number)).filter(|_| !(1e-4..1e21).contains(&number.abs())))
            }
            Tag::Bool => (text.to_lowercase(), *tag, None),
            _ => (text.clone(), Tag::Str, None),
        };
        Ok(Some(Value {
            spelling: spelling.unwrap_or_else(|| text.clone()),
            scalar: Scalar::new(text, tag),
            is_used: false,
        }))
    }
}

impl Vars {
    pub fn declare(&mut self, vars: &[Var], objects: &mut Objects, context: &Context) -> Result<()> {
        vars.iter()
            .try_for_each(|var| var.bind(objects, context).at(&var.location).and_then(|()| self.add(var.clone())))
    }

    pub fn extend(&mut self, other: Self) -> Result<()> {
        other.0.into_values().try_for_each(|var| self.add(var))
    }

    fn add(&mut self, var: Var) -> Result<()> {
        if let Some(earlier) = self.0.get(&var.name) {
            return Err(var
                .location
                .error(format!("the var {} is already declared, at {}", var.name, earlier.location)));
        }
        self.0.insert(var.name.clone(), var);
        Ok(())
    }

    pub fn expand(&self, config: &Config, objects: &mut Objects, context: &Context) -> Result<()> {
        let Some(first) = self.0.values().next() else { return Ok(()) };
        let owners: BTreeMap<_, _> =
            objects.iter().flat_map(|(_, object)| object.vars.iter().map(move |name| (name, object))).collect();
        let mut values = BTreeMap::new();
        for (name, var) in &self.0 {
            let missing =
                || var.location.error(format!("there is no {}", var.gvk.named(&var.object_name, &var.namespace)));
            let object = owners.get(name).ok_or_else(missing)?;
            let value = var.value_in(object).map_err(|cause| var.location.error(object.fault(cause)))?;
            values.extend(value.map(|value| (name.as_str(), value)));
        }
        let (mut expander, specs) = (Expander { values, context }, config.get(Section::VarReference));
        let expand = |object: &mut Object| {
            specs
                .iter()
                .try_for_each(|spec| spec.visit(object, Create::Nothing, &mut |field| expander.field(field)))?;
            object.sync_links(context)
        };
        objects.edit_all(context, expand).at(&first.location)?;
        for var in
            self.0.values().filter(|var| !expander.values.get(var.name.as_str()).is_some_and(|value| value.is_used))
        {
            context.warn(&var.location, format!("the var {} is never used", var.name));
        }
        Ok(())
    }
}

struct Expander<'a> {
    values: BTreeMap<&'a str, Value>,
    context: &'a Context,
}

impl Expander<'_> {
    fn field(&mut self, field: &mut Node) -> Unlocated {
        let is_string = |node: &Node| matches!(node, Node::Scalar(scalar) if scalar.may_be_string());
        if !field.items().iter().all(is_string) || !field.entries().iter().all(is_string_key) {
            return Err("expected strings".into());
        }
        self.scalar(field)?;
        field.children_mut().try_for_each(|child| self.scalar(child))
    }

    /// A var that stands alone gives its type too. `$$` is an escaped `$`.
    fn scalar(&mut self, node: &mut Node) -> Unlocated {
        let Node::Scalar(scalar) = node else { return Ok(()) };
        if !scalar.may_be_string() {
            return Ok(());
        }
        let (mut expanded, mut tag, mut rest) = (String::new(), Tag::Str, scalar.text.as_str());
        // Past the last `)`, searching for one after each `$(` would take quadratic time.
        let unclosed = rest.rsplit(')').next().map_or(0, str::len);
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let opened = after.strip_prefix('(').filter(|inside| inside.len() > unclosed);
            let Some((name, after)) = opened.and_then(|inside| inside.split_once(')')) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            rest = after;
            let Some(value) = self.values.get_mut(name) else {
                expanded.extend(["$(", name, ")"]);
                continue;
            };
            value.is_used = true;
            self.context.budget.grow(value.spelling.len())?;
            let stands_alone = scalar.text.len() == name.len() + "$()".len();
            expanded.push_str(if stands_alone { &value.scalar.text } else { &value.spelling });
            tag = if stands_alone { value.scalar.tag } else { Tag::Str };
        }
        expanded.push_str(rest);
        if expanded != scalar.text {
            scalar.set_text(expanded);
        }
        (scalar.tag, scalar.quotes) = (tag, Quotes::None);
        Ok(())
    }
}
