//! What every test works with: the control plane, the operator under its own role, and the report.

use std::cell::{Cell, RefCell};
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use opwright_check::{Finding, Report, Test};
use opwright_cluster::{Client, Connection, Discovery};
use opwright_manifest::text;
use opwright_sandbox::{ControlPlane, Options};
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::rights::Account;
use super::workload::Workload;
use crate::local::install::Installer;
use crate::local::operator::Operator;
use crate::local::project::Project;

/// The field manager of what the tests write.
pub const MANAGER: &str = "kubectl-opwright-test";
/// An operator that has had nothing to do for this long has heard of what was changed before.
const REST: Duration = Duration::from_secs(1);
/// An operator that never rests has seen every resource after this many passes for each.
const PASSES_FOR_EACH: u64 = 4;

/// The derived tests assume a cluster that has the nodes and classes which a resource asks for. The author's own tests
/// get a scheduler.
pub fn start_control_plane(is_for_command: bool) -> Result<ControlPlane> {
    let lenient = "--disable-admission-plugins=Priority,RuntimeClass".to_owned();
    // No pod runs, so a webhook that a chart installs could never answer, and would block what it guards.
    Ok(ControlPlane::start(Options {
        admission_webhooks: false,
        takes_any_pod: !is_for_command,
        api_server_args: Vec::from_iter((!is_for_command).then_some(lenient)),
        ..Options::default()
    })?)
}

pub struct Bench<'a> {
    pub plane: &'a ControlPlane,
    /// The administrator's.
    pub client: Client,
    pub discovery: Discovery,
    pub timeout: Duration,
    /// The one that a flag gives to the samples.
    pub namespace: Option<String>,
    pub progress: ProgressBar,
    pub account: RefCell<Account>,
    operator: RefCell<Operator>,
    /// Where the log of the operator's present process begins.
    log_start: Cell<usize>,
    web: reqwest::Client,
    report: RefCell<Report>,
}

/// A wait that asks often at first, and ends at the timeout.
pub struct Wait {
    pub began: Instant,
    timeout: Duration,
}

impl Wait {
    /// False once the time is over.
    pub async fn goes_on(&self) -> bool {
        let spent = self.began.elapsed();
        sleep((spent / 4).clamp(Duration::from_millis(40), Duration::from_millis(400))).await;
        spent < self.timeout
    }
}

impl<'a> Bench<'a> {
    pub async fn new(plane: &'a ControlPlane, timeout: Duration, namespace: Option<String>) -> Result<Self> {
        let connection = Connection { kubeconfig: Some(plane.kubeconfig().into()), context: None };
        let client = Client::connect(&connection, None).await?.as_manager(MANAGER);
        // Whether a claim may grow is up to the cluster, and most allow it.
        let growing = json!({"allowVolumeExpansion": true});
        let class = "/apis/storage.k8s.io/v1/storageclasses/simulated";
        client.merge(class, &growing, opwright_cluster::Detail::Metadata).await?;
        let style = ProgressStyle::with_template("{msg:30} {wide_bar} {pos}/{len} {elapsed}")?;
        Ok(Self {
            plane,
            discovery: Discovery::start(client.clone()).await?,
            client,
            timeout,
            namespace,
            progress: ProgressBar::new(0).with_style(style),
            account: RefCell::default(),
            operator: RefCell::new(Operator::new(false)?),
            log_start: Cell::new(0),
            web: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            report: RefCell::default(),
        })
    }

    pub fn finish(self) -> Report {
        self.progress.finish_and_clear();
        self.report.into_inner()
    }

    pub fn add(&self, finding: Finding) {
        self.report.borrow_mut().findings.push(finding);
    }

    pub fn note(&self, note: String) {
        self.report.borrow_mut().notes.push(note);
    }

    pub fn pass(&self, subject: &str, name: &str) {
        self.report.borrow_mut().tests.push(Test { subject: subject.into(), name: name.into(), skipped: None });
    }

    pub fn skip(&self, subject: &str, name: &str, reason: String) {
        self.report.borrow_mut().tests.push(Test { subject: subject.into(), name: name.into(), skipped: Some(reason) });
    }

    /// Begins a stage of this many steps. Where there is no terminal for the bar, a line says so.
    pub fn begin(&self, stage: String, steps: usize) {
        if self.progress.is_hidden() {
            crate::output::tell(&stage);
        }
        self.progress.set_message(stage);
        self.progress.set_length(steps as u64);
        self.progress.set_position(0);
        self.progress.enable_steady_tick(Duration::from_millis(500));
    }

    pub fn installer<'b>(&'b self, namespace: &'b str) -> Installer<'b> {
        Installer { client: &self.client, discovery: &self.discovery, namespace, claim: None, warnings: Vec::new() }
    }

    pub fn wait(&self) -> Wait {
        Wait { began: Instant::now(), timeout: self.timeout }
    }

    /// Fails if the control plane or the operator has stopped.
    pub fn check(&self) -> Result<()> {
        self.plane.check()?;
        self.operator.borrow_mut().check()
    }

    pub fn stop_operator(&self) {
        self.operator.borrow_mut().stop();
    }

    /// Starts it under the account that was installed last, and ends the one that is running.
    pub fn start_operator(&self, project: &Project) -> Result<()> {
        self.stop_operator();
        self.log_start.set(self.whole_log().len());
        let (mut operator, account) = (self.operator.borrow_mut(), self.account.borrow());
        let kubeconfig = operator.folder().join("kubeconfig");
        fs::write(&kubeconfig, self.plane.kubeconfig_for(&account.token)).context("cannot write a kubeconfig")?;
        let mut command = operator.command_for(project, &account.namespace)?;
        command.env("KUBECONFIG", kubeconfig).env("WATCH_NAMESPACE", account.watched.join(","));
        command.args(["--metrics-bind-address=127.0.0.1:0", "--metrics-secure=false", "--zap-encoder=json"]);
        operator.spawn(command)
    }

    fn whole_log(&self) -> Vec<u8> {
        self.operator.borrow().log_file().and_then(|file| fs::read(file).ok()).unwrap_or_default()
    }

    /// The entries of the running operator's log.
    pub fn log(&self) -> Vec<Json> {
        let log = self.whole_log();
        let lines = log.get(self.log_start.get()..).unwrap_or_default().split(|byte| *byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    /// `None` until the operator serves its metrics.
    pub async fn workload(&self) -> Option<Workload> {
        let address = self.log().into_iter().find(|entry| text(&entry["msg"]) == "serving metrics")?["address"].take();
        let answer = self.web.get(format!("http://{}{}", text(&address), opwright_engine::METRICS_PATH)).send().await;
        Some(Workload::read(&answer.ok()?.text().await.ok()?))
    }

    /// Waits until the operator has done what it has to do about these many resources. False if it has not by the timeout.
    pub async fn rest(&self, resources: usize) -> Result<bool> {
        let (wait, mut first, mut busy_at) = (self.wait(), None, Instant::now());
        while wait.goes_on().await {
            self.check()?;
            let workload = self.workload().await.filter(|workload| workload.passes > 0);
            if let Some(Workload { passes, .. }) = workload
                && passes > *first.get_or_insert(passes) + PASSES_FOR_EACH * resources as u64
                && wait.began.elapsed() > 5 * REST
            {
                return Ok(true);
            }
            if workload.is_none_or(|workload| workload.is_busy) {
                busy_at = Instant::now();
            } else if busy_at.elapsed() > REST {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
