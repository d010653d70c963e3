//! The ValueAddTransformer, which sets a field to a value, or puts that value into a file's path.

use super::namespace::{Namespace, OWN_NAMESPACE};
use crate::config::split_path;
use crate::error::{At, Location, Result, Unlocated};
use crate::field_path::look_up_mut;
use crate::files::clean;
use crate::folder::Folder;
use crate::id::or;
use crate::limits::check_levels;
use crate::node::Node;
use crate::object::Object;
use crate::objects::Objects;
use crate::setting::{self, Fields, Located, Strictness};
use crate::target::Target;

pub struct ValueAdd {
    /// If it is empty, the name of the kustomization's folder is added.
    value: String,
    targets: Vec<Destination>,
    target_file: Located<String>,
}

struct Destination {
    location: Location,
    selector: Option<Target>,
    path: String,
    /// Where the value goes in a file's path, counted from 1. With 0 it replaces the field.
    position: usize,
}

impl ValueAdd {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        Ok(Self {
            value: fields.text("value")?.trim().to_owned(),
            targets: Destination::read_all(fields)?,
            target_file: fields.get("targetFilePath").located_text()?,
        })
    }

    pub fn apply(&self, objects: &mut Objects, folder: &Folder<'_>) -> Result<()> {
        let from_file = match self.target_file.value.as_str() {
            "" => Vec::new(),
            _ => setting::read(
                &folder.load(&self.target_file)?.source()?,
                Strictness::Lenient,
                &folder.context.budget,
                |root| root.map(Destination::read_all),
            )?,
        };
        if self.targets.is_empty() && from_file.is_empty() {
            return Err(self.target_file.location.error("the transformer needs targets"));
        }
        let (value, context) = (or(&self.value, folder.base_name()), folder.context);
        let namespace = Namespace::new(value, &[]);
        for target in self.targets.iter().chain(&from_file) {
            let slots =
                target.selector.as_ref().map_or(Ok(objects.slots()), |selector| selector.select(objects, context));
            let add = |object: &mut Object| match target.path.as_str() {
                OWN_NAMESPACE => namespace.apply_to(object, context),
                _ => context.budget.grow(value.len()).and_then(|()| target.add(value, object)),
            };
            slots
                .and_then(|slots| slots.into_iter().try_for_each(|slot| objects.edit(slot, context, add)))
                .at(&target.location)?;
        }
        Ok(())
    }
}

impl Destination {
    fn read_all(fields: &Fields<'_>) -> Result<Vec<Self>> {
        fields.get("targets").maps(|fields| {
            let (path, position) = (fields.get("fieldPath"), fields.get("filePathPosition"));
            Ok(Self {
                location: fields.location(),
                selector: fields.get("selector").optional_map(Target::read)?,
                path: Some(path.text()?)
                    .filter(|path| !path.is_empty())
                    .ok_or_else(|| path.error("it cannot be empty"))?,
                position: position.integer()?.try_into().map_err(|_| position.error("it cannot be negative"))?,
            })
        })
    }

    fn add(&self, value: &str, object: &mut Object) -> Unlocated {
        let steps = split_path(&self.path, '/');
        check_levels(steps.len())?;
        let Some(field) = look_up_mut(&mut object.node, &steps, true)? else { return Ok(()) };
        let Some(position) = self.position.checked_sub(1) else { return field.set_scalar(Node::untagged(value)) };
        let root = if field.text().starts_with('/') { "/" } else { "" };
        let mut parts: Vec<_> = field.text().split('/').filter(|part| !part.is_empty()).collect();
        parts.insert(position.min(parts.len()), value);
        field.set_scalar(Node::untagged(clean(&format!("{root}{}", parts.join("/")))))
    }
}
