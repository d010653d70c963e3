//! What the API server does to a custom resource before an operator sees it: it prunes, and fills in defaults.

use opwright_manifest::{ObjectId, items, split_api_version, text};
use serde_json::Value as Json;

/// The resource's spec as it would be stored. Without a CRD for it among `definitions`, that is as it is written.
pub fn stored_spec(resource: &Json, definitions: &[Json]) -> Json {
    let mut stored = serde_json::json!({"spec": resource["spec"]});
    if let Some(schema) = schema_of(resource, definitions) {
        conform(&mut stored, schema);
    }
    stored["spec"].take()
}

fn schema_of<'a>(resource: &Json, definitions: &'a [Json]) -> Option<&'a Json> {
    let (id, version) = (ObjectId::of(resource), split_api_version(text(&resource["apiVersion"])).1);
    let mut specs = definitions.iter().filter(|object| ObjectId::of(object).is_crd()).map(|crd| &crd["spec"]);
    let spec = specs.find(|spec| id.is(text(&spec["group"]), text(&spec["names"]["kind"])))?;
    items(&spec["versions"]).iter().find(|served| served["name"] == version)?["schema"].get("openAPIV3Schema")
}

fn conform(value: &mut Json, schema: &Json) {
    match value {
        Json::Array(members) if schema["items"].is_object() => {
            members.iter_mut().for_each(|m| conform(m, &schema["items"]))
        }
        Json::Object(fields) => {
            let keeps_unknown = schema["x-kubernetes-preserve-unknown-fields"] == true
                || schema["x-kubernetes-embedded-resource"] == true
                || schema["additionalProperties"] == true;
            let schema_for = |key: &str| {
                schema["properties"].get(key).or(schema.get("additionalProperties")).filter(|s| s.is_object())
            };
            fields.retain(|key, field| {
                schema_for(key).map_or(keeps_unknown, |known| !field.is_null() || known["nullable"] == true)
            });
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, field) in fields {
                schema_for(key).inspect(|known| conform(field, known));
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
        conform(&mut resource, &schema);
        assert_eq!(resource, yaml("spec: {free: {a: null}, image: {tag: latest}, ports: [{port: 80, protocol: TCP}]}"));
    }
}
