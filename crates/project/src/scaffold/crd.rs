//! The CRD whose `spec` is a chart's values.

use std::path::Path;

use opwright_chart::{Chart, HelmVersion, ValuePath};
use opwright_manifest::{POD_OVERRIDES_FIELD, items, text};
use serde_json::json;

use super::field::{Field, KEEP_UNKNOWN, Type};
use super::{Api, Entry, defaults, json_schema, required};
use crate::{Error, Json, Map, install};

/// `kubectl apply` keeps a copy of the CRD in an annotation, and all annotations together may have 256 KiB.
const MAX_BYTES: usize = 240 << 10;
/// Helm's limit for the name of a release.
const LONGEST_NAME: usize = 53;

/// The values of the chart whose files these are. `origin` is for messages.
pub(super) fn values_of(chart: &Chart, files: &[(String, Vec<u8>)], origin: &Path) -> Result<Field, Error> {
    let content = |name: &str| files.iter().rfind(|(path, _)| path == name).map(|(_, content)| content.as_slice());
    let unusable = |name: &str, cause: &dyn ToString| Error::unusable(&origin.join(name), cause.to_string());
    let source = opwright_yaml::decode(content("values.yaml").unwrap_or_default())
        .map_err(|bad| unusable("values.yaml", &bad))?;
    // Helm reads only the first document, whatever follows it.
    let documents = opwright_yaml::Document::first(&source).map_err(|bad| unusable("values.yaml", &bad))?;
    let mut values = defaults::read(&source, &documents.root().build());
    if let Some(schema) = content("values.schema.json").filter(|schema| !schema.trim_ascii().is_empty()) {
        let schema = serde_json::from_slice(schema).map_err(|bad| unusable("values.schema.json", &bad))?;
        json_schema::overlay(&mut values, &schema);
    }
    for dependency in
        items(&chart.record()["metadata"]["dependencies"]).iter().filter(|each| each["condition"].is_string())
    {
        let key = dependency["alias"].as_str().unwrap_or(text(&dependency["name"]));
        let description = Some(format!("Values for the subchart {}.", text(&dependency["name"])));
        values.fields.entry(key.to_owned()).or_insert(Field { kind: Type::Map, description, ..Field::default() });
    }
    Ok(Field { kind: Type::Map, description: Some(format!("Values for the chart {}.", chart.name())), ..values })
}

/// The values as a resource of this entry's kind gives them.
pub(super) fn spec_of(chart: &Chart, values: &Field, entry: &Entry) -> Field {
    let mut spec = values.clone();
    let defaults = chart.merged_values(&Map::new(), HelmVersion::V3).unwrap_or_default();
    required::narrow(&mut spec, &ValuePath::default(), &defaults, &entry.supplied());
    for (old, new) in entry.renamed() {
        let successor = new.keys().try_fold(&spec, |holder, key| holder.fields.get(key)).cloned().unwrap_or_default();
        add_old_path(&mut spec, &old, Field { description: Some(format!("Deprecated: use spec.{new}.")), ..successor });
    }
    spec
}

/// Where the chart now has a value of another type on the way, that place must take both.
fn add_old_path(spec: &mut Field, path: &ValuePath, field: Field) {
    let mut place = spec;
    for key in path.keys() {
        if place.kind != Type::Map {
            return *place = Field::default();
        }
        place = place.fields.entry(key.to_owned()).or_insert(Field { kind: Type::Map, ..Field::default() });
    }
    let is_taken = place.default.is_some() || !place.fields.is_empty();
    *place = if is_taken && place.kind != field.kind { Field::default() } else { field };
}

/// Whether `kubectl apply` takes a CRD that is this many times as large.
pub(super) fn fits(crd: &Json, copies: usize) -> bool {
    // kubectl's copy writes each of `<`, `>` and `&` in six bytes.
    let bytes: usize = crd.to_string().bytes().map(|byte| if b"<>&".contains(&byte) { 6 } else { 1 }).sum();
    bytes * copies <= MAX_BYTES
}

/// Returns the CRD with one version, and the depth at which it stops describing fields if that many `versions` must.
pub(super) fn define(api: &Api, chart: &Chart, values: &Field, versions: usize) -> (Json, Option<usize>) {
    let description = match text(&chart.record()["metadata"]["description"]) {
        "" => format!("A release of the chart {}.", chart.name()),
        description => description.to_owned(),
    };
    let has_pod_overrides = !chart.mentions(POD_OVERRIDES_FIELD);
    let at_depth = |depth| {
        let mut spec = values.schema(depth);
        if has_pod_overrides {
            spec["properties"][POD_OVERRIDES_FIELD] = pod_overrides();
        }
        definition(api, &description, &spec, &status())
    };
    let full_depth = values.depth();
    let depth = (1..=full_depth).rev().find(|&depth| fits(&at_depth(depth), versions)).unwrap_or(0);
    (at_depth(depth), (depth < full_depth).then_some(depth))
}

pub(super) fn define_for_role(api: &Api, role: &str) -> Json {
    let open = |description: &str, properties: Json| json!({"description": description, "type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let variables = json!({
        "replicas": {"description": "How many pods serve.", "type": "integer", "minimum": 0},
        "image": {"description": "The image that they run.", "type": "string"},
        POD_OVERRIDES_FIELD: pod_overrides(),
    });
    let spec = open(&format!("Variables for the role {role}."), variables);
    definition(
        api,
        &format!("What the role {role} makes."),
        &spec,
        &open("What the role and the operator last found.", json!({})),
    )
}

fn definition(api: &Api, description: &str, spec: &Json, status: &Json) -> Json {
    let ready = |part: &str| format!(r#".status.conditions[?(@.type=="Ready")].{part}"#);
    let (group, kind, plural) = (api.full_group(), &api.kind, api.plural());
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()},
            "scope": "Namespaced",
            "versions": [{
                "name": api.version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                    {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
                    {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "description": description,
                    "type": "object",
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": LONGEST_NAME}}},
                        "spec": spec,
                        "status": status,
                    },
                }},
            }],
        },
    });
    if spec.get("required").is_some() {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    }
    crd
}

/// WorkloadPolicy has the same overrides and the same conditions.
fn from_policy(part: &str, field: &str) -> Json {
    install::policy_crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part]["properties"][field]
        .take()
}

fn pod_overrides() -> Json {
    let mut schema = from_policy("spec", "set");
    schema["description"] = "Tolerations, affinity, resources and the like for every pod, applied last.".into();
    schema
}

/// It keeps unknown fields, as a status template may print any.
fn status() -> Json {
    json!({
        "description": "What the operator last found.",
        "type": "object",
        KEEP_UNKNOWN: true,
        "properties": {
            "conditions": from_policy("status", "conditions"),
            "deployedRelease": {
                "description": "The Helm release, with the values of Secrets masked.",
                "type": "object",
                "properties": {"name": {"type": "string"}, "manifest": {"type": "string"}},
            },
            "observedGeneration": {"type": "integer", "format": "int64"},
        },
    })
}
