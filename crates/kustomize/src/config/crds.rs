//! Field specs from the OpenAPI definitions that `crds` names.

use opwright_manifest::text;
use serde_json::Value as Json;

use super::{Config, FieldSpec, NameReference, Section};
use crate::error::Unlocated;
use crate::id::{Gvk, or};
use crate::limits::Budget;

/// Definitions may refer to each other in a circle, or to one definition many times.
const MAX_PROPERTIES: usize = 100_000;
const MAX_SPECS: usize = 1_000;

const MARKS: [(&str, Section); 3] = [
    ("x-kubernetes-annotation", Section::CommonAnnotations),
    ("x-kubernetes-label-selector", Section::CommonLabels),
    ("x-kubernetes-identity", Section::NamePrefix),
];

impl Config {
    pub fn from_definitions(definitions: &Json, budget: &Budget) -> Unlocated<Self> {
        let definitions = definitions.as_object().ok_or("expected a map of OpenAPI definitions")?;
        let properties_of = |name: &str| {
            let schema = definitions.get(name)?.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case("schema"));
            schema?.1["properties"].as_object()
        };
        let is_kind = |name: &&String| {
            properties_of(name).is_some_and(|properties| {
                ["apiVersion", "kind", "metadata"].iter().all(|key| properties.contains_key(*key))
            })
        };
        let kind_of = |name: &str| Gvk::new("", "", name.rsplit('.').next().unwrap_or(name));
        let mut due: Vec<_> =
            definitions.keys().filter(is_kind).map(|name| (kind_of(name), name.as_str(), String::new())).collect();
        let (mut config, mut count) = (Self::default(), 0);
        while let Some((gvk, name, above)) = due.pop() {
            for (key, property) in properties_of(name).into_iter().flatten() {
                let path = format!("{above}{key}");
                budget.grow(path.len() + gvk.kind.len())?;
                count += 1;
                if count > MAX_PROPERTIES
                    || config.len() > MAX_SPECS
                    || path.matches('/').count() >= opwright_yaml::MAX_DEPTH
                {
                    return Err(format!("the definition {name} contains itself, or has too many fields"));
                }
                config.merge(&Self::of_property(property, &gvk, &path), budget)?;
                due.extend(property["$ref"].as_str().map(|name| (gvk.clone(), name, format!("{path}/"))));
            }
        }
        Ok(config)
    }

    fn of_property(property: &Json, gvk: &Gvk, path: &str) -> Self {
        let mut config = Self::default();
        let spec = |path: &str| vec![FieldSpec::new(gvk.clone(), path, false)].into();
        for (_, section) in MARKS.into_iter().filter(|(mark, _)| property[mark].is_string()) {
            config.sections[section as usize] = spec(path);
        }
        let (version, kind) =
            (&property["x-kubernetes-object-ref-api-version"], &property["x-kubernetes-object-ref-kind"]);
        if let Some((version, kind)) = version.as_str().zip(kind.as_str()) {
            let name_key = or(text(&property["x-kubernetes-object-ref-name-key"]), "name");
            let referrers = spec(&format!("{path}/{name_key}"));
            config.name_references.push(NameReference { target: Gvk::new("", version, kind).into(), referrers });
        }
        config
    }
}
