//! From a resource to the chart's values and its pod overrides. No I/O.

use std::sync::Arc;

use opwright_manifest::{Fingerprint, POD_OVERRIDES_FIELD, Patch, PodOverrides, Secrets, Shape, overlay};
use opwright_release::Values;
use serde_json::{Map, Value as Json};

use crate::policy::Governing;
use crate::values_from::Referenced;
use crate::watches::{SETTINGS, Watch};

/// A resource's `spec`, less what is meant for us rather than for the chart.
pub struct Spec {
    values: Result<Map<String, Json>, String>,
    pub overrides: Result<Overrides, String>,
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
    pub fn new(spec: Json, overrides_annotation: Option<&str>, watch: &Watch) -> Self {
        let mut values = match spec {
            Json::Object(values) => Ok(values),
            Json::Null => Ok(Map::new()),
            _ => Err("spec must be a map of the chart's values".to_owned()),
        };
        let field =
            values.as_mut().ok().filter(|_| watch.spec_has_pod_overrides).and_then(|v| v.remove(POD_OVERRIDES_FIELD));
        let patches = values.as_mut().map_or(Ok(Vec::new()), |values| Patch::take_all(&watch.patch_points, values));
        let pods = PodOverrides::of_resource(field.as_ref(), overrides_annotation);
        let overrides = pods.and_then(|pods| Ok(Overrides { pods, patches: patches? }));
        Self { values, overrides: overrides.map_err(|error| error.to_string()) }
    }

    /// Later ones win: referenced files, the spec, referenced single values, the watch's `overrideValues`.
    pub fn take_values(&mut self, referenced: &Referenced, watch: &Watch) -> Result<Values, String> {
        let spec = std::mem::replace(&mut self.values, Ok(Map::new()))?;
        let mut map = referenced.files.clone();
        overlay(&mut map, spec);
        referenced.set_single_values(&mut map)?;
        if watch.has_settings {
            map.remove(SETTINGS);
        }
        overlay(&mut map, watch.override_values.clone());
        let mut secrets: Secrets = referenced.secrets.clone();
        map.iter().for_each(|(key, value)| add_secrets(&mut secrets, key, value, &watch.public_fields));
        Ok(Values { map: Arc::new(map), secrets })
    }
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
    Spec::new(spec, None, watch).take_values(&Referenced::default(), watch).unwrap_or_default()
}
