//! `opwright render`

use std::process::ExitCode;
use std::thread;

use anyhow::Context;
use opwright_chart::{Capabilities, HelmVersion};
use opwright_manifest::ObjectId;
use opwright_operator::preview::{Renderer, watch_for};

use crate::preview::InputArgs;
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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let with_deep_stack = thread::Builder::new().stack_size(opwright_chart::RENDER_STACK_BYTES);
    let rendering = with_deep_stack.spawn(move || connection::block_on(render(&args)))?;
    output::print(rendering.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)?;
    Ok(ExitCode::SUCCESS)
}

/// Nothing is printed unless everything renders, so that a pipe never gets half a release.
async fn render(args: &Args) -> anyhow::Result<String> {
    let capabilities = capabilities(args)?;
    let mut input = args.input.read("default")?;
    input.others.extend(args.input.definitions()?);
    let renderer = Renderer { policies: &input.policies, capabilities: &capabilities, surroundings: &input.others };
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

fn capabilities(args: &Args) -> anyhow::Result<Capabilities> {
    let mut capabilities = Capabilities::offline(HelmVersion::V3);
    if let Some(version) = &args.kube_version {
        let set = capabilities.set_kube_version(version, HelmVersion::V3);
        set.map_err(|error| crate::cli::wrong_call(format!("--kube-version {error}")))?;
    }
    args.api_versions.iter().for_each(|api_version| capabilities.add_api_version(api_version));
    Ok(capabilities)
}
