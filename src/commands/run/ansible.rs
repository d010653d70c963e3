//! The flags of `ansible-operator run`.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::Duration;

use opwright_ansible::{LogEvents, Settings};
use opwright_manifest::parse_duration;

use super::GoSwitch;

pub const PROBE_ADDRESS: &str = ":6789";
pub const METRICS_ADDRESS: &str = ":8443";
const PERIOD: Duration = Duration::from_secs(10 * 3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Ansible")]
pub struct AnsibleArgs {
    /// More folders to search for roles, joined by colons
    #[arg(long, value_name = "DIRS")]
    ansible_roles_path: Option<OsString>,
    /// More folders to search for collections, joined by colons
    #[arg(long, value_name = "DIRS")]
    ansible_collections_path: Option<OsString>,
    /// More arguments for ansible-playbook
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    ansible_args: Option<String>,
    /// From 0 to 7
    #[arg(long, value_name = "LEVEL", default_value = "2")]
    ansible_verbosity: usize,
    /// What to log of a run: tasks, everything or nothing
    #[arg(long, value_name = "WHAT", default_value = "tasks")]
    ansible_log_events: LogEvents,
    /// When a run is stopped; 0 for never
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    ansible_run_timeout: Duration,
    /// How long Python stays prepared after the last run; 0 starts it afresh for each run and task
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    ansible_keep_warm: Duration,
    /// Mark what a role creates as its resource's [default: true]
    #[arg(long, go_switch())]
    inject_owner_ref: Option<bool>,
    /// The loopback port through which Ansible reaches the cluster [default: a free one]
    #[arg(long, value_name = "PORT")]
    proxy_port: Option<u16>,
    #[arg(long, hide = true, value_parser = parse_duration)]
    graceful_shutdown_timeout: Option<Duration>,
    #[arg(long, hide = true)]
    leader_elect_resource_lock: Option<String>,
}

impl AnsibleArgs {
    pub fn settings(&self, period: Option<Duration>, workers: Option<usize>) -> Settings {
        let folders = |joined: &Option<OsString>| {
            joined.iter().flat_map(env::split_paths).filter(|folder| !folder.as_os_str().is_empty()).collect()
        };
        // Each run is a few Python processes, so a large node's CPUs would exhaust the pod's memory.
        let default_workers = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get).clamp(2, 4);
        Settings {
            roles_path: folders(&self.ansible_roles_path),
            collections_path: folders(&self.ansible_collections_path),
            arguments: self.ansible_args.clone().unwrap_or_default(),
            verbosity: self.ansible_verbosity,
            log_events: self.ansible_log_events,
            injects_owner: self.inject_owner_ref != Some(false),
            proxy_port: self.proxy_port.unwrap_or(0),
            reconcile_period: period.unwrap_or(PERIOD),
            run_timeout: self.ansible_run_timeout,
            keep_warm: self.ansible_keep_warm,
            workers: workers.unwrap_or_else(default_workers).max(1),
        }
    }
}
