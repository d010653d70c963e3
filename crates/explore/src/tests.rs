use std::collections::BTreeSet;
use std::fs;

use opwright_chart::{Chart, ValuePath};
use opwright_manifest::text;
use serde_json::json;

use super::*;

fn chart(files: &[(&str, &str)]) -> Chart {
    let folder = tempfile::tempdir().unwrap();
    for (path, content) in [("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")].iter().chain(files) {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    Chart::load(folder.path()).unwrap()
}

/// The kinds that any trial which the chart accepts has made.
fn kinds_of(chart: &Chart, schema: Option<&Json>, options: &Options) -> (Vec<String>, Exploration) {
    let mut kinds = BTreeSet::new();
    let subject = Subject { chart, samples: &[], schema, overrides: &Map::new(), extras: &Extras::default() };
    let found = explore(&subject, options, &mut |trial, _| {
        let objects = trial.objects.iter().filter(|_| trial.errors.is_empty());
        kinds.extend(objects.map(|object| text(&object.json["kind"]).to_owned()));
    });
    (kinds.into_iter().collect(), found)
}

fn kinds_behind(values: &str, opening: &str) -> Vec<String> {
    let ends =
        "{{ end }}".repeat(["{{ if", "{{ with", "{{ range"].iter().map(|word| opening.matches(word).count()).sum());
    let template = format!("{opening}\nkind: Hidden\n{ends}");
    kinds_of(&chart(&[("values.yaml", values), ("templates/a.yaml", &template)]), None, &Options::default()).0
}

#[test]
fn objects_behind_any_kind_of_switch_are_reached() {
    for (values, opening) in [
        ("a: false", "{{ if .Values.a }}"),
        ("a: true", "{{ if not .Values.a }}"),
        ("a: {b: false, c: {d: false}}", "{{ with .Values.a }}{{ if and .b .c.d }}"),
        ("mode: one", r#"{{ $mode := .Values.mode }}{{ if eq $mode "two" }}"#),
        ("mode: ''", r#"{{ if has .Values.mode (list "two" "three") }}"#),
        (
            "{a: one, b: two, c: three}",
            r#"{{ $_ := list .Values.a .Values.c }}{{ if and (ne .Values.b "two") .Values.d }}"#,
        ),
        ("hosts: []", "{{ range .Values.hosts }}{{ if .tls }}"),
        ("", "{{ if (.Values.a).b }}"),
        ("a: {}", r#"{{ if dig "b" "enabled" false .Values.a }}"#),
        ("a: {b: false}", "{{ $copy := deepCopy .Values.a }}{{ if $copy.b }}"),
        ("a: false", r#"{{ if .Values.a }}{{ $_ := required "a needs b" .Values.b }}"#),
        ("", r#"{{ if .Capabilities.APIVersions.Has "example.com/v1" }}"#),
        ("", "{{ if .Release.IsUpgrade }}"),
    ] {
        assert_eq!(kinds_behind(values, opening), ["Hidden"], "{opening}");
    }
}

#[test]
fn a_subchart_that_is_switched_off_is_reached() {
    let metadata = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db, version: 1.0.0, condition: db.enabled}]}";
    let chart = chart(&[
        ("Chart.yaml", metadata),
        ("values.yaml", "db: {enabled: false}"),
        ("charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}"),
        ("charts/db/values.yaml", "backup: false"),
        ("charts/db/templates/a.yaml", "{{ if .Values.backup }}kind: Backup{{ end }}"),
    ]);
    assert_eq!(kinds_of(&chart, None, &Options::default()).0, ["Backup"]);
}

#[test]
fn a_file_that_fails_hides_only_its_own_objects() {
    let chart = chart(&[("templates/a.yaml", "kind: A"), ("templates/b.yaml", "kind: Broken\n---\nkind: [")]);
    let subject =
        Subject { chart: &chart, samples: &[], schema: None, overrides: &Map::new(), extras: &Extras::default() };
    let trial = subject.run(Case::default(), None);
    assert_eq!((trial.errors.len(), trial.objects.len(), text(&trial.objects[0].json["kind"])), (1, 1, "A"));
}

#[test]
fn only_what_the_schema_stores_is_tried() {
    let template = "kind: {{ .Values.kind }}\n{{ if .Values.pruned }}---\nkind: Pruned{{ end }}";
    let chart = chart(&[("values.yaml", "kind: One\npruned: false"), ("templates/a.yaml", template)]);
    let schema = json!({"type": "object", "properties": {"kind": {"type": "string", "enum": ["One", "Two"]}}});
    let (kinds, found) = kinds_of(&chart, Some(&schema), &Options::default());
    assert_eq!(kinds, ["One", "Two"]);
    assert!(found.fields[&ValuePath::of_keys("kind")].changes_output);
    let pruned = &found.fields[&ValuePath::of_keys("pruned")];
    assert!(pruned.is_read && !pruned.was_changed);
}

#[test]
fn a_search_that_meets_its_limit_says_so() {
    let chart = chart(&[("templates/a.yaml", "kind: A{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}")]);
    let (_, found) = kinds_of(&chart, None, &Options { max_trials: 2, ..Options::default() });
    assert!(found.is_cut_short && found.trials == 2);
    assert!(!kinds_of(&chart, None, &Options::default()).1.is_cut_short);
}

#[test]
fn a_resource_shrinks_to_the_fields_that_matter() {
    let chart = chart(&[("templates/a.yaml", "{{ if (.Values.a).b }}kind: A{{ end }}")]);
    let subject =
        Subject { chart: &chart, samples: &[], schema: None, overrides: &Map::new(), extras: &Extras::default() };
    let spec = json!({"a": {"b": true, "c": 1}, "d": 2, "e": {"f": 3}}).as_object().unwrap().clone();
    let trial = subject.run(Case { spec, ..Case::default() }, None);
    assert_eq!(Json::from(subject.shrink(&trial, &|trial| !trial.objects.is_empty())), json!({"a": {"b": true}}));
}

/// The first value that is made up for `key`, which a template prints.
fn made_up_for(key: &str, values: &str, schema: Option<&Json>) -> Json {
    let template = format!("kind: A\nvalue: {{{{ toJson .Values.{key} }}}}");
    let chart = chart(&[("values.yaml", values), ("templates/a.yaml", &template)]);
    let subject = Subject { chart: &chart, samples: &[], schema, overrides: &Map::new(), extras: &Extras::default() };
    let mut settings = Vec::new();
    explore(&subject, &Options::default(), &mut |trial, _| settings.extend(trial.case.settings.clone()));
    settings.into_iter().find(|setting| setting.path == ValuePath::of_keys(key)).unwrap().value
}

#[test]
fn a_made_up_value_suits_the_name_and_the_current_value_of_its_field() {
    for (key, values, expected) in [
        ("size", "size: 8Gi", json!("9Gi")),
        ("requests.cpu", "requests: {cpu: 100m}", json!("99m")),
        ("when", "when: '*/5 * * * *'", json!("17 3 * * *")),
        ("pull", "pull: Always", json!("IfNotPresent")),
        ("nodePort", "nodePort: ''", json!(30765)),
        ("kubeVersion", "kubeVersion:", json!("1.34.0")),
        ("sidecars", "sidecars: {}", json!([{"name": MADE_UP, "image": "example.com/made-up:1"}])),
        ("tolerations", "", json!([{"key": MADE_UP, "operator": "Exists", "effect": "NoSchedule"}])),
        ("env", "env: {}", json!({MADE_UP: MADE_UP})),
    ] {
        assert_eq!(made_up_for(key, values, None), expected, "{values}");
    }
}

#[test]
fn a_made_up_value_follows_the_comments_unless_they_grant_or_make_something() {
    for (values, expected) in [
        ("a: {}\n# - b: 1\n#   c: 2\n# The next one.\nd: 1", json!([{"b": 1, "c": 2}])),
        ("a: {}\r\n  # b: 1\r\n", json!({"b": 1})),
        ("## Such as:\n## a:\n##   - b\n##\na: {}", json!(["b"])),
        ("# A list of things.\na: {}", json!([{"name": MADE_UP}])),
        ("a: {}\n# other: 1", json!({MADE_UP: MADE_UP})),
        ("a: {}\n# - {kind: ClusterRole}", json!([{"name": MADE_UP}])),
    ] {
        assert_eq!(made_up_for("a", values, None), expected, "{values}");
    }
}

#[test]
fn a_made_up_text_fits_the_pattern_of_its_field_if_a_usual_one_does() {
    let schema = json!({"type": "object", "properties": {"a": {"type": "string", "pattern": "^[0-9]+Gi$"}}});
    assert_eq!(made_up_for("a", "", Some(&schema)), "12Gi");
}
