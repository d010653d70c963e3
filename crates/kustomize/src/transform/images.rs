//! Changes the names, tags and digests of images.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::config::{Create, FieldSpec};
use crate::context::Context;
use crate::error::{At, Location, Result, Unlocated};
use crate::id::or;
use crate::node::{Node, Shape};
use crate::object::Object;
use crate::objects::{Objects, Slot};
use crate::pattern::{Pattern, strip_plain};
use crate::setting::Fields;

#[derive(Clone)]
pub struct Image {
    location: Location,
    name: Pattern,
    new_name: String,
    new_tag: String,
    tag_suffix: String,
    digest: String,
}

/// The first entry goes through all objects. The others only go to those that were seen to have a likely image.
pub fn apply(images: &[Image], specs: &[FieldSpec], objects: &mut Objects, context: &Context) -> Result<()> {
    let mut users: HashMap<String, BTreeSet<Slot>> = HashMap::default();
    for (index, image) in images.iter().enumerate() {
        let slots = match image.last_part().filter(|_| index > 0) {
            Some(part) => users.get(part).into_iter().flatten().copied().collect(),
            None => objects.slots(),
        };
        for slot in slots {
            let mut change = |field: &mut Node| {
                image.change(field, context)?;
                users.entry(last_part(field.text()).to_owned()).or_default().insert(slot);
                Ok(())
            };
            let edit = |object: &mut Object| {
                if object.gvk.kind == "CustomResourceDefinition" {
                    return Ok(());
                }
                context.budget.work(object.node.size() / 8)?;
                // Both ways may reach one field, which then gets its tag's suffix twice.
                in_containers(&mut object.node, &mut change)?;
                specs.iter().try_for_each(|spec| spec.visit(object, Create::Nothing, &mut change))
            };
            objects.edit(slot, context, edit).at(&image.location)?;
        }
    }
    Ok(())
}

/// Visits the images of all lists of containers, at any depth of any kind.
fn in_containers(node: &mut Node, visit: &mut dyn FnMut(&mut Node) -> Unlocated) -> Unlocated {
    node.children_mut().try_for_each(|child| in_containers(child, visit))?;
    for key in ["containers", "initContainers"] {
        let Some(Node::List(containers)) = node.get_mut(key) else { continue };
        for container in &mut containers.items {
            let visited =
                container.expect(Shape::Map).and_then(|()| container.get_mut("image").map_or(Ok(()), &mut *visit));
            visited.map_err(|cause| format!("{key}: {cause}"))?;
        }
    }
    Ok(())
}

/// The end of an image's path, without the tag and digest.
fn last_part(image: &str) -> &str {
    image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or_default()
}

impl Image {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        let frame = |name: &str| format!(r"^{name}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$");
        Ok(Self {
            location: fields.location(),
            name: Pattern::new(&fields.text("name")?, frame, |size| fields.budget().grow(size))
                .map_err(|cause| fields.get("name").error(cause))?,
            new_name: fields.text("newName")?,
            new_tag: fields.text("newTag")?,
            tag_suffix: fields.text("tagSuffix")?,
            digest: fields.text("digest")?,
        })
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        self.name.as_str() == other.name.as_str()
    }

    /// A tag and a digest are replaced together, as an old digest would win over a new tag.
    pub fn amend(&mut self, other: Self) {
        if !other.new_name.is_empty() {
            self.new_name = other.new_name;
        }
        if !other.new_tag.is_empty() || !other.digest.is_empty() {
            (self.new_tag, self.digest) = (other.new_tag, other.digest);
        }
    }

    /// The last part of every image that this matches, if they all have the same.
    fn last_part(&self) -> Option<&str> {
        match &self.name {
            Pattern::Plain(name) if name.rsplit('/').next().is_some_and(|last| !last.contains('.')) => {
                Some(last_part(name))
            }
            _ => None,
        }
    }

    fn matches(&self, image: &str, context: &Context) -> Unlocated<bool> {
        let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.{}-".contains(&byte));
        match &self.name {
            Pattern::Compiled(regex) => regex.is_match(image, &context.budget),
            Pattern::Plain(name) => Ok(strip_plain(image, name).is_some_and(|version| {
                let (tag, digest) = version.split_once("@sha256:").unwrap_or((version, ""));
                is_word(digest) && (tag.is_empty() || tag.strip_prefix(':').is_some_and(is_word))
            })),
        }
    }

    fn change(&self, field: &mut Node, context: &Context) -> Unlocated {
        field.expect(Shape::Scalar)?;
        let image = field.text();
        if !self.matches(image, context)? {
            return Ok(());
        }
        // A colon before the first slash belongs to the registry's port.
        let path_start = image.find('/').unwrap_or(0);
        let (name, version) =
            image.split_at(image[path_start..].find([':', '@']).map_or(image.len(), |at| path_start + at));
        let (tag, digest) = version.split_once('@').unwrap_or((version, ""));
        let tag = tag.strip_prefix(':').unwrap_or(tag);
        let (tag, digest) = match (self.new_tag.as_str(), self.digest.as_str(), self.tag_suffix.as_str()) {
            ("", "", "") => (tag.to_owned(), digest),
            ("", "", suffix) => (format!("{tag}{suffix}"), ""),
            (tag, digest, _) => (tag.to_owned(), digest),
        };
        let marked = |mark: &str, part: &str| if part.is_empty() { String::new() } else { format!("{mark}{part}") };
        let changed = format!("{}{}{}", or(&self.new_name, name), marked(":", &tag), marked("@", digest));
        context.budget.grow(changed.len())?;
        field.set_scalar(Node::untagged(changed))
    }
}
