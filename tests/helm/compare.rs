//! Runs many small templates through Opwright and Helm, in few runs of each.
//!
//! A render stops at its first error, so the cases are first sorted by whether we accept them. Those that we accept
//! go into one chart. The others get a chart each, and `helm lint` reports on all of those in one run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use base64::prelude::{BASE64_STANDARD, Engine};
use opwright_chart::{Capabilities, Chart, HelmVersion, Offline, RENDER_STACK_BYTES, Release, Request, Tape};
use opwright_sandbox::{Program, locate};
use tempfile::TempDir;

const VALUES: &str = include_str!("values.yaml");
const SHOWN_DIFFERENCES: usize = 40;

/// Writes each case's output as a comment, since it need not be YAML or even UTF-8.
const COLLECTOR: &str = r#"{{ range .Files.Get "numbers" | splitList " " }}
# case {{ . }} {{ include (printf "%s/_%s.tpl" $.Template.BasePath .) $ | b64enc }}.
{{- end }}"#;

/// A case and its place among the cases.
type Numbered<'a> = (usize, &'a String);

#[derive(Clone, Copy)]
pub enum Renderer {
    Opwright,
    Helm,
}

pub struct Comparison {
    helm: HelmVersion,
    scratch: TempDir,
}

impl Comparison {
    pub fn new(helm: HelmVersion) -> Self {
        Self { helm, scratch: TempDir::new().unwrap() }
    }

    /// Asserts that both give the same bytes for each case, or both refuse it. Returns the cases that they refuse.
    pub fn assert_same(&self, cases: &[String]) -> BTreeSet<String> {
        let (accepted, refused): (Vec<Numbered>, Vec<Numbered>) = std::thread::scope(|scope| {
            let sort = || cases.iter().enumerate().partition(|case| self.we_accept(*case));
            std::thread::Builder::new()
                .stack_size(RENDER_STACK_BYTES)
                .spawn_scoped(scope, sort)
                .unwrap()
                .join()
                .unwrap()
        });
        let mut differences = self.compare_outputs(accepted);
        differences.extend(self.compare_refusals(&refused));
        let shown = differences[..differences.len().min(SHOWN_DIFFERENCES)].join("\n\n");
        assert!(
            differences.is_empty(),
            "{} of {} cases differ from Helm {:?}:\n{shown}",
            differences.len(),
            cases.len(),
            self.helm
        );
        refused.into_iter().map(|(_, case)| case.clone()).collect()
    }

    /// The output of one template, or the complaint about it.
    pub fn render(&self, renderer: Renderer, template: &str) -> Result<String, String> {
        let chart = self.write_chart("single", &[(0, &template.to_owned())]);
        self.outputs(renderer, &chart).map(|outputs| String::from_utf8_lossy(&outputs[0]).into_owned())
    }

    fn write_chart(&self, name: &str, cases: &[Numbered]) -> PathBuf {
        let chart = self.scratch.path().join(name);
        let _ = fs::remove_dir_all(&chart);
        fs::create_dir_all(chart.join("templates")).unwrap();
        let write = |name: &str, text: &str| fs::write(chart.join(name), text).unwrap();
        write("Chart.yaml", "{apiVersion: v2, name: cases, version: 1.0.0}");
        write("values.yaml", VALUES);
        write("numbers", &cases.iter().map(|(number, _)| number.to_string()).collect::<Vec<_>>().join(" "));
        write("templates/all.yaml", COLLECTOR);
        cases.iter().for_each(|(number, case)| write(&format!("templates/_{number}.tpl"), case));
        chart
    }

    fn we_accept(&self, case: Numbered) -> bool {
        let release = Release { name: "rel".into(), namespace: "default".into(), revision: 1, is_upgrade: false };
        let (values, capabilities) = (Default::default(), Capabilities::offline(self.helm));
        let request = Request { values: &values, release, capabilities: &capabilities, helm_version: self.helm };
        let chart = Chart::load(&self.write_chart("single", &[case]));
        chart.and_then(|chart| chart.render(&request, &mut Offline, &mut Tape::default())).is_ok()
    }

    fn run(&self, renderer: Renderer, subcommand: &str, arguments: &[&Path]) -> Output {
        let (program, major) = if self.helm == HelmVersion::V3 { (Program::Helm, "3") } else { (Program::Helm4, "4") };
        let mut command = match renderer {
            Renderer::Opwright => Command::new(env!("CARGO_BIN_EXE_opwright")),
            Renderer::Helm => Command::new(locate(program).unwrap()),
        };
        command.arg(subcommand).args(arguments).args(["--kube-version", "1.34.0"]).env("KUBECONFIG", "/dev/null");
        if matches!(renderer, Renderer::Opwright) {
            command.args(["--helm-version", major]);
        }
        command.output().unwrap()
    }

    fn outputs(&self, renderer: Renderer, chart: &Path) -> Result<Vec<Vec<u8>>, String> {
        let output = self.run(renderer, "template", &[chart]);
        if !output.status.success() {
            assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
            return Err(String::from_utf8_lossy(&output.stderr).trim().to_owned());
        }
        let text = String::from_utf8(output.stdout).unwrap();
        let encoded =
            text.lines().filter_map(|line| Some(line.strip_prefix("# case ")?.strip_suffix('.')?.split_once(' ')?.1));
        Ok(encoded.map(|encoded| BASE64_STANDARD.decode(encoded).unwrap()).collect())
    }

    fn compare_outputs(&self, mut cases: Vec<Numbered>) -> Vec<String> {
        let mut differences = Vec::new();
        while !cases.is_empty() && differences.len() < SHOWN_DIFFERENCES {
            let chart = self.write_chart("accepted", &cases);
            match self.outputs(Renderer::Helm, &chart) {
                Ok(expected) => {
                    let found = self.outputs(Renderer::Opwright, &chart).unwrap();
                    assert_eq!((expected.len(), found.len()), (cases.len(), cases.len()));
                    let unequal = cases
                        .iter()
                        .zip(expected.iter().zip(&found))
                        .filter(|(_, (expected, found))| expected != found);
                    differences.extend(
                        unequal.map(|((_, case), (expected, found))| describe_difference(case, expected, found)),
                    );
                    break;
                }
                Err(complaint) => {
                    let culprit = cases.iter().position(|(number, _)| complaint.contains(&format!("/_{number}.tpl")));
                    let (_, case) = cases.remove(culprit.unwrap_or_else(|| panic!("{complaint}")));
                    differences.push(format!("{case}\n  only Helm refuses it: {complaint}"));
                }
            }
        }
        differences
    }

    fn compare_refusals(&self, cases: &[Numbered]) -> Vec<String> {
        let charts: Vec<PathBuf> =
            cases.iter().map(|case| self.write_chart(&format!("refused-{}", case.0), &[*case])).collect();
        let report = self.run(Renderer::Helm, "lint", &charts.iter().map(PathBuf::as_path).collect::<Vec<_>>());
        let report = String::from_utf8_lossy(&report.stdout);
        let unconfirmed =
            cases.iter().zip(&charts).filter(|((number, _), _)| !report.contains(&format!("/_{number}.tpl:")));
        // `helm lint` lets `fail` and `required` pass.
        let accepted =
            unconfirmed.filter_map(|((_, case), chart)| Some((case, chart, self.outputs(Renderer::Helm, chart).ok()?)));
        let describe = |(case, chart, outputs): (_, &PathBuf, Vec<Vec<u8>>)| {
            let complaint = self.outputs(Renderer::Opwright, chart).unwrap_err();
            format!(
                "{case}\n  Helm: {}\n  only we refuse it: {}",
                outputs[0].escape_ascii(),
                complaint.lines().next().unwrap()
            )
        };
        accepted.map(describe).take(SHOWN_DIFFERENCES).collect()
    }
}

/// The outputs around the first byte in which they differ.
fn describe_difference(case: &str, expected: &[u8], found: &[u8]) -> String {
    let start = expected.iter().zip(found).take_while(|(expected, found)| expected == found).count().saturating_sub(40);
    let [expected, found] = [expected, found].map(|output| output[start..output.len().min(start + 120)].escape_ascii());
    format!("{case}\n  Helm, from byte {start}: {expected}\n  ours, from byte {start}: {found}")
}
