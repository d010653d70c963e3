//! What a second version of an operator needs: steps, Jobs that run once, `needs` and renamed fields.

mod fields;
mod jobs;
mod needs;
mod order;

use serde_json::{Value as Json, json};

use crate::harness::{Case, Operator, Outcome};

/// A database, then a migration, then the application. Jobs named `*-restore` run once, before the migration.
pub const RULES: &str = r#"objects: [
  {match: {kind: Job, name: "*-restore"}, after: [{name: "*-database"}], run: once},
  {match: {kind: Job, name: "*-migrate"}, after: [{name: "*-database"}, {name: "*-restore"}], run: onChange},
  {match: {kind: Deployment, name: "*-app"}, after: [{kind: Job}]}]"#;

/// Its image is `ROLE:GREETING`, and the value named as its role says how its pods are simulated.
const POD: &str = r#"
    metadata: {labels: {app: ROLE}, annotations: {opwright.dev/simulate: "{{ .Values.ROLE }}"}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: "ROLE:{{ .Values.greeting }}"}]
"#;

/// Named `web-ROLE`.
pub fn deployment(role: &str) -> String {
    let head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web-ROLE, labels: {role: child}}\n";
    format!("{head}spec:\n  selector: {{matchLabels: {{app: ROLE}}}}\n  template:{POD}").replace("ROLE", role)
}

/// Named `web-ROLE`. It fails with its first pod.
pub fn job(role: &str) -> String {
    let head = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: web-ROLE}\n";
    format!("{head}spec:\n  backoffLimit: 0\n  template:{POD}      restartPolicy: Never\n").replace("ROLE", role)
}

/// The Job, deleted as soon as it has ended.
pub fn expiring(job: &str) -> String {
    job.replace("backoffLimit: 0\n", "backoffLimit: 0\n  ttlSecondsAfterFinished: 0\n")
}

/// The Jobs that operators have let run, as the API server's answers show them.
#[derive(Default)]
pub struct Started(Vec<(String, String)>);

impl Started {
    pub fn by(operator: &Operator) -> Self {
        let mut started = Self::default();
        started.note(operator);
        started
    }

    pub fn note(&mut self, operator: &Operator) -> &Self {
        for job in operator.proxy.started_jobs() {
            if !self.0.contains(&job) {
                self.0.push(job);
            }
        }
        self
    }

    /// Notes what the operator has done, and kills it.
    pub fn end(&mut self, operator: Operator) {
        self.note(&operator);
    }

    /// One for each run, in order.
    pub fn images(&self) -> Vec<&str> {
        self.0.iter().map(|(_, image)| image.as_str()).collect()
    }
}

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn case_of(templates: &[String]) -> Case {
    let case = Case::new(&templates.iter().map(String::as_str).collect::<Vec<_>>());
    case.watch_with(RULES);
    case
}

/// Lets the pods of one role behave well from now on.
fn mend(case: &Case, role: &str) {
    let selector = format!("app={role}");
    crate::harness::wait_until("a pod to mend", || !case.list("Pod", &selector).is_empty());
    case.kubectl(&["annotate", "pods", "--selector", &selector, "opwright.dev/simulate-"]);
}

/// Runs `render` or `diff` on the App `web`.
fn preview(case: &Case, command: &str, spec: Json) -> Outcome {
    let api_version = format!("{}/v1", case.group);
    let app = json!({"apiVersion": api_version, "kind": "App", "metadata": {"name": "web"}, "spec": spec});
    case.opwright_with_input(&[command, "-", "-n", &case.namespace], &app.to_string())
}
