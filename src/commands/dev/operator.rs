//! The operator as a child process: this same program's `run`, exactly as it would run in a cluster.

use std::fs::{self, OpenOptions};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, bail};
use opwright_flux::{FLUX_SYSTEM, WorkingTree};
use opwright_project::Embedded;
use opwright_sandbox::{ControlPlane, ProcessGroup};

use super::Args;
use super::claim::Claim;
use super::project::Project;

const LOG_LINES_SHOWN: usize = 15;

pub struct Operator<'a> {
    args: &'a Args,
    plane: Option<&'a ControlPlane>,
    /// Read once: after a rebuild, the system reports our path as deleted.
    program: PathBuf,
    process: Option<Child>,
    group: ProcessGroup,
}

impl<'a> Operator<'a> {
    pub fn new(args: &'a Args, plane: Option<&'a ControlPlane>) -> Result<Self> {
        let program = env::current_exe().context("cannot find this program's own file")?;
        Ok(Self { args, plane, program, process: None, group: ProcessGroup::new()? })
    }

    /// `None` where the log goes to our own stderr.
    pub fn log_file(&self) -> Option<PathBuf> {
        (!self.args.logs).then(|| self.group.folder().join("operator.log"))
    }

    pub fn start(&mut self, project: &Project, namespace: &str, claim: Option<&Claim>) -> Result<()> {
        let mut command = self.command();
        command
            .current_dir(self.args.dir().unwrap_or(Path::new(".")))
            .envs(&project.variables)
            .env("POD_NAMESPACE", namespace);
        command
            .arg("--watches-file")
            .arg(self.args.watches_file().map(path::absolute).transpose()?.unwrap_or_default());
        command.args((!self.args.builtins.is_empty()).then(|| Embedded::flag(&self.args.builtins.chosen())));
        command.args(self.args.builtins.has("flux").then_some("--storage-addr=127.0.0.1:0"));
        if let Some(plane) = self.plane {
            command.env("KUBECONFIG", plane.kubeconfig()).env_remove("WATCH_NAMESPACE");
        } else {
            // Other people's resources of the same kind may be in that cluster.
            command.args(claim.map(|claim| format!("--sample-selector={}", claim.selector())));
            command.env("WATCH_NAMESPACE", Vec::from_iter(project.namespaces(namespace)).join(","));
            command.arg("--context").args(&self.args.context);
            // The operator has another working folder than we do.
            if let Some(files) = env::var_os("KUBECONFIG") {
                let absolute = env::split_paths(&files).filter_map(|file| path::absolute(file).ok());
                command.env("KUBECONFIG", env::join_paths(absolute)?);
            }
        }
        self.spawn(command)
    }

    /// Starts the built-in `flux` for a repository, whose Deployments of Flux's own controllers run nothing here.
    pub fn start_for(&mut self, tree: &WorkingTree) -> Result<()> {
        let (mut command, plane) = (self.command(), self.plane.context("there is no local control plane")?);
        command.args([
            "--watches-file",
            "",
            "--builtin=flux",
            "--storage-addr=127.0.0.1:0",
            "--serve-kustomizations=true",
        ]);
        command.arg(format!("--working-tree={}", serde_json::to_string(tree)?));
        command.args(self.args.no_remote_bases.then_some("--no-remote-bases"));
        command.arg("--storage-path").arg(self.group.folder());
        command.env("POD_NAMESPACE", FLUX_SYSTEM).env("KUBECONFIG", plane.kubeconfig()).env_remove("WATCH_NAMESPACE");
        self.spawn(command)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["run", "--metrics-bind-address=0", "--health-probe-bind-address=0", "--zap-encoder=console"]);
        command
    }

    fn spawn(&mut self, mut command: Command) -> Result<()> {
        self.stop();
        command.args(&self.args.run_flags).stdout(self.output()?).stderr(self.output()?);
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

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
