use std::fs;

use serde_json::json;

use super::*;

const ENTRY: &str = "- group: example.com\n  version: v1\n  kind: Widget\n  chart: charts/widget\n";

/// Loads a project with one chart, from another working folder.
fn project(watches: &str, values: &str) -> Result<Watches, String> {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("charts/widget");
    fs::create_dir_all(&chart).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: widget\nversion: 1.0.0\n").unwrap();
    fs::write(chart.join("values.yaml"), values).unwrap();
    fs::write(folder.path().join("watches.yaml"), watches).unwrap();
    let variable = |name: &str| (name == "IMAGE").then(|| "web:1".to_owned());
    load_with(&folder.path().join("watches.yaml"), &Surroundings { working_folder: &chart, variable: &variable })
        .map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

fn with(more: &str) -> Result<Watches, String> {
    project(&format!("{ENTRY}  {more}\n"), "")
}

fn watch(more: &str) -> Watch {
    with(more).unwrap().entries.remove(0)
}

#[test]
fn a_plain_entry_has_helm_operators_defaults() {
    let watch = watch("");
    assert_eq!((watch.group.as_str(), watch.kind.as_str(), watch.chart.name()), ("example.com", "Widget", "widget"));
    assert!(watch.watch_dependent_resources && watch.selector.is_empty() && watch.spec_has_pod_overrides);
    assert_eq!((watch.reconcile_period, watch.reach), (None, Reach::Cluster));
}

#[test]
fn every_field_is_read() {
    assert_eq!(watch("reconcilePeriod: 1m30s").reconcile_period, Some(Duration::from_secs(90)));
    assert_eq!(watch("selector: {matchLabels: {shard: 1}}").selector.to_string(), "shard=1");
    assert_eq!(watch("reach: namespace").reach, Reach::Namespace);
    assert!(!watch("WatchDependentResources: false").watch_dependent_resources);
    assert!(watch("podPaths: [{group: a.io, kind: Grid, podSpec: spec.head}]").pod_paths.kind_has_pods("a.io", "Grid"));
    assert!(with("dryRunOption: server").unwrap().warnings.is_empty());
}

#[test]
fn override_values_pass_through_variables_templates_and_set_string() {
    let watch =
        watch(r#"overrideValues: {a.image: $IMAGE, a.on: true, list: "{1,2}", tag: '{{ default "x" "$TAG" }}'}"#);
    let expected = json!({"a": {"image": "web:1", "on": "true"}, "list": ["1", "2"], "tag": "x"});
    assert_eq!(Json::from(watch.override_values), expected);
    assert_eq!(watch.override_keys[0], "a.image");
}

#[test]
fn what_has_no_effect_is_warned_of() {
    let warning = |more| with(more).unwrap().warnings[0].summary();
    assert!(
        warning("reconcilPeriod: 1m")
            .ends_with(":5: the unknown key `reconcilPeriod` is ignored (did you mean `reconcilePeriod`?)")
    );
    assert!(warning("overrideValues: {a: $UNSET}").ends_with(":5: `a` is set to nothing, because $UNSET is not set"));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (watches, expected) in [
        ("# nothing\n".to_owned(), "1: the file lists no watches"),
        ("kind: Widget".to_owned(), "1: expected a list of watches"),
        (ENTRY.replace("chart:", "chrat:"), "4: `chart` is missing (did you mean `chart`?)"),
        (ENTRY.replace("charts/widget", "absent"), "4: there is no chart at absent"),
        (ENTRY.replace("charts/widget", "charts"), "4: cannot load the chart in charts"),
        (ENTRY.replace("chart: charts/widget", "playbook: absent"), "4: there is no playbook at absent"),
        (format!("{ENTRY}  role: widget"), "4: expected a chart, or a role or playbook, not both"),
        (ENTRY.replace("chart:", "finalizer: {name: a}\n  role:"), "4: a finalizer needs `role`, `playbook` or `vars`"),
        (
            ENTRY.replace("chart:", "role:").replace("v1", "v2") + ENTRY,
            "5: Widget cannot be served by both a chart and Ansible",
        ),
        (ENTRY.repeat(2), "5: line 1 already watches Widget in v1"),
        (format!("{ENTRY}  reconcilePeriod: 60"), "5: expected a duration"),
        (format!("{ENTRY}  reach: namespaced"), "5: expected `namespace` or `cluster`"),
        (format!("{ENTRY}  overrideValues: {{a: '{{{{ nope }}}}'}}"), "5: cannot use the value of `a`"),
        (format!("{ENTRY}  selector: {{matchExpressions: [{{key: a, operator: In}}]}}"), "5: the requirement on `a`"),
    ] {
        let error = project(&watches, "").err().unwrap();
        assert!(error.starts_with(&format!("watches.yaml:{expected}")), "{error}");
    }
}

#[test]
fn entries_share_a_chart_however_they_spell_its_path() {
    let second = ENTRY.replace("Widget", "Gadget").replace("charts/", "/opt/helm/charts/");
    let watches = project(&format!("\u{feff}---\r\n{ENTRY}{second}"), "").unwrap();
    assert!(Arc::ptr_eq(&watches.entries[0].chart, &watches.entries[1].chart));
}

#[test]
fn a_chart_keeps_its_own_pod_overrides_value_unless_the_watch_says_otherwise() {
    let reads_spec = |watches: &str| project(watches, "podOverrides: []").unwrap().entries[0].spec_has_pod_overrides;
    assert!(!reads_spec(ENTRY));
    assert!(reads_spec(&format!("{ENTRY}  specPodOverrides: true")));
}

#[test]
fn a_mistake_in_a_rule_is_refused_rather_than_ignored() {
    for (more, expected) in [
        ("objects: [{match: {knid: Secret}, write: once}]", "unknown key `knid`"),
        ("objects: [{write: once}]", "`match` is missing"),
        ("objects: [{match: {}, write: twice}]", "expected `fields` or `once` or `whole`"),
        ("objects: [{match: {kind: Pod}, generateOnce: [a]}]", "for Secrets and ConfigMaps"),
        ("reachExceptions: [{kind: Namespace}]", "`access` is missing"),
        ("statusTemplate: status", "defines no template named `status`"),
    ] {
        let error = with(more).err().unwrap();
        assert!(error.starts_with("watches.yaml:5") && error.contains(expected), "{error}");
    }
}
