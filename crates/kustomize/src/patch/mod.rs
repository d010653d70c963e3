//! Strategic merge patches and JSON patches: reading them, and finding their objects.

mod json;
mod lists;
mod strategic;

use self::json::Operations;
use crate::context::Context;
use crate::documents::Source;
use crate::error::{At, Location, Result, Unlocated};
use crate::files::Usage;
use crate::folder::{Folder, is_inline};
use crate::node::Node;
use crate::object::{ALLOW_KIND_CHANGE, ALLOW_NAME_CHANGE, ENABLED, Object, is_build_annotation};
use crate::objects::{Objects, Slot};
use crate::setting::{Fields, Located};
use crate::target::Target;

/// An item of `patches` or `patchesJson6902`.
#[derive(Clone)]
pub struct Patch {
    pub location: Location,
    path: Located<String>,
    text: Located<String>,
    target: Option<Target>,
    /// The annotations that stand for its options.
    allowances: Vec<&'static str>,
}

impl Patch {
    /// `text_field` is the name of the field that holds an inline patch.
    pub fn read(fields: &Fields<'_>, text_field: &'static str) -> Result<Self> {
        let allowances = fields.get("options").map(|options| {
            let name = options.get("allowNameChange").flag()?.then_some(ALLOW_NAME_CHANGE);
            Ok(name.into_iter().chain(options.get("allowKindChange").flag()?.then_some(ALLOW_KIND_CHANGE)).collect())
        })?;
        Ok(Self {
            location: fields.location(),
            path: fields.get("path").located_text()?,
            text: fields.get(text_field).located_text()?,
            target: fields.get("target").optional_map(Target::read)?,
            allowances,
        })
    }

    fn with_source<T>(
        &self,
        inline: &str,
        folder: &Folder<'_>,
        read: impl FnOnce(&Source<'_>) -> Result<T>,
    ) -> Result<T> {
        match (inline, self.path.value.as_str()) {
            ("", "") => Err(self.location.error("a patch needs a path or its text")),
            (_, "") => read(&Source::inline(inline, &self.text.location)),
            ("", path) => read(&folder.decrypted(folder.load(&self.path)?, Usage::Patch, path)?.source()?),
            _ => Err(self.location.error("a patch cannot have both a path and its text")),
        }
    }

    /// Applies a patch of either kind.
    pub fn apply(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        let context = folder.context;
        self.with_source(self.text.value.trim(), folder, |source| {
            let not_strategic = match source.objects(context) {
                Ok(patches) => return self.merge_all(patches, objects, context),
                Err(error) => error,
            };
            let Ok(serde_json::Value::Array(written)) = source.to_json() else { return Err(not_strategic) };
            self.apply_operations(&Operations::new(written), objects, context, Object::remember_id)
        })
    }

    /// Applies an item of `patchesJson6902`. Unlike one of `patches`, it leaves no trace of a name that it changes.
    pub fn apply_json(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        if !self.target.as_ref().is_some_and(|target| target.has_name) {
            return Err(self.location.error("the patch needs a target with a name"));
        }
        match self.with_source(&self.text.value, folder, |source| source.to_json())? {
            serde_json::Value::Array(written) if !written.is_empty() => {
                self.apply_operations(&Operations::new(written), objects, folder.context, |_| Ok(()))
            }
            _ => Err(self.location.error("expected a list of operations")),
        }
    }

    fn apply_operations(
        &self,
        operations: &Operations,
        objects: &mut Objects,
        context: &Context,
        prepare: fn(&mut Object) -> Unlocated,
    ) -> Result<()> {
        let target = self.target.as_ref().ok_or_else(|| self.location.error("a JSON patch needs a target"))?;
        for slot in target.select(objects, context).at(&self.location)? {
            let change = |object: &mut Object| {
                prepare(object)?;
                context.budget.work(object.node.size())?;
                let mut kept = object.strings("annotations");
                kept.retain(|key, _| is_build_annotation(key));
                let json = std::mem::replace(&mut object.node, Node::untagged("")).into_json()?;
                object.node = Node::from_json(operations.apply(json, &context.budget)?);
                object.edit_strings("annotations", |annotations| annotations.extend(kept))
            };
            objects.edit(slot, context, change).at(&self.location)?;
        }
        Ok(())
    }

    fn merge_all(&self, mut patches: Vec<Object>, objects: &mut Objects, context: &Context) -> Result<()> {
        for patch in &mut patches {
            for allowance in &self.allowances {
                let allow = |annotations: &mut crate::object::Strings| {
                    _ = annotations.insert((*allowance).into(), ENABLED.into())
                };
                patch.edit_strings("annotations", allow).at(&patch.location)?;
            }
        }
        match (&self.target, &patches[..]) {
            (Some(target), [patch]) => {
                merge_into_each(patch, &target.select(objects, context).at(&self.location)?, objects, context)
            }
            (Some(_), [_, _, ..]) => Err(self.location.error("a patch with a target must be a single document")),
            _ => patches.into_iter().try_for_each(|patch| {
                let (slot, location) = (find_named(&patch, objects)?, patch.location.clone());
                objects.edit(slot, context, |object| merge(object, patch, context)).at(&location)
            }),
        }
    }
}

/// Applies the items of `patchesStrategicMerge`, each of which is a path or a patch.
pub fn apply_strategic(items: &[Located<String>], objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
    let mut patches = Vec::new();
    for item in items {
        patches.extend(match is_inline(&item.value) && !folder.has_file(&item.value) {
            true => Source::inline(&item.value, &item.location).objects(folder.context)?,
            false => folder.load(item)?.source()?.objects(folder.context)?,
        });
    }
    if let Some(item) = items.first().filter(|_| patches.is_empty()) {
        return Err(item.location.error("the patch is empty"));
    }
    patches.iter().try_for_each(|patch| merge_into_each(patch, &[find_named(patch, objects)?], objects, folder.context))
}

fn find_named(patch: &Object, objects: &Objects) -> Result<Slot> {
    let (id, api_version) = (patch.id(), patch.gvk.api_version());
    match objects.known_as(id)[..] {
        [slot] => Ok(slot),
        [] => Err(patch.location.error(format!("there is no {id} of {api_version} to patch"))),
        _ => Err(patch.location.error(format!("several objects have been {id}; give the patch a target"))),
    }
}

/// On this path Kustomize turns the patch's labels and annotations into strings, so a null there deletes nothing.
fn merge_into_each(patch: &Object, slots: &[Slot], objects: &mut Objects, context: &Context) -> Result<()> {
    for &slot in slots {
        let change = |object: &mut Object| {
            let mut copy = patch.clone();
            copy.edit_strings("labels", |_| {})?;
            copy.edit_strings("annotations", |_| {})?;
            copy.node.set("apiVersion", Node::untagged(object.gvk.api_version()))?;
            merge(object, copy, context)
        };
        objects.edit(slot, context, change).at(&patch.location)?;
    }
    objects.check_unique().at(&patch.location)
}

fn merge(object: &mut Object, mut patch: Object, context: &Context) -> Unlocated {
    context.budget.grow(patch.node.size())?;
    context.budget.work(object.node.size())?;
    let [may_rename, may_change_kind] =
        [ALLOW_NAME_CHANGE, ALLOW_KIND_CHANGE].map(|key| patch.annotation(key) == Some(ENABLED));
    if may_rename || may_change_kind {
        object.remember_id()?;
    }
    let id = object.id();
    let [kind, name, namespace] = [id.kind, id.name, id.namespace].map(str::to_owned);
    strategic::apply(&mut object.node, &mut patch.node, context)?;
    if object.node.is_empty() {
        return Ok(());
    }
    object.sync_links(context)?;
    if !may_change_kind {
        object.node.set("kind", Node::untagged(kind))?;
    }
    if !may_rename {
        object.set_name(&name)?;
    }
    object.set_namespace(&namespace)
}
