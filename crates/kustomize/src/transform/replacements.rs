//! Copies a field of one object into fields of others.

use crate::context::Context;
use crate::embedded::Embedded;
use crate::error::{At, Location, Result, Unlocated};
use crate::field_path::{self, Matches, look_up, look_up_mut};
use crate::folder::Folder;
use crate::id::{Gvk, or};
use crate::node::{Node, Shape};
use crate::object::Object;
use crate::objects::{Objects, Slot};
use crate::setting::{self, Fields, Located, Strictness};
use crate::target::Target;

const DEFAULT_PATH: &str = "metadata.name";

/// An item of `replacements`: one replacement, or a file of them.
#[derive(Clone)]
pub struct Replacements {
    path: Located<String>,
    inline: Replacement,
}

#[derive(Clone)]
struct Replacement {
    location: Location,
    source: Option<Source>,
    source_value: Option<String>,
    targets: Vec<Destination>,
}

#[derive(Clone)]
struct Source {
    location: Location,
    gvk: Gvk,
    name: String,
    namespace: String,
    path: String,
    options: Options,
}

#[derive(Clone)]
struct Destination {
    location: Location,
    select: Option<Target>,
    reject: Vec<Target>,
    paths: Vec<String>,
    options: Options,
}

#[derive(Clone)]
struct Options {
    delimiter: String,
    index: i64,
    creates: bool,
}

/// What is copied.
struct Value {
    node: Node,
    /// Where it was taken from whole. A target that changes that field changes what the later targets get.
    source: Option<(Slot, Vec<String>)>,
}

impl Replacements {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self { path: fields.get("path").located_text()?, inline: Replacement::read(fields)? })
    }

    pub fn apply(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        if self.path.value.is_empty() {
            return self.inline.apply(objects, folder.context);
        }
        if self.inline.source.is_some() || !self.inline.targets.is_empty() {
            return Err(self.inline.location.error("a replacement cannot have both a path and a source or targets"));
        }
        let all =
            setting::read(&folder.load(&self.path)?.source()?, Strictness::Lenient, &folder.context.budget, |root| {
                if root.is_list() { root.maps(Replacement::read) } else { Ok(vec![root.map(Replacement::read)?]) }
            })?;
        all.iter().try_for_each(|replacement| replacement.apply(objects, folder.context))
    }
}

impl Replacement {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        let source_value = fields.get("sourceValue");
        Ok(Self {
            location: fields.location(),
            source: fields.get("source").optional_map(Source::read)?,
            source_value: source_value.is_given().then(|| source_value.text()).transpose()?,
            targets: fields.get("targets").maps(Destination::read)?,
        })
    }

    fn apply(&self, objects: &mut Objects, context: &Context) -> Result<()> {
        let mut value = match (&self.source, &self.source_value) {
            _ if self.targets.is_empty() => return Err(self.location.error("a replacement needs targets")),
            (Some(source), None) => source.value(objects, context).at(&source.location)?,
            (None, Some(text)) => Value { node: Node::untagged(text), source: None },
            _ => return Err(self.location.error("a replacement needs either a source or a sourceValue")),
        };
        self.targets.iter().try_for_each(|target| target.fill(&mut value, objects, context).at(&target.location))
    }
}

impl Options {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        // Kustomize accepts this field, and does nothing with it.
        fields.text("encoding")?;
        Ok(Self {
            delimiter: fields.text("delimiter")?,
            index: fields.get("index").integer()?,
            creates: fields.get("create").flag()?,
        })
    }

    fn split<'a>(&self, field: &'a Node) -> Unlocated<Vec<&'a str>> {
        field.expect(Shape::Scalar).map_err(|cause| format!("with a delimiter, {cause}"))?;
        Ok(field.text().split(self.delimiter.as_str()).collect())
    }
}

impl Source {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self {
            location: fields.location(),
            gvk: Gvk::read(fields)?,
            name: fields.text("name")?,
            namespace: fields.text("namespace")?,
            path: or(&fields.text("fieldPath")?, DEFAULT_PATH).to_owned(),
            options: fields.get("options").map(Options::read)?,
        })
    }

    fn find<'a>(&self, objects: &'a Objects, context: &Context) -> Unlocated<(Slot, &'a Object)> {
        let fits = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        let is_meant = |(_, object): &(_, &Object)| {
            object.all_ids().any(|id| {
                self.gvk.matches(id) && fits(&self.name, id.name) && fits(&self.namespace, or(id.namespace, "default"))
            })
        };
        let candidates: Vec<_> =
            if self.name.is_empty() { objects.iter().collect() } else { objects.named(&self.name, None).collect() };
        context.budget.work(16 * candidates.len())?;
        let wanted = self.gvk.named(&self.name, &self.namespace);
        match candidates.into_iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [found] => Ok(found),
            [] => Err(format!("there is no {wanted}")),
            [(_, first), (_, second), ..] => Err(format!("it matches both {} and {}", first.id(), second.id())),
        }
    }

    fn value(&self, objects: &Objects, context: &Context) -> Unlocated<Value> {
        let (slot, object) = self.find(objects, context)?;
        let steps = field_path::split(&self.path);
        let field = look_up(&object.node, &steps).map_err(|cause| object.fault(cause))?;
        let field = field
            .filter(|field| !field.is_empty())
            .ok_or_else(|| object.fault(format_args!("it has no {}", self.path)))?;
        context.budget.work(field.size())?;
        if self.options.delimiter.is_empty() {
            return Ok(Value { node: field.clone().unlinked(), source: Some((slot, steps)) });
        }
        let (parts, index) = (self.options.split(field)?, self.options.index);
        let part = usize::try_from(index).ok().and_then(|index| parts.get(index));
        part.map(|part| Value { node: Node::untagged(*part), source: None })
            .ok_or_else(|| object.fault(format_args!("{} has no part with the index {index}", self.path)))
    }
}

impl Destination {
    fn read(fields: &Fields<'_>) -> Result<Self> {
        let paths = fields.get("fieldPaths").list(|path| path.text())?;
        Ok(Self {
            location: fields.location(),
            select: fields.get("select").optional_map(Target::read)?,
            reject: fields.get("reject").maps(Target::read)?,
            paths: if paths.is_empty() { vec![DEFAULT_PATH.to_owned()] } else { paths },
            options: fields.get("options").map(Options::read)?,
        })
    }

    fn fill(&self, value: &mut Value, objects: &mut Objects, context: &Context) -> Unlocated {
        let select = self.select.as_ref().ok_or("a target needs a select")?;
        let slots = select.filter(objects, None, context, |object| {
            let mut is_chosen = select.matches_any_id(object, &context.budget)? && select.matches_selectors(object)?;
            for reject in &self.reject {
                is_chosen &= !(reject.has_id && reject.matches_any_id(object, &context.budget)?
                    || reject.has_selector && reject.matches_selectors(object)?);
            }
            Ok(is_chosen)
        })?;
        let paths: Vec<_> = self.paths.iter().map(|path| (path, field_path::split(path))).collect();
        for slot in slots {
            objects.edit(slot, context, |object| {
                for (path, steps) in &paths {
                    value.node.check_depth(steps.len())?;
                    self.fill_path(&mut object.node, steps, &value.node, context)
                        .map_err(|cause| format!("{path}: {cause}"))?;
                    object.sync_links(context)?;
                    if let Some((_, steps)) = value.source.as_ref().filter(|(source, _)| *source == slot)
                        && let Ok(Some(field)) = look_up(&object.node, steps)
                    {
                        value.node = field.clone().unlinked();
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn fill_path(&self, root: &mut Node, steps: &[String], value: &Node, context: &Context) -> Unlocated {
        let create = self.options.creates.then_some(value.shape());
        if fill_embedded(root, steps, value, create, context)? {
            return Ok(());
        }
        let mut visit = |field: &mut Node| {
            if self.options.delimiter.is_empty() {
                return copy(value, field, context);
            }
            let mut parts = self.options.split(field)?;
            match usize::try_from(self.options.index) {
                Err(_) => parts.insert(0, value.text()),
                Ok(index) if index >= parts.len() => parts.push(value.text()),
                Ok(index) => parts[index] = value.text(),
            }
            copy(&Node::untagged(parts.join(&self.options.delimiter)), field, context)
        };
        match (Matches { create, budget: &context.budget, visit: &mut visit }).walk(root, steps)? {
            0 => Err("there is no such field".into()),
            _ => Ok(()),
        }
    }
}

/// A scalar only gets the text, and keeps its type.
fn copy(value: &Node, field: &mut Node, context: &Context) -> Unlocated {
    context.budget.grow(value.size())?;
    match field {
        Node::Scalar(scalar) => scalar.set_text(value.text().to_owned()),
        _ => field.clone_from(value),
    }
    Ok(())
}

/// Follows a path into the JSON or YAML that a string holds, and writes that anew. False if it cannot be followed.
fn fill_embedded(
    root: &mut Node,
    steps: &[String],
    value: &Node,
    create: Option<Shape>,
    context: &Context,
) -> Unlocated<bool> {
    let is_scalar = |&length: &usize| matches!(look_up(root, &steps[..length]), Ok(Some(Node::Scalar(_))));
    let Some((outer, inner)) = (1..steps.len()).find(is_scalar).map(|length| steps.split_at(length)) else {
        return Ok(false);
    };
    let Ok(Some(Node::Scalar(holder))) = look_up_mut(root, outer, false) else { return Ok(false) };
    let Some(mut embedded) = Embedded::read(&holder.text, &context.budget)? else { return Ok(false) };
    let mut matches = Matches { create, budget: &context.budget, visit: &mut |field| copy(value, field, context) };
    if !matches.walk(&mut embedded.node, inner).is_ok_and(|count| count > 0) {
        return Ok(false);
    }
    Ok(embedded.write(&context.budget)?.map(|text| holder.set_text(text)).is_some())
}
