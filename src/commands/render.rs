//! `opwright render`

use std::path::Path;
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, ensure};
use opwright_chart::{Capabilities, HelmVersion};
use opwright_flux::{FeatureGate, FeatureGates, Outcome, Repository, Settings};
use opwright_manifest::ObjectId;
use opwright_operator::preview::{Renderer, watch_for};

use crate::preview::InputArgs;
use crate::repository::{WorkingTreeArgs, tell_trouble};
use crate::{connection, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Print the chart's crds/ folder too
    #[arg(long)]
    include_crds: bool,
    /// The Kubernetes version in .Capabilities [default: 1.34.0]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Add to .Capabilities.APIVersions
    #[arg(short, long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// Have this number decide a chart's random values and keys, and stop its clock, for output that can be compared
    #[arg(long, value_name = "NUMBER")]
    seed: Option<u64>,
    #[command(flatten)]
    working_tree: WorkingTreeArgs,
    /// Decrypt what SOPS has encrypted, and print it in the clear
    #[arg(long)]
    decrypt: bool,
    /// Print the other objects even if a Kustomization or HelmRelease fails
    #[arg(long)]
    keep_going: bool,
    /// The operator's flag of this name
    #[arg(long, value_name = "NAME=BOOL,…", value_delimiter = ',')]
    feature_gates: Vec<FeatureGate>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let with_deep_stack = thread::Builder::new().stack_size(opwright_chart::RENDER_STACK_BYTES);
    let rendering = with_deep_stack.spawn(move || connection::block_on(render(&args)))?;
    output::print(rendering.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)?;
    Ok(ExitCode::SUCCESS)
}

/// Nothing is printed unless everything renders, so that a pipe never gets half a release.
async fn render(args: &Args) -> anyhow::Result<String> {
    if let Some(folder) = args.input.cluster_folder()? {
        return render_repository(args, folder).await;
    }
    args.working_tree.refuse(args.decrypt)?;
    let capabilities = capabilities(args, HelmVersion::V3)?;
    let mut input = args.input.read("default")?;
    input.others.extend(args.input.definitions()?);
    let renderer = Renderer {
        policies: &input.policies,
        capabilities: &capabilities,
        seed: args.seed,
        surroundings: &input.others,
    };
    let mut yaml = String::new();
    for resource in &input.resources {
        let id = ObjectId::of(resource);
        let sketch = async { renderer.render(watch_for(&input.watches, resource)?, resource).await };
        let sketch = sketch.await.with_context(|| id.to_string())?;
        sketch.notices.iter().for_each(|notice| output::warn(format!("{id}: {notice}")));
        let crds = sketch.crds.iter().filter(|_| args.include_crds);
        for object in crds.chain(sketch.parts.iter().map(|part| &part.object)) {
            yaml += "---\n";
            yaml += &opwright_yaml::from_json(object);
        }
    }
    Ok(yaml)
}

async fn render_repository(args: &Args, folder: &Path) -> anyhow::Result<String> {
    let (tree, folder) = args.working_tree.locate(folder, args.decrypt)?;
    let feature_gates = FeatureGates::of(&args.feature_gates);
    let settings = Settings { working_tree: Some(tree), feature_gates, ..Settings::default() };
    let (policies, given) = (args.input.policies()?, args.working_tree.given()?);
    let capabilities = capabilities(args, HelmVersion::V4)?;
    let outcomes = async {
        Repository::open(&folder, (settings, policies), &given, None).await?.render(capabilities, args.seed).await
    };
    let (mut yaml, mut failures) = (String::new(), 0);
    for outcome in outcomes.await.map_err(anyhow::Error::msg)? {
        failures += usize::from(tell_trouble(&outcome));
        let Outcome { owner, result: Ok(rendering) } = outcome else { continue };
        rendering.notices.iter().flat_map(|it| it.lines()).for_each(|it| output::warn(format!("{owner}: {it}")));
        for object in rendering.crds.iter().filter(|_| args.include_crds).chain(&rendering.objects) {
            yaml += &format!("---\n# Source: {}\n", output::printable(&owner.to_string()));
            yaml += &opwright_yaml::from_json(object);
        }
    }
    if failures > 0 && args.keep_going {
        output::print(&yaml)?;
    }
    let hint = if args.keep_going { "" } else { "; --keep-going prints the others" };
    ensure!(failures == 0, "{failures} of the Kustomizations and HelmReleases failed{hint}");
    Ok(yaml)
}

fn capabilities(args: &Args, helm: HelmVersion) -> anyhow::Result<Capabilities> {
    let mut capabilities = Capabilities::offline(helm);
    if let Some(version) = &args.kube_version {
        let set = capabilities.set_kube_version(version, helm);
        set.map_err(|error| crate::cli::wrong_call(format!("--kube-version {error}")))?;
    }
    args.api_versions.iter().for_each(|api_version| capabilities.add_api_version(api_version));
    Ok(capabilities)
}
