//! One module for each command, holding its `Args` and its `run`.
//!
//! An `Err` ends the program with code 1, or with code 2 if it is a `clap::Error`.

mod completions;
mod dev;
mod diff;
mod render;
mod run;
mod status;
mod template;
mod version;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Develop an operator against a local control plane, reloading on save
    Dev(dev::Args),
    /// Run the operator
    Run(Box<run::Args>),
    /// Print the objects that a resource would get, with no cluster
    Render(render::Args),
    /// Show what applying a resource would change in the cluster
    Diff(diff::Args),
    /// Show a resource's objects, and why any of them is not ready
    Status(status::Args),
    /// Render a Helm chart, as `helm template` does
    Template(template::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the version
    Version(version::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Dev(args) => dev::run(args),
            Self::Run(args) => run::run(*args),
            Self::Render(args) => render::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Status(args) => status::run(args),
            Self::Template(args) => template::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Version(args) => version::run(args),
        }
    }
}
