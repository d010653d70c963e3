//! From a resource to the chart's values and its pod overrides. No I/O.

use std::sync::Arc;

use opwright_engine::annotations::VALUES_FROM;
use opwright_engine::policy::Governing;
use opwright_engine::preview::dropped_fields;
use opwright_engine::values_from::Referenced;
use opwright_manifest::{Fingerprint, ObjectId, POD_OVERRIDES_FIELD, Patch, PodOverrides, Secrets, Shape, overlay};
use opwright_release::Values;
use opwright_watches::{Moved, Rename, SETTINGS, Watch, rename};
use serde_json::{Map, Value as Json};

use crate::schema::Schema;

/// How many dropped fields a notice lists.
const MOST_NAMED: usize = 20;

/// A resource's `spec`, less what is meant for us rather than for the chart.
pub struct Spec {
    values: Result<Map<String, Json>, String>,
    /// The fields that [`Self::overrides`] were read from, which the CRD's rules may read too.
    reserved: Map<String, Json>,
    pub overrides: Result<Overrides, String>,
    /// Of its values as they are written.
    pub digest: Fingerprint,
    /// About renamed fields, and referenced values that were left out.
    pub notices: Vec<String>,
}

/// What a resource changes in its rendered objects.
#[derive(Clone, Default)]
pub struct Overrides {
    pods: PodOverrides,
    patches: Vec<Patch>,
}

impl Overrides {
    pub fn shape(&self, watch: &Watch, policies: Governing) -> Shape {
        Shape::new(self.pods.clone(), watch.pod_paths.clone(), policies).with_patches(self.patches.clone())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let effects = self.patches.iter().map(Patch::effect);
        effects.fold(Fingerprint::of(&self.pods.digest()), |before, effect| Fingerprint::of(&(before, effect)))
    }
}

impl Spec {
    /// Whether the spec gives a renamed field two values, between which only the CRD's defaults can decide.
    pub fn needs_schema(spec: &Json, watch: &Watch) -> bool {
        let values = spec.as_object().filter(|_| !watch.renamed.is_empty());
        let moves = values.map(|values| rename(&watch.renamed, &mut values.clone(), |_, _| false));
        moves.into_iter().flatten().any(|(_, moved)| moved != Moved::Freely)
    }

    pub fn new(spec: Json, overrides_annotation: Option<&str>, schema: &Schema, watch: &Watch) -> Self {
        let mut values = match spec {
            Json::Object(values) => Ok(values),
            Json::Null => Ok(Map::new()),
            _ => Err("spec must be a map of the chart's values".to_owned()),
        };
        let written: Vec<_> = values.iter().flatten().filter(|(key, _)| !is_reserved(key, watch)).collect();
        let digest = Fingerprint::of(&written);
        // The API server gives the new field its default in every old resource, and that must not win.
        let is_default = |field: &Rename, value: &Json| schema.has_default(&field.new, value);
        let moves = values.as_mut().map(|values| rename(&watch.renamed, values, is_default)).unwrap_or_default();
        let notices = moves.into_iter().map(|(field, moved)| notice_of_rename("spec.", field, moved)).collect();
        let reserved = values.iter().flatten().filter(|(key, _)| is_reserved(key, watch));
        let reserved = reserved.map(|(key, value)| (key.clone(), value.clone())).collect();
        let field =
            values.as_mut().ok().filter(|_| watch.spec_has_pod_overrides).and_then(|v| v.remove(POD_OVERRIDES_FIELD));
        let patches = values.as_mut().map_or(Ok(Vec::new()), |values| Patch::take_all(&watch.patch_points, values));
        let pods = PodOverrides::of_resource(field.as_ref(), overrides_annotation);
        let overrides = pods.and_then(|pods| Ok(Overrides { pods, patches: patches? }));
        Self { values, reserved, overrides: overrides.map_err(|error| error.to_string()), digest, notices }
    }

    /// Its own values, under today's names, until they are [taken](Self::take_values).
    pub fn own(&self) -> Map<String, Json> {
        self.values.clone().unwrap_or_default()
    }

    /// Later ones win: referenced files, the spec, referenced single values, the watch's `overrideValues`.
    pub fn take_values(&mut self, referenced: &Referenced, schema: &Schema, watch: &Watch) -> Result<Values, String> {
        let spec = std::mem::replace(&mut self.values, Ok(Map::new()))?;
        let mut map = if referenced.is_empty() { spec } else { self.merge(spec, referenced, schema, watch)? };
        if watch.has_settings {
            map.remove(SETTINGS);
        }
        overlay(&mut map, watch.override_values.clone());
        let mut secrets: Secrets = referenced.secrets.clone();
        map.iter().for_each(|(key, value)| add_secrets(&mut secrets, key, value, &watch.public_fields));
        Ok(Values { map: Arc::new(map), secrets })
    }

    /// Adds the referenced values, as far as the API server would have taken them in the spec.
    fn merge(
        &mut self,
        mut spec: Map<String, Json>,
        referenced: &Referenced,
        schema: &Schema,
        watch: &Watch,
    ) -> Result<Map<String, Json>, String> {
        let mut merged = referenced.files();
        let mut moves = rename(&watch.renamed, &mut merged, |_, _| false);
        overlay(&mut merged, spec.clone());
        let without_texts = merged.clone();
        referenced.set_single_values(&mut merged)?;
        // A single value wins under either name.
        let single = rename(&watch.renamed, &mut merged, |_, _| true);
        moves.extend(single.into_iter().map(|(field, _)| (field, Moved::Freely)));
        let notices = moves.into_iter().map(|(field, moved)| notice_of_rename("", field, moved));
        self.notices.extend(notices.map(|notice| format!("in {VALUES_FROM}, {notice}")));
        let merged = schema.typed(merged.into(), without_texts.into());
        let mut kept = schema.pruned(merged.clone()).as_object_mut().map(std::mem::take).unwrap_or_default();
        kept.retain(|key, _| !is_reserved(key, watch));

        let mut edited = Json::from(kept.clone());
        let mut dropped = dropped_fields(&merged, &edited, "spec");
        if dropped.len() > MOST_NAMED {
            dropped.splice(MOST_NAMED.., ["and more".to_owned()]);
        }
        if !dropped.is_empty() {
            let paths = dropped.join(", ");
            self.notices.push(format!(
                "the CRD has no chart value for these fields of {VALUES_FROM}, so they are left out: {paths}"
            ));
        }
        for (key, value) in &self.reserved {
            edited[key] = value.clone();
            spec.insert(key.clone(), value.clone());
        }
        let refusal = |cause| format!("the CRD does not allow the values of {VALUES_FROM}: {cause}");
        schema.validate(edited, spec.into()).map_err(refusal)?;
        Ok(kept)
    }
}

fn notice_of_rename(root: &str, Rename { old, new }: &Rename, moved: Moved) -> String {
    let outcome = match moved {
        Moved::Freely => "it still works, but use the new name",
        Moved::Over => "that has only its default, so the old one counts; move its value there",
        Moved::Under => "both are set, and the new one counts; remove the old one",
    };
    format!("{root}{old} has been renamed to {root}{new}: {outcome}")
}

/// The resources that one with these values needs. Those with a namespace are in `namespace`.
pub(crate) fn needs_of(
    resource: &ObjectId,
    namespace: &str,
    values: &Values,
    watch: &Watch,
) -> Result<Vec<ObjectId>, String> {
    let mut needed = Vec::new();
    for need in &watch.needs {
        for name in need.names(&values.map)? {
            if resource.is(&need.group, &need.kind) && resource.name == name {
                return Err(format!("spec.{} names the resource itself, which would wait for ever", need.name_from));
            }
            let (group, kind) = (need.group.clone(), need.kind.clone());
            needed.push(ObjectId { group, kind, namespace: namespace.to_owned(), name });
        }
    }
    Ok(needed)
}

/// Whether a field of the spec holds pod overrides or patches.
fn is_reserved(key: &str, watch: &Watch) -> bool {
    (watch.spec_has_pod_overrides && key == POD_OVERRIDES_FIELD)
        || watch.patch_points.iter().any(|point| point.field == key)
}

/// `path` is dotted, and so ends as the value's own key does.
fn add_secrets(secrets: &mut Secrets, path: &str, value: &Json, public: &[String]) {
    match value {
        _ if public.iter().any(|field| field == path) => {}
        Json::Object(fields) if public.iter().any(|field| field.starts_with(path)) => {
            fields.iter().for_each(|(key, inner)| add_secrets(secrets, &format!("{path}.{key}"), inner, public));
        }
        _ => secrets.add_if_named_so(path, value),
    }
}

/// What the chart gets for a resource that refers to no other values.
pub fn values_of_spec(spec: Json, watch: &Watch) -> Map<String, Json> {
    Arc::unwrap_or_clone(own_values(spec, watch).map)
}

pub(crate) fn own_values(spec: Json, watch: &Watch) -> Values {
    let spec = if spec.is_object() { spec } else { Json::Null };
    let schema = Schema::default();
    Spec::new(spec, None, &schema, watch).take_values(&Referenced::default(), &schema, watch).unwrap_or_default()
}
