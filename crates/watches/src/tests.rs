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
    assert!(warning("objects: [{match: {}, after: [{kind: Statefulset}]}]").contains("never mentions the kind"));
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
        ("objects: [{match: {kind: Pod}, run: once}]", "`run` is for Jobs"),
        ("objects: [{match: {kind: Job}, run: twice}]", "expected `once` or `onChange`"),
        ("objects: [{match: {kind: Job}, after: {kind: Pod}}]", "expected a list of objects to wait for"),
        ("objects: [{match: {kind: Job}, after: [{knid: Pod}]}]", "unknown key `knid`"),
        ("needs: [{kind: Database}]", "`nameFrom` is missing"),
        ("needs: [{kind: Database, nameFrom: spec.database}]", "write `database`"),
        ("need: [{kind: Database, nameFrom: database}]", "did you mean `needs`?"),
        ("rename: {a: b}", "did you mean `renamed`?"),
        ("renamed: [a, b]", "expected a map"),
        ("renamed: {a: }", "expected keys of the spec"),
        ("renamed: {'a[0]': b}", "expected keys of the spec"),
        ("renamed: {a: a}", "needs one new path"),
        ("renamed: {a: b, b: a}", "renamed in a circle"),
        ("rollout: false", "expected a map"),
        ("rollout: {batch: 0}", "expected a number of resources"),
        ("rollout: {batch: 101%}", "expected a number of resources"),
        ("rollout: {deadline: 0s}", "at least 1s"),
        ("rollout: {onFailure: retry}", "expected `halt` or `rollback`"),
        ("rollout: {first: }", "`first` is empty"),
        ("rollout: {bach: 1}", "unknown key `bach`"),
        ("onFailure: rollback", "belongs within `rollout`"),
        ("rolout: {batch: 1}", "did you mean `rollout`?"),
        ("statusTemplate: status", "defines no template named `status`"),
    ] {
        let error = with(more).err().unwrap();
        assert!(error.starts_with("watches.yaml:5") && error.contains(expected), "{error}");
    }
}

fn renamed(renames: &str, spec: &str, old_wins: bool) -> (Json, Vec<Moved>) {
    let renames = watch(&format!("renamed: {renames}")).renamed;
    let mut spec = opwright_yaml::to_json(spec).unwrap();
    let moves = rename(&renames, spec.as_object_mut().unwrap(), |_, _| old_wins);
    (spec, moves.into_iter().map(|(_, moved)| moved).collect())
}

#[test]
fn a_value_at_an_old_path_reaches_todays_path() {
    for (renames, spec, expected) in [
        ("{size: replicas}", "{size: 5, other: 1}", "{replicas: 5, other: 1}"),
        ("{size: replicas}", "{size: 5, replicas: 5}", "{replicas: 5}"),
        ("{disk.size: storage.size}", "{disk: {size: 1}, storage: {class: a}}", "{storage: {size: 1, class: a}}"),
        ("{a: b, b: c}", "{a: 1}", "{c: 1}"),
        ("{a: db.size, db: database}", "{a: 1, db: {user: b}}", "{database: {size: 1, user: b}}"),
        ("{db: database, db.size: replicas}", "{db: {size: 1, user: b}}", "{database: {user: b}, replicas: 1}"),
        ("{image: image.name}", "{image: web}", "{image: {name: web}}"),
        ("{image: image.name}", "{image: {name: web}}", "{image: {name: web}}"),
        ("{replicas.count: replicas}", "{replicas: {count: 2}}", "{replicas: 2}"),
        ("{replicas.count: replicas}", "{replicas: 2}", "{replicas: 2}"),
    ] {
        let (spec, moves) = renamed(renames, spec, false);
        assert_eq!(spec, opwright_yaml::to_json(expected).unwrap(), "{renames}");
        assert!(moves.iter().all(|moved| *moved == Moved::Freely), "{renames}");
    }
}

#[test]
fn the_more_recent_of_two_names_wins_unless_the_caller_says_otherwise() {
    assert_eq!(renamed("{a: b}", "{a: 1, b: 2}", false), (json!({"b": 2}), vec![Moved::Under]));
    assert_eq!(renamed("{a: b}", "{a: 1, b: 2}", true), (json!({"b": 1}), vec![Moved::Over]));
    assert_eq!(renamed("{a: b, b: c}", "{a: 1, b: 2}", false).0, json!({"c": 2}));
    assert_eq!(renamed("{a: b}", "{a: {x: 1, z: 1}, b: {z: 2}}", false).0, json!({"b": {"x": 1, "z": 2}}));
}

#[test]
fn a_need_takes_its_names_from_the_spec_or_else_from_the_chart() {
    let watches = project(&format!("{ENTRY}  needs: [{{kind: Database, nameFrom: db.name}}]"), "db: {name: main}");
    let need = &watches.unwrap().entries[0].needs[0];
    let names = |name: Json| need.names(json!({"db": {"name": name}}).as_object().unwrap());
    assert_eq!((need.group.as_str(), need.names(&Map::new()).unwrap()), ("example.com", vec!["main".to_owned()]));
    assert_eq!(names(json!(["a", "b"])).unwrap(), ["a", "b"]);
    assert_eq!((names(json!("")), names(Json::Null)), (Ok(vec![]), Ok(vec![])));
    for faulty in [json!("../a"), json!(1), json!({}), json!(vec!["a"; 33])] {
        assert!(names(faulty).unwrap_err().starts_with("spec.db.name must be the name of a resource"));
    }
}
