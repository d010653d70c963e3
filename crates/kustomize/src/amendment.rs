//! The top kustomization as Flux builds it, with the settings of a Flux Kustomization written into it.

use serde_json::Value as Json;

use crate::context::Context;
use crate::documents::Source;
use crate::error::{Location, Result};
use crate::kustomization::Kustomization;
use crate::setting::Strictness;

/// The file that errors in an [amendment](crate::Options::amendment) are said to be in.
pub const AMENDMENT: &str = "spec";

pub fn read_amended(source: &Source<'_>, amendment: &Json, context: &Context) -> Result<Kustomization> {
    let read = |source, strictness| Kustomization::read_as(source, strictness, context).map(|(read, _)| read);
    // Flux passes over unknown fields. If `resources` were the one that is misspelt, that would prune every object.
    let mut top = read(source, Strictness::Exact).or_else(|error| match read(source, Strictness::Lenient) {
        Ok(top) if !top.resources.is_empty() => {
            context.tolerated.replace(Some(error));
            Ok(top)
        }
        _ => Err(error),
    })?;
    if top.resources.is_empty() {
        if source.to_json()?.is_null() {
            return Err(top.location.error("the file is empty; to have no objects, write `resources: []`"));
        }
        // This is how Flux keeps Kustomize from refusing it as empty, and it shows in generated objects.
        top.build_metadata = vec!["originAnnotations".into()];
    }
    let text = opwright_yaml::from_json(amendment);
    let amendment = Source { text: text.into(), location: Location::new(&AMENDMENT.into(), 0) };
    top.amend(read(&amendment, Strictness::Exact)?);
    Ok(top)
}

impl Kustomization {
    fn amend(&mut self, other: Self) {
        for (own, given) in [
            (&mut self.namespace, other.namespace),
            (&mut self.name_prefix, other.name_prefix),
            (&mut self.name_suffix, other.name_suffix),
        ] {
            if !given.value.is_empty() {
                *own = given;
            }
        }
        self.components.extend(other.components);
        self.patches.extend(other.patches);
        self.strategic_patches.extend(other.strategic_patches);
        self.json_patches.extend(other.json_patches);
        for image in other.images {
            match self.images.iter_mut().find(|own| own.has_name_of(&image)) {
                Some(own) => own.amend(image),
                None => self.images.push(image),
            }
        }
        if !other.build_metadata.is_empty() {
            self.build_metadata = other.build_metadata;
        }
    }
}
