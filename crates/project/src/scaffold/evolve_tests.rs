//! `create api` on a kind that the project has already.

use opwright_manifest::crd::{breaking_changes, versions};

use super::tests::{from_chart, kind, properties, read, start};
use super::*;
use crate::testing::{CRD, Folder, WATCH};

const CRD_FILE: &str = "config/crd/bases/shop.example.com_shops.yaml";
const VALUES_FILE: &str = "helm-charts/widget/values.yaml";
const SCHEMA_FILE: &str = "helm-charts/widget/values.schema.json";
const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

/// A project whose kind is named after neither its chart nor the defaults.
fn shop(values: &str, schema: &str) -> Folder {
    let chart = Folder::with_chart(&[("values.yaml", values), ("values.schema.json", schema)]);
    start(&NewApi { group: Some("shop".into()), kind: Some("Shop".into()), ..from_chart(&chart) })
}

fn version(name: &str) -> NewApi {
    NewApi { version: Some(name.into()), ..NewApi::default() }
}

fn crd(folder: &Folder) -> Json {
    folder.load().crds.remove(0).object
}

fn spec(folder: &Folder) -> Json {
    crd(folder).pointer(SPEC).unwrap().clone()
}

fn edit_crd(folder: &Folder, edit: impl FnOnce(&mut Json)) {
    let mut crd = crd(folder);
    edit(&mut crd);
    folder.write(CRD_FILE, &opwright_yaml::from_json(&crd));
}

fn edit_spec(folder: &Folder, edit: impl FnOnce(&mut Json)) {
    edit_crd(folder, |crd| edit(crd.pointer_mut(SPEC).unwrap()));
}

fn add_to_watch(folder: &Folder, line: &str) {
    folder.write(WATCHES_FILE, &format!("{}  {line}\n", read(folder, WATCHES_FILE)));
}

/// Returns the warnings.
fn regenerate(folder: &Folder) -> String {
    create_api(&folder.path(""), &NewApi::default(), true).unwrap().warnings.concat()
}

#[test]
fn a_new_version_is_stored_and_watched_and_the_old_one_is_still_served() {
    let folder = shop("seats: 1", "{}");
    edit_crd(&folder, |crd| crd["spec"]["versions"][0]["deprecated"] = true.into());
    let (before, watches) = (crd(&folder), read(&folder, WATCHES_FILE));

    create_api(&folder.path(""), &version("v1"), false).unwrap();

    let (after, project) = (crd(&folder), folder.load());
    let listed = versions(&after).into_iter().map(|version| (version.name, version.is_served, version.is_stored));
    assert_eq!(Vec::from_iter(listed), [("v1alpha1", true, false), ("v1", true, true)]);
    assert!(breaking_changes(&before, &after).is_empty() && after["spec"]["versions"][1]["deprecated"].is_null());
    assert_eq!(read(&folder, WATCHES_FILE), watches.replace("v1alpha1", "v1"));
    assert_eq!(Vec::from_iter(project.samples.iter().map(|it| it.api_version())), ["shop.example.com/v1"]);
    let rules = crate::rights::Needs::of(&project).optional.rules();
    let is_for_migration = |rule: &Json| rule["resources"][0] == "customresourcedefinitions/status";
    assert_eq!(rules.into_iter().find(is_for_migration).unwrap()["resourceNames"], json!(["shops.shop.example.com"]));
}

#[test]
fn a_version_is_added_to_a_project_that_was_written_by_hand() {
    let folder = Folder::with_chart(&[]);
    folder.write(WATCHES_FILE, &format!("# mine\n{WATCH}"));
    fs::remove_file(folder.path(PROJECT_FILE)).unwrap();

    let made = create_api(&folder.path(""), &version("v2"), false).unwrap();

    assert_eq!(read(&folder, WATCHES_FILE), format!("# mine\n{}", WATCH.replace("v1", "v2")));
    assert_eq!(crd(&folder)["spec"]["versions"][1], json!({"name": "v2", "served": true, "storage": true}));
    assert!(made.warnings[0].contains("behind the chart") && !folder.path(PROJECT_FILE).exists());
    assert!(read(&folder, "config/crd/bases/widgets.yaml").contains(CRD.lines().nth(3).unwrap()));
}

#[test]
fn a_roles_kind_gets_a_version_and_keeps_its_tasks() {
    let folder = Folder::empty();
    init(&folder.path(""), Some("demo"), "example.com", Plugin::Ansible, Some(&kind("Site")), false).unwrap();
    folder.write("roles/site/tasks/main.yml", "[]");

    create_api(&folder.path(""), &version("v1"), true).unwrap();

    assert_eq!(folder.load().ansible[0].selection.version, "v1");
    assert_eq!(read(&folder, "roles/site/tasks/main.yml"), "[]");
}

#[test]
fn a_newer_chart_alone_updates_its_kind_and_adds_none() {
    let folder = shop("seats: 1", "{}");
    folder.write("config/samples/shop_v1alpha1_shop.yaml", "{apiVersion: shop.example.com/v1alpha1, kind: Shop}");
    let newer = Folder::with_chart(&[("values.yaml", "count: 1")]);

    create_api(&folder.path(""), &from_chart(&newer), true).unwrap();

    let project = folder.load();
    assert_eq!((project.watches.len(), project.crds.len()), (1, 1));
    assert!(project.samples[0].object["spec"].is_null());
    assert_eq!(Vec::from_iter(spec(&folder)["properties"].as_object().unwrap().keys()), ["count", "podOverrides"]);
}

#[test]
fn a_request_that_fits_two_kinds_is_refused() {
    let folder = shop("", "{}");
    create_api(&folder.path(""), &NewApi { kind: Some("Stall".into()), ..from_chart(&folder) }, false).unwrap();
    let error = create_api(&folder.path(""), &from_chart(&folder), true).unwrap_err().to_string();
    assert!(error.contains("Shop in shop.example.com/v1alpha1 and Stall in"), "{error}");
}

#[test]
fn the_authors_additions_and_comments_outlast_the_charts_changes() {
    let folder = shop("{seats: 1, tag: a, mode: a, gone: 1}", r#"{"properties": {"seats": {"maximum": 5}}}"#);
    let rules = json!([{"rule": "self.mode == oldSelf.mode"}]);
    let add = |crd: &mut Json| {
        crd["spec"]["names"]["shortNames"] = json!(["sh"]);
        crd["spec"]["versions"][0]["subresources"]["scale"] = json!({"specReplicasPath": ".spec.seats"});
        let spec = crd.pointer_mut(SPEC).unwrap();
        spec["x-kubernetes-validations"] = rules.clone();
        spec["properties"]["seats"]["minimum"] = 1.into();
        spec["properties"]["tag"] = json!({"x-kubernetes-int-or-string": true});
        spec["properties"]["own"] = json!({"type": "string"});
    };
    edit_crd(&folder, add);
    folder.write(CRD_FILE, &read(&folder, CRD_FILE).replace("  scope:", "  # mine\n  scope:"));
    let mut expected = crd(&folder);
    folder.write(VALUES_FILE, "{seats: 1, tag: a, debug: true}").write(SCHEMA_FILE, "{}");
    let refusal = create_api(&folder.path(""), &kind("Shop"), false).unwrap_err().to_string();
    assert!(refusal.contains("--force") && crd(&folder) == expected, "{refusal}");

    assert_eq!(regenerate(&folder), "");

    let fields = expected.pointer_mut(SPEC).unwrap()["properties"].as_object_mut().unwrap();
    fields.remove("gone");
    fields.insert("debug".into(), json!({"type": "boolean", "nullable": true}));
    fields["seats"].as_object_mut().unwrap().remove("maximum");
    assert_eq!(crd(&folder), expected);
    assert!(read(&folder, CRD_FILE).contains("  # mine\n  scope:"));
    assert_eq!((regenerate(&folder), crd(&folder)), (String::new(), expected));
}

#[test]
fn where_author_and_chart_both_changed_a_limit_the_authors_stands_with_a_warning() {
    let limit = |most: u32| json!({"properties": {"seats": {"maximum": most}}}).to_string();
    let folder = shop("seats: 1", &limit(5));
    edit_spec(&folder, |spec| spec["properties"]["seats"]["maximum"] = 3.into());
    folder.write(SCHEMA_FILE, &limit(9));
    assert!(regenerate(&folder).contains("disagree about spec.seats"));
    assert_eq!(spec(&folder)["properties"]["seats"]["maximum"], 3);
}

#[test]
fn a_map_that_the_author_closed_loses_no_field_and_gains_only_renamed_ones() {
    let folder = shop("{seats: 1, gone: 1}", "{}");
    edit_spec(&folder, |spec| spec.as_object_mut().unwrap().retain(|key, _| key != field::KEEP_UNKNOWN));
    folder.write(VALUES_FILE, "{replicas: 1, rules: [a]}");
    add_to_watch(&folder, "renamed: {seats: replicas}");

    assert!(regenerate(&folder).contains("lacks spec.rules"));

    let spec = spec(&folder);
    assert_eq!(
        Vec::from_iter(spec["properties"].as_object().unwrap().keys()),
        ["gone", "podOverrides", "replicas", "seats"]
    );
    assert!(spec[field::KEEP_UNKNOWN].is_null());
}

#[test]
fn a_crd_from_before_bases_were_kept_counts_as_the_authors_and_its_status_is_opened() {
    let folder = shop("seats: 1", "{}");
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    edit_spec(&folder, |spec| spec["properties"]["seats"]["minimum"] = 1.into());
    edit_crd(&folder, |crd| {
        drop(crd.pointer_mut(status).unwrap().as_object_mut().unwrap().remove(field::KEEP_UNKNOWN))
    });
    fs::remove_dir_all(folder.path("config/crd/.generated")).unwrap();
    folder.write(VALUES_FILE, "{seats: 1, debug: true}");

    assert_eq!(regenerate(&folder), "");

    let fields = spec(&folder)["properties"].take();
    assert_eq!((&fields["seats"]["minimum"], &fields["debug"]["type"]), (&json!(1), &json!("boolean")));
    assert_eq!(crd(&folder).pointer(status).unwrap()[field::KEEP_UNKNOWN], true);
}

#[test]
fn a_status_that_its_author_left_open_gains_no_types() {
    let (folder, open) = (shop("seats: 1", "{}"), json!({"type": "object", field::KEEP_UNKNOWN: true}));
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    edit_crd(&folder, |crd| crd.pointer_mut(status).unwrap().clone_from(&open));
    fs::remove_dir_all(folder.path("config/crd/.generated")).unwrap();

    regenerate(&folder);

    assert_eq!(crd(&folder).pointer(status).unwrap()["properties"], Json::Null);
}

#[test]
fn a_map_that_the_author_left_open_is_not_closed() {
    let (folder, open) = (shop("", "{}"), json!({"description": "Mine.", "type": "object", field::KEEP_UNKNOWN: true}));
    edit_spec(&folder, |spec| spec["properties"]["podOverrides"] = open.clone());
    fs::remove_dir_all(folder.path("config/crd/.generated")).unwrap();
    regenerate(&folder);
    assert_eq!(spec(&folder)["properties"]["podOverrides"], open);
}

#[test]
fn an_old_path_stays_in_every_version_and_its_successor_is_not_required() {
    let folder = shop("{cluster: {seats: 1}, image: web}", "{}");
    let before = crd(&folder);
    let schema = r#"{"required": ["replicas"], "properties": {"replicas": {"type": "integer"}}}"#;
    folder.write(VALUES_FILE, "image: {name: web}").write(SCHEMA_FILE, schema);
    add_to_watch(&folder, "renamed: {cluster.seats: members, members: replicas, image: image.name}");

    create_api(&folder.path(""), &version("v1"), true).unwrap();

    let (after, spec) = (crd(&folder), spec(&folder));
    let old = json!({"type": "integer", "nullable": true, "description": "Deprecated: use spec.replicas."});
    assert_eq!([&spec["properties"]["cluster"]["properties"]["seats"], &spec["properties"]["members"]], [&old; 2]);
    assert!(spec["required"].is_null() && spec["properties"]["image"]["type"].is_null());
    assert_eq!(after["spec"]["versions"][0]["schema"], after["spec"]["versions"][1]["schema"]);
    assert!(breaking_changes(&before, &after).is_empty());
}

#[test]
fn only_what_nothing_else_provides_is_required() {
    let text = json!({"type": "string"});
    let schema = json!({
        "required": ["host", "port", "empty", "unset", "optional", "adminPassword", "region"],
        "properties": {
            "empty": {"type": "string", "minLength": 1}, "unset": text, "optional": {"type": ["string", "null"]},
            "db": {"required": ["name", "user"]}, "backup": {"properties": {"bucket": text}, "required": ["bucket"]},
            "users": {"type": "array", "items": {"type": "object", "required": ["name", "password"]}},
        },
    });
    let folder = shop("{port: 1, empty: '', unset: null, optional: null, db: {user: a}}", &schema.to_string());
    assert_eq!(spec(&folder)["required"], json!(["db", "empty", "host", "region", "unset"]));
    edit_spec(&folder, |spec| spec["required"].as_array_mut().unwrap().retain(|key| key != "host"));
    add_to_watch(&folder, "overrideValues: {region: north}");

    regenerate(&folder);

    let (spec, root) = (spec(&folder), "/spec/versions/0/schema/openAPIV3Schema/required");
    assert_eq!(spec["required"], json!(["db", "empty", "unset"]));
    let inner = ["/db", "/backup", "/users/items"].map(|path| &spec["properties"].pointer(path).unwrap()["required"]);
    assert_eq!(inner, [&json!(["name"]), &json!(["bucket"]), &json!(["name"])]);
    assert_eq!(crd(&folder).pointer(root), Some(&json!(["spec"])));
    assert!(properties(&[("values.yaml", "a: {b: 1}")])["a"]["required"].is_null());
}

#[test]
fn a_crd_that_cannot_be_read_is_not_written_over() {
    let folder = shop("seats: 1", "{}");
    folder.write(CRD_FILE, "spec: [");
    assert!(create_api(&folder.path(""), &kind("Shop"), true).unwrap_err().to_string().contains("_shops.yaml"));
    assert_eq!(read(&folder, CRD_FILE), "spec: [");
}
