//! `opwright init`

use std::path::PathBuf;
use std::process::ExitCode;

use opwright_project::scaffold;

use super::create::{self, ApiArgs, WritingArgs};
use super::shipping::reported;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the project
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The domain that the project's API groups end in
    #[arg(long, default_value = "my.domain")]
    domain: String,
    /// The name that the operator's namespace, roles and image are named after [default: the folder's]
    #[arg(long, value_name = "NAME")]
    project_name: Option<String>,
    #[command(flatten)]
    api: ApiArgs,
    #[command(flatten)]
    writing: WritingArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, (api, _chart)) = (args.project_name.as_deref(), args.api.request(args.writing.plugins)?);
    let plugin = api.as_ref().map_or(args.writing.plugins, |api| api.plugin).unwrap_or_default();
    create::tell(
        &scaffold::init(&args.dir, name, &args.domain, plugin, api.as_ref(), args.writing.force).map_err(reported)?,
    )
}
