//! `opwright test`

mod bench;
mod chart_tests;
mod faults;
mod life_cycle;
mod objects;
mod pods;
mod rights;
mod settings;
mod settle;
mod stand_ins;
mod subject;
mod upgrade;
mod workload;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opwright_check::{Input, Place, Rule};
use opwright_manifest::parse_duration;
use opwright_project::Embedded;

use super::report::ReportArgs;
use crate::local::project::{Aim, Project, SourceArgs};
use crate::{connection, output};
use bench::Bench;

#[derive(clap::Args)]
pub struct Args {
    /// The operator project's folder [default: ., or none with --builtin]
    dir: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    /// Install the samples of this earlier project with its operator, and test the move to this one
    #[arg(long, value_name = "DIR")]
    upgrade_from: Option<PathBuf>,
    /// Chooses which settings are changed together
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    seed: u64,
    /// Change only the settings at or below this path of the spec; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["upgrade_from", "command"])]
    setting: Vec<String>,
    /// Test the samples, and change no setting
    #[arg(long, conflicts_with = "setting")]
    no_settings: bool,
    /// How long a resource may take to be ready, or to be deleted
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    report: ReportArgs,
    /// Your own tests, to run in place of the derived ones, with KUBECONFIG set and the samples Ready
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    fn load(&self, dir: Option<&Path>, source: &SourceArgs) -> Result<Project> {
        let aim = Aim { is_local: true, needs_samples: self.command.is_empty() };
        let project = Project::load(dir, source, aim, &mut drop)?;
        project.warnings.iter().for_each(output::tell);
        ensure!(
            !project.files.watches.is_empty() || !project.files.ansible.is_empty(),
            "there is no chart or role to test"
        );
        Ok(project)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(missing) = args.dir.iter().chain(&args.upgrade_from).find(|folder| !folder.is_dir()) {
        return Err(crate::cli::wrong_call(format!("there is no folder {}", missing.display())));
    }
    let project = args.load(args.source.folder(args.dir.as_deref()), &args.source)?;
    let of_earlier = SourceArgs { watches_file: None, ..args.source.clone() };
    let earlier = args.upgrade_from.as_deref().map(|dir| args.load(Some(dir), &of_earlier)).transpose()?;

    output::tell("Starting a local control plane");
    let plane = bench::start_control_plane(!args.command.is_empty())?;
    // Renders run on this thread too.
    let mut report = opwright_explore::with_render_stack(|| {
        connection::block_on(async {
            let bench = Bench::new(&plane, args.timeout, args.source.namespace.clone()).await?;
            let outcome = test(&args, &bench, &project, earlier.as_ref()).await;
            let report = bench.finish();
            outcome.map(|()| report)
        })
    })?;

    report.tests.sort();
    report.conclude(&Vec::from_iter(project.dir.clone().map(Input::Path)), args.report.ignore_file.as_deref());
    let unpacked = Embedded::unpack(&project.files.builtins)?;
    for builtin in &project.files.builtins {
        report.conclude(&[Input::Path(unpacked.path().join(builtin.name))], None);
    }
    args.report.print(&report)
}

async fn test(args: &Args, bench: &Bench<'_>, project: &Project, earlier: Option<&Project>) -> Result<()> {
    let samples = match earlier {
        Some(earlier) => upgrade::test(bench, earlier, project).await?,
        None => life_cycle::begin(bench, project).await?,
    };
    if !args.command.is_empty() {
        return if samples.are_all_ready() { run_command(&args.command, bench).await } else { Ok(()) };
    }
    if earlier.is_none() {
        life_cycle::exercise(bench, &samples).await?;
    }
    life_cycle::end(bench, &samples).await?;
    if earlier.is_none() && !args.no_settings {
        settings::test(bench, project, &samples, &settings::Choice { seed: args.seed, paths: &args.setting }).await?;
    }
    Ok(())
}

/// Its output goes to stderr, as stdout is the report's.
async fn run_command(words: &[OsString], bench: &Bench<'_>) -> Result<()> {
    let name = words[0].to_string_lossy();
    bench.progress.finish_and_clear();
    let mut command = tokio::process::Command::new(&words[0]);
    command.args(&words[1..]).env("KUBECONFIG", bench.plane.kubeconfig()).stdout(io::stderr());
    let status = command.status().await.with_context(|| format!("cannot run {name}"))?;
    if status.success() {
        bench.pass(&name, "succeeds");
    } else {
        let message = format!("{name} failed ({status})");
        bench.add(Rule::CommandFailed.error(Place::whole(&name), message, "its own output says why"));
    }
    bench.check()
}
