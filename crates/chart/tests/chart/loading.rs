use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::*;

const SUBCHART_YAML: &str = "name: sub\nversion: 1.0.0\n";

#[test]
fn a_record_has_the_shape_that_helm_stores() {
    let chart = load(&[
        ("Chart.lock", "generated: 2024-01-02T03:04:05Z\ndigest: d\ndependencies: [{name: a}]"),
        ("values.yaml", "a: [true]"),
        ("values.schema.json", "{}"),
        ("templates/a.yaml", "a"),
        ("README.md", "b"),
    ]);
    let expected = json!({
        "metadata": {"apiVersion": "v2", "name": "demo", "version": "1.0.0"},
        "lock": {"generated": "2024-01-02T03:04:05Z", "digest": "d", "dependencies": [{"name": "a", "repository": ""}]},
        "templates": [{"name": "templates/a.yaml", "data": "YQ=="}],
        "values": {"a": [true]},
        "schema": "e30=",
        "files": [{"name": "README.md", "data": "Yg=="}],
    });
    assert_eq!(chart.unwrap().record(), expected);
}

#[test]
fn the_digest_follows_content_and_not_comments() {
    let digest = |values| {
        load(&[("charts/sub/Chart.yaml", SUBCHART_YAML), ("charts/sub/values.yaml", values)])
            .unwrap()
            .digest()
            .to_owned()
    };
    assert_eq!(digest("a: 1"), digest("# note\na: 1"));
    assert_ne!(digest("a: 1"), digest("a: 2"));
}

#[test]
fn a_word_is_found_wherever_a_template_could_run_it() {
    let reads = |path| {
        let files = [("charts/sub/Chart.yaml", SUBCHART_YAML), (path, "a: '{{ .Capabilities }}'")];
        load(&files).unwrap().reads_capabilities()
    };
    assert!(["templates/a.yaml", "charts/sub/values.yaml", "files/a.conf"].into_iter().all(reads));
    assert!(!reads("README.md"));
}

#[test]
fn a_syntax_error_shows_at_loading_unless_its_subchart_is_optional() {
    let broken = [("charts/sub/Chart.yaml", SUBCHART_YAML), ("charts/sub/templates/a.yaml", "\n{{ if }}")];
    assert_refused(load(&broken), "demo/charts/sub/templates/a.yaml:2: ");

    let parent = format!("{CHART_YAML}dependencies: [{{name: sub, version: '*', condition: sub.enabled}}]");
    let chart = load(&[broken[0], broken[1], ("Chart.yaml", &parent)]).unwrap();
    assert!(render(&chart, json!({"sub": {"enabled": false}})).is_ok());
    assert_refused(render(&chart, json!({})), "a.yaml:2: ");
}

#[test]
fn a_loop_of_links_and_a_special_file_are_refused() {
    let chart = folder(&[]);
    symlink(".", chart.path().join("loop")).unwrap();
    assert_refused(Chart::load(chart.path()), "loop/loop");

    let chart = folder(&[]);
    let _socket = UnixListener::bind(chart.path().join("socket")).unwrap();
    assert_refused(Chart::load(chart.path()), "socket: neither a regular file nor a folder");
}

#[test]
fn an_alias_bomb_in_the_values_is_refused_with_the_limit_named() {
    let levels = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    assert_refused(
        load(&[("values.yaml", &format!("a0: &a0 x\n{}", levels.collect::<String>()))]),
        "aliases expand past",
    );
}

#[test]
fn subchart_aliases_cannot_multiply_without_bound() {
    let aliases = (0..20).map(|alias| format!("- {{name: demo, version: '*', alias: a{alias}}}\n"));
    let description = format!("{CHART_YAML}dependencies:\n{}", aliases.collect::<String>());
    let paths: Vec<_> = (0..10).map(|depth| format!("{}Chart.yaml", "charts/demo/".repeat(depth))).collect();
    let chart = load(&paths.iter().map(|path| (path.as_str(), description.as_str())).collect::<Vec<_>>()).unwrap();
    assert_refused(render(&chart, json!({})), "chart tree limit");
}
