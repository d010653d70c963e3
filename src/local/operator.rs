//! The operator as a child process: this same program's `run`, exactly as it would run in a cluster.

use std::fs::{self, OpenOptions};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, bail};
use opwright_project::Embedded;
use opwright_sandbox::ProcessGroup;

use super::project::Project;

const LOG_LINES_SHOWN: usize = 15;

pub struct Operator {
    /// Its log goes to our own stderr.
    shows_log: bool,
    /// Read once: after a rebuild, the system reports our path as deleted.
    program: PathBuf,
    process: Option<Child>,
    group: ProcessGroup,
}

impl Operator {
    pub fn new(shows_log: bool) -> Result<Self> {
        let program = env::current_exe().context("cannot find this program's own file")?;
        Ok(Self { shows_log, program, process: None, group: ProcessGroup::new()? })
    }

    /// A private folder that goes with the operator.
    pub fn folder(&self) -> &Path {
        self.group.folder()
    }

    /// `None` where the log goes to our own stderr.
    pub fn log_file(&self) -> Option<PathBuf> {
        (!self.shows_log).then(|| self.folder().join("operator.log"))
    }

    /// Serves nothing yet. The caller chooses the cluster and the address of the metrics.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["run", "--health-probe-bind-address=0"]);
        command
    }

    /// As [`Self::command`], serving a project from a pod in `namespace`.
    pub fn command_for(&self, project: &Project, namespace: &str) -> Result<Command> {
        let (mut command, builtins) = (self.command(), &project.files.builtins);
        command.current_dir(project.dir.as_deref().unwrap_or(Path::new(".")));
        command.envs(&project.variables).env("POD_NAMESPACE", namespace);
        command
            .arg("--watches-file")
            .arg(project.watches_file.as_ref().map(path::absolute).transpose()?.unwrap_or_default());
        command.args((!builtins.is_empty()).then(|| Embedded::flag(builtins)));
        command.args(project.files.serves_flux().then_some("--storage-addr=127.0.0.1:0"));
        Ok(command)
    }

    pub fn spawn(&mut self, mut command: Command) -> Result<()> {
        self.stop();
        command.stdout(self.output()?).stderr(self.output()?);
        self.process = Some(self.group.spawn(&mut command)?);
        Ok(())
    }

    /// The operator is made to be killed at any instant, so it is not asked first.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Fails, once, if the operator has stopped by itself.
    pub fn check(&mut self) -> Result<()> {
        let Some(status) = self.process.as_mut().and_then(|process| process.try_wait().ok()?) else { return Ok(()) };
        self.process = None;
        let Some(file) = self.log_file() else { bail!("the operator stopped ({status})") };
        let log = fs::read_to_string(file).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n  ");
        bail!("the operator stopped ({status}). Its log ends:\n  {end}")
    }

    fn output(&self) -> Result<Stdio> {
        let Some(file) = self.log_file() else { return Ok(io::stderr().into()) };
        let log = OpenOptions::new().create(true).append(true).open(&file);
        Ok(log.with_context(|| format!("cannot write {}", file.display()))?.into())
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.stop();
    }
}
