//! `opwright bundle`

use std::path::PathBuf;
use std::process::ExitCode;

use opwright_project::bundle::{Bundle, Settings};
use opwright_project::image::Reference;
use opwright_project::kustomize::Purpose;

use super::shipping::{FluxFlags, ProjectArgs, RegistryArgs, parse_tag, reported, run_flags};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
    /// The operator's version, such as 1.2.0
    #[arg(long)]
    version: String,
    /// The operator's image, best with its digest
    #[arg(long, value_name = "NAME")]
    image: Reference,
    /// The package's name in a catalog [default: the project's]
    #[arg(long, value_name = "NAME")]
    package: Option<String>,
    /// The channels that this version is in
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "alpha")]
    channels: Vec<String>,
    /// The package's default channel [default: the first of --channels]
    #[arg(long, value_name = "NAME")]
    default_channel: Option<String>,
    /// The version that this one upgrades
    #[arg(long, value_name = "VERSION")]
    replaces: Option<String>,
    /// The folder to write [default: DIR/bundle]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Replace an earlier bundle in that folder
    #[arg(long, alias = "overwrite")]
    force: bool,
    /// Push the bundle as an image of this name, and write no folder
    #[arg(long, value_name = "NAME", value_parser = parse_tag, conflicts_with_all = ["output_dir", "force"])]
    push: Option<Reference>,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    flux: FluxFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { version, image, package, channels, default_channel, replaces, .. } = args;
    let project = args.project.load_for(Purpose::Bundle, None)?;
    let (flags, accepted_flags) = (args.flux.for_run(&args.project, &project)?, run_flags());
    let settings = Settings { version, image, package, channels, default_channel, replaces, flags, accepted_flags };
    let bundle = Bundle::of(&project, &settings).map_err(reported)?;
    bundle.warnings.iter().for_each(output::warn);
    if let Some(name) = &args.push {
        args.registry.push(&bundle.image()?, name)?;
    } else {
        let folder = args.output_dir.unwrap_or_else(|| args.project.dir().join("bundle"));
        for file in bundle.write(&folder, args.force)? {
            output::warn(format_args!("{} was there before and is kept: remove it if it is outdated", file.display()));
        }
        output::print(format!("{}\n", folder.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
