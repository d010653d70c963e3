//! The flags of Flux's controllers that `run` has no twin of.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use opwright_flux::{FeatureGate, FeatureGates, WorkingTree};
use opwright_source::limits::HelmLimits;
use opwright_source::{Url, parse_url};

use super::GoSwitch;

/// Where Flux's Deployments expect the probes.
pub const PROBE_PORT: u16 = 9440;

/// They tune what we do another way, or ask for what we lack.
const WITHOUT_EFFECT: [&str; 34] = [
    "artifact-digest-algo",
    "artifact-retention-records",
    "artifact-retention-ttl",
    "concurrent-ssa",
    "custom-apply-stage-kinds",
    "default-decryption-service-account",
    "default-kubeconfig-service-account",
    "helm-cache-max-size",
    "helm-cache-purge-interval",
    "helm-cache-ttl",
    "helm-chart-file-max-size",
    "http-retry",
    "http-timeout",
    "insecure-kubeconfig-exec",
    "insecure-kubeconfig-tls",
    "interval-jitter-percentage",
    "kube-api-burst",
    "kube-api-qps",
    "leader-election-release-on-cancel",
    "max-retry-delay",
    "min-retry-delay",
    "oom-watch-current-memory-path",
    "oom-watch-interval",
    "oom-watch-max-memory-path",
    "oom-watch-memory-threshold",
    "override-manager",
    "requeue-dependency",
    "snapshot-digest-algo",
    "sops-vault-configmap",
    "ssh-hostkey-algos",
    "ssh-kex-algos",
    "token-cache-max-duration",
    "token-cache-max-size",
    "watch-configs-label-selector",
];

#[derive(clap::Args)]
#[command(next_help_heading = "With --builtin flux")]
pub struct FluxArgs {
    /// The folder for artifacts [default: a temporary one]
    #[arg(long, value_name = "DIR", env = "STORAGE_PATH")]
    storage_path: Option<PathBuf>,
    /// Where to serve artifacts; 0 turns that off
    #[arg(long, value_name = "ADDRESS", env = "STORAGE_ADDR", default_value = ":9090")]
    storage_addr: String,
    /// The host in the URLs of artifacts [default: that of --storage-addr]
    #[arg(long, value_name = "HOST", env = "STORAGE_ADV_ADDR")]
    storage_adv_addr: Option<String>,
    /// Post events to notification-controller at this URL
    #[arg(long, value_name = "URL", value_parser = EventsAddress::parse)]
    events_addr: Option<EventsAddress>,
    /// The largest index of a Helm repository
    #[arg(long, value_name = "BYTES", default_value_t = HelmLimits::default().index_bytes)]
    helm_index_max_size: u64,
    /// The largest chart from a Helm repository, as it is sent
    #[arg(long, value_name = "BYTES", default_value_t = HelmLimits::default().chart_bytes)]
    helm_chart_max_size: u64,
    /// Refuse a HelmRelease or Kustomization whose source is in another namespace
    #[arg(long, go_switch())]
    no_cross_namespace_refs: Option<bool>,
    /// The account for a HelmRelease or Kustomization that names none
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// Whether to serve Kustomizations [default: unless Flux's kustomize-controller runs]
    #[arg(long, go_switch())]
    serve_kustomizations: Option<bool>,
    /// Refuse a Kustomization that names a file or a base on another server
    #[arg(long, go_switch())]
    no_remote_bases: Option<bool>,
    /// The Secret in the operator's namespace with the age keys for a Kustomization whose `decryption` names none
    #[arg(long, value_name = "NAME")]
    sops_age_secret: Option<String>,
    /// How `dev` hands a repository over
    #[arg(long, hide = true, value_parser = crate::repository::parse_working_tree)]
    working_tree: Option<WorkingTree>,
    /// Flux's feature gates. One that cannot be honoured is refused
    #[arg(long, value_name = "NAME=BOOL,…", value_delimiter = ',')]
    pub feature_gates: Vec<FeatureGate>,
    /// With false, serve only the namespace in the variable RUNTIME_NAMESPACE
    #[arg(long, go_switch())]
    watch_all_namespaces: Option<bool>,
    #[command(flatten)]
    pub without_effect: WithoutEffect,
}

impl FluxArgs {
    pub fn settings(&self) -> opwright_flux::Settings {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        opwright_flux::Settings {
            storage_path: self.storage_path.clone(),
            storage_address: self.storage_addr.clone(),
            advertised_address: given(&self.storage_adv_addr),
            events_address: self.events_addr.clone().and_then(|address| address.0),
            helm_limits: HelmLimits { index_bytes: self.helm_index_max_size, chart_bytes: self.helm_chart_max_size },
            feature_gates: FeatureGates::of(&self.feature_gates),
            no_cross_namespace_refs: self.no_cross_namespace_refs == Some(true),
            default_service_account: given(&self.default_service_account),
            serves_kustomizations: self.serve_kustomizations,
            no_remote_bases: self.no_remote_bases == Some(true),
            sops_age_secret: given(&self.sops_age_secret),
            working_tree: self.working_tree.clone(),
        }
    }

    /// The one namespace to serve, if not all are.
    pub fn only_namespace(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Option<String>> {
        let own = || variable("RUNTIME_NAMESPACE").filter(|name| !name.is_empty());
        let needed = || own().context("--watch-all-namespaces=false needs the variable RUNTIME_NAMESPACE");
        (self.watch_all_namespaces == Some(false)).then(needed).transpose()
    }
}

pub fn parse_events_address(text: &str) -> Result<Url, String> {
    parse_url(text, &["http", "https"]).map_err(|error| error.to_string())
}

/// Flux's Deployments have an empty one where notification-controller is not installed.
#[derive(Clone)]
struct EventsAddress(Option<Url>);

impl EventsAddress {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| parse_events_address(text)).transpose().map(Self)
    }
}

/// Those of [`WITHOUT_EFFECT`] that were given.
pub struct WithoutEffect(pub Vec<&'static str>);

impl clap::Args for WithoutEffect {
    fn augment_args(command: Command) -> Command {
        command.args(
            WITHOUT_EFFECT.map(|name| Arg::new(name).long(name).num_args(0..=1).action(ArgAction::Append).hide(true)),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for WithoutEffect {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = |name: &&str| matches.value_source(name) == Some(ValueSource::CommandLine);
        Ok(Self(WITHOUT_EFFECT.into_iter().filter(is_given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
