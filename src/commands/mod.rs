//! One module for each command, holding its `Args` and its `run`.
//!
//! An `Err` ends the program with code 1, or with code 2 if it is a `clap::Error`.

mod bundle;
mod check;
mod completions;
mod create;
mod dev;
mod diff;
mod image;
mod init;
pub mod kustomize;
mod manifests;
mod render;
mod report;
pub mod run;
mod shipping;
mod status;
mod supervise;
mod template;
mod test;
mod version;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Develop an operator or a Flux repository against a local control plane, reloading on save
    Dev(dev::Args),
    /// Run the operator
    Run(Box<run::Args>),
    /// Print the objects that a resource or a Flux repository would give, with no cluster
    Render(render::Args),
    /// Show what applying a resource or a Flux repository would change in the cluster
    Diff(diff::Args),
    /// List a kind's resources, or show one's objects and why any of them is not ready
    Status(status::Args),
    /// Find the defects of an operator, a chart, a bundle or a cluster
    Check(check::Args),
    /// Test an operator on a local control plane: its samples, each of its settings, or an upgrade
    Test(test::Args),
    /// Render a Helm chart, as `helm template` does
    Template(template::Args),
    /// Build a kustomization, as `kustomize build` does
    Kustomize(kustomize::Args),
    /// Start an operator project, from a chart or from nothing
    Init(init::Args),
    /// Add to a project
    #[command(subcommand)]
    Create(create::Args),
    /// Print what installs an operator: its CRDs, rights and Deployment
    Manifests(manifests::Args),
    /// Build an operator's image, with no container engine
    Image(image::Args),
    /// Make a bundle for Operator Lifecycle Manager
    Bundle(bundle::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Print the version
    Version(version::Args),
    #[command(hide = true, name = opwright_ansible::supervisor::COMMAND)]
    Supervise(supervise::Args),
    #[command(hide = true, name = opwright_ansible::supervisor::ADOPT_COMMAND)]
    Adopt(supervise::AdoptArgs),
    #[command(hide = true, name = opwright_project::image::REAPER)]
    Reap(supervise::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Dev(args) => dev::run(args),
            Self::Run(args) => run::run(*args),
            Self::Render(args) => render::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Status(args) => status::run(args),
            Self::Check(args) => check::run(args),
            Self::Test(args) => test::run(args),
            Self::Template(args) => template::run(args),
            Self::Kustomize(args) => kustomize::run(args),
            Self::Init(args) => init::run(args),
            Self::Create(args) => create::run(args),
            Self::Manifests(args) => manifests::run(args),
            Self::Image(args) => image::run(args),
            Self::Bundle(args) => bundle::run(args),
            Self::Completions(args) => completions::run(args),
            Self::Version(args) => version::run(args),
            Self::Supervise(args) => supervise::run(args),
            Self::Adopt(args) => supervise::adopt(&args),
            Self::Reap(args) => supervise::reap(args),
        }
    }
}
