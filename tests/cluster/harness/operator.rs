//! The real `opwright run` program as a child process.

use std::process::{Child, Command};
use std::sync::LazyLock;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::blocking::Client;
use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use super::proxy::{Fault, Proxy};
use super::{Case, Request, control_plane, eventually, wait_until};

/// How many lines of the log, and how many requests, a failing test shows.
const SHOWN_ON_FAILURE: usize = 40;
/// An idle operator is quiet for this many windows of ten passes in a row, after no more than so many busy ones.
const QUIET_WINDOWS: usize = 5;
const MOST_BUSY_WINDOWS: usize = 4;

/// It reuses no connection, as the operator closes one that has reached its age, even while a request is on its way.
pub(super) static CLIENT: LazyLock<Client> =
    LazyLock::new(|| Client::builder().no_proxy().pool_max_idle_per_host(0).tls_certs_only([]).build().unwrap());

pub struct Launch<'a> {
    case: &'a Case,
    command: Command,
    user: Json,
    /// The way to the API server, if it is not through the proxy.
    server: Option<String>,
    fault: Option<(Fault, usize)>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(case: &'a Case) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_opwright"));
        command.arg("run").current_dir(case.folder()).env_clear();
        Self { case, command, user: json!({"token": control_plane().token()}), server: None, fault: None }
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets a short period, for [`Operator::wait_passes`].
    pub fn ticking(self) -> Self {
        self.args(&["--reconcile-period=100ms"])
    }

    /// Runs as the owner of this token instead of the administrator.
    pub fn token(self, token: &str) -> Self {
        self.user(json!({"token": token}))
    }

    /// Replaces the user in the kubeconfig.
    pub fn user(mut self, user: Json) -> Self {
        self.user = user;
        self
    }

    /// Talks TLS to the API server itself instead of going through the proxy.
    pub fn direct(self) -> Self {
        self.through(control_plane().url())
    }

    /// Talks TLS to an address that leads to the API server.
    pub fn through(mut self, url: &str) -> Self {
        self.server = Some(url.into());
        self
    }

    /// Plans a fault before the process can write.
    pub fn fault(mut self, fault: Fault, skip: usize) -> Self {
        self.fault = Some((fault, skip));
        self
    }

    /// Starts the process and waits until it says that it is ready.
    #[track_caller]
    pub fn start(self) -> Operator {
        let mut operator = self.spawn();
        wait_until("the operator to be ready", || {
            assert_eq!(operator.process.try_wait().unwrap(), None, "the operator stopped");
            operator.probe("/readyz") == Some(200)
        });
        operator
    }

    /// Starts the process, expects it to stop with exit code 1, and returns what it printed.
    #[track_caller]
    pub fn refusal(self) -> String {
        let mut operator = self.spawn();
        assert_eq!(operator.wait_exit(), Some(1));
        operator.log()
    }

    pub fn spawn(mut self) -> Operator {
        let proxy = Proxy::start();
        self.fault.inspect(|(fault, skip)| proxy.plan(*fault, *skip));
        let cluster = if let Some(server) = &self.server {
            let authority = self.case.write("ca.pem", control_plane().ca_pem());
            json!({"server": server, "certificate-authority": authority})
        } else {
            json!({"server": proxy.url()})
        };
        let kubeconfig = NamedTempFile::new_in(self.case.folder()).unwrap();
        let settings = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": self.user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.case.namespace}}],
        });
        fs::write(&kubeconfig, settings.to_string()).unwrap();

        let log = NamedTempFile::new_in(self.case.folder()).unwrap();
        self.command
            .args(["--health-probe-bind-address=127.0.0.1:0", "--metrics-bind-address=127.0.0.1:0"])
            .env("KUBECONFIG", kubeconfig.path())
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap());
        let process = control_plane().process_group().spawn(&mut self.command).unwrap();
        Operator { process, proxy, log, kubeconfig }
    }
}

/// Killed when dropped. If the test is failing by then, its log and requests are shown.
pub struct Operator {
    process: Child,
    pub proxy: Proxy,
    log: NamedTempFile,
    pub kubeconfig: NamedTempFile,
}

impl Operator {
    /// Standard output and standard error together.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_log(&self, part: &str) {
        wait_until(&format!("the log to say {part:?}"), || self.log().contains(part));
    }

    /// Where the log says that `what` is served. The operator binds port 0, so no other process can take its port.
    fn logged_address(&self, what: &str) -> Option<String> {
        let (log, message) = (self.log(), format!("serving {what}"));
        let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
        Some(entries.find(|entry| entry["msg"] == message)?["address"].as_str()?.to_owned())
    }

    /// Waits until the operator serves `what`, such as `artifacts`, and returns where.
    #[track_caller]
    pub fn address_of(&self, what: &str) -> String {
        eventually(&format!("the address of {what}"), || self.logged_address(what).ok_or("not in the log".into()))
    }

    /// `None` while nothing answers.
    pub fn probe(&self, path: &str) -> Option<u16> {
        let address = self.logged_address("health probes")?;
        CLIENT.get(format!("http://{address}{path}")).send().ok().map(|answer| answer.status().as_u16())
    }

    pub fn metrics_address(&self) -> String {
        self.address_of("metrics")
    }

    pub fn metrics(&self) -> String {
        CLIENT.get(format!("http://{}/metrics", self.metrics_address())).send().unwrap().text().unwrap()
    }

    /// The sum of the samples whose line starts with `name`.
    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.metrics();
        let samples = metrics.lines().filter(|line| line.starts_with(name));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Waits until this many more passes have ended: the way to show that something does not happen.
    #[track_caller]
    pub fn wait_passes(&self, count: u32) {
        let passes = || self.metric("controller_runtime_reconcile_total");
        let target = passes() + f64::from(count);
        wait_until(&format!("{count} more passes"), || passes() >= target);
    }

    /// Lets a ticking operator finish what it is doing, then expects fifty passes in a row to send no request.
    #[track_caller]
    pub fn assert_idle(&self) {
        self.assert_stops(|_| true);
    }

    /// For a chart that reads the cluster's kinds: it renders again, with its lookups, whenever another test adds one.
    #[track_caller]
    pub fn assert_stops_writing(&self) {
        self.assert_stops(Request::is_write);
    }

    #[track_caller]
    fn assert_stops(&self, counts: fn(&Request) -> bool) {
        let sent_in_ten_passes = || {
            let before = self.proxy.requests().len();
            self.wait_passes(10);
            let mut sent = self.proxy.requests().split_off(before);
            // Other tests add kinds at any time, which the operator may discover.
            sent.retain(|request| {
                !request.is_watch() && !request.is_lease() && !request.is_discovery() && counts(request)
            });
            sent
        };
        // Kubernetes' own controllers may still be settling a child, and the operator rightly reports that.
        let (mut quiet, mut busy) = (0, Vec::new());
        while quiet < QUIET_WINDOWS {
            let sent = sent_in_ten_passes();
            quiet = if sent.is_empty() { quiet + 1 } else { 0 };
            busy.extend((!sent.is_empty()).then_some(sent));
            assert!(busy.len() <= MOST_BUSY_WINDOWS, "the operator does not stay idle: {busy:#?}");
        }
    }

    /// Expects a ticking operator to get through some passes without having written anything since its start.
    #[track_caller]
    pub fn assert_never_wrote(&self) {
        self.wait_passes(5);
        assert_eq!(self.proxy.writes(), []);
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id().try_into().unwrap()), signal).unwrap();
    }

    /// The exit code, or `None` if a signal ended it.
    #[track_caller]
    pub fn wait_exit(&mut self) -> Option<i32> {
        eventually("the operator to stop", || self.process.try_wait().unwrap().ok_or("it runs".into())).code()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if thread::panicking() {
            show_last("the operator's log", self.log().lines().map(String::from).collect());
            let requests = self.proxy.requests();
            show_last("its requests", requests.iter().filter(|it| !it.is_lease()).map(Request::to_string).collect());
        }
    }
}

fn show_last(title: &str, lines: Vec<String>) {
    eprintln!("--- the end of {title}\n{}", lines[lines.len().saturating_sub(SHOWN_ON_FAILURE)..].join("\n"));
}
