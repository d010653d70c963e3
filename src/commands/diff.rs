//! `opwright diff`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, ensure};
use futures_util::StreamExt;
use opwright_apply::{Diff, Difference};
use opwright_cluster::Client;
use opwright_cluster_version::{Archive, KIND, VERSION_NAME};
use opwright_flux::{FeatureGate, FeatureGates, Outcome, Repository, Settings};
use opwright_manifest::ObjectId;
use opwright_operator::preview::{Comparer, PreviewError, watch_for};
use opwright_source::helm::Package;
use opwright_watches::Watch;
use serde_json::Value as Json;
use similar::TextDiff;

use crate::charts::RepositoryArgs;
use crate::connection::{self, ConnectionArgs};
use crate::output::{self, Palette};
use crate::plan_summary::PlanSummary;
use crate::platform;
use crate::preview::{Input, InputArgs};
use crate::repository::{WorkingTreeArgs, tell_trouble};

/// After this the diff is still right, but may be longer than it need be.
const LONGEST_SEARCH: std::time::Duration = std::time::Duration::from_secs(2);

/// How many resources `--all` plans side by side.
const AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(mut_arg("file", |file| file.required_unless_present("all")))]
pub struct Args {
    /// In place of FILE: sum up what the project would do to every resource in the cluster, or in --namespace
    #[arg(long, conflicts_with_all = ["file", "filename", "release_image", "chart"])]
    all: bool,
    #[command(flatten)]
    input: InputArgs,
    /// Where FILE is a platform's payload: the image that it will have [default: the current release's]
    #[arg(long, value_name = "NAME")]
    release_image: Option<String>,
    #[command(flatten)]
    releases: ReleaseArgs,
    #[command(flatten)]
    working_tree: WorkingTreeArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a HelmRelease or a Kustomization")]
struct ReleaseArgs {
    /// A chart's folder or .tgz, in place of the one from its source
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// The operator's flag of this name
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// The operator's flag of this name
    #[arg(long, value_name = "NAME=BOOL,…", value_delimiter = ',')]
    feature_gates: Vec<FeatureGate>,
}

impl ReleaseArgs {
    fn settings(&self) -> Settings {
        Settings {
            feature_gates: FeatureGates::of(&self.feature_gates),
            default_service_account: self.default_service_account.clone(),
            ..Settings::default()
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.all {
        args.working_tree.refuse(false)?;
        return connection::block_on(diff_all(&args));
    }
    match platform::payload_at(args.input.file()?)? {
        Some((archive, image)) => connection::block_on(diff_payload(&args, archive, image)),
        None => {
            if let Some(folder) = args.input.cluster_folder()? {
                return connection::block_on(diff_repository(&args, folder));
            }
            args.working_tree.refuse(false)?;
            // Fetching its dependencies blocks, which the runtime's own thread must not.
            let chart = args.releases.chart.as_deref().map(|chart| RepositoryArgs::default().complete(chart));
            connection::block_on(diff(&args, chart.transpose()?))
        }
    }
}

async fn diff_payload(args: &Args, archive: Archive, image: Option<String>) -> anyhow::Result<ExitCode> {
    let comparer = Comparer::start(args.connection.connect().await?, args.input.policies()?).await?;
    comparer.policies.blind_spot.iter().for_each(output::warn);
    let image = args.release_image.clone().or(image);
    let Comparer { client, discovery, policies } = &comparer;
    let comparison =
        opwright_cluster_version::preview::compare(client, discovery, policies, archive, image.as_deref()).await?;
    let is_same = show(&format!("{KIND} {VERSION_NAME}"), &comparison, "")?;
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn diff(args: &Args, chart: Option<Package>) -> anyhow::Result<ExitCode> {
    let client = args.connection.connect().await?;
    let input = args.input.read_with_releases(client.default_namespace())?;
    let count = input.releases.len();
    ensure!(chart.is_none() || count == 1, "--chart is for a file with one HelmRelease, and this one has {count}");
    let mut is_same = input.resources.is_empty() || diff_resources(&client, &input).await?;
    is_same &= input.releases.is_empty() || diff_releases(&client, &input, &args.releases, chart).await?;
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn diff_all(args: &Args) -> anyhow::Result<ExitCode> {
    let (watches, policies) = (args.input.watches()?, args.input.policies()?);
    let comparer = Comparer::start(args.connection.connect().await?, policies).await?;
    comparer.policies.blind_spot.iter().for_each(output::warn);
    let (namespace, mut summary) = (args.input.namespace(), PlanSummary::default());
    let resources = comparer.live_resources(&watches, namespace.unwrap_or_default()).await?;
    let home = namespace.unwrap_or(comparer.client.default_namespace());
    let compare = async |(watch, resource): &(&Watch, Json)| {
        (ObjectId::of(resource), comparer.compare_live(watch, resource, home).await)
    };
    let mut comparisons = futures_util::stream::iter(&resources).map(compare).buffered(AT_ONCE);
    while let Some((id, comparison)) = comparisons.next().await {
        // A chart that does not render for one resource must not hide what becomes of the others.
        let refused = |error: PreviewError| Diff { refusals: vec![error.to_string()], ..Diff::default() };
        let comparison = comparison.unwrap_or_else(refused);
        comparison.notices.iter().for_each(|notice| output::warn(format!("{id}: {notice}")));
        summary.add(&id, &comparison);
    }
    output::print(summary.draw(Palette::of_stdout()))?;
    Ok(if summary.has_no_effect() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn diff_repository(args: &Args, folder: &Path) -> anyhow::Result<ExitCode> {
    ensure!(args.releases.chart.is_none(), "--chart is for a file with one HelmRelease");
    let (tree, folder) = args.working_tree.locate(folder, true)?;
    let settings = Settings { working_tree: Some(tree), ..args.releases.settings() };
    let (policies, given) = (args.input.policies()?, args.working_tree.given()?);
    let client = args.connection.connect().await?;
    let outcomes =
        async { Repository::open(&folder, (settings, policies), &given, Some(&client)).await?.compare().await };
    let mut is_same = true;
    for outcome in outcomes.await.map_err(anyhow::Error::msg)? {
        is_same &= !tell_trouble(&outcome);
        let Outcome { owner, result: Ok(comparison) } = outcome else { continue };
        is_same &= match owner.kind.as_str() {
            "HelmRelease" => show_release(&owner, &comparison)?,
            _ => show(&owner.to_string(), &comparison, "")?,
        };
    }
    Ok(if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn diff_resources(client: &Client, input: &Input) -> anyhow::Result<bool> {
    let comparer = Comparer::start(client.clone(), input.policies.clone()).await?;
    comparer.policies.blind_spot.iter().for_each(output::warn);
    let mut is_same = true;
    for resource in &input.resources {
        let id = ObjectId::of(resource);
        let comparison = async { comparer.compare(watch_for(&input.watches, resource)?, resource).await };
        is_same &= show_release(&id, &comparison.await.with_context(|| id.to_string())?)?;
    }
    Ok(is_same)
}

async fn diff_releases(
    client: &Client,
    input: &Input,
    args: &ReleaseArgs,
    chart: Option<Package>,
) -> anyhow::Result<bool> {
    let comparer = opwright_flux::Comparer::start(
        client,
        (args.settings(), input.policies.clone()),
        input.others.clone(),
        chart.as_ref(),
    );
    let (mut comparer, mut is_same) = (comparer.await.map_err(anyhow::Error::msg)?, true);
    for release in &input.releases {
        let id = ObjectId::of(release);
        let comparison = comparer.compare(release).await.map_err(anyhow::Error::msg);
        is_same &= show_release(&id, &comparison.with_context(|| id.to_string())?)?;
    }
    Ok(is_same)
}

fn show_release(owner: &ObjectId, comparison: &Diff) -> anyhow::Result<bool> {
    let revision = comparison.revision.map_or("; no new revision".to_owned(), |number| format!("; revision {number}"));
    show(&owner.to_string(), comparison, &revision)
}

/// Says whether nothing would change. `ending` follows the counts.
fn show(resource: &str, comparison: &Diff, ending: &str) -> anyhow::Result<bool> {
    output::print(draw(resource, comparison, ending, Palette::of_stdout()))?;
    comparison.notices.iter().for_each(|notice| output::warn(format!("{resource}: {notice}")));
    comparison.refusals.iter().for_each(|refusal| output::tell(format!("error: {resource}: {refusal}")));
    Ok(has_no_effect(comparison) && comparison.refusals.is_empty())
}

/// A new revision that changes no object and runs no hook is not worth a mention.
fn has_no_effect(comparison: &Diff) -> bool {
    comparison.differences.is_empty() && comparison.hooks.is_empty()
}

fn draw(resource: &str, comparison: &Diff, ending: &str, palette: Palette) -> String {
    if has_no_effect(comparison) {
        return String::new();
    }
    let differences = &comparison.differences;
    let mut drawing: String = differences.iter().map(|difference| draw_object(difference, palette)).collect();
    let created = differences.iter().filter(|difference| difference.before.is_null()).count();
    let deleted = differences.iter().filter(|difference| difference.after.is_null()).count();
    let changed = differences.len() - created - deleted;
    drawing += &format!("\n{resource}: {created} to create, {changed} to change, {deleted} to delete{ending}\n");
    if !comparison.hooks.is_empty() {
        drawing += &format!("Hooks that would run: {}\n", listed(&comparison.hooks));
    }
    match listed(differences.iter().filter(|difference| difference.restarts).map(|difference| &difference.id)).as_str()
    {
        "" => drawing + "No workload would restart.\n",
        workloads => drawing + &palette.paint(Style::new().bold(), &format!("Would restart: {workloads}")) + "\n",
    }
}

fn draw_object(Difference { id, before, after, .. }: &Difference, palette: Palette) -> String {
    let yaml = |side: &Json| if side.is_null() { String::new() } else { opwright_yaml::from_json(side) };
    let title = |sign, side: &Json, if_present, if_absent| {
        let line = format!("{sign} {id} ({})", if side.is_null() { if_absent } else { if_present });
        palette.paint(Style::new().bold(), &line) + "\n"
    };
    let mut drawing = title("---", before, "live", "absent") + &title("+++", after, "planned", "deleted");
    let (before, after) = (yaml(before), yaml(after));
    for line in
        TextDiff::configure().timeout(LONGEST_SEARCH).diff_lines(&before, &after).unified_diff().to_string().lines()
    {
        let style = match line.as_bytes().first() {
            Some(b'-') => AnsiColor::Red.on_default(),
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        drawing += &palette.paint(style, line);
        drawing.push('\n');
    }
    drawing
}

fn listed<'a>(objects: impl IntoIterator<Item = &'a ObjectId>) -> String {
    objects.into_iter().map(ObjectId::to_string).collect::<Vec<_>>().join(", ")
}
