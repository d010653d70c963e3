//! `opwright test`. Each run starts a control plane of its own, so a test plants many faults in one project.

mod planted;
mod roles;
mod upgrades;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use opwright_manifest::items;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::harness::{Outcome, assert_mentions, text};

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shops.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Shop, plural: shops}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec: SPEC
";
const ANY_SPEC: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

/// A project that serves the kind `Shop` with the chart `shop`, and has the sample `corner`.
struct Project(TempDir);

impl Project {
    fn new(values: &str, spec: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("PROJECT", "projectName: shop\n");
        project.write("watches.yaml", "- {group: example.com, version: v1, kind: Shop, chart: helm-charts/shop}\n");
        project.write("helm-charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}\n");
        project.write("helm-charts/shop/values.yaml", values);
        let sample = format!("apiVersion: example.com/v1\nkind: Shop\nmetadata: {{name: corner}}\nspec: {spec}\n");
        project.write("config/samples/corner.yaml", &sample);
        project.describe_spec(ANY_SPEC);
        project
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, content: &str) -> PathBuf {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn describe_spec(&self, schema: &str) {
        self.write("config/crd/bases/shops.yaml", &CRD.replace("SPEC", schema));
    }

    fn template(&self, name: &str, content: &str) {
        self.write(&format!("helm-charts/shop/templates/{name}.yaml"), content);
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
        command.args(arguments).current_dir(self.path()).env_remove("KUBECONFIG");
        command
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        outcome(&mut self.command(arguments))
    }
}

fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

fn report(outcome: &Outcome) -> Json {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("there is no report: {}", outcome.stderr))
}

/// Expects exactly these findings, each given by its rule and a part of its message.
#[track_caller]
fn assert_findings(report: &Json, expected: &[(&str, &str)]) {
    let findings = items(&report["findings"]);
    let is = |finding: &Json, (rule, part): &(&str, &str)| {
        finding["rule"] == *rule && text(&finding["message"]).contains(part)
    };
    let missed: Vec<_> = expected.iter().filter(|wanted| !findings.iter().any(|it| is(it, wanted))).collect();
    let others = findings.iter().filter(|it| !expected.iter().any(|wanted| is(it, wanted)));
    let others: Vec<_> = others.map(|it| (text(&it["rule"]), text(&it["message"]))).collect();
    assert!(
        missed.is_empty() && others.is_empty(),
        "missed: {missed:#?}\nnot expected: {others:#?}\n{}",
        report["tests"]
    );
}

/// A Deployment with more in its pod's metadata, and in its container.
fn deployment(name: &str, metadata: &str, container: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: '{{{{ .Release.Name }}}}-{name}'}}\nspec:\n  \
         selector: {{matchLabels: {{app: {name}}}}}\n  template:\n    metadata: {{labels: {{app: {name}}}, {metadata}}}\n    \
         spec: {{containers: [{{name: main, image: shop, {container}}}]}}\n"
    )
}

#[test]
fn the_authors_command_finds_the_samples_ready_and_decides_the_verdict() {
    let project = Project::new("", "{}");
    project.template("web", &deployment("web", "", ""));
    let script = r#""$0" status shops -n market && echo '<seen & said>' && exit 3"#;
    let outcome = project.run(&[
        "test",
        "--format=junit",
        "--namespace=market",
        "--",
        "sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_opwright"),
    ]);
    assert_eq!(outcome.code, Some(1), "{}", outcome.stderr);
    assert_mentions(&outcome.stderr, &["Shop/corner  Ready", "<seen & said>"]);
    let failure = r#"<failure type="command-failed" message="sh failed (exit status: 3)">"#;
    assert_mentions(&outcome.stdout, &[r#"tests="2" failures="1""#, failure, r#"name="becomes ready""#, "--&gt; sh"]);
}

#[test]
fn a_folder_that_is_not_there_or_has_no_sample_starts_no_control_plane() {
    let project = Project::new("", "{}");
    assert_eq!(project.run(&["test", "--upgrade-from=nowhere"]).code, Some(2));
    fs::remove_file(project.path().join("config/samples/corner.yaml")).unwrap();
    let said = project.run(&["test"]).failure();
    assert!(said.contains("there is no sample of Shop") && !said.contains("control plane"), "{said}");
}
