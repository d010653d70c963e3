//! `opwright run`, with the flags and environment of `helm-operator run`, `ansible-operator run` and Flux.

mod ansible;
mod flux;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use opwright_ansible::Ansible;
use opwright_cluster::{LeaseSettings, Name};
use opwright_engine::logging::{self, Encoder, LogSettings, Threshold, TimeEncoding};
use opwright_engine::{FrontEnd, Serving, Settings};
use opwright_engine::{ProcessSettings, ServerSettings};
use opwright_manifest::Selector;
use opwright_manifest::parse_duration;
use opwright_operator::Helm;
use opwright_project::install::FLUX_LEASE;
use opwright_watches::{self as watches, ClusterOperator};

use crate::builtins::BuiltinArgs;
use crate::connection::ConnectionArgs;
use crate::platform::PlatformArgs;
use ansible::AnsibleArgs;
pub use flux::{FluxArgs, parse_events_address};

const PERIOD: Duration = Duration::from_secs(60);
/// An image's entry point names it, whether or not the image has a project.
const USUAL_WATCHES_FILE: &str = "./watches.yaml";

#[derive(clap::Args)]
#[command(after_help = "Environment:
  WATCH_NAMESPACE  Namespaces to serve, joined by commas [default: all]
  POD_NAMESPACE    The operator's own namespace [default: the context's]
  OPERATOR_NAME    Stands in for --leader-election-id")]
pub struct Args {
    /// Says which chart or role serves which kind. Beside --builtin the default may be absent, and an empty name reads none
    #[arg(long, value_name = "FILE", default_value = USUAL_WATCHES_FILE)]
    watches_file: OsString,
    #[command(flatten)]
    builtins: BuiltinArgs,
    /// How often to look at what cannot be watched; a watch entry or an annotation overrides it [default: 1m; 10h for Ansible]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    reconcile_period: Option<Duration>,
    /// How many resources of a kind to work on at once [default: the number of CPUs, at least 4; 2 to 4 for Ansible]
    #[arg(long, value_name = "COUNT", alias = "concurrent")]
    max_concurrent_reconciles: Option<usize>,
    /// How many revisions of a release to keep; 0 keeps all
    #[arg(long, value_name = "COUNT", default_value = "10")]
    max_history: usize,
    /// Serve only resources with these labels, as one shard of several
    #[arg(long, value_name = "SELECTOR", value_parser = parse_shard)]
    watch_label_selector: Option<Selector>,
    /// For `dev`: narrows --watch-label-selector, which the user may give as well.
    #[arg(long, hide = true)]
    sample_selector: Option<Selector>,
    /// Accepted and not needed: Events name only the keys of overrideValues
    #[arg(long, go_switch())]
    suppress_override_values: Option<bool>,
    /// A file of WorkloadPolicy documents; may be repeated
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// How many resources a change of policy reaches each second
    #[arg(long, value_name = "RATE", default_value = "2", value_parser = parse_rate)]
    policy_rollout_rate: f64,
    /// Publish how all resources are doing as this ClusterOperator [default version: the program's]
    #[arg(long, value_name = "NAME=VERSION")]
    cluster_operator: Option<ClusterOperator>,
    #[arg(long, hide = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten)]
    servers: ServerArgs,
    #[command(flatten)]
    logs: LogArgs,
    #[command(flatten)]
    platform: PlatformArgs,
    #[command(flatten)]
    ansible: AnsibleArgs,
    #[command(flatten)]
    flux: FluxArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Leader election")]
struct ElectionArgs {
    /// Work only while holding a Lease, so that replicas can stand by
    #[arg(long, go_switch())]
    leader_elect: Option<bool>,
    #[arg(long, go_switch(), hide = true)]
    enable_leader_election: Option<bool>,
    /// The Lease's name
    #[arg(long, value_name = "NAME")]
    leader_election_id: Option<String>,
    /// The Lease's namespace [default: the operator's own]
    #[arg(long, value_name = "NAME")]
    leader_election_namespace: Option<String>,
    /// How long a replica waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    #[arg(alias = "leader-election-lease-duration")]
    leader_elect_lease_duration: Duration,
    /// How long the leader works without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    #[arg(alias = "leader-election-renew-deadline")]
    leader_elect_renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    #[arg(alias = "leader-election-retry-period")]
    leader_elect_retry_period: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Probes and metrics")]
struct ServerArgs {
    /// Where to serve /healthz and /readyz; 0 turns them off [default: :8081; :6789 for Ansible; :9440 for Flux]
    #[arg(long, value_name = "ADDRESS", alias = "health-addr")]
    health_probe_bind_address: Option<String>,
    /// Where to serve /metrics; 0 turns it off [default: :8080; :8443 for Ansible]
    #[arg(long, value_name = "ADDRESS")]
    metrics_bind_address: Option<String>,
    #[arg(long, hide = true)]
    metrics_addr: Option<String>,
    /// Serve metrics over TLS
    #[arg(long, go_switch())]
    metrics_secure: Option<bool>,
    /// Serve metrics only to those whom RBAC allows; needs --metrics-secure
    #[arg(long, go_switch())]
    metrics_require_rbac: Option<bool>,
    /// A folder with tls.crt and tls.key; while it has none, the certificate is self-signed
    #[arg(long, value_name = "DIR", default_value = "/tmp/k8s-metrics-server/serving-certs")]
    metrics_cert_path: PathBuf,
    /// Offer HTTP/2 for metrics
    #[arg(long, go_switch())]
    enable_http2: Option<bool>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
struct LogArgs {
    /// Default to console lines at debug level
    #[arg(long, go_switch())]
    zap_devel: Option<bool>,
    /// json or console [default: json]
    #[arg(long, value_name = "FORMAT", alias = "log-encoding")]
    zap_encoder: Option<Encoder>,
    /// debug, info, warn, error, panic, or a verbosity above 0 [default: info]
    #[arg(long, value_name = "LEVEL", alias = "log-level")]
    zap_log_level: Option<Threshold>,
    /// The level from which a line names its place in the source [default: error]
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<Threshold>,
    /// rfc3339, rfc3339nano, iso8601, epoch, millis or nanos
    #[arg(long, value_name = "FORMAT", default_value = "rfc3339")]
    zap_time_encoding: TimeEncoding,
}

pub trait GoSwitch {
    /// Go's boolean flags: `--flag`, `--flag=true` or `--flag=false`.
    fn go_switch(self) -> Self;
}

impl GoSwitch for clap::Arg {
    fn go_switch(self) -> Self {
        let switch = self.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL");
        switch.value_parser(BoolishValueParser::new()).hide_possible_values(true)
    }
}

/// From here on a failure is told in the log, whose readers expect one format.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.watches_file.is_empty() && args.builtins.is_empty() {
        return Err(crate::cli::wrong_call("there is nothing to run: give --watches-file a file, or add --builtin"));
    }
    logging::init(&args.logs.settings());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    Ok(match operate(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", crate::output::causes(&error));
            ExitCode::FAILURE
        }
    })
}

fn operate(mut args: Args) -> anyhow::Result<()> {
    let own = args.watches_file().map(watches::load).transpose();
    if own.iter().flatten().any(|own| own.entries.is_empty()) {
        args.servers.default_to_ansibles();
    }
    let settings = args.settings(&|name| std::env::var(name).ok())?;
    let watches::Watches { entries: mut watches, ansible, mut warnings } = own?.unwrap_or_default();
    for builtin in args.builtins.chosen() {
        warnings.extend(builtin.add_watches(&mut watches)?);
    }
    for gate in args.flux.feature_gates.iter().filter_map(|gate| gate.without_effect()) {
        tracing::warn!("the feature gate {gate} has no effect in Opwright");
    }
    for flag in &args.flux.without_effect.0 {
        tracing::warn!("--{flag} has no effect in Opwright");
    }
    for warning in &warnings {
        tracing::warn!("{}", warning.summary());
    }
    let mut front_ends: Vec<Box<dyn FrontEnd>> = vec![Box::new(Helm(watches))];
    front_ends.extend(args.builtins.front_ends(&args.flux, &args.platform));
    if !ansible.is_empty() {
        let settings = args.ansible.settings(args.reconcile_period, args.max_concurrent_reconciles);
        front_ends.push(Box::new(Ansible::new(ansible, Path::new(&args.watches_file), settings)?));
    }
    crate::memory::return_promptly();
    Ok(opwright_engine::run(front_ends, settings)?)
}

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Args {
    fn watches_file(&self) -> Option<&Path> {
        let file = Path::new(&self.watches_file);
        let is_optional = !self.builtins.is_empty() && self.watches_file == USUAL_WATCHES_FILE;
        (!self.watches_file.is_empty() && (!is_optional || file.exists())).then_some(file)
    }

    fn settings(&self, variable: Environment) -> anyhow::Result<Settings> {
        ensure!(self.config.is_none(), "--config is not supported: give the file's settings as flags");
        let is_flux = self.builtins.has("flux");
        let namespaces =
            self.flux.only_namespace(variable)?.or_else(|| variable("WATCH_NAMESPACE")).unwrap_or_default();
        let mut namespaces: Vec<_> =
            namespaces.split(',').map(str::trim).filter(|n| !n.is_empty()).map(str::to_owned).collect();
        namespaces.sort();
        namespaces.dedup();
        let selector = |given: &Option<Selector>| given.clone().unwrap_or_default();
        // A pass mostly waits for the API server, so even one CPU can serve several.
        let default_workers = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get).max(4);
        Ok(Settings {
            process: ProcessSettings {
                connection: self.connection.settings(),
                servers: self.servers.settings(is_flux)?,
                lease: self.election.settings(variable, is_flux)?,
            },
            serving: Serving {
                namespaces,
                selector: selector(&self.watch_label_selector).and(&selector(&self.sample_selector)),
                reconcile_period: self.reconcile_period.unwrap_or(PERIOD),
                workers: self.max_concurrent_reconciles.unwrap_or_else(default_workers).max(1),
                max_history: self.max_history,
                cluster_operator: self.cluster_operator.clone(),
            },
            policy_files: self.policy.clone(),
            policy_rollout_rate: self.policy_rollout_rate,
        })
    }
}

impl ElectionArgs {
    fn settings(&self, variable: Environment, is_flux: bool) -> anyhow::Result<Option<LeaseSettings>> {
        let elect =
            either(("--leader-elect", self.leader_elect), ("--enable-leader-election", self.enable_leader_election))?;
        if elect != Some(true) {
            return Ok(None);
        }
        let id = self.leader_election_id.clone().or_else(|| variable("OPERATOR_NAME")).filter(|id| !id.is_empty());
        let id = id.or(is_flux.then(|| FLUX_LEASE.to_owned())).context("--leader-elect needs --leader-election-id")?;
        let (duration, renew_deadline, retry_period) =
            (self.leader_elect_lease_duration, self.leader_elect_renew_deadline, self.leader_elect_retry_period);
        ensure!(
            duration > renew_deadline && renew_deadline > retry_period && !retry_period.is_zero(),
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline, \
             and that longer than --leader-elect-retry-period, which cannot be 0"
        );
        let name = Name::new(self.leader_election_namespace.as_deref().unwrap_or_default(), &id);
        Ok(Some(LeaseSettings { name, duration, renew_deadline, retry_period }))
    }
}

impl ServerArgs {
    /// Deployments written for ansible-operator count on its ports.
    fn default_to_ansibles(&mut self) {
        self.health_probe_bind_address.get_or_insert_with(|| ansible::PROBE_ADDRESS.to_owned());
        if self.metrics_addr.is_none() {
            self.metrics_bind_address.get_or_insert_with(|| ansible::METRICS_ADDRESS.to_owned());
        }
    }

    fn settings(&self, is_flux: bool) -> anyhow::Result<ServerSettings> {
        let (secure, require_rbac) = (self.metrics_secure == Some(true), self.metrics_require_rbac == Some(true));
        ensure!(
            secure || !require_rbac,
            "--metrics-require-rbac needs --metrics-secure: tokens must not travel in the clear"
        );
        let metrics_address = either(
            ("--metrics-bind-address", self.metrics_bind_address.as_deref()),
            ("--metrics-addr", self.metrics_addr.as_deref()),
        )?;
        let probe_port = if is_flux { flux::PROBE_PORT } else { opwright_engine::PROBE_PORT };
        Ok(ServerSettings {
            probe_address: self.health_probe_bind_address.clone().unwrap_or_else(|| format!(":{probe_port}")),
            metrics_address: metrics_address.filter(|address| !address.is_empty()).unwrap_or(":8080").to_owned(),
            metrics_secure: secure,
            metrics_require_rbac: require_rbac,
            metrics_cert_dir: Some(self.metrics_cert_path.clone()),
            enable_http2: self.enable_http2 == Some(true),
        })
    }
}

impl LogArgs {
    fn settings(&self) -> LogSettings {
        LogSettings {
            development: self.zap_devel == Some(true),
            encoder: self.zap_encoder,
            level: self.zap_log_level,
            stacktrace_level: self.zap_stacktrace_level,
            time_encoding: self.zap_time_encoding,
        }
    }
}

/// The value of a flag that has a new and an old spelling.
fn either<T>((new_name, new): (&str, Option<T>), (old_name, old): (&str, Option<T>)) -> anyhow::Result<Option<T>> {
    if new.is_some() && old.is_some() {
        bail!("only one of {new_name} and {old_name} may be set");
    }
    Ok(new.or(old))
}

/// An empty selector, as from a variable that is not set, would make one shard serve the resources of all.
fn parse_shard(text: &str) -> Result<Selector, String> {
    match text.parse::<Selector>() {
        Ok(selector) if selector.is_empty() => Err("it is empty; leave the flag out to serve every resource".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.001..f64::INFINITY).contains(rate)).ok_or("expected a number of at least 0.001")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::Command;

    fn parse(line: &str) -> Args {
        let cli = crate::cli::parse(format!("opwright {line}").split(' ').map(Into::into).collect()).unwrap();
        let Command::Run(args) = cli.command else { panic!("{line} is another command") };
        *args
    }

    fn settings(line: &str) -> anyhow::Result<Settings> {
        parse(line).settings(&|name| match name {
            "WATCH_NAMESPACE" => Some("b, a,,b".to_owned()),
            _ => None,
        })
    }

    #[test]
    fn a_scaffolded_deployments_arguments_follow_the_entry_points() {
        let line = "run --watches-file=./watches.yaml --metrics-require-rbac --metrics-secure --metrics-bind-address=:8443 \
                    --leader-elect --leader-election-id=demo --watches-file other.yaml";
        assert_eq!(parse(line).watches_file(), Some(Path::new("other.yaml")));
        let Settings { process, serving, .. } = settings(line).unwrap();
        assert!(process.servers.metrics_secure && process.servers.metrics_address == ":8443");
        assert_eq!(process.lease.unwrap().name, Name::new("", "demo"));
        assert_eq!(serving.namespaces, ["a", "b"]);
    }

    #[test]
    fn the_arguments_of_fluxs_deployments_are_taken() {
        let args = parse(
            "run --builtin=flux --events-addr=http://events/ --watch-all-namespaces=false --log-level=info \
             --log-encoding=json --enable-leader-election --storage-path=/data --storage-adv-addr=source-controller \
             --concurrent 7 --feature-gates=OOMWatch=true --insecure-kubeconfig-exec --no-cross-namespace-refs=true",
        );
        let Settings { process, serving, .. } =
            args.settings(&|name| (name == "RUNTIME_NAMESPACE").then(|| "own".into())).unwrap();
        assert_eq!(
            (process.servers.probe_address.as_str(), process.lease.unwrap().name.name.as_str()),
            (":9440", "helm-controller-leader-election")
        );
        assert_eq!((serving.namespaces, serving.workers), (vec!["own".to_owned()], 7));
        assert_eq!(args.flux.without_effect.0, ["insecure-kubeconfig-exec"]);
        assert_eq!(args.flux.settings().events_address.unwrap().as_str(), "http://events/");
        assert!(parse("run --events-addr=").flux.settings().events_address.is_none());
        assert!(args.flux.settings().no_cross_namespace_refs);
    }

    #[test]
    fn flags_take_gos_forms_and_may_precede_the_command() {
        let process = settings("--metrics-addr 127.0.0.1:1 --leader-elect=false run").unwrap().process;
        assert!(process.lease.is_none() && process.servers.metrics_address == "127.0.0.1:1");
        assert_eq!(parse("--context version run").connection.settings().context.unwrap(), "version");
    }

    #[test]
    fn the_operators_name_stands_in_for_the_election_id() {
        let settings = parse("run --enable-leader-election").settings(&|_| Some("legacy".to_owned())).unwrap();
        assert_eq!(settings.process.lease.unwrap().name.name, "legacy");
    }

    #[test]
    fn flags_that_contradict_each_other_are_refused() {
        for (flags, expected) in [
            ("--leader-elect --enable-leader-election", "only one of"),
            ("--metrics-addr=:1 --metrics-bind-address=:1", "only one of"),
            ("--metrics-require-rbac", "needs --metrics-secure"),
            ("--leader-elect", "needs --leader-election-id"),
            ("--leader-elect --leader-election-id=a --leader-elect-renew-deadline=15s", "must be longer"),
            ("--config=manager.yaml", "not supported"),
        ] {
            let error = settings(&format!("run {flags}")).err().unwrap().to_string();
            assert!(error.contains(expected), "{flags}: {error}");
        }
    }
}
