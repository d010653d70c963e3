//! What the one apply path promises, whichever front end uses it.

mod capabilities;
mod crds;
mod diff;
mod fallbacks;
mod hand_edits;
mod hooks;
mod others_fields;
mod prerequisites;
mod records;
mod recreate;
mod refusals;
mod waiting;

use serde_json::{Value as Json, json};

use crate::harness::{Case, Operator};
use crate::site::{Front, Site};

/// Makes a test for each front end from each row, which is a name and the further arguments of `$check`.
macro_rules! table {
    ($check:ident { $($test:ident($($argument:expr),* $(,)?)),* $(,)? }) => {$(
        fn $test(front: $crate::site::Front) {
            $check(front, $($argument),*);
        }
        $crate::site::for_both!($test);
    )*};
}
use table;

/// A running operator that has installed these templates with their default values.
#[track_caller]
fn installed(front: Front, templates: &[&str]) -> (Site, Operator) {
    let site = Site::new(front, templates);
    let operator = site.start();
    site.install(json!({}));
    (site, operator)
}

impl Site {
    /// Merges these into the values, and waits until the result is ready, whichever revision that takes.
    #[track_caller]
    fn edit(&self, values: Json) {
        self.resource().upgrade(self.spec(values));
    }

    /// Merges these into the values, and waits for a failure that mentions all of `parts`.
    #[track_caller]
    fn edit_in_vain(&self, values: Json, parts: &[&str]) {
        self.resource().set(self.spec(values));
        self.resource().wait_condition("Ready", false, parts);
    }
}

/// Template text that is `before` until the value `next` is true, and then `after`.
fn switch(before: &str, after: &str) -> String {
    format!("{{{{ if .Values.next }}}} {after} {{{{ else }}}} {before} {{{{ end }}}}")
}

/// An object named `it`, with these further fields.
fn object(api_version: &str, kind: &str, fields: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: it}}, {fields} }}\n")
}

/// The same for a cluster-scoped kind, where the name is the release's namespace.
fn cluster_object(api_version: &str, kind: &str, fields: &str) -> String {
    object(api_version, kind, fields).replacen("name: it", "name: {{ .Release.Namespace }} ", 1)
}

/// A workload named `it`, with further fields of its spec, of its pods' spec and of its container.
fn workload(kind: &str, spec: &str, pod: &str, container: &str) -> String {
    let pod = format!("{{containers: [{{name: main, image: example.com/it, {container} }}], {pod} }}");
    let template = format!("{{metadata: {{labels: {{app: it, tier: web}} }}, spec: {pod} }}");
    let fields = format!("spec: {{selector: {{matchLabels: {{app: it}} }}, template: {template}, {spec} }}");
    object("apps/v1", kind, &fields)
}

/// A StatefulSet whose claims grow with the value `next`, which Kubernetes refuses.
fn growing_stateful_set(spec: &str) -> String {
    let size = switch("1Gi", "2Gi");
    let claim = format!("accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size} }} }}");
    let claims = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{ {claim} }} }}]");
    workload("StatefulSet", &format!("replicas: 0, {claims}, {spec}"), "", "")
}

/// A Job whose image changes with the value `next`, which Kubernetes refuses.
fn changing_job() -> String {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: main, image: {} }}]}}", switch("one", "two"));
    object("batch/v1", "Job", &format!("spec: {{template: {{spec: {pod} }} }}"))
}

/// The object that a template of [`object`] or [`cluster_object`] makes, of any kind.
#[track_caller]
fn live(case: &Case, template: &str) -> Json {
    let kind = template.split("kind: ").nth(1).and_then(|rest| rest.split(',').next()).unwrap();
    let kind = if template.contains("apiVersion: GROUP") { format!("{kind}.{}", case.group) } else { kind.to_owned() };
    let name = if template.contains("metadata: {name: it}") { "it" } else { &case.namespace };
    serde_json::from_str(&case.kubectl(&["get", &kind, name, "--output=json"])).unwrap()
}

/// Creates objects of any kind as an administrator.
#[track_caller]
fn create(case: &Case, manifest: &str) {
    case.write("by-hand.yaml", &manifest.replace("{{ .Release.Namespace }}", &case.namespace));
    case.kubectl(&["create", "--validate=false", "--filename=by-hand.yaml"]);
}

/// Creates a ResourceQuota with one limit, and waits until it is in force.
#[track_caller]
fn limit(case: &Case, resource: &str, most: u32) {
    let quota = object("v1", "ResourceQuota", &format!("spec: {{hard: {{ {resource}: {most} }} }}"));
    create(case, &quota);
    crate::harness::wait_until("the quota to be counted", || {
        live(case, &quota)["status"]["used"][resource].is_string()
    });
}
