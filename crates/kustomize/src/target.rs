//! Which objects a patch or a replacement is for.

use opwright_manifest::Selector;

use crate::context::Context;
use crate::error::{Result, Unlocated};
use crate::id::Id;
use crate::limits::{Budget, NODE_BYTES};
use crate::object::Object;
use crate::objects::{Objects, Slot};
use crate::pattern::Pattern;
use crate::setting::Fields;

#[derive(Clone)]
pub struct Target {
    group: Pattern,
    version: Pattern,
    kind: Pattern,
    name: Pattern,
    namespace: Pattern,
    /// For labels and for annotations. A broken one is an error only once an object gets as far as being tested by it.
    selectors: [(&'static str, Unlocated<Selector>); 2],
    pub has_name: bool,
    pub has_id: bool,
    pub has_selector: bool,
}

impl Target {
    pub fn read(fields: &Fields<'_>) -> Result<Self> {
        let pattern =
            |name| Pattern::whole(&fields.text(name)?, fields.budget()).map_err(|cause| fields.get(name).error(cause));
        let selector = |name| Ok(fields.text(name)?.parse().map_err(|error| format!("{name}: {error}")));
        let has_any =
            |names: &[&'static str]| names.iter().any(|name| fields.text(name).is_ok_and(|text| !text.is_empty()));
        Ok(Self {
            group: pattern("group")?,
            version: pattern("version")?,
            kind: pattern("kind")?,
            name: pattern("name")?,
            namespace: pattern("namespace")?,
            selectors: [("labels", selector("labelSelector")?), ("annotations", selector("annotationSelector")?)],
            has_name: has_any(&["name"]),
            has_id: has_any(&["group", "version", "kind", "name", "namespace"]),
            has_selector: has_any(&["labelSelector", "annotationSelector"]),
        })
    }

    /// The objects that a patch changes: those with the present kind, and the first or the present name and namespace.
    pub fn select(&self, objects: &Objects, context: &Context) -> Unlocated<Vec<Slot>> {
        let (namespace, budget) = (self.namespace.literal(), &context.budget);
        self.filter(objects, namespace, context, |object| {
            let ids = [object.original_id(), object.id()];
            Ok(self.matches_kind(object.id(), budget)?
                && any(ids, |id| self.name.matches_whole(id.name, budget))?
                && any(ids, |id| self.namespace.matches_whole(id.effective_namespace(), budget))?
                && self.matches_selectors(object)?)
        })
    }

    /// The objects that pass `test`, which must ask for this target's name.
    pub fn filter(
        &self,
        objects: &Objects,
        namespace: Option<&str>,
        context: &Context,
        test: impl Fn(&Object) -> Unlocated<bool>,
    ) -> Unlocated<Vec<Slot>> {
        let candidates: Vec<_> = match self.name.literal() {
            Some(name) => objects.named(name, namespace).collect(),
            None => objects.iter().collect(),
        };
        context.budget.work(candidates.len() * NODE_BYTES / 4)?;
        candidates
            .into_iter()
            .filter_map(|(slot, object)| test(object).map(|passes| passes.then_some(slot)).transpose())
            .collect()
    }

    /// How a replacement matches: by all parts of any one identity that the object has had.
    pub fn matches_any_id(&self, object: &Object, budget: &Budget) -> Unlocated<bool> {
        any(object.all_ids(), |id| {
            Ok(self.matches_kind(id, budget)?
                && self.name.matches_whole(id.name, budget)?
                && self.namespace.matches_whole(id.namespace, budget)?)
        })
    }

    fn matches_kind(&self, id: Id<'_>, budget: &Budget) -> Unlocated<bool> {
        Ok(self.kind.matches_whole(id.kind, budget)?
            && self.group.matches_whole(id.group, budget)?
            && self.version.matches_whole(id.version, budget)?)
    }

    pub fn matches_selectors(&self, object: &Object) -> Unlocated<bool> {
        for (section, selector) in &self.selectors {
            if !selector.as_ref()?.matches_with(|key| object.metadata_entry(section, key)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn any<'a>(ids: impl IntoIterator<Item = Id<'a>>, test: impl Fn(Id<'a>) -> Unlocated<bool>) -> Unlocated<bool> {
    ids.into_iter().map(test).find(|outcome| *outcome != Ok(false)).unwrap_or(Ok(false))
}
