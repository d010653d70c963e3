//! What `opwright run` was told about Ansible by its flags and environment.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use opwright_watches::Selection;

pub(crate) const HIGHEST_VERBOSITY: usize = 7;

pub struct Settings {
    /// Searched before the folders that Ansible is configured with.
    pub roles_path: Vec<PathBuf>,
    pub collections_path: Vec<PathBuf>,
    /// More arguments for `ansible-playbook`, as a shell would split them.
    pub arguments: String,
    pub verbosity: usize,
    pub log_events: LogEvents,
    pub injects_owner: bool,
    /// 0 for any free one.
    pub proxy_port: u16,
    pub reconcile_period: Duration,
    /// Zero for no limit.
    pub run_timeout: Duration,
    /// How long the prepared process waits for another run. Zero for no such process.
    pub keep_warm: Duration,
    /// Runs at a time, for each kind.
    pub workers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogEvents {
    Nothing,
    /// Each task that ran.
    Tasks,
    /// Skipped tasks too, and Ansible's own output.
    Everything,
}

impl FromStr for LogEvents {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "nothing" => Ok(Self::Nothing),
            "tasks" => Ok(Self::Tasks),
            "everything" => Ok(Self::Everything),
            _ => Err("expected tasks, everything or nothing"),
        }
    }
}

/// The number in a variable such as `ANSIBLE_VERBOSITY_<KIND>_<GROUP>`.
pub(crate) fn number_for(prefix: &str, Selection { kind, group, .. }: &Selection) -> Option<usize> {
    let name = format!("{prefix}_{kind}_{group}").replace('.', "_").to_uppercase();
    let number = std::env::var(&name).ok()?.trim().parse().ok();
    if number.is_none() {
        tracing::warn!("${name} is ignored: it is not a number");
    }
    number
}
