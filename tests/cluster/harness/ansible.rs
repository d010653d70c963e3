//! Cases whose kind is served by a role, run by real Ansible.

use std::fs;
use std::path::PathBuf;

use super::{Case, Launch, Operator};

impl Case {
    /// A case whose `App` is served by the role `app` with these tasks. `fields` go in the watch.
    pub fn with_role(tasks: &str, fields: &str) -> Self {
        let case = Self::new(&[]);
        case.write("roles/app/tasks/main.yml", tasks);
        case.write("watches.yaml", &format!("- {{group: GROUP, version: v1, kind: App, role: app, {fields}}}\n"));
        case
    }

    /// Where the operator and Ansible keep their files.
    pub fn temporary(&self) -> PathBuf {
        self.folder().join("tmp")
    }

    /// The variables with which a command finds Ansible.
    pub fn ansible_variables(&self) -> [(&'static str, String); 5] {
        let environment = opwright_sandbox::ansible_environment().unwrap();
        fs::create_dir_all(self.temporary()).unwrap();
        [
            ("PATH", format!("{}/bin:/usr/bin:/bin", environment.display())),
            ("HOME", self.folder().display().to_string()),
            ("TMPDIR", self.temporary().display().to_string()),
            ("LC_ALL", "C.UTF-8".to_owned()),
            ("ANSIBLE_GATHERING", "explicit".to_owned()),
        ]
    }

    pub fn ansible(&self) -> Launch<'_> {
        self.ansible_variables().iter().fold(self.operator(), |launch, (name, value)| launch.env(name, value))
    }
}

impl Operator {
    /// How many runs of Ansible have ended.
    pub fn runs(&self) -> usize {
        self.metric("ansible_operator_reconciles_count") as usize
    }

    /// Waits until no pass is under way or due, and returns how many runs have ended by then.
    pub fn settled_runs(&self) -> usize {
        super::wait_until("the operator to rest", || {
            let metrics = self.metrics();
            let mut gauges = metrics.lines().filter(|line| {
                line.starts_with("controller_runtime_active_workers") || line.starts_with("workqueue_depth")
            });
            gauges.all(|line| line.ends_with(" 0"))
        });
        self.runs()
    }
}
