//! `opwright manifests`

use std::path::PathBuf;
use std::process::ExitCode;

use opwright_project::image::Reference;
use opwright_project::install::{self, Extent, Settings};
use opwright_project::kustomize::Purpose;
use opwright_watches::ClusterOperator;

use super::shipping::{FluxFlags, ProjectArgs, reported, run_flags};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    project: ProjectArgs,
    /// The operator's image [default: localhost/PROJECT:dev]
    #[arg(long, value_name = "NAME")]
    image: Option<Reference>,
    /// The operator's namespace. Any but the default must exist, as others may use it too [default: that of config/default, or PROJECT-system]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Print the Namespace that --namespace names too
    #[arg(long, conflicts_with_all = ["crds_only", "operator_only"])]
    create_namespace: bool,
    /// A file of WorkloadPolicy documents for the operator to enforce and to obey; may be repeated
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// Let the operator write admission policies, which a WorkloadPolicy with `scope: AllPods` needs
    #[arg(long, conflicts_with = "crds_only")]
    admission_policies: bool,
    /// Have the operator publish this ClusterOperator, so that a platform's upgrade can wait for it
    #[arg(long, value_name = "NAME=VERSION")]
    cluster_operator: Option<ClusterOperator>,
    /// Print only the CRDs, with that of WorkloadPolicy, which all operators share
    #[arg(long)]
    crds_only: bool,
    /// Print no CRD and no Namespace: what `kubectl delete -f -` can take without anybody's data
    #[arg(long, conflicts_with = "crds_only")]
    operator_only: bool,
    #[command(flatten)]
    flux: FluxFlags,
}

impl Args {
    fn extent(&self) -> Extent {
        match (self.operator_only, self.create_namespace) {
            (true, _) => Extent::OperatorOnly,
            (_, true) => Extent::WithNamespace,
            _ => Extent::Own,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let project = args.project.load_for(Purpose::Deploy, args.namespace.clone())?;
    let objects = if args.crds_only {
        install::crds(&project)
    } else {
        let is_platform = project.builtins.iter().any(|builtin| builtin.name == opwright_cluster_version::NAME);
        let mut flags = args.flux.for_run(&args.project, &project)?;
        flags.extend(args.image.iter().filter(|_| is_platform).map(|image| format!("--release-image={image}")));
        let settings = Settings {
            flags,
            accepted_flags: run_flags(),
            extent: args.extent(),
            image: args.image,
            namespace: args.namespace,
            policy_files: args.policy,
            admission_policies: args.admission_policies,
            cluster_operator: args.cluster_operator,
        };
        let installation = install::installation(&project, &settings).map_err(reported)?;
        installation.warnings.iter().for_each(output::warn);
        installation.objects
    };
    output::print(install::to_yaml(&objects))?;
    Ok(ExitCode::SUCCESS)
}
