//! A fleet whose resources become ready only when the test says so, which makes the size of a batch exact.

use std::collections::BTreeSet;

use super::*;
use crate::harness::Operator;
use crate::steps::Started;

/// No controller works on it. It is ready while its status has its generation.
const PROBE: &str = r#"
{apiVersion: GROUP/v1, kind: Probe, metadata: {name: {{ .Release.Name }}}, spec: {version: "{{ .Chart.Version }}"}}
"#;

/// Each image says which resource and which version a run is of.
const JOBS: &str = r#"
{{- range list "restore" "migrate" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $.Release.Name }}-{{ . }}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "{{ $.Release.Name }}-{{ . }}:{{ $.Chart.Version }}"}]
{{- end }}
"#;
const RUNS: &str = r#"[{match: {kind: Job, name: "*-restore"}, run: once}, {match: {kind: Job}, run: onChange}]"#;

pub fn project() -> Case {
    let project = Case::new(&[]);
    project.define("Probe", "Namespaced", &["v1"]);
    project
}

pub struct Drill {
    pub case: Case,
    pub apps: Vec<Resource>,
    pub operator: Option<Operator>,
    batch: usize,
    /// By resource, the version on which it was last let be ready.
    pub sound: Vec<String>,
    /// The resources that nobody need wait for.
    pub excused: BTreeSet<usize>,
    passwords: Vec<String>,
    started: Started,
}

impl Drill {
    /// Installs version 1.0.0 in a namespace of its own.
    pub fn new(project: &Case, count: usize, batch: usize, has_jobs: bool) -> Self {
        let (case, (apps, operator, excused, passwords, started)) = (project.neighbour(), Default::default());
        case.write("chart/values.yaml", "greeting: hello\n");
        case.set_templates(&[PROBE, PASSWORD, crate::templates::SETTINGS, if has_jobs { JOBS } else { "" }]);
        let sound = vec!["1.0.0".to_owned(); count];
        let mut drill = Self { case, apps, operator, batch, sound, excused, passwords, started };
        drill.ship("1.0.0", "");
        drill.start();
        drill.apps = (0..count).map(|number| drill.case.create(&format!("app-{number:02}"), json!({}))).collect();
        drill.apps.iter().for_each(Resource::wait_ready);
        drill.passwords = drill.passwords();
        (0..count).for_each(|number| drill.let_be_ready(number));
        drill
    }

    /// Kills the operator, and gives the next one this version.
    pub fn ship(&mut self, version: &str, rollout: &str) {
        self.kill();
        ship(&self.case, version);
        self.case.watch_with(&format!("objects: {RUNS}, rollout: {{batch: {}, {rollout}}}", self.batch));
    }

    pub fn kill(&mut self) {
        self.operator.take().into_iter().for_each(|operator| self.started.end(operator));
    }

    pub fn start(&mut self) {
        self.kill();
        self.operator = Some(self.case.operator().env("WATCH_NAMESPACE", &self.case.namespace).start());
    }

    /// Starts the operator with a fault that may strike at its very first write.
    pub fn start_with(&mut self, fault: crate::harness::Fault, skip: usize) {
        self.operator =
            Some(self.case.operator().env("WATCH_NAMESPACE", &self.case.namespace).fault(fault, skip).spawn());
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().expect("the operator runs")
    }

    fn probe(&self, number: usize) -> Resource {
        self.case.resource("Probe", &self.apps[number].name)
    }

    pub fn versions(&self) -> Vec<String> {
        self.probe(0).siblings("").iter().map(|probe| text(&probe["spec"]["version"]).to_owned()).collect()
    }

    fn passwords(&self) -> Vec<String> {
        self.apps.iter().map(|app| self.case.object("Secret", &app.name).secret("password")).collect()
    }

    /// A version that ends in 1 never is.
    pub fn let_be_ready(&mut self, number: usize) {
        let probe = self.probe(number).read();
        let (version, generation) = (text(&probe["spec"]["version"]), &probe["metadata"]["generation"]);
        if !version.ends_with('1') && probe["status"]["observedGeneration"] != *generation {
            self.sound[number] = version.to_owned();
            self.probe(number).patch_subresource("status", json!({"status": {"observedGeneration": generation}}));
        }
    }

    /// Starts an operator again that has been cut off, and checks what must hold at all times.
    pub fn tend(&mut self) {
        if self.operator().proxy.is_cut_off() {
            self.start();
        }
        let versions = self.versions();
        let is_at_risk = |number: &usize| versions[*number] != self.sound[*number] && !self.excused.contains(number);
        let at_risk: Vec<_> = (0..versions.len()).filter(is_at_risk).collect();
        assert!(at_risk.len() <= self.batch, "batch: {at_risk:?} of {versions:?} have moved from {:?}", self.sound);
        let bad = at_risk.iter().filter(|number| versions[**number].ends_with('1')).count();
        assert!(bad <= 1 || self.sound.iter().any(|it| it != "1.0.0"), "canary: a bad chart has reached {versions:?}");

        let runs = self.started.note(self.operator.as_ref().expect("the operator runs")).images();
        let mut latest = BTreeMap::new();
        for (job, version) in runs.iter().filter_map(|image| image.split_once(':')) {
            let is_repeated = latest.insert(job, version).is_some_and(|it| it == version || job.ends_with("restore"));
            assert!(!is_repeated, "once: {job} has run twice in {runs:?}");
        }
    }

    /// Lets each resource be ready as soon as it can, until they give these reasons for `UpToDate`.
    #[track_caller]
    pub fn run_until(&mut self, expected: &[(&str, &str)]) {
        eventually(&format!("the resources to be {expected:?}"), || {
            self.tend();
            (0..self.apps.len()).for_each(|number| self.let_be_ready(number));
            let says = |(resource, (reason, version)): (&Json, &(&str, &str))| {
                let (found, ready) = (condition(resource, UP_TO_DATE), condition(resource, "Ready"));
                let has_version = found["message"]
                    .as_str()
                    .unwrap_or_default()
                    .starts_with(&format!("it has chart version {version}"));
                found["reason"] == *reason && has_version && ready["status"] == "True"
            };
            let resources = self.apps[0].siblings("");
            let statuses = || resources.iter().map(|it| it["status"]["conditions"].to_string()).collect::<String>();
            if resources.iter().zip(expected).all(says) { Ok(()) } else { Err(statuses()) }
        });
        self.tend();
        assert_eq!(self.versions(), expected.iter().map(|(_, version)| *version).collect::<Vec<_>>());
        assert_eq!(self.passwords(), self.passwords, "password: one has changed");
    }
}
