//! `opwright check`.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::error::ErrorKind;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use opwright_check::{Input, Limits, Settings, Snapshot};
use opwright_cluster::{Detail, Resource};
use opwright_manifest::{parse_duration, text};
use opwright_project::Embedded;
use opwright_project::kustomize::Purpose;
use serde_json::json;

use super::kustomize::TreeArgs;
use super::report::ReportArgs;
use crate::builtins::BuiltinArgs;
use crate::connection::{ConnectionArgs, block_on, everywhere, instances_of};
use crate::output;

const MAX_STDIN_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Projects, charts, bundles, folders of manifests or single files; `-` reads stdin [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    builtins: BuiltinArgs,
    /// Hold pods against the WorkloadPolicy objects in this file
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// The release before this one, to compare the CRDs, charts and rights with
    #[arg(long, value_name = "PATH")]
    previous: Vec<PathBuf>,
    /// Also look at the pods and CRDs of a live cluster, which is only read
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    report: ReportArgs,
    /// The most renders of one chart
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().max_trials)]
    max_renders: usize,
    /// Has no effect, and is accepted for the scripts that pass it
    #[arg(long = "max-time", hide = true, value_parser = parse_duration)]
    _max_time: Option<Duration>,
    #[command(flatten)]
    tree: TreeArgs,
    /// Fetch a kustomization's remote bases and files
    #[arg(long)]
    remote_bases: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    let builtins = args.builtins.chosen();
    let unpacked = (!builtins.is_empty()).then(|| Embedded::unpack(&builtins)).transpose()?;
    if let Some(folder) = &unpacked {
        args.paths.extend(builtins.iter().map(|builtin| folder.path().join(builtin.name)));
    }
    if args.paths.is_empty() && !args.cluster {
        args.paths.push(".".into());
    }
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template("exploring {wide_bar} {pos}/{len}")?);
    let progress = |done: usize, left: usize| {
        bar.update(|state| {
            state.set_len((done + left) as u64);
            state.set_pos(done as u64);
        });
        if bar.is_hidden() && bar.elapsed() > Duration::from_millis(500) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    };
    let inputs = inputs_of(&args.paths)?;
    let settings = Settings {
        policies: opwright_engine::policy::read_policies(&args.policy)?,
        previous: inputs_of(&args.previous)?,
        ignore_file: args.report.ignore_file.clone(),
        cluster: args.cluster.then(|| block_on(snapshot(&args.connection))).transpose()?,
        kustomize: args.tree.options(Purpose::Check, args.remote_bases),
        limits: Limits { max_trials: args.max_renders, progress: &progress },
    };
    let mut report = opwright_check::check(&inputs, &settings);
    if let Some(folder) = &unpacked {
        for finding in report.findings.iter_mut().chain(report.suppressed.iter_mut().map(|(finding, _)| finding)) {
            finding.place.file = finding.place.file.replacen(&*folder.path().to_string_lossy(), Embedded::FOLDER, 1);
        }
    }
    bar.finish_and_clear();
    args.report.print(&report)
}

fn inputs_of(paths: &[PathBuf]) -> anyhow::Result<Vec<Input>> {
    let input = |path: &PathBuf| -> anyhow::Result<Input> {
        if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_STDIN_BYTES + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
            anyhow::ensure!(
                bytes.len() as u64 <= MAX_STDIN_BYTES,
                "stdin holds more than {} MiB",
                MAX_STDIN_BYTES >> 20
            );
            return Ok(Input::Bytes { name: "<stdin>".to_owned(), bytes });
        }
        match path.try_exists() {
            Ok(false) => {
                Err(clap::Error::raw(ErrorKind::InvalidValue, format!("there is no {}\n", path.display())).into())
            }
            _ => Ok(Input::Path(path.clone())),
        }
    };
    paths.iter().map(input).collect()
}

/// Sends nothing but lists. One that fails is noted, and the others are still tried.
async fn snapshot(connection: &ConnectionArgs) -> anyhow::Result<Snapshot> {
    let (client, mut failures) = (connection.connect().await?, Vec::new());
    let mut list = async |api_version, kind, detail| {
        let query = everywhere(Resource::built_in(api_version, kind, true), detail);
        client.list(&query).await.unwrap_or_else(|error| {
            failures.push((query.resource.plural.clone(), output::causes(&error.into())));
            Vec::new()
        })
    };
    let mut snapshot = Snapshot {
        namespaces: list("v1", "Namespace", Detail::Metadata).await,
        pods: list("v1", "Pod", Detail::Full).await,
        intermediates: [
            list("apps/v1", "ReplicaSet", Detail::Metadata).await,
            list("batch/v1", "Job", Detail::Metadata).await,
        ]
        .concat(),
        crds: list("apiextensions.k8s.io/v1", "CustomResourceDefinition", Detail::Full).await,
        ..Snapshot::default()
    };
    match opwright_engine::policy::list_policies(&client, &snapshot.crds).await {
        Ok(policies) => snapshot.policies = policies,
        Err(error) => failures.push(("workloadpolicies".into(), output::causes(&error.into()))),
    }
    for crd in &snapshot.crds {
        let name = text(&crd["metadata"]["name"]).to_owned();
        let Some(query) = instances_of(crd) else { continue };
        let mut is_empty = true;
        let listed = client.list_each(&query, usize::MAX, |mut object| {
            is_empty = false;
            if query.resource.namespaced && object["metadata"]["finalizers"].is_array() {
                let [namespace, finalizers] = ["namespace", "finalizers"].map(|key| object["metadata"][key].take());
                snapshot.finalized.push(json!({"metadata": {"namespace": namespace, "finalizers": finalizers}}));
            }
        });
        match listed.await {
            Ok(_) => snapshot.empty_crds.extend(is_empty.then_some(name)),
            Err(error) => failures.push((name, output::causes(&error.into()))),
        }
    }
    Ok(Snapshot { failures, ..snapshot })
}
