//! Staged roll-outs of a new chart or new settings.

mod crashes;
mod directives;
mod drill;
mod plans;
mod rollback;
mod search;
mod stages;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::harness::{Case, Resource, condition, eventually, text};

/// Its pods crash in each version of the chart that ends in 1, unless the value `simulate` says otherwise.
const SERVER: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, labels: {role: server}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        opwright.dev/simulate: "{{ .Values.simulate | default (ternary "fail" "" (hasSuffix "1" .Chart.Version)) }}"
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "server:{{ .Chart.Version }}", args: [{{ .Values.greeting }}]}]
"#;

const PASSWORD: &str = r#"
{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}}, stringData: {password: p{{ randAlphaNum 24 }}}}
"#;

const UP_TO_DATE: &str = "UpToDate";
const ROLLOUT: &str = "opwright.dev/rollout";

fn ship(case: &Case, version: &str) {
    case.write("chart/Chart.yaml", &format!("apiVersion: v2\nname: app\nversion: {version}\n"));
}

/// Installs `app-00` and so on with version 1.0.0, and stops the operator.
fn fleet(templates: &[&str], rollout: &str, count: usize) -> (Case, Vec<Resource>) {
    let case = Case::new(templates);
    case.watch_with(&format!("rollout: {{{rollout}}}"));
    let apps = install(&case, &case, count);
    (case, apps)
}

fn install(project: &Case, case: &Case, count: usize) -> Vec<Resource> {
    let _operator = project.operator().env("WATCH_NAMESPACE", &case.namespace).start();
    let apps: Vec<_> = (0..count).map(|number| case.create(&format!("app-{number:02}"), json!({}))).collect();
    apps.iter().for_each(Resource::wait_ready);
    apps
}

/// By resource, the version of the chart that its server has.
fn versions(case: &Case) -> Vec<String> {
    let version = |server: &Json| text(&server["spec"]["template"]["spec"]["containers"][0]["image"])[7..].to_owned();
    case.list("Deployment", "role=server").iter().map(version).collect()
}

/// How many resources give each reason for `UpToDate`.
fn phases(app: &Resource) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for resource in app.siblings("") {
        let reason = condition(&resource, UP_TO_DATE)["reason"].as_str().unwrap_or_default();
        *counts.entry(reason.to_owned()).or_default() += 1;
    }
    counts
}

#[track_caller]
fn wait_phases(app: &Resource, expected: &[(&str, usize)]) {
    let expected: BTreeMap<_, _> = expected.iter().map(|(reason, count)| ((*reason).to_owned(), *count)).collect();
    eventually(&format!("the phases {expected:?}"), || {
        let found = phases(app);
        if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
    });
}

#[track_caller]
fn wait_all_at(apps: &[Resource], version: &str) {
    for app in apps {
        app.wait_condition(UP_TO_DATE, true, &[&format!("chart version {version}")]);
        app.wait_ready();
    }
}
