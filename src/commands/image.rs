//! `opwright image`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use opwright_cluster_version::Archive;
use opwright_project::image::{Image, Reference};

use super::shipping::{ProjectArgs, RegistryArgs, parse_tag};
use crate::cli::wrong_call;
use crate::{output, platform};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").args(["output", "push"]).multiple(true).required(true))]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
    /// The image's name [default: localhost/PROJECT:dev]
    #[arg(short, long, value_name = "NAME", value_parser = parse_tag)]
    tag: Option<Reference>,
    /// Write an OCI archive, which `docker load` reads too
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Push to the registry in --tag, with the login that Docker has stored
    #[arg(long, requires = "tag")]
    push: bool,
    /// The Linux build of opwright to pack [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Add the project to this image, which has the program, or Ansible for a role: a name, or an OCI archive
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// The architecture to take from a base that has several
    #[arg(long, value_name = "NAME", default_value = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" })]
    arch: String,
    /// Leave the project out, to make a base image
    #[arg(long, requires = "tag", conflicts_with_all = ["base", "dir", "watches_file", "builtin"])]
    no_project: bool,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_payload = !args.no_project && Archive::is_in(args.project.dir());
    let (image, name) = if is_payload { of_payload(&args)? } else { of_project(&args)? };
    output::tell(format_args!("Built an image of {:.1} MiB", image.compressed_size() as f64 / f64::from(1 << 20)));
    if let Some(file) = &args.output {
        image.write_archive(file, &name)?;
    }
    if args.push {
        args.registry.push(&image, &name)?;
    } else if args.output.as_deref() != Some(Path::new("/dev/stdout")) {
        output::print(format!("{}\n", name.with_digest(&image.digest())))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn of_payload(args: &Args) -> Result<(Image, Reference)> {
    let payload = platform::checked_payload(args.project.dir())?;
    let local = || format!("localhost/release:{}", payload.version().replace('+', "_")).parse();
    let name = args.tag.clone().map_or_else(local, Ok).context("the version cannot be a tag: give --tag")?;
    Ok((platform::with_payload(runtime(args, false)?, &payload)?, name))
}

fn of_project(args: &Args) -> Result<(Image, Reference)> {
    let project = (!args.no_project).then(|| args.project.load()).transpose()?;
    let name = args.tag.clone().or(project.as_ref().map(|project| Reference::local(&project.name)));
    let name = name.context("the image needs a name: give --tag")?;
    let needs_ansible = project.as_ref().is_some_and(|project| !project.ansible.is_empty());
    let image = runtime(args, needs_ansible)?;
    let Some(project) = project else { return Ok((image, name)) };
    let (image, warnings) = image.with_project(&project)?;
    warnings.iter().for_each(output::warn);
    Ok((image, name))
}

/// The image without the project.
fn runtime(args: &Args, needs_ansible: bool) -> Result<Image> {
    let own = || std::env::current_exe().context("cannot find this program; name it with --program");
    let program = || args.program.clone().map_or_else(own, Ok);
    match (&args.base, needs_ansible) {
        (None, false) => Ok(Image::of_program(&program()?)?),
        (None, true) => Err(wrong_call("a role or playbook needs Ansible: give --base an image that has it")),
        (Some(_), false) if args.program.is_some() => {
            Err(wrong_call("--base has the program, so --program cannot be used"))
        }
        (Some(name), false) => base(name, args),
        (Some(name), true) => {
            let (image, warning) = base(name, args)?.with_program_for_ansible(&program()?)?;
            warning.iter().for_each(output::warn);
            Ok(image)
        }
    }
}

fn base(base: &str, args: &Args) -> Result<Image> {
    if Path::new(base).is_file() || base.ends_with(".tar") {
        return Ok(Image::read_archive(Path::new(base), &args.arch)?);
    }
    let name = base.parse().with_context(|| format!("--base {base} is neither a file nor an image"))?;
    output::tell(format_args!("Pulling {name}"));
    Ok(args.registry.place_of(&name).pull(&args.arch)?)
}
