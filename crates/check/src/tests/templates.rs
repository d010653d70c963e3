//! Manifests that another tool renders, and places in a chart's templates.

use std::sync::Arc;

use opwright_manifest::Policy;
use serde_json::json;

use super::*;

const RESOURCES: &str = "        resources: {requests: {cpu: 0}, limits: {cpu: 500m, memory: 64Mi}}\n";

fn report(path: &str, content: &str) -> Report {
    let spec =
        json!({"namespaces": ["*"], "set": {"resources": {"requests": {"cpu": 0}}}, "require": {"limits": ["memory"]}});
    let policy =
        json!({"apiVersion": Policy::API_VERSION, "kind": Policy::KIND, "metadata": {"name": "p"}, "spec": spec});
    let settings = Settings { policies: vec![Arc::new(Policy::from_json(&policy).unwrap())], ..Settings::default() };
    Folder::with(&[(path, content), ("roles/a/tasks/main.yml", "[]")]).report_with(&settings)
}

#[test]
fn a_policy_sees_the_requests_in_a_template() {
    let template = format!(
        "{{# A\n note #}}\n{}",
        MANAGER.replace("cpu: 0", "cpu: 10m").replace("controller:latest", "{{ image }}")
    );
    for path in ["a.yaml.j2", "a.yml.tmpl", "roles/a/templates/a.j2", "roles/a/templates/v1/a.yaml"] {
        only(report(path, &template), Rule::Policy, ":13", "is 10m, but");
    }
}

#[test]
fn every_branch_of_a_template_is_read() {
    let greedy = RESOURCES.replace("cpu: 0", "cpu: 10m");
    for [open, other, last, end] in [
        ["{% if a %}", "{% elif b %}", "{% else %}", "{% endif %}"],
        ["{{- if .A }}", "{{- else if .B }}", "{{- else }}", "{{- end }}"],
    ] {
        let branches = format!("{open}\n{RESOURCES}{other}\n{greedy}{last}\n{RESOURCES}{end}\n");
        only(report("a.yaml", &MANAGER.replace(RESOURCES, &branches)), Rule::Policy, ":14", "is 10m, but");
    }
}

#[test]
fn resources_that_a_template_prints_are_neither_passed_nor_refused() {
    for resources in [
        RESOURCES.replace("cpu: 0", "cpu: {{ cpu }}").as_str(),
        RESOURCES.replace("cpu: 0", "cpu: '${CPU}'").as_str(),
        "        resources: {{ resources }}\n",
        "        resources:\n{{ resources | to_yaml | indent(10) }}\n",
        "        resources: #@ data.values.resources\n",
    ] {
        only(report("a.yaml.j2", &MANAGER.replace(RESOURCES, resources)), Rule::Incomplete, ":11", "not known until");
    }
}

#[test]
fn an_object_that_cannot_be_read_is_reported_and_the_others_are_checked() {
    let unreadable = "apiVersion: v1\nkind: Pod\nspec: {{ spec | nindent 2 }}\n  hostname: a\n---\n";
    only(report("a.yaml.j2", &format!("{unreadable}{MANAGER}")), Rule::Incomplete, ":4", "unchecked");
    only(report("a.yaml", &format!("kind: Pod\nspec: %s\n---\n{MANAGER}")), Rule::Incomplete, ":2", "unchecked");
    let both = report("a.yaml.j2", &format!("{unreadable}{}", MANAGER.replace("cpu: 0", "cpu: 1")));
    let found = Vec::from_iter(both.findings.iter().map(|finding| (finding.rule, finding.place.line)));
    assert_eq!(found, [(Rule::Incomplete, 4), (Rule::Policy, 16)]);
}

#[test]
fn a_role_whose_rules_are_printed_is_not_said_to_lack_any() {
    let folder = Folder::helm_project();
    folder.edit(ROLE_FILE, "- {apiGroups: [''], resources: [secrets, configmaps], verbs: ['*']}", "{{ more_rules }}");
    folder.is_silent();
}

#[test]
fn a_finding_points_at_its_own_object_among_several_of_a_kind() {
    let named = |name: &str| SERVER.replace("{{ .Release.Name }}", &format!("{{{{ .Release.Name }}}}{name}"));
    let chart = |second: &str| {
        Folder::with(&[
            ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
            ("values.yaml", "{image: web, replicas: 1}"),
            ("templates/all.yaml", &[&named(""), second, &named("-c")].join("---\n")),
        ])
    };
    chart(&named("-b").replace("name: web", "name: Web_1")).finds(Rule::InvalidObject, "all.yaml:30", "name");
    let probe = "        args: [--probe-addr=:1]\n        livenessProbe: {httpGet: {path: /healthz, port: 2}}\n";
    chart(&(named("-b") + probe)).finds(Rule::ProbeMismatch, "all.yaml:33", "port 2");
}
