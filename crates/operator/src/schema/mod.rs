//! What the API server does to a custom resource before an operator sees it: it prunes, fills in defaults and
//! validates. Values that do not pass through the API server get the same here.

mod source;
mod validate;

use opwright_manifest::{ObjectId, items, split_api_version, text};
use serde_json::{Map, Value as Json, json};

pub use source::FollowedSchema;

/// The schema of a whole resource. The default, for a kind without a CRD, takes anything.
#[derive(Default)]
pub struct Schema(Option<Json>);

impl Schema {
    /// That of the resource's CRD, if it is among the objects.
    pub fn among(objects: &[Json], resource: &Json) -> Self {
        let id = ObjectId::of(resource);
        let defines_it = |crd: &&Json| {
            ObjectId::of(crd).is_crd() && id.is(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]))
        };
        let version = split_api_version(text(&resource["apiVersion"])).1;
        objects.iter().find(defines_it).map(|crd| Self::in_crd(crd, version)).unwrap_or_default()
    }

    fn in_crd(crd: &Json, version: &str) -> Self {
        let served = items(&crd["spec"]["versions"]).iter().find(|served| served["name"] == version);
        Self(served.and_then(|served| served["schema"].get("openAPIV3Schema")).cloned())
    }

    /// The spec as it would be stored.
    pub fn stored(&self, spec: Json) -> Json {
        self.edit(self.pruned(spec), fill_in_defaults)
    }

    /// Whether the API server may have filled this value in at a dotted path of the spec.
    pub fn has_default(&self, path: &str, value: &Json) -> bool {
        let holders = path.rsplit_once('.').into_iter().flat_map(|(holders, _)| holders.rsplit('.'));
        let empty = holders.fold(json!({}), |inner, key| json!({key: inner}));
        path.split('.').fold(&self.edit(empty, fill_in_defaults), |inner, key| &inner[key]) == value
    }

    pub fn pruned(&self, spec: Json) -> Json {
        self.edit(spec, prune)
    }

    /// Reads each text that `before` lacks as the number or boolean that its field is, if it is one.
    pub fn typed(&self, spec: Json, before: Json) -> Json {
        let before = json!({"spec": before});
        self.edit(spec, |resource, schema| give_types(resource, &before, schema))
    }

    /// Judges a pruned spec as an edit of the `accepted` one. The error names a path, and quotes no value.
    pub fn validate(&self, spec: Json, accepted: Json) -> Result<(), String> {
        let Some(schema) = &self.0 else { return Ok(()) };
        let resource = json!({"spec": self.edit(spec, fill_in_defaults)});
        validate::Judge { refuses_unchecked: true }.validate(&resource, Some(&json!({"spec": accepted})), schema, "")
    }

    /// Judges the spec of a new resource. What cannot be checked here is left to the API server.
    pub fn validate_new(&self, spec: &Json) -> Result<(), String> {
        let Some(schema) = &self.0 else { return Ok(()) };
        if spec.is_null() && items(&schema["required"]).contains(&json!("spec")) {
            return Err("a resource without a spec".to_owned());
        }
        let Some((stored, schema)) =
            Some(self.stored(spec.clone())).filter(|it| !it.is_null()).zip(field_schema(schema, "spec"))
        else {
            return Ok(());
        };
        validate::Judge { refuses_unchecked: false }.validate(&stored, None, schema, "spec")
    }

    /// Whether the API server would store this field beside `spec`. `None` where no CRD is known.
    pub fn keeps(&self, field: &str) -> Option<bool> {
        let schema = self.0.as_ref()?;
        Some(field_schema(schema, field).is_some() || schema["x-kubernetes-preserve-unknown-fields"] == true)
    }

    fn edit(&self, spec: Json, edit: impl FnOnce(&mut Json, &Json)) -> Json {
        let Some(schema) = &self.0 else { return spec };
        let mut resource = Map::from_iter([("spec".to_owned(), spec)]).into();
        edit(&mut resource, schema);
        resource["spec"].take()
    }
}

fn field_schema<'a>(schema: &'a Json, key: &str) -> Option<&'a Json> {
    schema["properties"].get(key).or(schema.get("additionalProperties")).filter(|schema| schema.is_object())
}

/// Visits each field and item that the schema describes.
fn for_each_part(value: &mut Json, schema: &Json, visit: fn(&mut Json, &Json)) {
    match value {
        Json::Array(members) if schema["items"].is_object() => {
            members.iter_mut().for_each(|member| visit(member, &schema["items"]));
        }
        Json::Object(fields) => {
            for (key, field) in fields {
                field_schema(schema, key).inspect(|schema| visit(field, schema));
            }
        }
        _ => {}
    }
}

fn prune(value: &mut Json, schema: &Json) {
    let keeps_unknown =
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
    let Json::Object(fields) = value else { return for_each_part(value, schema, prune) };
    fields.retain(|key, field| match field_schema(schema, key) {
        _ if is_embedded && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) => true,
        Some(known) => {
            prune(field, known);
            !field.is_null() || known["nullable"] == true
        }
        None => keeps_unknown,
    });
}

fn fill_in_defaults(value: &mut Json, schema: &Json) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some((fields, default)) = value.as_object_mut().zip(property.get("default")) {
            fields.entry(key).or_insert_with(|| default.clone());
        }
    }
    for_each_part(value, schema, fill_in_defaults);
}

fn give_types(value: &mut Json, before: &Json, schema: &Json) {
    match value {
        _ if value == before => {}
        Json::String(written) if ["boolean", "integer", "number"].contains(&text(&schema["type"])) => {
            if let Ok(typed @ (Json::Bool(_) | Json::Number(_))) = serde_json::from_str(written) {
                *value = typed;
            }
        }
        Json::Array(members) => {
            for (index, member) in members.iter_mut().enumerate() {
                give_types(member, &before[index], &schema["items"]);
            }
        }
        Json::Object(fields) => {
            for (key, field) in fields {
                give_types(field, &before[key], field_schema(schema, key).unwrap_or_default());
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_go_and_defaults_come_at_every_depth() {
        let yaml = |text| opwright_yaml::to_json(text).unwrap();
        let schema = yaml(
            "
            properties:
              spec:
                properties:
                  free: {x-kubernetes-preserve-unknown-fields: true}
                  image: {default: {}, properties: {tag: {default: latest}}}
                  ports: {items: {properties: {port: {}, protocol: {default: TCP}}}}
            ",
        );
        let mut resource = yaml("spec: {free: {a: null}, image: null, ports: [{port: 80, nmae: web}], extra: 1}");
        prune(&mut resource, &schema);
        fill_in_defaults(&mut resource, &schema);
        assert_eq!(resource, yaml("spec: {free: {a: null}, image: {tag: latest}, ports: [{port: 80, protocol: TCP}]}"));
    }
}
