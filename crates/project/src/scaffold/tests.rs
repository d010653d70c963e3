use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::testing::Folder;

pub(super) fn from_chart(folder: &Folder) -> NewApi {
    NewApi { chart: Some(folder.path("helm-charts/widget")), ..NewApi::default() }
}

pub(super) fn kind(kind: &str) -> NewApi {
    NewApi { kind: Some(kind.into()), ..NewApi::default() }
}

pub(super) fn start(api: &NewApi) -> Folder {
    let folder = Folder::empty();
    init(&folder.path(""), Some("demo"), "example.com", Plugin::Helm, Some(api), false).unwrap();
    folder
}

/// The properties of `spec` in the CRD for a chart with these files.
pub(super) fn properties(files: &[(&str, &str)]) -> Json {
    let mut crd = start(&from_chart(&Folder::with_chart(files))).load().crds.remove(0).object;
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].take()
}

pub(super) fn read(folder: &Folder, path: &str) -> String {
    fs::read_to_string(folder.path(path)).unwrap()
}

#[test]
fn a_chart_alone_gives_operator_sdks_names_and_paths() {
    let folder = start(&from_chart(&Folder::with_chart(&[("values.yaml", "replicas: 2\npassword: a")])));
    for path in ["helm-charts/widget/values.yaml", "config/crd/bases/charts.example.com_widgets.yaml"] {
        assert!(folder.path(path).is_file(), "{path}");
    }
    let sample = folder.load().samples.remove(0);
    assert_eq!(sample.file, folder.path("config/samples/charts_v1alpha1_widget.yaml"));
    assert_eq!(sample.object["spec"], json!({"replicas": 2}));
}

#[test]
fn the_sample_leaves_out_a_number_that_would_render_differently() {
    let chart = [
        ("values.yaml", "bytes: 1000000"),
        ("templates/a.yaml", "{apiVersion: v1, kind: A, a: '{{ .Values.bytes }}'}"),
    ];
    assert_eq!(start(&from_chart(&Folder::with_chart(&chart))).load().samples[0].object["spec"], json!({}));
}

#[test]
fn defaults_give_types_only_where_they_leave_no_doubt() {
    let values = "{count: 1, ratio: 1, scale: 1.0, cpu: 1, tag: '', nodePort: '', debug: no, env: {}, podLabels: {}, none: null}";
    let properties = properties(&[("values.yaml", values)]);
    let types = ["count", "ratio", "scale", "cpu", "tag", "nodePort", "debug", "env", "podLabels", "none"];
    let expected = ["integer", "number", "number", "", "string", "", "boolean", "", "object", ""];
    assert_eq!(types.map(|key| text(&properties[key]["type"])), expected);
    assert!(properties["podOverrides"]["properties"]["tolerations"].is_object());
}

#[test]
fn the_charts_schema_wins_over_its_defaults() {
    let schema = r##"{"$defs": {"tree": {"properties": {"next": {"$ref": "#/$defs/tree"}}}}, "properties": {
        "mode": {"enum": ["a", "b"], "description": "From the schema."}, "port": {"type": ["string", "integer"]},
        "tree": {"$ref": "#/$defs/tree"}, "name": {"type": "string", "pattern": "^\\p{L}$"}}}"##;
    let properties = properties(&[("values.yaml", "mode: a\n# The port.\nport: 80"), ("values.schema.json", schema)]);
    assert_eq!(
        properties["mode"],
        json!({"type": "string", "enum": ["a", "b"], "description": "From the schema.", "nullable": true})
    );
    assert_eq!(
        properties["port"],
        json!({"x-kubernetes-int-or-string": true, "description": "The port.", "nullable": true})
    );
    assert!(properties["tree"]["properties"]["next"].is_object() && properties["name"]["pattern"].is_null());
}

#[test]
fn a_huge_chart_is_described_less_deeply() {
    let section = |number| format!("s{number}:\n  # {}\n  deep: 1\n", "word ".repeat(70));
    let properties = properties(&[("values.yaml", &(0..600).map(section).collect::<String>())]);
    assert_eq!(
        properties["s0"],
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "nullable": true})
    );
}

#[test]
fn reach_is_the_namespace_unless_the_defaults_need_more() {
    let watches =
        |template| read(&start(&from_chart(&Folder::with_chart(&[("templates/a.yaml", template)]))), WATCHES_FILE);
    assert!(watches("{apiVersion: v1, kind: Secret, metadata: {name: a}}").ends_with("reach: namespace\n"));
    let wide = watches("{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Name }}}}");
    assert!(wide.contains("needs the Namespace <name>") && wide.ends_with("reach: cluster\n"), "{wide}");
    assert!(watches(r#"{{ $_ := lookup "v1" "Service" "" "" }}"#).ends_with("reach: cluster\n"));
}

#[test]
fn an_edited_file_stops_everything_unless_forced() {
    let source = Folder::with_chart(&[("values.yaml", "theirs: 1")]);
    let folder = start(&from_chart(&source));
    let (values, added) = ("helm-charts/widget/values.yaml", "helm-charts/widget/templates/old.yaml");
    folder.write(values, "mine: 1").write(added, "");
    fs::remove_dir_all(folder.path("config")).unwrap();
    assert!(matches!(create_api(&folder.path(""), &from_chart(&source), false), Err(Error::Exists(_))));
    assert!(read(&folder, values) == "mine: 1" && !folder.path("config").exists());

    create_api(&folder.path(""), &kind("Widget"), true).unwrap();
    assert_eq!(read(&folder, values), "mine: 1");
    create_api(&folder.path(""), &from_chart(&source), true).unwrap();
    assert!(read(&folder, values) == "theirs: 1" && !folder.path(added).exists());
    assert_eq!(folder.load().watches.len(), 1);
}

#[test]
fn a_kind_is_added_to_a_watches_file_however_that_is_written() {
    let entry = "{group: example.com, version: v1, kind: Widget, chart: helm-charts/widget}";
    for (written, kept) in [
        (format!("# mine\n- {entry}\n#+kubebuilder:scaffold:watch\n"), "namespace\n#+kubebuilder"),
        (format!("\u{feff}---\r\n  - {entry} # mine"), "# mine\r\n  - group"),
        (format!("[{entry}]"), "kind: Widget"),
    ] {
        let folder = Folder::with_chart(&[]);
        folder.write(PROJECT_FILE, "# mine\ndomain: example.com").write(WATCHES_FILE, &written);
        create_api(&folder.path(""), &kind("No"), false).unwrap();
        assert_eq!(folder.load().watches[1].kind, "No");
        assert!(
            read(&folder, WATCHES_FILE).contains(kept) && read(&folder, PROJECT_FILE).starts_with("# mine\n"),
            "{kept}"
        );
    }
}

#[test]
fn a_name_that_kubernetes_would_refuse_writes_nothing() {
    let folder = Folder::empty();
    let group = |group: &str| NewApi { group: Some(group.into()), ..kind("Site") };
    let version = NewApi { version: Some("1".into()), ..kind("Site") };
    for (domain, api) in [
        ("a.io", kind("site")),
        ("a.io", group("../x")),
        ("a.io", version),
        ("k8s.io", kind("Site")),
        ("A", kind("Site")),
    ] {
        assert!(matches!(
            init(&folder.path("new"), None, domain, Plugin::Helm, Some(&api), false),
            Err(Error::BadName { .. })
        ));
    }
    assert!(!folder.path("new").exists());
}

/// Whether the API server would store `value` under `schema` as it is.
fn keeps(schema: &Json, value: &Json) -> bool {
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true;
    match (value, text(&schema["type"])) {
        (Json::Null, _) => schema["nullable"] == true,
        (Json::Object(map), "object") => {
            map.iter().all(|(key, value)| schema["properties"].get(key).map_or(is_open, |inner| keeps(inner, value)))
        }
        (Json::Array(items), "array") => items.iter().all(|item| keeps(&schema["items"], item)),
        (Json::Bool(_), "boolean") | (Json::String(_), "string") | (Json::Number(_), "number") => true,
        (_, "integer") => value.is_i64(),
        (_, "") => is_open || value.is_i64() || value.is_string(),
        _ => false,
    }
}

pub(super) fn any_values() -> impl Strategy<Value = Json> {
    let scalars =
        vec![json!(null), json!(true), json!(1), json!(0.5), json!(u64::MAX), json!(""), json!("a"), json!("1")];
    prop::sample::select(scalars).prop_recursive(3, 24, 4, |inner| {
        let key = prop::sample::select(&["a", "cpu", "port", "timeout", "name", "labels", "hosts", "rate"][..]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_charts_own_defaults_are_stored_unchanged_at_any_depth(values in any_values(), depth in 0..4_usize) {
        let source = opwright_yaml::from_json(&values);
        let field = defaults::read(&source, &opwright_yaml::parse(&source).unwrap()[0]);
        prop_assert!(keeps(&field.schema(depth), &values));
    }
}
