//! `opwright kustomize`: what `kustomize build` prints.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use opwright_kustomize::{Options, Output, Remote};
use opwright_project::kustomize::{self as tree, Disk, Purpose};
use opwright_source::RemoteBases;

use crate::output;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// The folder of a kustomization, or its address in a Git repository
    #[arg(default_value = ".")]
    dir: String,
    /// Write to this file, or one file for each object into this existing folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Whether a kustomization may read files outside its own folder
    #[arg(long, value_name = "RULE", default_value = "LoadRestrictionsRootOnly")]
    load_restrictor: LoadRestrictor,
    /// The order of objects, if the kustomization has no sortOptions
    #[arg(long, value_name = "ORDER", default_value = "legacy")]
    reorder: Reorder,
    /// Add the label app.kubernetes.io/managed-by
    #[arg(long)]
    enable_managedby_label: bool,
    /// Refuse remote bases and files
    #[arg(long)]
    no_remote_bases: bool,
    #[command(flatten)]
    _plugins: PluginFlags,
}

#[derive(Clone, PartialEq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum LoadRestrictor {
    LoadRestrictionsRootOnly,
    LoadRestrictionsNone,
}

#[derive(Clone, PartialEq, clap::ValueEnum)]
enum Reorder {
    Legacy,
    None,
}

// For the commands that build a project's `config/default` or `config/manifests`.
#[derive(clap::Args, Clone)]
pub struct TreeArgs {
    /// Read the project's files as they are written, and build no kustomization
    #[arg(long)]
    no_kustomize: bool,
    /// Whether a kustomization may read files outside its own folder
    #[arg(long, value_name = "RULE", default_value = "LoadRestrictionsRootOnly")]
    load_restrictor: LoadRestrictor,
}

impl TreeArgs {
    pub fn options(&self, purpose: Purpose, fetches_remote_bases: bool) -> tree::Options {
        let allows_outside_files = self.load_restrictor == LoadRestrictor::LoadRestrictionsNone;
        tree::Options {
            is_off: self.no_kustomize,
            purpose,
            fetches_remote_bases,
            allows_outside_files,
            namespace: None,
        }
    }
}

/// Scripts pass these to every build. They are accepted, and a build that needs a plugin is refused by its name.
#[derive(clap::Args)]
struct PluginFlags {
    #[arg(long, hide = true)]
    enable_alpha_plugins: bool,
    #[arg(long, hide = true)]
    enable_exec: bool,
    #[arg(long, hide = true)]
    enable_helm: bool,
    #[arg(long, hide = true)]
    helm_command: Option<String>,
    #[arg(long, hide = true)]
    helm_api_versions: Vec<String>,
    #[arg(long, hide = true)]
    helm_kube_version: Option<String>,
    #[arg(long, hide = true)]
    helm_debug: bool,
    #[arg(long, hide = true)]
    as_current_user: bool,
    #[arg(short, long, hide = true)]
    env: Vec<String>,
    #[arg(long, hide = true)]
    mount: Vec<String>,
    #[arg(long, hide = true)]
    network: bool,
    #[arg(long, hide = true)]
    network_name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let remote = RemoteBases::new(std::env::temp_dir(), None);
    let options = Options {
        remote: (!args.no_remote_bases).then_some(&remote as &dyn Remote),
        allows_outside_files: args.load_restrictor == LoadRestrictor::LoadRestrictionsNone,
        sorts: args.reorder == Reorder::Legacy,
        adds_managed_by_label: args.enable_managedby_label,
        ..Options::default()
    };
    let built = opwright_kustomize::build(&Disk::default(), &args.dir, &options)?;
    built.warnings.iter().for_each(output::warn);
    match &args.output {
        None => output::print(built.to_yaml()?)?,
        Some(folder) if folder.is_dir() => write_each(&built, folder)?,
        Some(file) => write(file, &built.to_yaml()?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn write_each(built: &Output, folder: &Path) -> anyhow::Result<()> {
    let mut files = built.file_names().into_iter().zip(&built.objects);
    files.try_for_each(|(name, object)| write(&folder.join(name), &object.to_yaml()?))
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
