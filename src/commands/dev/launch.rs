//! How `dev` starts the operator: for a project, in either sort of cluster, or for a Flux repository.

use std::process::Command;
use std::{env, path};

use anyhow::Result;
use opwright_flux::{FLUX_SYSTEM, WorkingTree};
use opwright_sandbox::ControlPlane;

use super::Args;
use crate::local::claim::Claim;
use crate::local::operator::Operator;
use crate::local::project::Project;

pub fn for_project(
    operator: &mut Operator,
    args: &Args,
    (project, namespace): (&Project, &str),
    (plane, claim): (Option<&ControlPlane>, Option<&Claim>),
) -> Result<()> {
    let mut command = operator.command_for(project, namespace)?;
    if let Some(plane) = plane {
        command.env("KUBECONFIG", plane.kubeconfig()).env_remove("WATCH_NAMESPACE");
    } else {
        // Other people's resources of the same kind may be in that cluster.
        command.args(claim.map(|claim| format!("--sample-selector={}", claim.selector())));
        command.env("WATCH_NAMESPACE", Vec::from_iter(project.namespaces(namespace)).join(","));
        command.arg("--context").args(&args.context);
        // The operator has another working folder than we do.
        if let Some(files) = env::var_os("KUBECONFIG") {
            let absolute = env::split_paths(&files).filter_map(|file| path::absolute(file).ok());
            command.env("KUBECONFIG", env::join_paths(absolute)?);
        }
    }
    spawn(operator, args, command)
}

/// Starts the built-in `flux` for a repository, whose Deployments of Flux's own controllers run nothing here.
pub fn for_repository(operator: &mut Operator, args: &Args, tree: &WorkingTree, plane: &ControlPlane) -> Result<()> {
    let mut command = operator.command();
    command.args(["--watches-file", "", "--builtin=flux", "--storage-addr=127.0.0.1:0", "--serve-kustomizations=true"]);
    command.arg(format!("--working-tree={}", serde_json::to_string(tree)?));
    command.args(args.source.no_remote_bases.then_some("--no-remote-bases"));
    command.arg("--storage-path").arg(operator.folder());
    command.env("POD_NAMESPACE", FLUX_SYSTEM).env("KUBECONFIG", plane.kubeconfig()).env_remove("WATCH_NAMESPACE");
    spawn(operator, args, command)
}

fn spawn(operator: &mut Operator, args: &Args, mut command: Command) -> Result<()> {
    command.args(["--metrics-bind-address=0", "--zap-encoder=console"]).args(&args.run_flags);
    operator.spawn(command)
}
