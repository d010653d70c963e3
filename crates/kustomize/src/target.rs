//! Which objects a patch or a replacement is for.

use opwright_manifest::Selector;

use crate::context::Context;
use crate::error::{Result, Unlocated};
use crate::id::Id;
use crate::limits::NODE_BYTES;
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
        let namespace = self.namespace.literal();
        self.filter(objects, namespace, context, |object| {
            let ids = [object.original_id(), object.id()];
            let is_named = self.matches_kind(object.id())
                && ids.iter().any(|id| self.name.matches_whole(id.name))
                && ids.iter().any(|id| self.namespace.matches_whole(id.effective_namespace()));
            Ok(is_named && self.matches_selectors(object)?)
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
    pub fn matches_any_id(&self, object: &Object) -> bool {
        object.all_ids().any(|id| {
            self.matches_kind(id) && self.name.matches_whole(id.name) && self.namespace.matches_whole(id.namespace)
        })
    }

    fn matches_kind(&self, id: Id<'_>) -> bool {
        self.kind.matches_whole(id.kind) && self.group.matches_whole(id.group) && self.version.matches_whole(id.version)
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
