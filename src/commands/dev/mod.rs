//! `opwright dev`

mod edits;
mod launch;
mod preflight;
mod rehearsal;
mod screen;
mod session;
mod standing;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use opwright_cluster::{Client, Connection};
use opwright_manifest::parse_duration;
use opwright_project::scaffold::{self, NewApi, Plugin};
use opwright_sandbox::{ControlPlane, NODE_NAME, Options};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use crate::charts::ChartArgs;
use crate::local::project::{Aim, Project, SourceArgs};
use crate::repository::{WorkingTreeArgs, is_cluster_folder};
use crate::{connection, output};
use edits::Edits;
use rehearsal::Rehearsal;
use screen::Screen;
use session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// The operator project's folder, or a cluster's folder in a Flux repository [default: ., or none with --builtin]
    #[arg(conflicts_with = "helm_chart")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    chart: ChartArgs,
    /// Exit with 0 when the samples are Ready, or with 1 and the cause when they fail
    #[arg(long)]
    once: bool,
    /// How long --once waits for the samples
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration, requires = "once")]
    timeout: Duration,
    /// Use this context of your kubeconfig instead of a local control plane. Only the samples are served, and they stay there
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Show the operator's log
    #[arg(long)]
    logs: bool,
    /// More flags for the operator, as `opwright run` takes them
    #[arg(last = true, value_name = "RUN_FLAGS")]
    run_flags: Vec<OsString>,
    #[command(flatten)]
    working_tree: WorkingTreeArgs,
    /// Decrypt what SOPS has encrypted. The local control plane keeps it in a temporary folder until it stops
    #[arg(long)]
    decrypt: bool,
}

impl Args {
    /// With --helm-chart, makes a project that lasts as long as the result.
    fn scaffold(&mut self) -> Result<Option<TempDir>> {
        let Some(chart) = self.chart.obtain()? else { return Ok(None) };
        let (folder, api) = (TempDir::new()?, NewApi { chart: Some(chart.path.clone()), ..NewApi::default() });
        let made = scaffold::init(folder.path(), Some("trial"), "example.com", Plugin::Helm, Some(&api), false)?;
        made.warnings.iter().for_each(output::warn);
        output::tell(format_args!("Made a project for this run in {}", folder.path().display()));
        self.dir = Some(folder.path().to_owned());
        Ok(Some(folder))
    }

    /// DIR, if it is a cluster's folder in a Flux repository.
    fn cluster_folder(&self) -> Option<&Path> {
        self.dir().filter(|dir| self.source.watches_file.is_none() && is_cluster_folder(dir))
    }

    fn dir(&self) -> Option<&Path> {
        self.source.folder(self.dir.as_deref())
    }

    /// `edits` follows the files of a Kustomize tree from here on, even if it does not build.
    fn load(&self, edits: &mut Edits) -> Result<Project> {
        let aim = Aim { is_local: self.context.is_none(), needs_samples: self.once };
        Project::load(self.dir(), &self.source, aim, &mut |sources| edits.follow(sources))
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let _scaffolded = args.scaffold()?;
    if let Some(folder) = args.cluster_folder() {
        return rehearse(&args, folder);
    }
    args.working_tree.refuse(args.decrypt)?;
    // Edits are followed from before the first read, so that none made during start-up is missed.
    let mut edits = Edits::default();
    edits.follow(args.source.files(args.dir()));
    let project = args.load(&mut edits)?;
    let mut screen = Screen::new(args.logs);
    project.warnings.iter().for_each(|warning| screen.warn(warning));

    let plane = if args.context.is_some() { None } else { Some(start_control_plane(&mut screen)?) };
    let connection =
        Connection { kubeconfig: plane.as_ref().map(|plane| plane.kubeconfig().into()), context: args.context.clone() };
    until_stopped(&args, async {
        let client = Client::connect(&connection, None).await?;
        Session::new(&args, project, plane.as_ref(), client, screen).await?.run(edits).await
    })
}

fn rehearse(args: &Args, folder: &Path) -> Result<ExitCode> {
    if args.context.is_some() {
        return Err(crate::cli::wrong_call(
            "a Flux repository is tried only on a local control plane; `opwright diff` compares it with a cluster",
        ));
    }
    let has_other_builtins = args.source.builtins.chosen().iter().any(|builtin| builtin.name != "flux");
    if !args.source.sample.is_empty() || args.source.namespace.is_some() || has_other_builtins {
        return Err(crate::cli::wrong_call("--sample, --namespace and --builtin are not for a Flux repository"));
    }
    let (mut edits, mut screen) = (Edits::default(), Screen::new(args.logs));
    let rehearsal = connection::block_on(Rehearsal::load(args, folder, &mut edits))?;
    let plane = start_control_plane(&mut screen)?;
    let connection = Connection { kubeconfig: Some(plane.kubeconfig().into()), context: None };
    until_stopped(args, async {
        let client = Client::connect(&connection, None).await?;
        rehearsal::Session::start(args, rehearsal, &plane, client, screen).await?.run(edits).await
    })
}

fn until_stopped(args: &Args, work: impl Future<Output = Result<()>>) -> Result<ExitCode> {
    connection::block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = work => return outcome,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        ensure!(!args.once, "stopped before the samples were Ready");
        Ok(())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn start_control_plane(screen: &mut Screen) -> Result<ControlPlane> {
    screen.say("Starting a local control plane");
    // No pod runs, so a webhook that a chart installs could never answer, and would block what it guards.
    let plane = ControlPlane::start(Options { admission_webhooks: false, ..Options::default() })?;
    screen.say(&format!("Its one node, `{NODE_NAME}`, runs no containers: pods are only reported as ready."));
    screen.say(&format!("To point kubectl at it:\n\n  export KUBECONFIG={}\n", shell_word(plane.kubeconfig())));
    Ok(plane)
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
